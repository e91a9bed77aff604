"""Holding out a level or a whole run, to see whether a model can interpolate or extrapolate."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from manyfit import backends
from manyfit.arrays import Floats
from manyfit.data.checks import check_weights, inputs_frame, one_per_row, targets_frame
from manyfit.data.dataset import Dataset
from manyfit.data.names import position
from manyfit.data.splits import Folds
from manyfit.progress import working
from manyfit.recipes.units import settle_units
from manyfit.study.fitting import out_of_fold, stated_order
from manyfit.study.scoring import scores

_MOST_LEVELS = 200


@working("Holding out")
def hold_out(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    by: Any,
    levels: Iterable[Any] | None = None,
    **fit_params: Any,
) -> pd.DataFrame:
    """Leave out each level in turn, and score the prediction of its rows.

    Parameters
    ----------
    estimator : any regressor
    X, y : tables or arrays
        The inputs and the targets, a row for each measurement.
    by : an input's name or number, or a label for each row, such as its run
    levels : list, optional
        Those to leave out. By default all.
    **fit_params
        They go to `fit`, and have a value for each row.

    Returns
    -------
    DataFrame
        The scores by level and output. `kind` is "interpolation" if every held-out row lies in the
        convex hull of the other rows' inputs. `beyond` names the inputs that leave their range.
    """
    x = inputs_frame(X)
    targets = targets_frame(y, len(x))
    if np.ndim(by) == 0:
        labels = x.to_numpy()[:, position(by, list(x.columns))]
    else:
        labels = one_per_row(by, len(x), "by")
    levels = pd.unique(labels).tolist() if levels is None else list(levels)
    if len(levels) > _MOST_LEVELS:
        raise ValueError(f"by has {len(levels)} levels, each a fit. Name up to {_MOST_LEVELS}.")
    folds = Folds(np.array([labels == level for level in levels]))
    for level, held in zip(levels, folds.held, strict=True):
        if not held.any() or held.all():
            raise ValueError(
                f"Level {level!r} must mark some rows and not all, but has {held.sum()}."
            )
    weight, groups, subset = map(fit_params.get, ("sample_weight", "groups", "subset"))
    counts = check_weights(weight, len(x)) > 0
    listed = Dataset.listed(
        x.to_numpy(), targets.to_numpy(), weight, groups, subset, stated_order("auto", estimator)
    )
    data = settle_units(listed.tidy(), backends.load())
    about = {"groups": data.as_listed(data.labels(), -1), "sample_weight": counts}
    predicted, tables = out_of_fold(estimator, x, targets.squeeze(axis=1), folds, **fit_params), {}
    for level, held in zip(levels, folds.held, strict=True):
        rest, own = x[~held], x[held]
        beyond = (own.min() < rest.min()) | (own.max() > rest.max())
        inside = not beyond.any() and _in_hull(own.to_numpy(), rest.to_numpy())
        own_rows = dict[str, Any](
            {name: v[held] for name, v in about.items()}, ordered=data.ordered
        )
        table = tables[level] = scores(targets[held], predicted[held], **own_rows).loc["all"].copy()
        table.insert(0, "kind", "interpolation" if inside else "extrapolation")
        table.insert(1, "beyond", ", ".join(x.columns[beyond]))
    return pd.concat(tables, names=["level", "output"]).drop(columns="q2")


def _in_hull(points: Floats, others: Floats) -> bool:
    """Of all the points. One is inside if shares of the others, none negative and summing to 1,
    reproduce it. A few corners do that for most, and another joins them only when it would help."""
    low, span = others.min(axis=0), np.ptp(others, axis=0)
    span[span == 0] = 1
    system, wanted = (np.c_[(each - low) / span, np.ones(len(each))] for each in (others, points))
    corners = [0]
    for point in wanted[np.argsort(-np.abs(wanted[:, :-1] - 0.5).sum(axis=1))]:
        while (found := nnls(system[corners].T, point))[1] >= 1e-7:
            gains = system @ (point - found[0] @ system[corners])
            if (best := int(gains.argmax())) in corners or gains[best] < 1e-3 * found[1] ** 2:
                return False
            corners.append(best)
    return True
