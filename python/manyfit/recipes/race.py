"""Stops the trial of a costly kind of member once the first folds show that it has lost."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from manyfit.arrays import Bools
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs
from manyfit.engine.scheduler import Task

_FIRST_PART = 0.4  # of the folds
_FEWEST_UNITS = 100  # in those folds, for a loss to be believed


def race(
    trials: list[Job], raced: Bools, contenders: Callable[[list[Runs]], Bools], threads: int
) -> Task[tuple[Bools, list[Runs], list[Runs]]]:
    """Which trials go through all their folds, their runs, and the first runs of the others.

    `raced` and the result of `contenders` have an entry per trial.
    """
    if not raced.any() or not all(map(_can_tell, trials)):
        return np.ones(len(trials), bool), (yield trials), []
    pieces = [_pieces(job) if own else ([job], []) for job, own in zip(trials, raced, strict=True)]
    early, late = ([piece[k] for piece in pieces] for k in (0, 1))
    # Threads that would idle train the later folds at once. The results are the same either way.
    is_eager = 2 * threads > sum(len(job) for k in np.flatnonzero(raced) for job in early[k])
    first = yield from _grouped(early + late * is_eager)
    first, rest = first[: len(trials)], first[len(trials) :]
    stays = ~raced | contenders([Runs.join(parts) for parts in first])
    if not is_eager:
        rest = yield from _grouped([jobs * int(own) for jobs, own in zip(late, stays, strict=True)])
    whole = [
        replace(
            Runs.join(sorted(first[k] + rest[k], key=lambda p: p.job.runs.start)), job=trials[k]
        )
        for k in np.flatnonzero(stays)
    ]
    return stays, whole, [part for k in np.flatnonzero(~stays) for part in first[k]]


def _first_folds(job: Job) -> tuple[int, int]:
    assert job.folds is not None
    return round(_FIRST_PART * len(job.folds)), len(job.folds)


def _can_tell(job: Job) -> bool:
    """Stretches of time differ, so the first say too little about the rest."""
    assert job.folds is not None
    held = job.folds.held[: _first_folds(job)[0]].any(axis=0)
    return not job.data.ordered and len(np.unique(job.data.training_units()[held])) >= _FEWEST_UNITS


def _pieces(job: Job) -> tuple[list[Job], list[Job]]:
    """Its runs on the first folds, and on the others."""
    first, folds = _first_folds(job)
    starts = job.runs[::folds]
    return (
        [replace(job, only=range(start, start + first)) for start in starts],
        [replace(job, only=range(start + first, start + folds)) for start in starts],
    )


def _grouped(groups: list[list[Job]]) -> Task[list[list[Runs]]]:
    jobs = [job for group in groups for job in group]
    found = iter((yield jobs) if jobs else [])
    return [[next(found) for _ in group] for group in groups]
