"""Fits any scikit-learn regressor with those of manyfit's row arguments that it takes."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.splits import Folds
from manyfit.model.model import SetAsideWarning
from manyfit.model.network import Network
from manyfit.recipes.crossfit import stand_in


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


def fit_unseen(estimator: Any, X: Any, y: Any, rows: Bools, **per_row: Any) -> Any:
    """As `fit_on`, to be judged on other rows: a starting network may have seen those."""
    estimator = clone(estimator)
    nets = [estimator, *estimator.get_params().values()]
    with warnings.catch_warnings(action="ignore", category=SetAsideWarning):
        for net in (net for net in nets if isinstance(getattr(net, "init", None), Network)):
            own = net.get_params()
            # With no epochs, the fit only measures how closely the start fits.
            net.set_params(max_iter=0)
            rows_seen = _part(fit_on(estimator, X, y, rows, **per_row)).model_.training
            net.set_params(**stand_in(own["init"], own["solver"], rows_seen.x, rows_seen.y))
            fresh = _part(fit_on(estimator, X, y, rows, **per_row))
            net.set_params(**own | {"init": next(iter(fresh.model_.ensemble))})
        return fit_on(estimator, X, y, rows, **per_row)


def out_of_fold(estimator: Any, X: Any, y: Any, folds: Folds, **per_row: Any) -> Floats:
    """Each row's prediction, (rows, outputs), by a clone fitted on the rows of other folds."""

    def without(_: int, held: Bools) -> Any:
        fitted = fit_unseen(estimator, X, y, ~held, **per_row)
        return fitted.predict(_rows(X, np.flatnonzero(held)))

    return folds.predict(without, np.shape(y)[1] if np.ndim(y) > 1 else 1)


def stated_order(ordered: Any, *estimators: Any) -> Any:
    """`ordered` or, if that is "auto", True where any of these estimators has it."""
    params = (each for estimator in estimators for each in estimator.get_params().items())
    stated = {v for name, v in params if name.split("__")[-1] == "ordered" and v != "auto"}
    return max(stated) if ordered == "auto" and stated else ordered


def _part(fitted: Any) -> Any:
    return fitted[-1] if hasattr(fitted, "steps") else fitted


def _rows(table: Any, at: Ints) -> Any:
    return table.iloc[at] if hasattr(table, "iloc") else table[at]
