"""Chunks on another process's or machine's cores, through any concurrent.futures.Executor."""

import pickle
import uuid
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from manyfit import __version__, backends
from manyfit.arrays import AnyArray
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs


def submit(
    executor: Executor, job: Job, runs: range, backend: str
) -> "Future[dict[str, AnyArray]]":
    # One opaque argument, since Dask would search a tuple for tasks and hash each array. The last
    # item keeps it from answering a second request with the first one's result.
    return executor.submit(work, __version__, pickle.dumps((job, runs, backend, uuid.uuid4())))


def work(version: str, request: bytes) -> dict[str, AnyArray]:
    """Runs in a worker."""
    if version != __version__:
        raise ValueError(f"A worker has manyfit {__version__}, but the sweep runs on {version}.")
    job, runs, backend, _ = pickle.loads(request)
    # `load` refuses an instruction set that this worker's CPU lacks.
    return Runs.train(job, runs, backends.load(backend), 1, np.zeros(1, np.int64)).arrays()


def count_workers(executor: Any) -> int:
    """Executor has no method for this, so look where the usual ones keep it."""
    if client := getattr(executor, "_client", None):  # Dask
        return max(1, sum(client.nthreads().values()))
    return int(getattr(executor, "_max_workers", None) or 32)
