"""The damped step, from an equation per weight or, if those are fewer, per residual.

cpp/solve/primal.hpp and dual.hpp have the formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import TRAIN, Floats, Ints
from manyfit.backends.jit.linalg import add_dots, dot, kernel, quadratics, solve, zeros
from manyfit.backends.jit.loop import simulate
from manyfit.backends.jit.monitor import Run
from manyfit.backends.jit.network import BLOCK, fill_jacobian
from manyfit.backends.jit.rows import evaluate


class System(NamedTuple):
    """It has either the curvature, or the Jacobian and the residuals."""

    gradient: Floats  # J'e
    curvature: Floats  # J'J
    jacobian: Floats  # (residuals, weights)
    residuals: Floats


@kernel
def linearise(run: Run, w: Floats, precision: Floats) -> System:
    """Output o's rows weigh precision[o] times more."""
    net, rows, cancel = run.net, run.split[TRAIN], run.cancel
    size, outputs, count, width = len(w), len(precision), len(rows.places), rows.blocks.shape[2]
    kept = count * outputs if count * outputs < size and not len(run.allowed) + net.lags else 0
    side = 0 if kept else size + 1
    jacobian, kept_residuals = np.empty((kept, size)), np.empty(kept)
    lines, sums, gradient = (
        zeros(size + 1, min(width, BLOCK)),
        np.zeros((side, side)),
        np.zeros(size),
    )
    if net.lags:
        simulate(net, w, rows.blocks[0], precision, sums)
    for b in range(0 if net.lags else len(rows.blocks)):
        if cancel[0]:
            break
        values, residuals = evaluate(net, w, rows.blocks[b])
        for o in range(outputs):
            scale = math.sqrt(precision[o])
            fill_jacobian(net, w, values, o, scale * rows.blocks[b, o - outputs], lines)
            for n in range(width):  # With e as the last line, the sums end in J'e.
                lines[size, n] = scale * residuals[o, n]
            if not kept:
                add_dots(lines, lines, sums, True)
                continue
            for n in range(min(width, count - b * width)):
                at = o * count + b * width + n
                kept_residuals[at] = lines[size, n]
                for i in range(size):
                    jacobian[at, i] = lines[i, n]
    if kept:
        return System(_transposed_times(jacobian, kept_residuals), sums, jacobian, kept_residuals)
    for i in range(size):
        gradient[i] = sums[i, size]
    return System(gradient, sums, jacobian, kept_residuals)


@kernel
def _transposed_times(jacobian: Floats, v: Floats) -> Floats:
    found = np.zeros(jacobian.shape[1])
    for n in range(len(v)):
        for i in range(len(found)):
            found[i] += v[n] * jacobian[n, i]
    return found


@kernel
def _outer(jacobian: Floats, share: Floats) -> Floats:
    """J diag(share) J'"""
    side, root = len(jacobian), np.sqrt(share)
    lines, found = zeros(side, -(-len(share) // 8) * 8), np.zeros((side, side))
    for n in range(len(jacobian)):
        for i in range(len(share)):
            lines[n, i] = jacobian[n, i] * root[i]
    add_dots(lines, lines, found, True)
    return found


@kernel
def step(s: System, w: Floats, decay: Floats, mu: float, cancel: Ints) -> Floats:
    """The weights to try."""
    if not len(s.residuals):
        return w + solve(s.curvature, decay + mu, s.gradient - decay * w, cancel)
    share, right = mu / (decay + mu), s.residuals.copy()
    pull = w - share * w
    for n in range(len(right)):
        right[n] += dot(s.jacobian[n], pull)
    z = solve(_outer(s.jacobian, share), np.full(len(right), mu), right, cancel)
    return share * (w + _transposed_times(s.jacobian, z))


@kernel
def determined(s: System, decay: Floats, cancel: Ints) -> tuple[Floats, float]:
    """How far the data determine each weight, and log det(J'J + decay) - log det(decay)."""
    if not len(s.residuals):
        variance, log_determinant = quadratics(s.curvature, decay, np.eye(len(decay)), cancel)
        return 1 - decay * variance, log_determinant - np.log(decay).sum()
    matrix, ridge = _outer(s.jacobian, 1 / decay), np.full(len(s.residuals), 1.0)
    found, log_determinant = quadratics(matrix, ridge, s.jacobian, cancel)
    return found / decay, log_determinant
