"""Reads a table as people save it: the clean file's result, or a message that names the cause."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from manyfit.arrays import Floats, Ints
from manyfit.tables.cells import MARKS, Spelling, choose_decimal, looks_numeric, text_of
from manyfit.tables.layout import Layout, find_layout
from manyfit.tables.names import find_column, matches
from manyfit.tables.sources import WHITESPACE, TextFile, Worksheet, worksheets
from manyfit.tables.trimming import foreign_rows

MOST_TEXT_BYTES, MOST_WORKBOOK_BYTES = 2**30, 100 * 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_CODE = re.compile(r"-?9{3,}(\.9+)?|-99(\.9+)?|-[1-9]00+")

Missing = str | float | Iterable[str | float] | None


@dataclass(eq=False)
class Reading:
    table: pd.DataFrame
    rows: Ints  # each row's number in the file, from 1
    source: str
    notes: list[str] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # by column: why it cannot be used
    doubts: dict[str, str] = field(default_factory=dict)  # by column: what may be a missing code


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    missing: Missing = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    text: Sequence[str] = (),
) -> pd.DataFrame:
    """Read the table in a CSV, TSV or whitespace-separated file, or in a workbook.

    Titles, notes, totals and empty rows are left out. ``attrs["notes"]`` says what was decided, and
    ``attrs["units"]`` gives the columns' units. No option is needed unless an error asks for it.

    Parameters
    ----------
    sheet : name, or number from 1
    missing : value or list
        What stands for "no value" in this file, such as -999 or "offline".
    decimal : "." or ","
    separator : one character; " " means any whitespace
    header : int
        The row, from 1, that holds the names; 0 if none does.
    text : list of columns
        Keep these as text, though most of their cells are numbers.
    """
    reading = read(Path(path), sheet, missing, decimal, separator, header, text)
    for fault in reading.faults.values():
        raise ValueError(f"{path}: {fault}")
    for doubt in list(reading.doubts.values())[:1]:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    reading.table.attrs["notes"] = [*reading.notes, *reading.doubts.values()]
    return reading.table


def read(
    path: Path,
    sheet: str | int | None = None,
    missing: Missing = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    text: Sequence[str] = (),
    wanted: Sequence[str] = (),
) -> Reading:
    """As `read_table`. Of several sheets, it takes the only one that has the `wanted` columns."""
    if decimal not in (None, ".", ",") or (separator is not None and len(separator) != 1):
        raise ValueError("decimal must be '.' or ',', and separator a single character.")
    is_workbook = path.suffix.lower() in _WORKBOOKS
    most = MOST_WORKBOOK_BYTES if is_workbook else MOST_TEXT_BYTES
    if (size := path.stat().st_size) > most:
        raise ValueError(f"{path} has {size:,} bytes, and the limit for its kind is {most:,}.")
    stated = [missing] if isinstance(missing, str | int | float) else list(missing or ())
    marks = [*MARKS, *map(text_of, stated)]
    try:
        sources = worksheets(path) if is_workbook else {"": TextFile(path, separator)}
        name, layout = _choose_sheet(
            sources, {mark.lower() for mark in marks}, header, sheet, wanted
        )
        source = sources[name]
        typed = source.head[layout.first_row :].ravel() if not is_workbook else source.typed
        chosen, doubtful = choose_decimal(typed, source.separator)
        if doubtful and not decimal:
            raise ValueError(
                f"The mark in {doubtful!r} could be a decimal mark or part off thousands. "
                "Say which mark is the decimal one (--decimal, or decimal= in Python)."
            )
        spelling = Spelling(decimal or chosen, frozenset(mark.lower() for mark in marks))
        reading = _tidy(source, layout, spelling, marks, text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    reading.source = f"{path.name}, sheet {name!r}" if is_workbook else path.name
    if not layout.names:
        reading.notes.append("No row holds a name for each column, so the columns are numbered.")
    if spelling.decimal == ",":
        reading.notes.append("Commas are decimal marks.")
    return reading


def _choose_sheet(
    sources: "dict[str, Worksheet] | dict[str, TextFile]",
    marks: set[str],
    header: int | None,
    sheet: str | int | None,
    wanted: Sequence[str],
) -> tuple[str, Layout]:
    names = list(sources)
    if sheet is not None and names != [""]:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        by_name = {name.strip().casefold(): name for name in names}
        if not (name := (by_number | by_name).get(str(sheet).strip().casefold())):
            raise ValueError(f"There is no sheet {sheet!r}. There are {names}.")
        names = [name]
    layouts = {
        name: find_layout(sources[name].head, marks, header, sources[name].separator == WHITESPACE)
        for name in names
    }
    tables = {name: layout for name, layout in layouts.items() if layout}
    if not tables:
        raise ValueError("No table of numbers was found.")
    fitting = [
        n for n, t in tables.items() if all(matches(w, list(t.names.values())) for w in wanted)
    ]
    if len(chosen := fitting or list(tables)) > 1:
        raise ValueError(
            f"Sheets {chosen} each hold a table. Name one (--sheet, or sheet= in Python)."
        )
    return chosen[0], tables[chosen[0]]


def _tidy(
    source: Worksheet | TextFile,
    layout: Layout,
    spelling: Spelling,
    marks: list[str],
    text: Sequence[str],
) -> Reading:
    codes = [code for mark in marks if looks_numeric(mark) for code in [_code(mark, spelling)]]
    words = [mark for mark in marks if not looks_numeric(mark)]
    # Among spaces, a mark has to stay apart from a value that is simply not there.
    marked = [] if source.separator == WHITESPACE else layout.numeric
    cells = source.body(layout.first_row, spelling.decimal, dict.fromkeys(marked, words))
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
    if foreign := foreign_rows(table, {i: stray[i] for i in positions}, layout):
        notes.append(f"Rows {listing([row + 1 for row in foreign])} are totals or notes: left out.")
        table = table.drop(index=foreign)

    names = _unique([layout.names.get(i, f"column {k}") for k, i in enumerate(positions, 1)])
    as_text = {find_column(name, names) for name in text}
    reading = Reading(pd.DataFrame(), table.index.to_numpy() + 1, "", notes)
    columns = {}
    for i, name in zip(positions, names, strict=True):
        bad = stray[i][stray[i].index.isin(table.index)]
        if i not in numeric or name in as_text or len(bad):
            # "None" or "-" may be a real level of a text column, such as no catalyst.
            own = cells.loc[table.index, i].map(text_of).astype("str")
            columns[name] = own.mask((own == "") | own.str.startswith("#") & own.isin(MARKS)).array
            if i in numeric and name not in as_text:
                reading.faults[name] = (
                    f"Column {name!r} holds numbers, but row {bad.index[0] + 1} has {bad.iloc[0]!r}. "
                    "Mend the cell, or say that it means no value (--missing, or missing= in "
                    "Python), or keep the column as text (--text, or text=)."
                )
            continue
        values = table[i].to_numpy()
        values = columns[name] = (
            np.where(np.isin(values, codes), np.nan, values) if codes else values
        )
        if np.isinf(values).any():
            row = reading.rows[np.isinf(values).argmax()]
            reading.faults[name] = (
                f"Column {name!r} is infinite in row {row}. Mend or empty the cell."
            )
        elif code := _likely_code(values):
            reading.doubts[name] = (
                f"Column {name!r} has {code}, far from its other values. If that means no value, "
                f"say so (--missing={code}, or missing= in Python)."
            )
    reading.table = pd.DataFrame(columns, copy=False)
    units = {
        name: layout.units[i] for i, name in zip(positions, names, strict=True) if i in layout.units
    }
    reading.table.attrs["units"] = units
    _check_alignment(source, cells.loc[table.index, positions])
    return reading


def _code(mark: str, spelling: Spelling) -> float:
    return spelling.number(mark.replace(".", spelling.decimal))


def _own_columns(
    source: Worksheet | TextFile,
    layout: Layout,
    numbers: pd.DataFrame,
    stray: dict[int, "pd.Series[str]"],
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
                    f"Row {int(row) + 1} has more numbers than the header has names. A name or a "  # type: ignore[call-overload]
                    "number may hold the separator: save the file with semicolons or tabs."
                )
    own = [i for i in filled if i in full or (i in named and filled[i])]
    # An empty column inside the table, or at its end, is a column yet to be filled in.
    empty = [i for i in named if not filled[i] and own and own[0] <= i <= own[-1] + 1]
    return sorted(own + empty)


def _check_alignment(source: Worksheet | TextFile, cells: pd.DataFrame) -> None:
    if source.separator != WHITESPACE or isinstance(source, Worksheet):
        return
    if (short := cells.iloc[:, -1].isna().to_numpy()).any():
        raise ValueError(
            f"Row {cells.index[short.argmax()] + 1} has too few values, and spaces do not show which "
            "is missing. Write NA there, or save the file with commas or tabs."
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


def listing(items: Sequence[object], most: int = 6) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
