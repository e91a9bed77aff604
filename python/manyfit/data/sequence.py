"""Rows in sequence: their order, their runs, and past values as inputs."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.names import is_numeric, levels_of, plain
from manyfit.data.records import Records
from manyfit.data.times import Clock, clock_of


def time_order(table: pd.DataFrame, run: str | None) -> tuple[Ints, list[str]]:
    """The rows' positions, oldest first, and notes on uneven steps: lags count rows."""
    order = np.arange(len(table))
    if (clock := clock_of(table)) is None:
        return order, []
    times = clock.times.ffill().bfill().to_numpy()
    order = order[::-1] if clock.direction < 0 else order
    order = order[np.argsort(times[order], kind="stable")]
    steps = np.diff(times[order]) / np.timedelta64(1, "s")
    if run or not len(steps) or not (usual := np.median(steps)):
        return order, []
    note = f"Gaps in {clock.columns[0]!r}: {(gaps := np.sum(steps > 1.5 * usual))}."
    return order, [f"{note} Lags count rows, so they reach across a gap."] * bool(gaps)


def spacing_of(table: pd.DataFrame, run: str | None) -> float:
    """The usual seconds between the rows of a run, or 0 if there are too few timestamps to tell."""
    if (clock := clock_of(table)) is None:
        return 0.0
    runs = runs_of(table[run]) if run in table else np.zeros(len(table))
    times = pd.DataFrame({"time": clock.times.array, "run": runs}).dropna().sort_values("time")
    steps = times.groupby("run")["time"].diff().dropna()
    return float(steps.median().total_seconds()) if len(steps) > 2 else 0.0


def averaged(
    table: pd.DataFrame, clock: Clock, ends: pd.Series, window: float
) -> tuple[pd.DataFrame, Bools]:
    """For each of `ends`, the rows of the `window` seconds up to it: the mean of numbers, and the
    last of text. Also which windows are empty."""
    # An empty row at each end, sorted after the data of its time, closes a rolling window there.
    times = pd.concat([clock.times, ends], ignore_index=True).dropna().sort_values(kind="stable")
    rows = table.reset_index(drop=True).reindex(times.index)
    numbers = rows[[name for name, column in table.items() if is_numeric(column)]].astype(float)
    span, count = pd.Timedelta(seconds=window), pd.Series(times.index < len(table), times, float)
    found = rows.ffill()
    found[numbers.columns] = numbers.set_axis(times).rolling(span).mean().to_numpy()
    at = len(table) + np.arange(len(ends))
    is_empty = ~(count.rolling(span).sum().set_axis(times.index).reindex(at) > 0).to_numpy()
    return found.reindex(at).set_axis(ends.index), is_empty


def runs_of(column: pd.Series) -> Ints:
    """Each row's run, numbered as they appear. A run's name is often on its first row only."""
    return np.asarray(pd.factorize(levels_of(column.ffill()).map(plain))[0])


def lagged_name(source: str, lag: int) -> str:
    return f"{source}[t-{lag}]"


def rows_held(table: pd.DataFrame, name: str, delay: int, run: str | None, order: Ints) -> Floats:
    """Per row: by how many rows the last known value of a column is older than the delay."""
    values, group = table[[name]].to_numpy(float), runs_of(table[run]) if run else None
    records = Records.of(values[:, :0], values, values[0, :0], group, order)
    ages: Floats = records.as_listed(records.ages(delay))[:, 0]
    return np.where(np.isinf(ages), 0, ages - delay)


def past_values(
    table: pd.DataFrame,
    shifts: Sequence[tuple[str, int]],
    bridged: Collection[str],
    run: str | None,
    order: Ints,
) -> tuple[pd.DataFrame, Bools]:
    """A column per (source, lag), and which rows come too early in their run to have them all.

    A gap in a `bridged` source is filled by the value before it. `order` is that of time.
    """
    runs, back = (runs_of(table[run]) if run else np.zeros(len(table)))[order], np.argsort(order)
    sources = table[list(dict.fromkeys(source for source, _ in shifts))].iloc[order]
    sources = sources.reset_index(drop=True)
    known = [source for source in sources if source in bridged]
    sources[known] = sources[known].groupby(runs).ffill()
    by_run = sources.groupby(runs)
    past = {lagged_name(source, k): by_run[source].shift(k).to_numpy() for source, k in shifts}
    early = by_run.cumcount().to_numpy() < max((k for _, k in shifts), default=0)
    return pd.DataFrame(past, range(len(table))).iloc[back].set_axis(table.index), early[back]
