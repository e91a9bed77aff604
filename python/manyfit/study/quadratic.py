"""The full quadratic by least squares: the usual model of a designed experiment."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from manyfit.arrays import Floats
from manyfit.data.designs import quadratic_basis


class LackOfFit(NamedTuple):
    """Whether the quadratic misses the settings' means by more than their replicates scatter."""

    f: float
    p: float
    pure_error: float  # the replicates' standard deviation
    df_lack_of_fit: int
    df_pure_error: int


def quadratic() -> Pipeline:
    terms = PolynomialFeatures(2, include_bias=False)
    return make_pipeline(StandardScaler(), terms, LinearRegression())


def has_quadratic(x: Floats) -> bool:
    """Whether these rows determine one, with settings to spare."""
    basis = quadratic_basis(settings := np.unique(x, axis=0))
    return basis is not None and len(settings) >= basis.shape[1] + 2


def lack_of_fit(x: Floats, y: Floats) -> LackOfFit | None:
    """None without replicates that differ, or without settings to spare."""
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    if not len(y) or (basis := quadratic_basis(x)) is None:
        return None
    setting = np.unique(x, axis=0, return_inverse=True)[1].ravel()
    means = (np.bincount(setting, y := y - y.mean()) / np.bincount(setting))[setting]
    lack, pure = np.sum((means - basis @ (basis.T @ y)) ** 2), np.sum((y - means) ** 2)
    spare, repeats = int(setting.max()) + 1 - basis.shape[1], len(y) - int(setting.max()) - 1
    if spare < 1 or not pure > 1e-24 * (y @ y):
        return None
    f = float(lack / spare / (pure / repeats))
    return LackOfFit(
        f, float(fdtrc(spare, repeats, f)), float(np.sqrt(pure / repeats)), spare, repeats
    )
