"""From settings to the task that fits them."""

from dataclasses import replace

import numpy as np

from manyfit import metrics
from manyfit.arrays import Floats, Roles
from manyfit.backends import Backend
from manyfit.backends.batch import HELD_OUT, TRAIN, VALIDATION
from manyfit.network import Ensemble, Network, Stack
from manyfit.training import prediction
from manyfit.training.blend import blend, count_folds
from manyfit.training.calibration import Calibration
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit, replay_run, train
from manyfit.training.holdout import HeldOut
from manyfit.training.job import Job
from manyfit.training.kinds import SMOOTH
from manyfit.training.scaling import Scaled
from manyfit.training.scheduler import Scheduler, Task, together
from manyfit.training.settings import Settings

FOLDS = 5
_MOST_AVERAGED = 32  # in a refit; a larger average has nearly the same error


def plan(data: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    if settings.design == "blend":
        return (yield from blend(data, settings, seed, backend))
    scaled = Scaled.of(data, settings.scaling, settings.output_activation)
    if settings.design == "sized":
        sizes = SMOOTH.settings(settings, scaled, data).hidden_layer_sizes
        activation = settings.activation * len(sizes)
        settings = replace(settings, hidden_layer_sizes=sizes, activation=activation)
    job = Job(data, scaled, settings, seed)
    if isinstance(settings.init, Network) and settings.output_activation != "identity":
        job = replace(job, scaled=scaled.with_output_of(settings.init, data.y))
    return (yield from train(job))


def replay(task: Task[Fit], row: int, epochs: int) -> Task[Fit]:
    """Trains one run of a planned fit. Only a blend needs its earlier jobs to know the later."""
    jobs = next(task)
    if jobs[0].settings.design != "blend":
        return (yield from replay_run(jobs[0], row, epochs))
    try:
        while True:
            jobs = task.send((yield jobs))
    except StopIteration as finished:
        fit: Fit = finished.value
    return (yield from fit.replay(row))


def held_out_roles(fit: Fit) -> tuple[Dataset, Roles]:
    """The rows and folds behind a fit's out-of-fold predictions."""
    data = fit.data.having(TRAIN, VALIDATION)
    return data, data.fold_roles(count_folds(data) if fit.calibration else FOLDS, fit.seed)


def cross_fit(fit: Fit, scheduler: Scheduler) -> Calibration:
    """Repeats the whole fit, its choice among restarts included, with each fold left out."""
    (data, roles), settings = held_out_roles(fit), fit.settings
    folds, tasks = [replace(data, role=role) for role in roles], []
    for fold, own in zip(folds, fit.fold_settings or [settings] * len(folds), strict=True):
        if own.combine == "average":
            own = replace(own, n_restarts=min(own.n_restarts, _MOST_AVERAGED))
        tasks.append(plan(fold, own, fit.seed, scheduler.backend))
    held = HeldOut.blank(data.y)
    stacks, shares = list[Stack](), list[Floats]()
    for refit in scheduler.one(together(tasks), len(folds) * settings.n_restarts):
        if refit.ensemble is None:
            raise ValueError("Training diverged on a fold, so there is no held-out error.")
        rows = refit.data.role == HELD_OUT
        held.mean[rows], held.variance[rows] = prediction.spread(
            refit.ensemble, data.x[rows], scheduler
        )
        stacks += refit.ensemble.stacks
        shares.append(refit.ensemble.shares / len(folds))
    if settings.combine == "average" and settings.n_restarts > 1:
        return Calibration(data, held)
    committee = Ensemble(tuple(stacks), np.vstack(shares))
    rows = data.role == TRAIN
    variance = prediction.spread(committee, data.x[rows], scheduler)[1]
    usual = metrics.weighted_mean(variance, data.weight[rows])
    return Calibration(data, held, committee=committee, usual_variance=usual)
