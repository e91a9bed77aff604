"""A sweep's finished work in an SQLite file. docs/clusters.md describes the format.

Chunks are stored as they finish. Once a candidate is complete, its scores replace its chunks, so
the file holds no weights but those of the candidates in flight.
"""

import hashlib
import io
import json
import os
import sqlite3
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from manyfit.arrays import AnyArray
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs

VERSION = 2
# Raise this whenever a change alters the bits that a run gives. A sweep that was begun before the
# change then resumes with a warning.
ARITHMETIC = 3
BOUNDS = "target bounds"  # They change no training, and 0.1.0 had none to store.
_ARITHMETIC, _FIRST_VERSION = "version of the arithmetic", "begun in version"
SPLIT = "data or split"
_APPLICATION_ID = int.from_bytes(b"mnft")
# Each row ends in a digest of the rest.
_TABLES = {
    "sweep": "name TEXT PRIMARY KEY, value TEXT, seal TEXT",
    "chunks": "task INT, job INT, first INT, stop INT, arrays BLOB, seal TEXT, "
    "PRIMARY KEY (task, job, first)",
    "candidates": "task INT PRIMARY KEY, scores TEXT, arrays BLOB, seal TEXT",
}


class UnusableError(ValueError):
    """The checkpoint is damaged, or belongs to another sweep. It is safe to start afresh."""


class EarlierSplitError(UnusableError):
    """Its rows or their split differ, and the release that began it chose splits otherwise."""


def _damaged(path: str | os.PathLike[str]) -> UnusableError:
    return UnusableError(
        f"{path} is damaged, or is not a manyfit checkpoint. Delete it to start afresh."
    )


def digest(*parts: object) -> str:
    """Of arrays, by their bytes, and of other values, by their repr."""
    found = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            found.update(part.tobytes())
            part = part.dtype.str, part.shape
        elif isinstance(part, bytes):
            found.update(part)
            part = len(part)
        found.update(repr(part).encode())
    return found.hexdigest()


def is_checkpoint(path: Path) -> bool:
    """By the mark in SQLite's header, which damage further on leaves readable."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(72)[68:] == _APPLICATION_ID.to_bytes(4)


def _packed(arrays: Mapping[str, AnyArray]) -> bytes:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def _unpacked(content: bytes) -> dict[str, AnyArray]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


class Checkpoint:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._db, self._path = connection, path
        # The lock lasts until the connection closes, and the system frees it if the process dies.
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
        if not self._db.execute("SELECT * FROM sqlite_master").fetchone():
            marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION};"
            tables = "".join(f"CREATE TABLE {name} ({own});" for name, own in _TABLES.items())
            self._db.executescript(f"BEGIN; {marks} {tables} COMMIT;")
        if self._db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise ValueError(f"{path} is a database, but not a manyfit checkpoint.")
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) not in (1, VERSION):
            raise ValueError(f"{path} has checkpoint version {version}. Upgrade manyfit.")
        # With a write-ahead log, a commit waits for no disk and still survives a killed process.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if self._db.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise _damaged(path)
        if version == 1:
            self._upgrade()
        for table in _TABLES:
            if any(
                digest(*row) != seal for *row, seal in self._db.execute(f"SELECT * FROM {table}")
            ):
                raise _damaged(path)
        self._sweep = dict(self._db.execute("SELECT name, value FROM sweep"))

    def _upgrade(self) -> None:
        """Version 1 had no seals, so its rows are checked by reading them."""
        with self._db:
            self._db.execute("BEGIN")
            for table in _TABLES:
                rows = self._db.execute(f"SELECT * FROM {table}").fetchall()
                self._db.execute(f"ALTER TABLE {table} ADD seal TEXT")
                for row in rows:
                    try:
                        is_whole = table == "sweep" or "stop" in _unpacked(row[-1])
                        is_whole &= table != "candidates" or "error" in json.loads(row[1])
                    except ValueError, TypeError, EOFError, zipfile.BadZipFile:
                        is_whole = False
                    if not is_whole:
                        raise _damaged(self._path)
                    self._store(table, *row)
            self._store("sweep", _FIRST_VERSION, "1")
            self._db.execute(f"PRAGMA user_version = {VERSION}")

    def _store(self, table: str, *row: object) -> None:
        self._db.execute(f"REPLACE INTO {table} VALUES ({'?, ' * len(row)}?)", (*row, digest(*row)))

    @property
    def has_work(self) -> bool:
        query = "SELECT 1 FROM chunks UNION SELECT 1 FROM candidates"
        return self._db.execute(query).fetchone() is not None

    @property
    def seed(self) -> int | None:
        return int(self._sweep["seed"]) if "seed" in self._sweep else None

    def differences(self, sweep: dict[str, str]) -> list[str]:
        """In what the stored work is another sweep's."""
        stored = {BOUNDS: sweep.get(BOUNDS)} | self._sweep
        return [k for k, value in sweep.items() if stored.get(k) != value and self.has_work]

    def claim(self, sweep: dict[str, str], precision: str, staged: Iterable[int]) -> None:
        """Records which sweep this is, or refuses if the stored work is another's.

        The `staged` tasks plan their jobs as they go, so under other arithmetic they start afresh.
        """
        if changed := self.differences(sweep):
            is_earlier = changed == [SPLIT] and _FIRST_VERSION in self._sweep
            raise (EarlierSplitError if is_earlier else UnusableError)(
                f"{self._path} holds a sweep that differs in its {' and '.join(changed)}. "
                "Repeat the first call exactly, or delete that file."
            )
        arithmetic = f"{ARITHMETIC} {precision}"
        if is_mixed := self.has_work and self._sweep.get(_ARITHMETIC) != arithmetic:
            warnings.warn(
                f"{self._path} was begun by another release of manyfit, or in another precision. "
                "Its finished trainings are kept. The rest, and the winner's final fit, may differ "
                "from what the first call would have given.",
                stacklevel=2,
            )
        with self._db:
            for task in staged if is_mixed else ():
                self._db.execute("DELETE FROM chunks WHERE task = ?", (task,))
            for row in (sweep | {_ARITHMETIC: arithmetic}).items():
                self._store("sweep", *row)

    def chunks(self, task: int, number: int, job: Job) -> dict[range, Runs]:
        """What is stored of a task's job."""
        query = "SELECT first, stop, arrays FROM chunks WHERE task = ? AND job = ?"
        rows = self._db.execute(query, (task, number))
        return {range(first, stop): Runs.of(job, _unpacked(each)) for first, stop, each in rows}

    def add_chunk(self, task: int, number: int, runs: range, part: Runs) -> None:
        with self._db:
            self._store("chunks", task, number, runs.start, runs.stop, _packed(part.arrays()))

    def candidates(self) -> dict[int, tuple[dict[str, float], dict[str, AnyArray]]]:
        rows = self._db.execute("SELECT task, scores, arrays FROM candidates")
        return {task: (json.loads(scores), _unpacked(content)) for task, scores, content in rows}

    def add_candidate(
        self, task: int, scores: dict[str, float], arrays: dict[str, AnyArray]
    ) -> None:
        with self._db:
            self._store("candidates", task, json.dumps(scores), _packed(arrays))
            self._db.execute("DELETE FROM chunks WHERE task = ?", (task,))


@contextmanager
def opened(path: str | os.PathLike[str] | None) -> Iterator[Checkpoint | None]:
    if path is None:
        yield None
        return
    is_new, is_empty = not Path(path).exists(), False
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            checkpoint = Checkpoint(connection, Path(path))
            try:
                yield checkpoint
            except ValueError:  # A sweep that is refused leaves nothing behind.
                is_empty = not checkpoint.has_work
                raise
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise ValueError(f"Another sweep is writing to {path}.") from None
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
            raise _damaged(path) from None
        raise OSError(
            f"Cannot write the checkpoint {path}: {error}. What it holds is safe, and the same "
            "call will resume."
        ) from error
    finally:
        if is_new and is_empty:
            Path(path).unlink()
