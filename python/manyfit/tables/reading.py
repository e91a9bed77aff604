"""A table as it was read, and the rules that any table's columns are held to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import AnyArray, Floats, Ints
from manyfit.data.cells import Parsed, without_codes
from manyfit.data.checks import as_frame
from manyfit.data.columns import Missing, as_numbers, missing_codes
from manyfit.data.names import MARKS, find_column, is_numeric, text_of
from manyfit.data.times import parse_times
from manyfit.words import rows_in_words

_CODE = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?|-[1-9]00+")


@dataclass(eq=False)
class Reading:
    """`table.attrs` has the "units", the "decimal" mark if the file showed one, and names the
    columns of "fractions" and of "hours"."""

    table: pd.DataFrame
    rows: Ints  # each row's id: its number in the file, from 1, or its position in a DataFrame
    source: str
    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # by column: why it cannot be used
    doubts: dict[str, str] = field(default_factory=dict)  # by column: what may be a missing code
    encoding: str | None = None
    absent: dict[str, str] = field(default_factory=dict)  # by column: one of the files without it

    def take(self, at: AnyArray) -> Reading:
        return replace(self, table=self.table.iloc[at].reset_index(drop=True), rows=self.rows[at])


class Columns:
    """Gives each column its type, once, and builds the reading."""

    def __init__(self, rows: Ints, codes: Sequence[str], units: dict[str, str]) -> None:
        self.reading, self._codes = Reading(pd.DataFrame(), rows, "a table"), codes
        self._columns: dict[str, Any] = {}
        self._attrs: dict[str, Any] = {"units": dict(units), "fractions": [], "hours": []}

    def add_numbers(self, name: str, parsed: Parsed) -> None:
        reading = self.reading
        values = self._columns[name] = without_codes(parsed.values, self._codes)
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        if np.isinf(ends).any():
            row = reading.rows[np.isinf(values).argmax()]
            reading.faults[name] = f"Column {name!r} is infinite in row {row}. Mend or empty it."
        elif code := _likely_code(values, ends):
            reading.doubts[name] = (
                f"Column {name!r} has {code}, far from its other values. If that means no value, "
                f"say so (`missing={code}`)."
            )
        reading.notes += [f"{name}: {note}" for note in parsed.notes]
        if parsed.unit:
            self._attrs["units"][name] = parsed.unit
        if parsed.is_fraction:
            self._attrs["fractions"].append(name)
            reading.notes.append(f"{name}: Percentages were read as fractions, 29% as 0.29.")
        if parsed.is_hours:
            self._attrs["hours"].append(name)

    def add_text(self, name: str, cells: pd.Series) -> None:
        """A mark such as "None" or "-" may be a real level, such as no catalyst."""
        codes, distinct = pd.factorize(cells)
        texts = [text_of(cell) for cell in distinct.tolist()]
        kept = [t if t and not (t[0] == "#" and t in MARKS) else None for t in [*texts, ""]]
        self._columns[name] = pd.array(kept, "str")[codes]

    def add(self, name: str, cells: pd.Series, parsed: Parsed) -> None:
        """Timestamps, or numbers if most of its cells are, or else text."""
        if parsed.times is not None:
            self._columns[name] = parsed.times.array
            self.reading.notes += [f"{name}: {note}" for note in parsed.notes]
            if rows := self.reading.rows[parsed.stray.index].tolist():
                self.reading.notes.append(
                    f"{name}: No time could be read in {rows_in_words(rows)}."
                )
            return None
        if not len(parsed.stray):
            return self.add_numbers(name, parsed)
        if np.count_nonzero(~np.isnan(parsed.values)) > len(parsed.stray):
            row, cell = self.reading.rows[parsed.stray.index[0]], parsed.stray.iloc[0]
            self.reading.faults[name] = (
                f"Column {name!r} holds numbers, but row {row} has {cell!r}. Mend the cell, or say "
                "that it means no value (`missing=`), or keep the column as text (`text=`)."
            )
        return self.add_text(name, cells)

    def done(self) -> Reading:
        self.reading.table = pd.DataFrame(self._columns, copy=False)
        units = {name: unit for name, unit in self._attrs["units"].items() if unit}
        self.reading.table.attrs = {k: v for k, v in self._attrs.items() if v} | {"units": units}
        return self.reading


def from_frame(frame: Any, missing: Missing, text: Sequence[str], first_row: int = 0) -> Reading:
    """A table that is already in memory, held to the rules for a file's columns."""
    table, codes = as_frame(frame), missing_codes(missing)
    attrs, name = table.attrs, table.index.name or "timestamp"
    has_clock = isinstance(table.index, pd.DatetimeIndex) and name not in table
    table = table.rename_axis(name).reset_index(drop=not has_clock)
    table.attrs = {}  # pandas would copy them with every column.
    as_text = {find_column(name, table.columns) for name in text}
    columns = Columns(first_row + np.arange(len(table)), codes, attrs.get("units", {}))
    for name, cells in table.items():
        if name in as_text or isinstance(cells.dtype, pd.CategoricalDtype):
            columns.add_text(name, cells)
            continue
        parsed = parse_times(cells) or as_numbers(cells, codes)
        if is_numeric(cells):
            parsed = parsed._replace(
                is_fraction=name in attrs.get("fractions", ()),
                is_hours=name in attrs.get("hours", ()),
            )
        columns.add(name, cells, parsed)
    reading = columns.done()
    reading.notes = list(attrs.get("notes", reading.notes))
    reading.table.attrs |= {"decimal": attrs["decimal"]} if "decimal" in attrs else {}
    return reading


def _likely_code(values: Floats, ends: tuple[float, float]) -> str | None:
    for end in ends:
        if abs(end) >= 99 and _CODE.fullmatch(code := text_of(float(end))):
            rest = values[(values != end) & ~np.isnan(values)]
            if len(rest) > 4 and (
                end < 0 <= rest.min() or np.abs(rest - end).min() > 2 * np.ptp(rest)
            ):
                return code
    return None
