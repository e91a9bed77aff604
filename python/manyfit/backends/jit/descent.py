"""Gradient descent with momentum, and Adam, as in cpp/solve/descent.hpp, one run at a time."""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import TRAIN, Floats, Ints
from manyfit.backends.batch import SOLVERS, Batch, Results
from manyfit.backends.jit import monitor
from manyfit.backends.jit.monitor import CONVERGED, GRADIENT, NONE
from manyfit.backends.jit.pack import NO, ZERO, kernel
from manyfit.backends.jit.passes import (
    backward,
    block_of,
    dot,
    errors,
    evaluate,
    fans_of,
    multiply,
    units_of,
)
from manyfit.backends.jit.tiles import add_dots, fill, sum_of
from manyfit.backends.jit.workspace import BLOCK, Monitor, Pass

ADAM = SOLVERS.index("adam")
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Slot(NamedTuple):
    p: Pass
    m: Monitor
    order: Ints
    sse: Floats
    w: Floats
    sums: Floats  # J'e
    velocity: Floats
    square: Floats
    decay: Floats

    @classmethod
    def of(cls, batch: Batch) -> "Slot":
        parts = Pass.of(batch.sizes, batch.activations), Monitor.of(batch)
        order, sse = np.zeros(len(batch.x), np.int64), np.zeros(batch.y.shape[1])
        return cls(*parts, order, sse, *np.zeros((5, batch.starts.shape[1])))


@kernel
def _shuffle(order: Ints, key: np.uint64) -> np.uint64:
    """Fisher–Yates on SplitMix64. Returns the generator's next state."""
    for n in range(len(order) - 1, 0, -1):
        key += np.uint64(0x9E3779B97F4A7C15)
        z = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = (z ^ (z >> np.uint64(31))) % np.uint64(n + 1)
        order[n], order[other] = order[other], order[n]
    return key


@kernel
def _gradient(batch: Batch, slot: Slot, rows: Ints) -> None:
    p = slot.p
    fill(slot.sums, 0.0)
    fill(slot.sse, 0.0)
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        evaluate(batch, p, slot.w, block)
        for o, delta in enumerate(units_of(p.deltas, p.layers[-1])):
            slot.sse[o] += dot(p.residuals[o], p.residuals[o], len(block))
            multiply(p.residuals[o], p.root_weight[o], delta, len(block))
        backward(p, slot.w, len(block))
        for layer in p.layers:
            inputs, deltas = fans_of(p.values, layer), units_of(p.deltas, layer)
            add_dots(inputs, deltas, len(block), block_of(slot.sums, layer), NO)


@kernel
def _update(batch: Batch, slot: Slot, scale: float, steps: int) -> float:
    """Returns the squared norm of the gradient."""
    w, downhill, velocity, square = slot.w, slot.sums, slot.velocity, slot.square
    rate, norm = batch.options.learning_rate, 0.0
    for i in range(len(w)):
        downhill[i] = scale * downhill[i] - slot.decay[i] * w[i]
        norm += downhill[i] * downhill[i]
    if batch.options.solver == ADAM:
        rate *= math.sqrt(1 - BETA2**steps) / (1 - BETA1**steps)
        for i in range(len(w)):
            velocity[i] = BETA1 * velocity[i] + (1 - BETA1) * downhill[i]
            square[i] = BETA2 * square[i] + (1 - BETA2) * downhill[i] * downhill[i]
            w[i] += rate * velocity[i] / (math.sqrt(square[i]) + EPSILON)
    else:
        for i in range(len(w)):
            velocity[i] = batch.options.momentum * velocity[i] + downhill[i]
            w[i] += rate * velocity[i]
    return norm


@kernel
def _descend(batch: Batch, results: Results, slot: Slot, key: np.uint64, cancel: Ints) -> int:
    """Returns why the run stopped."""
    options, rows = batch.options, monitor.rows_of(slot.m, TRAIN)
    order, weight = slot.order[: len(rows)], sum_of(slot.m.weight[TRAIN])
    for n in range(len(rows)):
        order[n] = rows[n]
    monitor.spread(slot.p, batch.decay, slot.decay)
    for i in range(len(slot.w)):
        slot.decay[i] /= weight
        slot.velocity[i] = slot.square[i] = 0
    full = len(rows) <= options.batch_size
    lowest, steepest, stalled, steps = np.inf, np.inf, 0, ZERO
    while True:
        if full:
            _gradient(batch, slot, rows)
        else:
            errors(batch, slot.p, slot.w, rows, slot.sse)
            key = _shuffle(order, key)
        stop = monitor.observe(batch, results, slot.p, slot.m, slot.w, slot.sse, np.nan)
        stalled += 1
        if sum_of(slot.sse) < lowest * (1 - options.tol):
            lowest, stalled = sum_of(slot.sse), 0
        if stop != NONE:
            return stop
        if options.tol > 0 and stalled >= options.patience:
            return CONVERGED
        if 4 * steepest < options.gradient_tol**2:
            return GRADIENT

        steepest = 0.0
        for first in range(0, len(rows), options.batch_size):
            if cancel[0]:
                return CONVERGED
            part = order[first : first + options.batch_size]
            if not full:
                _gradient(batch, slot, part)
            steps += 1
            steepest = max(steepest, _update(batch, slot, len(rows) / (len(part) * weight), steps))


def train(batch: Batch, results: Results, slot: Slot, cancel: Ints) -> None:
    for run in range(len(batch.starts)):
        monitor.begin(batch, slot.m, run, slot.w)
        stop = _descend(batch, results, slot, batch.keys[run], cancel)
        if cancel[0]:
            return
        monitor.finish(batch, results, slot.p, slot.m, slot.w, stop)
