"""From the cells under a header to a table of numbers and text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Floats, Ints
from manyfit.data.checks import as_frame
from manyfit.data.columns import Missing, as_numbers, missing_codes
from manyfit.data.names import MARKS, find_column, is_numeric, matches, text_of
from manyfit.data.sequence import with_clock
from manyfit.tables.cells import Spelling, looks_numeric
from manyfit.tables.layout import UNIT, Layout
from manyfit.tables.sources import WHITESPACE, TextFile, Worksheet
from manyfit.tables.trimming import foreign_rows
from manyfit.words import rows_in_words

_CODE = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?|-[1-9]00+")


@dataclass(eq=False)
class Reading:
    table: pd.DataFrame
    rows: Ints  # each row's id: its number in the file, from 1, or its position in a DataFrame
    source: str
    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # by column: why it cannot be used
    doubts: dict[str, str] = field(default_factory=dict)  # by column: what may be a missing code


def tidy(
    source: Worksheet | TextFile,
    layout: Layout,
    spelling: Spelling,
    marks: list[str],
    text: Sequence[str],
    cases: bool,
) -> Reading:
    codes = [spelling.number(m.replace(".", spelling.decimal)) for m in marks if looks_numeric(m)]
    words = [mark for mark in marks if not looks_numeric(mark)]
    named = {found for name in text for found in matches(name, list(layout.names.values()))}
    typed = [i for i, name in layout.names.items() if name in named]
    blanks = {i: words for i in layout.numeric if i not in typed}
    cells = source.body(layout.first_row, spelling.decimal, blanks, typed)
    suffixes = {i: _take_unit(cells, i) for i in cells.columns if i not in layout.numeric}
    sorted_cells = {int(i): spelling.sort(cells[i]) for i in cells.columns}
    numbers = pd.DataFrame({i: parts[0] for i, parts in sorted_cells.items()}, copy=False)
    texts = {i: parts[1] for i, parts in sorted_cells.items()}
    stray = {i: t[~t.str.lower().isin(spelling.marks)] for i, t in texts.items()}
    counts = {i: int(numbers[i].count()) for i in texts}

    notes, positions = [], _own_columns(source, layout, numbers, stray)
    numeric = [i for i in positions if counts[i] > len(stray[i]) or not len(stray[i])]
    filled = numbers[positions].notna().any(axis=1)
    for i in positions:
        filled.loc[texts[i].index] = True
    if not numeric or not filled.any():
        raise ValueError("No table of numbers was found.")
    table = numbers[numeric] if filled.all() else numbers.loc[filled, numeric]
    marks_in = (texts[i].index.difference(stray[i].index) for i in numeric)
    own_texts = {i: stray[i] for i in positions}
    if foreign := foreign_rows(table, own_texts, set().union(*marks_in), layout, cases):
        notes.append(f"Left out as totals or notes: {rows_in_words([r + 1 for r in foreign])}.")
        table = table.drop(index=foreign)

    names = _unique([layout.names.get(i, f"column {k}") for k, i in enumerate(positions, 1)])
    as_text = {find_column(name, names) for name in text}
    reading = Reading(pd.DataFrame(), table.index.to_numpy() + 1, "", notes)
    columns = {}
    for i, name in zip(positions, names, strict=True):
        bad = stray[i].drop(foreign, errors="ignore")
        if i in numeric and name not in as_text and not len(bad):
            columns[name] = _numbers(reading, name, table[i].to_numpy(), codes)
            continue
        # "None" or "-" may be a real level of a text column, such as no catalyst.
        own = cells.loc[table.index, i].map(text_of).astype("str")
        columns[name] = own.mask((own == "") | (own.str.startswith("#") & own.isin(MARKS))).array
        if i in numeric and name not in as_text:
            reading.faults[name] = _stray_text(name, bad.index[0] + 1, bad.iloc[0])
    reading.table = pd.DataFrame(columns, copy=False)
    units = {
        name: suffixes.get(i) or layout.units.get(i)
        for i, name in zip(positions, names, strict=True)
    }
    reading.table.attrs["units"] = {name: unit for name, unit in units.items() if unit}
    if source.separator == WHITESPACE and isinstance(source, TextFile):
        _check_alignment(cells.loc[table.index, positions[-1]])
    return reading


def from_frame(frame: Any, missing: Missing, text: Sequence[str]) -> Reading:
    """A table that is already in memory, held to the rules for a file's columns."""
    table, codes = with_clock(as_frame(frame)), (*MARKS, *missing_codes(missing))
    as_text, columns = {find_column(name, table.columns) for name in text}, {}
    reading = Reading(table, np.arange(len(table)), "a table")
    for name, cells in table.reset_index(drop=True).items():
        columns[name] = (
            cells.map(text_of).astype("str").replace("", np.nan)
            if name in as_text or not is_numeric(cells)
            else cells
        )
        if name in as_text or not (is_numeric(cells) or pd.api.types.is_string_dtype(cells.dtype)):
            continue
        numbers, stray = as_numbers(cells, codes)
        if not len(stray):
            columns[name] = _numbers(reading, name, numbers.to_numpy(), [])
        elif numbers.count() > len(stray):
            reading.faults[name] = _stray_text(name, stray.index[0], stray.iloc[0])
    reading.table = pd.DataFrame(columns)
    reading.table.attrs["units"] = table.attrs.get("units", {})
    return reading


def _stray_text(name: str, row: int, cell: str) -> str:
    return (
        f"Column {name!r} holds numbers, but row {row} has {cell!r}. Mend the cell, or say that it "
        "means no value (`missing=`), or keep the column as text (`text=`)."
    )


def _take_unit(cells: pd.DataFrame, i: int) -> str | None:
    """Where every cell is a number with the same unit, as in "25 ml", leaves the numbers."""
    filled = cells[i].dropna()
    first = (
        re.fullmatch(r"[-+\d.,]+ ?([^\d\s.,/:-].*)", text_of(filled.iloc[0]))
        if len(filled)
        else None
    )
    if not first or not UNIT.fullmatch(unit := first[1]):
        return None
    bare = filled.map(text_of).str.removesuffix(unit).str.strip()
    if not bare.map(looks_numeric).all():
        return None
    cells[i] = bare
    return unit


def _numbers(reading: Reading, name: str, values: Floats, codes: list[float]) -> Floats:
    if codes:
        values = np.where(np.isin(values, codes), np.nan, values)
    if np.isinf(values).any():
        row = reading.rows[np.isinf(values).argmax()]
        reading.faults[name] = f"Column {name!r} is infinite in row {row}. Mend or empty the cell."
    elif code := _likely_code(values):
        reading.doubts[name] = (
            f"Column {name!r} has {code}, far from its other values. If that means no value, "
            f"say so (`missing={code}`)."
        )
    return values


def _own_columns(
    source: Worksheet | TextFile,
    layout: Layout,
    numbers: pd.DataFrame,
    stray: dict[int, pd.Series],
) -> list[int]:
    """Those with a name, or filled like the table's. The rest are notes beside it."""
    filled = {i: int(numbers[i].count()) + len(stray[i]) for i in stray}
    full = [i for i, count in filled.items() if count and count >= max(filled.values()) / 2]
    named = [i for i in filled if i in layout.names]
    if named and source.separator in (",", WHITESPACE):
        for i in filled:
            if (
                i > max(named)
                and (row := numbers[i].first_valid_index()) is not None
                and i - 1 in full
            ):
                raise ValueError(
                    f"Row {int(row) + 1} has more numbers than the header has names. A name or a "
                    "number may hold the separator: save the file with semicolons or tabs."
                )
    own = [i for i in filled if i in full or (i in named and filled[i])]
    # An empty column inside the table, or at its end, is a column yet to be filled in.
    empty = [i for i in named if not filled[i] and own and own[0] <= i <= own[-1] + 1]
    return sorted(own + empty)


def _check_alignment(last_column: pd.Series) -> None:
    if (short := last_column.isna().to_numpy()).any():
        raise ValueError(
            f"Row {last_column.index[short.argmax()] + 1} has too few values, and spaces do not "
            "show which is missing. Write NA there, or save the file with commas or tabs."
        )


def _likely_code(values: Floats) -> str | None:
    for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if _CODE.fullmatch(code := text_of(float(end))):
            rest = values[(values != end) & ~np.isnan(values)]
            if len(rest) > 4 and (
                end < 0 <= rest.min() or np.abs(rest - end).min() > 2 * np.ptp(rest)
            ):
                return code
    return None


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        seen[name] += 1
        while (numbered := f"{name} #{seen[name]}") in names:
            seen[name] += 1
        found.append(name if seen[name] == 1 else numbered)
    return found
