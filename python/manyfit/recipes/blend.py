"""The default model: several kinds of network, blended by their out-of-fold errors.

Every kind is first trained with each fold left out, unless the first folds show that it has lost.
Those residuals set the kinds' shares, the error estimate and the intervals. The rest of the effort
goes to the kinds that earned a share, now on all the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyfit.arrays import TEST, TRAIN, VALIDATION, Bools, Floats
from manyfit.backends import Backend
from manyfit.backends.threads import beside, count_threads
from manyfit.data.dataset import Dataset
from manyfit.data.designs import centre
from manyfit.data.splits import Folds
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble
from manyfit.recipes import radial
from manyfit.recipes.fit import Fit
from manyfit.recipes.gross_errors import find_gross_errors, without
from manyfit.recipes.members import candidates, choose_spaces
from manyfit.recipes.race import race
from manyfit.recipes.radial import Radial
from manyfit.recipes.stacking import Stacking
from manyfit.recipes.units import settle_units

# Effort is in multiply-adds, never in seconds, so that a seed always gives one model.
_PRODUCTS_PER_VALUE, _FULL_SIZE = 3e8, 700  # Fewer values have smaller networks, and need less.
_FINAL_EFFORT, _RUN_EFFORT = 0.35, 0.05  # shares of it: for the final networks, and for any one run
_OUTPUT_POWER = 0.6  # Outputs share their hidden units, so each further one needs less effort.
_FEWEST_EPOCHS, _MOST_PER_FOLD, _MOST_FINAL = 40, 4, 64


class _Tried(NamedTuple):
    """The stacking's kinds are those of `jobs`, and then the `radials`."""

    stacking: Stacking
    jobs: list[Job]
    radials: list[Radial]
    runs: list[Runs]  # all that were trained, those of dropped kinds too


def blend(whole: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    # The fold of an outer sweep stays out of sight.
    data = settle_units(whole.having(TRAIN, VALIDATION, TEST), backend)
    schemes = [folds := _draw_folds(data, seed)]
    if data.kind == "runs" and data.reason:
        schemes.append(replace(data, group=None).draw_folds(_count_folds(data), seed))
    discounted, extremes = yield from find_gross_errors(data, settings, seed, folds, backend)
    clean = without(data, discounted)
    effort = _effort(clean.having(TRAIN).y)
    tried = yield from _try_kinds(clean, settings, seed, schemes, extremes, effort, backend)

    def calibrated() -> Calibration:
        held_out = tried.stacking.held_out(folds)
        return Calibration.of(data.having(TRAIN), *held_out, folds, settings.bounds)

    trained, solved = np.split(tried.stacking.shares(), [len(tried.jobs)])
    used, wanted = np.flatnonzero(trained.any(axis=1)), np.argwhere(solved)  # (radial, output)
    finals = [_final(tried.jobs[k], trained[k].mean(), effort) for k in used]
    with beside(backend.n_jobs) as start:
        built = [start(tried.radials[k].stack, o, seed, backend) for k, o in wanted]
        pending = start(calibrated)
        kept = (yield finals) if finals else []
        stacks = *(runs.stack() for runs in kept), *(future.result() for future in built)
        calibration = pending.result()
    shares = np.vstack(
        [trained[used], solved[wanted[:, 0]] * np.eye(solved.shape[1])[wanted[:, 1]]]
    )
    ensemble = Ensemble(stacks, shares, settings.bounds) if all(map(len, stacks)) else None
    parts = *(runs.keeping([]) for runs in tried.runs), *(runs.without_weights() for runs in kept)
    return Fit(whole, settings, seed, parts, ensemble, calibration, discounted)


def _try_kinds(
    data: Dataset,
    settings: Settings,
    seed: int,
    schemes: list[Folds],
    extremes: Bools,
    effort: float,
    backend: Backend,
) -> Task[_Tried]:
    spaces = yield from choose_spaces(data, settings, seed, schemes[-1], backend)
    rows, members = data.having(TRAIN), candidates(data, settings, seed, spaces, backend)
    trials = [
        _trial(job, scheme, kind.trial_effort / len(spaces), effort)
        for scheme in schemes
        for kind, job in members
    ]
    raced = np.tile([kind.depth > 1 for kind, _ in members], len(schemes))
    plainness = np.array([kind.plainness * job.space.is_raw for kind, job in members])
    spaces = spaces if radial.suits(rows, settings) else []

    with beside(backend.n_jobs) as start:
        radials = [
            [start(Radial.tried, rows, s, folds, backend) for s in spaces] for folds in schemes
        ]

        def stacked(tried: list[Runs], plainness: Floats) -> Stacking:
            count = len(plainness)
            each = [
                [*tried[k * count : (k + 1) * count], *(future.result() for future in own)]
                for k, own in enumerate(radials)
            ]
            return Stacking(rows, each, extremes, np.pad(plainness, (0, len(spaces))), backend)

        def contenders(first: list[Runs]) -> Bools:
            return np.tile(stacked(first, plainness).contenders()[: len(members)], len(schemes))

        stays, tried, lost = yield from race(
            trials, raced, contenders, count_threads(backend.n_jobs)
        )
        stacking = stacked(tried, plainness := plainness[stays[: len(members)]])
    jobs = [runs.job for runs in tried[-len(plainness) :]]
    return _Tried(stacking, jobs, [future.result() for future in radials[-1]], tried + lost)


def _effort(y: Floats) -> float:
    size = max(100, np.count_nonzero(~np.isnan(y)) * y.shape[1] ** (_OUTPUT_POWER - 1))
    return float(_PRODUCTS_PER_VALUE * size * min(1, size / _FULL_SIZE))


def _trial(job: Job, folds: Folds, share: float, effort: float) -> Job:
    job = _affordable(replace(job, folds=folds), effort)
    per_fold = _count(job, share * effort / len(folds), _MOST_PER_FOLD)
    return replace(job, only=range(len(folds) * per_fold))


def _final(trial: Job, share: float, effort: float) -> Job:
    count = _count(trial, share * _FINAL_EFFORT * effort, int(np.ceil(share * _MOST_FINAL)))
    return replace(trial, folds=None, only=range(len(trial), len(trial) + count))


def _affordable(job: Job, effort: float) -> Job:
    epochs = max(_FEWEST_EPOCHS, int(_RUN_EFFORT * effort / job.epoch_products))
    return replace(job, settings=replace(job.settings, max_iter=min(job.settings.max_iter, epochs)))


def _count(job: Job, products: float, most: int) -> int:
    """How many runs to spend this effort on. A linear model has only one answer."""
    return int(np.clip(round(products / job.run_products), 1, most if len(job.sizes) > 2 else 1))


def _draw_folds(data: Dataset, seed: int) -> Folds:
    """Without its centre a design says nothing of curvature, so no model could be judged by that
    fold. The centre's replicates are dealt out one by one instead, and a lone centre always
    trains."""
    count, unit = _count_folds(data), data.training_units()
    middle = centre(data.having(TRAIN).x, unit) if data.units.has_pure_error else None
    if middle is None:
        return data.draw_folds(count, seed)
    rest, own = unit != middle, np.flatnonzero(unit == middle)
    others = Folds.draw(np.unique(unit[rest], return_inverse=True)[1], count, False, seed).held
    held = np.zeros((len(others), len(unit)), bool)
    held[:, rest], held[np.arange(len(own)) % len(held), own] = others, len(own) > 1
    return Folds(data.sparing(held))


def _count_folds(data: Dataset) -> int:
    """A small table can spare few rows. Long blocks keep neighbours in time apart."""
    rows = int(np.count_nonzero(data.role == TRAIN))
    return 5 if data.ordered or rows > 400 else 10 if rows > 20 else rows
