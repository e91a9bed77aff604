"""What manyfit's estimators share."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from manyfit.arrays import AnyArray, Bools, Floats
from manyfit.domain import Domain
from manyfit.training.dataset import Dataset
from manyfit.training.settings import real
from manyfit.validation import check_inputs, check_targets, check_weights, target_names

T = TypeVar("T")


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Several targets, which may have gaps; groups; intervals; a sense of where the data are.

    Subclasses give `_predict`, `_interval` and `_training`, all on checked (rows, columns) arrays.
    The study tools use those too.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def predict(self, X: ArrayLike) -> Floats:
        """The prediction, shaped like the `y` of `fit`."""
        return self._shaped(self._predict(self._inputs(X)))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds (low, high) that hold a new measurement with probability `coverage`.

        They come from held-out residuals, and widen where the networks disagree. They say nothing
        about rows that `outside_data` flags. Unless the model is the default blend, the first call
        repeats the fit on five folds.
        """
        low, high = self._interval(self._inputs(X), real("coverage", coverage, True, below=1))
        return self._shaped(low), self._shaped(high)

    def outside_data(self, X: ArrayLike) -> Bools:
        """True where a row is unlike any training row, past the ranges or in an empty corner."""
        return self._domain.outside(self._inputs(X))

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², averaged over the targets. Each is scored on the rows where it was measured."""
        predicted = self._predict(self._inputs(X))
        rows = len(predicted)
        y = check_targets(y, rows).reshape(rows, -1)
        if y.shape != predicted.shape:
            raise ValueError(f"y has {y.shape[1]} columns, but the model has {predicted.shape[1]}.")
        weight = check_weights(sample_weight, rows)
        scores = [
            r2_score(y[measured, o], predicted[measured, o], sample_weight=weight[measured])
            for o, measured in enumerate(~np.isnan(y.T))
            if measured.any()
        ]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _predict(self, x: Floats) -> Floats:
        raise NotImplementedError

    def _interval(self, x: Floats, coverage: float) -> tuple[Floats, Floats]:
        raise NotImplementedError

    @property
    def _training(self) -> Dataset:
        """The training rows."""
        raise NotImplementedError

    @property
    def _domain(self) -> Domain:
        return self._once("domain", lambda: Domain(self._training.x, self._training.group))

    @property
    def _input_names(self) -> list[str]:
        self._require_fitted()
        return list(getattr(self, "feature_names_in_", numbered("x", self.n_features_in_)))

    @property
    def _output_names(self) -> list[str]:
        self._require_fitted()
        return self.target_names_ or numbered("y", self.n_outputs_)

    @property
    def _choices(self) -> dict[str, list[str]]:
        """Inputs that take one of several levels, each with a column "name=level" of 0 and 1."""
        return {}

    def _require_fitted(self) -> None:
        if "_cache" not in vars(self):  # scikit-learn's own test costs more than predicting a row
            check_is_fitted(self)

    def _inputs(self, X: ArrayLike) -> Floats:
        self._require_fitted()
        return check_inputs(self, X, reset=False)

    def _learn_targets(self, X: ArrayLike, given: ArrayLike, targets: Floats) -> None:
        self.units_: dict[str, str] = {}
        for table in (X, given):
            self.units_ |= getattr(table, "attrs", {}).get("units", {})
        self._flat = targets.ndim == 1
        self.n_outputs_ = 1 if self._flat else targets.shape[1]
        self.target_names_ = target_names(given)
        self._cache: dict[str, Any] = {}

    def _shaped(self, values: AnyArray) -> AnyArray:
        return values[:, 0] if self._flat else values

    def _once(self, name: str, compute: Callable[[], T]) -> T:
        """What a fit need not wait for is computed on first use."""
        self._require_fitted()
        if name not in self._cache:
            self._cache[name] = compute()
        value: T = self._cache[name]
        return value


def numbered(letter: str, count: int) -> list[str]:
    """Names for columns that have none."""
    return ["y"] if (letter, count) == ("y", 1) else [f"{letter}{i}" for i in range(count)]
