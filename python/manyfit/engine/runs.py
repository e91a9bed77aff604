"""Training some of a job's runs, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyfit.arrays import ROLES, TRAIN, VALIDATION, AnyArray, Bools, Floats, Ints
from manyfit.backends import Backend
from manyfit.backends.batch import DIVERGED, Batch, Results
from manyfit.engine.job import Job
from manyfit.engine.space import sum_rows
from manyfit.model.ensemble import Stack
from manyfit.model.network import layers_of


class HeldOut(NamedTuple):
    """Of the networks that never saw each training row, (rows, outputs)."""

    mean: Floats
    variance: Floats


def mean_where(each: Floats, counts: Bools) -> Floats:
    """Over the first axis, and NaN where none counts."""
    count = counts.sum(axis=0)
    return np.asarray(each.sum(axis=0, where=counts) / np.where(count, count, np.nan))


def _back_to_raw(job: Job, batch: Batch, results: Results, backend: Backend) -> None:
    """Where the kernels saw changed targets: mends the last biases, and scores in raw units."""
    targets, roles = job.scaled.targets, batch.roles[batch.split, :, None]
    own = Stack(job.sizes, job.settings.activations, results.weights, targets.scale, targets.offset)
    with np.errstate(all="ignore"):  # A run may have diverged, and a role may have no rows.
        predicted, training = own.predict(batch.x, backend, each=True), job.data.role == TRAIN
        weight = (batch.weight * (roles == TRAIN))[:, training]
        shift = job.space.shift(predicted[:, training], job.data.y[training], weight)
        layers_of(results.weights, job.sizes)[-1][:, -1] += shift[:, 0] / targets.scale
        errors = (job.space.targets(predicted + shift) - job.data.y) / targets.scale
        for role in range(len(ROLES)):
            weight = batch.weight * (roles == role)
            squares = np.where(weight > 0, weight * errors**2, 0)
            results.errors[:, [role]] = sum_rows(squares) / sum_rows(weight)


@dataclass(frozen=True, eq=False)
class Runs:
    """The scores and stops of some of a job's runs, and the weights that `combine` may need."""

    job: Job
    results: Results  # `weights` has a row for each of `kept`
    kept: Ints  # run numbers
    merit: Floats  # of each of `kept`; lower is better

    @classmethod
    def train(cls, job: Job, runs: range, backend: Backend, threads: int, cancel: Ints) -> Runs:
        results = backend.train(batch := job.batch(runs), threads, cancel, job.history_epochs)
        if job.space.limits is not None:
            _back_to_raw(job, batch, results, backend)
        results.errors[diverged := results.stop == DIVERGED] = np.nan
        merit = results.objective
        if (validated := ~np.isnan(results.errors[:, VALIDATION]).all(axis=0)).any():
            merit = results.errors[:, VALIDATION, validated].sum(axis=1)
        found = cls(job, results, np.arange(runs.start, runs.stop), merit)
        if diverged.any():
            found = found.keeping(np.flatnonzero(~diverged))
        return found.combined()

    @classmethod
    def join(cls, parts: Sequence[Runs]) -> Runs:
        """From consecutive chunks."""
        if len(parts) == 1:
            return parts[0]
        arrays = [part.arrays() for part in parts]
        whole = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
        return cls.of(parts[0].job, whole).combined()

    @classmethod
    def of(cls, job: Job, arrays: Mapping[str, AnyArray]) -> Runs:
        arrays = {"decay": np.empty((len(arrays["stop"]), 0)), **arrays}  # 0.1.0 stored none.
        results = Results._make(arrays[name] for name in Results._fields)
        return cls(job, results, arrays["kept"], arrays["merit"])

    def arrays(self) -> dict[str, AnyArray]:
        """All but the job, as a checkpoint stores it and a worker returns it."""
        return self.results._asdict() | {"kept": self.kept, "merit": self.merit}

    def keeping(self, places: Ints | list[int]) -> Runs:
        """With only these of the kept weights."""
        results = self.results._replace(weights=self.results.weights[places])
        return Runs(self.job, results, self.kept[places], self.merit[places])

    def combined(self) -> Runs:
        if self.job.settings.combine == "average" or len(self.kept) <= 1:
            return self
        return self.keeping([int(np.fmin(self.merit, np.inf).argmin())])

    def without_weights(self) -> Runs:
        """For the record of a fit, whose model has the weights."""
        return replace(self, results=self.results._replace(weights=np.empty((0, 0))))

    def stack(self) -> Stack:
        return self.job.stack(self.results.weights)

    @property
    def per_fold(self) -> int:
        """Of a job with folds: the networks that predict a fold."""
        assert self.job.folds is not None
        return int(np.bincount(self.kept % len(self.job.folds), minlength=1).max())

    def held_out(self, backend: Backend) -> HeldOut:
        """Of a job with folds."""
        job, x = self.job, self.job.data.having(TRAIN).x
        assert job.folds is not None
        if not len(self.kept):
            return HeldOut(*np.full((2, len(x), job.sizes[-1]), np.nan))
        each = self.stack().predict(x, backend, each=True)
        unseen = job.folds.held[self.kept % len(job.folds), :, None]
        mean = mean_where(each, unseen)
        return HeldOut(mean, mean_where((each - mean) ** 2, unseen))

    def fitted(self, rows: Ints, backend: Backend) -> Floats:
        """Of a job with folds: for some training rows, the mean of the networks that saw them."""
        job = self.job
        assert job.folds is not None
        if not len(self.kept):
            return np.full((len(rows), job.sizes[-1]), np.nan)
        each = self.stack().predict(job.data.having(TRAIN).x[rows], backend, each=True)
        return mean_where(each, ~job.folds.held[self.kept % len(job.folds)][:, rows, None])

    @cached_property
    def mse(self) -> Floats:
        """(runs, roles), in target units."""
        return self._in_target_units(self.results.errors)

    def _in_target_units(self, errors: Floats) -> Floats:
        """Scaled errors (..., outputs) as the mean over the measured outputs; NaN with none."""
        measured = ~np.isnan(errors)
        total = (np.where(measured, errors, 0) * self.job.scaled.targets.scale**2).sum(axis=-1)
        return np.asarray(total / np.where(measured.any(axis=-1), measured.sum(axis=-1), np.nan))

    def columns(self) -> dict[str, AnyArray]:
        """A table with a row per run. `stop` holds codes."""
        results, errors = self.results, self.mse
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
        errors = self._in_target_units(history[:, :-1].reshape(len(history), len(ROLES), -1))
        by_role = {f"{role}_mse": errors[:, code] for code, role in enumerate(ROLES[:3])}
        return by_role | {"damping": history[:, -1]}
