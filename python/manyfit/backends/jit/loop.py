"""Closed loops, as in cpp/net/loop.hpp, cpp/net/follow.hpp and cpp/solve/simulator.hpp."""

import math

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends.batch import Course
from manyfit.backends.jit.linalg import add_dots, copy, inner, kernel, zeros
from manyfit.backends.jit.network import BLOCK, Net, tanh


@inner
def step(w: Floats, x: Floats, units: Floats, y: Floats) -> None:
    """x ends in a 1."""
    hidden, outputs = len(units), len(y)
    last = len(x) * hidden
    units.fill(0)
    y.fill(0)
    for i in range(len(x)):
        for j in range(hidden):
            units[j] += x[i] * w[i * hidden + j]
        for o in range(outputs):
            y[o] += x[i] * w[last + (hidden + i) * outputs + o]
    for j in range(hidden):
        units[j] = tanh(units[j])
        for o in range(outputs):
            y[o] += units[j] * w[last + j * outputs + o]


@inner
def _differentiate(
    w: Floats, x: Floats, units: Floats, o: int, past: Floats, line: Floats, outputs: int
) -> None:
    """An output's row of the Jacobian, given those of the fed inputs."""
    hidden, last = len(units), len(x) * len(units)
    line.fill(0)
    for j in range(hidden):
        line[last + j * outputs + o] = units[j]
    for i in range(len(x)):
        line[last + (hidden + i) * outputs + o] += x[i]
        slope = w[last + (hidden + i) * outputs + o]
        for j in range(hidden):
            delta = w[last + j * outputs + o] * (1 - units[j] ** 2)
            line[i * hidden + j] += x[i] * delta
            slope += w[i * hidden + j] * delta
        for n in range(len(line) * (i < len(past))):
            line[n] += slope * past[i, n]


@kernel
def simulate(net: Net, w: Floats, table: Floats, precision: Floats, sums: Floats) -> Floats:
    """The squared errors per output. Unless `sums` is empty, it gains [J e]'[J e].

    `table` has lines for the inputs, the targets, the roots of their weights, and the restarts.
    """
    outputs, size = len(precision), len(w) * (len(sums) > 0)
    inputs, fed = len(table) - 2 * outputs - 1, net.lags * outputs
    hidden = net.sizes[1] * (len(net.sizes) > 2)
    x, units, y, sse = np.ones(inputs + 1), np.zeros(hidden), np.zeros(outputs), np.zeros(outputs)
    past, rows = np.zeros((fed, size)), np.zeros((outputs, size))
    lines, used = zeros(size + 1, BLOCK), 0
    for t in range(table.shape[1]):
        restarts = table[-1, t] > 0
        for i in range(0 if restarts else fed, inputs):
            x[i] = table[i, t]
        if restarts:
            past.fill(0)
        step(w, x, units, y)
        for o in range(outputs):
            root, error = table[inputs + outputs + o, t], table[inputs + o, t] - y[o]
            sse[o] += (root * error) ** 2
            if size:
                _differentiate(w, x, units, o, past, rows[o], outputs)
                root *= math.sqrt(precision[o])
                for i in range(size):
                    lines[i, used] = root * rows[o, i]
                lines[size, used], used = root * error, used + 1
            if used == BLOCK:
                add_dots(lines, lines, sums, True)
                used = 0
                lines.fill(0)
        for k in range(fed - 1, -1, -1):
            x[k] = x[k - outputs] if k >= outputs else y[k]
            copy(past[k - outputs] if k >= outputs else rows[k], past[k])
    if used:
        add_dots(lines, lines, sums, True)
    return sse


@kernel
def follow(course: Course, w: Floats, out: Floats) -> None:
    for record in range(len(course.first) - 1):
        first, end = course.first[record], course.first[record + 1]
        _follow(course, w, course.u[first:end], course.y[first:end], out[first:end])


@kernel
def _follow(course: Course, w: Floats, u: Floats, y: Floats, out: Floats) -> None:
    lags, outputs, rule = course.lags, y.shape[1], course.rule
    zero = lags + course.warm_up  # the place of the first row's state
    states, offset = np.empty((zero + len(y), outputs)), np.zeros(outputs)
    first, count, streak = np.zeros(outputs, np.int64), np.zeros(outputs), np.zeros(outputs)
    x, units = np.ones(course.sizes[0] + 1), np.zeros(course.sizes[1] * (len(course.sizes) > 2))
    for k in range(lags + 1):
        copy(rule[0], states[k])
    for t in range(-course.warm_up, len(y)):
        known, again = t - course.delay, max(t, 1 - course.warm_up)
        for o in range(outputs * (known >= 0)):
            offset[o] *= rule[6, o]
            if math.isnan(y[known, o]):
                streak[o] = 0
                continue
            if not count[o]:
                first[o], streak[o] = known, lags
            count[o], streak[o] = count[o] + 1, streak[o] + 1
            is_dense = streak[o] > lags
            starts = is_dense and count[o] <= lags
            trust = 0.0 if starts else rule[4 if is_dense else 5, o]
            offset[o] += trust * (y[known, o] - offset[o] - states[zero + known, o])
            gain = 1.0 if starts else rule[3, o] * is_dense
            for s in range(known, known - lags * (gain > 0), -1):
                error = y[max(s, first[o]), o] - offset[o] - states[zero + s, o]
                states[zero + s, o] += gain * error
                again = known + 1
        for s in range(again, t + 1):
            _advance(course, w, u, s, states[: zero + s + 1], x, units)
        for o in range(outputs * (t >= 0)):
            out[t, o] = states[zero + t, o] + rule[6, o] ** course.delay * offset[o]


@inner
def _advance(
    course: Course, w: Floats, u: Floats, t: int, states: Floats, x: Floats, units: Floats
) -> None:
    """Computes the last of `states`, which is row t's."""
    outputs, inputs = states.shape[1], u.shape[1]
    fed, now = course.lags * outputs, states[-1]
    for i in range(fed):
        x[i] = states[-2 - i // outputs, i % outputs]
    for i in range(len(x) - 1 - fed):
        x[-2 - i] = u[max(t - i // inputs, 0), -1 - i % inputs]
    step(w, x, units, now)
    for o in range(outputs):
        now[o] = min(max(now[o], course.rule[1, o]), course.rule[2, o])
