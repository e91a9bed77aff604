"""Where there are data."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.ruler import Ruler
from manyfit.data.schema import Schema
from manyfit.data.streams import sample_rows
from manyfit.model.neighbours import Neighbours

# The edge is the smaller of these multiples of quantiles of the training rows' own distances to a
# neighbour. The second keeps a few lone rows from making every empty corner look near.
_QUANTILES, _MULTIPLES = (0.95, 0.85), (1.25, 2.0)
_MARGIN = 0.05  # of a column's range beyond its ends, and of the radius beyond the furthest row
_LEAST_EDGE = 0.2  # standard deviations. Among dense rows, a chance gap is no hole.
_MOST_PROBES = 2000
_HOLE, _FEWEST_VALUES = 0.25, 20  # of the ruler's length; fewer are the levels of a design


class Balls(NamedTuple):
    """A row is in one if (ruler.even(row) - centre)[columns] @ matrix is within 1 of a point."""

    ruler: Ruler
    centre: Floats
    columns: Ints
    matrix: Floats
    points: Floats


class Domain:
    """A row is outside if it is past a column's range, or breaks a relation, or is further from the
    centre than every training row, or further from each of them than they are from each other.

    Text inputs are judged one at a time with the numbers, so a level counts where it was tried, and
    new combinations of such levels are inside. `untried` names them. Where an input spans decades,
    a row must be near the others on its ruler too.
    """

    def __init__(self, schema: Schema, x: Floats, group: Ints | None = None) -> None:
        self._schema, self._x = schema, x
        self._low, self._high = x.min(axis=0), x.max(axis=0)
        span = self._high - self._low
        # The next row of the same process passes an end by about one gap between rows.
        reach = (_MARGIN + 1 / len(x)) * np.array([[-1], [1]]) + [[0], [1]]
        margin = np.abs(
            schema.ruler.between(self._low, self._high, reach) - [self._low, self._high]
        )
        # A quantity that was never negative does not become so, nor one in decades near 0.
        least = self._low * np.where(schema.ruler.knee > 0, 0.5, 1)
        margin[0] = np.where(self._low >= 0, np.minimum(margin[0], least + 1e-9 * span), margin[0])
        self._margin = np.maximum(margin + 1e-12 * np.abs(self._low), 1e-150)
        self.holes = [
            hole
            for f in np.flatnonzero(schema.ruler.knee).tolist()
            for hole in _holes(f, x[:, f], schema.ruler.take(f))
        ]
        graded = ((self._low < x) & (x < self._high)).any(axis=0)  # no flag, and not two-valued
        self._centre, self._per_deviation = x.mean(axis=0), np.zeros(len(span))
        if graded.sum() > 1:
            self._per_deviation[graded] = (
                1 / (x[:, graded] / span[graded]).std(axis=0) / span[graded]
            )
        self._radius = (1 + _MARGIN) * self._from_centre(x).max() or 1
        flags = list(schema.flags.values())
        numbers = np.arange(x.shape[1] - sum(map(len, flags)))
        rulers = [Ruler(self._low, 0 * span), *[schema.ruler] * bool(schema.ruler.knee.any())]
        parts = [np.r_[numbers, own] for own in flags] or [numbers]
        self._views = [_View(x, own, ruler) for ruler in rulers for own in parts]
        probes = np.unique(x, axis=0, return_index=True)[1] if group is None else np.arange(len(x))
        probes = probes[sample_rows(len(probes), _MOST_PROBES)]
        gaps = np.max([view.gaps(probes, group) for view in self._views], axis=0)
        self._edge = max(float((np.quantile(gaps, _QUANTILES) * _MULTIPLES).min()), _LEAST_EDGE)

    def outside(self, x: Floats) -> Bools:
        return np.asarray(
            np.hstack([self.remoteness(x, exact=False) > 1, self._schema.breaks_relations(x)]).any(
                axis=1
            )
        )

    def remoteness(self, x: Floats, exact: bool = True) -> Floats:
        """(rows, 3): past the ranges or in a hole, from the centre and from the nearest row. 1 is
        the edge. Unless it is `exact`, a figure under 1 may be too high."""
        x = np.where(np.isnan(x), 1e150, x)  # A row that cannot be placed is outside.
        past = np.maximum(
            (self._low - x) / self._margin[0], (x - self._high) / self._margin[1]
        ).max(axis=1)
        for f, low, high in self.holes:
            at = self._schema.ruler.take(f).even(np.r_[low, high, x[:, f]])
            past = np.maximum(past, 1 - 1e-9 + np.minimum(at[2:] - at[0], at[1] - at[2:]))
        nearest = np.max(
            [view.distance(x, self._edge * (not exact)) for view in self._views], axis=0
        )
        return np.column_stack([past, self._from_centre(x) / self._radius, nearest / self._edge])

    @property
    def ball(self) -> tuple[Floats, Floats]:
        """A row is outside if |(row - centre) * scale| is over 1."""
        return self._centre, self._per_deviation / self._radius

    @property
    def box(self) -> Floats:
        """(2, features): the ranges, with their margins."""
        return np.array([self._low - self._margin[0], self._high + self._margin[1]])

    @property
    def views(self) -> list[Balls]:
        """A row is outside if it is outside any of them."""
        return [view.balls(self._x, self._edge) for view in self._views]

    @property
    def untried_pairs(self) -> Ints:
        """(pairs, 2): the flags of levels of two inputs that no training row has together."""
        pairs = np.argwhere(np.triu(self._never_together))
        sources = np.array([column.source for column in self._schema.features])
        return np.asarray(pairs[sources[pairs[:, 0]] != sources[pairs[:, 1]]])

    @cached_property
    def _never_together(self) -> Floats:
        found = np.zeros((self._x.shape[1],) * 2)
        own = np.concatenate([np.zeros(0, int), *self._schema.flags.values()])
        found[np.ix_(own, own)] = self._x[:, own].T @ self._x[:, own] == 0
        return found

    def nearest(self, x: Floats, count: int) -> Ints:
        """The closest training rows to one row, closest first."""
        return _View(self._x, np.arange(len(x)), self._schema.ruler).closest(x, count)

    def untried(self, x: Floats) -> list[str]:
        """Per row, a pair of its levels that no training row has together, in words; or ""."""
        found = [""] * len(x)
        if len(self._schema.flags) > 1:
            names, held = self._schema.feature_names, np.nan_to_num(x)
            clashes = (held @ self._never_together) * held
            for row in np.flatnonzero(clashes.any(axis=1)):
                first = int(clashes[row].argmax())
                second = int((self._never_together[first] * held[row]).argmax())
                found[row] = f"{names[first]} was never tried with {names[second]}"
        return found

    def _from_centre(self, x: Floats) -> Floats:
        offsets = np.clip((x - self._centre) * self._per_deviation, -1e9, 1e9)
        return np.asarray(np.linalg.norm(offsets, axis=1))


def _holes(feature: int, values: Floats, ruler: Ruler) -> list[tuple[int, float, float]]:
    """The wide, empty stretches of an input that spans decades."""
    places = ruler.even(values := np.unique(values))
    wide = np.flatnonzero(np.diff(places) > _HOLE * np.ptp(places))
    return [(feature, values[k], values[k + 1]) for k in wide if len(values) >= _FEWEST_VALUES]


class _View:
    """Mahalanobis distances in some columns, so that breaking a correlation counts as far."""

    def __init__(self, x: Floats, columns: Ints, ruler: Ruler) -> None:
        own, self._columns, self._ruler = ruler.even(x)[:, columns], columns, ruler
        (rows, inputs), span = own.shape, np.ptp(own, axis=0)
        self._low, self._unit = own.min(axis=0), np.where(span > 0, span, np.inf)
        centred = (own - own.mean(axis=0)) / self._unit
        deviation = np.where(span > 0, centred.std(axis=0), 1)
        _, singular, axes = np.linalg.svd(centred / deviation, full_matrices=rows < inputs)
        variances = np.pad(singular**2 / rows, (0, inputs - len(singular)))
        # Few rows understate the smallest variances.
        floor = max(1e-3, 2 * (inputs / rows) ** 2)
        self._whiten = axes.T / deviation[:, None] / np.sqrt(variances + floor)
        self._points = self._place(x)
        self._distinct = Neighbours(self._points[np.unique(own, axis=0, return_index=True)[1]])

    def balls(self, x: Floats, radius: float) -> Balls:
        x, matrix = self._ruler.even(x), self._whiten / self._unit[:, None] / radius
        points = np.unique((x - (centre := x.mean(axis=0)))[:, self._columns], axis=0) @ matrix
        return Balls(self._ruler, centre, self._columns, matrix, points)

    def distance(self, x: Floats, enough: float) -> Floats:
        return self._distinct.nearest(self._place(x), enough=enough)

    def closest(self, row: Floats, count: int) -> Ints:
        distances = np.linalg.norm(self._points - self._place(row[None]), axis=1)
        return np.argsort(distances, kind="stable")[:count]

    def gaps(self, rows: Ints, group: Ints | None) -> Floats:
        """From these rows to a neighbour. Replicates, and rows of one group, are none."""
        if len(self._distinct.points) == 1:
            return np.zeros(len(rows))
        found = self._distinct.nearest(self._points[rows], 2)
        if group is not None and group.min() < group.max():
            fold = np.unique(group, return_inverse=True)[1] % 10
            for k in np.unique(fold[rows]):
                own, others = fold[rows] == k, Neighbours(self._points[fold != k])
                found[own] = np.maximum(found[own], others.nearest(self._points[rows[own]]))
        return found

    def _place(self, x: Floats) -> Floats:
        scaled = (self._ruler.even(x)[:, self._columns] - self._low) / self._unit
        return np.asarray(np.clip(scaled, -1e9, 1e9) @ self._whiten)
