"""Ordinary least squares, with the diagnostics that papers report."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manyfit.data.checks import inputs_frame, targets_frame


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

    Parameters
    ----------
    X, y : tables or arrays
        The inputs and the targets, a row for each measurement.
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
