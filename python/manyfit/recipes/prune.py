"""Optimal brain damage (LeCun, Denker and Solla 1990), with retraining after each cut."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import gmean

from manyfit import backends
from manyfit.arrays import ROLES, TRAIN, VALIDATION, Bools, Floats
from manyfit.engine.scheduler import Scheduler
from manyfit.model import metrics
from manyfit.model.ensemble import Ensemble, Stack
from manyfit.model.model import Model, Once, as_model
from manyfit.model.network import Network, layers_of
from manyfit.options import check_float
from manyfit.recipes.crossfit import calibrate
from manyfit.recipes.fit import Fit, fit_behind

_RETRAINING = {"max_nfev": 25, "ftol": 1e-4}  # The next cut undoes any finer gain.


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
        # The objective is |residuals|^2 + decay @ w^2.
        self.decay = np.repeat(batch.decay, np.repeat(job.sizes[1:], np.add(job.sizes[:-1], 1)))
        self.weight = job.scaled.weight
        if job.settings.solver == "bayes":  # Only a replay keeps what it tuned.
            tuned = Scheduler(self.backend).one(fit.replay()).parts[0].results
            noise = tuned.noise[0]
            self.decay, self.weight = tuned.decay[0], self.weight * gmean(noise) / noise

    def _stack(self, w: Floats) -> Stack:
        ones = np.ones(self.job.sizes[-1])
        return Stack(self.job.sizes, self.job.settings.activations, w[None], ones, 0 * ones)

    def residuals(self, w: Floats, role: int = TRAIN) -> Floats:
        rows, scaled = self.roles == role, self.job.scaled
        misfit = self._stack(w).predict(scaled.x[rows], self.backend) - scaled.y[rows]
        return np.asarray(np.sqrt(self.weight[rows]) * misfit)

    def jacobian(self, w: Floats) -> Floats:
        rows, scaled = self.roles == TRAIN, self.job.scaled
        each = np.sqrt(self.weight[rows])[..., None] * self._stack(w).jacobian(
            scaled.x[rows], self.backend
        )
        return np.reshape(each, (-1, len(w)))

    def mse(self, w: Floats, role: int) -> Floats:
        """Per output, in target units."""
        total = self.weight[self.roles == role].sum(axis=0)
        sse = np.square(self.residuals(w, role) * self.job.scaled.targets.scale).sum(axis=0)
        return np.asarray(sse / np.where(total > 0, total, np.nan))

    def retrain(self, w: Floats, free: Bools) -> Floats:
        """With validation rows, returns the step that suits them best."""
        visited, pull = [], np.diag(np.sqrt(self.decay[free]))[self.decay[free] > 0]

        def whole(values: Floats) -> Floats:
            weights = np.zeros(len(free))
            weights[free] = values
            return weights

        def jacobian(values: Floats) -> Floats:
            visited.append(whole(values))
            return np.vstack([self.jacobian(visited[-1])[:, free], pull])

        def residuals(values: Floats) -> Floats:
            return np.append(self.residuals(whole(values)), pull @ values)

        last = whole(least_squares(residuals, w[free], jacobian, **_RETRAINING).x)
        if not self.validates:
            return last
        return min(visited, key=lambda v: float(np.square(self.residuals(v, VALIDATION)).sum()))


def prune(model: Any, *, step: float = 0.05, tolerance: float = 0.02) -> Pruning:
    """Remove a single fitted network's least salient weights, a share `step` of them at a time.

    Biases stay. The kept step is the smallest network whose validation MSE is within `tolerance` of
    the lowest. Without validation rows, its objective must be within that of the whole network's
    or, if it has no weight decay, its BIC is the lowest.
    """
    rule = check_float("step", step, below=1), check_float("tolerance", tolerance)
    whole = as_model(model)
    if (count := len(whole.ensemble)) > 1:
        raise ValueError(
            f"Pruning needs a single network, but this model averages {count}. "
            "See replay, or fit with combine='best'."
        )
    fit = fit_behind(whole, "Pruning")
    best, steps, networks = _path(fit, *rule)
    calibrator = Once(partial(calibrate, fit, False, finish=partial(_pruned, rule=rule)))
    # The verdicts were on the unpruned network.
    ensemble = Ensemble.of(Stack.of(networks[best]))
    pruned = replace(whole, function=ensemble, calibrator=calibrator, verdicts={}, origin=None)
    return Pruning(networks[best], best, steps, networks, pruned)


def _pruned(fit: Fit, rule: tuple[float, float]) -> Fit:
    if len(fit.ensemble or ()) > 1:  # A fold of a blend or a sweep may choose an average.
        return fit
    best, _, networks = _path(fit, *rule)
    return replace(fit, ensemble=Ensemble.of(Stack.of(networks[best])))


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
        saliency = (np.square(problem.jacobian(w)).sum(axis=0) + problem.decay) * w * w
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
        errors = np.array([np.square(problem.residuals(w, VALIDATION)).sum() for _, w in path])
        best = int(np.flatnonzero(errors <= errors.min() * (1 + tolerance))[-1])
    elif problem.decay.any():  # BIC would charge in full for weights that the decay holds down.
        losses = [np.square(problem.residuals(w)).sum() + problem.decay @ w**2 for _, w in path]
        best = int(np.flatnonzero(np.less_equal(losses, losses[0] * (1 + tolerance)))[-1])
    else:
        best = int(steps["bic"].idxmin())
    return best, steps, list(job.stack(np.array([w for _, w in path])))
