"""The default model: several kinds of network, blended by their out-of-fold errors.

Every kind is first trained with each fold left out. Those residuals set the kinds' shares, the
error estimate and the intervals. The rest of the effort goes to the kinds that earned a share, now
on all the rows.
"""

from dataclasses import replace

import numpy as np

from manyfit.arrays import TEST, TRAIN, VALIDATION, Bools, Floats
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.job import Job
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble
from manyfit.recipes.fit import Fit
from manyfit.recipes.gross_errors import find_gross_errors, without
from manyfit.recipes.kinds import KINDS, count_values
from manyfit.recipes.stacking import stacking_weights

# Effort is in multiply-adds, never in seconds, so that a seed always gives one model.
_PRODUCTS_PER_VALUE = 3e8
_FINAL_EFFORT, _RUN_EFFORT = 0.4, 0.05  # shares of it: for the final networks, and for any one run
_FEWEST_EPOCHS, _MOST_PER_FOLD, _MOST_FINAL = 40, 4, 64


def blend(whole: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    data = whole.having(TRAIN, VALIDATION, TEST)  # The fold of an outer sweep stays out of sight.
    folds = data.draw_folds(_count_folds(data), seed)
    discounted = yield from find_gross_errors(data, settings, seed, folds, backend)
    clean = without(data, discounted)
    scaled = Scaled.of(clean, settings.scaling, settings.output_activation)
    values = count_values(scaled, clean)
    effort = _PRODUCTS_PER_VALUE * max(100, values)
    kinds = [kind for kind in KINDS if values <= kind.most_values]
    trials = []
    for kind in kinds:
        job = _affordable(kind.job(settings, scaled, clean, seed, folds), effort)
        per_fold = _count(job, kind.trial_effort * effort / len(folds), _MOST_PER_FOLD)
        trials.append(replace(job, only=range(len(folds) * per_fold)))
    tried = yield trials
    held = np.stack([runs.held_out(backend) for runs in tried], axis=-1)
    linear = np.array([kind.depth == 0 for kind in kinds])
    shares, (mean, variance) = _weigh(clean.having(TRAIN), folds, held, linear)

    used, finals = np.flatnonzero(shares.any(axis=1)), []
    for job, share in zip([trials[k] for k in used], shares[used].mean(axis=1), strict=True):
        count = _count(job, share * _FINAL_EFFORT * effort, int(np.ceil(share * _MOST_FINAL)))
        finals.append(replace(job, folds=None, only=range(len(job), len(job) + count)))
    kept = yield finals
    stacks = tuple(runs.stack() for runs in kept)
    ensemble = Ensemble(stacks, shares[used]) if all(map(len, stacks)) else None
    parts = *(runs.keeping([]) for runs in tried), *(runs.without_weights() for runs in kept)
    calibration = Calibration.of(data.having(TRAIN), mean, variance, folds)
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


def _weigh(data: Dataset, folds: Folds, held: Floats, linear: Bools) -> tuple[Floats, Floats]:
    """The shares, (kinds, outputs), and the blend's out-of-fold mean and variance.

    `held` is each kind's, (2, rows, outputs, kinds). A fold is blended by shares chosen without it,
    or the choice would flatter the estimate.
    """
    (means, variances), outputs = held, range(data.y.shape[1])
    residuals = (data.y[..., None] - means) * np.sqrt(data.weight)[:, None, None]
    known = ~np.isnan(residuals).any(axis=-1)

    def blended(rows: Bools, o: int) -> tuple[Floats, Floats]:
        own = stacking_weights(residuals[known[:, o] & ~rows, o], linear)
        mean = means[rows, o] @ own
        return mean, (variances[rows, o] + (means[rows, o] - mean[:, None]) ** 2) @ own

    shares = np.column_stack([stacking_weights(residuals[known[:, o], o], linear) for o in outputs])
    return shares, folds.predict(
        lambda _, rows: np.stack([blended(rows, o) for o in outputs], -1), 2, len(outputs)
    )
