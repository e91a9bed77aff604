"""Runs the jobs of any number of fits, in chunks, on a pool of threads that lasts for one call.

A pool per call is safe after a fork, where OpenMP or a long-lived pool would hang.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib
import numpy as np

from manyfit.backends import Backend
from manyfit.training.job import Job, Outcome

T = TypeVar("T")

# A task yields the jobs that it needs next, is sent their outcomes, and at last returns its result.
Task = Generator[list[Job], list[Outcome], T]

_CHUNK_SECONDS = 0.1
_THREAD_SECONDS = 1e-3  # Less work than this does not repay starting a thread.
_MOST_THREADS = 1024


@cache
def _cores(_process: int, _affinity: object) -> int:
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


def together(tasks: list[Task[T]]) -> Task[list[T]]:
    """One task that advances all of these side by side."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while True:
        wanted = {}
        for number, reply in replies.items():
            try:
                wanted[number] = tasks[number].send(reply)
            except StopIteration as finished:
                results[number] = finished.value
        if not wanted:
            return [results[number] for number in range(len(tasks))]
        outcomes = iter((yield [job for jobs in wanted.values() for job in jobs]))
        replies = {number: [next(outcomes) for _ in jobs] for number, jobs in wanted.items()}


@dataclass
class _Stage:
    """The jobs that one task waits for."""

    number: int
    task: Task[Any]
    jobs: list[Job]
    parts: list[dict[int, Outcome]] = field(default_factory=list)  # per job, by first run
    chunks_left: int = 0


_Chunk = tuple[_Stage, int, range]


@dataclass(frozen=True)
class Scheduler:
    backend: Backend
    threads: int
    verbose: bool = False

    def one(self, task: Task[T], planned_runs: int = 0) -> T:
        ((_, result),) = self.each([task], planned_runs)
        return result

    def each(self, tasks: Iterable[Task[T]], planned_runs: int = 0) -> Iterator[tuple[int, T]]:
        """Yields (a task's number, its result) as tasks finish. They start only when needed."""
        waiting = enumerate(tasks)
        queue: deque[_Chunk] = deque()
        running: dict[Future[Outcome], _Chunk] = {}
        cancel = np.zeros(1, np.int64)
        with _progress(self.verbose, planned_runs) as advance:
            pool = ThreadPoolExecutor(self.threads, "manyfit")
            try:
                while True:
                    while len(queue) < 2 * self.threads and (entry := next(waiting, None)):
                        yield from self._resume(*entry, None, queue)
                    if not queue and not running:
                        return
                    self._submit(queue, running, pool, cancel)
                    # The timeout lets Ctrl-C through on platforms where a plain wait would not.
                    for future in wait(running, 0.1, FIRST_COMPLETED).done:
                        stage, j, runs = running.pop(future)
                        stage.parts[j][runs.start] = future.result()
                        stage.chunks_left -= 1
                        advance(len(runs))
                        if not stage.chunks_left:
                            yield from self._resume(stage.number, stage.task, _joined(stage), queue)
            finally:
                cancel[0] = 1  # The kernels poll it, so the threads end within milliseconds.
                pool.shutdown(cancel_futures=True)

    def _resume(
        self, number: int, task: Task[T], outcomes: list[Outcome] | None, queue: deque[_Chunk]
    ) -> Iterator[tuple[int, T]]:
        try:
            jobs = next(task) if outcomes is None else task.send(outcomes)
        except StopIteration as finished:
            yield number, finished.value
            return
        if number == 0 and outcomes is None:
            self.backend.prepare(lambda: jobs[0].batch(jobs[0].runs[:1]))
        stage = _Stage(number, task, jobs, [{} for _ in jobs])
        # The longest go first, so that the threads finish together.
        for j in sorted(range(len(jobs)), key=lambda j: -jobs[j].run_seconds):
            size = self._chunk_size(jobs[j])
            for first in range(0, len(jobs[j]), size):
                queue.append((stage, j, jobs[j].runs[first : first + size]))
                stage.chunks_left += 1

    def _chunk_size(self, job: Job) -> int:
        lanes, most = job.chunk_limits
        seconds = job.run_seconds * len(job)
        chunks = max(1, round(seconds / _CHUNK_SECONDS))
        if seconds > _THREAD_SECONDS * self.threads:
            chunks = -(-chunks // self.threads) * self.threads
        size = -(-len(job) // chunks)
        filling_lanes = min(-(-size // lanes) * lanes, -(-len(job) // self.threads))
        return min(most, max(size, filling_lanes))

    def _submit(
        self,
        queue: deque[_Chunk],
        running: dict[Future[Outcome], _Chunk],
        pool: ThreadPoolExecutor,
        cancel: Any,
    ) -> None:
        chunks = len(queue) + len(running)
        while queue and len(running) < 2 * self.threads:
            stage, j, runs = chunk = queue.popleft()
            job = stage.jobs[j]
            # Threads that have no chunk of their own share the rows of a large one.
            team = max(1, min(self.threads // chunks, int(job.epoch_seconds * 4 / _THREAD_SECONDS)))
            longest = job.epoch_seconds * job.settings.max_iter * len(runs)
            if chunks == 1 and longest < _CHUNK_SECONDS:
                future: Future[Outcome] = Future()
                future.set_result(job.train(runs, self.backend, team, cancel))
            else:
                future = pool.submit(job.train, runs, self.backend, team, cancel)
            running[future] = chunk

    def over_rows(self, work: Callable[[slice], None], rows: int, row_seconds: float) -> None:
        """Calls work(part) for slices that cover the rows, on several threads if that pays."""
        if rows * row_seconds < _THREAD_SECONDS:
            return work(slice(None))
        size = max(256, int(_THREAD_SECONDS * 2 / row_seconds))
        parts = [slice(first, first + size) for first in range(0, rows, size)]
        with ThreadPoolExecutor(self.threads, "manyfit") as pool:
            deque((pool.map if self.threads > 1 else map)(work, parts), maxlen=0)


def _joined(stage: _Stage) -> list[Outcome]:
    pairs = zip(stage.jobs, stage.parts, strict=True)
    return [job.join([parts[first] for first in sorted(parts)]) for job, parts in pairs]


@contextmanager
def _progress(shown: bool, planned_runs: int) -> Iterator[Callable[[int], None]]:
    if not shown:
        yield lambda runs: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("Training"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True)) as display:
        bar, done = display.add_task("", total=planned_runs), 0

        def advance(runs: int) -> None:
            nonlocal done
            done += runs
            display.update(bar, completed=done, total=max(done, planned_runs))

        yield advance
