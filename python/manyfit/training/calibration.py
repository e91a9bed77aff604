"""What held-out residuals say about a model: its error, and the width of its intervals."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import stdtrit

from manyfit import metrics
from manyfit.arrays import Bools, Floats
from manyfit.network import Ensemble
from manyfit.training.dataset import Dataset
from manyfit.training.holdout import HeldOut
from manyfit.training.splits import units_of

_SPELL_ROWS = 50


@dataclass(frozen=True, eq=False)
class Calibration:
    """An interval is the prediction +- a quantile of |residual| / width, times the row's own width,
    where width^2 = floor^2 + the networks' variance (normalised conformal prediction).
    """

    data: Dataset
    held: HeldOut
    discounted: Bools | None = None
    # A single network has no disagreement of its own. Its refits on the folds stand in, where they
    # disagree by more than they usually do on the data.
    committee: Ensemble | None = None
    usual_variance: Floats | float = 0.0

    @property
    def rmse(self) -> Floats:
        """Per output. Discounted values count too: such slips will happen again."""
        return np.sqrt(metrics.mse(self.data.y, self.held.mean, self.data.weight))

    @property
    def r2(self) -> Floats:
        y = np.where(np.isnan(self.held.mean), np.nan, self.data.y)
        variance = metrics.variance(y, self.data.weight)
        return np.asarray(1 - self.rmse**2 / np.where(variance > 0, variance, np.nan))

    @cached_property
    def _floor(self) -> Floats:
        size = metrics.weighted_mean(np.abs(self.data.y - self.held.mean), self.data.weight)
        return np.maximum(size, 1e-150)

    def half_width(self, variance: Floats, coverage: float) -> Floats:
        """(rows, outputs), given the networks' variance at those rows."""
        factors = [self._factor(output, coverage) for output in range(variance.shape[1])]
        excess = np.maximum(variance - self.usual_variance, 0)
        return np.asarray(factors * np.sqrt(np.nan_to_num(self._floor, nan=1) ** 2 + excess))

    def _factor(self, output: int, coverage: float) -> float:
        residuals = self.data.y[:, output] - self.held.mean[:, output]
        rows = ~np.isnan(residuals)
        if not rows.any():
            return np.inf
        width = np.sqrt(self._floor[output] ** 2 + self.held.variance[rows, output])
        scores, weight = np.abs(residuals[rows]) / width, self.data.weight[rows]
        # A new row, or a whole new group, is one more among the independent units.
        group = None if self.data.group is None else self.data.group[rows]
        units = int(units_of(group, len(scores)).max()) + 1
        reach = units / (units + 1)
        if coverage < reach:
            # In time, errors come in spells, and the next may be as bad as the worst so far.
            spells = np.clip(len(scores) // _SPELL_ROWS, 1, 5) if self.data.ordered else 1
            parts = np.array_split(np.arange(len(scores)), spells)
            quantile = partial(np.quantile, q=coverage / reach, method="inverted_cdf")
            return float(max(quantile(scores[part], weights=weight[part]) for part in parts))
        # Too few units to see that far into the tail: Student's t extends the largest score.
        wanted, seen = stdtrit(units, (1 + np.array([coverage, reach])) / 2)
        return float(scores.max() * wanted / seen)
