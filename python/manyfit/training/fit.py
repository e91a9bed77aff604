"""What a fit trains, and what it keeps."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manyfit.arrays import AnyArray, Floats
from manyfit.backends.batch import DIVERGED, ROLES, Results
from manyfit.network import Ensemble, Network
from manyfit.training.dataset import Dataset
from manyfit.training.job import Job
from manyfit.training.scaling import Scaled
from manyfit.training.scheduler import Task
from manyfit.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Trained:
    """A job and its runs' scores."""

    job: Job
    results: Results  # without weights
    kept: AnyArray  # the runs that are in the model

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

    @cached_property
    def runs(self) -> int:
        return sum(len(part.job) for part in self.trained)

    @cached_property
    def diverged(self) -> int:
        return sum(int(np.count_nonzero(part.results.stop == DIVERGED)) for part in self.trained)

    @property
    def epochs(self) -> int:
        """Of the longest run in the model."""
        return max(
            int(part.results.epochs[part.kept - part.job.runs.start].max(initial=0))
            for part in self.trained
        )

    def replay(self, row: int) -> Task["Fit"]:
        """Trains one run again, with its history. `row` counts through all jobs' runs."""
        for part in self.trained:
            if row < len(part.job):
                break
            row -= len(part.job)
        only, epochs = part.job.runs[row : row + 1], int(part.results.epochs[row])
        return _train(replace(part.job, only=only, history_epochs=epochs + 1))


def plan(data: Dataset, settings: Settings, seed: int) -> Task[Fit]:
    scaled = Scaled.of(data, settings.scaling, settings.output_activation)
    job = Job(data, scaled, settings, seed)
    if isinstance(settings.init, Network) and settings.output_activation != "identity":
        job = replace(job, scaled=scaled.with_output_of(settings.init, data.y))
    return (yield from _train(job))


def _train(job: Job) -> Task[Fit]:
    ((results, kept, _),) = yield [job]
    ensemble = Ensemble.of(job.stack(results.weights)) if len(kept) else None
    trained = Trained(job, results._replace(weights=np.empty((0, 0))), kept)
    return Fit(job.data, job.settings, job.seed, (trained,), ensemble)
