"""Ordinary least squares, with the diagnostics that papers report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manyfit.arrays import Floats, Ints
from manyfit.data.checks import inputs_frame, targets_frame
from manyfit.data.splits import units_of
from manyfit.data.units import independent

_MOST_UNITS = 200  # More are merged, which leaves them independent.


@dataclass(frozen=True, eq=False)
class LeastSquares:
    coefficients: pd.DataFrame  # the intercept first: coefficient, std_error, t, p, vif, share
    r2: float
    residual_sd: float
    f: float
    f_p: float
    durbin_watson: float


def least_squares(
    X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, ordered: bool = False
) -> LeastSquares:
    """Ordinary least squares of one target, with its diagnostics.

    `share` is an input's part of the summed absolute standardised coefficients. Durbin–Watson takes
    the rows in the order given.

    Parameters
    ----------
    X, y : tables or arrays
        The inputs and the targets, a row for each measurement.
    groups : a label for each row, optional
        Rows of one run share its errors. The tests then count runs, and not rows.
    ordered : bool
        The rows follow each other in time, so the tests count stretches of time.
    """
    from scipy import stats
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
    covariance, freedom, f, f_freedom = fit.cov_params(), fit.df_resid, fit.fvalue, fit.df_resid
    unit = independent(fit.resid, None if groups is None else units_of(groups, len(x)), ordered)
    if unit.max() + 1 < len(x):
        covariance, freedom = _jackknife(design / units, fit.resid, unit)
        f, f_freedom = _hotelling(fit.params[1:], covariance[1:, 1:], freedom)
    error = np.sqrt(covariance.diagonal())
    with np.errstate(divide="ignore", invalid="ignore"):
        t = fit.params / error
    table = {
        "coefficient": fit.params / units,
        "std_error": error / units,
        "t": t,
        "p": 2 * stats.t.sf(np.abs(t), freedom),
        "vif": [np.nan, *np.linalg.inv(standard.T @ standard / len(x)).diagonal()],
        "share": [np.nan, *size / size.sum()],
    }
    f_p = stats.f.sf(f, x.shape[1], f_freedom)
    statistics = fit.rsquared, np.sqrt(fit.scale), f, f_p, durbin_watson(fit.resid)
    return LeastSquares(pd.DataFrame(table, ["intercept", *x.columns]), *map(float, statistics))


def _jackknife(design: Floats, errors: Floats, unit: Ints) -> tuple[Floats, int]:
    """The coefficients' covariance from leaving out each unit, and its degrees of freedom
    (MacKinnon, Nielsen and Webb 2023)."""
    unit = unit % max(_MOST_UNITS, 2 * design.shape[1])
    basis, root = np.linalg.qr(design)
    moves = []
    for k in range(count := int(unit.max()) + 1):
        own = basis[unit == k]
        rest = np.eye(len(root)) - own.T @ own + 1e-10 * np.eye(len(root))
        moves.append(np.linalg.solve(rest, own.T @ errors[unit == k]))
    moved = np.linalg.solve(root, np.transpose(moves))
    return moved @ moved.T * ((count - 1) / count if count > 1 else np.nan), count - 1


def _hotelling(slopes: Floats, covariance: Floats, freedom: int) -> tuple[float, int]:
    """The F that all slopes are 0, and the degrees of freedom of its denominator."""
    if (left := freedom - len(slopes) + 1) < 1:
        return np.nan, 1
    distance = slopes @ np.linalg.lstsq(covariance, slopes)[0]
    return float(distance * left / (freedom * len(slopes))), left
