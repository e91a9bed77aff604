"""How much each kind of member counts, by out-of-fold residuals (stacking; Breiman 1996)."""

import numpy as np
from scipy.optimize import nnls

from manyfit.arrays import Bools, Floats

_EVENNESS = 3.0  # The pull towards equal shares is worth this many rows.
_CHANCE_GAIN = 2.0  # in twice the log-likelihood: what networks gain on a linear process by luck
_LEAST_SHARE = 0.02


def choose_shares(residuals: Floats, scatter: Floats, linear: Bools) -> Floats:
    """Shares that sum to 1, for `residuals` of shape (rows, kinds).

    `scatter` is the part of each squared residual that a larger average of that kind would remove.
    They shrink towards the linear kinds' own, and equal those unless the networks gain more than
    chance would give.
    """
    fallback = linear / linear.sum()
    if not (residuals[:, linear] != 0).any(axis=0).all():  # no rows, or an exact fit
        return np.asarray(fallback)
    fallback[linear] = _stack(residuals[:, linear], scatter[:, linear])
    shares = _stack(residuals, scatter)
    errors = np.maximum([np.sum((residuals @ s) ** 2) for s in (fallback, shares)], 1e-300)
    gain = len(residuals) * np.log(errors[0] / errors[1])
    trust = 1 - (_CHANCE_GAIN / gain) ** 2 if gain > _CHANCE_GAIN else 0
    shares = trust * shares + (1 - trust) * fallback
    shares[shares < _LEAST_SHARE] = 0
    return np.asarray(shares / shares.sum())


def _stack(residuals: Floats, scatter: Floats) -> Floats:
    """The w >= 0 with sum 1 that minimises w'Gw, where G is R'R less the scatter, plus the pull.

    That is a multiple of the w >= 0 that minimises w'Gw + (sum w - 1)^2, which NNLS finds.
    """
    rows, kinds = residuals.shape
    gram = residuals.T @ residuals
    unit = max(gram.diagonal().min(), 1e-12 * gram.max())
    values, vectors = np.linalg.eigh((gram - np.diag(scatter.sum(axis=0))) / unit)
    root = np.sqrt(np.maximum(values, 0) + _EVENNESS / rows)[:, None] * vectors.T
    system = np.vstack([root, np.ones(kinds)])
    shares = nnls(system, np.arange(kinds + 1) == kinds, maxiter=100 * kinds)[0]
    return np.asarray(shares / shares.sum())
