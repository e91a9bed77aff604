"""How much each kind of member counts, by out-of-fold residuals (stacking; Breiman 1996)."""

import numpy as np
from scipy.optimize import nnls

from manyfit.arrays import Bools, Floats
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.runs import HeldOut, Runs
from manyfit.model.metrics import chance_of_gain

_EVENNESS = 3.0  # The pull towards equal shares is worth this many rows.
_CHANCE_GAIN = 2.0  # in twice the log-likelihood: what networks gain on a linear process by luck
_LEAST_SHARE = 0.02
_LONG_TABLE = 700  # rows
_CLEARLY = 0.01  # A chance. It is small since the shares were chosen on the errors that test them.


class Stacking:
    """`tried` has each kind on the folds of whole units. Where runs were only guessed, it then has
    each on folds of single rows. Rows that some kind has not yet predicted do not count."""

    def __init__(
        self, rows: Dataset, tried: list[Runs], extremes: Bools, linear: Bools, backend: Backend
    ) -> None:
        kinds, unit = len(linear), rows.training_units()
        self._linear, self._unit, self._outputs = linear, unit, range(rows.y.shape[1])
        means, variances = np.stack([runs.held_out(backend) for runs in tried], axis=-1)
        self._means, self._variances = means[..., :kinds], variances[..., :kinds]
        # Replicates, and extremes that stand, show what happens at their settings, though no other
        # setting could predict it. So a kind must also fit them when it has seen them.
        shown = extremes | ((np.bincount(unit)[unit] > 1) & (rows.kind == "settings"))[:, None]
        fitted = np.full((*rows.y.shape, kinds), np.nan)
        if len(at := np.flatnonzero(shown.any(axis=1))):
            fitted[at] = np.stack([runs.fitted(at, backend) for runs in tried[:kinds]], axis=-1)
        fitted[~shown] = np.nan
        self._on_units, self._on_rows, self._on_shown = (
            (rows.y[..., None] - each) * np.sqrt(rows.weight)[:, None, None]
            for each in (self._means, means[..., kinds:], fitted)
        )

    def shares(self) -> Floats:
        """(kinds, outputs)"""
        every = np.ones(len(self._unit), bool)
        return np.column_stack([self._chosen(every, o) for o in self._outputs])

    def contenders(self) -> Bools:
        """The kinds that have a share in any output, on either kind of fold."""
        every = np.ones(len(self._unit), bool)
        return np.asarray(np.vstack([self._each(every, o) for o in self._outputs]).any(axis=0))

    def held_out(self, folds: Folds) -> HeldOut:
        """Each fold is blended by shares chosen without it, or they would flatter the estimate."""

        def blended(held: Bools, o: int) -> tuple[Floats, Floats]:
            own, each = self._chosen(~held, o), self._means[held, o]
            mean = each @ own
            return mean, (self._variances[held, o] + (each - mean[:, None]) ** 2) @ own

        def of_fold(_: int, held: Bools) -> Floats:
            return np.stack([blended(held, o) for o in self._outputs], -1)

        return HeldOut(*folds.predict(of_fold, 2, len(self._outputs)))

    def _each(self, own: Bools, o: int) -> list[Floats]:
        return [
            stacking_weights(np.vstack([residuals[own, o], self._on_shown[own, o]]), self._linear)
            for residuals in (self._on_units, self._on_rows)
            if residuals.size
        ]

    def _chosen(self, own: Bools, o: int) -> Floats:
        shares, *within = self._each(own, o)
        if not within:
            return shares
        # A guess should cost nothing inside the known runs, unless new runs clearly gain by it.
        own = own & ~np.isnan(self._on_units[:, o]).any(axis=1)
        errors = self._on_units[own, o] @ shares, self._on_units[own, o] @ within[0]
        chance = chance_of_gain(*errors, np.unique(self._unit[own], return_inverse=True)[1])
        return shares if chance < _CLEARLY else within[0]


def stacking_weights(residuals: Floats, linear: Bools) -> Floats:
    """Shares that sum to 1, for `residuals` of shape (rows, kinds).

    They shrink towards the linear kinds' own, and equal those unless the networks gain more than
    chance would give.
    """
    residuals, fallback = residuals[~np.isnan(residuals).any(axis=1)], linear / linear.sum()
    if not (residuals[:, linear] != 0).any(axis=0).all():  # no rows, or an exact fit
        return np.asarray(fallback)
    fallback[linear] = _stack(residuals[:, linear])
    # Stacking also rewards variety, which cancels the scatter of the few members per fold that a
    # long table can afford. The final averages have less to cancel, so lean to the leading kinds.
    shares = _stack(residuals) ** (1 + 2 * min(1, len(residuals) / _LONG_TABLE) ** 2)
    shares /= shares.sum()
    errors = np.maximum([np.sum((residuals @ s) ** 2) for s in (fallback, shares)], 1e-300)
    gain = len(residuals) * np.log(errors[0] / errors[1])
    # As in James–Stein shrinkage, the part of a gain that chance explains is taken back.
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
