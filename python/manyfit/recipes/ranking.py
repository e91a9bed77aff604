"""Scores a sweep's candidates, each by its combined prediction on each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import fdtrc, fdtri

from manyfit.arrays import HELD_OUT, ROLES, TEST, TRAIN, AnyArray, Floats, Ints, Roles
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model import metrics
from manyfit.recipes.crossfit import crossfit
from manyfit.recipes.fit import Fit, joined


@dataclass(frozen=True, eq=False)
class Candidate:
    fits: list[Fit]  # per fold
    predicted: list[Floats]  # per fold, for all its rows; NaN if every run diverged

    @cached_property
    def _rows(self) -> tuple[Floats, Floats, Floats, Floats, Roles, Ints]:
        """Of all folds, one after the other. One failed fold spoils every prediction."""
        y, weight, copies, role = (
            np.concatenate([getattr(fit.data, name) for fit in self.fits])
            for name in ("y", "weight", "copies", "role")
        )
        failed = any(np.isnan(predicted).all() for predicted in self.predicted)
        predicted = np.concatenate(self.predicted) * (np.nan if failed else 1)
        fold = np.repeat(np.arange(len(self.fits)), [len(each) for each in self.predicted])
        return y, predicted, weight, copies, role, fold

    def pooled(self, role: int, skip: int = -1) -> tuple[Floats, Floats, Floats, Floats]:
        """Targets, predictions, weights and copies of a role's rows, in all folds but one."""
        y, predicted, weight, copies, roles, fold = self._rows
        own = np.flatnonzero((roles == role) & (fold != skip))
        return y[own], predicted[own], weight[own], copies[own]

    @cached_property
    def _variance(self) -> Floats:
        y, _, weight, _ = self.pooled(TRAIN)
        variance = metrics.variance(y, weight)
        return np.where(variance > 0, variance, 1)

    def groups(self, role: int) -> Ints:
        """Of the `pooled` rows. A test row is in every fold, but is one row."""
        return np.concatenate([fit.data.labels()[fit.data.role == role] for fit in self.fits])

    def error(self, role: int, skip: int = -1) -> float:
        """The mean over outputs of MSE / variance of the training targets: no unit dominates."""
        return metrics.mean_of_present(metrics.mse(*self.pooled(role, skip)[:3]) / self._variance)

    def scores(
        self, ranking_role: int, outputs: list[str], specification: Floats | None
    ) -> dict[str, float]:
        """A row of `summary_`."""
        weights = max(part.job.n_weights for fit in self.fits for part in fit.parts)
        rows = np.mean([fit.data.measured(TRAIN) for fit in self.fits], axis=0)
        found = {
            "n_weights": weights,
            "runs": sum(fit.runs for fit in self.fits),
            "diverged": sum(fit.diverged for fit in self.fits),
            "error": self.error(ranking_role),
            "df": float(rows.sum() - weights),
            "bic": metrics.bic(metrics.mse(*self.pooled(TRAIN)[:3]), rows, weights),
        }
        parts = [part for fit in self.fits for part in fit.parts]
        each_run = np.sqrt(np.concatenate([p.in_target_units(p.results.errors) for p in parts]))
        suffixes = [f"[{name}]" for name in outputs] if len(outputs) > 1 else [""]
        for code, role in enumerate(ROLES):
            y, predicted, _, copies = self.pooled(code)
            if not len(y):
                found[f"{role}_mse"] = np.nan
                continue
            scores = metrics.score_table(y, predicted, copies, specification)
            found[f"{role}_mse"] = metrics.mean_of_present(scores["mse"])
            if code in (TEST, HELD_OUT):
                scores["q2"] = scores["r2"]
                scores |= metrics.rmse_ranges(
                    y - predicted, self.groups(code), self.fits[0].data.ordered
                )
            for name, values in scores.items():
                for suffix, value in zip(suffixes, values.tolist(), strict=True):
                    found[f"{role}_{name}{suffix}"] = value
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
    folds: Sequence[Dataset], settings: Settings, seed: int, backend: Backend
) -> Task[Candidate]:
    # The other threads have other candidates, and a checkpoint's jobs must not depend on them.
    alone = replace(backend, n_jobs=1)
    fits = yield from crossfit(folds, [settings] * len(folds), seed, alone)
    predicted = [
        fit.ensemble.predict(fit.data.x, alone) if fit.ensemble else fit.data.y * np.nan
        for fit in fits
    ]
    return Candidate(fits, predicted)


def anova(summary: pd.DataFrame, role: int) -> dict[str, float]:
    """One-way ANOVA of single runs' RMSE across the candidates, from their means and spreads."""
    names = [f"{ROLES[role]}_run_rmse_mean", f"{ROLES[role]}_run_rmse_sd"]
    known = summary.dropna(subset=names)
    counts = (known["runs"] - known["diverged"]).to_numpy()
    means, deviations = known[names].to_numpy().T
    between, within = len(counts) - 1, int((counts - 1).sum())
    noise = (counts - 1) @ deviations**2
    if between < 1 or noise == 0:
        return dict.fromkeys(("anova_f", "anova_f_limit", "anova_p"), np.nan)
    f = counts @ (means - np.average(means, weights=counts)) ** 2 / between / (noise / within)
    limit = fdtri(between, within, 0.95)
    return {"anova_f": f, "anova_f_limit": limit, "anova_p": fdtrc(between, within, f)}
