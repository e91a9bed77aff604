"""Gradient descent with momentum, and Adam, as in cpp/solve/descent.hpp."""

import math

import numpy as np

from manyfit.arrays import TRAIN, Floats, Ints
from manyfit.backends.batch import SOLVERS, Batch, Options, Results
from manyfit.backends.jit import monitor
from manyfit.backends.jit.linalg import dot, kernel
from manyfit.backends.jit.monitor import CONVERGED, GRADIENT, NONE, Run
from manyfit.backends.jit.network import Net, add_gradient
from manyfit.backends.jit.rows import errors, evaluate, gather, split_of

ADAM = SOLVERS.index("adam")
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


@kernel
def train(batch: Batch, results: Results, cancel: Ints) -> None:
    for number in range(len(batch.starts)):
        run = monitor.begin(batch, results, number, split_of(batch, number), cancel)
        stop = _descend(batch, run, results)
        if cancel[0]:
            return
        monitor.finish(run, results, stop)


@kernel
def _descend(batch: Batch, run: Run, results: Results) -> int:
    """Returns why the run stopped."""
    options, rows, w = run.options, run.split[TRAIN], batch.starts[run.number].copy()
    order, key, weight = rows.places.copy(), batch.keys[run.number], rows.weight.sum()
    velocity, square, is_whole = (
        np.zeros(len(w)),
        np.zeros(len(w)),
        len(order) <= options.batch_size,
    )
    lowest, steepest, stalled, steps = np.inf, np.inf, 0, 0
    while True:
        # The pass over a whole batch gives the errors at no cost.
        sums, sse = (
            _gradient(run.net, w, rows.blocks) if is_whole else (w, errors(run.net, w, rows.blocks))
        )
        stop = monitor.observe(run, results, w, sse, np.nan)
        stalled += 1
        if sse.sum() < lowest * (1 - options.tol):
            lowest, stalled = sse.sum(), 0
        if stop != NONE:
            return stop
        if options.tol > 0 and stalled >= options.patience:
            return CONVERGED
        if 4 * steepest < options.gradient_tol**2:
            return GRADIENT

        key, steepest = key if is_whole else _shuffle(order, key), 0.0
        for first in range(0, len(order), options.batch_size):
            if run.cancel[0]:
                return CONVERGED
            part = order[first : first + options.batch_size]
            if not is_whole:
                sums = _gradient(run.net, w, gather(batch, part).blocks)[0]
            downhill = (len(order) / len(part) * sums - run.decay * w) / weight
            steepest, steps = max(steepest, dot(downhill, downhill)), steps + 1
            _update(options, w, downhill, velocity, square, steps)
            for i in range(len(run.allowed)):
                if monitor.forbids(run, i, w[i]):
                    w[i] = velocity[i] = 0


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
def _gradient(net: Net, w: Floats, blocks: Floats) -> tuple[Floats, Floats]:
    """J'e, and the squared errors."""
    sums, sse = np.zeros(len(w)), np.zeros(net.sizes[-1])
    for b in range(len(blocks)):
        values, residuals = evaluate(net, w, blocks[b])
        for o in range(len(sse)):
            sse[o] += dot(residuals[o], residuals[o])
        add_gradient(net, w, values, residuals * blocks[b, -len(sse) :], sums)
    return sums, sse


@kernel
def _update(
    options: Options, w: Floats, downhill: Floats, velocity: Floats, square: Floats, steps: int
) -> None:
    rate = options.learning_rate
    if options.solver == ADAM:
        rate *= math.sqrt(1 - BETA2**steps) / (1 - BETA1**steps)
        for i in range(len(w)):
            velocity[i] = BETA1 * velocity[i] + (1 - BETA1) * downhill[i]
            square[i] = BETA2 * square[i] + (1 - BETA2) * downhill[i] * downhill[i]
            w[i] += rate * velocity[i] / (math.sqrt(square[i]) + EPSILON)
    else:
        for i in range(len(w)):
            velocity[i] = options.momentum * velocity[i] + downhill[i]
            w[i] += rate * velocity[i]
