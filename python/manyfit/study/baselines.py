"""The classical models that a network has to beat."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from manyfit.arrays import Bools, Floats
from manyfit.study.columns import inputs_frame, targets_frame
from manyfit.training.plan import FOLDS
from manyfit.training.scheduler import count_threads
from manyfit.training.splits import draw_folds, group_codes, units_of

SVR_GRID = {
    "epsilon": 2.0 ** np.arange(-15, 1),
    "C": 2.0 ** np.arange(-5, 11),
    "gamma": 2.0 ** np.arange(-20, 11),
}
_MOST_TUNING_ROWS, _MOST_SVR_ROWS = 250, 3000  # libsvm's time grows faster than the rows squared


@dataclass(frozen=True, eq=False)
class LeastSquares:
    coefficients: pd.DataFrame  # the intercept first: coefficient, std_error, t, p, vif, share
    r2: float
    residual_sd: float
    f: float
    f_p: float
    durbin_watson: float


def least_squares(X: ArrayLike, y: ArrayLike) -> LeastSquares:
    """Ordinary least squares of one target, with its diagnostics.

    `share` is an input's part of the summed absolute standardised coefficients. Durbin–Watson takes
    the rows in the order given.
    """
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.stattools import durbin_watson

    x = inputs_frame(X)
    target = targets_frame(y, len(x))
    if target.shape[1] != 1:
        raise ValueError(f"least_squares takes one target at a time, not {target.shape[1]}.")
    spread = x.std(ddof=0)
    standard = (x - x.mean()) / spread.where(x.max() > x.min(), np.inf)
    if len(x) < x.shape[1] + 2 or np.linalg.matrix_rank(standard) < x.shape[1]:
        raise ValueError(
            "The coefficients are not determined: an input is constant or a combination of others, "
            f"or {len(x)} rows are too few for {x.shape[1]} inputs."
        )
    # Columns of one size keep the standard errors accurate where the inputs' units differ widely.
    design = np.column_stack([np.ones(len(x)), x])
    units = np.linalg.norm(design, axis=0)
    fit = OLS(target.to_numpy()[:, 0], design / units).fit()
    size = np.abs(fit.params / units)[1:] * spread.to_numpy()
    table = {
        "coefficient": fit.params / units,
        "std_error": fit.bse / units,
        "t": fit.tvalues,
        "p": fit.pvalues,
        "vif": [np.nan, *np.linalg.inv(standard.T @ standard / len(x)).diagonal()],
        "share": [np.nan, *size / size.sum()],
    }
    statistics = (
        fit.rsquared,
        np.sqrt(fit.scale),
        fit.fvalue,
        fit.f_pvalue,
        durbin_watson(fit.resid),
    )
    return LeastSquares(pd.DataFrame(table, ["intercept", *x.columns]), *map(float, statistics))


def _folds(rows: int, groups: ArrayLike | None, ordered: bool) -> list[Bools]:
    unit = units_of(None if groups is None else group_codes(groups, rows), rows)
    if unit.max() == 0:
        raise ValueError("Tuning needs at least two rows or groups, but there is 1 sample.")
    fold = draw_folds(unit, FOLDS, ordered, seed=0)
    return [fold == k for k in range(fold.max() + 1)]


def _held_out_sse(model: Any, x: Floats, y: Floats, folds: list[Bools]) -> float:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        errors = [model.fit(x[~held], y[~held]).predict(x[held]) - y[held] for held in folds]
    return float(np.square(np.concatenate(errors)).sum())


class PCR(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares on the first principal components of the standardised inputs.

    Without `n_components`, five folds choose it.
    """

    def __init__(self, n_components: int | None = None, *, ordered: bool = False) -> None:
        self.n_components = n_components
        self.ordered = ordered

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        x, t = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)

        def model(count: int) -> Pipeline:
            return make_pipeline(
                StandardScaler(), PCA(count, svd_solver="full"), LinearRegression()
            )

        self.n_components_ = self.n_components
        if self.n_components_ is None:
            folds = _folds(len(x), groups, self.ordered)
            most = max(1, min(x.shape[1], *(int((~held).sum()) - 1 for held in folds)))
            counts = np.unique(np.geomspace(1, most, 25).round().astype(int)).tolist()
            self.n_components_ = min(counts, key=lambda n: _held_out_sse(model(n), x, t, folds))
        scaler, pca, line = model(self.n_components_).fit(x, t)
        self.coef_ = line.coef_ @ pca.components_ / scaler.scale_
        self.intercept_ = line.intercept_ - self.coef_ @ scaler.mean_
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return np.asarray(x @ self.coef_.T + self.intercept_)


class TunedSVR(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """RBF support vector regression on standardised data, tuned over `SVR_GRID` by five folds.

    It starts from the gamma that spreads the kernel's values most, then searches one parameter at a
    time: 63 points in place of 7,936.
    """

    def __init__(self, *, ordered: bool = False) -> None:
        self.ordered = ordered

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        raw, y = validate_data(self, X, np.ravel(y), dtype=np.float64, y_numeric=True)
        inputs, target = StandardScaler().fit(raw), StandardScaler().fit(np.c_[y])
        x, z = (raw - inputs.mean_) / inputs.scale_, (y - target.mean_) / target.scale_
        some = slice(None, None, -(-len(x) // _MOST_TUNING_ROWS))
        folds = _folds(
            len(x[some]), None if groups is None else np.asarray(groups)[some], self.ordered
        )
        distances = euclidean_distances(x[some], squared=True)
        best = {
            "C": 4.0,
            "gamma": max(SVR_GRID["gamma"], key=lambda g: np.exp(-g * distances).var()),
        }
        error = partial(_held_out_sse, x=x[some], y=z[some], folds=folds)
        with ThreadPoolExecutor(count_threads(None)) as pool:  # libsvm releases the GIL
            for name, values in SVR_GRID.items():
                errors = pool.map(error, [SVR(**best | {name: v}) for v in values])
                best[name] = float(values[np.argmin(list(errors))])
        self.best_params_, most = best, slice(None, None, -(-len(x) // _MOST_SVR_ROWS))
        model = SVR(**best).fit(x[most], z[most])
        self.support_vectors_, self.scale_ = raw[most][model.support_], inputs.scale_
        self.dual_coef_ = model.dual_coef_[0] * target.scale_
        self.intercept_ = model.intercept_ * target.scale_ + target.mean_
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False) / self.scale_
        support = self.support_vectors_.reshape(-1, x.shape[1]) / self.scale_
        kernels = (
            np.exp(-self.best_params_["gamma"] * cdist(x[rows], support, "sqeuclidean"))
            for rows in gen_batches(len(x), 1000)
        )
        return np.asarray(np.concatenate([k @ self.dual_coef_ for k in kernels]) + self.intercept_)
