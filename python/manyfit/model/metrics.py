"""Scores of predictions. Arrays are (rows, outputs), with NaN where a target was not measured."""

import numpy as np
from numpy.typing import ArrayLike

from manyfit.arrays import Floats, Ints
from manyfit.data.units import independent

MAD_TO_SD = 1.4826  # the standard deviation of normal errors, over their median size


def weighted_mean(values: Floats, weight: Floats) -> Floats:
    """Per output, over the rows that have a value; NaN without any."""
    present = ~np.isnan(values)
    total = weight @ present
    return np.asarray(weight @ np.where(present, values, 0) / np.where(total > 0, total, np.nan))


def mse(y: Floats, predicted: Floats, weight: Floats) -> Floats:
    return weighted_mean((y - predicted) ** 2, weight)


def variance(y: Floats, weight: Floats) -> Floats:
    return mse(y, weighted_mean(y, weight), weight)


def mean_of_present(values: Floats) -> float:
    present = values[~np.isnan(values)]
    return float(present.mean()) if present.size else np.nan


def bic(mse: Floats, rows: Floats, weights: int) -> float:
    """n ln(SSE / n) + p ln n, the first term summed over the outputs."""
    fit = rows @ np.log(np.maximum(mse, np.finfo(float).tiny))
    return float(fit + weights * np.log(rows.sum()))


def score_table(
    y: Floats, predicted: Floats, weight: Floats, specification: Floats | None = None
) -> dict[str, Floats]:
    """Each score, per output. `specification` is (2, outputs): the low and the high limit."""
    predicted = np.where(np.isnan(y), np.nan, predicted)

    def mean(values: Floats) -> Floats:
        return weighted_mean(values, weight)

    def means(*each: Floats) -> Floats:
        return mean(np.concatenate(each, axis=1)).reshape(len(each), -1)

    size = np.abs(y - predicted)
    with np.errstate(divide="ignore", invalid="ignore"):  # a zero target
        relative = np.where(size == 0, 0, size / np.abs(y))
    y_mean, predicted_mean, squared, relative = means(y, predicted, size**2, relative)
    y_off, predicted_off = y - y_mean, predicted - predicted_mean
    spread, covariance, predicted_spread = means(y_off**2, y_off * predicted_off, predicted_off**2)
    spread = np.where(spread > 0, spread, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant prediction
        found = {
            "mse": squared,
            "rmse": np.sqrt(squared),
            "mre": 100 * relative,
            "max_error": np.fmax.reduce(size, axis=0, initial=np.nan),
            "r2": 1 - squared / spread,
            "r": covariance / np.sqrt(spread * predicted_spread),
            "slope": covariance / spread,
            "intercept": predicted_mean - covariance / spread * y_mean,
        }
    if specification is not None:
        for name, values in (("within", predicted), ("observed_within", y)):
            inside = (specification[0] <= values) & (values <= specification[1])
            found[name] = mean(np.where(np.isnan(values), np.nan, inside))
    return found


def rmse_ranges(errors: Floats, group: Ints | None, ordered: bool) -> dict[str, Floats]:
    """Per output, as two more scores."""
    ranges = [
        rmse_range(
            own[known], independent(own[known], None if group is None else group[known], ordered)
        )
        for own, known in zip(errors.T, ~np.isnan(errors.T), strict=True)
    ]
    return dict(zip(("rmse_low", "rmse_high"), np.array(ranges).T, strict=True))


def rmse_range(errors: Floats, unit: Ints) -> tuple[float, float]:
    """A 90% confidence interval for the RMSE, from held-out errors and each one's unit.

    The MSE is taken as a scaled chi-square (Satterthwaite 1946), with no more degrees of freedom
    than normal errors in as many units would give.
    """
    from scipy.special import chdtri  # SciPy is slow to import.

    if not len(errors) or not (mean := np.mean(errors**2)) > 0:
        return (0.0, 0.0) if len(errors) else (np.nan, np.nan)
    freedom = _freedom(errors, unit)
    low, high = np.sqrt(mean * freedom / chdtri(freedom, [0.05, 0.95]))
    return float(low), float(high)


def _freedom(errors: Floats, unit: Ints) -> float:
    relative = standard_error(errors**2 / np.mean(errors**2), unit)
    return 2 / max(relative**2, 2 / (int(unit.max()) + 1))


def standard_error(values: Floats, unit: Ints) -> float:
    """Of the mean, where only units are independent. They are numbered from 0. With one it is 0."""
    sums = np.bincount(unit, values - values.mean())
    return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)) / len(values))


def chance_of_gain(errors: Floats, rival: Floats, unit: Ints) -> float:
    """How often luck alone would beat the rival's squared errors this clearly.

    A t-test of the gain finds a small, steady one. But the gain varies as much as the rival's own
    errors, so on few units it misses even a perfect model. An F-test of the ratio finds that one.
    It is the less robust, so its chance counts five times.
    """
    from scipy.special import fdtr, stdtr

    gain = rival**2 - errors**2
    if not unit.any() or not gain.mean() > 0:
        return 1.0
    freedom, t = unit.max(), gain.mean() / max(standard_error(gain, unit), 1e-300)
    # Where a few units hold most of the rival's error, they count as few.
    few = min(freedom, _freedom(rival, unit))
    return float(min(stdtr(freedom, -t), 5 * fdtr(few, few, (errors @ errors) / (rival @ rival))))


def limits(specification: ArrayLike | None, outputs: int) -> Floats | None:
    """(low, high), or one such pair per output, as (2, outputs)."""
    if specification is None:
        return None
    pairs = np.asarray(specification, dtype=np.float64)
    if pairs.shape not in ((2,), (outputs, 2)) or not (pairs[..., 0] <= pairs[..., 1]).all():
        raise ValueError(
            f"specification must be (low, high), or such a pair per output, not {specification!r}."
        )
    return np.broadcast_to(pairs, (outputs, 2)).T
