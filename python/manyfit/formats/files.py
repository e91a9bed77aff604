"""Writing files safely."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pandas as pd


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. Until then the old one stays."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_free(path: Path, force: bool, *inputs: Path) -> None:
    if not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"{path} is an input, and is never overwritten. Choose another place.")
    if not force:
        raise ValueError(f"{path} exists. Choose another place, or add --force to replace it.")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_text(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def inert(table: pd.DataFrame) -> pd.DataFrame:
    """For CSV: an apostrophe keeps a spreadsheet from running text that looks like a formula."""
    table = table.rename(columns=_as_text)
    for i, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(i, table.iloc[:, i].map(_as_text))
    return table
