"""Fits any scikit-learn regressor with those of manyfit's row arguments that it takes."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.splits import Folds


def fit_on(estimator: Any, X: Any, y: Any, rows: Bools, **per_row: Any) -> Any:
    """A clone, fitted on these rows. One that knows no `subset` gets only the training rows."""
    subset = per_row.get("subset")
    if subset is not None and not has_fit_parameter(estimator, "subset"):
        rows = rows & (np.asarray(subset) == "train")
    at = np.flatnonzero(rows)
    params = {
        name: np.asarray(values)[at]
        for name, values in per_row.items()
        if values is not None and (name == "sample_weight" or has_fit_parameter(estimator, name))
    }
    return clone(estimator).fit(_rows(X, at), _rows(y, at), **params)


def out_of_fold(
    estimator: Any, X: Any, y: Any, folds: Folds, among: Bools | None = None, **per_row: Any
) -> Floats:
    """Each row's prediction, (rows, outputs), by a clone fitted on the other rows `among` these."""

    def without(_: int, held: Bools) -> Any:
        rest = ~held if among is None else among & ~held
        return fit_on(estimator, X, y, rest, **per_row).predict(_rows(X, np.flatnonzero(held)))

    return folds.predict(without, np.shape(y)[1] if np.ndim(y) > 1 else 1)


def _rows(table: Any, at: Ints) -> Any:
    return table.iloc[at] if hasattr(table, "iloc") else table[at]
