"""A plant historian's exports: long tables of tags, and lab results that join them by time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from manyfit.data.columns import as_numbers
from manyfit.data.names import plain
from manyfit.data.sequence import averaged
from manyfit.data.times import Clock, clock_of
from manyfit.tables.reading import Reading, from_frame
from manyfit.tables.sources import MOST_COLUMNS
from manyfit.words import rows_in_words

_TAG = re.compile(r"tag|var|point|signal|sensor|item|param|channel|messstelle|^name$")
_VALUE = re.compile(r"val(ue)?$|^value|wert$|^reading|^result|^pv$")
_QUALITY = re.compile(r"valid|quality|status")
_MOST_CELLS = 200_000_000


def widened(reading: Reading, codes: Sequence[str]) -> Reading:
    """A table with a row per tag and time gets a column per tag. Any other stays as it is."""
    table = reading.table
    names = {name: plain(name) for name in table} if table.shape[1] < 12 else {}
    values = [name for name, words in names.items() if _VALUE.search(words)]
    tags = [
        n
        for n, words in names.items()
        if _TAG.search(words) and n not in values and table[n].dtype == "str"
    ]
    if len(values) != 1 or not tags or (clock := clock_of(table)) is None:
        return reading
    parsed = as_numbers(table[values[0]], codes)
    long = pd.DataFrame({"tag": table[tags[0]], "time": clock.times, "value": parsed.values})
    long = long.assign(text=parsed.stray, row=reading.rows).dropna(subset=["tag", "time"])
    if long["value"].isna().all() or not 1 < (count := long["tag"].nunique()) <= len(long) / 2:
        return reading
    kinds = long.groupby("tag")[["value", "text"]].count() > 0
    if (mixed := long["text"].notna() & long["tag"].map(kinds["value"])).any():
        tag, _, _, text, row = long[mixed].iloc[0]
        raise ValueError(
            f"Tag {tag!r} holds numbers, but row {row} has {text!r}. Mend the cell, or say that it "
            "means no value (`missing=`)."
        )
    notes = [f"Each of the {count} tags in {tags[0]!r} became a column."]
    for name in (name for name, words in names.items() if _QUALITY.search(words)):
        flag = table[name][long.index]
        is_bad = flag.eq(0) & ("valid" in names[name]) | flag.astype("str").str.contains("(?i)bad")
        long["value"] = long["value"].mask(is_bad)
        notes += [
            f"Left out as bad by {name!r}: {rows_in_words(long['row'][is_bad].tolist())}."
        ] * bool(is_bad.any())
    if long["time"].nunique() > 1.2 * long["tag"].value_counts().max():
        # Each tag has its own times. A value counts at the next step, and never at an earlier one.
        steps = long.sort_values("time").groupby("tag")["time"].diff().groupby(long["tag"]).median()
        step = max(steps.median().round("s"), pd.Timedelta(seconds=1))
        long["time"] = long["time"].dt.ceil(step)
        notes.append(
            f"Their times differ. A row has the means of the last {step.total_seconds():g} s."
        )
    if count > MOST_COLUMNS or count * long["time"].nunique() > _MOST_CELLS:
        raise ValueError(
            f"Its {count:,} tags would fill over {_MOST_CELLS:,} cells or {MOST_COLUMNS:,} columns."
        )
    cells = long.groupby(["time", "tag"])
    wide, states = cells["value"].mean().unstack()[long["tag"].unique()], kinds.index[kinds["text"]]
    if len(states):  # such as Running and Stopped
        wide = wide.assign(**cells["text"].last().unstack()[states])
    found = from_frame(wide.rename_axis(index=clock.columns[0], columns=None), None, ())
    rows = long.groupby("time")["row"].min().to_numpy()
    return replace(
        reading,
        table=found.table,
        rows=rows,
        notes=reading.notes + notes,
        faults=found.faults,
        doubts=found.doubts,
    )


def joined(
    log: Reading, lab: Reading, window: float, dead_time: float
) -> tuple[Reading, list[str]]:
    """A row per lab result, with the log's means over the window that ended a dead time before it.
    Also the lab's own columns, which the plant does not know in time."""
    times, own = _clock(log), _clock(lab)
    # A sample is taken before it is received or reported.
    for name in lab.table.select_dtypes(["datetime", "datetimetz"]):
        other = clock_of(lab.table[[name]])
        if other and len(own.columns) == 1 and (other.times < own.times).mean() > 0.5:
            own = other if (other.times != other.times.dt.normalize()).any() else own
    zones = [
        getattr(r.table[c.columns[0]].dtype, "tz", None) for r, c in ((log, times), (lab, own))
    ]
    if (zones[0] is None) != (zones[1] is None):
        raise ValueError("The times of one file have a time zone, and the other's have none.")
    results = [name for name in lab.table if name not in own.columns]
    if both := [name for name in results if name in log.table]:
        raise ValueError(f"Both files have a column {both[0]!r}. Rename one of them.")
    signals = log.table.drop(columns=list(times.columns))
    means, is_empty = averaged(signals, times, own.times - pd.Timedelta(seconds=dead_time), window)
    if is_empty.all():
        raise ValueError(
            f"No lab result has log rows in its window. The log runs from {times.times.min()} to "
            f"{times.times.max()}, and the results from {own.times.min()} to {own.times.max()}."
        )
    table = pd.concat([lab.table, means], axis=1)
    table.attrs = {"units": log.table.attrs["units"] | lab.table.attrs["units"]} | {
        key: [*log.table.attrs.get(key, ()), *lab.table.attrs.get(key, ())]
        for key in ("fractions", "hours")
    }
    table.attrs["decimal"] = log.table.attrs.get("decimal", "")
    notes = [
        *log.notes,
        *lab.notes,
        f"Each lab result has the log's means over {window / 60:g} min, ending "
        f"{dead_time / 60:g} min before its {own.columns[0]!r}. "
        f"Rows are numbered as in {lab.source}.",
    ]
    if is_empty.any():
        notes.append(
            f"Not used, no log rows in the window: {rows_in_words(lab.rows[is_empty].tolist())}."
        )
    source = f"{lab.source} and {log.source}"
    found = Reading(
        table, lab.rows, source, notes, log.faults | lab.faults, log.doubts | lab.doubts
    )
    return found.take(np.flatnonzero(~is_empty)), results


def _clock(reading: Reading) -> Clock:
    if (clock := clock_of(reading.table)) is None:
        raise ValueError(f"Lab results join by time, but {reading.source} has no timestamps.")
    return clock
