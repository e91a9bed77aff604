"""How a dynamic model's errors grow with the age of its last measurement."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyfit.arrays import Floats
from manyfit.data.records import Records
from manyfit.model.forecast import Tails


def disagreement(each: Floats) -> Floats:
    """The members' variance, by their quartiles."""
    return np.asarray(np.square(np.ptp(np.quantile(each, [0.25, 0.75], axis=0), axis=0) / 1.35))


@dataclass(frozen=True, eq=False)
class Horizons:
    """From held-out stretches. An interval is a width times a quantile of Student's t."""

    ages: Floats  # rising; the last stands for a free simulation
    widths: Floats  # (2, ages, outputs): after a lone measurement, and after a dense run of them
    opening: Floats  # (rows, outputs): what an unknown start adds, by the rows since
    usual_variance: Floats  # per output: the disagreement that the widths already hold
    freedom: Floats  # per output

    def along(self, records: Records, lags: int, delay: int, variance: Floats) -> Floats:
        """(rows, outputs), given the members' disagreement."""
        ages, latest = records.ages(delay), records.latest(records.measured, delay)
        streak = (
            records.time[:, None]
            + 1
            - np.maximum(
                records.latest(~records.measured) + 1 - records.first[records.record, None], 0
            )
        )
        is_dense = np.take_along_axis(streak, latest, axis=0) > lags
        is_dense &= latest >= 0
        found = np.empty(ages.shape)
        for o, own in enumerate(np.log(ages).T):
            sparse, dense = (np.interp(own, np.log(self.ages), w[:, o]) for w in self.widths)
            found[:, o] = np.where(is_dense[:, o], dense, sparse)
        is_early = np.isinf(ages) | (records.time[:, None] < lags + delay - 1)
        unknown = self.opening[np.minimum(records.time, len(self.opening) - 1)] * is_early
        return self._widened(np.hypot(found, unknown), variance)

    def at_rest(self, variance: Floats) -> Floats:
        return self._widened(self.widths[0, -1], variance)

    def _widened(self, widths: Floats, variance: Floats) -> Floats:
        return np.asarray(np.sqrt(widths**2 + np.maximum(variance - self.usual_variance, 0)))

    @cached_property
    def tails(self) -> Tails:
        return Tails(self._factors)

    def _factors(self, coverages: Floats) -> Floats:
        from scipy.special import stdtrit

        return np.asarray(stdtrit(self.freedom, (1 + coverages[:, None]) / 2))
