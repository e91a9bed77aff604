"""What goes into training and what comes out: plain arrays, the same for every backend.

A layer's weights are an (inputs + 1, units) block, the biases last. A row of a block is a *fan*:
the weights that leave one input. All numbers are in scaled units unless said otherwise.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyfit.arrays import ROLES, Floats, Ints, Roles
from manyfit.backends.activations import ACTIVATIONS

# Positions in these tuples are the codes of cpp/batch.hpp.
SOLVERS = ("lm", "bayes", "sgd", "adam")
STOPS = ("validation", "converged", "gradient", "goal", "max_iter", "damping", "diverged")
DIVERGED = STOPS.index("diverged")
POSITIVE, NEGATIVE = 1, 2  # the values that a weight may take besides 0, as bits


class Options(NamedTuple):
    solver: int
    max_iter: int  # A rejected step is no epoch.
    patience: int  # Stop after this many epochs above the best validation error.
    batch_size: int
    early_stopping: bool
    tol: float  # Stop once a step gains less than tol * objective.
    gradient_tol: float  # Stop once |gradient of objective / sum of weights| is under it.
    loss_goal: float  # Stop once the training MSE, in target units, is at most this.
    damping: float  # The first mu in (J'J + decay + mu I) d = J'e - decay w,
    damping_down: float  # its factor after a step that stands,
    damping_up: float  # and after one that does not.
    learning_rate: float
    momentum: float
    evidence_start: int  # bayes first tunes the decay at this epoch,
    evidence_every: int  # and then at this interval,
    prior_count: float  # to noise * (determined weights + prior_count) / (|w|^2 + prior),
    noise_caution: float  # with noise = SSE / (rows - noise_caution * determined weights).
    # A backend may do without these two.
    single: bool  # Train in single precision, and carry on in double where that is what stops it.
    curvature_rows: int  # Take J'J from rotating shares of at least so many rows; 0 is all rows.


class Batch(NamedTuple):
    """Runs of one architecture under one solver's options."""

    sizes: Ints  # inputs, then each layer's units
    activations: Ints  # per layer
    options: Options
    x: Floats  # (rows, inputs)
    y: Floats  # (rows, outputs)
    weight: Floats  # (rows, outputs); 0 where a target was not measured
    y_scale: Floats  # (outputs,) target units per scaled unit
    decay: Floats  # (fans,) fixed, or for bayes the first
    prior: Floats  # (fans,)
    group: Ints  # (fans,) fans in one group share their decay under bayes
    allowed: NDArray[np.int8]  # (weights, or 0 if all are free) POSITIVE, NEGATIVE, both or 0
    roles: Roles  # (splits, rows)
    split: Ints  # (runs,) each run's row of `roles`
    starts: Floats  # (runs, weights)
    keys: NDArray[np.uint64]  # (runs,) seeds of the mini-batch shuffle
    # Above 0 for a closed loop: one tanh layer or none, and a linear path, since the last layer
    # reads the inputs too, after the hidden units. The first lags * outputs inputs are past
    # outputs, the latest first. They come from `x` where a row restarts or does not follow one of
    # its role, and are simulated from there. A row's weight also says how much of an independent
    # value it is.
    lags: int = 0
    restart: NDArray[np.int8] = np.zeros(0, np.int8)  # (rows,) in a closed loop


class Course(NamedTuple):
    """Records for a trained closed loop to follow. Its other inputs are the latest rows of `u`,
    the oldest first.

    A record's first state is `start`, after `warm_up` steps on its first inputs. The prediction of
    a row is its state plus an offset. A measurement counts `delay` rows later, and is *dense* if
    the `lags` rows before it were measured too. The offset takes a share of its error, the trust,
    and fades by `memory` each row. A dense one also moves the latest states by `gain` towards what
    was measured, and the rows since are simulated again. A record's first measurements are taken
    whole.
    """

    sizes: Ints
    activations: Ints
    lags: int
    u: Floats  # (rows, inputs)
    y: Floats  # (rows, outputs); NaN where unknown
    first: Ints  # each record's first row, and then the number of rows
    delay: int
    warm_up: int
    # (7, outputs): start; the low and the high end of a state; gain; trust if dense, and if not;
    # memory
    rule: Floats


class Results(NamedTuple):
    """One entry per run, at the weights that it kept."""

    weights: Floats  # (runs, weights)
    errors: Floats  # (runs, roles, outputs) weighted MSE; NaN without such rows
    stop: Ints
    epochs: Ints
    best_epoch: Ints
    objective: Floats  # per unit of row weight; for bayes, minus the log evidence per residual
    effective: Floats  # bayes: the number of weights that the data determine
    noise: Floats  # (runs, outputs) bayes: the noise variance
    history: Floats  # (runs, epochs asked for, roles * outputs + 1) errors, then the damping
    decay: Floats  # (runs, weights, or 0 without a history) bayes: as it was last tuned

    @classmethod
    def empty(cls, batch: Batch, history_epochs: int) -> Results:
        runs, outputs = len(batch.starts), batch.y.shape[1]
        stop, epochs, best_epoch = np.zeros((3, runs), np.int64)
        return cls(
            np.empty(batch.starts.shape),
            np.empty((runs, len(ROLES), outputs)),
            stop,
            epochs,
            best_epoch,
            np.empty(runs),
            np.full(runs, np.nan),
            np.full((runs, outputs), np.nan),
            np.full((runs, history_epochs, len(ROLES) * outputs + 1), np.nan),
            np.full((runs, batch.starts.shape[1] if history_epochs else 0), np.nan),
        )


@cache
def encode(sizes: Sequence[int], activations: Sequence[str]) -> tuple[Ints, Ints]:
    """An architecture as the kernels take it."""
    codes = [list(ACTIVATIONS).index(name) for name in activations]
    return np.array(sizes, np.int64), np.array(codes, np.int64)
