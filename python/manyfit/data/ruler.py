"""A scale on which each input's values lie about evenly, for drawing, searching and sampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.columns import Column

_CROWDED = 0.03  # of its range: a column with half its values there spans decades
_STRAY = 50.0
_NEARBY = 3.0  # on the ruler, about a decade


class Ruler(NamedTuple):
    """It is asinh((x - low) / knee) for a column that spans decades, such as a dose, which is like
    a log with its median in the middle. For the others it is x itself, and their knee is 0."""

    low: Floats
    knee: Floats

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Ruler:
        ends = [(c.low or 0, c.fill or 0, c.high or 0) for c in columns]
        return cls.through(*np.reshape(ends, (-1, 3)).astype(float).T)

    @classmethod
    def through(cls, low: Floats, median: Floats, high: Floats) -> Ruler:
        share = (median - low) / np.where(high > low, high - low, np.inf)
        knee = np.where(share < _CROWDED, 2 * share * (median - low), 0)
        # With the least value as its knee it is the log, but one stray value must not stretch it.
        return cls(low, np.where(low > 0, np.clip(low, knee / _STRAY, knee), knee))

    def take(self, columns: int | list[int] | Ints | Bools) -> Ruler:
        return Ruler(self.low[columns], self.knee[columns])

    def even(self, x: Floats) -> Floats:
        if not self.knee.any():
            return x
        return np.where(self.knee > 0, np.arcsinh((x - self.low) / self._unit), x)

    def raw(self, t: Floats) -> Floats:
        is_bent = self.knee > 0
        return np.where(is_bent, self.low + self.knee * np.sinh(np.clip(t, -99, 99)), t)

    def stretch(self, x: Floats) -> Floats:
        """The slope of `raw` at these raw values."""
        return np.where(self.knee > 0, np.hypot(x - self.low, self.knee), 1)

    def span_at(self, x: Floats, span: Floats) -> Floats:
        """What stands in for each column's span near x: in its lowest decades, far less."""
        return np.where(self.knee > 0, np.minimum(span, _NEARBY * self.stretch(x)), span)

    def between(self, low: Floats | float, high: Floats | float, shares: Floats) -> Floats:
        """With the ends themselves at 0 and at 1."""
        start, end = self.even(np.asarray(low)), self.even(np.asarray(high))
        found = self.raw(start + shares * (end - start))
        return np.where(shares == 0, low, np.where(shares == 1, high, found))

    @property
    def _unit(self) -> Floats:
        return np.where(self.knee > 0, self.knee, 1)
