"""Rows in sequence: timestamps, runs, and past values as inputs."""

import re
import warnings
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.names import is_numeric, levels_of, plain

_MOST_STAMPS = 20_000
_CLOCK_NAME = re.compile(r"(?<![a-z])(date|datetime|timestamp|epoch|datum|step|year)(?![a-z])")
_STAMP = (
    r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}|[A-Za-z]{3,9} \d\d?, \d{4}|\d{1,2}:\d\d"
)


def is_sorted(column: pd.Series) -> bool:
    return bool(column.is_monotonic_increasing or column.is_monotonic_decreasing)


def is_timestamp(name: str, column: pd.Series) -> bool:
    values = column.dropna()
    if not is_numeric(column):
        return bool(values.size and values.head(50).astype(str).str.match(_STAMP).mean() > 0.8)
    is_epoch = plain(name) == "time" and values.min() > 3e4  # days since 1900, or Unix time
    is_clock = bool(_CLOCK_NAME.search(plain(name)) or is_epoch)
    return is_clock and is_sorted(values) and values.nunique() > 2


def _steps(column: pd.Series) -> Floats:
    """The steps between successive timestamps. 01/02/2024 is read the way that sorts them best."""
    values = column.dropna().head(_MOST_STAMPS)
    if is_numeric(column):
        return np.diff(np.asarray(values, np.float64))
    with warnings.catch_warnings(action="ignore"):
        readings = [
            pd.to_datetime(values, errors="coerce", dayfirst=d, utc=True) for d in (False, True)
        ]
    steps = [
        r.dropna().diff().dt.total_seconds().to_numpy()[1:]
        for r in readings
        if r.notna().mean() > 0.9
    ]
    return max(steps, key=lambda s: (abs(np.sign(s).sum()), -np.abs(s).sum()), default=np.zeros(0))


def direction(column: pd.Series) -> int:
    """1 if a timestamp column runs oldest first, -1 if newest first, 0 if neither."""
    steps = _steps(column)
    moves = np.sign(steps[steps != 0])
    return int(np.sign(moves.mean())) if len(moves) > 1 and abs(moves.mean()) > 0.9 else 0


def with_clock(table: pd.DataFrame) -> pd.DataFrame:
    """An index of timestamps becomes a column."""
    name = table.index.name or "timestamp"
    has_clock = isinstance(table.index, pd.DatetimeIndex) and name not in table
    return table.rename_axis(name).reset_index() if has_clock else table


def check_spacing(table: pd.DataFrame, group: str | None) -> list[str]:
    """Lags count rows. Refuses rows that run backwards, and returns notes on uneven steps."""
    notes = []
    for name, column in with_clock(table).items():
        if not is_timestamp(name, column) or not (sense := direction(column)):
            continue
        if sense < 0:
            raise ValueError("The newest row comes first. For lags, sort the rows oldest first.")
        steps = _steps(column)
        if not group and (usual := np.median(steps)) and (gaps := np.sum(steps > 1.5 * usual)):
            notes.append(f"Gaps in {name!r}: {gaps}. Lags count rows, so they reach across a gap.")
    return notes


def runs_of(column: pd.Series) -> Ints:
    """Each row's run, numbered as they appear. A run's name is often on its first row only."""
    return np.asarray(pd.factorize(levels_of(column.ffill()))[0])


def lagged_name(source: str, lag: int) -> str:
    return f"{source}[t-{lag}]"


def past_values(
    table: pd.DataFrame,
    shifts: Sequence[tuple[str, int]],
    bridged: Collection[str],
    run: str | None,
) -> tuple[pd.DataFrame, Bools]:
    """A column per (source, lag), and which rows come too early in their run to have them all.

    A gap in a `bridged` source is filled by the value before it.
    """
    runs = runs_of(table[run]) if run else np.zeros(len(table))
    sources = table[list(dict.fromkeys(source for source, _ in shifts))].reset_index(drop=True)
    known = [source for source in sources if source in bridged]
    sources[known] = sources[known].groupby(runs).ffill()
    by_run = sources.groupby(runs)
    past = {lagged_name(source, k): by_run[source].shift(k).to_numpy() for source, k in shifts}
    early = by_run.cumcount().to_numpy() < max((k for _, k in shifts), default=0)
    return pd.DataFrame(past, table.index), early
