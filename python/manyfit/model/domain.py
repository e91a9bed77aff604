"""Where there are data."""

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.streams import sample_rows
from manyfit.model.neighbours import Neighbours

# The edge is the smaller of these multiples of quantiles of the training rows' own distances to a
# neighbour. The second keeps a few lone rows from making every empty corner look near.
_QUANTILES, _MULTIPLES = (0.95, 0.85), (1.25, 2.0)
_MARGIN = 0.05  # of a column's range, beyond its ends
_MOST_PROBES = 2000


class Domain:
    """A row is outside if it is past a column's range, or farther from every training row than
    training rows are from each other. Distances are Mahalanobis distances, so that breaking a
    correlation between inputs counts as far.
    """

    def __init__(self, x: Floats, group: Ints | None = None) -> None:
        rows, inputs = x.shape
        self.low, self.high = x.min(axis=0), x.max(axis=0)
        span = self.high - self.low
        # The next row of the same process passes an end by about one gap between rows.
        self._margin = span * (_MARGIN + 1 / rows) + 1e-12 * np.abs(self.low)
        self._unit = np.where(span > 0, span, np.inf)
        centred = (x - x.mean(axis=0)) / self._unit
        deviation = np.where(span > 0, centred.std(axis=0), 1)
        _, singular, axes = np.linalg.svd(centred / deviation, full_matrices=rows < inputs)
        variances = np.pad(singular**2 / rows, (0, inputs - len(singular)))
        # Few rows understate the smallest variances.
        floor = max(1e-3, 2 * (inputs / rows) ** 2)
        self._whiten = axes.T / deviation[:, None] / np.sqrt(variances + floor)
        self._points = self._place(x)
        self._neighbours = Neighbours(self._points)
        self.radius = self._edge(group)

    def outside(self, x: Floats) -> Bools:
        return self.remoteness(x) > 1

    def remoteness(self, x: Floats) -> Floats:
        """The distance to the data, in units where 1 is the edge."""
        x = np.where(np.isnan(x), 1e150, x)  # A row that cannot be placed is outside.
        past = np.maximum(self.low - x, x - self.high) / np.maximum(self._margin, 1e-150)
        nearest = self._neighbours.nearest(self._place(x)) / max(self.radius, 1e-9)
        return np.asarray(np.maximum(past.max(axis=1), nearest))

    def nearest(self, x: Floats, count: int) -> Ints:
        """The closest training rows to one row, closest first."""
        return self._neighbours.closest(self._place(x), count)

    def _place(self, x: Floats) -> Floats:
        return np.asarray(np.clip((x - self.low) / self._unit, -1e9, 1e9) @ self._whiten)

    def _edge(self, group: Ints | None) -> float:
        """Replicates, and rows of one group, are no independent neighbours."""
        if group is not None and group.min() < group.max():
            fold = np.unique(group, return_inverse=True)[1] % 10
            pairs = [(self._points[fold == k], self._points[fold != k]) for k in np.unique(fold)]
            parts = [Neighbours(rest).nearest(_some(own, len(pairs))) for own, rest in pairs]
            distances = np.concatenate(parts)
        else:
            distinct = np.unique(self._points, axis=0)
            if len(distinct) == 1:
                return 0.0
            distances = Neighbours(distinct).nearest(_some(distinct), 2)
        return float((np.quantile(distances, _QUANTILES) * _MULTIPLES).min())


def _some(points: Floats, parts: int = 1) -> Floats:
    return points[sample_rows(len(points), _MOST_PROBES // parts)]
