"""What manyfit's estimators share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from manyfit.arrays import Bools, Floats
from manyfit.data.checks import check_targets, check_weights, refuse_text, require_finite, unwrapped
from manyfit.data.columns import stated_units
from manyfit.data.dataset import Dataset
from manyfit.data.schema import Schema
from manyfit.model.model import Model, Once, SetAsideWarning

COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_")  # scikit-learn's own record of X


def report_set_aside(model: Model) -> None:
    if words := model.set_aside_in_words():
        warnings.warn(words, SetAsideWarning, stacklevel=3)


class Fitted[T]:
    """A fitted attribute. Set to a `Once`, it is computed on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> T:
        if estimator is None:
            return self  # type: ignore[return-value]
        if (value := vars(estimator).get(self._name)) is None:
            raise NotFittedError(f"This {owner.__name__} is not fitted yet. Call fit first.")
        return value() if isinstance(value, Once) else value  # type: ignore[no-any-return]

    def __set__(self, estimator: Any, value: T | Once[T]) -> None:
        vars(estimator)[self._name] = value


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Parameters in, `model_` out. `Model` documents the methods that predict."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    saved_attributes: ClassVar[tuple[str, ...]] = ()  # the fitted ones that a file keeps

    model_ = Fitted[Model]()

    def predict(self, X: ArrayLike) -> Floats:
        """The prediction, shaped like the `y` of `fit`."""
        return self._model().predict(self._checked(X))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds (low, high) that hold a new measurement with probability `coverage`."""
        return self._model().predict_interval(self._checked(X), coverage)

    def outside_data(self, X: ArrayLike) -> Bools:
        """True where a row is unlike any training row, past the ranges or in an empty corner."""
        return self.model_.outside_data(self._checked(X))

    def predict_table(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Per row: each target's prediction and interval, `outside_data`, and a `note`."""
        return self._model().predict_table(X, coverage)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the targets. Each is scored on the rows where it was measured."""
        observed, predicted = self._scored(X, y)
        if observed.shape != predicted.shape:
            raise ValueError(f"y has shape {observed.shape}, but the prediction {predicted.shape}.")
        weight = check_weights(sample_weight, len(predicted))
        scores = [
            r2_score(observed[measured, o], predicted[measured, o], sample_weight=weight[measured])
            for o, measured in enumerate(~np.isnan(observed.T))
            if measured.any()
        ]
        if not scores:
            raise ValueError("No row has both a target and a prediction, so there is no score.")
        return float(np.mean(scores))

    @property
    def set_aside_(self) -> pd.DataFrame:
        return self.model_.set_aside

    @property
    def n_outputs_(self) -> int:
        return len(self.model_.schema.outputs)

    @property
    def target_names_(self) -> list[str] | None:
        return self.model_.schema.output_names if self.model_.schema.named_outputs else None

    @property
    def units_(self) -> dict[str, str]:
        schema = self.model_.schema
        return {c.name: c.unit for c in (*schema.inputs, *schema.outputs) if c.unit and not c.lag}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.sparse = True
        return tags

    def _model(self) -> Model:
        return self.model_

    def _scored(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        rows, names = len(predicted := self.predict(X)), self.model_.schema.output_names
        y = y[names] if set(names) == set(getattr(y, "columns", ())) else y
        return check_targets(y, rows).reshape(rows, -1), predicted.reshape(rows, -1)

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """X by scikit-learn's rules. With `reset` its columns are learnt; else they must match."""
        # Those rules cost more than a small fit, and would change nothing in a plain array.
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
        if is_plain and reset:
            self.n_features_in_ = X.shape[1]
        if is_plain and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in vars(self):
            return X
        refuse_text(X, "X")
        if not reset:
            self.model_.schema.check_units(stated_units(X))
        return validate_data(
            self, unwrapped(X), reset=reset, dtype=np.float64, ensure_all_finite=False
        )

    @contextmanager
    def _refitting(self) -> Iterator[None]:
        """A failed or interrupted fit leaves the last model whole."""
        before = self.__dict__
        self.__dict__ = {name: value for name, value in before.items() if not name.endswith("_")}
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _rows(
        self,
        X: Any,
        y: Any,
        ordered: Any,
        sample_weight: Any = None,
        groups: Any = None,
        subset: Any = None,
    ) -> tuple[Schema, Dataset]:
        """The columns' names, and the rows as listed."""
        x = self._checked(X, reset=True)
        require_finite(x, "X", vars(self).get("feature_names_in_"))
        targets = check_targets(y, len(x))
        schema = Schema.of(X, y, x.shape[1], targets.shape[1:])
        return schema, Dataset.listed(x, targets, sample_weight, groups, subset, ordered)
