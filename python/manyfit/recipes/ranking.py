"""Scores a sweep's candidates, each by its combined prediction on each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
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
    specification: Floats | None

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

    @cached_property
    def _by_role(self) -> list[dict[str, Floats]]:
        """Each role's scores, from one call, since a sweep holds the GIL meanwhile."""
        y, predicted, _, copies, role, _ = self._rows
        apart = np.where(role[:, None, None] == np.arange(len(ROLES))[:, None], y[:, None], np.nan)
        limits = None if self.specification is None else np.tile(self.specification, len(ROLES))
        scores = metrics.score_table(
            apart.reshape(len(y), -1), np.tile(predicted, len(ROLES)), copies, limits
        )
        table = np.reshape(list(scores.values()), (len(scores), len(ROLES), -1))
        return [dict(zip(scores, own, strict=True)) for own in table.swapaxes(0, 1)]

    def _mse(self, role: int, skip: int = -1) -> Floats:
        """Of a role's rows in all folds but one, by their weights."""
        y, predicted, weight, _, roles, fold = self._rows
        own = (roles == role) & (fold != skip)
        return metrics.mse(y[own], predicted[own], weight[own])

    @cached_property
    def _variance(self) -> Floats:
        y, _, weight, _, role, _ = self._rows
        variance = metrics.variance(y[role == TRAIN], weight[role == TRAIN])
        return np.where(variance > 0, variance, 1)

    def error(self, role: int, skip: int = -1) -> float:
        """The mean over outputs of MSE / variance of the training targets: no unit dominates."""
        return metrics.mean_of_present(self._mse(role, skip) / self._variance)

    def scores(self, ranking_role: int, outputs: list[str]) -> dict[str, float]:
        """A row of `summary_`."""
        parts = [part for fit in self.fits for part in fit.parts]
        weights = max(part.job.n_weights for part in parts)
        rows = sum(fit.data.measured(TRAIN) for fit in self.fits) / len(self.fits)
        found = {
            "n_weights": weights,
            "runs": sum(fit.runs for fit in self.fits),
            "diverged": sum(fit.diverged for fit in self.fits),
            "error": self.error(ranking_role),
            "df": float(np.sum(rows) - weights),
            "bic": metrics.bic(self._mse(TRAIN), np.asarray(rows), weights),
        }
        means, deviations = _spread(np.sqrt(np.concatenate([part.mse for part in parts])))
        suffixes = [f"[{name}]" for name in outputs] if len(outputs) > 1 else [""]
        y, predicted, _, _, roles, _ = self._rows
        for code, (role, scores) in enumerate(zip(ROLES, self._by_role, strict=True)):
            found[f"{role}_mse"] = metrics.mean_of_present(scores["mse"])
            if not (own := roles == code).any():
                continue
            if code in (TEST, HELD_OUT):
                # A test row is in every fold, but is one row.
                groups = np.concatenate([fit.data.labels() for fit in self.fits])[own]
                ordered = self.fits[0].data.ordered
                scores = scores | {"q2": scores["r2"]}
                scores |= metrics.rmse_ranges((y - predicted)[own], groups, ordered)
            for name, values in scores.items():
                for suffix, value in zip(suffixes, values.tolist(), strict=True):
                    found[f"{role}_{name}{suffix}"] = value
            found[f"{role}_run_rmse_mean"] = means[code]
            found[f"{role}_run_rmse_sd"] = deviations[code]
        return {name: v if isinstance(v, int) else float(v) for name, v in found.items()}

    def runs(self, candidate: int, folded: bool) -> dict[str, AnyArray]:
        """Its rows of `runs_`."""
        parts = []
        for fold, fit in enumerate(self.fits):
            labels = {"candidate": candidate} | ({"fold": fold} if folded else {})
            parts.append({k: np.full(fit.runs, v) for k, v in labels.items()} | fit.columns())
        return joined(parts)


def _spread(values: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and sample standard deviation, without its gaps."""
    once, count = np.ones(len(values)), (~np.isnan(values)).sum(axis=0)
    unbiased = count / np.where(count > 1, count - 1, np.nan)
    return metrics.weighted_mean(values, once), np.sqrt(metrics.variance(values, once) * unbiased)


def try_candidate(
    folds: Sequence[Dataset],
    settings: Settings,
    seed: int,
    backend: Backend,
    specification: Floats | None,
) -> Task[Candidate]:
    # The other threads have other candidates, and a checkpoint's jobs must not depend on them.
    alone = replace(backend, n_jobs=1)
    fits = yield from crossfit(folds, [settings] * len(folds), seed, alone)
    predicted = [
        fit.ensemble.predict(fit.data.x, alone) if fit.ensemble else fit.data.y * np.nan
        for fit in fits
    ]
    return Candidate(fits, predicted, specification)


def anova(summary: Sequence[dict[str, float]], role: int) -> dict[str, float]:
    """One-way ANOVA of single runs' RMSE across the candidates, from their means and spreads."""
    names = "runs", "diverged", f"{ROLES[role]}_run_rmse_mean", f"{ROLES[role]}_run_rmse_sd"
    table = np.array([[row[name] for name in names] for row in summary], float)
    runs, diverged, means, deviations = table[~np.isnan(table).any(axis=1)].T
    counts = runs - diverged
    between, within = len(counts) - 1, int((counts - 1).sum())
    noise = (counts - 1) @ deviations**2
    if between < 1 or noise == 0:
        return dict.fromkeys(("anova_f", "anova_f_limit", "anova_p"), np.nan)
    f = counts @ (means - np.average(means, weights=counts)) ** 2 / between / (noise / within)
    limit = fdtri(between, within, 0.95)
    return {"anova_f": f, "anova_f_limit": limit, "anova_p": fdtrc(between, within, f)}
