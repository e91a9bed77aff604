"""How much each kind of member counts, by out-of-fold residuals."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.optimize import nnls

from manyfit.arrays import Bools, Floats, Ints
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.runs import HeldOut
from manyfit.model.metrics import chance_of_gain, variance
from manyfit.model.noise import Noise

_SHARPNESS, _PLAIN = 0.6, 0.6
_START_ROWS = 30  # The pull towards the starting shares is worth this many rows.
_LEAST_SHARE, _FAIR_SHARE = 0.02, 0.08
_WORTHWHILE = 1.2  # times the error
_CLEARLY = 0.01  # A chance. It is small since the shares were chosen on the errors that test them.


class Tried(Protocol):
    def held_out(self, backend: Backend) -> HeldOut: ...
    def fitted(self, rows: Ints, backend: Backend) -> Floats: ...


class Stacking:
    """`schemes` has each kind on the folds of whole units. Where runs were only guessed, it then
    has each on folds of single rows. Rows that some kind has not yet predicted do not count."""

    def __init__(
        self,
        rows: Dataset,
        schemes: Sequence[Sequence[Tried]],
        extremes: Bools,
        plain: Bools,
        backend: Backend,
    ) -> None:
        kinds, unit = len(plain), rows.training_units()
        tried = [each for scheme in schemes for each in scheme]
        self._plain, self._unit, self._outputs = plain, unit, range(rows.y.shape[1])
        means, variances = np.stack([runs.held_out(backend) for runs in tried], axis=-1)
        self._means, self._variances = means[..., :kinds], variances[..., :kinds]
        # Replicates, and extremes that stand, show what happens at their settings, though no other
        # setting could predict it. So a kind must also fit them when it has seen them.
        shown = extremes | ((np.bincount(unit)[unit] > 1) & (rows.kind == "settings"))[:, None]
        fitted = np.full((*rows.y.shape, kinds), np.nan)
        if len(at := np.flatnonzero(shown.any(axis=1))):
            fitted[at] = np.stack([runs.fitted(at, backend) for runs in tried[:kinds]], axis=-1)
        fitted[~shown] = np.nan
        self._variance = variance(rows.y, rows.weight) * rows.weight.mean()
        self._on_units, self._on_rows, self._on_shown = (
            (rows.y[..., None] - each) * np.sqrt(rows.weight)[:, None, None]
            for each in (self._means, means[..., kinds:], fitted)
        )
        self._noise = np.column_stack([self._noise_sizes(rows, o) for o in self._outputs])

    def _noise_sizes(self, rows: Dataset, o: int) -> Floats:
        known, sizes = ~np.isnan(self._on_units[:, o]).any(axis=1), np.ones(len(rows.x))
        residuals, x = self._on_units[known, o], rows.x[known]
        shares = stacking_weights(residuals, sizes[known], self._plain, 0)
        predicted, units = self._means[known, o] @ shares, len(np.unique(self._unit[known]))
        sizes[known] = Noise.fit(x, predicted, residuals @ shares, units).size(x, predicted)
        return sizes

    def shares(self) -> Floats:
        """(kinds, outputs)"""
        every = np.ones(len(self._unit), bool)
        return np.column_stack([self._chosen(every, o) for o in self._outputs])

    def contenders(self) -> Bools:
        """The kinds that have a fair share in any output, on either kind of fold."""
        every = np.ones(len(self._unit), bool)
        return np.asarray(
            np.vstack([self._each(every, o) for o in self._outputs]).max(axis=0) > _FAIR_SHARE
        )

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
        about = np.tile(self._noise[own, o], 2), self._plain, self._variance[o]
        return [
            stacking_weights(np.vstack([residuals[own, o], self._on_shown[own, o]]), *about)
            for residuals in (self._on_units, self._on_rows)
            if residuals.size
        ]

    def _chosen(self, own: Bools, o: int) -> Floats:
        shares, *within = self._each(own, o)
        if not within:
            return shares
        # A guess should cost nothing inside the known runs, unless new runs clearly gain by it.
        own = own & ~np.isnan(self._on_units[:, o]).any(axis=1)
        errors = _WORTHWHILE * self._on_units[own, o] @ shares, self._on_units[own, o] @ within[0]
        chance = chance_of_gain(*errors, np.unique(self._unit[own], return_inverse=True)[1])
        return shares if chance < _CLEARLY else within[0]


def stacking_weights(residuals: Floats, noise: Floats, plain: Bools, variance: float) -> Floats:
    """Shares that sum to 1, for `residuals` of shape (rows, kinds) of a target with this variance.

    Few rows cannot tell close kinds apart, and their average beats the winner. So each kind starts
    from a power of its error, which grows with the rows. That error is relative to each row's
    `noise`, or a few large values would choose for all. A `plain` kind gains by as much as it is
    precise: a line or a quadratic seldom fits closely by chance, and if it is the truth, nothing
    else comes near it between the rows or beyond them. Stacking (Breiman 1996) then moves the
    shares towards kinds whose errors cancel.
    """
    known = ~np.isnan(residuals).any(axis=1)
    residuals, noise = residuals[known], noise[known, None]
    if not residuals.any():  # no rows, or a constant target
        return np.asarray(np.arange(len(plain)) == 0, float)
    rows, largest = len(residuals), np.abs(residuals).max()
    errors = np.maximum(np.mean((residuals / largest) ** 2, axis=0), 1e-24)
    precision = np.maximum(variance / largest / largest / errors, 1)
    relative = np.maximum(np.mean((residuals / largest / noise) ** 2, axis=0), 1e-24)
    merit = _PLAIN * plain * np.log(precision) - _SHARPNESS * np.cbrt(rows) * np.log(relative)
    start = np.exp(merit - merit.max())
    # The w >= 0 with sum 1 that minimises |R w|^2 + c sum(w^2 / start) is a multiple of the w >= 0
    # that minimises the same plus (sum w - 1)^2, which NNLS finds.
    pull = np.diag(np.sqrt(_START_ROWS / rows / (start / start.sum() + 1e-12)))
    system = np.vstack(
        [residuals / largest / np.sqrt(rows * errors.min()), pull, np.ones(len(pull))]
    )
    shares = nnls(system, np.arange(len(system)) == len(system) - 1, maxiter=100 * len(pull))[0]
    shares[shares < _LEAST_SHARE * shares.sum()] = 0
    return np.asarray(shares / shares.sum())
