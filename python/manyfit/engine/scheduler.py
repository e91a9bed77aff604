"""Runs the jobs of any number of fits, in chunks, on a pool of threads that lasts for one call.

A pool per call is safe after a fork, where OpenMP or a long-lived pool would hang.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from manyfit.backends import Backend
from manyfit.backends.threads import THREAD_SECONDS, count_threads, one_blas_thread
from manyfit.engine import remote
from manyfit.engine.checkpoint import Checkpoint
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs
from manyfit.progress import working

# A task yields the jobs that it needs next, is sent their runs, and at last returns its result.
type Task[T] = Generator[list[Job], list[Runs], T]

_CHUNK_SECONDS, _REMOTE_CHUNK_SECONDS = 0.1, 0.5
# Rough speeds, which size the chunks and change no result.
_PRODUCTS_PER_SECOND = 1e11
_SENT_BYTES_PER_SECOND = 1e6  # of a worker's time: each remote chunk carries its data


def together[T](tasks: list[Task[T]]) -> Task[list[T]]:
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


@dataclass(frozen=True)
class Scheduler:
    backend: Backend
    verbose: bool = False
    executor: Executor | None = None
    checkpoint: Checkpoint | None = None

    def one[T](self, task: Task[T], planned_runs: int = 0, number: int = 0) -> T:
        ((_, result),) = self.each([(number, task)], planned_runs)
        return result

    def each[T](
        self, tasks: Iterable[tuple[int, Task[T]]], planned_runs: int = 0, done_runs: int = 0
    ) -> Iterator[tuple[int, T]]:
        """Yields (number, result) as the numbered tasks finish. They start only when needed."""
        threads = count_threads(self.backend.n_jobs)
        if self.executor is not None and self.backend.n_jobs is None:
            threads = remote.count_workers(self.executor)
        pool = ThreadPoolExecutor(threads, "manyfit")
        with _progress(self.verbose, planned_runs) as advance, one_blas_thread():
            advance(done_runs, done_runs)
            call = _Call(self, threads, pool, advance, planned_runs)
            try:
                yield from call.run(iter(tasks))
            finally:
                call.cancel[0] = 1  # The kernels poll it, so the threads end within milliseconds.
                for future in call.running:
                    future.cancel()
                pool.shutdown()


@dataclass(eq=False)
class _Stage:
    """The jobs that one task waits for."""

    number: int
    task: Task[Any]
    first_job: int = 0  # Jobs are numbered through all of a task's stages.
    jobs: list[Job] = field(default_factory=list)
    parts: list[dict[range, Runs]] = field(default_factory=list)
    chunks_left: int = 0

    def outcomes(self) -> list[Runs]:
        return [
            Runs.join([own[r] for r in sorted(own, key=lambda r: r.start)]) for own in self.parts
        ]


_Chunk = tuple[_Stage, int, range]


class _Call:
    """The state of one call of `Scheduler.each`."""

    def __init__(
        self,
        owner: Scheduler,
        threads: int,
        pool: Executor,
        advance: Callable[[int, int], None],
        planned_runs: int,
    ) -> None:
        self.planned_runs = planned_runs
        self.owner, self.threads, self.pool, self.advance = owner, threads, pool, advance
        self.queue: deque[_Chunk] = deque()
        self.running: dict[Future[Any], _Chunk] = {}
        self.finished: SimpleQueue[Future[Any]] = SimpleQueue()
        self.cancel, self.watch = np.zeros(1, np.int64), remote.Watch(owner.executor)
        self.window, self.prepared = 2 * threads, owner.executor is not None

    def run[T](self, waiting: Iterator[tuple[int, Task[T]]]) -> Iterator[tuple[int, T]]:
        while True:
            while len(self.queue) < self.window and (entry := next(waiting, None)):
                yield from self._resume(_Stage(*entry))
            if not self.queue and not self.running:
                return
            chunks = len(self.queue) + len(self.running)
            while self.queue and len(self.running) < self.window:
                self._submit(self.queue.popleft(), chunks)
            try:  # The timeout lets Ctrl-C through on platforms where a plain wait would not.
                future = self.finished.get(timeout=0.1)
            except Empty:
                self.watch.check()
                continue
            self.watch.heard()
            stage, j, runs = self.running.pop(future)
            part = (
                Runs.of(stage.jobs[j], remote.result(future))
                if self.owner.executor
                else future.result()
            )
            if self.owner.checkpoint:
                self.owner.checkpoint.add_chunk(stage.number, stage.first_job + j, runs, part)
            stage.parts[j][runs] = part
            stage.chunks_left -= 1
            self.advance(len(runs), 0)
            yield from self._resume(stage)

    def _resume(self, stage: _Stage) -> Iterator[tuple[int, Any]]:
        """Advances a task until it waits for work, or yields its result."""
        checkpoint = self.owner.checkpoint
        while not stage.chunks_left:
            try:
                jobs = stage.task.send(stage.outcomes()) if stage.jobs else next(stage.task)
            except StopIteration as finished:
                yield stage.number, finished.value
                return
            first = stage.first_job + len(stage.jobs)
            stage = _Stage(stage.number, stage.task, first, jobs, [{} for _ in jobs])
            costs = [job.run_products * len(job) for job in jobs]
            # The longest go first, so that the threads finish together.
            for j in sorted(range(len(jobs)), key=lambda j: -jobs[j].run_products):
                if checkpoint:
                    stage.parts[j] = checkpoint.chunks(stage.number, first + j, jobs[j])
                self.advance(sum(map(len, stage.parts[j])), len(jobs[j]))
                share = min(costs[j] / sum(costs), 1.5 * len(jobs[j]) / max(self.planned_runs, 1))
                for runs in self._chunks(jobs[j], share, list(stage.parts[j])):
                    self.queue.append((stage, j, runs))
                    stage.chunks_left += 1

    def _chunks(self, job: Job, share: float, stored: list[range]) -> Iterator[range]:
        """`share` is about the job's part of the work at hand."""
        lanes, most = job.chunk_limits
        # Small chunks hold the GIL and leave lanes empty, so a job among many is cut less finely.
        threads = min(self.threads, math.ceil(2 * self.threads * share))
        seconds = job.run_products * len(job) / _PRODUCTS_PER_SECOND
        if self.owner.executor:  # Each chunk costs a round trip.
            sending = 2 * (job.data.x.nbytes + job.data.y.nbytes) / _SENT_BYTES_PER_SECOND
            chunks, threads = max(1, round(seconds / max(_REMOTE_CHUNK_SECONDS, sending))), 1
        else:
            chunks = max(1, round(seconds / _CHUNK_SECONDS))
            if seconds > THREAD_SECONDS * threads:
                chunks = -(-chunks // threads) * threads
        size = -(-len(job) // chunks)
        filling_lanes = min(-(-size // lanes) * lanes, -(-len(job) // threads))
        size, at = min(most, max(size, filling_lanes)), job.runs.start
        if share < 0.5 and size > lanes:  # Other jobs will even out the threads.
            size -= size % lanes
        for done in [*sorted(stored, key=lambda runs: runs.start), range(job.runs.stop, 0)]:
            for first in range(at, done.start, size):
                yield range(first, min(first + size, done.start))
            at = done.stop

    def _submit(self, chunk: _Chunk, chunks: int) -> None:
        (stage, j, runs), owner = chunk, self.owner
        job = stage.jobs[j]
        if not self.prepared:
            owner.backend.prepare(lambda: job.batch(runs[:1]))
            self.prepared = True
        # Threads that have no chunk of their own share the rows of a large one.
        epoch_seconds = job.epoch_products / _PRODUCTS_PER_SECOND
        team = max(1, min(self.threads // chunks, int(epoch_seconds * 4 / THREAD_SECONDS)))
        future: Future[Any]
        if owner.executor:
            future = remote.submit(owner.executor, job, runs, owner.backend.name)
        elif chunks == 1 and epoch_seconds * job.settings.max_iter * len(runs) < _CHUNK_SECONDS:
            future = Future()
            future.set_result(Runs.train(job, runs, owner.backend, team, self.cancel))
        else:
            future = self.pool.submit(Runs.train, job, runs, owner.backend, team, self.cancel)
        self.running[future] = chunk
        future.add_done_callback(self.finished.put)


@contextmanager
def _progress(shown: bool, planned_runs: int) -> Iterator[Callable[[int, int], None]]:
    """Gives advance(runs done, runs queued). A blend queues more than it could plan."""
    done, queued = 0, 0
    with working("Training", shown) as count:

        def advance(runs: int, added: int) -> None:
            nonlocal done, queued
            done, queued = done + runs, queued + added
            count(done, max(queued, planned_runs))

        yield advance
