"""How many threads to use, and sharing rows among them."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from numbers import Integral
from typing import Any

THREAD_SECONDS = 1e-3  # Less work than this does not repay starting a thread.
_MOST_THREADS = 1024


@cache
def _cores(_process: int, _affinity: object) -> int:
    import joblib

    return int(joblib.cpu_count())  # reads files, which a small fit cannot afford each time


def count_threads(n_jobs: int | None) -> int:
    """None means every core, unless an outer pool has set OMP_NUM_THREADS, as joblib's do."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    cores = _cores(os.getpid(), affinity)
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) > 0 else cores


def over_rows(
    work: Callable[[slice], None], rows: int, row_seconds: float, n_jobs: int | None
) -> None:
    """Calls work(part) for slices that cover the rows, on several threads if that pays."""
    if rows * row_seconds < THREAD_SECONDS:
        return work(slice(None))
    size, threads = max(256, int(THREAD_SECONDS * 2 / row_seconds)), count_threads(n_jobs)
    parts = [slice(first, first + size) for first in range(0, rows, size)]
    with ThreadPoolExecutor(threads, "manyfit") as pool:
        deque((pool.map if threads > 1 else map)(work, parts), maxlen=0)


@contextmanager
def beside(n_jobs: int | None) -> Iterator[Callable[..., Future[Any]]]:
    """Gives start(function, *arguments), for work in Python that need not wait for the kernels."""

    def at_once(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        (done := Future[Any]()).set_result(function(*arguments))
        return done

    def work(function: Callable[..., Any], *arguments: Any) -> Any:
        with one_blas_thread():  # Some libraries keep the limit per thread.
            return function(*arguments)

    pool = ThreadPoolExecutor(threads := count_threads(n_jobs), "manyfit")
    try:
        yield (lambda *call: pool.submit(work, *call)) if threads > 1 else at_once
    finally:
        pool.shutdown(cancel_futures=True)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS's own threads would change a fit's bits, and compete with its threads."""
    return _blas().limit(limits=1)  # type: ignore[no-any-return]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which must be loaded by now)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
