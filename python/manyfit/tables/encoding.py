"""A table's columns as numbers: gaps filled, text encoded."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from manyfit.arrays import Floats
from manyfit.tables.cells import text_of
from manyfit.tables.names import plain

BLANK = "(blank)"


def levels_of(column: pd.Series) -> pd.Series:
    """ "A", "a " and "A" are one level."""
    codes, cells = pd.factorize(column)
    return pd.Series(
        np.array([*(plain(text_of(cell)) for cell in cells), BLANK])[codes], column.index
    )


class Encoding(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A gap gets its column's median. A text column becomes a column of 0 and 1 for each level,
    such as "catalyst=a", and all of those are NaN for a level that was never seen.

    Its whole state is `fills_` and `levels_`, so that it can be saved as JSON.
    """

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        numeric = X.select_dtypes(["number", "bool"]).astype(np.float64)
        if empty := list(numeric.columns[numeric.count() == 0]):
            raise ValueError(f"Columns {empty} have no value in the training rows.")
        medians = SimpleImputer(strategy="median").fit(numeric).statistics_ if numeric.size else []
        self.fills_ = dict(zip(numeric.columns, map(float, medians), strict=True))
        self.levels_ = {c: sorted(set(levels_of(X[c]))) for c in X.columns if c not in numeric}
        return self

    def transform(self, X: pd.DataFrame) -> Floats:
        parts = []
        if self.fills_:
            imputer = SimpleImputer().fit([list(self.fills_.values())])
            parts.append(imputer.transform(self._numbers(X)))
        for name, levels in self.levels_.items():
            encoder = OneHotEncoder(
                categories=[levels], handle_unknown="ignore", sparse_output=False
            )
            flags = encoder.fit_transform(levels_of(X[name]).to_numpy(object)[:, None])
            parts.append(np.where(flags.any(axis=1, keepdims=True), flags, np.nan))
        return np.hstack(parts)

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        flags = [f"{name}={level}" for name, levels in self.levels_.items() for level in levels]
        return [*self.fills_, *flags]

    def remarks(self, X: pd.DataFrame) -> list[str]:
        """Per row, what was filled in or not recognised."""
        found: list[list[str]] = [[] for _ in range(len(X))]
        fills = list(self.fills_.items())
        for row, i in np.argwhere(np.isnan(self._numbers(X))):
            found[row].append("{} is blank: used {:.6g}".format(*fills[i]))
        for name, levels in self.levels_.items():
            own = levels_of(X[name])
            for row in np.flatnonzero(~own.isin(levels)):
                found[row].append(f"{name} {own.iloc[row]!r} was not in the training rows")
        return list(map("; ".join, found))

    def _numbers(self, X: pd.DataFrame) -> Floats:
        for name in X[list(self.fills_)].select_dtypes(exclude=["number", "bool"]):
            if (text := X[name][pd.to_numeric(X[name], errors="coerce").isna()].dropna()).size:
                raise ValueError(f"Column {name!r} must hold numbers, but has {text.iloc[0]!r}.")
        return np.asarray(X[list(self.fills_)].to_numpy(np.float64, na_value=np.nan))
