"""Optimal brain damage (LeCun, Denker and Solla 1990), with retraining after each cut."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from manyfit import backends, metrics
from manyfit.arrays import Bools, Floats
from manyfit.backends.batch import ROLES, TRAIN, VALIDATION
from manyfit.network import Network, Stack, layers_of
from manyfit.regressor import NetRegressor
from manyfit.training.job import Job
from manyfit.training.settings import real

_RETRAINING = {"max_nfev": 25, "ftol": 1e-4}  # The next cut undoes any finer gain.


@dataclass(frozen=True, eq=False)
class Pruning:
    network: Network  # networks[best_step]
    best_step: int
    steps: pd.DataFrame  # weights left, errors in target units, BIC
    networks: list[Network]  # removed weights are exactly 0


class _Problem:
    """A fitted run's own scaled rows and split."""

    def __init__(self, job: Job, run: int) -> None:
        batch = job.batch(range(run, run + 1))
        self.job, self.roles, self.backend = job, batch.roles[batch.split[0]], backends.load()
        self.validates = bool((self.roles == VALIDATION).any())

    def _stack(self, w: Floats) -> Stack:
        ones = np.ones(self.job.sizes[-1])
        return Stack(self.job.sizes, self.job.settings.activations, w[None], ones, 0 * ones)

    def _of(self, function: Callable[[Stack, Floats], Floats], w: Floats, role: int) -> Floats:
        return function(self._stack(w), self.job.scaled.x[self.roles == role])

    def residuals(self, w: Floats, role: int = TRAIN) -> Floats:
        rows, scaled = self.roles == role, self.job.scaled
        misfit = self._of(self.backend.predict, w, role) - scaled.y[rows]
        return np.asarray(np.sqrt(scaled.weight[rows]) * misfit)

    def jacobian(self, w: Floats) -> Floats:
        root = np.sqrt(self.job.scaled.weight[self.roles == TRAIN])
        return np.reshape(
            root[..., None] * self._of(self.backend.jacobian, w, TRAIN), (root.size, -1)
        )

    def mse(self, w: Floats, role: int) -> Floats:
        """Per output, in target units."""
        total = self.job.scaled.weight[self.roles == role].sum(axis=0)
        sse = np.square(self.residuals(w, role) * self.job.scaled.targets.scale).sum(axis=0)
        return np.asarray(sse / np.where(total > 0, total, np.nan))

    def retrain(self, w: Floats, free: Bools) -> Floats:
        """With validation rows, returns the step that suits them best."""
        visited = []

        def whole(values: Floats) -> Floats:
            weights = np.zeros(len(free))
            weights[free] = values
            return weights

        def jacobian(values: Floats) -> Floats:
            visited.append(whole(values))
            return self.jacobian(visited[-1])[:, free]

        def residuals(values: Floats) -> Floats:
            return self.residuals(whole(values)).ravel()

        last = whole(least_squares(residuals, w[free], jacobian, **_RETRAINING).x)
        if not self.validates:
            return last
        return min(visited, key=lambda v: float(np.square(self.residuals(v, VALIDATION)).sum()))


def prune(model: NetRegressor, *, step: float = 0.05, tolerance: float = 0.02) -> Pruning:
    """Remove a single fitted network's least salient weights, a share `step` of them at a time.

    Biases stay. The kept step is the smallest network whose validation MSE is within `tolerance` of
    the lowest or, without validation rows, the one with the lowest BIC.
    """
    step, tolerance = real("step", step, below=1), real("tolerance", tolerance)
    network = model._only_network("Pruning")
    part = next(part for part in model._trained_fit.trained if len(part.kept))
    job, problem = part.job, _Problem(part.job, int(part.kept[0]))
    w = job.scaled.from_raw(network)
    marks = np.ones(len(w))
    for block in layers_of(marks, job.sizes):
        block[-1] = 0
    removable = marks > 0
    free, path = np.ones(len(w), bool), [(len(w), w)]
    while (left := np.flatnonzero(free & removable)).size > 1:
        saliency = np.square(problem.jacobian(w)).sum(axis=0) * w * w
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
    else:
        best = int(steps["bic"].idxmin())
    networks = list(job.stack(np.array([w for _, w in path])))
    return Pruning(networks[best], best, steps, networks)
