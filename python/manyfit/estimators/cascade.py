"""Two models in series, through a variable that is measured in the process but cannot be set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from manyfit import backends
from manyfit.arrays import TRAIN, Floats
from manyfit.data.checks import require_finite
from manyfit.data.names import NameOrNumber, numbered, position
from manyfit.data.schema import Schema
from manyfit.data.splits import FOLDS
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.estimators.base import Regressor
from manyfit.estimators.regressor import NetRegressor
from manyfit.model.functions import Chain, Foreign
from manyfit.model.model import Model, linear_model
from manyfit.recipes.units import settle_units
from manyfit.study.fitting import fit_on, out_of_fold, stated_order
from manyfit.study.screening import partial_correlations

_SIGNIFICANCE = 0.05


@dataclass(eq=False, repr=False)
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
        By default the estimator's.

    Attributes
    ----------
    model_ : Model
    first_, second_ : the fitted stages
    drivers_, direct_ : list of str
    """

    in_process: NameOrNumber = 0
    estimator: Any = None
    _: KW_ONLY
    drivers: Sequence[NameOrNumber] | None = None
    direct: Sequence[NameOrNumber] | None = None
    random_state: RandomState = None

    saved_attributes = ("first_", "second_", "drivers_", "direct_")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        subset: ArrayLike | None = None,
    ) -> Self:
        """X includes the in-process column. `groups` and `subset` are as for `NetRegressor`."""
        stage = NetRegressor() if self.estimator is None else clone(self.estimator)
        own = getattr(getattr(stage, "estimator", stage), "random_state", None)
        seed = resolve_seed(own if self.random_state is None else self.random_state)
        if stage.get_params().get("random_state", 0) is None:
            stage.set_params(random_state=seed)
        with self._refitting():
            schema, listed = self._rows(X, y, stated_order("auto", stage), None, groups, subset)
            if len(names := schema.feature_names) < 2:
                raise ValueError(
                    "X has 1 feature(s): it needs the in-process column and a setting."
                )
            data, inner = (
                settle_units(listed.tidy(), backends.load()),
                position(self.in_process, names),
            )
            training = data.as_listed(data.role, -1) == TRAIN
            self._choose_columns(pd.DataFrame(listed.x[training], columns=names), inner)
            x, measured = np.delete(listed.x, inner, axis=1), listed.x[:, inner]
            schema = replace(schema, inputs=schema.inputs[:inner] + schema.inputs[inner + 1 :])
            drivers, direct = (
                [*map(schema.feature_names.index, n)] for n in (self.drivers_, self.direct_)
            )

            if data.kind != "rows":  # Each stage sees too few columns to find them.
                groups = data.as_listed(data.labels(), -1)
            per_row, every = {"groups": groups, "subset": subset}, np.ones(len(x), bool)
            self.first_ = fit_on(stage, x[:, drivers], measured, every, **per_row)
            folds = data.listed_folds(data.draw_folds(FOLDS, seed))
            estimate = out_of_fold(stage, x[:, drivers], measured, folds, **per_row)[:, 0]
            estimate = np.where(np.isnan(estimate), self.first_.predict(x[:, drivers]), estimate)
            targets = listed.y[:, 0] if schema.flat else listed.y
            self.second_ = fit_on(stage, np.c_[x[:, direct], estimate], targets, every, **per_row)
            first, second = (
                stage_model(self.first_, len(drivers), 1),
                stage_model(self.second_, len(direct) + 1, listed.y.shape[1]),
            )
            chain = Chain.of(first, drivers, second, [*direct, x.shape[1]])
            self.model_ = Model.of(schema, chain, replace(data, x=np.delete(data.x, inner, axis=1)))
        return self

    def predict_table(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Per row of X: each prediction, its interval of that `coverage`, and a `note`."""
        return super().predict_table(X if hasattr(X, "columns") else self._checked(X), coverage)

    def predict_in_process(self, X: ArrayLike) -> Floats:
        """The first stage's prediction."""
        chain, x = self.model_.function, self.model_.schema.encode(self._checked(X))
        assert isinstance(chain, Chain)
        return chain.first.mean(x[:, chain.drivers])[:, 0]

    def _choose_columns(self, training: pd.DataFrame, inner: int) -> None:
        names = list(training.columns)
        self.drivers_ = self.direct_ = settable = names[:inner] + names[inner + 1 :]
        if self.direct is not None:
            self.direct_ = [names[position(column, names)] for column in self.direct]
        if self.drivers is not None:
            self.drivers_ = [names[position(column, names)] for column in self.drivers]
        else:
            with suppress(ValueError):  # With too few rows, or tied columns, all stay.
                p = partial_correlations(training, inner)["p"]
                self.drivers_ = list(p.index[p < _SIGNIFICANCE]) or settable
        if not self.drivers_ or names[inner] in self.drivers_ + self.direct_:
            raise ValueError(
                f"drivers needs a column, and drivers and direct must be in {settable}."
            )

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """The columns that can be set. The in-process one may be there too, and is ignored."""
        if reset:
            return super()._checked(X, reset)
        settable, columns = self.model_.schema.feature_names, list(getattr(X, "columns", []))
        names = list(getattr(self, "feature_names_in_", numbered("x", self.n_features_in_)))
        if columns in (settable, names) or (
            not columns and getattr(X, "shape", ())[1:] == (len(settable),)
        ):
            return X if self.model_.schema.named_inputs or not columns else X[settable]
        require_finite(x := super()._checked(X), "X", None)  # as scikit-learn asks of any column
        return x[:, [names.index(name) for name in settable]]


def stage_model(fitted: Any, inputs: int, outputs: int) -> Model:
    """The Model of any regressor that was fitted on an array."""
    if isinstance(fitted, Regressor):
        return fitted.model_
    if type(fitted) is LinearRegression:
        return linear_model(vars(fitted))
    why = f"{type(fitted).__name__} gives no intervals."
    return Model(Schema.of(None, None, inputs, (outputs,)), Foreign(fitted), calibrator=why)
