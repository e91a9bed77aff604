"""A text file or a workbook's sheet, as cells."""

import csv
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_path
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from manyfit.arrays import AnyArray
from manyfit.data.names import text_of
from manyfit.tables.cells import looks_numeric

WHITESPACE = " "
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MOST_COLUMNS = 20_000
_LARGE_BYTES = 2_000_000
_HEAD_ROWS, _HEAD_CELLS = 300, 50_000


def _grid(rows: list[list[Any]]) -> AnyArray:
    width = max(map(len, rows), default=0)
    if width > MOST_COLUMNS:
        raise ValueError(f"It has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    rows = rows[: max(20, _HEAD_CELLS // max(width, 1))]
    grid = np.full((len(rows), width), "", object)
    for cells, row in zip(grid, rows, strict=True):
        cells[: len(row)] = list(map(text_of, row))
    return grid


@dataclass(frozen=True)
class Worksheet:
    cells: pd.DataFrame
    separator = ""

    @cached_property
    def head(self) -> AnyArray:
        return _grid(self.cells.head(_HEAD_ROWS).to_numpy(object).tolist())

    @property
    def typed(self) -> list[str]:
        """The first cells that were stored as text."""
        return [
            text_of(c) for c in self.cells.head(_HEAD_ROWS).to_numpy().ravel() if isinstance(c, str)
        ]

    def body(
        self, first_row: int, decimal: str, blanks: dict[int, list[str]], text: list[int]
    ) -> pd.DataFrame:
        return self.cells[first_row:].infer_objects()


def worksheets(path: Path) -> dict[str, Worksheet]:
    merges = path.suffix.lower() != ".ods"
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = (book.get_sheet_by_name(n, load_merged_cells=merges) for n in book.sheet_names)
            return {sheet.name: _worksheet(sheet) for sheet in sheets}
    except CalamineError as error:
        raise ValueError(f"It is not a readable workbook: {error}") from error


def _worksheet(sheet: CalamineSheet) -> Worksheet:
    cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
    # A value merged down a column holds for each row. One merged across is a title.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        if left == right and top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    cells[empty := cells == ""] = np.nan
    # A stray cell far to the right must not cost a column's work for each empty one before it.
    filled = ~empty.all(axis=0)
    return Worksheet(pd.DataFrame(cells[:, filled | np.roll(filled, 1)], dtype=object))


class TextFile:
    def __init__(self, path: Path, separator: str | None) -> None:
        # Numbers have no language to judge by, so the first encoding that decodes them is taken.
        matches = from_path(path, cp_isolation=_ENCODINGS, threshold=np.inf)
        match = min(matches, key=lambda found: _ENCODINGS.index(found.encoding), default=None)
        if match is None:
            raise ValueError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
        self.path, self.encoding = path, match.encoding
        with path.open(encoding=self.encoding) as file:
            lines = [line.lstrip("\ufeff") for line in islice(file, _HEAD_ROWS)]
        if any("\0" in line for line in lines):
            raise ValueError("It holds binary data, not text.")
        if lines and (stated := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):  # Excel's own hint
            separator, lines[0] = separator or stated[1], "\n"
        self.separator = separator or max(
            "\t;,|" + WHITESPACE, key=lambda s: _merit(_split(lines, s))
        )
        self._rows = _split(lines, self.separator)
        self.head = _grid(self._rows)

    @property
    def typed(self) -> list[str]:
        return self.head.ravel().tolist()

    def body(
        self, first_row: int, decimal: str, blanks: dict[int, list[str]], text: list[int]
    ) -> pd.DataFrame:
        """Indexed by row of the file, from 0. `blanks` lists the marks for each numeric column.
        The `text` columns stay as typed."""
        # A mark tells a row without values from an empty line, and among spaces holds a cell's
        # place. Only in a large file is it worth letting the parser turn marks into blanks.
        if self.separator == WHITESPACE or self.path.stat().st_size < _LARGE_BYTES:
            blanks = {}
        width = max(map(len, self._rows[first_row:]), default=0) + 1  # One more shows an excess.
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                cells = pd.read_csv(
                    self.path,
                    sep=r"\s+" if self.separator == WHITESPACE else self.separator,
                    decimal=decimal if decimal != self.separator else "\x1f",
                    encoding=self.encoding,
                    header=None,
                    names=range(max(width, self.head.shape[1])),
                    index_col=False,
                    dtype=dict.fromkeys(text, str),
                    skiprows=first_row,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    keep_default_na=False,
                    na_values={
                        i: ["", *blanks.get(i, ())] for i in range(max(width, self.head.shape[1]))
                    },
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(f"Its rows do not line up: {str(error).strip()}") from error
        return cells.set_axis(cells.index + first_row)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _merit(rows: list[list[str]]) -> tuple[bool, float]:
    """The right separator cuts most lines into equally many fields, and leaves numbers whole."""
    rows = [row for row in rows[-60:] if any(row)] or [[""]]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    cells = [text for row in rows for cell in row[:200] if (text := text_of(cell))] or [""]
    numeric = np.mean(list(map(looks_numeric, cells)))
    leftovers = np.mean(["\t" in cell or ";" in cell for row in rows for cell in row[:200]])
    steady = np.mean([len(row) == width for row in rows])
    return bool(numeric > 0 and leftovers < 0.2), float(
        steady * (1 + numeric) + 0.5 * (width > 1) * (steady > 0.8)
    )
