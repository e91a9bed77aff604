"""What held-out residuals say about a model: its error, and the width of its intervals."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.data.units import independent
from manyfit.model.ensemble import Ensemble
from manyfit.model.metrics import mse, rmse_ranges, score_table, weighted_mean

_SPELL_ROWS = 50
FEWEST_LATEST = 12  # Fewer successive rows say too little by themselves.


@dataclass(frozen=True, eq=False)
class Calibration:
    """An interval is the prediction +- a quantile of |residual| / width, times the row's own width,
    where width^2 = floor^2 + the networks' variance (normalised conformal prediction).
    """

    # (training rows, outputs), by the networks that never saw the row; NaN if no fold held it out
    mean: Floats
    variance: Floats
    unit: Ints  # Errors in different units are independent. They are numbered from 0.
    floor: Floats  # per output: the mean absolute residual
    count: Floats  # per training row: how much it counts in a score
    time: Ints | None  # per training row, if they are in time order: its place
    folds: Folds | None  # Files of version 1 did not keep them.
    split: str = ""  # the folds, in words
    # A single network has no disagreement of its own. Its refits on the folds stand in, where they
    # disagree by more than they usually do on the data.
    committee: Ensemble | None = None
    usual_variance: Floats | float = 0.0

    @classmethod
    def of(cls, rows: Dataset, mean: Floats, variance: Floats, folds: Folds) -> "Calibration":
        errors, count, group = rows.y - mean, rows.copies, rows.training_units()
        unit = np.zeros(errors.shape, np.int64)
        for o, known in enumerate(~np.isnan(errors.T)):
            unit[known, o] = independent(errors[known, o], group[known], rows.ordered)
        floor = np.maximum(weighted_mean(np.abs(errors), count), 1e-150)
        time, split = group if rows.ordered else None, f"{len(folds)} folds of {rows.units}"
        return cls(mean, variance, unit, floor, count, time, folds, split)

    def scores(self, y: Floats) -> dict[str, Floats]:
        """Per output, given the training targets."""
        parts = [
            self._scores(y[:, [o]], self.mean[:, [o]], self.unit[:, o]) for o in range(len(y.T))
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _scores(self, y: Floats, mean: Floats, unit: Ints) -> dict[str, Floats]:
        count = self.count
        if self.time is not None and self.folds is not None:
            # Only the last fold was predicted from its past alone, as new rows will be.
            latest = count * self.folds.held[-1]
            is_enough = latest @ ~np.isnan(y - mean) >= FEWEST_LATEST
            count = latest if is_enough and mse(y, mean, latest) > mse(y, mean, count) else count
        rows = np.repeat(np.arange(len(y)), np.ceil(count).astype(int))
        return score_table(y, mean, count) | rmse_ranges((y - mean)[rows], unit[rows], False)

    def half_width(self, y: Floats, variance: Floats, coverage: float) -> Floats:
        """(new rows, outputs), given the training targets and the networks' variance at the new."""
        factors = [self._factor(y, output, coverage) for output in range(variance.shape[1])]
        excess = np.maximum(variance - self.usual_variance, 0)
        return np.asarray(factors * np.sqrt(np.nan_to_num(self.floor, nan=1) ** 2 + excess))

    def _factor(self, y: Floats, output: int, coverage: float) -> float:
        residuals = y[:, output] - self.mean[:, output]
        rows = np.flatnonzero(~np.isnan(residuals))
        if not len(rows):
            return np.inf
        if self.time is not None:
            rows = rows[np.argsort(self.time[rows], kind="stable")]
        width = np.sqrt(self.floor[output] ** 2 + self.variance[rows, output])
        scores, count = np.abs(residuals[rows]) / width, self.count[rows]
        # A new row, or a whole new run, is one more among the independent units.
        units = int(self.unit[rows, output].max()) + 1
        reach = units / (units + 1)
        if coverage < reach:
            # In time, errors come in spells, and the next may be as bad as the worst so far.
            spells = 1 if self.time is None else np.clip(len(scores) // _SPELL_ROWS, 1, 5)
            parts = np.array_split(np.arange(len(scores)), spells)
            quantile = partial(np.quantile, q=coverage / reach, method="inverted_cdf")
            return float(max(quantile(scores[part], weights=count[part]) for part in parts))
        from scipy.special import stdtrit

        # Too few units to see that far into the tail: Student's t extends the largest score.
        wanted, seen = stdtrit(units, (1 + np.array([coverage, reach])) / 2)
        return float(scores.max() * wanted / seen)
