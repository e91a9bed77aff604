"""All of a sweep's candidates on the scheduler at once, with what a checkpoint already holds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from manyfit.arrays import HELD_OUT, TRAIN, VALIDATION, Floats, Ints
from manyfit.data.dataset import Dataset
from manyfit.engine.checkpoint import BOUNDS, SPLIT, digest
from manyfit.engine.scheduler import Scheduler
from manyfit.engine.settings import MOST_RUNS, Settings
from manyfit.model.network import Network
from manyfit.recipes.fit import Fit, runs_table
from manyfit.recipes.ranking import anova, try_candidate

_WITHOUT_FOLD = "error_without_fold"
_DIGESTED = ("x", "y", "weight", "role", "group", "ordered", "place")  # as checkpoints expect


def as_first_released(data: Dataset) -> Dataset:
    """With the units of 0.1.0, so that its checkpoints resume: replicates, if there are many."""
    if not data.unknown:
        return data
    setting = np.cumsum(np.r_[True, (np.diff(data.x, axis=0) != 0).any(axis=1)])
    if 8 <= len(np.unique(own := setting[data.role == TRAIN])) <= 0.8 * len(own):
        return replace(data, group=setting, kind="settings", unknown=())
    return replace(data, unknown=())


@dataclass(frozen=True, eq=False)
class Sweep:
    candidates: list[tuple[Settings, int]]  # with their seeds
    folds: list[Dataset]  # or, where validation rows rank the candidates, just the data
    outputs: list[str]
    specification: Floats | None
    seed: int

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
        starts = [s.init.identity for s, _ in self.candidates if isinstance(s.init, Network)]
        starts += [
            (c, s.outliers) for c, (s, _) in enumerate(self.candidates) if s.outliers != "auto"
        ]
        starts += [
            (c, s.monotonic_cst) for c, (s, _) in enumerate(self.candidates) if s.monotonic_cst
        ]
        rows = [getattr(fold, name) for fold in self.folds for name in _DIGESTED]
        return {
            SPLIT: digest(*rows, self.outputs),
            "settings": digest(
                [settings for settings, _ in self.candidates], starts, self.specification
            ),
            BOUNDS: digest([settings.target_bounds for settings, _ in self.candidates]),
            "seeds": digest([seed for _, seed in self.candidates]),
            "backend": scheduler.backend.name,
            "seed": str(self.seed),
        }

    def claim(self, scheduler: Scheduler) -> None:
        assert scheduler.checkpoint is not None
        each = [settings for settings, _ in self.candidates]
        staged = [c for c, settings in enumerate(each) if settings.design == "blend"]
        precision = " ".join(sorted({settings.precision for settings in each}))
        scheduler.checkpoint.claim(self.identity(scheduler), precision, staged)

    def run(self, scheduler: Scheduler) -> tuple[pd.DataFrame, pd.DataFrame, Ints, dict[int, Fit]]:
        """The summary, the runs, the candidate chosen without each fold, and the fit of the best
        that this call trained. Of all the weights, only those are kept."""
        folded = any((fold.role == HELD_OUT).any() for fold in self.folds)
        role, checkpoint = HELD_OUT if folded else VALIDATION, scheduler.checkpoint
        done = checkpoint.candidates() if checkpoint else {}
        # The largest go first, so that the threads finish together.
        left = [c for c in range(len(self.candidates)) if c not in done]
        left.sort(key=lambda c: -sum(self.candidates[c][0].hidden_layer_sizes))
        tasks = (
            (
                c,
                try_candidate(
                    self.folds, *self.candidates[c], scheduler.backend, self.specification
                ),
            )
            for c in left
        )
        stored_runs = sum(len(arrays["stop"]) for _, arrays in done.values())
        lead, leader = (np.inf, len(self.candidates)), {}
        for c, trial in scheduler.each(tasks, self.planned_runs, stored_runs):
            scores = trial.scores(role, self.outputs)
            without = [trial.error(role, fold) for fold in range(len(self.folds)) if folded]
            done[c] = scores, trial.runs(c, folded) | {_WITHOUT_FOLD: np.array(without)}
            if checkpoint:
                checkpoint.add_candidate(c, *done[c])
            if (standing := (np.fmin(scores["error"], np.inf), c)) < lead:
                lead, leader = standing, {c: trial.fits[0]}

        scores_by_candidate, runs = zip(*(done[c] for c in sorted(done)), strict=True)
        ranks = np.argsort([row["error"] for row in scores_by_candidate], kind="stable").argsort()
        tests = anova(scores_by_candidate, role)
        summary = pd.DataFrame(
            [
                {"rank": k + 1} | row | tests
                for k, row in zip(ranks, scores_by_candidate, strict=True)
            ]
        )
        errors = np.nan_to_num([arrays.pop(_WITHOUT_FOLD) for arrays in runs], nan=np.inf)
        return summary, runs_table(runs), errors.argmin(axis=0), leader
