"""Repeating a whole fit, its choices included, with each fold left out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from manyfit.arrays import TRAIN, VALIDATION
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset, NothingHeldOutError
from manyfit.data.splits import FOLDS
from manyfit.engine.scheduler import Scheduler, Task, together
from manyfit.engine.settings import Settings
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble
from manyfit.model.metrics import weighted_mean
from manyfit.recipes.fit import Fit
from manyfit.recipes.plan import plan

_MOST_AVERAGED = 32  # in a refit; a larger average has nearly the same error


def crossfit(
    folds: Sequence[Dataset], settings: Sequence[Settings], seed: int, backend: Backend
) -> Task[list[Fit]]:
    """A fit per fold, each with its own settings."""
    return together([plan(*pair, seed, backend) for pair in zip(folds, settings, strict=True)])


def calibrate(
    fit: Fit, verbose: bool, backend: Backend, finish: Callable[[Fit], Fit] | None = None
) -> Calibration | str:
    """The calibration, or why there can be none. `finish` is what was done to the fit after it."""
    data, rows, settings = fit.data.having(TRAIN, VALIDATION), fit.data.having(TRAIN), fit.settings
    try:
        folds = fit.folds or data.draw_folds(FOLDS, fit.seed)
        each = [
            replace(own, n_restarts=min(own.n_restarts, _MOST_AVERAGED))
            if own.combine == "average"
            else own
            for own in fit.fold_settings or [settings] * len(folds)
        ]
        task = crossfit(data.holding_out(folds), each, fit.seed, backend)
        refits = Scheduler(backend, verbose).one(task, len(folds) * settings.n_restarts)
    except NothingHeldOutError as error:
        return str(error)
    if not all(refit.ensemble for refit in refits):
        return "Training diverged on a fold."
    ensembles = [e for refit in refits if (e := (finish(refit) if finish else refit).ensemble)]
    mean, variance = folds.predict(
        lambda fold, held: ensembles[fold].spread(rows.x[held], backend), 2, rows.y.shape[1]
    )
    found = Calibration.of(rows, mean, variance, folds)
    if settings.combine == "average" and settings.n_restarts > 1:
        return found
    stacks = tuple(stack for ensemble in ensembles for stack in ensemble.stacks)
    committee = Ensemble(stacks, np.vstack([each.shares / len(folds) for each in ensembles]))
    usual = weighted_mean(committee.spread(rows.x, backend)[1], rows.weight)
    return replace(found, committee=committee, usual_variance=usual)
