"""Checks the arrays and tables that users pass, once."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manyfit.arrays import ROLES, AnyArray, Floats, Ints, Roles
from manyfit.data.names import numbered

LABELS = ROLES[:3]
# Squares of larger numbers overflow. They are codes for missing values, never measurements.
_LARGEST = 1e150
_MOST_DENSE_CELLS = 250_000_000  # 2 GB


def unwrapped(values: Any) -> Any:
    """A masked cell becomes a gap, and a sparse matrix a plain one."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)
    if not hasattr(type(values), "toarray"):
        return values
    if (cells := np.prod(values.shape, dtype=float)) > _MOST_DENSE_CELLS:
        raise ValueError(f"The matrix has {cells:,.0f} cells, and may have {_MOST_DENSE_CELLS:,}.")
    return values.toarray()


def names_of(table: Any) -> list[str] | None:
    """Of a table's columns, or of a single one. As in scikit-learn, numbers are no names."""
    names: list[Any] = (
        list(table.columns) if hasattr(table, "columns") else [getattr(table, "name", None)]
    )
    return names if all(isinstance(name, str) and name for name in names) else None


def as_frame(table: Any) -> pd.DataFrame:
    """Any library's table or column as a pandas table, with text for names."""
    if isinstance(table, pd.DataFrame):
        frame = table.set_axis(list(map(str, table.columns)), axis=1)
    elif hasattr(table, "columns"):
        frame = pd.DataFrame({name: np.asarray(table[name]) for name in table.columns})
    else:
        frame = pd.Series(table).to_frame("y" if table.name in (None, "") else str(table.name))
    if frame.columns.has_duplicates:
        raise ValueError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}.")
    frame.attrs = getattr(table, "attrs", {})
    return frame


def refuse_text(table: object, name: str) -> None:
    if not isinstance(table, pd.Series | pd.DataFrame):
        return
    for label, column in pd.DataFrame(table).select_dtypes(exclude=["number", "bool"]).items():
        is_time = column.dtype.kind in "mM"
        bad = (pd.to_numeric(column, errors="coerce").isna() | is_time) & column.notna()
        if bad.any():
            row = int(bad.to_numpy().argmax())
            raise ValueError(
                f"Column {label!r} of {name} is not numeric: row {row} holds {column.iloc[row]!r}. "
                "Encode the column as numbers, or leave it out."
            )


def as_floats(values: Any, name: str) -> Floats:
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    refuse_text(values, name)
    if isinstance(values, pd.Series | pd.DataFrame):
        return np.asarray(values.to_numpy(np.float64, na_value=np.nan))
    if (array := np.asarray(unwrapped(values))).dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex.")
    return np.asarray(array, np.float64)


def require_finite(values: Floats, name: str, columns: Any, gaps: bool = False) -> None:
    if not values.size or (values.min() > -_LARGEST and values.max() < _LARGEST):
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


def check_targets(y: Any, rows: int) -> Floats:
    """(rows,) or (rows, outputs). Only one of several targets may have gaps."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    values = as_floats(y, "y")
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {values.shape}.")
    if len(values) != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {rows} rows and {len(values)}."
        )
    table = values.reshape(rows, -1)
    require_finite(table, "y", names_of(y), gaps=table.shape[1] > 1)
    return values


def inputs_frame(X: Any) -> pd.DataFrame:
    x, names = as_floats(X, "X"), names_of(X)
    if x.ndim != 2 or not x.size:
        raise ValueError(f"X must be a table of rows and columns, but has shape {x.shape}.")
    require_finite(x, "X", names)
    frame = pd.DataFrame(x, columns=names or numbered("x", x.shape[1]))
    frame.attrs = getattr(X, "attrs", {})
    return frame


def targets_frame(y: Any, rows: int) -> pd.DataFrame:
    values = check_targets(y, rows).reshape(rows, -1)
    return pd.DataFrame(values, columns=names_of(y) or numbered("y", values.shape[1]))


def one_per_row(values: ArrayLike, rows: int, name: str) -> AnyArray:
    array = np.asarray(unwrapped(values))
    if array.shape != (rows,):
        raise ValueError(
            f"{name} needs one value for each of {rows} rows, not shape {array.shape}."
        )
    return array


def group_codes(groups: ArrayLike, rows: int) -> Ints:
    codes: Ints = pd.factorize(one_per_row(groups, rows, "groups"))[0]
    if (codes < 0).any():
        raise ValueError(f"groups has no value in row {np.argmin(codes)}. Give every row a group.")
    return codes


def check_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weight = as_floats(sample_weight, "sample_weight")
    weight = one_per_row(weight if weight.ndim else np.full(rows, weight), rows, "sample_weight")
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weight[bad][0]} in row "
            f"{bad.argmax()}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero in every row: at least one must be non-zero.")
    # A power of two scales exactly, and no sum can overflow.
    return np.asarray(np.ldexp(weight, -np.frexp(weight.max())[1]))


def check_roles(subset: ArrayLike | None, rows: int) -> Roles:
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
