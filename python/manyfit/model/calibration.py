"""What held-out residuals say about a model: its error, and the width of its intervals."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from manyfit.arrays import Floats
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds, units_of
from manyfit.model.ensemble import Ensemble
from manyfit.model.metrics import weighted_mean

_SPELL_ROWS = 50


@dataclass(frozen=True, eq=False)
class Calibration:
    """An interval is the prediction +- a quantile of |residual| / width, times the row's own width,
    where width^2 = floor^2 + the networks' variance (normalised conformal prediction).
    """

    # (training rows, outputs), by the networks that never saw the row; NaN if no fold held it out
    mean: Floats
    variance: Floats
    floor: Floats  # per output: the mean absolute residual
    folds: Folds | None  # Files of version 1 did not keep them.
    # A single network has no disagreement of its own. Its refits on the folds stand in, where they
    # disagree by more than they usually do on the data.
    committee: Ensemble | None = None
    usual_variance: Floats | float = 0.0

    @classmethod
    def of(
        cls, rows: Dataset, mean: Floats, variance: Floats, folds: Folds | None
    ) -> "Calibration":
        floor = weighted_mean(np.abs(rows.y - mean), rows.weight)
        return cls(mean, variance, np.maximum(floor, 1e-150), folds)

    def half_width(self, rows: Dataset, variance: Floats, coverage: float) -> Floats:
        """(new rows, outputs), given the training rows and the networks' variance at the new."""
        factors = [self._factor(rows, output, coverage) for output in range(variance.shape[1])]
        excess = np.maximum(variance - self.usual_variance, 0)
        return np.asarray(factors * np.sqrt(np.nan_to_num(self.floor, nan=1) ** 2 + excess))

    def _factor(self, data: Dataset, output: int, coverage: float) -> float:
        residuals = data.y[:, output] - self.mean[:, output]
        rows = ~np.isnan(residuals)
        if not rows.any():
            return np.inf
        width = np.sqrt(self.floor[output] ** 2 + self.variance[rows, output])
        scores, weight = np.abs(residuals[rows]) / width, data.weight[rows]
        # A new row, or a whole new group, is one more among the independent units.
        group = None if data.group is None else data.group[rows]
        units = int(units_of(group, len(scores)).max()) + 1
        reach = units / (units + 1)
        if coverage < reach:
            # In time, errors come in spells, and the next may be as bad as the worst so far.
            spells = np.clip(len(scores) // _SPELL_ROWS, 1, 5) if data.ordered else 1
            parts = np.array_split(np.arange(len(scores)), spells)
            quantile = partial(np.quantile, q=coverage / reach, method="inverted_cdf")
            return float(max(quantile(scores[part], weights=weight[part]) for part in parts))
        from scipy.special import stdtrit

        # Too few units to see that far into the tail: Student's t extends the largest score.
        wanted, seen = stdtrit(units, (1 + np.array([coverage, reach])) / 2)
        return float(scores.max() * wanted / seen)
