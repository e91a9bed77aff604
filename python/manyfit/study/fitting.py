"""Fits any scikit-learn regressor with those of manyfit's row arguments that it takes."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from manyfit.arrays import Bools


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
    return clone(estimator).fit(_safe_indexing(X, at), _safe_indexing(y, at), **params)
