"""The default model: several kinds of network, blended by their out-of-fold errors.

Every kind is first trained with each fold left out. Those residuals set the kinds' shares, the
error estimate and the intervals. The rest of the effort goes to the kinds that earned a share, now
on all the rows.
"""

from dataclasses import replace

import numpy as np

from manyfit.arrays import Bools, Floats, Roles
from manyfit.backends import Backend
from manyfit.backends.batch import HELD_OUT, TEST, TRAIN, VALIDATION
from manyfit.network import Ensemble
from manyfit.training.calibration import Calibration
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit, Trained
from manyfit.training.gross_errors import find_gross_errors, without
from manyfit.training.holdout import HeldOut
from manyfit.training.job import Job
from manyfit.training.kinds import KINDS, count_values
from manyfit.training.scaling import Scaled
from manyfit.training.scheduler import Task
from manyfit.training.settings import Settings
from manyfit.training.shares import choose_shares

# Effort is in Job's guessed seconds, never the clock's, so that a seed always gives one model.
_SECONDS_PER_VALUE = 6e-3
_FINAL_EFFORT, _RUN_EFFORT = 0.4, 0.05  # shares of it: for the final networks, and for any one run
_FEWEST_EPOCHS, _MOST_PER_FOLD, _MOST_FINAL = 40, 4, 64


def blend(whole: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    data = whole.having(TRAIN, VALIDATION, TEST)  # The fold of an outer sweep stays out of sight.
    folds = data.fold_roles(count_folds(data), seed)
    discounted = yield from find_gross_errors(data, settings, seed, folds, backend)
    clean = without(data, discounted)
    scaled = Scaled.of(clean, settings.scaling, settings.output_activation)
    values = count_values(scaled, clean)
    effort = _SECONDS_PER_VALUE * max(100, values)
    kinds = [kind for kind in KINDS if values <= kind.most_values]
    jobs = [_affordable(kind.job(settings, scaled, clean, seed, folds), effort) for kind in kinds]
    trials = [
        replace(
            job,
            only=range(
                len(folds) * _count(job, kind.trial_effort * effort / len(folds), _MOST_PER_FOLD)
            ),
        )
        for job, kind in zip(jobs, kinds, strict=True)
    ]
    outcomes = yield trials
    held = [HeldOut.of(*pair, backend) for pair in zip(trials, outcomes, strict=True)]
    shares, blended = _weigh(clean, folds, held, np.array([kind.depth == 0 for kind in kinds]))

    used = np.flatnonzero(shares.any(axis=1))
    finals = []
    for k, share in zip(used, shares[used].mean(axis=1), strict=True):
        count = _count(jobs[k], share * _FINAL_EFFORT * effort, int(np.ceil(share * _MOST_FINAL)))
        finals.append(
            replace(jobs[k], folds=None, only=range(len(trials[k]), len(trials[k]) + count))
        )
    outcomes += yield finals
    trained = tuple(map(Trained.of, trials + finals, outcomes))
    kept = zip(finals, outcomes[len(trials) :], strict=True)
    stacks = [job.stack(outcome.results.weights) for job, outcome in kept]
    ensemble = Ensemble(tuple(stacks), shares[used]) if all(map(len, stacks)) else None
    calibration = Calibration(data, blended, discounted=discounted)
    return Fit(whole, settings, seed, trained, ensemble, calibration)


def _affordable(job: Job, effort: float) -> Job:
    epochs = max(_FEWEST_EPOCHS, int(_RUN_EFFORT * effort / job.epoch_seconds))
    return replace(job, settings=replace(job.settings, max_iter=min(job.settings.max_iter, epochs)))


def _count(job: Job, seconds: float, most: int) -> int:
    """How many runs to spend this time on. A linear model has only one answer."""
    return int(np.clip(round(seconds / job.run_seconds), 1, most if len(job.sizes) > 2 else 1))


def count_folds(data: Dataset) -> int:
    """A small table can spare few rows. Long blocks keep neighbours in time apart."""
    rows = int(np.count_nonzero(data.role == TRAIN))
    return 5 if data.ordered or rows > 400 else 10 if rows > 20 else rows


def _weigh(
    data: Dataset, folds: Roles, held: list[HeldOut], linear: Bools
) -> tuple[Floats, HeldOut]:
    """The shares, (kinds, outputs), and the blend's out-of-fold predictions.

    A fold is blended by shares chosen without it, or the choice would flatter the estimate.
    """
    means, variances = (np.stack(part, axis=-1) for part in zip(*held, strict=True))
    residuals = (data.y[..., None] - means) * np.sqrt(data.weight)[:, None, None]
    known = ~np.isnan(residuals).any(axis=-1)
    shares, blended = np.empty((len(held), data.y.shape[1])), HeldOut.blank(data.y)
    for o in range(data.y.shape[1]):
        shares[:, o] = choose_shares(residuals[known[:, o], o], linear)
        for rows in folds == HELD_OUT:
            others = known[:, o] & ~rows
            own = choose_shares(residuals[others, o], linear)
            blended.mean[rows, o] = mean = means[rows, o] @ own
            between = (means[rows, o] - mean[:, None]) ** 2
            blended.variance[rows, o] = (variances[rows, o] + between) @ own
    return shares, blended
