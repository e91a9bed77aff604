"""The default model: several kinds of network, blended by their out-of-fold errors.

Every kind is first trained with each fold left out. Those residuals set the kinds' shares, the
error estimate and the intervals. The rest of the effort goes to the kinds that earned a share, now
on all the rows.
"""

from dataclasses import replace

import numpy as np

from manyfit.arrays import Floats, Ints, Roles
from manyfit.backends import Backend
from manyfit.backends.batch import HELD_OUT, TRAIN
from manyfit.network import Ensemble
from manyfit.training.calibration import Calibration
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit, Trained
from manyfit.training.gross_errors import find_gross_errors, without
from manyfit.training.holdout import HeldOut
from manyfit.training.job import Job
from manyfit.training.kinds import KINDS
from manyfit.training.scaling import Scaled
from manyfit.training.scheduler import Task
from manyfit.training.settings import Settings
from manyfit.training.shares import choose_shares

# Effort is in Job's guessed seconds, never the clock's, so that a seed always gives one model.
_SECONDS_PER_VALUE = 4.5e-3
_TRIAL_EFFORT, _TRIAL_EPOCHS = 0.4, 80
_MOST_PER_FOLD, _FEWEST_FINAL, _MOST_FINAL = 4, 8, 48
_LINEAR = np.array([kind.depth == 0 for kind in KINDS])


def blend(whole: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    own = np.flatnonzero(whole.role != HELD_OUT)  # The fold of an outer sweep stays out of sight.
    data = whole.take(own)
    folds = data.fold_roles(_count_folds(data), seed)
    discounted = yield from find_gross_errors(data, settings, seed, folds, backend)
    clean = without(data, discounted)
    scaled = Scaled.of(clean, settings.scaling, settings.output_activation)
    effort = _SECONDS_PER_VALUE * max(100, np.count_nonzero(scaled.weight[data.role == TRAIN]))

    jobs = [kind.job(settings, scaled, clean, seed, folds) for kind in KINDS]
    brief = [
        replace(job, settings=replace(job.settings, max_iter=min(settings.max_iter, _TRIAL_EPOCHS)))
        for job in jobs
    ]
    rounds = _TRIAL_EFFORT * effort / (len(folds) * sum(job.run_seconds for job in brief))
    per_fold = np.where(_LINEAR, 1, int(np.clip(round(rounds), 1, _MOST_PER_FOLD)))
    trials = [replace(j, only=range(n * len(folds))) for j, n in zip(brief, per_fold, strict=True)]
    outcomes = yield trials
    held = [HeldOut.of(*pair, backend) for pair in zip(trials, outcomes, strict=True)]
    shares, blended = _weigh(clean, folds, held, per_fold)

    used = np.flatnonzero(shares.any(axis=1))
    counts = _final_counts(jobs, shares.mean(axis=1), (1 - _TRIAL_EFFORT) * effort)
    finals = [
        replace(jobs[k], folds=None, only=range(len(trials[k]), len(trials[k]) + counts[k]))
        for k in used
    ]
    outcomes += yield finals
    trained = tuple(map(Trained.of, trials + finals, outcomes))
    kept = zip(finals, outcomes[len(trials) :], strict=True)
    stacks = [job.stack(outcome.results.weights) for job, outcome in kept]
    ensemble = Ensemble(tuple(stacks), shares[used]) if all(map(len, stacks)) else None
    calibration = Calibration(data, blended, discounted=discounted)
    return Fit(whole, settings, seed, trained, ensemble, calibration)


def _count_folds(data: Dataset) -> int:
    """A small table can spare few rows. Long blocks keep neighbours in time apart."""
    rows = np.count_nonzero(data.role == TRAIN)
    return 5 if data.ordered or rows > 400 else 10 if rows > 20 else rows


def _weigh(data: Dataset, folds: Roles, held: list[HeldOut], per_fold: Ints) -> tuple[Floats, HeldOut]:
    """The shares, (kinds, outputs), and the blend's out-of-fold predictions.

    A fold is blended by shares chosen without it, or the choice would flatter the estimate.
    """
    means, variances = (np.stack(part, axis=-1) for part in zip(*held, strict=True))
    residuals = (data.y[..., None] - means) * np.sqrt(data.weight)[:, None, None]
    scatter = variances * data.weight[:, None, None] / np.maximum(per_fold - 1, 1)
    known = ~np.isnan(residuals).any(axis=-1)
    shares, blended = np.empty((len(KINDS), data.y.shape[1])), HeldOut.blank(data.y)
    for o in range(data.y.shape[1]):
        shares[:, o] = choose_shares(residuals[known[:, o], o], scatter[known[:, o], o], _LINEAR)
        for rows in folds == HELD_OUT:
            others = known[:, o] & ~rows
            own = choose_shares(residuals[others, o], scatter[others, o], _LINEAR)
            blended.mean[rows, o] = mean = means[rows, o] @ own
            between = (means[rows, o] - mean[:, None]) ** 2
            blended.variance[rows, o] = (variances[rows, o] + between) @ own
    return shares, blended


def _final_counts(jobs: list[Job], shares: Floats, effort: float) -> Ints:
    seconds = (shares * ~_LINEAR) @ [job.run_seconds for job in jobs]
    total = np.clip(effort / max(seconds, 1e-9), _FEWEST_FINAL, _MOST_FINAL)
    return np.where(_LINEAR, 1, np.ceil(shares * total)).astype(np.int64)
