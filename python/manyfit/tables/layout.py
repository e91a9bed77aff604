"""Finds the table among the first rows of a file: where its data start, and its columns' names."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from manyfit.arrays import AnyArray, Bools
from manyfit.data.columns import unit_in
from manyfit.tables.cells import looks_numeric

_MOST_HEADER_ROWS = 4
UNIT = re.compile(
    r"[(\[].*[)\]]|[-–1]|\S*[/%°^µ²³·]\S*( \S+)?|deg ?[CF]?"
    r"|[kmMG]?(g|m|s|l|L|Pa|W|Wh|J|N|V|A|Hz|mol|bar)"
    r"|[CFKht]|barg|psi[ag]?|rpm|min|sec|hrs?|ppm|ppb|cm|um|nm|pH|cP|mm ?Hg|days?|units?|m[23]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    first_row: int  # of the data, from 0
    names: dict[int, str]  # by position; a column without a name is not here
    units: dict[int, str]
    numeric: list[int]  # the positions of columns that are mostly numbers
    joined: bool  # whether the names come from several rows


def find_layout(
    head: AnyArray, marks: Collection[str], header: int | None, spaced: bool
) -> Layout | None:
    """`head` is a grid of text. `header` is the names' row, from 1, or 0 for none."""
    filled = head != ""
    number = np.vectorize(looks_numeric, otypes=[bool])(head)
    text = filled & ~number & ~np.vectorize(lambda t: t.lower() in marks, otypes=[bool])(head)
    counts = number.sum(axis=1)
    if not counts.any():
        return None
    full = counts >= np.median(counts[counts > 0]) / 2
    core = number[full].sum(axis=0) > text[full].sum(axis=0)
    numbers, words = number[:, core].sum(axis=1), text[:, core].sum(axis=1)
    if not (is_data := full & (numbers > words)).any():
        return None
    first = int(is_data.argmax())
    while first and filled[first - 1, core].any() and not words[first - 1]:  # rows of gaps
        first -= 1
    used = filled[is_data].mean(axis=0) >= 0.5

    above = filled[:first]
    if spaced:  # Among spaces, only a line with a word for each column can be matched to them.
        above = above & (above.sum(axis=1, keepdims=True) == used.sum())
    rows = _header_rows(above, used)
    if header is not None:
        if header > len(head):
            raise ValueError(f"`header={header}` is past the rows where a table can start.")
        rows = [header - 1] if header else []
        first = max(first, header)
    elif not rows and words[first]:  # Names that are mostly numbers, such as wavelengths.
        rows, first = [first], first + 1
    names, units = _names(head[rows])
    joined = len(rows) > 1 and any(name != head[rows[0], i] for i, name in names.items())
    if not rows and header is None:
        names = _listed_names(head[:first], np.flatnonzero(filled[first:].any(axis=0)).tolist())
    return Layout(first, names, units, np.flatnonzero(core).tolist(), joined)


def _header_rows(above: Bools, used: Bools) -> list[int]:
    """The fullest row just above the data, with those that continue it. Titles are sparse."""
    rows = np.flatnonzero(above.any(axis=1))[-_MOST_HEADER_ROWS:]
    if (gaps := np.flatnonzero(np.diff(rows) > 1)).size:
        rows = rows[gaps[-1] + 1 :]
    shares = above[rows][:, used].mean(axis=1)
    if not rows.size or shares.max() <= 0.5 - 1e-9:
        return []
    top = len(rows) - 1 - int(shares[::-1].argmax())
    while top and shares[top - 1] >= 0.75:
        top -= 1
    return [int(row) for row in rows[top:]]


def _names(rows: AnyArray) -> tuple[dict[int, str], dict[int, str]]:
    units: dict[int, str] = {}
    rows[1:][rows[1:] == rows[:-1]] = ""  # a cell merged over several rows
    if len(rows) == 2:
        stated = {i: cell for i, cell in enumerate(rows[1]) if cell}
        if stated and np.mean([bool(UNIT.fullmatch(cell)) for cell in stated.values()]) >= 0.5:
            rows, units = rows[:1], {i: cell.strip("()[]") for i, cell in stated.items()}
    names = {i: " ".join(filter(None, cells)) for i, cells in enumerate(rows.T) if any(cells)}
    return names, {i: unit_in(name) for i, name in names.items()} | units


def _listed_names(above: AnyArray, columns: list[int]) -> dict[int, str]:
    """A file without a header may list its columns in a sentence: "data (u1,u2,y)"."""
    for listed in re.findall(r"\(([^()]+)\)", " ".join(above.ravel())):
        if len(names := [name.strip() for name in listed.split(",")]) == len(columns) > 1:
            return dict(zip(columns, names, strict=True))
    return {}
