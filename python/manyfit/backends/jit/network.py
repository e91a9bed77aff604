"""The forward and backward passes over a block of rows, as in cpp/net.

A block holds a line per quantity, with a place per row.
"""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends.activations import ACTIVATIONS
from manyfit.backends.jit.linalg import add_dots, add_lines, copy, inner, kernel, zeros

BLOCK = 256  # rows
TANH, LOGISTIC, RELU, ASINH, RECIPROCAL, SQUARE = map(
    list(ACTIVATIONS).index, ("tanh", "logistic", "relu", "asinh", "reciprocal", "square")
)


class Net(NamedTuple):
    sizes: Ints
    activations: Ints
    lags: int  # above 0 for a closed loop


@inner
def tanh(x: float) -> float:
    """Lambert's continued fraction at x / 8, doubled three times. math.tanh does not vectorise."""
    t = (20.0 if x > 20 else -20.0 if x < -20 else x) / 8
    bottom, top = 15.0, 1.0
    for k in range(13, 0, -2):
        bottom, top = k * bottom + t * t * top, bottom
    top *= t
    for _ in range(3):
        top, bottom = 2 * top * bottom, top * top + bottom * bottom
    return top / bottom


@kernel
def activate(kind: int, z: Floats) -> None:
    if kind == TANH:
        for n in range(len(z)):
            z[n] = tanh(z[n])
    elif kind == LOGISTIC:
        for n in range(len(z)):
            z[n] = 0.5 + 0.5 * tanh(0.5 * z[n])
    elif kind == RELU:
        for n in range(len(z)):
            z[n] = 0.0 if z[n] < 0 else z[n]
    elif kind == ASINH:
        for n in range(len(z)):
            z[n] = math.asinh(z[n])
    elif kind == RECIPROCAL:
        for n in range(len(z)):
            z[n] = 1 / z[n]
    elif kind == SQUARE:
        for n in range(len(z)):
            z[n] *= z[n]


@inner
def slope(kind: int, a: float) -> float:
    """Given the unit's value."""
    if kind == TANH:
        return 1 - a * a
    if kind == LOGISTIC:
        return a - a * a
    if kind == ASINH:
        return 1 / math.cosh(a)
    return 0.0 if kind == RELU and not a > 0 else 1.0


@kernel
def forward(net: Net, w: Floats, x: Floats) -> Floats:
    """A line per fan, that is each layer's inputs and a line of ones, and then the outputs."""
    values = zeros(int(net.sizes.sum()) + len(net.activations), x.shape[1])
    copy(x.ravel(), values.ravel())
    first = at = 0  # of the layer's fans, and of its weights
    for l, kind in enumerate(net.activations):
        fans, units = net.sizes[l] + 1, net.sizes[l + 1]
        values[first + fans - 1].fill(1)
        for j in range(units):
            add_lines(values, first + fans + j, first, w[at + j : at + fans * units : units], 0)
        first, at = first + fans, at + fans * units
        activate(kind, values[first : first + units].ravel())
    return values


@kernel
def backward(net: Net, w: Floats, values: Floats, top: Floats) -> Floats:
    """Derivatives by each unit's summed input, laid out as `values`, from those by the outputs."""
    deltas = zeros(len(values), values.shape[1])
    first, at = len(values) - len(top), len(w)  # of the layer's units, and past its weights
    copy(top.ravel(), deltas[first:].ravel())
    for l in range(len(net.activations) - 1, -1, -1):
        fans, units, kind = net.sizes[l] + 1, net.sizes[l + 1], net.activations[l]
        delta, value = deltas[first : first + units].ravel(), values[first:].ravel()
        for n in range(len(delta)):
            delta[n] *= slope(kind, value[n])
        at -= fans * units
        for i in range(fans - 1 if l else 0):
            add_lines(deltas, first - fans + i, first, w[at + i * units : at + (i + 1) * units], 0)
        first -= fans
    return deltas


@kernel
def add_gradient(net: Net, w: Floats, values: Floats, top: Floats, sums: Floats) -> None:
    """Adds the derivative by each weight, summed over the rows, given those by the outputs."""
    deltas, first, at = backward(net, w, values, top), 0, 0
    for l in range(len(net.activations)):
        fans, units = net.sizes[l] + 1, net.sizes[l + 1]
        own = sums[at : at + fans * units].reshape(fans, units)
        add_dots(values[first : first + fans], deltas[first + fans :][:units], own, False)
        first, at = first + fans, at + fans * units


@kernel
def fill_jacobian(
    net: Net, w: Floats, values: Floats, output: int, scale: Floats, lines: Floats
) -> None:
    """A line per weight: the derivative of one output, times `scale`."""
    top = np.zeros((net.sizes[-1], len(scale)))
    copy(scale, top[output])
    deltas, first, at = backward(net, w, values, top), 0, 0
    for l in range(len(net.activations)):
        above = first + net.sizes[l] + 1
        for i in range(first, above):
            for j in range(above, above + net.sizes[l + 1]):
                for n in range(len(scale)):
                    lines[at, n] = values[i, n] * deltas[j, n]
                at += 1
        first = above


@kernel
def predict(net: Net, weights: Floats, x: Floats, out: Floats) -> None:
    """out (groups, rows, outputs) is the mean output of each group of `weights`."""
    for first in range(0, len(x), BLOCK):
        block = x[first : first + BLOCK].T.copy()
        for group in range(len(weights)):
            sums = np.zeros((out.shape[2], block.shape[1]))
            for member in range(weights.shape[1]):
                sums += forward(net, weights[group, member], block)[-len(sums) :]
            for o, n in np.ndindex(sums.shape):
                out[group, first + n, o] = sums[o, n] / weights.shape[1]
