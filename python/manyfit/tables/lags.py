"""Past values as inputs, for soft sensors."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from manyfit.tables.names import find_column

_MOST_LAGS = 1000


class Lags(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds columns such as "feed[t-2]" to a table whose rows are evenly spaced, oldest first.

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

    def __init__(
        self,
        lags: int = 0,
        columns: Sequence[str] | None = None,
        *,
        targets: Sequence[str] = (),
        delay: int | None = None,
        history: int | None = None,
        group: str | None = None,
    ) -> None:
        self.lags = lags
        self.columns = columns
        self.targets = targets
        self.delay = delay
        self.history = history
        self.group = group

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        if not isinstance(X, pd.DataFrame):
            raise ValueError("Lags needs a pandas DataFrame, since it picks columns by name.")
        for name, least in (("lags", 0), ("delay", 1), ("history", 1)):
            value = getattr(self, name)
            is_valid = isinstance(value, Integral) and least <= int(value) <= _MOST_LAGS
            if not is_valid and (value is not None or name == "lags"):
                raise ValueError(f"{name} must be from {least} to {_MOST_LAGS}, not {value!r}.")
        if self.delay and not self.targets:
            raise ValueError("delay needs targets: the columns whose past is to be added.")
        targets = [self.targets] if isinstance(self.targets, str) else self.targets
        self.targets_ = [find_column(name, list(X.columns)) for name in targets]
        self.group_ = self.group and find_column(self.group, list(X.columns))
        numeric = [c for c in X.select_dtypes("number") if c not in (*self.targets_, self.group_)]
        inputs = (
            numeric if self.columns is None else [find_column(c, numeric) for c in self.columns]
        )
        self.shifts_ = [(column, k) for column in inputs for k in range(1, self.lags + 1)]
        if self.delay:
            count = self.history or max(self.lags, 1)
            self.shifts_ += [(t, self.delay + k) for t in self.targets_ for k in range(count)]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        run = self._runs(X)
        sources = X[list({column: None for column, _ in self.shifts_})].reset_index(drop=True)
        known = [target for target in self.targets_ if target in sources]
        sources[known] = sources[known].groupby(run).ffill()
        by_run = sources.groupby(run)
        past = {
            f"{column}[t-{k}]": by_run[column].shift(k).to_numpy() for column, k in self.shifts_
        }
        present = X.drop(columns=[*self.targets_, self.group_], errors="ignore")
        return pd.concat([present, pd.DataFrame(past, X.index)], axis=1)

    def too_early(self, X: pd.DataFrame) -> np.ndarray:
        """True for the first rows of each run, which lack some of their past."""
        run, reach = self._runs(X), max((k for _, k in self.shifts_), default=0)
        return np.asarray(pd.Series(run).groupby(run).cumcount() < reach)

    def _runs(self, X: pd.DataFrame) -> np.ndarray:
        return (
            pd.factorize(X[self.group_], use_na_sentinel=False)[0]
            if self.group_
            else np.zeros(len(X))
        )
