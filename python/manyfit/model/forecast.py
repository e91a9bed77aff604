"""What new measurements will be: their intervals, and their chance of keeping within limits."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Bools, Floats
from manyfit.model.ensemble import within

_COVERAGES = 1 - np.r_[np.geomspace(1, 1e-3, 400), np.geomspace(9e-4, 1e-9, 60)]


class Tails:
    """How many widths a model's errors reach. `factors` maps coverages to (coverages, outputs)."""

    def __init__(self, factors: Callable[[Floats], Floats]) -> None:
        self.factors = factors

    def beyond(self, widths: Floats, output: int) -> Floats:
        """The chance of passing so many widths on one side. It is never less than the intervals
        imply."""
        return np.asarray(np.exp(np.interp(widths, *self._tables[output])))

    @cached_property
    def _tables(self) -> list[tuple[Floats, Floats]]:
        # Each factor takes the least coverage that gives it, less the grid's own step.
        logs, found = np.log((1 - np.r_[0, _COVERAGES[:-1]]) / 2), []
        for factors in self.factors(_COVERAGES).T:
            factors = np.clip(np.r_[0, factors[1:]], 1e-9 * _COVERAGES, 1e300)
            factors, first = np.unique(factors, return_index=True)
            found.append((factors, logs[first]))
        return found


class Forecast(NamedTuple):
    """Arrays are (..., outputs)."""

    mean: Floats
    below: Floats  # the width downwards
    above: Floats
    tails: Tails
    bounds: Floats | None  # (2, outputs), which no value passes

    def take(self, rows: Bools) -> Forecast:
        return self._replace(mean=self.mean[rows], below=self.below[rows], above=self.above[rows])

    def interval(self, coverage: float) -> tuple[Floats, Floats]:
        factors = self.tails.factors(np.array([coverage]))[0]
        ends = self.mean - factors * self.below, self.mean + factors * self.above
        return within(ends[0], self.bounds), within(ends[1], self.bounds)

    def under(self, limits: Floats) -> Floats:
        """The chance of a value below each limit, were there no bounds."""
        gap = limits - self.mean
        widths = np.abs(gap) / np.where(gap < 0, self.below, self.above)
        tail = np.stack([self.tails.beyond(widths[..., o], o) for o in range(gap.shape[-1])], -1)
        return np.where(gap < 0, tail, 1 - tail)

    def chance(self, low: Floats, high: Floats) -> Floats:
        """Of a value from `low` to `high`. What would pass a bound lies on it."""
        least, most = (-np.inf, np.inf) if self.bounds is None else self.bounds
        under_high = np.where(high >= most, 1, self.under(high) * (high >= least))
        under_low = np.where(low <= least, 0, np.maximum(self.under(low), low > most))
        return np.asarray(under_high - under_low)
