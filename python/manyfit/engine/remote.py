"""Chunks on another process's or machine's cores, through any concurrent.futures.Executor."""

import pickle
import time
import uuid
import warnings
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

import numpy as np

from manyfit import __version__, backends
from manyfit.arrays import AnyArray
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs

_PATIENCE_SECONDS, _CHECK_SECONDS = 30, 2
_RESUME = "With a checkpoint, the same call resumes."


def submit(executor: Executor, job: Job, runs: range, backend: str) -> Future[dict[str, AnyArray]]:
    # One opaque argument, since Dask would search a tuple for tasks and hash each array. The last
    # item keeps it from answering a second request with the first one's result.
    request = pickle.dumps((job, runs, backend, uuid.uuid4()))
    if getattr(_client(executor), "status", "running") != "running":
        raise _lost()
    return executor.submit(work, __version__, request)


def result(future: Future[dict[str, AnyArray]]) -> dict[str, AnyArray]:
    try:
        return future.result()
    except CancelledError as error:
        raise _lost() from error


def _lost() -> ConnectionError:
    return ConnectionError(
        f"The cluster's scheduler was lost, or the executor shut down. {_RESUME}"
    )


class Watch:
    """Dask waits for ever, and in silence, for a worker to come."""

    def __init__(self, executor: Executor | None) -> None:
        self._client, self._checked = _client(executor), time.monotonic()
        self._last_seen: float | None = None
        self._warned = False

    def heard(self) -> None:
        self._checked = self._last_seen = time.monotonic()

    def check(self) -> None:
        if self._client is None or (now := time.monotonic()) < self._checked + _CHECK_SECONDS:
            return
        self._checked = now
        if _dask_threads(self._client):
            return self.heard()
        # A cluster behind a queue may take hours to start its first worker.
        if self._last_seen is not None and now > self._last_seen + _PATIENCE_SECONDS:
            raise ConnectionError(f"The cluster has lost its last worker. {_RESUME}")
        if not self._warned:
            warnings.warn("The cluster has no worker. The sweep waits for one.", stacklevel=2)
            self._warned = True


def _client(executor: Any) -> Any:
    """Dask's, which its executor does not make public."""
    return getattr(executor, "_client", None)


def _dask_threads(client: Any) -> int:
    if client.status != "running":
        raise _lost()
    try:
        return int(sum(client.nthreads().values()))
    except OSError as error:
        raise _lost() from error


def work(version: str, request: bytes) -> dict[str, AnyArray]:
    """Runs in a worker."""
    if version != __version__:
        raise ValueError(f"A worker has manyfit {__version__}, but the sweep runs on {version}.")
    job, runs, backend, _ = pickle.loads(request)
    # `load` refuses an instruction set that this worker's CPU lacks.
    return Runs.train(job, runs, backends.load(backend), 1, np.zeros(1, np.int64)).arrays()


def count_workers(executor: Any) -> int:
    """Executor has no method for this, so look where the usual ones keep it."""
    if client := _client(executor):
        return max(1, _dask_threads(client))
    return int(getattr(executor, "_max_workers", None) or 32)
