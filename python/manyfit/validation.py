"""Checks what users pass to the estimators, once, and turns it into a Dataset."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from manyfit.arrays import Floats, Roles
from manyfit.training.dataset import Dataset
from manyfit.training.settings import flag
from manyfit.training.splits import LABELS, group_codes, one_per_row

# Squares of larger numbers overflow. They are codes for missing values, never measurements.
_LARGEST = 1e150


def _is_plain(values: object, *dimensions: int) -> bool:
    """Whether scikit-learn's checks, which cost more than a small fit, would change nothing."""
    return (
        type(values) is np.ndarray
        and values.dtype == np.float64
        and values.ndim in dimensions
        and values.size > 0
    )


def _name_text_columns(table: object, name: str) -> None:
    if not isinstance(table, pd.DataFrame):
        return
    for label, column in table.select_dtypes(exclude=["number", "bool"]).items():
        is_time = column.dtype.kind in "mM"
        bad = (pd.to_numeric(column, errors="coerce").isna() | is_time) & column.notna()
        if bad.any():
            row = int(bad.to_numpy().argmax())
            raise ValueError(
                f"Column {label!r} of {name} is not numeric: row {row} holds {column.iloc[row]!r}. "
                "Encode the column as numbers, or leave it out."
            )


def _require_finite(values: Floats, name: str, columns: Any, gaps: bool = False) -> None:
    if values.min() > -_LARGEST and values.max() < _LARGEST:
        return
    tests = {"infinity": np.isinf(values), "a number beyond 1e150": np.abs(values) >= _LARGEST}
    for what, bad in (tests if gaps else {"NaN": np.isnan(values)} | tests).items():
        if bad.any():
            row, column = np.argwhere(bad)[0]
            label = int(column) if columns is None else columns[column]
            raise ValueError(
                f"Input {name} contains {what} in {bad.sum()} of its cells, first in row {row} "
                f"of column {label!r}. Fill those cells or drop their rows."
            )


def check_inputs(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> Floats:
    """X as floats. With `reset` the estimator learns its columns; otherwise they must match."""
    named = hasattr(estimator, "feature_names_in_")
    x: Any = X
    if _is_plain(x, 2) and not named and (reset or x.shape[1] == estimator.n_features_in_):
        estimator.n_features_in_ = x.shape[1]
    else:
        _name_text_columns(X, "X")
        x = validate_data(estimator, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
    _require_finite(x, "X", getattr(estimator, "feature_names_in_", None))
    return np.asarray(x)


def check_targets(y: Any, rows: int) -> Floats:
    """(rows,) or (rows, outputs). Only one of several targets may have gaps."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    values = y
    if not _is_plain(y, 1, 2):
        _name_text_columns(y.to_frame() if isinstance(y, pd.Series) else y, "y")
        options = {"ensure_2d": False, "ensure_all_finite": False, "input_name": "y"}
        values = check_array(y, dtype=np.float64, **options)
    if len(values) != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {rows} rows and {len(values)}."
        )
    table = values.reshape(rows, -1)
    _require_finite(table, "y", target_names(y), gaps=table.shape[1] > 1)
    return np.asarray(values)


def target_names(y: Any) -> list[str] | None:
    names: list[Any] = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) and name for name in names) else None


def check_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weight = np.asarray(sample_weight, dtype=np.float64)
    weight = one_per_row(weight if weight.ndim else np.full(rows, weight), rows, "sample_weight")
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weight[bad][0]} in row "
            f"{bad.argmax()}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero in every row: at least one must be non-zero.")
    return np.asarray(
        np.ldexp(weight, -np.frexp(weight.max())[1])
    )  # exact, and no sum can overflow


def _roles(subset: ArrayLike | None, rows: int) -> Roles:
    if subset is None:
        return np.zeros(rows, np.int8)
    labels = one_per_row(subset, rows, "subset")
    codes, found = pd.factorize(labels, use_na_sentinel=False)
    for code, label in enumerate(found.tolist()):
        if not isinstance(label, str) or label not in LABELS:
            raise ValueError(
                f"subset labels must be among {list(LABELS)}, but row {(codes == code).argmax()} "
                f"has {label!r}. See split_rows."
            )
    return np.take(np.array([LABELS.index(label) for label in found], np.int8), np.asarray(codes))


def check_rows(
    x: Floats,
    y: Floats,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    subset: ArrayLike | None,
    ordered: object,
) -> Dataset:
    """The rows as the user listed them, not yet tidied."""
    rows = len(x)
    return Dataset(
        x,
        y.reshape(rows, -1),
        check_weights(sample_weight, rows),
        _roles(subset, rows),
        None if groups is None else group_codes(groups, rows),
        flag("ordered", ordered),
        np.arange(rows),
    )
