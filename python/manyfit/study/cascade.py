"""Two models in series, through a variable that is measured in the process but cannot be set."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from manyfit.arrays import Floats
from manyfit.backends.batch import HELD_OUT, TRAIN
from manyfit.base import Regressor
from manyfit.regressor import NetRegressor
from manyfit.study.columns import Column, position
from manyfit.study.fitting import fit_on
from manyfit.study.screening import partial_correlations
from manyfit.training.dataset import Dataset
from manyfit.training.plan import FOLDS
from manyfit.training.streams import RandomState, resolve_seed
from manyfit.validation import check_inputs, check_rows, check_targets

_SIGNIFICANCE = 0.05


class Cascade(Regressor):
    """PC-ANN (Neshat et al. 2011): the first model predicts an in-process variable from its
    drivers, and that prediction feeds the second. `predict` needs only what can be set.

    The second model trains on out-of-fold predictions of the first, so it meets in training the
    errors that it will meet in use.

    Parameters
    ----------
    in_process : name or number of a column of X
    estimator : regressor, optional
        For both stages; by default `NetRegressor()`. Intervals need one that has them.
    drivers : list of columns, optional
        By default, those whose partial correlation with it has p < 0.05 on the training rows.
    direct : list of columns, optional
        The second model's other inputs. By default, every column that can be set.
    random_state : int, optional

    Attributes
    ----------
    first_, second_ : the fitted stages
    drivers_, direct_ : list of str
    """

    def __init__(
        self,
        in_process: Column = 0,
        estimator: Any = None,
        *,
        drivers: Sequence[Column] | None = None,
        direct: Sequence[Column] | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.in_process = in_process
        self.estimator = estimator
        self.drivers = drivers
        self.direct = direct
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        subset: ArrayLike | None = None,
    ) -> Self:
        """X includes the in-process column. `groups` and `subset` are as for `NetRegressor`."""
        draft, seed = copy.copy(self), resolve_seed(self.random_state)
        x = check_inputs(draft, X, reset=True)
        targets = check_targets(y, len(x))
        if x.shape[1] < 2:
            raise ValueError("X has 1 feature(s): it needs the in-process column and a setting.")
        draft._learn_targets(X, y, targets)
        stage = NetRegressor() if self.estimator is None else clone(self.estimator)
        params = stage.get_params()
        if params.get("random_state", 0) is None:
            stage.set_params(random_state=seed)
        ordered = params.get("ordered", params.get("estimator__ordered", False))
        data = check_rows(x, targets, None, groups, subset, ordered).tidy()
        folds = data.fold_roles(FOLDS, seed)
        draft._choose_columns(x[data.as_listed(data.role, -1) == TRAIN])

        drivers, measured = x[:, draft._columns(draft.drivers_)], x[:, draft._inner]
        per_row, every = {"groups": groups, "subset": subset}, np.ones(len(x), bool)
        draft.first_ = fit_on(stage, drivers, measured, every, **per_row)
        estimate = draft.first_.predict(drivers)
        for roles in folds:
            if (held := data.as_listed(roles, -1) == HELD_OUT).any():
                fold = fit_on(stage, drivers, measured, ~held, **per_row)
                estimate[held] = fold.predict(drivers[held])
        inputs = np.column_stack([x[:, draft._columns(draft.direct_)], estimate])
        draft.second_ = fit_on(stage, inputs, targets, every, **per_row)
        draft._data = data.having(TRAIN)
        self.__dict__ = draft.__dict__
        return self

    def predict_in_process(self, X: ArrayLike) -> Floats:
        """The first stage's prediction."""
        return self._second_inputs(self._inputs(X))[:, -1]

    @property
    def _all_names(self) -> list[str]:
        return super()._input_names

    @property
    def _inner(self) -> int:
        return position(self.in_process, self._all_names)

    @property
    def _input_names(self) -> list[str]:
        return [name for i, name in enumerate(self._all_names) if i != self._inner]

    @property
    def _training(self) -> Dataset:
        return Dataset(**vars(self._data) | {"x": np.delete(self._data.x, self._inner, axis=1)})

    def _columns(self, columns: Sequence[Column]) -> list[int]:
        return [position(column, self._all_names) for column in columns]

    def _choose_columns(self, training: Floats) -> None:
        names, settable = self._all_names, self._input_names
        self.direct_ = settable
        if self.direct is not None:
            self.direct_ = [names[i] for i in self._columns(self.direct)]
        if self.drivers is not None:
            self.drivers_ = [names[i] for i in self._columns(self.drivers)]
        else:
            try:
                p = partial_correlations(pd.DataFrame(training, columns=names), self._inner)["p"]
                self.drivers_ = list(p.index[p < _SIGNIFICANCE]) or settable
            except ValueError:  # Too few rows, or tied columns: screening can rule nothing out.
                self.drivers_ = settable
        if not self.drivers_ or names[self._inner] in self.drivers_ + self.direct_:
            raise ValueError(
                f"drivers needs a column, and drivers and direct must be in {settable}."
            )

    def _inputs(self, X: Any) -> Floats:
        """The columns that can be set. The in-process one may be there too, and is ignored."""
        settable, columns = self._input_names, list(getattr(X, "columns", []))
        if hasattr(self, "feature_names_in_") and columns in (settable, self._all_names):
            return check_inputs(BaseEstimator(), X[settable], reset=True)
        if not columns and getattr(X, "shape", ())[1:] == (len(settable),):
            return check_inputs(BaseEstimator(), X, reset=True)
        return np.delete(super()._inputs(X), self._inner, axis=1)

    def _second_inputs(self, x: Floats) -> Floats:
        drivers, direct = (
            [self._input_names.index(n) for n in p] for p in (self.drivers_, self.direct_)
        )
        return np.column_stack([x[:, direct], self.first_.predict(x[:, drivers])])

    def _predict(self, x: Floats) -> Floats:
        return np.reshape(self.second_.predict(self._second_inputs(x)), (len(x), -1))

    def _interval(self, x: Floats, coverage: float) -> tuple[Floats, Floats]:
        if not isinstance(self.second_, Regressor):
            raise ValueError(f"{type(self.second_).__name__} gives no intervals.")
        return self.second_._interval(self._second_inputs(x), coverage)
