"""The forward and backward passes over one block of rows, as in cpp/net/passes.hpp."""

import math

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends.activations import ACTIVATIONS
from manyfit.backends.batch import Batch
from manyfit.backends.jit.pack import (
    LANES,
    NO,
    ZERO,
    Pack,
    add,
    add_product,
    as_matrix,
    div,
    kernel,
    load,
    mul,
    splat,
    store,
    sub,
    times_power_of_two,
    total,
    view,
    where_above,
)
from manyfit.backends.jit.tiles import fill, mix
from manyfit.backends.jit.workspace import (
    ACTIVATION,
    BLOCK,
    FIRST_FAN,
    FIRST_UNIT,
    FIRST_WEIGHT,
    INPUTS,
    UNITS,
    Pass,
)

IDENTITY, TANH, LOGISTIC = map(list(ACTIVATIONS).index, ("identity", "tanh", "logistic"))
LN2 = math.log(2)


@kernel
def exp_ratio(x: Pack, rate: float) -> tuple[Pack, Pack]:
    """exp(rate * x) as a ratio; cpp/net/activation.hpp has the derivation."""
    high, low, scale = splat(80 / rate), splat(-80 / rate), splat(rate / LN2)
    x = where_above(low, x, low, where_above(x, high, high, x))
    shifter = splat(1.5 * 2.0**52)
    shifted = add_product(shifter, x, scale)
    r = add_product(sub(shifter, shifted), x, scale)
    q = mul(r, r)
    even = add_product(splat(1.0), q, add_product(splat(LN2**2 / 9), q, splat(LN2**4 / 1008)))
    odd = add_product(splat(LN2 / 2), q, add_product(splat(LN2**3 / 72), q, splat(LN2**5 / 30240)))
    return times_power_of_two(add_product(even, r, odd), shifted), sub(even, mul(r, odd))


@kernel
def activate(kind: int, z: Floats, rows: int) -> None:
    zero = splat(0.0)
    for at in range(0, 0 if kind == IDENTITY else rows, LANES):
        x = load(z, at)
        if kind == TANH:
            top, bottom = exp_ratio(x, 2.0)
            store(z, at, div(sub(top, bottom), add(top, bottom)))
        elif kind == LOGISTIC:
            top, bottom = exp_ratio(x, 1.0)
            store(z, at, div(top, add(top, bottom)))
        else:
            store(z, at, where_above(zero, x, zero, x))


@kernel
def apply_slope(kind: int, values: Floats, delta: Floats, rows: int) -> None:
    zero, one = splat(0.0), splat(1.0)
    for at in range(0, 0 if kind == IDENTITY else rows, LANES):
        a, d = load(values, at), load(delta, at)
        if kind == TANH:
            store(delta, at, mul(d, sub(one, mul(a, a))))
        elif kind == LOGISTIC:
            store(delta, at, mul(d, sub(a, mul(a, a))))
        else:
            store(delta, at, where_above(a, zero, d, zero))


@kernel
def multiply(u: Floats, v: Floats, out: Floats, rows: int) -> None:
    for at in range(0, rows, LANES):
        store(out, at, mul(load(u, at), load(v, at)))


@view
def block_of(flat: Floats, layer: Ints) -> Floats:
    """A layer's part of flat weights, as (inputs + 1, units)."""
    shape = layer[INPUTS] + 1, layer[UNITS]
    return as_matrix(flat[layer[FIRST_WEIGHT] :], shape)  # type: ignore[no-any-return]


@view
def fans_of(lines: Floats, layer: Ints) -> Floats:
    return lines[layer[FIRST_FAN] : layer[FIRST_FAN] + layer[INPUTS] + 1]


@view
def units_of(lines: Floats, layer: Ints) -> Floats:
    return lines[layer[FIRST_UNIT] : layer[FIRST_UNIT] + layer[UNITS]]


@view
def outputs_of(values: Floats, layer: Ints) -> Floats:
    return values[layer[FIRST_FAN] + layer[INPUTS] + 1 :]


@kernel
def forward(p: Pass, w: Floats, rows: int) -> None:
    for layer in p.layers:
        out = outputs_of(p.values, layer)
        mix(block_of(w, layer), fans_of(p.values, layer), out, ZERO, rows, NO)
        for j in range(layer[UNITS]):
            activate(layer[ACTIVATION], out[j], rows)


@kernel
def backward(p: Pass, w: Floats, rows: int) -> None:
    """Fills the deltas. The output layer's come in as derivatives by its values."""
    for l in range(len(p.layers) - 1, -1, -1):
        layer = p.layers[l]
        deltas, values = units_of(p.deltas, layer), outputs_of(p.values, layer)
        for j in range(layer[UNITS]):
            apply_slope(layer[ACTIVATION], values[j], deltas[j], rows)
        if l > 0:
            below = units_of(p.deltas, p.layers[l - 1])
            mix(block_of(w, layer)[:-1].T, deltas, below, ZERO, rows, NO)


@kernel
def output_deltas(p: Pass, output: int, scale: float, w: Floats, rows: int) -> None:
    """The deltas of one output, its rows scaled by `scale` times the root of their weights."""
    top = units_of(p.deltas, p.layers[-1])
    for o in range(len(top)):
        factor = splat(scale if o == output else 0.0)
        for at in range(0, rows, LANES):
            store(top[o], at, mul(factor, load(p.root_weight[output], at)))
    backward(p, w, rows)


@kernel
def evaluate(batch: Batch, p: Pass, w: Floats, rows: Ints) -> None:
    """The forward pass and the residuals of at most BLOCK rows. Blanks fill the last Pack."""
    count = len(rows)
    for i in range(batch.x.shape[1]):
        line = p.values[i]
        store(line, count, splat(0.0))
        for n in range(count):
            line[n] = batch.x[np.uint64(rows[n]), i]
    forward(p, w, count)
    predicted = outputs_of(p.values, p.layers[-1])
    for o in range(batch.y.shape[1]):
        root, e = p.root_weight[o], p.residuals[o]
        store(root, count, splat(0.0))
        store(e, count, splat(0.0))
        for n in range(count):
            weight = batch.weight[np.uint64(rows[n]), o]
            root[n] = weight if weight == 1 else math.sqrt(weight)
            e[n] = batch.y[np.uint64(rows[n]), o]
        for at in range(0, count, LANES):
            store(e, at, mul(load(root, at), sub(load(e, at), load(predicted[o], at))))


@kernel
def dot(u: Floats, v: Floats, rows: int) -> float:
    sums = splat(0.0)
    for at in range(0, rows, LANES):
        sums = add_product(sums, load(u, at), load(v, at))
    return float(total(sums))


@kernel
def errors(batch: Batch, p: Pass, w: Floats, rows: Ints, sse: Floats) -> None:
    """The weighted sum of squared errors, per output."""
    fill(sse, 0.0)
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        evaluate(batch, p, w, block)
        for o in range(len(sse)):
            sse[o] += dot(p.residuals[o], p.residuals[o], len(block))
