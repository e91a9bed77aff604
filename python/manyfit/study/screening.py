"""Looking at a table before modelling it. Give these the training rows only."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from manyfit.data.checks import inputs_frame
from manyfit.data.names import NameOrNumber, position
from manyfit.options import check_float


def partial_correlations(table: ArrayLike, of: NameOrNumber | None = None) -> pd.DataFrame:
    """The correlation `r` of each pair of columns, with all the others held constant.

    A small `p` means that they are correlated. The index is the pair or, given `of`, the other
    column. A constant column has NaN.

    Parameters
    ----------
    table : table of numbers
    of : a column, optional
    """
    frame = inputs_frame(table)
    names, varying = list(frame.columns), frame.loc[:, frame.max() > frame.min()]
    freedom = len(frame) - varying.shape[1]  # rows - 2 - controls
    if freedom < 1 or varying.shape[1] < 2:
        raise ValueError(
            "Partial correlations need two columns that vary and more rows than columns, but there "
            f"are {varying.shape[1]} such columns and {len(frame)} rows."
        )
    values, vectors = np.linalg.eigh(varying.corr())
    if values[0] < 1e-12:
        tied = list(varying.columns[np.abs(vectors[:, 0]) > 1e-4])
        raise ValueError(f"Columns {tied} determine each other exactly. Leave one of them out.")
    precision = vectors / values @ vectors.T
    scale = np.sqrt(precision.diagonal())
    square = pd.DataFrame(-precision / np.outer(scale, scale), varying.columns, varying.columns)
    first, second = np.nonzero(~np.eye(len(names), dtype=bool))
    r = square.reindex(index=names, columns=names).to_numpy()[first, second]
    t = r * np.sqrt(freedom / (1 - r * r))
    pairs = pd.MultiIndex.from_arrays([frame.columns[first], frame.columns[second]])
    found = pd.DataFrame({"r": r, "t": t, "p": 2 * stats.t.sf(np.abs(t), freedom)}, pairs)
    return found if of is None else found[first == position(of, names, "column")].droplevel(0)


def extreme_rows(table: ArrayLike, limit: float = 3.5) -> pd.DataFrame:
    """Cells more than `limit` robust standard deviations from their column's median.

    The index is the row's position, the most extreme first. Nothing is removed: an extreme row may
    be the most informative one.

    Parameters
    ----------
    table : table of numbers
    limit : float
    """
    frame = inputs_frame(table)
    values = frame.to_numpy()
    off = values - np.median(values, axis=0)
    spread = stats.median_abs_deviation(values, scale="normal")
    # Where most values are equal the MAD is 0, and the mean deviation stands in.
    spread = np.where(spread > 0, spread, np.sqrt(np.pi / 2) * np.abs(off).mean(axis=0))
    z = off / np.where(spread > 0, spread, 1)
    rows, columns = np.nonzero(np.abs(z) > check_float("limit", limit, positive=True))
    cells = {
        "column": frame.columns[columns],
        "value": values[rows, columns],
        "z": z[rows, columns],
    }
    found = pd.DataFrame(cells, pd.Index(rows, name="row"))
    return found.sort_values("z", key=np.abs, ascending=False)
