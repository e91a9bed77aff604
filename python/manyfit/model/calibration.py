"""What held-out residuals say about a model: its error, and the width of its intervals."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.data.units import independent
from manyfit.model.ensemble import Ensemble, within
from manyfit.model.metrics import mse, rmse_ranges, score_table, weighted_mean
from manyfit.model.noise import Noise

_SPELL_ROWS = 50
FEWEST_LATEST = 12  # Fewer successive rows say too little by themselves.


@dataclass(frozen=True, eq=False)
class Calibration:
    """An interval reaches a quantile of |residual| / width, times the row's own width, to each side
    (normalised conformal prediction). width^2 = (floor * the noise's size)^2 + the networks'
    variance, and the noise's skew stretches one side and shortens the other.
    """

    # (training rows, outputs), by the networks that never saw the row; NaN if no fold held it out
    mean: Floats
    variance: Floats
    unit: Ints  # Errors in different units are independent. They are numbered from 0.
    floor: Floats  # per output: the mean absolute residual, where the noise's size is 1
    count: Floats  # per training row: how much it counts in a score
    time: Ints | None  # per training row, if they are in time order: its place
    folds: Folds | None  # Files of version 1 did not keep them.
    split: str = ""  # the folds, in words
    # A single network has no disagreement of its own. Its refits on the folds stand in, where they
    # disagree by more than they usually do on the data.
    committee: Ensemble | None = None
    usual_variance: Floats | float = 0.0
    noise: tuple[Noise, ...] = ()  # per output. Files before version 3 have none.

    @classmethod
    def of(
        cls, rows: Dataset, mean: Floats, variance: Floats, folds: Folds, bounds: Floats | None
    ) -> Calibration:
        mean = within(mean, bounds)
        errors, count, group = rows.y - mean, rows.copies, rows.training_units()
        unit = np.zeros(errors.shape, np.int64)
        noise, sizes = [], np.abs(errors)
        for o, known in enumerate(~np.isnan(errors.T)):
            unit[known, o] = independent(errors[known, o], group[known], rows.ordered)
            units = int(unit[:, o].max()) + 1
            noise.append(Noise.fit(rows.x[known], mean[known, o], errors[known, o], units))
            sizes[:, o] /= noise[o].size(rows.x, mean[:, o])
        floor = np.maximum(weighted_mean(sizes, count), 1e-150)
        time, split = group if rows.ordered else None, f"{len(folds)} folds of {rows.units}"
        return cls(mean, variance, unit, floor, count, time, folds, split, noise=tuple(noise))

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

    def factors(self, rows: Dataset, coverages: Floats) -> Floats:
        """The widths that intervals reach, (coverages, outputs), given the training rows."""
        below, above = self._widths(rows.x, self.mean, self.variance)
        errors = rows.y - self.mean
        scores = np.abs(errors) / np.where(errors < 0, below, above)
        return np.column_stack([self._factors(own, o, coverages) for o, own in enumerate(scores.T)])

    def widths(self, x: Floats, predicted: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Of new rows, given the networks' variance there."""
        return self._widths(x, predicted, np.maximum(variance - self.usual_variance, 0))

    def _widths(self, x: Floats, predicted: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Downwards and upwards."""
        floor, lean = np.nan_to_num(self.floor, nan=1), np.ones(1)
        if self.noise:
            floor = floor * np.column_stack(
                [n.size(x, p) for n, p in zip(self.noise, predicted.T, strict=True)]
            )
            lean = np.exp([noise.skew for noise in self.noise])
        width = np.sqrt(floor**2 + variance)
        return width / lean, width * lean

    def _factors(self, scores: Floats, output: int, coverages: Floats) -> Floats:
        if not len(rows := np.flatnonzero(~np.isnan(scores))):
            return np.full(len(coverages), np.inf)
        if self.time is not None:
            rows = rows[np.argsort(self.time[rows], kind="stable")]
        scores, count = scores[rows], self.count[rows]
        # A new row, or a whole new run, is one more among the independent units.
        units = int(self.unit[rows, output].max()) + 1
        reach = units / (units + 1)
        # In time, errors come in spells, and the next may be as bad as the worst so far.
        spells = 1 if self.time is None else np.clip(len(scores) // _SPELL_ROWS, 1, 5)
        parts = np.array_split(np.arange(len(scores)), spells)
        quantile = partial(np.quantile, q=np.minimum(coverages / reach, 1), method="inverted_cdf")
        found = np.max([quantile(scores[part], weights=count[part]) for part in parts], axis=0)
        if (far := coverages >= reach).any():
            from scipy.special import stdtrit

            # Too few units to see that far into the tail: Student's t extends the largest score.
            found[far] *= stdtrit(units, (1 + coverages[far]) / 2) / stdtrit(units, (1 + reach) / 2)
        return np.asarray(found)
