"""One run's bookkeeping, the same for every solver, as in cpp/solve/monitor.hpp."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyfit.arrays import TRAIN, VALIDATION, Floats, Ints
from manyfit.backends.batch import DIVERGED, NEGATIVE, POSITIVE, STOPS, Batch, Options, Results
from manyfit.backends.jit.linalg import copy, dot, kernel
from manyfit.backends.jit.network import Net
from manyfit.backends.jit.rows import Split, errors

STOP_VALIDATION, CONVERGED, GRADIENT, GOAL, MAX_ITER, DAMPING = map(
    STOPS.index, ("validation", "converged", "gradient", "goal", "max_iter", "damping")
)
NONE = len(STOPS)
BEST_ERROR, FAILURES, EXPLOSION = range(3)


class Run(NamedTuple):
    """Its epochs, and its best weights so far, are kept in the results."""

    number: int
    net: Net
    split: Split
    options: Options
    fan: Ints  # of each weight
    decay: Floats  # per weight, as the batch gives it
    allowed: NDArray[np.int8]
    y_scale: Floats
    marks: Floats  # the best validation error, the failures since, the error that has diverged
    cancel: Ints


@kernel
def begin(batch: Batch, results: Results, number: int, split: Split, cancel: Ints) -> Run:
    sizes, fan = batch.sizes, np.empty(batch.starts.shape[1], np.int64)
    decay, first, at = np.empty(len(fan)), 0, 0
    for l in range(len(sizes) - 1):
        fans = sizes[l] + 1 + (sizes[0] if batch.lags and l else 0)
        for k in range(fans * sizes[l + 1]):
            fan[at] = first + k // sizes[l + 1]
            decay[at] = batch.decay[fan[at]]
            at += 1
        first += fans
    results.epochs[number] = -1
    copy(batch.starts[number], results.weights[number])
    net, marks = Net(sizes, batch.activations, batch.lags), np.array([np.inf, 0, np.inf])
    return Run(
        number, net, split, batch.options, fan, decay, batch.allowed, batch.y_scale, marks, cancel
    )


@kernel
def forbids(run: Run, weight: int, value: float) -> bool:
    return value != 0 and not run.allowed[weight] & (POSITIVE if value > 0 else NEGATIVE)


@kernel
def observe(run: Run, results: Results, w: Floats, sse: Floats, damping: float) -> int:
    """Counts an epoch, the starting point being epoch 0, and says whether to stop at it."""
    number, options, marks, weight = run.number, run.options, run.marks, run.split[TRAIN].weight
    epoch = results.epochs[number] = results.epochs[number] + 1
    if epoch < results.history.shape[1]:
        _score(run, w, results.history[number, epoch])
        results.history[number, epoch, -1] = damping
    error = sse.sum() / weight.sum()
    if epoch == 0:
        marks[EXPLOSION] = 1e6 * max(error, 1.0)
    if not math.isfinite(error) or error > marks[EXPLOSION]:
        return DIVERGED

    is_best = True
    if options.early_stopping and len(run.split[VALIDATION].places):
        validation = errors(run.net, w, run.split[VALIDATION].blocks).sum()
        is_best = validation < marks[BEST_ERROR]
        if is_best:
            marks[BEST_ERROR], marks[FAILURES] = validation, 0
        elif validation != marks[BEST_ERROR]:
            marks[FAILURES] += 1
    if is_best:
        results.best_epoch[number] = epoch
        copy(w, results.weights[number])
    if options.loss_goal > 0 and _in_target_units(run, sse) <= options.loss_goal:
        return GOAL
    if marks[FAILURES] >= options.patience:
        return STOP_VALIDATION
    return MAX_ITER if epoch >= options.max_iter else NONE


@kernel
def finish(run: Run, results: Results, stop: int) -> None:
    w, training = results.weights[run.number], run.split[TRAIN]
    results.stop[run.number] = stop
    _score(run, w, results.errors[run.number].ravel())
    objective = errors(run.net, w, training.blocks).sum() + dot(run.decay * w, w)
    results.objective[run.number] = objective / training.weight.sum()


@kernel
def _score(run: Run, w: Floats, out: Floats) -> None:
    """Mean squared errors by role and output, NaN without rows."""
    for role, rows in enumerate(run.split):
        copy(errors(run.net, w, rows.blocks) / rows.weight, out[role * len(rows.weight) :])


@kernel
def _in_target_units(run: Run, sse: Floats) -> float:
    total = outputs = 0.0
    for o, weight in enumerate(run.split[TRAIN].weight):
        if weight > 0:
            total, outputs = total + run.y_scale[o] ** 2 * sse[o] / weight, outputs + 1
    return total / outputs
