"""Optimal brain damage (LeCun, Denker and Solla 1990), with retraining after each cut."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from manyfit import backends
from manyfit.arrays import ROLES, TRAIN, VALIDATION, Bools, Floats
from manyfit.backends.batch import NEGATIVE, POSITIVE, SOLVERS
from manyfit.engine.job import MOST_EQUATIONS
from manyfit.engine.scheduler import Scheduler
from manyfit.model import metrics
from manyfit.model.ensemble import Ensemble, Stack
from manyfit.model.model import Model, Once, as_model
from manyfit.model.network import Network, layers_of
from manyfit.options import check_float
from manyfit.progress import working
from manyfit.recipes.crossfit import calibrate
from manyfit.recipes.fit import Fit, fit_behind

_RETRAINING: dict[str, Any] = {"max_iter": 25, "tol": 1e-4}  # The next cut undoes any finer gain.


@dataclass(frozen=True, eq=False)
class Pruning:
    network: Network  # networks[best_step]
    best_step: int
    steps: pd.DataFrame  # weights left, errors in target units, BIC
    networks: list[Network]  # removed weights are exactly 0
    model: Model  # of `network`. Its first interval repeats the fit and the pruning on five folds.


class _Problem:
    """A fitted run's own scaled rows, split and objective."""

    def __init__(self, fit: Fit) -> None:
        part = next(part for part in fit.parts if len(part.kept))
        job, run = part.job, int(part.kept[0])
        batch = job.batch(range(run, run + 1))
        self.job, self.roles, self.backend = job, batch.roles[batch.split[0]], backends.load()
        self.validates = bool((self.roles == VALIDATION).any())
        units = np.repeat(job.sizes[1:], np.add(job.sizes[:-1], 1))  # per fan
        if job.settings.solver == "bayes":  # Only a replay keeps what it tuned.
            tuned = Scheduler(self.backend).one(fit.replay()).parts[0].results
            weight = batch.weight * gmean(tuned.noise[0]) / tuned.noise[0]
            batch = batch._replace(decay=tuned.decay[0, units.cumsum() - 1], weight=weight)
        # The objective is the weighted SSE + decay @ w^2.
        self.decay, self._weight = np.repeat(batch.decay, units), batch.weight
        options = batch.options._replace(
            solver=SOLVERS.index("lm"),
            early_stopping=self.validates,
            loss_goal=0.0,
            damping=1e-3,
            single=False,
            curvature_rows=0,
            **_RETRAINING,
        )
        self._batch = batch._replace(options=options)

    def _stack(self, w: Floats) -> Stack:
        return Stack.layered(layers_of(w, self.job.sizes), self.job.settings.activations)

    def sse(self, w: Floats, role: int = TRAIN) -> Floats:
        """Per output."""
        rows, scaled = self.roles == role, self.job.scaled
        misfit = self._stack(w).predict(scaled.x[rows], self.backend) - scaled.y[rows]
        return np.asarray((self._weight[rows] * misfit**2).sum(axis=0))

    def mse(self, w: Floats, role: int) -> Floats:
        """Per output, in target units."""
        total = self._weight[self.roles == role].sum(axis=0)
        sse = self.sse(w, role) * self.job.scaled.targets.scale**2
        return np.asarray(sse / np.where(total > 0, total, np.nan))

    def saliency(self, w: Floats) -> Floats:
        """The objective's rise, were each weight set to 0."""
        rows = self.roles == TRAIN
        jacobian = next(iter(self._stack(w))).jacobian(self.job.scaled.x[rows])
        curvature = np.einsum("no,nop,nop->p", self._weight[rows], jacobian, jacobian)
        return np.asarray((curvature + self.decay) * w * w)

    def retrain(self, w: Floats, free: Bools) -> Floats:
        """With validation rows, returns the step that suits them best."""
        signs = self._batch.allowed if len(self._batch.allowed) else POSITIVE | NEGATIVE
        batch = self._batch._replace(
            starts=(w * free)[None], allowed=(signs * free).astype(np.int8)
        )
        return np.asarray(self.backend.train(batch).weights[0])


@working("Pruning")
def prune(model: Any, *, step: float = 0.05, tolerance: float = 0.02) -> Pruning:
    """Remove a single fitted network's least salient weights, a share `step` of them at a time.

    Biases stay. The kept step is the smallest network whose validation MSE is within `tolerance` of
    the lowest. Without validation rows, its objective must be within that of the whole network's
    or, if it has no weight decay, its BIC is the lowest.

    Parameters
    ----------
    model : a fitted estimator with one network
    step, tolerance : float

    Returns
    -------
    Pruning
        The pruned `network` and its `model`, and a row of `steps` for each cut.
    """
    rule = check_float("step", step, below=1), check_float("tolerance", tolerance)
    whole = as_model(model)
    if (count := len(whole.ensemble)) > 1:
        raise ValueError(
            f"Pruning needs a single network, but this model averages {count}. "
            "See replay, or fit with combine='best'."
        )
    fit = fit_behind(whole, "Pruning")
    if why := _obstacle(fit):
        raise ValueError(why)
    best, steps, networks = _path(fit, *rule)
    calibrator = Once(partial(calibrate, fit, False, finish=partial(_pruned, rule=rule)))
    # The verdicts were on the unpruned network.
    ensemble = Ensemble.of(Stack.of(networks[best]), fit.settings.bounds)
    pruned = replace(
        whole, function=ensemble, calibrator=calibrator, verdicts={}, errors=None, origin=None
    )
    return Pruning(networks[best], best, steps, networks, pruned)


def _obstacle(fit: Fit) -> str:
    jobs = [part.job for part in fit.parts if len(part.kept)]
    if len(fit.ensemble or ()) != 1 or not jobs or jobs[0].space.words:
        return "Pruning needs one plain network. Name its hidden_layer_sizes, with combine='best'."
    if jobs[0].n_weights > MOST_EQUATIONS:
        return f"Pruning takes at most {MOST_EQUATIONS:,} weights, not {jobs[0].n_weights:,}."
    return ""


def _pruned(fit: Fit, rule: tuple[float, float]) -> Fit:
    if _obstacle(fit):  # A fold of a blend or a sweep may choose such a model.
        return fit
    best, _, networks = _path(fit, *rule)
    return replace(fit, ensemble=Ensemble.of(Stack.of(networks[best]), fit.settings.bounds))


def _path(fit: Fit, step: float, tolerance: float) -> tuple[int, pd.DataFrame, list[Network]]:
    """The best step, each step's scores, and its network."""
    problem = _Problem(fit)
    job = problem.job
    w = job.scaled.from_raw(next(iter(fit.ensemble or ())))
    marks = np.ones(len(w))
    for block in layers_of(marks, job.sizes):
        block[-1] = 0
    removable = marks > 0
    free, path = np.ones(len(w), bool), [(len(w), w)]
    while (left := np.flatnonzero(free & removable)).size > 1:
        saliency = problem.saliency(w)
        free[left[np.argsort(saliency[left])[: max(1, int(step * len(left)))]]] = False
        w = problem.retrain(w, free)
        path.append((int(free.sum()), w))

    rows = (job.scaled.weight[problem.roles == TRAIN] > 0).sum(axis=0)
    records = [
        {"n_weights": count}
        | {f"{ROLES[role]}_mse": metrics.mean_of_present(problem.mse(w, role)) for role in range(3)}
        | {"bic": metrics.bic(problem.mse(w, TRAIN), rows, count)}
        for count, w in path
    ]
    steps = pd.DataFrame(records).rename_axis("step")
    if problem.validates:
        errors = np.array([problem.sse(w, VALIDATION).sum() for _, w in path])
        best = int(np.flatnonzero(errors <= errors.min() * (1 + tolerance))[-1])
    elif problem.decay.any():  # BIC would charge in full for weights that the decay holds down.
        losses = [problem.sse(w).sum() + problem.decay @ w**2 for _, w in path]
        best = int(np.flatnonzero(np.less_equal(losses, losses[0] * (1 + tolerance)))[-1])
    else:
        best = int(steps["bic"].idxmin())
    return best, steps, list(job.stack(np.array([w for _, w in path])))
