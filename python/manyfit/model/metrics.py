"""Scores of predictions. Arrays are (rows, outputs), with NaN where a target was not measured."""

import numpy as np
from numpy.typing import ArrayLike

from manyfit.arrays import Floats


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

    size, y_mean, predicted_mean = np.abs(y - predicted), mean(y), mean(predicted)
    y_off, predicted_off = y - y_mean, predicted - predicted_mean
    squared, spread, covariance = mean(size**2), mean(y_off**2), mean(y_off * predicted_off)
    spread = np.where(spread > 0, spread, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):  # a zero target; a constant prediction
        found = {
            "mse": squared,
            "rmse": np.sqrt(squared),
            "mre": 100 * mean(np.where(size == 0, 0, size / np.abs(y))),
            "max_error": np.fmax.reduce(size, axis=0, initial=np.nan),
            "r2": 1 - squared / spread,
            "r": covariance / np.sqrt(spread * mean(predicted_off**2)),
            "slope": covariance / spread,
            "intercept": predicted_mean - covariance / spread * y_mean,
        }
    if specification is not None:
        for name, values in (("within", predicted), ("observed_within", y)):
            inside = (specification[0] <= values) & (values <= specification[1])
            found[name] = mean(np.where(np.isnan(values), np.nan, inside))
    return found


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
