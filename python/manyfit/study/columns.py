"""Named columns for the study tools, which take frames or plain arrays."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from manyfit.arrays import Floats
from manyfit.base import numbered
from manyfit.validation import check_inputs, check_targets, target_names

Column = str | int


def inputs_frame(X: Any) -> pd.DataFrame:
    holder = BaseEstimator()
    x = check_inputs(holder, X, reset=True)
    return pd.DataFrame(x, columns=getattr(holder, "feature_names_in_", numbered("x", x.shape[1])))


def targets_frame(y: Any, rows: int) -> pd.DataFrame:
    values = check_targets(y, rows).reshape(rows, -1)
    return pd.DataFrame(values, columns=target_names(y) or numbered("y", values.shape[1]))


def position(column: Hashable, names: Sequence[str], what: str = "input") -> int:
    """Of a column given by its name or its number."""
    if column in names:
        return names.index(column)
    if isinstance(column, Integral) and 0 <= int(column) < len(names):
        return int(column)
    raise ValueError(f"There is no {what} {column!r}. There are {list(names)}.")


def with_values(
    row: Floats, values: "Mapping[Any, float] | pd.Series | Sequence[float]", names: list[str]
) -> Floats:
    """A copy of the row, with the named columns, or all of them, set."""
    if not hasattr(values, "items"):
        if np.shape(values) != row.shape:
            raise ValueError(f"Give a value for each of {names}, or a dict with some of them.")
        values = dict(enumerate(values))
    row = row.copy()
    for column, value in values.items():
        row[position(column, names)] = value
    if not np.isfinite(row).all():
        raise ValueError(f"The value of {names[np.isfinite(row).argmin()]!r} must be finite.")
    return row
