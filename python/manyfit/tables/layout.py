"""Finds the table among the first rows of a file: where its data start, and its columns' names."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from manyfit.arrays import AnyArray, Bools
from manyfit.data.cells import UNIT, looks_numeric, number_in
from manyfit.data.columns import unit_in
from manyfit.data.times import STAMP

_MOST_HEADER_ROWS = 4
_NOTHING, _VALUE, _WORD = range(3)
_DESIGN_ROLE = re.compile(
    r"((Factor|Response|Component) \d+)?"
)  # above the names, in Design-Expert


@dataclass(frozen=True)
class Layout:
    first_row: int  # of the data, from 0
    names: dict[int, str]  # by position; a column without a name is not here
    units: dict[int, str]
    numeric: list[int]  # the positions of columns that are mostly numbers
    joined: bool  # whether the names come from several rows
    skipped: list[int]  # lines between the names and the data, from 1


def find_layout(
    head: AnyArray, marks: Collection[str], header: int | None, spaced: bool
) -> Layout | None:
    """`head` is a grid of text. `header` is the names' row, from 1, or 0 for none."""
    filled = head != ""
    kinds = {cell: _kind(cell, marks) for cell in set(head.ravel().tolist())}
    kind = np.vectorize(kinds.get, otypes=[np.int8])(head)
    number, text = kind == _VALUE, kind == _WORD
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
        if set(head[first - 1]) <= {"", "-"}:  # but for a row of units, each "none"
            break
        first -= 1
    used = filled[is_data].mean(axis=0) >= 0.5

    above = filled[:first]
    if spaced:  # Among spaces, only a line with a word for each column can be matched to them.
        above = above & (above.sum(axis=1, keepdims=True) == used.sum())
    rows = _header_rows(above, used)
    # A first row with a word among its numbers is data, and no second row of names.
    is_mixed = len(rows) > 1 and rows[-1] == first - 1 and not numbers[rows[:-1]].any()
    if is_mixed and numbers[first - 1] >= max(1, words[first - 1]) and "1" not in head[first - 1]:
        first = rows.pop()
    if header is not None:
        if header > len(head):
            raise ValueError(f"`header={header}` is past the rows where a table can start.")
        rows = [header - 1] if header else []
        first = max(first, header)
    elif not rows and (words[first] or _is_ruler(head[first : first + 3, core])):
        rows, first = [first], first + 1  # names that are numbers, such as wavelengths
    elif rows and rows[0] and _has_repeats(head[rows[0]]) and above[rows[0] - 1].sum() > 1:
        rows.insert(0, rows[0] - 1)  # names of groups of columns
    names, units, joined = _names(head[rows])
    skipped = [row + 1 for row in range(max(rows, default=first) + 1, first) if filled[row].any()]
    if not rows and header is None:
        names = _listed_names(head[:first], np.flatnonzero(filled[first:].any(axis=0)).tolist())
    return Layout(first, names, units, np.flatnonzero(core).tolist(), joined, skipped)


def _kind(cell: str, marks: Collection[str]) -> int:
    if not cell or cell.casefold() in marks:
        return _NOTHING
    return _VALUE if looks_numeric(cell) or STAMP.fullmatch(cell) else _WORD


def _is_ruler(rows: AnyArray) -> bool:
    """Whether the first row counts up in even steps, and the next rows do not."""
    values = np.array([[(number_in(cell) or [np.nan])[0] for cell in row[:50]] for row in rows])
    steps = np.diff(values)
    if len(rows) < 3 or steps.shape[1] < 2:
        return False
    is_even = np.isclose(steps, steps[:, :1]).all(axis=1) & (steps[:, 0] > 0)
    # A row of whole numbers may do so by chance, unless the others are of another kind.
    is_apart = (values[0] % 1 == 0).all() and (values[1:] % 1 > 0).any(axis=0).all()
    return bool(is_even[0] and not is_even[1:].any() and (is_apart or steps.shape[1] > 5))


def _has_repeats(row: AnyArray) -> bool:
    names = [name for name in row if name]
    return len(set(names)) < len(names)


def _header_rows(above: Bools, used: Bools) -> list[int]:
    """The fullest row above the data, with those that continue it. Titles are sparse."""
    rows = np.flatnonzero(above.any(axis=1))[-_MOST_HEADER_ROWS:]
    if not rows.size or (shares := above[rows][:, used].mean(axis=1)).max() < 0.5:
        return []
    # The lowest block of lines that is nearly as full as any
    block = np.r_[0, np.cumsum(np.diff(rows) > 1)]
    own = block == block[shares >= max(0.5, 0.7 * shares.max())][-1]
    rows, shares = rows[own], shares[own]
    top = len(rows) - 1 - int(shares[::-1].argmax())
    while top and shares[top - 1] >= 0.75:
        top -= 1
    return [int(row) for row in rows[top:]]


def _names(rows: AnyArray) -> tuple[dict[int, str], dict[int, str], bool]:
    """The names, the units, and whether the names were joined from several rows."""
    units: dict[int, str] = {}
    rows[1:][rows[1:] == rows[:-1]] = ""  # a cell merged over several rows
    if len(rows) > 1 and all(map(_DESIGN_ROLE.fullmatch, rows[0])):
        rows = rows[1:]
    if len(rows) == 2:
        stated = {i: cell for i, cell in enumerate(rows[1]) if cell}
        if stated and np.mean([bool(UNIT.fullmatch(cell)) for cell in stated.values()]) >= 0.5:
            rows, units = rows[:1], {i: cell.strip("()[]") for i, cell in stated.items()}
    if len(rows) > 1 and _has_repeats(rows[1]):  # A group's name stands over its first column.
        for i in np.flatnonzero((rows[0, 1:] == "") & (rows[1, 1:] != "")):
            rows[0, i + 1] = rows[0, i]
    names = {
        i: " ".join(filter(None, cells)) for i, cells in enumerate(rows.T.tolist()) if any(cells)
    }
    return (
        names,
        {i: unit_in(name) for i, name in names.items()} | units,
        bool((rows[1:] != "").any()),
    )


def _listed_names(above: AnyArray, columns: list[int]) -> dict[int, str]:
    """A file without a header may list its columns in a sentence: "data (u1,u2,y)"."""
    for listed in re.findall(r"\(([^()]+)\)", " ".join(above.ravel())):
        if len(names := [name.strip() for name in listed.split(",")]) == len(columns) > 1:
            return dict(zip(columns, names, strict=True))
    return {}
