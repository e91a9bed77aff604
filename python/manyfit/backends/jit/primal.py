"""The damped step from an equation per weight, as in cpp/solve/primal.hpp."""

import math

from manyfit.arrays import Floats, Ints
from manyfit.backends.batch import Batch
from manyfit.backends.jit import cholesky
from manyfit.backends.jit.pack import NO, YES, kernel
from manyfit.backends.jit.passes import (
    dot,
    evaluate,
    fans_of,
    multiply,
    output_deltas,
    units_of,
)
from manyfit.backends.jit.tiles import add_dots, fill
from manyfit.backends.jit.workspace import (
    BLOCK,
    FIRST_FAN,
    FIRST_WEIGHT,
    INPUTS,
    UNITS,
    Pass,
    System,
)


@kernel
def jacobian_lines(p: Pass, rows: int, out: Floats) -> None:
    """A line per weight, from the deltas of one output."""
    at = 0
    for layer in p.layers:
        for a in fans_of(p.values, layer):
            for delta in units_of(p.deltas, layer):
                multiply(a, delta, out[at], rows)
                at += 1


@kernel
def linearise(
    batch: Batch, p: Pass, s: System, w: Floats, rows: Ints, precision: Floats, cancel: Ints
) -> None:
    for line in s.matrix:
        fill(line, 0.0)
    fill(s.gradient, 0.0)
    for first in range(0, len(rows), BLOCK):
        if cancel[0]:
            return
        block = rows[first : first + BLOCK]
        evaluate(batch, p, w, block)
        for o in range(len(precision)):
            scale = math.sqrt(precision[o])
            output_deltas(p, o, scale, w, len(block))
            jacobian_lines(p, len(block), s.jacobian)
            add_dots(s.jacobian, s.jacobian, len(block), s.matrix, YES)
            for i in range(len(w)):
                s.gradient[i] += scale * dot(s.jacobian[i], p.residuals[o], len(block))


@kernel
def _factor(s: System, w: Floats, decay: Floats, mu: float, invert: bool, cancel: Ints) -> float:
    cholesky.damp(s.matrix, len(w), s.factor)
    for i in range(len(w)):
        s.factor[i, i] += decay[i] + mu
        s.factor[i, len(w)] = s.gradient[i] - decay[i] * w[i]
    return cholesky.factor(s.factor, len(w), invert, cancel)


@kernel
def step(s: System, w: Floats, decay: Floats, mu: float, trial: Floats, cancel: Ints) -> None:
    _factor(s, w, decay, mu, NO, cancel)
    cholesky.solve(s.factor, len(w), s.solution)
    for i in range(len(w)):
        trial[i] = w[i] + s.solution[i]


@kernel
def effective_parameters(
    p: Pass, s: System, w: Floats, decay: Floats, determined: Floats, cancel: Ints
) -> float:
    size = len(w)
    log_determinant = _factor(s, w, decay, 0.0, YES, cancel)
    fill(s.flat, 0.0)
    for k in range(size):
        log_determinant -= math.log(decay[k])
        root = s.factor[k, size + 1 :]
        for i in range(k + 1):
            s.flat[i] += root[i] * root[i]
    fill(determined, 0.0)
    for layer in p.layers:
        for k in range((layer[INPUTS] + 1) * layer[UNITS]):
            i = layer[FIRST_WEIGHT] + k
            determined[layer[FIRST_FAN] + k // layer[UNITS]] += 1 - decay[i] * s.flat[i]
    return log_determinant
