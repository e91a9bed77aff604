"""Chunks on another process's or machine's cores, through any concurrent.futures.Executor.

An executor has no way to address one worker. So a chunk is sent with its job's large arrays left
out, by digest; a worker that lacks them says so, gets the chunk again with them, and keeps them.
"""

import io
import pickle
import threading
import uuid
from collections import OrderedDict
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import numpy as np

from manyfit import __version__, backends
from manyfit.arrays import AnyArray
from manyfit.training.checkpoint import digest
from manyfit.training.job import Job, Outcome

_SMALL_BYTES = 4096  # A smaller array just travels with every chunk.
_KEPT_BYTES = 2**30  # per worker

_kept: OrderedDict[str, AnyArray] = OrderedDict()  # in a worker; the least recently used first
_lock = threading.Lock()


class Lacking(NamedTuple):
    digests: list[str]


class Parcel:
    """A job, pickled once."""

    def __init__(self, job: Job) -> None:
        self.arrays: dict[str, AnyArray] = {}
        content = io.BytesIO()
        pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": self._set_aside})
        pickler(content).dump(job)
        self.content = content.getvalue()

    def _set_aside(self, value: Any) -> str | None:
        if not isinstance(value, np.ndarray) or value.nbytes < _SMALL_BYTES:
            return None
        self.arrays[key := digest(value)] = value
        return key

    def submit(
        self, executor: Executor, runs: range, backend: str, lacking: Lacking | None = None
    ) -> "Future[Outcome | Lacking]":
        arrays = {key: self.arrays[key] for key in lacking.digests} if lacking else {}
        # One opaque argument, since Dask would search a tuple for tasks and hash each array. The
        # last item keeps it from answering a second request with the first one's result.
        request = __version__, backend, self.content, list(self.arrays), arrays, runs, uuid.uuid4()
        return executor.submit(work, pickle.dumps(request))


def work(request: bytes) -> Outcome | Lacking:
    """Runs in a worker."""
    version, backend, content, digests, arrays, runs, _ = pickle.loads(request)
    if version != __version__:
        raise ValueError(f"A worker has manyfit {__version__}, but the sweep runs on {version}.")
    with _lock:
        _kept.update(arrays)
        if missing := [key for key in digests if key not in _kept]:
            return Lacking(missing)
        own = {key: _kept.pop(key) for key in digests}
        while sum(array.nbytes for array in _kept.values()) > _KEPT_BYTES:
            _kept.popitem(last=False)
        _kept.update(own)
    unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": own.__getitem__})
    job: Job = unpickler(io.BytesIO(content)).load()
    # `load` refuses an instruction set that this worker's CPU lacks.
    return job.train(runs, backends.load(backend), 1, np.zeros(1, np.int64))


def count_workers(executor: Any) -> int:
    """Executor has no method for this, so look where the usual ones keep it."""
    if client := getattr(executor, "_client", None):  # Dask
        return max(1, sum(client.nthreads().values()))
    return int(getattr(executor, "_max_workers", None) or 32)
