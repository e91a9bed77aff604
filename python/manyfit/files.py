"""Writing files safely."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. Until then the old one stays."""
    if _is_stream(Path(path)):
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = _beside(target)
    try:
        with _drafting(draft, target) as file:
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def _beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.part")


@contextmanager
def _drafting(draft: Path, target: Path) -> Iterator[BinaryIO]:
    """It has the target's permissions before it has any content."""
    check_writable(target)
    with draft.open("xb") as file:
        if target.exists():
            shutil.copymode(target, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_all(writers: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """Replaces all of these files, or none.

    The others describe the first. They are away while it changes, so that not even a killed process
    leaves one of them beside the wrong first file.
    """
    first, *others = targets = [path.resolve() for path in writers]
    drafts = {target: _beside(target) for target in targets}
    backups = {target: _beside(target) for target in targets if target.exists()}
    try:
        for target, write_to in zip(targets, writers.values(), strict=True):
            with _drafting(drafts[target], target) as file:
                write_to(file)
        if first in backups:
            shutil.copy2(first, backups[first])
        try:
            for target in filter(backups.__contains__, others):
                target.replace(backups[target])
            for target in targets:
                drafts[target].replace(target)
        except BaseException:
            for target in targets:
                if not drafts[target].exists() and (target != first or first not in backups):
                    target.unlink()
            for target in filter(backups.__contains__, targets):
                if backups[target].exists():
                    backups[target].replace(target)
            raise
    finally:
        for path in (*drafts.values(), *backups.values()):
            path.unlink(missing_ok=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes the folder, and holds it against other writers. One that stays empty goes again."""
    from filelock import FileLock, Timeout

    made = [each for each in (folder, *folder.parents) if not each.exists()]
    lock = FileLock(path := folder / ".manyfit.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ValueError(f"Another fit is writing to {folder}. Wait, or choose another.") from None
    except OSError as error:
        raise OSError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it on release instead.
            path.unlink()
        lock.release()
        with suppress(OSError):
            for each in made:
                each.rmdir()


def write(path: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_writable(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only, or a folder.")


def check_free(path: Path, force: bool, *inputs: Path) -> None:
    if not path.exists() or _is_stream(path):
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and is never overwritten. Choose another place.")
    if not force:
        raise ValueError(f"{path} exists. Choose another place, or add `force=True` to replace it.")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
