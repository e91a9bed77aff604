"""Repeating a whole fit, its choices included, with each fold left out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manyfit.arrays import HELD_OUT, TRAIN, VALIDATION, Floats
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset, NothingHeldOutError
from manyfit.data.splits import FOLDS
from manyfit.engine.scheduler import Scheduler, Task, together
from manyfit.engine.settings import Settings
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble
from manyfit.model.metrics import weighted_mean
from manyfit.model.network import Network
from manyfit.recipes.fit import Fit, replay_run
from manyfit.recipes.plan import RECIPES, plan, restarts
from manyfit.recipes.units import settle_units

_MOST_LM_WEIGHTS = 1000
_MOST_AVERAGED = 32  # in a refit; a larger average has nearly the same error


def crossfit(
    folds: Sequence[Dataset], settings: Sequence[Settings], seed: int, backend: Backend
) -> Task[list[Fit]]:
    """A fit per fold, each with its own settings."""
    return together([refit(*pair, seed, backend) for pair in zip(folds, settings, strict=True)])


def refit(fold: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    """A starting network may have seen the held-out rows, so a stand-in takes its place."""
    if isinstance(settings.init, Network) and (fold.role == HELD_OUT).any():
        rows = fold.having(TRAIN)
        fresh = replace(settings, **stand_in(settings.init, settings.solver, rows.x, rows.y))
        if ensemble := (yield from plan(fold, fresh, seed, backend)).ensemble:
            settings = replace(settings, init=next(iter(ensemble)))
    return (yield from plan(fold, settings, seed, backend))


def stand_in(start: Network, solver: str, x: Floats, y: Floats) -> dict[str, Any]:
    """Settings that train its architecture afresh, until it fits these rows as closely."""
    goal = np.nanmean((y.reshape(len(x), -1) - start.predict(x).reshape(len(x), -1)) ** 2)
    is_slow = solver in ("sgd", "adam")  # It might never get there.
    return {
        "hidden_layer_sizes": start.sizes[1:-1],
        "activation": start.activations[:-1],
        "output_activation": start.activations[-1],
        "init": "glorot",
        "n_restarts": 4,
        "combine": "best",
        "early_stopping": False,
        "solver": "lm" if is_slow and start.n_weights <= _MOST_LM_WEIGHTS else solver,
        "max_iter": 300 if start.n_weights <= _MOST_LM_WEIGHTS else 3000,
        "damping": 1e-3,
        "loss_goal": float(goal),
    }


def replay(
    data: Dataset, settings: Settings, seed: int, row: int, epochs: int, backend: Backend
) -> Task[Fit]:
    """Trains one run of a fit. Where there are stages, the later jobs depend on the earlier."""
    task = refit(data, settings, seed, backend)
    if RECIPES[settings.design] is restarts and not isinstance(settings.init, Network):
        return (yield from replay_run(next(task)[0], row, epochs))
    return (yield from (yield from task).replay(row))


def calibrate(
    fit: Fit, verbose: bool, backend: Backend, finish: Callable[[Fit], Fit] | None = None
) -> Calibration | str:
    """The calibration, or why there can be none. `finish` is what was done to the fit after it."""
    data = settle_units(fit.data.having(TRAIN, VALIDATION), backend)
    rows, settings = data.having(TRAIN), fit.settings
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
    if not all(each.ensemble for each in refits):
        return "Training diverged on a fold."
    ensembles = [e for each in refits if (e := (finish(each) if finish else each).ensemble)]
    mean, variance = folds.predict(
        lambda fold, held: ensembles[fold].spread(rows.x[held], backend), 2, rows.y.shape[1]
    )
    found = Calibration.of(rows, mean, variance, folds, settings.bounds)
    if settings.combine == "average" and settings.n_restarts > 1:
        return found
    stacks = tuple(stack for ensemble in ensembles for stack in ensemble.stacks)
    committee = Ensemble(stacks, np.vstack([each.shares / len(folds) for each in ensembles]))
    usual = weighted_mean(committee.spread(rows.x, backend)[1], rows.weight)
    return replace(found, committee=committee, usual_variance=usual)
