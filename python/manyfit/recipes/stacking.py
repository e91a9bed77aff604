"""How much each kind of member counts, by out-of-fold residuals (stacking; Breiman 1996)."""

import numpy as np
from scipy.optimize import nnls

from manyfit.arrays import Bools, Floats

_EVENNESS = 3.0  # The pull towards equal shares is worth this many rows.
_CHANCE_GAIN = 2.0  # in twice the log-likelihood: what networks gain on a linear process by luck
_LEAST_SHARE = 0.02
_LONG_TABLE = 700  # rows


def stacking_weights(residuals: Floats, linear: Bools) -> Floats:
    """Shares that sum to 1, for `residuals` of shape (rows, kinds).

    They shrink towards the linear kinds' own, and equal those unless the networks gain more than
    chance would give.
    """
    fallback = linear / linear.sum()
    if not (residuals[:, linear] != 0).any(axis=0).all():  # no rows, or an exact fit
        return np.asarray(fallback)
    fallback[linear] = _stack(residuals[:, linear])
    # Stacking also rewards variety, which cancels the scatter of the few members per fold that a
    # long table can afford. The final averages have less to cancel, so lean to the leading kinds.
    shares = _stack(residuals) ** (1 + 2 * min(1, len(residuals) / _LONG_TABLE) ** 2)
    shares /= shares.sum()
    errors = np.maximum([np.sum((residuals @ s) ** 2) for s in (fallback, shares)], 1e-300)
    gain = len(residuals) * np.log(errors[0] / errors[1])
    trust = 1 - (_CHANCE_GAIN / gain) ** 2 if gain > _CHANCE_GAIN else 0
    shares = trust * shares + (1 - trust) * fallback
    shares[shares < _LEAST_SHARE] = 0
    return np.asarray(shares / shares.sum())


def _stack(residuals: Floats) -> Floats:
    """The w >= 0 with sum 1 that minimises |R w|^2 + c |w|^2.

    That is a multiple of the w >= 0 that minimises the same plus (sum w - 1)^2, which NNLS finds.
    """
    rows, kinds = residuals.shape
    unit = max(np.linalg.norm(residuals, axis=0).min(), 1e-12 * np.abs(residuals).max())
    pull = np.sqrt(_EVENNESS / rows) * np.eye(kinds)
    system = np.vstack([residuals / unit, pull, np.ones(kinds)])
    shares = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * kinds)[0]
    return np.asarray(shares / shares.sum())
