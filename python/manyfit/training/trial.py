"""A candidate of a sweep on trial: fitted on each fold, and scored by its combined prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from manyfit import metrics
from manyfit.arrays import Floats
from manyfit.backends.batch import ROLES, TRAIN
from manyfit.training import prediction
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit
from manyfit.training.plan import plan
from manyfit.training.scheduler import Scheduler, Task, together
from manyfit.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Trial:
    fits: list[Fit]  # per fold
    predicted: list[Floats]  # per fold, for all its rows; NaN if every run diverged

    @property
    def failed(self) -> bool:
        return any(np.isnan(predicted).all() for predicted in self.predicted)

    def pooled(self, role: int) -> tuple[Floats, Floats, Floats]:
        """Targets, predictions and weights of the rows with this role, over all folds."""
        parts = [
            (fit.data.y[rows], predicted[rows], fit.data.weight[rows])
            for fit, predicted in zip(self.fits, self.predicted, strict=True)
            for rows in [fit.data.role == role]
        ]
        y, predicted, weight = map(np.concatenate, zip(*parts, strict=True))
        return y, predicted * (np.nan if self.failed else 1), weight

    def error(self, role: int) -> float:
        """The mean over outputs of MSE / variance of the training targets: no unit dominates."""
        y, _, weight = self.pooled(TRAIN)
        variance = metrics.variance(y, weight)
        errors = metrics.mse(*self.pooled(role)) / np.where(variance > 0, variance, 1)
        return metrics.mean_of_present(errors)

    def scores(self, ranking_role: int) -> dict[str, float]:
        weights = max(part.job.n_weights for fit in self.fits for part in fit.trained)
        mse = [metrics.mse(*self.pooled(role)) for role in range(len(ROLES))]
        rows = np.mean([fit.data.measured(TRAIN) for fit in self.fits], axis=0)
        return {
            "n_weights": weights,
            "runs": sum(fit.runs for fit in self.fits),
            "diverged": sum(fit.diverged for fit in self.fits),
            "error": self.error(ranking_role),
            **{f"{role}_mse": metrics.mean_of_present(mse[r]) for r, role in enumerate(ROLES)},
            "df": float(rows.sum() - weights),
            "bic": metrics.bic(mse[TRAIN], rows, weights),
        }

    def without_weights(self) -> list[Fit]:
        """Enough to list the runs and to replay any of them."""
        return [replace(fit, ensemble=None, calibration=None) for fit in self.fits]


def try_candidate(
    folds: Sequence[Dataset], settings: Settings, seed: int, scheduler: Scheduler
) -> Task[Trial]:
    fits = yield from together([plan(fold, settings, seed, scheduler.backend) for fold in folds])
    alone = replace(scheduler, threads=1)  # The other threads are training.
    predicted = [
        np.full(fit.data.y.shape, np.nan)
        if fit.ensemble is None
        else prediction.predict(fit.ensemble, fit.data.x, alone)
        for fit in fits
    ]
    return Trial(fits, predicted)
