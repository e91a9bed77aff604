"""Evidence that rows belong to runs, or follow each other in time."""

import numpy as np
import pandas as pd

from manyfit.analysis.inputs import RUN_NAME
from manyfit.arrays import Floats, Ints
from manyfit.data.names import plain
from manyfit.data.sequence import is_sorted, runs_of


def find_runs(table: pd.DataFrame, inputs: list[str]) -> tuple[Ints, str | None, str] | None:
    """(each row's run, the column that names it if one does, the evidence in words)"""
    for name, column in table.items():
        if RUN_NAME.fullmatch(plain(name)) and 2 < column.ffill().nunique() <= len(table) / 1.5:
            runs = runs_of(column)
            return runs, str(name), f"column {name!r} puts the rows in {runs.max() + 1} runs"
    for name, column in table[inputs].select_dtypes("number").items():
        if (rises := _rises(column.to_numpy(np.float64))) is not None:
            return rises, None, f"{name!r} starts again {rises.max()} times, as in separate runs"
    return None


def wanders(inputs: pd.DataFrame, targets: pd.DataFrame) -> bool:
    """Whether a target and most inputs move a little with each row, as in a plant's log.

    A designed experiment holds its slow factors still, and a sorted table has a monotonic column.
    """

    def drifts(column: pd.Series) -> bool:
        return bool((column.diff().abs() > 0).mean() > 0.5 and column.autocorr() > 0.7)

    numbers = inputs.select_dtypes("number")
    columns = [column.dropna() for table in (numbers, targets) for _, column in table.items()]
    if any(map(is_sorted, columns)):
        return False
    drifting, count = list(map(drifts, columns)), numbers.shape[1]
    return any(drifting[count:]) and sum(drifting[:count]) > count / 2


def _rises(values: Floats) -> Ints | None:
    """Stretches over which the column rises, if they are far longer than chance would make them."""
    steps = np.diff(values)
    runs = np.r_[0, np.cumsum(steps < -2 * np.nanmedian(np.abs(steps)))]  # a dip is no new start
    return (
        runs
        if runs[-1] >= 2 and np.mean(steps > 0) > 0.8 and np.median(np.bincount(runs)) >= 5
        else None
    )
