"""The classical models that a network has to beat."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils import Tags

from manyfit import backends
from manyfit.arrays import Floats
from manyfit.backends.threads import count_threads
from manyfit.data.dataset import Dataset
from manyfit.data.splits import FOLDS, Folds
from manyfit.data.streams import sample_rows
from manyfit.estimators.base import Regressor
from manyfit.model.functions import RadialBasis
from manyfit.model.model import Model, linear_model
from manyfit.recipes.units import settle_units
from manyfit.study.fitting import out_of_fold

SVR_GRID = {
    "epsilon": 2.0 ** np.arange(-15, 1),
    "C": 2.0 ** np.arange(-5, 11),
    "gamma": 2.0 ** np.arange(-20, 11),
}
_MOST_TUNING_ROWS, _MOST_SVR_ROWS = 250, 3000  # libsvm's time grows faster than the rows squared
_PATIENCE, _LEAST_GAIN = 2, 0.005  # steps along the grid, and a share of the squared error


def _each_listed(data: Dataset) -> Dataset:
    """A row for each of the user's, since these models take no weights. Copies stay together."""
    rows = np.sort(data.place[data.place >= 0])
    return replace(data, group=data.training_units()).take(rows)


def _tuning_error(model: Any, x: Floats, y: Floats, folds: Folds) -> float:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return float(np.square(out_of_fold(model, x, y, folds) - y.reshape(len(y), -1)).sum())


@dataclass(eq=False, repr=False)
class PCR(Regressor):
    """Least squares on the first principal components of the standardised inputs.

    Parameters
    ----------
    n_components : int, optional
        By default five folds choose it.
    ordered : "auto" or bool
        Whether the rows are in time order, so that folds are stretches. By default they decide.
    """

    n_components: int | None = None
    _: KW_ONLY
    ordered: str | bool = "auto"

    saved_attributes = ("n_components_", "coef_", "intercept_")

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on X and y. No split separates rows of equal `groups`."""

        def model(count: int) -> Pipeline:
            return make_pipeline(
                StandardScaler(), PCA(count, svd_solver="full"), LinearRegression()
            )

        with self._refitting():
            names, rows = self._rows(X, y, self.ordered, groups=groups)
            rows = _each_listed(settle_units(data := rows.tidy(), backends.load()))
            x, t, count = rows.x, rows.y[:, 0] if names.flat else rows.y, self.n_components
            if count is None:
                folds = rows.draw_folds(FOLDS, seed=0)
                most = max(1, min(x.shape[1], int((~folds.held).sum(axis=1).min()) - 1))
                counts = np.unique(np.geomspace(1, most, 25).round().astype(int)).tolist()
                count = min(counts, key=lambda n: _tuning_error(model(n), x, t, folds))
            scaler, pca, line = model(count).fit(x, t)
            self.n_components_, self.coef_ = count, line.coef_ @ pca.components_ / scaler.scale_
            self.intercept_ = line.intercept_ - self.coef_ @ scaler.mean_
            self.model_ = Model.of(names, linear_model(vars(self)).function, data)
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class TunedSVR(Regressor):
    """RBF support vector regression on standardised data, tuned over `SVR_GRID` by five folds.

    It starts from the gamma that spreads the kernel's values most, then walks along one parameter
    at a time, both ways, until two steps have gained nothing.

    Parameters
    ----------
    ordered : "auto" or bool
        Whether the rows are in time order, so that folds are stretches. By default they decide.
    """

    ordered: str | bool = "auto"

    saved_attributes = ("best_params_", "support_vectors_", "scale_", "dual_coef_", "intercept_")

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on X and y. No split separates rows of equal `groups`."""
        with self._refitting():
            names, rows = self._rows(X, y, self.ordered, groups=groups)
            rows = _each_listed(settle_units(data := rows.tidy(), backends.load()))
            if (outputs := rows.y.shape[1]) > 1:
                raise ValueError(f"TunedSVR takes one target at a time, not {outputs}.")
            inputs, target = StandardScaler().fit(rows.x), StandardScaler().fit(rows.y)
            x, z = (
                (rows.x - inputs.mean_) / inputs.scale_,
                (rows.y[:, 0] - target.mean_) / target.scale_,
            )
            some, most = sample_rows(len(x), _MOST_TUNING_ROWS), sample_rows(len(x), _MOST_SVR_ROWS)
            self.best_params_ = _tune_svr(
                x[some], z[some], rows.take(some).draw_folds(FOLDS, seed=0)
            )
            with _threads() as pool:
                svr = pool.submit(SVR(**self.best_params_).fit, x[most], z[most]).result()
            self.support_vectors_, self.scale_ = rows.x[most][svr.support_], inputs.scale_
            self.dual_coef_ = svr.dual_coef_[0] * target.scale_
            self.intercept_ = svr.intercept_ * target.scale_ + target.mean_
            function = RadialBasis(
                self.support_vectors_,
                self.scale_,
                self.best_params_["gamma"],
                self.dual_coef_,
                float(self.intercept_[0]),
            )
            self.model_ = Model.of(replace(names, flat=True), function, data)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    """libsvm releases the GIL but cannot be interrupted, so Ctrl-C does not wait for it."""
    pool = ThreadPoolExecutor(count_threads(None))
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _tune_svr(x: Floats, y: Floats, folds: Folds) -> dict[str, float]:
    distances = euclidean_distances(x, squared=True)
    gamma = max(SVR_GRID["gamma"], key=lambda g: np.exp(-g * distances).var())
    best = {"C": 4.0, "gamma": float(gamma), "epsilon": 0.125}

    def walk(name: str, values: Floats, least: float) -> tuple[float, float]:
        value, idle = best[name], 0
        for tried in values.tolist():
            error = _tuning_error(SVR(**best | {name: tried}), x, y, folds)
            idle = 0 if error < (1 - _LEAST_GAIN) * least else idle + 1
            least, value = min((least, value), (error, tried))
            if idle == _PATIENCE:
                break
        return least, value

    least = _tuning_error(SVR(**best), x, y, folds)
    with _threads() as pool:
        for name, values in SVR_GRID.items():
            ways = values[values > best[name]], values[values < best[name]][::-1]
            least, best[name] = min(pool.map(partial(walk, name, least=least), ways))
    return best
