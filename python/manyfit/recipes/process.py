"""A radial-basis network for one output: a Gaussian process's mean, with a length per input.

The covariance of standardised targets is 1 + v / (1 + sum_i r_i (x_i - x'_i)^2), plus the noise.
The logs of the relevances r, of v and of the noise are tuned by the evidence.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.linalg.lapack import dpotri
from scipy.spatial import KDTree
from scipy.special import ndtri

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.streams import Purpose, uniforms

# The prior of those logs is normal. The relevances vary together, and each by itself.
_RELEVANCE, _VARIANCE, _NOISE, _PRIOR_SPREAD = 0.05, 6.0, 0.05, 2.5
_JITTER = 1e-8  # of v: the least noise, which keeps the covariance positive in rounding
_MOST_STEPS, _LEAST_GAIN = 12, 0.05
_BLOCK = 200  # rows
_TUNINGS = 3
_CENTRES_BEYOND_ROWS, _NEIGHBOURS, _BLUR = 60, 4, 0.1
_STEP_BLUR, _MOST_GIVEN_AWAY = 0.7, 0.02


def closeness(a: Floats, b: Floats) -> Floats:
    """1 / (1 + the squared distance) between each row of a and each of b."""
    left = np.column_stack([-2 * a, 1 + (a * a).sum(axis=1), np.ones(len(a))])
    sums = left @ np.column_stack([b, np.ones(len(b)), (b * b).sum(axis=1)]).T
    return np.asarray(np.reciprocal(sums, out=sums))


@dataclass(frozen=True, eq=False)
class Process:
    """Rows to fit."""

    x: Floats  # standardised
    y: Floats  # likewise
    weight: Floats  # mean 1. Only `without_folds` takes rows of weight 0, and predicts them.

    def take(self, rows: Bools | Ints) -> Process:
        return Process(self.x[rows], self.y[rows], self.weight[rows])

    def root(self, near: Floats, logs: Floats) -> Floats:
        """The Cholesky factor of the covariance. It overwrites `near`, the rows' `closeness`."""
        variance, noise = np.exp(logs[-2:])
        covariance = np.multiply(near, variance, out=near)
        covariance += 1
        covariance.flat[:: len(near) + 1] += noise / self.weight + _JITTER * variance
        return np.linalg.cholesky(covariance)

    def solve(self, near: Floats, logs: Floats, y: Floats) -> Floats:
        return np.asarray(cho_solve((self.root(near, logs).T, False), y, check_finite=False))

    def evidence(self, logs: Floats) -> tuple[float, Floats, Floats]:
        """Minus its log, the gradient, and the average information as the curvature (Gilmour,
        Thompson and Cullis 1995), which needs no product of two covariances."""
        z, (variance, noise) = self.x * np.exp(logs[:-2] / 2), np.exp(logs[-2:])
        root = self.root((near := closeness(z, z)).copy(), logs)
        half = dpotri(root.T)[0]
        inverse = half + half.T
        inverse.flat[:: len(z) + 1] /= 2
        alpha, steep, inputs = inverse @ self.y, near * near, z.shape[1]
        # The covariance's slope by log r_i is -v near^2 (z_i - z'_i)^2, multiplied out.
        sums = steep @ (np.column_stack([z, z * z, np.ones(len(z))]) * alpha[:, None])
        moved = z * (z * sums[:, -1:] - 2 * sums[:, :inputs]) + sums[:, inputs:-1]
        moved = np.column_stack(
            [-variance * moved, variance * (near @ alpha), noise * alpha / self.weight]
        )
        steep *= inverse
        traces = -2 * variance * (z * (z * steep.sum(axis=1)[:, None] - steep @ z)).sum(axis=0)
        others = variance * np.vdot(inverse, near), noise * (inverse.diagonal() @ (1 / self.weight))
        cost = self.y @ alpha / 2 + np.log(root.diagonal()).sum()
        return cost, (np.append(traces, others) - alpha @ moved) / 2, moved.T @ inverse @ moved / 2

    def tuned(self, start: Floats | None = None) -> Floats:
        """The most probable logs, by Newton's method. A long table counts as independent blocks of
        neighbouring rows, so the cost grows only with the rows."""
        inputs = self.x.shape[1]
        prior = np.log(np.r_[np.full(inputs, _RELEVANCE / inputs), _VARIANCE, _NOISE])
        pull = np.eye(len(prior))
        pull[:inputs, :inputs] -= 1 / (inputs + 1)
        pull /= _PRIOR_SPREAD**2
        if len(self.y) < 2:
            return np.asarray(prior)
        blocks = [self]
        if len(self.y) > _BLOCK:
            order = KDTree(self.x).indices
            blocks = [self.take(rows) for rows in np.array_split(order, -(-len(order) // _BLOCK))]
        best, least, step = prior if start is None else start, np.inf, 0 * prior
        for _ in range(_MOST_STEPS):
            off = (logs := best + step) - prior
            parts = [(off @ pull @ off / 2, pull @ off, pull), *(b.evidence(logs) for b in blocks)]
            cost, gradient, curvature = map(sum, zip(*parts, strict=True))
            if not cost < least:
                step /= 3
                continue
            best, least, step = logs, cost, -np.linalg.solve(curvature, gradient)
            if -gradient @ step / 2 < _LEAST_GAIN * len(blocks):
                break
            step /= max(1, np.abs(step).max() / 2)
        return np.asarray(best)

    def without_folds(self, held: Bools) -> tuple[Floats, Floats]:
        """Each fold's prediction of all rows, (folds, rows), and the mean of their tunings.

        A tuning that had seen a fold would flatter it by 10% or more on a small table. One for each
        fold would be slow, so a few each leave several folds out.
        """
        found, tunings, trains = np.zeros(held.shape), [], ~held & (self.weight > 0)
        for folds in np.array_split(np.arange(len(held)), min(_TUNINGS, len(held))):
            tunings.append(logs := self.take(np.flatnonzero(trains[folds].all(axis=0))).tuned())
            z = self.x * np.exp(logs[:-2] / 2)
            for fold in folds:
                rest, own = self.take(trains[fold]), z[trains[fold]]
                mean = np.average(rest.y, weights=rest.weight)  # 0 would leak the fold
                alpha = rest.solve(closeness(own, own), logs, rest.y - mean)
                found[fold] = mean + alpha.sum() + np.exp(logs[-2]) * (closeness(z, own) @ alpha)
        return found, np.mean(tunings, axis=0)

    def layers(self, logs: Floats, seed: int) -> list[Floats]:
        """The blocks of a squaring, a reciprocal and a linear layer, fitted to all the rows."""
        scale, variance = np.exp(logs[:-2] / 2), np.exp(logs[-2])
        centres = _blurred(self.x, scale, seed) * scale
        # Least squares on features whose products are nearly the covariance (Nyström).
        near = closeness(centres, centres)
        near.flat[:: len(near) + 1] += _JITTER
        root = np.linalg.cholesky(near)
        near = closeness(self.x * scale, centres).T
        features = solve_triangular(root, near, lower=True, check_finite=False, overwrite_b=True)
        alpha = self.solve(features.T @ features, logs, self.y)
        heights = solve_triangular(root.T, variance * (features @ alpha), check_finite=False)
        # (z - c)^2 = (1 - c) / 2 (z + 1)^2 + (1 + c) / 2 (z - 1)^2 + c^2 - 1
        ones = np.ones(len(scale))
        squaring = np.vstack([np.tile(np.diag(scale), 2), np.r_[ones, -ones]])
        radial = np.vstack(
            [(1 - centres.T) / 2, (1 + centres.T) / 2, 1 + (centres**2 - 1).sum(axis=1)]
        )
        return [squaring, radial, np.append(heights, alpha.sum())[:, None]]


def _blurred(x: Floats, scale: Floats, seed: int) -> Floats:
    """Centres where the rows are, each about as far from its row as the row's neighbours. So they
    serve as well as the rows would, and an export does not give the rows away."""
    x = np.unique(x, axis=0)
    near = KDTree(z := x * scale).query(z, np.arange(min(_NEIGHBOURS + 1, len(x))) + 1)[1]
    count = len(x) + _CENTRES_BEYOND_ROWS
    # The draws also depend on the rows, or whoever knew the seed could take them off again.
    key = (seed + zlib.crc32(x.tobytes())) % 2**64
    draws = ndtri(
        uniforms(key, Purpose.CENTRES, range(count), 1 + near.shape[1] + x.shape[1]) + 1e-17
    )
    own = draws[:, 0].argsort() % len(x)
    towards = np.einsum("cn,cni->ci", draws[:, 1 : 1 + near.shape[1]], x[near[own]] - x[own, None])
    moves = towards / 3 + _BLUR * (each := draws[:, -x.shape[1] :])
    # Where every input comes in steps, rounding would take that blur off again.
    steps = np.array([np.median(np.diff(np.unique(v))) if np.ptp(v) else np.inf for v in x.T])
    if (np.abs(moves) < steps / 2).all(axis=1).mean() > _MOST_GIVEN_AWAY:
        moves += _STEP_BLUR * np.nan_to_num(steps, posinf=0) * each
    return np.asarray(x[own] + moves)
