"""Past values as inputs, for soft sensors."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from manyfit.arrays import AnyArray
from manyfit.data.checks import as_frame
from manyfit.data.names import find_column
from manyfit.data.sequence import lagged_name, past_values, time_order
from manyfit.options import check_int

_MOST_LAGS = 1000


@dataclass(eq=False, repr=False)
class Lags(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds columns such as "feed[t-2]" to a table whose rows are evenly spaced in time.

    A timestamp gives their order. Without one, the oldest must come first.
    No value comes from a later row or from another run. A row too early to have one gets NaN. The
    targets and the group column are taken out, so the result can be used as X.

    Parameters
    ----------
    lags : int
        Add each input's previous 1 to `lags` values.
    columns : list of str, optional
        The inputs to lag; by default every numeric column.
    targets : list of str
    delay : int, optional
        A target becomes known this many rows after its own. If given, its `history` latest known
        values are added; a gap in them is bridged by the value before it.
    history : int, optional
        By default `lags`, and at least 1.
    group : str, optional
        The column that names each row's run.
    """

    lags: int = 0
    columns: Sequence[str] | None = None
    _: KW_ONLY
    targets: Sequence[str] = ()
    delay: int | None = None
    history: int | None = None
    group: str | None = None

    saved_attributes = ("shifts_", "targets_", "group_", "present_")

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn the columns of the table X. y is not used."""
        if not hasattr(X, "columns"):
            raise ValueError("Lags needs a DataFrame, since it picks columns by name.")
        for name, least in (("lags", 0), ("delay", 1), ("history", 1)):
            if (value := getattr(self, name)) is not None or name == "lags":
                check_int(name, value, least, _MOST_LAGS)
        if self.delay and not self.targets:
            raise ValueError("delay needs targets: the columns whose past is to be added.")
        table = as_frame(X)
        self.targets_ = apart = self.columns_apart(table)
        self.group_ = None
        if self.group is not None:
            *self.targets_, self.group_ = apart
        self.present_ = [name for name in table if name not in apart]
        inputs = list(table[self.present_].select_dtypes("number"))
        if self.columns is not None:
            inputs = [find_column(str(name), inputs) for name in self.columns]
        self.shifts_ = [(column, k) for column in inputs for k in range(1, self.lags + 1)]
        if self.delay:
            count = self.history or max(self.lags, 1)
            self.shifts_ += [(t, self.delay + k) for t in self.targets_ for k in range(count)]
        return self

    def columns_apart(self, table: pd.DataFrame) -> list[str]:
        """The table's names for the targets, then for the group."""
        targets = [self.targets] if isinstance(self.targets, str) else list(self.targets)
        names = targets if self.group is None else [*targets, self.group]
        return [find_column(str(name), table.columns) for name in names]

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The table X with its past values."""
        check_is_fitted(self)
        table = as_frame(X)
        for name in (*self.present_, *(source for source, _ in self.shifts_), self.group_):
            if name and name not in table:
                raise ValueError(f"There is no column {name!r}. There are {list(table)}.")
        past = past_values(
            table, self.shifts_, self.targets_, self.group_, time_order(table, self.group_)[0]
        )[0]
        return pd.concat([table[self.present_], past], axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """The names of the columns that `transform` gives."""
        return np.array([*self.present_, *(lagged_name(*shift) for shift in self.shifts_)], object)
