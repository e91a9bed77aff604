"""What a fit trains, and what it keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manyfit.arrays import AnyArray, Floats
from manyfit.backends.batch import DIVERGED, ROLES, Results
from manyfit.network import Ensemble
from manyfit.training.calibration import Calibration
from manyfit.training.dataset import Dataset
from manyfit.training.job import Job, Outcome
from manyfit.training.scheduler import Task
from manyfit.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Trained:
    """A job and its runs' scores."""

    job: Job
    results: Results  # without weights
    kept: AnyArray  # the runs that are in the model

    @classmethod
    def of(cls, job: Job, outcome: Outcome) -> "Trained":
        scores = outcome.results._replace(weights=np.empty((0, 0)))
        return cls(job, scores, outcome.kept if job.folds is None else outcome.kept[:0])

    def in_target_units(self, errors: Floats) -> Floats:
        """Scaled errors (..., outputs) as the mean over the measured outputs; NaN with none."""
        measured = ~np.isnan(errors)
        total = (np.where(measured, errors, 0) * self.job.scaled.targets.scale**2).sum(axis=-1)
        return np.asarray(total / np.where(measured.any(axis=-1), measured.sum(axis=-1), np.nan))

    def columns(self) -> dict[str, AnyArray]:
        """A table with a row per run. `stop` holds codes."""
        results, errors = self.results, self.in_target_units(self.results.errors)
        columns = {
            "restart": np.arange(self.job.runs.start, self.job.runs.stop),
            "n_weights": np.full(len(errors), self.job.n_weights),
            "epochs": results.epochs,
            "best_epoch": results.best_epoch,
            "stop": results.stop,
        }
        for code, role in enumerate(ROLES):
            if role != "held_out" or not np.isnan(errors[:, code]).all():
                columns[f"{role}_mse"] = errors[:, code]
        if self.job.settings.solver == "bayes":
            columns["effective_weights"] = results.effective
        return columns

    def history(self) -> dict[str, Floats]:
        """By epoch, of the first run."""
        history = self.results.history[0, : self.results.epochs[0] + 1]
        errors = self.in_target_units(history[:, :-1].reshape(len(history), len(ROLES), -1))
        by_role = {f"{role}_mse": errors[:, code] for code, role in enumerate(ROLES[:3])}
        return by_role | {"damping": history[:, -1]}


@dataclass(frozen=True, eq=False)
class Fit:
    data: Dataset
    settings: Settings
    seed: int
    trained: tuple[Trained, ...]
    ensemble: Ensemble | None  # None if every run diverged
    calibration: Calibration | None = None  # if it came with the fit
    fold_settings: tuple[Settings, ...] = ()  # for a sweep's winner: the choice without each fold

    @cached_property
    def runs(self) -> int:
        return sum(len(part.job) for part in self.trained)

    @cached_property
    def diverged(self) -> int:
        return sum(int(np.count_nonzero(part.results.stop == DIVERGED)) for part in self.trained)

    def most(self, count: str) -> int:
        """The largest `epochs` or `best_epoch` among the runs in the model."""
        return max(
            int(getattr(part.results, count)[part.kept - part.job.runs.start].max(initial=0))
            for part in self.trained
        )

    @property
    def first_kept_row(self) -> int:
        kept = [np.isin(part.job.runs, part.kept) for part in self.trained]
        return int(np.concatenate(kept).argmax())

    def resolved_params(self) -> dict[str, Any]:
        params = {name: value for name, value in vars(self.settings).items() if name != "design"}
        if self.settings.design == "blend":
            used = [part for part in self.trained if len(part.kept)]
            for name in ("hidden_layer_sizes", "activation"):
                params[name] = [getattr(part.job.settings, name) for part in used]
            params["n_restarts"] = self.runs
        return params

    def columns(self) -> dict[str, AnyArray]:
        """The table of runs. A blend's runs also name their architecture."""
        parts = [part.columns() for part in self.trained]
        for part, columns in zip(self.trained, parts, strict=True):
            if self.settings.design == "blend":
                names = "-".join(map(str, part.job.sizes)), *part.job.settings.activation[:1]
                columns["network"] = np.full(len(part.job), " ".join(names))
                columns["in_model"] = np.isin(columns["restart"], part.kept)
        return joined(parts)

    def replay(self, row: int) -> Task["Fit"]:
        """Trains one run again, with its history. `row` counts through all jobs' runs."""
        for part in self.trained:
            if row < len(part.job):
                break
            row -= len(part.job)
        return replay_run(part.job, row, int(part.results.epochs[row]))


def train(job: Job) -> Task[Fit]:
    (outcome,) = yield [job]
    ensemble = Ensemble.of(job.stack(outcome.results.weights)) if len(outcome.kept) else None
    settings = replace(job.settings, n_restarts=len(job), design="given")
    return Fit(job.data, settings, job.seed, (Trained.of(job, outcome),), ensemble)


def replay_run(job: Job, place: int, epochs: int) -> Task[Fit]:
    return train(replace(job, only=job.runs[place : place + 1], history_epochs=epochs + 1))


def joined(parts: Sequence[dict[str, AnyArray]]) -> dict[str, AnyArray]:
    """Tables of runs, one after the other. A column that one lacks is blank there."""
    examples = {name: values for part in parts for name, values in part.items()}
    blanks = {
        name: np.nan if v.dtype.kind == "f" else v.dtype.type() for name, v in examples.items()
    }
    return {
        name: np.concatenate([part.get(name, np.full(len(part["stop"]), blank)) for part in parts])
        for name, blank in blanks.items()
    }
