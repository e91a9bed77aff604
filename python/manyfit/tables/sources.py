"""A text file or a workbook's sheet, as cells."""

import csv
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import python_calamine as calamine

from manyfit.arrays import AnyArray, Ints
from manyfit.data.cells import looks_numeric
from manyfit.data.names import text_of
from manyfit.data.times import STAMP
from manyfit.tables.ods import ods_merges

WHITESPACE = " "
MOST_COLUMNS = 20_000
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "gb18030", "cp932"]
_LARGE_BYTES = 2_000_000
_HEAD_ROWS, _HEAD_CELLS = 300, 10_000


def _grid(rows: list[list[Any]]) -> AnyArray:
    width = max(map(len, rows), default=0)
    if width > MOST_COLUMNS:
        raise ValueError(f"It has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    ends = np.cumsum([len(row) - row.count("") for row in rows])
    rows = rows[: np.searchsorted(ends, _HEAD_CELLS) + 6]
    grid = np.full((len(rows), width), "", object)
    for cells, row in zip(grid, rows, strict=True):
        cells[: len(row)] = list(map(text_of, row))
    return grid


@dataclass(frozen=True)
class Worksheet:
    cells: pd.DataFrame
    columns: Ints  # of the sheet, from 0
    is_hidden: bool
    separator = ""
    encoding = None

    @cached_property
    def head(self) -> AnyArray:
        return _grid(self.cells.head(_HEAD_ROWS).fillna("").to_numpy(object).tolist())

    def column_number(self, position: int) -> int:
        return int(self.columns[position]) + 1

    def typed(self, first_row: int) -> list[str]:
        """The first cells that were stored as text."""
        cells = self.cells[first_row:_HEAD_ROWS].to_numpy().ravel().tolist()
        return [text_of(cell) for cell in cells if isinstance(cell, str)]

    def body(
        self, first_row: int, decimal: str, blanks: dict[int, list[str]], text: list[int]
    ) -> pd.DataFrame:
        return self.cells[first_row:].infer_objects()


def worksheets(path: Path) -> dict[str, Worksheet]:
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
            return {
                about.name: _worksheet(path, book, about)
                for about in book.sheets_metadata
                if about.typ == calamine.SheetTypeEnum.WorkSheet
            }
    except calamine.CalamineError as error:
        if isinstance(error, calamine.PasswordError) or _ENCRYPTED in path.read_bytes():
            raise ValueError("It is locked by a password. Save a copy without one.") from error
        raise ValueError(f"It is damaged, or is not a workbook: {error}") from error


_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")  # a stream's name in a locked xlsx file


def _worksheet(
    path: Path, book: calamine.CalamineWorkbook, about: calamine.SheetMetadata
) -> Worksheet:
    try:
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
        merges = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # by ods
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
        merges = list(ods_merges(path, about.name))
    cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
    # A value merged down a column holds for each row. One merged across is a title.
    for (top, left), (bottom, right) in merges:
        if left == right and top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    cells[empty := cells == ""] = np.nan
    # A stray cell far to the right must not cost a column's work for each empty one before it.
    filled = ~empty.all(axis=0)
    own = np.flatnonzero(filled | np.roll(filled, 1))
    is_hidden = about.visible != calamine.SheetVisibleEnum.Visible
    return Worksheet(pd.DataFrame(cells[:, own], dtype=object), own, is_hidden)


class TextFile:
    is_hidden = False

    def __init__(self, path: Path, separator: str | None, encoding: str | None) -> None:
        with path.open("rb") as file:
            texts = filterfalse(bytes.isascii, file.read(_LARGE_BYTES).splitlines())
        # Only cells beyond ASCII tell encodings apart, and numbers would drown them.
        cells = dict.fromkeys(filterfalse(bytes.isascii, re.split(rb"[,;\t]", b",".join(texts))))
        self.encoding = (
            encoding or chardet.detect(b" ".join(cells), include_encodings=_ENCODINGS)["encoding"]
        )
        if self.encoding is None:
            raise ValueError("It holds binary data, or text in an unusual encoding (`encoding=`).")
        self.path = path
        with path.open(encoding=self.encoding) as file:
            lines = [line.lstrip("\ufeff") for line in islice(file, _HEAD_ROWS)]
        if any("\0" in line for line in lines):
            raise ValueError("It holds binary data, or text in an unusual encoding (`encoding=`).")
        if lines and re.match(r"(?i)\s*<(\?xml|!doctype|html|table)", lines[0]):
            raise ValueError(
                "It is a web page or XML. Open it in a spreadsheet, and save it as xlsx."
            )
        if lines and (stated := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):  # Excel's own hint
            separator, lines[0] = separator or stated[1], "\n"
        self.separator = separator or max(
            "\t;,|" + WHITESPACE, key=lambda s: _merit(_split(lines[-60:], s))
        )
        self._rows = _split(lines, self.separator)
        self.head = _grid(self._rows)

    def column_number(self, position: int) -> int:
        return position + 1

    def typed(self, first_row: int) -> list[str]:
        return list(self.head[first_row:].ravel())

    def body(
        self, first_row: int, decimal: str, blanks: dict[int, list[str]], text: list[int]
    ) -> pd.DataFrame:
        """`blanks` lists the marks for each numeric column. The `text` columns stay as typed."""
        width = max(map(len, self._rows[first_row:]), default=0) + 1  # One more shows an excess.
        names = range(max(width, self.head.shape[1]))
        # A mark tells a row without values from an empty line, and among spaces holds a cell's
        # place. Only in a large file is it worth letting the parser turn marks into blanks.
        is_large = self.separator != WHITESPACE and self.path.stat().st_size >= _LARGE_BYTES
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                return pd.read_csv(
                    self.path,
                    sep=r"\s+" if self.separator == WHITESPACE else self.separator,
                    decimal=decimal if decimal != self.separator else "\x1f",
                    encoding=self.encoding,
                    header=None,
                    names=names,
                    index_col=False,
                    dtype=dict.fromkeys(text, str) or None,
                    skiprows=first_row,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values={i: ["", *blanks.get(i, ())] for i in names} if is_large else [""],
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(f"Its rows do not line up: {str(error).strip()}") from error


Source = Worksheet | TextFile


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _merit(rows: list[list[str]]) -> tuple[bool, float]:
    """The right separator cuts most lines into equally many fields, and leaves values whole."""
    rows = [row for row in rows[-60:] if any(row)] or [[""]]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    cells = [text for row in rows for cell in row[:20] if (text := text_of(cell))] or [""]
    numeric = np.mean([looks_numeric(cell) or bool(STAMP.fullmatch(cell)) for cell in cells])
    leftovers = np.mean(["\t" in cell or ";" in cell for row in rows for cell in row[:20]])
    steady = np.mean([len(row) == width for row in rows])
    return bool(numeric > 0 and leftovers < 0.2), float(
        steady * (1 + numeric) + 0.5 * (width > 1) * (steady > 0.8)
    )
