"""Scores of any predictions, by subset and output."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manyfit.data.checks import as_floats, check_weights, one_per_row, targets_frame
from manyfit.data.splits import units_of
from manyfit.model import metrics


def scores(
    y: ArrayLike,
    predicted: ArrayLike,
    subset: ArrayLike | None = None,
    *,
    n_weights: int | None = None,
    specification: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    ordered: bool = False,
) -> pd.DataFrame:
    """A row of scores for each subset and output. The manual defines each column.

    Parameters
    ----------
    y, predicted : tables or arrays
    subset : array, optional
        Each row's label. Without it, all rows are "all", and count as training rows.
    n_weights : int, optional
        With it, the training rows get `df` and `bic`.
    specification : (low, high), or one such pair per output, optional
        Adds the shares of the rows inside it.
    sample_weight : array, optional
    groups, ordered
        They say which rows are independent, for the range of the RMSE.
    """
    predicted = as_floats(predicted, "predicted")
    rows = len(predicted)
    observed, predicted = targets_frame(y, rows), predicted.reshape(rows, -1)
    if predicted.shape != observed.shape:
        raise ValueError(f"y has {observed.shape[1]} columns, but predicted {predicted.shape[1]}.")
    labels = np.full(rows, "all") if subset is None else one_per_row(subset, rows, "subset")
    weight, unit = check_weights(sample_weight, rows), units_of(groups, rows)
    limits = metrics.limits(specification, observed.shape[1])
    order = {"train": 0, "validation": 1, "test": 2}
    tables = {}
    for label in sorted(pd.unique(labels).tolist(), key=lambda label: order.get(label, 3)):
        own = (labels == label) & (weight > 0)
        values = observed.to_numpy()[own]
        found = metrics.score_table(values, predicted[own], weight[own], limits)
        found |= metrics.rmse_ranges(values - predicted[own], unit[own], ordered)
        counts = (~np.isnan(values) & ~np.isnan(predicted[own])).sum(axis=0)
        table = tables[label] = pd.DataFrame({"rows": counts} | found, index=observed.columns)
        table["q2"] = table["r2"] if label == "test" else np.nan
        if n_weights is not None and label in ("train", "all"):
            table["df"] = counts.sum() - n_weights
            table["bic"] = metrics.bic(found["mse"], counts, n_weights)
    return pd.concat(tables, names=["subset", "output"])
