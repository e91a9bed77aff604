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
        Rows of one run share its errors. The tests then count runs, and not rows. A coefficient
        that one run alone determines has none.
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
    error, freedom, f, f_freedom = fit.bse, fit.df_resid, fit.fvalue, fit.df_resid
    unit = independent(fit.resid, None if groups is None else units_of(groups, len(x)), ordered)
    if unit.max() + 1 < len(x):
        error, f, freedom = _jackknife(design / units, target.to_numpy()[:, 0], unit)
        f_freedom = freedom - x.shape[1] + 1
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


def _jackknife(design: Floats, y: Floats, unit: Ints) -> tuple[Floats, float, int]:
    """The coefficients' standard errors from leaving out each unit (MacKinnon, Nielsen and Webb
    2023), Hotelling's F that all slopes are 0, and the errors' degrees of freedom."""
    unit = unit % max(_MOST_UNITS, 2 * design.shape[1])
    # In an orthonormal basis, whose first column is the intercept's, units and offsets drop out.
    basis, root = np.linalg.qr(design)
    fitted, inverse, count = basis.T @ y, np.linalg.inv(root), int(unit.max()) + 1
    errors, moves, is_lone = (
        y - basis @ fitted,
        np.zeros((count, len(root))),
        np.zeros(len(root), bool),
    )
    for k in range(count):
        own = basis[unit == k]
        left, ways = np.linalg.eigh(np.eye(len(root)) - own.T @ own)
        kept = left > 1e-9
        moves[k] = ways[:, kept] @ (errors[unit == k] @ own @ ways[:, kept] / left[kept])
        # What one unit alone determines cannot be told from that unit's own error.
        is_lone |= np.linalg.norm(inverse @ ways[:, ~kept], axis=1) > 1e-6 * np.linalg.norm(
            inverse, axis=1
        )
    moves *= np.sqrt((count - 1) / count)
    error = np.where(is_lone, np.nan, np.linalg.norm(moves @ inverse.T, axis=0))
    if is_lone.any() or count <= (slopes := len(root) - 1):
        return error, np.nan, count - 1
    distance = fitted[1:] @ np.linalg.lstsq(moves[:, 1:].T @ moves[:, 1:], fitted[1:])[0]
    return error, float(distance * (count - slopes) / ((count - 1) * slopes)), count - 1
