"""All of a sweep's candidates on the scheduler at once, with what a checkpoint already holds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtrc, fdtri

from manyfit.arrays import AnyArray, Floats
from manyfit.backends.batch import HELD_OUT, ROLES, VALIDATION
from manyfit.network import Network
from manyfit.training.checkpoint import digest
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit
from manyfit.training.scheduler import Scheduler
from manyfit.training.settings import MOST_RUNS, Settings
from manyfit.training.trial import try_candidate

_WITHOUT_FOLD = "error_without_fold"


@dataclass(frozen=True, eq=False)
class Standings:
    summary: pd.DataFrame
    runs: list[dict[str, AnyArray]]
    errors_without_fold: Floats  # (candidates, folds)
    leader: dict[int, Fit]  # Of all the weights, only those of the best trained in this call.

    def choices(self) -> list[int]:
        """Per fold, the candidate that the other folds would choose."""
        return [int(c) for c in np.nan_to_num(self.errors_without_fold, nan=np.inf).argmin(axis=0)]


@dataclass(frozen=True, eq=False)
class Contest:
    candidates: list[tuple[Settings, int]]  # with their seeds
    folds: list[Dataset]
    outputs: list[str]
    specification: Floats | None

    def __post_init__(self) -> None:
        if self.planned_runs > MOST_RUNS:
            raise ValueError(
                f"The sweep has {self.planned_runs:,} trainings, and the limit is {MOST_RUNS:,}. "
                "Use fewer candidates, restarts or folds."
            )

    @property
    def planned_runs(self) -> int:
        return len(self.folds) * sum(settings.n_restarts for settings, _ in self.candidates)

    def identity(self, scheduler: Scheduler) -> dict[str, str]:
        """All that the results depend on."""
        starts = [s.init._key() for s, _ in self.candidates if isinstance(s.init, Network)]
        rows = [part for fold in self.folds for part in vars(fold).values()]
        return {
            "data or split": digest(*rows, self.outputs),
            "settings": digest(
                [settings for settings, _ in self.candidates], starts, self.specification
            ),
            "seeds": digest([seed for _, seed in self.candidates]),
            "backend": scheduler.backend.name,
        }

    def run(self, scheduler: Scheduler) -> Standings:
        folded = any((fold.role == HELD_OUT).any() for fold in self.folds)
        role, checkpoint = HELD_OUT if folded else VALIDATION, scheduler.checkpoint
        done = checkpoint.candidates() if checkpoint else {}
        # The largest go first, so that the threads finish together.
        left = [c for c in range(len(self.candidates)) if c not in done]
        left.sort(key=lambda c: -sum(self.candidates[c][0].hidden_layer_sizes))
        tasks = ((c, try_candidate(self.folds, *self.candidates[c], scheduler)) for c in left)
        stored_runs = sum(len(arrays["stop"]) for _, arrays in done.values())
        lead, leader = (np.inf, len(self.candidates)), {}
        for c, trial in scheduler.each(tasks, self.planned_runs, stored_runs):
            scores = trial.scores(role, self.outputs, self.specification)
            without = [trial.error(role, fold) for fold in range(len(self.folds)) if folded]
            done[c] = scores, trial.runs(c, folded) | {_WITHOUT_FOLD: np.array(without)}
            if checkpoint:
                checkpoint.add_candidate(c, *done[c])
            if (standing := (np.nan_to_num(scores["error"], nan=np.inf), c)) < lead:
                lead, leader = standing, {c: trial.fits[0]}

        scores_by_candidate, runs = zip(*(done[c] for c in sorted(done)), strict=True)
        summary = pd.DataFrame(list(scores_by_candidate))
        rank = summary["error"].rank(method="first", na_option="bottom").astype(int)
        anova = pd.DataFrame(_anova(summary, role), summary.index)
        errors = np.array([arrays.pop(_WITHOUT_FOLD) for arrays in runs])
        return Standings(
            pd.concat([rank.rename("rank"), summary, anova], axis=1), list(runs), errors, leader
        )


def _anova(summary: pd.DataFrame, role: int) -> dict[str, float]:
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
