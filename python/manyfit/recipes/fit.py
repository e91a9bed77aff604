"""What a fit trains, and what it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import AnyArray, Bools
from manyfit.backends.batch import DIVERGED, STOPS
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.job import Job
from manyfit.engine.runs import Runs
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble
from manyfit.model.model import Model

_STOP = pd.CategoricalDtype(STOPS)


@dataclass(frozen=True, eq=False)
class Fit:
    """The record of a training."""

    data: Dataset
    settings: Settings
    seed: int
    parts: tuple[Runs, ...]  # one per job, without weights; `kept` are the runs in the model
    ensemble: Ensemble | None  # None if every run diverged
    calibration: Calibration | None = None  # if it came with the fit
    discounted: Bools | None = None  # (training rows, outputs)
    # For a sweep's winner: the folds that ranked it, and the candidate chosen without each.
    folds: Folds | None = None
    fold_settings: tuple[Settings, ...] = ()

    @cached_property
    def runs(self) -> int:
        return sum(len(part.job) for part in self.parts)

    @cached_property
    def diverged(self) -> int:
        return sum(int(np.count_nonzero(part.results.stop == DIVERGED)) for part in self.parts)

    def most(self, count: str) -> int:
        """The largest `epochs` or `best_epoch` among the runs in the model."""
        return max(
            int(getattr(part.results, count)[part.kept - part.job.runs.start].max(initial=0))
            for part in self.parts
        )

    def resolved_params(self) -> dict[str, Any]:
        params = {name: value for name, value in vars(self.settings).items() if name != "design"}
        if self.settings.design == "blend":
            used = [part.job.settings for part in self.parts if len(part.kept)]
            for name in ("hidden_layer_sizes", "activation"):
                params[name] = [getattr(settings, name) for settings in used]
            params["n_restarts"] = self.runs
            params["max_iter"] = max(part.job.settings.max_iter for part in self.parts)
        return params

    def columns(self) -> dict[str, AnyArray]:
        """The table of runs. A blend's runs also name their architecture."""
        tables = [part.columns() for part in self.parts]
        for part, columns in zip(self.parts, tables, strict=True):
            if self.settings.design == "blend":
                job = part.job
                names = (
                    "-".join(map(str, job.sizes)),
                    *job.settings.activation[:1],
                    *job.space.words,
                )
                columns["network"] = np.full(len(job), " ".join(names))
                columns["in_model"] = np.isin(columns["restart"], part.kept)
        return joined(tables)

    def replay(self, row: int | None = None) -> Task[Fit]:
        """Trains one run again, with its history: that row of all jobs' runs, or the first kept."""
        if row is None:
            row = int(np.concatenate([np.isin(p.job.runs, p.kept) for p in self.parts]).argmax())
        for part in self.parts:
            if row < len(part.job):
                break
            row -= len(part.job)
        single = yield from replay_run(part.job, row, int(part.results.epochs[row]))
        # A job may have trained without the gross errors, but they count in every score.
        return replace(single, data=self.data, discounted=self.discounted)


def train(job: Job) -> Task[Fit]:
    (runs,) = yield [job]
    ensemble = Ensemble.of(runs.stack(), job.settings.bounds) if len(runs.kept) else None
    return Fit(job.data, job.settings, job.seed, (runs.without_weights(),), ensemble)


def replay_run(job: Job, place: int, epochs: int) -> Task[Fit]:
    settings, only = (
        replace(job.settings, n_restarts=1, design="given"),
        job.runs[place : place + 1],
    )
    return train(replace(job, settings=settings, only=only, history_epochs=epochs + 1))


def fit_behind(model: Model, purpose: str) -> Fit:
    if not isinstance(model.origin, Fit):
        raise ValueError(
            f"{purpose} needs the record of a network's training, which a loaded, pruned or "
            "imported model lacks. Fit it again with its seed_."
        )
    return model.origin


def joined(parts: Sequence[dict[str, AnyArray]]) -> dict[str, AnyArray]:
    """Tables of runs, one after the other. A column that one lacks is blank there."""
    if len(parts) == 1:
        return dict(parts[0])
    examples = {name: values for part in parts for name, values in part.items()}
    blanks = {
        name: np.nan if v.dtype.kind == "f" else v.dtype.type() for name, v in examples.items()
    }
    return {
        name: np.concatenate(
            [part[name] if name in part else np.full(len(part["stop"]), blank) for part in parts]
        )
        for name, blank in blanks.items()
    }


def runs_table(parts: Sequence[dict[str, AnyArray]]) -> pd.DataFrame:
    columns: dict[str, Any] = joined(parts)
    columns["stop"] = pd.Categorical.from_codes(columns["stop"], dtype=_STOP)
    return pd.DataFrame(columns, copy=False)
