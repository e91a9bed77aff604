"""Reads a table as people save it: the clean file's result, or a message that names the cause."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from manyfit.data.columns import Missing, missing_codes
from manyfit.data.names import MARKS, find_column, matches
from manyfit.data.schema import Schema
from manyfit.tables.cells import Spelling, choose_decimal
from manyfit.tables.layout import Layout, find_layout
from manyfit.tables.sources import WHITESPACE, TextFile, Worksheet, worksheets
from manyfit.tables.tidying import Reading, tidy

MOST_TEXT_BYTES, MOST_WORKBOOK_BYTES = 2**30, 100 * 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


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
    reading = read(Path(path), (), sheet, missing, decimal, separator, header, text)
    for fault in reading.faults.values():
        raise ValueError(f"{path}: {fault}")
    for doubt in list(reading.doubts.values())[:1]:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    reading.table.attrs["notes"] = [*reading.notes, *reading.doubts.values()]
    return reading.table


def read(
    path: Path,
    wanted: Sequence[str] = (),
    sheet: str | int | None = None,
    missing: Missing = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    text: Sequence[str] = (),
    cases: bool = False,
) -> Reading:
    """As `read_table`. Of several sheets, it takes the only one that has the `wanted` columns.

    With `cases`, no row is taken for a summary of the others.
    """
    if decimal not in (None, ".", ",") or (separator is not None and len(separator) != 1):
        raise ValueError("decimal must be '.' or ',', and separator a single character.")
    is_workbook = path.suffix.lower() in _WORKBOOKS
    most = MOST_WORKBOOK_BYTES if is_workbook else MOST_TEXT_BYTES
    if (size := path.stat().st_size) > most:
        raise ValueError(f"{path} has {size:,} bytes, and the limit for its kind is {most:,}.")
    marks = [*MARKS, *missing_codes(missing)]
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
                "Say which mark is the decimal one (`decimal=`)."
            )
        spelling = Spelling(decimal or chosen, frozenset(mark.lower() for mark in marks))
        reading = tidy(source, layout, spelling, marks, text, cases)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    reading.source = f"{path.name}, sheet {name!r}" if is_workbook else path.name
    if not layout.names:
        reading.notes.append("No row holds a name for each column, so the columns are numbered.")
    if layout.joined:
        reading.notes.append("The names are joined from several rows (`header=` picks one).")
    if spelling.decimal == ",":
        reading.notes.append("Commas are decimal marks.")
    return reading


def read_cases(
    path: Path, schema: Schema, missing: Missing, text: Sequence[str], **options: Any
) -> Reading:
    """Rows for a model to predict, read as its schema says."""
    missing, text = (*missing_codes(missing), *schema.missing), (*text, *schema.levels)
    reading = read(path, schema.sources, missing=missing, text=text, cases=True, **options)
    for name in schema.sources:
        if fault := reading.faults.get(find_column(name, reading.table.columns, partly=False)):
            raise ValueError(fault)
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
        raise ValueError(f"Sheets {chosen} each hold a table. Name one (`sheet=`).")
    return chosen[0], tables[chosen[0]]
