"""From the kinds' held-out residuals for one output to their shares."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from manyfit.arrays import Floats

_SHARPNESS = 0.6
_START_ROWS = 10  # The pull towards the starting shares is worth this many rows.
_CANCELLED = 0.7  # of the scatter of a fold's few networks, by the larger final average
_LEAST_SHARE = 0.02


class Residuals(NamedTuple):
    values: Floats  # (rows, kinds)
    scatter: Floats  # (rows, kinds): the variance that each owes to its networks' random starts
    noise: Floats  # (rows, 1): the size of each row's noise, up to a factor


def stacking_weights(residuals: Residuals, plainness: Floats, variance: float) -> Floats:
    """Shares that sum to 1, for a target of this variance.

    Few rows cannot tell close kinds apart, and their average beats the winner. So each kind starts
    from a power of its error, which grows with the rows. That error is relative to each row's
    noise, or a few large values would choose for all. A plain kind also gains its precision to the
    power of its `plainness`: a line or a quadratic seldom fits closely by chance, and if it is the
    truth, nothing else comes near it between the rows or beyond them. Stacking (Breiman 1996) then
    moves the shares towards kinds whose errors cancel.
    """
    known = ~np.isnan(residuals.values).any(axis=1)
    values, scatter, noise = (each[known] for each in residuals)
    if not values.any():  # no rows, or a constant target
        return np.asarray(np.arange(len(plainness)) == 0, float)
    (rows, kinds), size = values.shape, np.abs(values).max()
    values, scatter, variance = values / size, scatter / size / size, variance / size / size
    errors = np.mean(values**2, axis=0) + 1e-24
    cancelled = _CANCELLED * np.minimum(scatter.mean(axis=0), errors)
    relative = (np.mean((values / noise) ** 2, axis=0) + 1e-24) * (1 - cancelled / errors)
    merit = plainness * np.log(np.maximum(variance / errors, 1))
    merit -= _SHARPNESS * np.cbrt(rows) * np.log(relative)
    # A quadratic that gains no more on a line than chance would can only go astray beyond the data.
    plainest = plainness == plainness.max()
    merit[
        (plainness > 0) & ~plainest & (errors * (1 + 2 / rows) > errors[plainest].min())
    ] = -np.inf
    start = np.exp(merit - merit.max())
    # The w >= 0 with sum 1 that minimises w'Cw + c sum(w^2 / start) is a multiple of the w >= 0
    # that minimises the same plus (sum w - 1)^2, which NNLS finds.
    sizes, axes = np.linalg.eigh((values.T @ values / rows - np.diag(cancelled)) / errors.min())
    pull = np.diag(np.sqrt(_START_ROWS / rows / (start / start.sum() + 1e-24)))
    system = np.vstack([(axes * np.sqrt(np.maximum(sizes, 0))).T, pull, np.ones(kinds)])
    shares = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * kinds)[0]
    shares[shares < _LEAST_SHARE * shares.sum()] = 0
    return np.asarray(shares / shares.sum())
