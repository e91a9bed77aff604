"""What settings will give, when inputs scatter about them and others cannot be set at all."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from manyfit.arrays import Floats
from manyfit.model.forecast import Forecast
from manyfit.model.model import Model
from manyfit.options import check_float
from manyfit.study.planning.limits import Limits
from manyfit.study.planning.smooth import Smooth

_CLEARLY_FOLLOWS = 0.9  # of its standard deviation, at most, is left unexplained
CASES = 256  # The first 2^k of them are a fair sample too.


class Outlook:
    """Each row of settings is judged in the same cases, or in one if nothing varies.

    An input that cannot be set is what the settings would lead one to expect, plus a training row's
    departure from that. So a result follows the settings, and the weather does not.
    """

    def __init__(self, model: Model, limits: Limits, scatter: Mapping[Any, float] | None) -> None:
        self._model, self._is_settable, x = model, limits.is_settable, model.training.x
        deviation = np.zeros(x.shape[1])
        for name, value in ({} if scatter is None else scatter).items():
            deviation[i := limits.number(name)] = check_float(f"The scatter of {name!r}", value)
            if not limits.is_settable[i]:
                raise ValueError(f"{name!r} cannot be set, so it scatters as in the data.")
        self._smooth = dict[int, Smooth]()
        for i in np.flatnonzero(~self._is_settable).tolist():
            if not model.schema.features[i].levels and self._is_settable.any():
                # The search would exploit a trend that is only chance.
                ruler = model.schema.ruler.take(self._is_settable)
                smooth = Smooth(x[:, self._is_settable], x[:, i], ruler)
                if smooth.error < _CLEARLY_FOLLOWS * x[:, i].std():
                    self._smooth[i] = smooth
        self._offsets = np.zeros((1, x.shape[1]))
        if deviation.any() or not self._is_settable.all():
            self._offsets = self._cases(deviation, limits.region.low)

    @property
    def varies(self) -> bool:
        return len(self._offsets) > 1

    def expected(self, x: Floats) -> Floats:
        """With the expected value of each input that cannot be set."""
        x = x.copy() if self._smooth else x
        for i, smooth in self._smooth.items():
            column = self._model.schema.features[i]
            x[:, i] = np.clip(smooth.mean(x[:, self._is_settable]), column.low, column.high)
        return x

    def mean(self, x: Floats, cases: int) -> Floats:
        """(rows, outputs), for rows that are `expected`."""
        return np.asarray(_by_row(self._model.mean(self._spread(x, cases)), len(x)).mean(axis=1))

    def forecast(self, x: Floats, cases: int) -> Forecast:
        """Its arrays are (rows, cases, outputs)."""
        found = self._model.forecast(self._spread(x, cases))
        mean, below, above = (_by_row(each, len(x)) for each in found[:3])
        return found._replace(mean=mean, below=below, above=above)

    def interval(self, row: Floats, coverage: float) -> Floats:
        """(2, outputs), over all the cases together."""
        if not self.varies or not self._model.has_intervals:
            return np.vstack(self._model.interval(row[None], coverage))
        forecast = self.forecast(row[None], CASES)
        low, high = forecast.interval(coverage)
        low, high = np.tile(low.min(axis=1), (2, 1)), np.tile(high.max(axis=1), (2, 1))
        wanted = np.array([[1 - coverage], [1 + coverage]]) / 2
        for _ in range(40):
            middle = (low + high) / 2
            is_short = forecast.under(middle[:, None]).mean(axis=1) < wanted
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return np.array([low[0], high[1]])

    def _spread(self, x: Floats, cases: int) -> Floats:
        return (x[:, None] + self._offsets[:cases]).reshape(-1, x.shape[1])

    def _cases(self, deviation: Floats, stand_in: Floats) -> Floats:
        from scipy.stats.qmc import Sobol  # slow to import

        own, x = np.flatnonzero(deviation), self._model.training.x
        draws = Sobol(len(own) + 1, rng=np.random.default_rng(0)).random(CASES)
        offsets = np.zeros((CASES, len(deviation)))
        offsets[:, own] = ndtri(draws[:, 1:]) * deviation[own]
        if len(factors := self._model.schema.relation_matrix[0]):
            # A mixture keeps its sum: the parts that do not scatter give way, or else all do.
            give = np.where(deviation > 0, deviation, 1e3 * np.ptp(x, axis=0))
            offsets -= (offsets @ factors.T) @ np.linalg.pinv(factors * give).T * give
        if not self._is_settable.all():
            usual = self.expected(np.where(self._is_settable, x, stand_in))
            departures = x - usual
            for i, smooth in self._smooth.items():  # The fit has seen these rows.
                departures[:, i] *= smooth.error / max(departures[:, i].std(), 1e-300)
            order = np.lexsort(departures.T)  # so that the draws spread evenly over them
            offsets += departures[order[(draws[:, 0] * len(x)).astype(int)]]
        return offsets


def _by_row(values: Floats, rows: int) -> Floats:
    return values.reshape(rows, -1, values.shape[1])
