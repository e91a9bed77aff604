"""A run's rows, gathered into blocks, and a network's errors on them."""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import HELD_OUT, TEST, TRAIN, VALIDATION, Floats, Ints
from manyfit.backends.batch import Batch
from manyfit.backends.jit.linalg import dot, inner, kernel
from manyfit.backends.jit.loop import simulate
from manyfit.backends.jit.network import BLOCK, Net, forward


class Rows(NamedTuple):
    """Blanks that weigh nothing fill the last block. A closed loop has one, with a further line for
    the restarts."""

    places: Ints  # in the batch
    blocks: Floats  # (blocks, lines, rows): the inputs, the targets, and the roots of their weights
    weight: Floats  # per output: the sum of the weights
    observed: Floats  # per output: the independent values


Split = tuple[Rows, Rows, Rows, Rows]  # by role


@kernel
def gather(batch: Batch, places: Ints) -> Rows:
    blocks, inputs, outputs = -(-len(places) // BLOCK), batch.x.shape[1], batch.y.shape[1]
    width = -(-len(places) // (8 * max(blocks, 1))) * 8  # whole vectors
    if batch.lags:
        blocks, width = 1, len(places)
    lines = np.zeros((blocks, inputs + 2 * outputs + (batch.lags > 0), width))
    rows = Rows(places, lines, np.zeros(outputs), np.zeros(outputs))
    for k, row in enumerate(places):
        b, n = k // width, k % width
        if batch.lags:
            lines[b, -1, n] = batch.restart[row] or not k or places[k - 1] != row - 1
        for i in range(inputs):
            lines[b, i, n] = batch.x[row, i]
        for o in range(outputs):
            lines[b, inputs + o, n] = batch.y[row, o]
            lines[b, inputs + outputs + o, n] = math.sqrt(batch.weight[row, o])
            rows.weight[o] += batch.weight[row, o]
            rows.observed[o] += batch.weight[row, o] if batch.lags else batch.weight[row, o] > 0
    return rows


@kernel
def split_of(batch: Batch, run: int) -> Split:
    roles = batch.roles[batch.split[run]]
    each = [gather(batch, np.nonzero(roles == r)[0]) for r in (TRAIN, VALIDATION, TEST, HELD_OUT)]
    return each[0], each[1], each[2], each[3]


@inner
def evaluate(net: Net, w: Floats, block: Floats) -> tuple[Floats, Floats]:
    """The values of `forward`, and the residuals times the root of their weights."""
    inputs, outputs = net.sizes[0], net.sizes[-1]
    values, residuals = forward(net, w, block[:inputs]), np.empty((outputs, block.shape[1]))
    for o in range(outputs):
        for n in range(block.shape[1]):
            error = block[inputs + o, n] - values[o - outputs, n]
            residuals[o, n] = block[o - outputs, n] * error
    return values, residuals


@kernel
def errors(net: Net, w: Floats, blocks: Floats) -> Floats:
    """The weighted sum of squared errors, per output."""
    sse = np.zeros(net.sizes[-1])
    if net.lags:
        return simulate(net, w, blocks[0], sse, np.zeros((0, 0)))
    for b in range(len(blocks)):
        residuals = evaluate(net, w, blocks[b])[1]
        for o in range(len(sse)):
            sse[o] += dot(residuals[o], residuals[o])
    return sse
