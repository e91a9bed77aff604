"""A candidate of a sweep on trial: fitted on each fold, and scored by its combined prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from manyfit import metrics
from manyfit.arrays import AnyArray, Floats
from manyfit.backends.batch import HELD_OUT, ROLES, TEST, TRAIN
from manyfit.training import prediction
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit, joined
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

    def pooled(self, role: int, skip: int | None = None) -> tuple[Floats, Floats, Floats]:
        """Targets, predictions and weights of this role's rows, over all folds but one to skip."""
        parts = [
            (fit.data.y[rows], predicted[rows], fit.data.weight[rows])
            for fold, (fit, predicted) in enumerate(zip(self.fits, self.predicted, strict=True))
            for rows in [(fit.data.role == role) & (fold != skip)]
        ]
        y, predicted, weight = map(np.concatenate, zip(*parts, strict=True))
        return y, predicted * (np.nan if self.failed else 1), weight

    def error(self, role: int, skip: int | None = None) -> float:
        """The mean over outputs of MSE / variance of the training targets: no unit dominates."""
        y, _, weight = self.pooled(TRAIN)
        variance = metrics.variance(y, weight)
        errors = metrics.mse(*self.pooled(role, skip)) / np.where(variance > 0, variance, 1)
        return metrics.mean_of_present(errors)

    def scores(
        self, ranking_role: int, outputs: list[str], specification: Floats | None
    ) -> dict[str, float]:
        """A row of `summary_`."""
        weights = max(part.job.n_weights for fit in self.fits for part in fit.trained)
        rows = np.mean([fit.data.measured(TRAIN) for fit in self.fits], axis=0)
        found = {
            "n_weights": weights,
            "runs": sum(fit.runs for fit in self.fits),
            "diverged": sum(fit.diverged for fit in self.fits),
            "error": self.error(ranking_role),
            "df": float(rows.sum() - weights),
            "bic": metrics.bic(metrics.mse(*self.pooled(TRAIN)), rows, weights),
        }
        parts = [part for fit in self.fits for part in fit.trained]
        each_run = np.sqrt(np.concatenate([p.in_target_units(p.results.errors) for p in parts]))
        suffixes = [f"[{name}]" for name in outputs] if len(outputs) > 1 else [""]
        for code, role in enumerate(ROLES):
            y, predicted, weight = self.pooled(code)
            if not len(y):
                found[f"{role}_mse"] = np.nan
                continue
            scores = metrics.by_output(y, predicted, weight, specification)
            found[f"{role}_mse"] = metrics.mean_of_present(scores["mse"])
            if code in (TEST, HELD_OUT):
                scores["q2"] = scores["r2"]
            for name, values in scores.items():
                found |= {f"{role}_{name}{s}": v for s, v in zip(suffixes, values, strict=True)}
            runs = each_run[~np.isnan(each_run[:, code]), code]
            found[f"{role}_run_rmse_mean"] = metrics.mean_of_present(runs)
            found[f"{role}_run_rmse_sd"] = runs.std(ddof=1) if len(runs) > 1 else np.nan
        return {name: v if isinstance(v, int) else float(v) for name, v in found.items()}

    def runs(self, candidate: int, folded: bool) -> dict[str, AnyArray]:
        """Its rows of `runs_`."""
        parts = []
        for fold, fit in enumerate(self.fits):
            labels = {"candidate": candidate} | ({"fold": fold} if folded else {})
            parts.append({k: np.full(fit.runs, v) for k, v in labels.items()} | fit.columns())
        return joined(parts)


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
