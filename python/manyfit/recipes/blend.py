"""The default model: several kinds of network, blended by their out-of-fold errors.

Every kind is first trained with each fold left out, unless the first folds show that it has lost.
Those residuals set the kinds' shares, the
error estimate and the intervals. The rest of the effort goes to the kinds that earned a share, now
on all the rows.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from manyfit.arrays import TEST, TRAIN, VALIDATION, Bools
from manyfit.backends import Backend
from manyfit.backends.threads import count_threads
from manyfit.data.dataset import Dataset
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble
from manyfit.recipes.fit import Fit
from manyfit.recipes.gross_errors import find_gross_errors, without
from manyfit.recipes.kinds import KINDS, count_values
from manyfit.recipes.race import race
from manyfit.recipes.stacking import Stacking
from manyfit.recipes.units import settle_units

# Effort is in multiply-adds, never in seconds, so that a seed always gives one model.
_PRODUCTS_PER_VALUE = 3e8
_FINAL_EFFORT, _RUN_EFFORT = 0.4, 0.05  # shares of it: for the final networks, and for any one run
_OUTPUT_POWER = 0.6  # Outputs share their hidden units, so each further one needs less effort.
_FEWEST_EPOCHS, _MOST_PER_FOLD, _MOST_FINAL = 40, 4, 64


def blend(whole: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    # The fold of an outer sweep stays out of sight.
    data = settle_units(whole.having(TRAIN, VALIDATION, TEST), backend)
    folds = data.draw_folds(_count_folds(data), seed)
    discounted, extremes = yield from find_gross_errors(data, settings, seed, folds, backend)
    clean = without(data, discounted)
    scaled, rows = (
        Scaled.of(clean, settings.scaling, settings.output_activation),
        clean.having(TRAIN),
    )
    values = count_values(scaled, clean)
    effort = _PRODUCTS_PER_VALUE * max(100, values * rows.y.shape[1] ** (_OUTPUT_POWER - 1))
    kinds, trials = [kind for kind in KINDS if values <= kind.most_values], []
    schemes = [folds]
    if data.kind == "runs" and data.reason:
        schemes.append(replace(data, group=None).draw_folds(_count_folds(data), seed))
    for scheme, kind in product(schemes, kinds):
        job = _affordable(kind.job(settings, scaled, clean, seed, scheme), effort)
        per_fold = _count(job, kind.trial_effort * effort / len(scheme), _MOST_PER_FOLD)
        trials.append(replace(job, only=range(len(scheme) * per_fold)))
    linear = np.array([kind.depth == 0 for kind in kinds])
    raced = np.tile([kind.depth > 1 for kind in kinds], len(schemes))

    def contenders(first: list[Runs]) -> Bools:
        return np.tile(Stacking(rows, first, extremes, linear, backend).contenders(), len(schemes))

    stays, tried, lost = yield from race(trials, raced, contenders, count_threads(backend.n_jobs))
    stacking = Stacking(rows, tried, extremes, linear[stays[: len(kinds)]], backend)
    shares = stacking.shares()

    used, finals = np.flatnonzero(shares.any(axis=1)), []
    for k in used:
        job, share = tried[k - len(shares)].job, shares[k].mean()
        count = _count(job, share * _FINAL_EFFORT * effort, int(np.ceil(share * _MOST_FINAL)))
        finals.append(replace(job, folds=None, only=range(len(job), len(job) + count)))
    kept = yield finals
    stacks = tuple(runs.stack() for runs in kept)
    ensemble = Ensemble(stacks, shares[used]) if all(map(len, stacks)) else None
    parts = *(runs.keeping([]) for runs in tried + lost), *(runs.without_weights() for runs in kept)
    calibration = Calibration.of(data.having(TRAIN), *stacking.held_out(folds), folds)
    return Fit(whole, settings, seed, parts, ensemble, calibration, discounted)


def _affordable(job: Job, effort: float) -> Job:
    epochs = max(_FEWEST_EPOCHS, int(_RUN_EFFORT * effort / job.epoch_products))
    return replace(job, settings=replace(job.settings, max_iter=min(job.settings.max_iter, epochs)))


def _count(job: Job, products: float, most: int) -> int:
    """How many runs to spend this effort on. A linear model has only one answer."""
    return int(np.clip(round(products / job.run_products), 1, most if len(job.sizes) > 2 else 1))


def _count_folds(data: Dataset) -> int:
    """A small table can spare few rows. Long blocks keep neighbours in time apart."""
    rows = int(np.count_nonzero(data.role == TRAIN))
    return 5 if data.ordered or rows > 400 else 10 if rows > 20 else rows
