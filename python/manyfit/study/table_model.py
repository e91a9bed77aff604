"""A model together with the preparation of its table, as the command line fits and saves it."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from manyfit.arrays import Bools, Floats, Ints
from manyfit.base import Regressor
from manyfit.regressor import NetRegressor
from manyfit.sweep import NetSweep
from manyfit.tables.encoding import Encoding
from manyfit.tables.lags import Lags
from manyfit.tables.names import find_column
from manyfit.training.dataset import Dataset
from manyfit.training.settings import real
from manyfit.training.splits import one_per_row


class TableModel(Regressor):
    """Picks a table's columns by name, adds lags, fills gaps and encodes text, then fits.

    A row that lacks its past, or has a level never seen, is predicted as NaN.

    Parameters
    ----------
    estimator : NetRegressor or NetSweep, optional
    inputs : list of str, optional
        By default every column but the targets and the lags' group.
    lags : Lags, optional
    missing : list
        The file's codes for "no value", to be applied to later files too.

    Attributes
    ----------
    estimator_ : the fitted estimator, which takes the prepared columns
    used_ : array of bool
        The rows that have a target and their past.
    row_numbers_, verdicts_, source_
        From the command line: the used rows' numbers in the file, each target's verdict, and the
        digest of the file.
    """

    def __init__(
        self,
        estimator: NetRegressor | NetSweep | None = None,
        inputs: Sequence[str] | None = None,
        *,
        lags: Lags | None = None,
        missing: Sequence[str | float] = (),
    ) -> None:
        self.estimator = estimator
        self.inputs = inputs
        self.lags = lags
        self.missing = missing

    def fit(
        self,
        X: pd.DataFrame,
        y: "pd.Series | pd.DataFrame",
        groups: ArrayLike | None = None,
        subset: ArrayLike | None = None,
    ) -> Self:
        if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame):
            raise ValueError("X must be a pandas table, and y its target column(s): table[name].")
        draft, targets = copy.copy(self), pd.DataFrame(y)
        draft.lags_ = None if self.lags is None else clone(self.lags)
        others = [*targets.columns, self.lags and self.lags.group]
        draft.inputs_ = (
            [c for c in X.columns if c not in others] if self.inputs is None else list(self.inputs)
        )
        if draft.lags_:
            extra = [c for c in X.columns if c in others]
            draft.lags_.fit(X[[*draft.inputs_, *extra]])
        table, early = draft._with_past(X)
        used = draft.used_ = ~early & targets.notna().any(axis=1).to_numpy()
        if used.sum() < (3 if early.any() else 1):
            raise ValueError(
                f"Rows with a target and all of their lagged values: only {used.sum()}."
            )
        per_row = {"groups": groups, "subset": subset}
        params = {k: one_per_row(v, len(X), k)[used] for k, v in per_row.items() if v is not None}
        training = table[used][params["subset"] == "train"] if subset is not None else table[used]
        draft.encoding_ = Encoding().fit(training)
        # A level that only unseen rows have is scored as none of the known ones.
        x = np.nan_to_num(draft.encoding_.transform(table[used]), posinf=np.inf, neginf=-np.inf)
        prepared = pd.DataFrame(x, columns=draft.encoding_.get_feature_names_out())
        prepared.attrs = {"units": X.attrs.get("units", {})}
        estimator = NetRegressor() if self.estimator is None else clone(self.estimator)
        draft._adopt(estimator.fit(prepared, y[used], **params), np.flatnonzero(used))
        self.__dict__ = draft.__dict__
        return self

    @classmethod
    def around(cls, estimator: Any) -> Self:
        """A fitted estimator, made to take a table by its columns' names."""
        if not isinstance(estimator, Regressor):
            raise ValueError("A bare Network has no column names or intervals: use it from Python.")
        model = cls(inputs=estimator._input_names)
        model.inputs_, model.lags_ = estimator._input_names, None
        model.encoding_ = Encoding().fit(pd.DataFrame(estimator._training.x, columns=model.inputs_))
        model._adopt(estimator, np.arange(len(estimator._training.place)))
        return model

    def predict_table(self, X: pd.DataFrame, coverage: float = 0.9) -> pd.DataFrame:
        """Per row: each target's prediction and interval, `outside_data`, and a `note`."""
        table, early = self._with_past(X)
        x = self._encoded(table, early)
        bounds = self._interval(x, real("coverage", coverage, True, below=1))
        parts = dict(zip(("predicted", "low", "high"), (self._predict(x), *bounds), strict=True))
        columns = {
            f"{name} {part}": values[:, o]
            for o, name in enumerate(self._output_names)
            for part, values in parts.items()
        }
        notes = np.where(
            early, "too early to have its lagged values", self.encoding_.remarks(table)
        )
        return pd.DataFrame(
            columns | {"outside_data": self._domain.outside(x), "note": notes}, X.index
        )

    @property
    def needed_columns(self) -> list[str]:
        past = [column for column, _ in self.lags_.shifts_] if self.lags_ else []
        group = [self.lags_.group_] if self.lags_ and self.lags_.group_ else []
        return list(dict.fromkeys([*self.inputs_, *past, *group]))

    @property
    def _core(self) -> NetRegressor:
        self._require_fitted()
        core = self.estimator_._winner if isinstance(self.estimator_, NetSweep) else self.estimator_
        assert isinstance(core, NetRegressor)
        return core

    def _adopt(self, estimator: Any, row_numbers: Ints) -> None:
        self.estimator_: Regressor = estimator
        self._cache = {}
        self.row_numbers_, self.verdicts_ = row_numbers, dict[str, str]()
        self.source_: str | None = None
        for name in ("n_outputs_", "target_names_", "units_", "_flat"):
            setattr(self, name, getattr(estimator, name))

    def _with_past(self, X: Any) -> tuple[pd.DataFrame, Bools]:
        needed = self.needed_columns
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(np.asarray(X), columns=getattr(X, "columns", needed))
        table = X[[find_column(name, list(X.columns), partly=False) for name in needed]]
        table = table.set_axis(needed, axis=1)
        if self.lags_ is None:
            return table, np.zeros(len(table), bool)
        return self.lags_.transform(table), self.lags_.too_early(table)

    def _inputs(self, X: Any) -> Floats:
        self._require_fitted()
        return self._encoded(*self._with_past(X))

    def _encoded(self, table: pd.DataFrame, early: Bools) -> Floats:
        x: Floats = self.encoding_.transform(table)
        x[early] = np.nan
        return x

    def _predict(self, x: Floats) -> Floats:
        return self.estimator_._predict(x)

    def _interval(self, x: Floats, coverage: float) -> tuple[Floats, Floats]:
        return self.estimator_._interval(x, coverage)

    @property
    def _training(self) -> Dataset:
        return self.estimator_._training

    @property
    def _input_names(self) -> list[str]:
        self._require_fitted()
        return self.estimator_._input_names

    @property
    def _choices(self) -> dict[str, list[str]]:
        return dict(self.encoding_.levels_)
