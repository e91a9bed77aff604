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
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from manyfit.arrays import AnyArray
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs

VERSION = 1
# Raise this whenever a change alters the bits that a run gives. A sweep that was begun before the
# change then resumes with a warning.
ARITHMETIC = 1
_ARITHMETIC = "version of the arithmetic"
_APPLICATION_ID = int.from_bytes(b"mnft")
_TABLES = """
    CREATE TABLE sweep (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE chunks (task INT, job INT, first INT, stop INT, arrays BLOB,
                         PRIMARY KEY (task, job, first));
    CREATE TABLE candidates (task INT PRIMARY KEY, scores TEXT, arrays BLOB);
"""


class MismatchError(ValueError):
    """The checkpoint belongs to another sweep."""


def digest(*parts: object) -> str:
    """Of arrays, by their bytes, and of other values, by their repr."""
    found = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            found.update(part.tobytes())
            part = part.dtype.str, part.shape
        found.update(repr(part).encode())
    return found.hexdigest()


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
            self._db.executescript(f"BEGIN; {marks} {_TABLES} COMMIT;")
        if self._db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise ValueError(f"{path} is a database, but not a manyfit checkpoint.")
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
            raise ValueError(f"{path} has checkpoint version {version}. Upgrade manyfit.")
        # With a write-ahead log, a commit waits for no disk and still survives a killed process.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        self._sweep = dict(self._db.execute("SELECT * FROM sweep"))

    @property
    def seed(self) -> int | None:
        return int(self._sweep["seed"]) if self._sweep else None

    def claim(self, sweep: dict[str, str]) -> None:
        """Records which sweep this is, or refuses if the stored work is another's."""
        has_work = self._db.execute(
            "SELECT 1 FROM chunks UNION SELECT 1 FROM candidates"
        ).fetchone()
        if has_work and (
            changed := [k for k, value in sweep.items() if self._sweep.get(k) != value]
        ):
            raise MismatchError(
                f"{self._path} holds a sweep that differs in its {' and '.join(changed)}. "
                "Repeat the first call exactly, or delete that file."
            )
        if has_work and self._sweep.get(_ARITHMETIC) != str(ARITHMETIC):
            warnings.warn(
                f"{self._path} was begun by another release of manyfit. Its finished trainings are "
                "kept. The rest, and the winner's final fit, differ from that release's.",
                stacklevel=2,
            )
        with self._db:
            rows = (sweep | {_ARITHMETIC: str(ARITHMETIC)}).items()
            self._db.executemany("REPLACE INTO sweep VALUES (?, ?)", rows)

    def chunks(self, task: int, number: int, job: Job) -> dict[range, Runs]:
        """What is stored of a task's job. Another release's blend may have planned other jobs."""
        query = "SELECT first, stop, arrays FROM chunks WHERE task = ? AND job = ?"
        rows = self._db.execute(query, (task, number))
        found = {range(first, stop): Runs.of(job, _unpacked(each)) for first, stop, each in rows}
        if all(
            runs[0] in job.runs
            and runs[-1] in job.runs
            and part.results.weights.shape[1] == job.n_weights
            for runs, part in found.items()
        ):
            return found
        with self._db:
            self._db.execute("DELETE FROM chunks WHERE task = ? AND job >= ?", (task, number))
        return {}

    def add_chunk(self, task: int, number: int, runs: range, part: Runs) -> None:
        with self._db:
            values = task, number, runs.start, runs.stop, _packed(part.arrays())
            self._db.execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", values)

    def candidates(self) -> dict[int, tuple[dict[str, float], dict[str, AnyArray]]]:
        rows = self._db.execute("SELECT * FROM candidates")
        return {task: (json.loads(scores), _unpacked(content)) for task, scores, content in rows}

    def add_candidate(
        self, task: int, scores: dict[str, float], arrays: dict[str, AnyArray]
    ) -> None:
        with self._db:
            values = task, json.dumps(scores), _packed(arrays)
            self._db.execute("INSERT INTO candidates VALUES (?, ?, ?)", values)
            self._db.execute("DELETE FROM chunks WHERE task = ?", (task,))


@contextmanager
def opened(path: str | os.PathLike[str] | None) -> Iterator[Checkpoint | None]:
    if path is None:
        yield None
        return
    try:
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            yield Checkpoint(connection, Path(path))
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise ValueError(f"Another sweep is writing to {path}.") from None
        if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise ValueError(f"{path} is damaged, or is not a manyfit checkpoint.") from None
        raise OSError(
            f"Cannot write the checkpoint {path}: {error}. What it holds is safe, and the same "
            "call will resume."
        ) from error
