"""Closed loops of one design, trained on ever longer simulations with each fold left out."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from manyfit.arrays import HELD_OUT, TRAIN, Bools, Floats, Ints
from manyfit.data.records import Records
from manyfit.data.splits import Folds
from manyfit.data.streams import Purpose, uniforms
from manyfit.engine.lagged import Lagged
from manyfit.engine.loops import LoopJob
from manyfit.engine.runs import Runs
from manyfit.engine.scaling import Columns
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.narx import blocks_of

WHOLE = 0  # the horizon of a simulation that runs through its record
_SHORT = 10  # rows
_NEAR_WEIGHT = 0.2  # of the error at the delay, beside the free simulation's
_RUNAWAY = np.log(3)  # An error of so many times the variance has left the outputs' range.


class Design(NamedTuple):
    lags: int
    input_lags: int
    hidden: int = 0
    redundancy: float = 1.0  # the successive errors that count as one, which sets the decay


class Trial(NamedTuple):
    """A design's runs after training on one horizon. Run k held out fold k % folds."""

    design: Design
    horizon: int
    weights: Floats  # (runs, weights)
    held_out: Floats  # (restarts, folds): the log of the error, as a mean over the outputs
    training: Floats  # likewise
    is_stable: Bools  # likewise: whether it simulates all the rows without running away


@dataclass(eq=False)
class Bench:
    """Trains designs on some records, and keeps the record of every run."""

    records: Records
    rows: Ints  # those of the trials
    folds: Folds  # of those rows
    inputs: Columns
    targets: Columns
    settings: Settings
    delay: int
    seed: int
    log: list[tuple[Design, int, Runs]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lagged = cache(
            lambda *lags: Lagged(self.records, self.rows, self.inputs, self.targets, *lags)
        )
        self.is_dense = self.records.is_dense
        # Without inputs a free simulation soon says nothing, so it is not asked for.
        self.simulates = bool(self.inputs.varies.any()) or not self.is_dense
        self.horizons = [1, _SHORT, WHOLE] if self.simulates else sorted({1, self.delay})

    def tried(self, design: Design, starts: Floats, epochs: list[int]) -> Task[list[Trial]]:
        """`epochs` are those on each horizon."""
        found = []
        for horizon, count in zip(self.horizons, epochs, strict=False):
            if count:
                runs = yield from self.train(design, horizon, starts, count)
                starts = starts.copy()
                starts[runs.kept] = runs.results.weights
                found.append((yield from self._scored(design, horizon, starts, runs)))
        return found

    def train(
        self,
        design: Design,
        horizon: int,
        starts: Floats,
        epochs: int,
        is_final: bool = False,
    ) -> Task[Runs]:
        """With each fold left out or, if it `is_final`, on all the rows."""
        (runs,) = yield [self.job(design, horizon, starts, epochs, is_final)]
        self.log.append((design, horizon, runs.without_weights()))
        return runs

    def job(
        self,
        design: Design,
        horizon: int,
        starts: Floats,
        epochs: int,
        is_final: bool = False,
    ) -> LoopJob:
        lagged = self.lagged(*design[:2])
        lagged, folds = (lagged.everywhere(), None) if is_final else (lagged, self.folds)
        # Errors one step ahead are independent.
        redundancy = design.redundancy if horizon != 1 else 1.0
        settings = replace(self.settings, max_iter=epochs, solver="bayes" if epochs else "lm")
        return LoopJob.of(lagged, design.hidden, horizon, redundancy, starts, folds, settings)

    def settled(self, design: Design, horizon: int, weights: Floats, epochs: int) -> Task[Floats]:
        """One run, trained on with all the rows; or as it was, if that makes it run away."""
        runs = yield from self.train(design, horizon, weights, epochs, is_final=True)
        if not len(runs.kept):
            return weights
        trained = runs.results.weights
        if horizon != WHOLE and self.simulates:
            (runs,) = yield [self.job(design, WHOLE, trained, 0, is_final=True)]
        return trained if _logs(runs)[0, TRAIN] < 0 else weights

    def bent(self, design: Design, lines: Floats, restarts: range) -> Floats:
        """Starts that add idle hidden units to these linear models, one for each fold."""
        inputs, outputs = len(self.lagged(*design[:2]).source), self.records.y.shape[1]
        runs = range(restarts.start * len(lines), restarts.stop * len(lines))
        size = (inputs + 1) * (design.hidden + outputs) + design.hidden * outputs
        starts = 2 * uniforms(self.seed, Purpose.STARTS, runs, size) - 1
        first, onward, line = blocks_of(starts, inputs, design.hidden)
        first[:, :-1] *= np.sqrt(6 / inputs)
        onward *= 1e-3
        line[:] = np.tile(lines, (len(restarts), 1)).reshape(line.shape)
        return starts

    def _scored(self, design: Design, horizon: int, weights: Floats, runs: Runs) -> Task[Trial]:
        wanted = [WHOLE] * self.simulates + [self.delay] * self.is_dense
        others = [each for each in wanted if each != horizon]
        jobs = [self.job(design, each, weights, 0) for each in others]
        by_horizon = dict(zip(others, (yield list(jobs)) if jobs else [], strict=True)) | {
            horizon: runs
        }
        errors = [_logs(by_horizon[each]) for each in wanted]
        # A model may ignore the measurements, so it is never worse with them.
        score = (1 - _NEAR_WEIGHT) * errors[0] + _NEAR_WEIGHT * np.minimum(errors[0], errors[-1])
        held_out, training = (
            score[:, role].reshape(-1, len(self.folds)) for role in (HELD_OUT, TRAIN)
        )
        is_stable = errors[0][:, [TRAIN, HELD_OUT]].max(axis=1) < _RUNAWAY
        return Trial(
            design, horizon, weights, held_out, training, is_stable.reshape(held_out.shape)
        )


def _logs(runs: Runs) -> Floats:
    """(runs, roles). An unstable run counts as ten times the targets' own spread."""
    errors: Floats = np.log(np.clip(runs.results.errors, 1e-14, 100))
    known = ~np.isnan(errors)
    mean = np.where(known, errors, 0).sum(axis=2) / np.maximum(known.sum(axis=2), 1)
    mean[~known.any(axis=(1, 2))] = np.log(100)
    return np.asarray(mean)
