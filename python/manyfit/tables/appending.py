"""Several tables of the same columns, as one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manyfit.arrays import Bools
from manyfit.data.columns import Column, check_prefixes, stated_units, with_ranges
from manyfit.data.names import is_numeric, matches
from manyfit.tables.reading import Reading


def appended(first: Reading, later: Reading, counters: list[str]) -> Reading:
    """The rows of both, with the first one's names and units. The row numbers go on counting, and
    so do the `counters`."""
    table, attrs = first.table, first.table.attrs
    names = {own: _known_as(own, list(table.columns)) for own in later.table.columns}
    if len(set(names.values())) < len(names):
        raise ValueError(f"Two columns of {later.source} fit one of {first.source}.")
    columns, faults = {}, {}
    for own, name in names.items():
        try:
            columns[name] = _alike(first, later, name, own) if name in table else later.table[own]
        except ValueError as error:
            columns[name], faults[name] = np.nan, f"In {later.source}: {error}"
    for name in counters:
        columns[name] = table[name].max() + 1 + np.arange(len(later.table))
    added = pd.DataFrame(columns, later.table.index)
    if not faults and (repeats := _repeats(table, added.drop(columns=counters))).any():
        note = f"{repeats.sum()} rows of {later.source} are in {first.source} too, and count once."
        first = replace(first, notes=[*first.notes, note])
        return (
            first
            if repeats.all()
            else appended(first, later.take(np.flatnonzero(~repeats)), counters)
        )
    absent = {name: later.source for name in table if name not in added}
    absent |= {name: first.source for name in added if name not in table}
    both = pd.concat([table, added.dropna(axis=1, how="all")], ignore_index=True)
    both = both.reindex(columns=list(dict.fromkeys([*table, *added])))
    both.attrs, offset = attrs, int(first.rows.max()) + 1 - int(later.rows.min())
    note = f"The rows of {later.source} are numbered on, so its row {later.rows.min()} is row "

    def joined(ours: dict[str, str], theirs: dict[str, str]) -> dict[str, str]:
        return {names[own]: f"In {later.source}: {text}" for own, text in theirs.items()} | ours

    return replace(
        first,
        table=both,
        rows=np.r_[first.rows, later.rows + offset],
        source=f"{first.source} and {later.source}",
        notes=[
            *first.notes,
            *(
                f"{later.source}: {text}"
                for text in later.notes
                if text not in first.notes and "as fractions" not in text
            ),
            f"{note}{later.rows.min() + offset}.",
        ],
        faults=faults | joined(first.faults, later.faults),
        doubts=joined(first.doubts, later.doubts),
        absent=absent | first.absent,
    )


def _repeats(old: pd.DataFrame, new: pd.DataFrame) -> Bools:
    """The new rows that are old ones, if one table is mostly a copy of the other. A few equal rows
    are replicates."""
    shared = [name for name in new if name in old]
    both = pd.concat([old[shared], new[shared].dropna(axis=1, how="all")], ignore_index=True)
    keys = pd.util.hash_pandas_object(both, index=False).to_numpy()
    found = np.isin(keys[len(old) :], keys[: len(old)])
    return np.asarray(found & (found.sum() > max(3, min(len(old), len(new)) / 2)))


def _known_as(name: str, names: list[str]) -> str:
    found = matches(name, names, partly=False)
    return found[0] if len(found) == 1 else name


def _alike(first: Reading, later: Reading, name: str, own: str) -> pd.Series:
    """A later column, as the first table would hold it."""
    old, new = first.table[name], later.table[own]
    if old.isna().all() or new.isna().all():
        return new
    if is_numeric(old) != is_numeric(new) or (old.dtype.kind == "M") != (new.dtype.kind == "M"):
        raise ValueError(f"{own!r} holds {_kind(new)}, but in {first.source} {_kind(old)}.")
    if _kind(old) == "text":  # A CSV file for spreadsheets has an apostrophe before a sign.
        bare = new.str.removeprefix("'")
        return bare.where(bare.isin(old), new)
    if not is_numeric(old):
        return new
    check_prefixes(name, own)
    unit, attrs = stated_units(first.table)[name], later.table.attrs
    column = Column(name, unit, percent=name in first.table.attrs.get("fractions", ()))
    column.check_unit(stated_units(later.table)[own])
    (column,) = with_ranges([column], old.to_numpy(float)[:, None])
    kinds = (own in attrs.get(kind, ()) for kind in ("fractions", "hours"))
    return pd.Series(column.measured_as_trained(new.to_numpy(float), *kinds), new.index)


def _kind(column: pd.Series) -> str:
    return "numbers" if is_numeric(column) else "times" if column.dtype.kind == "M" else "text"
