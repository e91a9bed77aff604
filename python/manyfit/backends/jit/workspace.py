"""The memory of one call, allocated before the kernels run."""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import ROLES, TRAIN, Floats, Ints
from manyfit.backends.batch import SOLVERS, Batch
from manyfit.backends.jit.tiles import STEP

BLOCK = 256  # rows

# Columns of `Pass.layers`
INPUTS, UNITS, ACTIVATION, FIRST_WEIGHT, FIRST_FAN, FIRST_UNIT = range(6)


def lines(count: int, length: int) -> Floats:
    """Zeros, (count, at least length), aligned and with room for a step past the end."""
    stride = (length + STEP + 7) // 8 * 8 | 8  # an odd number of cache lines staggers the sets
    raw = np.zeros(count * stride + 8)
    first = -raw.ctypes.data % 64 // 8
    return raw[first : first + count * stride].reshape(count, stride)


class Pass(NamedTuple):
    """A block of rows on its way through a network."""

    layers: Ints
    values: Floats  # a line per fan (each layer's inputs, then ones), then the outputs
    deltas: Floats  # a line per unit
    root_weight: Floats  # a line per output
    residuals: Floats  # a line per output, times root_weight

    @classmethod
    def of(cls, sizes: Ints, activations: Ints) -> "Pass":
        inputs, units = sizes[:-1], sizes[1:]
        counts = [(inputs + 1) * units, inputs + 1, units]
        layers = np.column_stack([inputs, units, activations, *(c.cumsum() - c for c in counts)])
        outputs = int(sizes[-1])
        values, deltas = lines(counts[1].sum() + outputs, BLOCK), lines(units.sum(), BLOCK)
        values[layers[:, FIRST_FAN] + inputs] = 1
        return cls(layers, values, deltas, lines(outputs, BLOCK), lines(outputs, BLOCK))


class Monitor(NamedTuple):
    """One run's rows and bookkeeping."""

    rows: Ints  # sorted by role
    ends: Ints  # role r is rows[ends[r] : ends[r + 1]]
    weight: Floats  # (roles, outputs) sums
    observed: Floats  # (outputs,) training rows with a value
    best: Floats
    sse: Floats
    counts: Ints  # the run, its epoch, its best epoch, its failures since
    errors: Floats  # the best validation error; the training error that counts as diverged

    @classmethod
    def of(cls, batch: Batch) -> "Monitor":
        rows, outputs = batch.y.shape
        return cls(
            np.zeros(rows, np.int64),
            np.zeros(len(ROLES) + 1, np.int64),
            np.zeros((len(ROLES), outputs)),
            np.zeros(outputs),
            np.zeros(batch.starts.shape[1]),
            np.zeros(outputs),
            np.zeros(4, np.int64),
            np.zeros(2),
        )


class System(NamedTuple):
    """The linear system of a step. Matrices are upper triangles in row-major order."""

    matrix: Floats  # J'J, or J C J'
    factor: Floats  # of [damped matrix | right-hand side | identity, for the evidence]
    solution: Floats
    gradient: Floats  # J'e
    share: Floats  # C, per weight
    flat: Floats  # scratch, per weight
    jacobian: Floats  # primal: a line per weight for a block of rows
    inputs: Floats  # dual: a line per fan, with a place per equation
    deltas: Floats  # dual: a line per unit
    residuals: Floats  # dual: one line
    scaled: Floats  # dual: scratch lines
    strips: Floats  # dual: (3, 4, places) scratch

    @classmethod
    def of(cls, batch: Batch) -> "System":
        weights, fans, units = batch.starts.shape[1], len(batch.decay), int(batch.sizes[1:].sum())
        equations = (batch.roles == TRAIN).sum(axis=1) * batch.y.shape[1]
        size = int(min(weights, equations.max()))
        dual = int(equations[equations < weights].max(initial=0))
        columns = 2 * size + STEP if SOLVERS[batch.options.solver] == "bayes" else size
        strips = lines(12, dual)
        return cls(
            lines(size, size),
            lines(size, columns + 1),
            lines(1, size)[0],
            np.zeros(weights),
            np.zeros(weights),
            np.zeros(weights),
            lines(weights * (size == weights), BLOCK),
            lines(fans, dual),
            lines(units, dual),
            lines(1, dual),
            lines(max(fans, units), dual),
            strips.reshape(3, 4, math.prod(strips.shape[1:])),
        )
