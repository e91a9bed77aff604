"""Scores of predictions. Arrays are (rows, outputs), with NaN where a target was not measured."""

import numpy as np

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
