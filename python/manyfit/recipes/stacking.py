"""How much each kind of member counts, by out-of-fold residuals."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.runs import HeldOut
from manyfit.model.metrics import chance_of_gain, variance
from manyfit.model.noise import Noise
from manyfit.recipes.shares import Residuals, stacking_weights

_FAIR_SHARE = 0.08
_WORTHWHILE = 1.2  # times the error
_CLEARLY = 0.01  # A chance. It is small since the shares were chosen on the errors that test them.


class Tried(Protocol):
    @property
    def per_fold(self) -> int: ...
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
        plainness: Floats,
        backend: Backend,
    ) -> None:
        unit, root = rows.training_units(), np.sqrt(rows.weight)[:, None, None]
        self._plainness, self._unit, self._outputs = plainness, unit, range(rows.y.shape[1])
        self._variance = variance(rows.y, rows.weight) * rows.weight.mean()
        # Each is (schemes, rows, outputs, kinds).
        means, variances = np.stack(
            [np.stack([each.held_out(backend) for each in scheme], axis=-1) for scheme in schemes],
            axis=1,
        )
        self._means, self._variances = means[0], variances[0]
        self._residuals = (rows.y[..., None] - means) * root
        self._scatter = variances * root**2 / [max(each.per_fold - 1, 1) for each in schemes[0]]
        # Replicates, and extremes that stand, show what happens at their settings, though no other
        # setting could predict it. So a kind must also fit them when it has seen them.
        shown = extremes | ((np.bincount(unit)[unit] > 1) & (rows.kind == "settings"))[:, None]
        fitted = np.full(means[0].shape, np.nan)
        if len(at := np.flatnonzero(shown.any(axis=1))):
            fitted[at] = np.stack([each.fitted(at, backend) for each in schemes[0]], axis=-1)
        fitted[~shown] = np.nan
        self._on_shown = (rows.y[..., None] - fitted) * root
        self._noise = np.ones(rows.y.shape)
        for o in self._outputs:
            known = ~np.isnan(self._residuals[0, :, o]).any(axis=1)
            shares, x = self._weights(0, known, o), rows.x[known]
            predicted, errors = means[0, known, o] @ shares, self._residuals[0, known, o] @ shares
            noise = Noise.fit(x, predicted, errors, len(np.unique(unit[known])))
            self._noise[known, o] = noise.size(x, predicted)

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

    def _weights(self, scheme: int, own: Bools, o: int) -> Floats:
        scatter = self._scatter[scheme, own, o]
        residuals = Residuals(
            np.vstack([self._residuals[scheme, own, o], self._on_shown[own, o]]),
            np.nan_to_num(np.vstack([scatter, 0 * scatter])),
            np.tile(self._noise[own, o], 2)[:, None],
        )
        return stacking_weights(residuals, self._plainness, self._variance[o])

    def _each(self, own: Bools, o: int) -> list[Floats]:
        return [self._weights(scheme, own, o) for scheme in range(len(self._residuals))]

    def _chosen(self, own: Bools, o: int) -> Floats:
        shares, *within = self._each(own, o)
        if not within:
            return shares
        # A guess should cost nothing inside the known runs, unless new runs clearly gain more by
        # it. To learn each run's offset by heart is no skill, so offsets are no part of that cost.
        on_units, on_rows = self._residuals[:, :, o]
        own = own & ~np.isnan(on_units + on_rows).any(axis=1)
        both, unit = (
            np.column_stack([shares, within[0]]),
            np.unique(self._unit[own], return_inverse=True)[1],
        )
        inside = pd.DataFrame(on_rows[own] @ both)
        sizes = np.linalg.norm(inside - inside.groupby(unit).transform("mean"), axis=0) + 1e-300
        errors, rival = (on_units[own] @ both).T
        chance = chance_of_gain(errors * max(sizes[0] / sizes[1], 1) * _WORTHWHILE, rival, unit)
        return shares if chance < _CLEARLY else within[0]
