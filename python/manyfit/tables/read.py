"""Reads a table as people save it: the clean file's result, or a message that names the cause."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from manyfit.data.columns import Missing, marks_of, missing_codes
from manyfit.data.names import find_column, is_numeric, matches
from manyfit.data.schema import Schema
from manyfit.progress import working
from manyfit.tables.historian import widened
from manyfit.tables.layout import Layout, find_layout
from manyfit.tables.reading import Reading, from_frame
from manyfit.tables.sources import WHITESPACE, Source, TextFile, worksheets
from manyfit.tables.tidying import Options, tidy
from manyfit.tables.workspace import workspace_table
from manyfit.words import rows_in_words

MOST_BYTES, MOST_WORKBOOK_BYTES = 2**30, 100 * 2**20
# A file's kind goes by its first bytes, since programs save text as .xls.
_WORKBOOK, _PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"
_MATLAB = (b"MATLAB ", b"# Created by Octave", b"Octave-1-", b"\x89HDF")  # Only the first reads.
_EXCEL_4 = (b"\x09\x00\x04\x00", b"\x09\x02\x06\x00", b"\x09\x04\x06\x00")


@working("Reading")
def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    missing: Missing = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    text: Sequence[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read the table in a text file, a workbook, a Parquet file or a MATLAB workspace.

    Titles, notes, totals and empty rows are left out. ``attrs["notes"]`` says what was decided, and
    ``attrs["units"]`` gives the columns' units. No option is needed unless an error asks for it.

    Parameters
    ----------
    path : path
    sheet : name, or number from 1
        Of a MATLAB workspace, the variables to use, such as "x,t".
    missing : value or list
        What stands for "no value" in this file, such as -999 or "offline".
    decimal : "." or ","
    separator : one character; " " means any whitespace
    header : int
        The row, from 1, that holds the names; 0 if none does.
    text : list of columns
        Keep these as text, though most of their cells are numbers.
    encoding : str
        Of a text file, such as "cp1250".
    """
    reading = read(Path(path), (), sheet, missing, decimal, separator, header, text, encoding)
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
    encoding: str | None = None,
    schema: Schema | None = None,
) -> Reading:
    """As `read_table`. Of several sheets, it takes the only one that has the `wanted` columns."""
    if decimal not in (None, ".", ",") or (separator is not None and len(separator) != 1):
        raise ValueError("decimal must be '.' or ',', and separator a single character.")
    with path.open("rb") as file:
        start = file.read(20)
    most = MOST_WORKBOOK_BYTES if start.startswith(_WORKBOOK) else MOST_BYTES
    if (size := path.stat().st_size) > most:
        raise ValueError(f"{path} has {size:,} bytes, and the limit for its kind is {most:,}.")
    options = Options(
        missing_codes(missing), decimal, [text] if isinstance(text, str) else text, schema
    )
    try:
        if start.startswith(_EXCEL_4):
            raise ValueError("It is from Excel 4 or earlier. Open it, and save it as xlsx.")
        is_matlab = start.startswith(_MATLAB) or (path.suffix == ".mat" and b"\0" in start)
        if is_matlab or start.startswith(_PARQUET):
            reading = _typed(path, is_matlab, sheet, wanted, options)
        else:
            sources = (
                worksheets(path)
                if start.startswith(_WORKBOOK)
                else {"": TextFile(path, separator, encoding)}
            )
            reading = _cells(sources, path.name, header, sheet, wanted, options)
        reading = widened(reading, options.missing)
        _refuse_rows(reading, wanted)
    except (UnicodeError, LookupError) as error:
        if not isinstance(error, UnicodeError) and type(error) is not LookupError:
            raise
        raise ValueError(
            f"{path}: It is not text in that encoding (`encoding=`): {error}"
        ) from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return reading


def _typed(
    path: Path, is_matlab: bool, sheet: str | int | None, wanted: Sequence[str], options: Options
) -> Reading:
    """Of a file whose columns have their types."""
    if is_matlab:
        table, notes = workspace_table(
            path, None if sheet is None else str(sheet), wanted, options.schema is not None
        )
    else:
        try:
            table, notes = pd.read_parquet(path), []
        except (ValueError, OSError) as error:
            raise ValueError(f"It is not a readable Parquet file: {error}") from error
        table = table.reset_index() if any(table.index.names) else table
    if table.empty:
        raise ValueError("No table of numbers was found.")
    reading = from_frame(table, options.missing, options.text, first_row=1)
    reading.source, reading.notes = path.name, reading.notes + notes
    return reading


def _cells(
    sources: Mapping[str, Source],
    file: str,
    header: int | None,
    sheet: str | int | None,
    wanted: Sequence[str],
    options: Options,
) -> Reading:
    name, layout = _choose_sheet(sources, marks_of(options.missing), header, sheet, wanted)
    reading = tidy(sources[name], layout, options)
    reading.source, reading.encoding = (
        f"{file}, sheet {name!r}" if name else file,
        sources[name].encoding,
    )
    if not re.search("(?i)utf|1252", reading.encoding or "utf"):
        reading.notes.append(
            f"It was read as {reading.encoding}. If names look wrong, give `encoding=`."
        )
    if not layout.names:
        reading.notes.append("No row holds a name for each column, so the columns are numbered.")
    if layout.joined:
        reading.notes.append("The names are joined from several rows (`header=` picks one).")
    if layout.skipped:
        reading.notes.append(
            f"Left out between the names and the data: {rows_in_words(layout.skipped)}."
        )
    return reading


def _refuse_rows(reading: Reading, wanted: Sequence[str]) -> None:
    first, names = reading.table.iloc[:, 0], list(reading.table.columns)
    for name in [] if is_numeric(first) or len(first) > 1000 else wanted:
        labels = list(map(str, first))
        if not matches(name, names) and len(found := matches(name, labels)) == 1:
            raise ValueError(
                f"{name!r} is row {reading.rows[labels.index(found[0])]}, not a column. "
                "Each variable needs a column: transpose the table."
            )


def read_cases(
    path: Path,
    schema: Schema,
    missing: Missing,
    text: Sequence[str],
    measured: bool = False,
    **options: Any,
) -> Reading:
    """Rows for a model to predict, read as its schema says. `measured` ones have its outputs."""
    missing, text = (*missing_codes(missing), *schema.missing), (*text, *schema.levels)
    reading = read(
        path,
        schema.sources or schema.output_names,
        missing=missing,
        text=text,
        schema=schema,
        **options,
    )
    outputs = schema.outputs_in(reading.table.columns).values() if measured else ()
    for name in (*schema.sources, *outputs):
        found = find_column(name, reading.table.columns, partly=False)
        if fault := reading.faults.get(found) or (measured and reading.doubts.get(found)):
            raise ValueError(fault)
    return reading


def _choose_sheet(
    sources: Mapping[str, Source],
    marks: frozenset[str],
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
    else:
        names = [name for name in names if not sources[name].is_hidden]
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
