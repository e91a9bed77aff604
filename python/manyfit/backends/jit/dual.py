"""The same step from an equation per residual; cpp/solve/dual.hpp has the formulas."""

import math

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends.batch import Batch
from manyfit.backends.jit import cholesky
from manyfit.backends.jit.pack import LANES, NO, YES, ZERO, add_product, kernel, load, splat, store
from manyfit.backends.jit.passes import (
    block_of,
    dot,
    evaluate,
    fans_of,
    multiply,
    output_deltas,
    units_of,
)
from manyfit.backends.jit.tiles import add_dots, copy, fill, mix
from manyfit.backends.jit.workspace import BLOCK, FIRST_FAN, UNITS, Pass, System


@kernel
def _keep(lines: Floats, count: int, scale: float, kept: Floats, at: int) -> None:
    for i in range(len(kept)):
        for n in range(count):
            kept[i, at + n] = scale * lines[i, n]


@kernel
def _add_product(u: Floats, v: Floats, out: Floats, start: int, stop: int) -> None:
    for at in range(start, stop, LANES):
        store(out, at, add_product(load(out, at), load(u, at), load(v, at)))


@kernel
def _strip(u: Floats, v: Floats, first: int, start: int, size: int, out: Floats) -> None:
    """Four rows of U'V, from row `first` and column `start`."""
    mix(u[:, first : min(first + 4, size)], v, out, start, size, NO)


@kernel
def _transposed_times(p: Pass, s: System, size: int, v: Floats, out: Floats) -> None:
    fill(out, 0.0)
    for layer in p.layers:
        deltas = units_of(s.deltas, layer)
        for j in range(layer[UNITS]):
            multiply(deltas[j], v, s.scaled[j], size)
        inputs, scaled = fans_of(s.inputs, layer), s.scaled[: layer[UNITS]]
        add_dots(inputs, scaled, size, block_of(out, layer), NO)


@kernel
def linearise(batch: Batch, p: Pass, s: System, w: Floats, rows: Ints, precision: Floats) -> None:
    size = len(rows) * len(precision)
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        evaluate(batch, p, w, block)
        for o in range(len(precision)):
            at, scale = o * len(rows) + first, math.sqrt(precision[o])
            output_deltas(p, o, scale, w, len(block))
            _keep(p.values, len(block), 1.0, s.inputs, at)
            _keep(p.deltas, len(block), 1.0, s.deltas, at)
            _keep(p.residuals[o:], len(block), scale, s.residuals, at)
    for lines in (s.inputs, s.deltas, s.residuals):
        for line in lines:
            store(line, size, splat(0.0))
    _transposed_times(p, s, size, s.residuals[0], s.gradient)
    fill(s.share, np.nan)  # no matrix yet


@kernel
def _form(p: Pass, s: System, size: int) -> None:
    """matrix = J C J'"""
    for layer in p.layers:
        share, inputs = block_of(s.share, layer), fans_of(s.inputs, layer)
        for i, scaled in enumerate(fans_of(s.scaled, layer)):
            for n in range(size):
                scaled[n] = share[i, 0] * inputs[i, n]
    for first in range(0, size, 4):
        start, rows = first // LANES * LANES, s.matrix[first : min(first + 4, size)]
        for row in rows:
            fill(row, 0.0)
        for layer in p.layers:
            deltas = units_of(s.deltas, layer)
            _strip(deltas, deltas, first, start, size, s.strips[0])
            _strip(
                fans_of(s.scaled, layer), fans_of(s.inputs, layer), first, start, size, s.strips[1]
            )
            for r in range(len(rows)):
                _add_product(s.strips[0, r], s.strips[1, r], rows[r], start, size)


@kernel
def _factor(s: System, size: int, ridge: float, invert: bool, cancel: Ints) -> float:
    """The right-hand side comes in `solution`."""
    cholesky.damp(s.matrix, size, s.factor)
    for i in range(size):
        s.factor[i, i] += ridge
        s.factor[i, size] = s.solution[i]
    return cholesky.factor(s.factor, size, invert, cancel)


@kernel
def step(
    p: Pass, s: System, size: int, w: Floats, decay: Floats, mu: float, trial: Floats, cancel: Ints
) -> None:
    changed = decayed = False
    for i in range(len(w)):
        share = mu / (decay[i] + mu)
        changed, decayed = changed or share != s.share[i], decayed or decay[i] > 0
        s.share[i], s.flat[i] = share, (1 - share) * w[i]
    if changed:
        _form(p, s, size)
    copy(s.residuals[0, :size], s.solution)
    for layer in p.layers[: len(p.layers) if decayed else 0]:
        u, inputs = block_of(s.flat, layer), fans_of(s.inputs, layer)
        mix(u, inputs, s.scaled, ZERO, size, NO)
        for j, delta in enumerate(units_of(s.deltas, layer)):
            _add_product(s.scaled[j], delta, s.solution, ZERO, size)
    _factor(s, size, mu, NO, cancel)
    cholesky.solve(s.factor, size, s.solution)
    _transposed_times(p, s, size, s.solution, s.flat)
    for i in range(len(w)):
        trial[i] = s.share[i] * (w[i] + s.flat[i])


@kernel
def effective_parameters(
    p: Pass, s: System, size: int, decay: Floats, determined: Floats, cancel: Ints
) -> float:
    for i in range(len(decay)):
        s.share[i] = 1 / decay[i]
    _form(p, s, size)
    fill(s.solution, 0.0)
    log_determinant = _factor(s, size, 1.0, YES, cancel)
    for i in range(size):  # The matrix is spent: it now holds inverse(U').
        fill(s.matrix[i], 0.0)
        copy(s.factor[i, size + 1 : size + 2 + i], s.matrix[i])
    fill(determined, 0.0)
    start = ZERO
    for first in range(0, size, 4):
        root = s.matrix[first:size]
        _strip(root, root, first, start, size, s.strips[2])
        for layer in p.layers:
            deltas, share = units_of(s.deltas, layer), block_of(s.share, layer)
            _strip(deltas, deltas, first, start, size, s.strips[0])
            for r in range(min(4, size - first)):
                multiply(s.strips[0, r], s.strips[2, r], s.strips[1, r], size)
                for i, a in enumerate(fans_of(s.inputs, layer)):
                    term = a[first + r] * dot(s.strips[1, r], a, size)
                    determined[layer[FIRST_FAN] + i] += share[i, 0] * term
    fill(s.share, np.nan)
    return log_determinant
