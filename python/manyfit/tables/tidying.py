"""From the cells under a header to a table of numbers, times and text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Ints
from manyfit.data.cells import NO_TEXT, Parsed, clear_mark, number_in, parse
from manyfit.data.columns import marks_of
from manyfit.data.names import MARKS, find_column, matches
from manyfit.data.schema import Schema
from manyfit.data.times import parse_times
from manyfit.tables.layout import Layout
from manyfit.tables.reading import Columns, Reading
from manyfit.tables.sources import WHITESPACE, Source
from manyfit.tables.trimming import foreign_rows
from manyfit.words import listing, rows_in_words

_VOTING_CELLS = 400


@dataclass(frozen=True)
class Options:
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    text: Sequence[str] = ()
    schema: Schema | None = None  # of the model, for rows to predict


def tidy(source: Source, layout: Layout, options: Options) -> Reading:
    named = {found for name in options.text for found in matches(name, list(layout.names.values()))}
    typed = [i for i, name in layout.names.items() if name in named]
    cells, parsed, mark = _parsed(source, layout, options, typed)
    positions, beside = _own_columns(source, layout, parsed)
    counts = {i: np.count_nonzero(~np.isnan(parsed[i].values)) for i in positions}
    numeric = [i for i in positions if counts[i] > len(parsed[i].stray) or not len(parsed[i].stray)]
    filled = _filled([parsed[i] for i in positions], len(cells))
    if not numeric or not filled.any():
        raise ValueError("No table of numbers was found.")
    foreign = foreign_rows(parsed, positions, numeric, filled, layout, options.schema is not None)
    filled[foreign] = False
    at, numbers = np.flatnonzero(filled), layout.first_row + 1 + np.arange(len(cells))
    if not len(at):
        raise ValueError("No table of numbers was found.")

    names = _unique([layout.names.get(i, f"column {k}") for k, i in enumerate(positions, 1)])
    as_text = {find_column(name, names) for name in options.text}
    units = {name: layout.units.get(i, "") for i, name in zip(positions, names, strict=True)}
    columns = Columns(numbers[at], options.missing, units)
    for i, name in zip(positions, names, strict=True):
        own = parsed[i] if len(at) == len(cells) else _of_rows(parsed[i], at, filled)
        if name in as_text:
            columns.add_text(name, cells[i].iloc[at])
        elif len(own.stray) or own.times is not None:
            columns.add(name, cells[i].iloc[at], own)
        else:
            columns.add_numbers(name, own)
    reading = columns.done()
    if foreign:
        reading.notes.append(
            f"Left out as totals or notes: {rows_in_words(numbers[foreign].tolist())}."
        )
    if beside:
        reading.notes.append(f"Left out as notes beside the table: columns {listing(beside)}.")
    if mark:
        reading.table.attrs["decimal"] = mark
    if mark == ",":
        reading.notes.append("Commas are decimal marks.")
    if source.separator == WHITESPACE and (short := cells[positions[-1]].iloc[at].isna()).any():
        raise ValueError(
            f"Row {numbers[at][short.argmax()]} has too few values, and spaces do not show which "
            "is missing. Write NA there, or save the file with commas or tabs."
        )
    return reading


def _parsed(
    source: Source, layout: Layout, options: Options, typed: list[int]
) -> tuple[pd.DataFrame, dict[int, Parsed], str | None]:
    """The cells, each column as numbers, and the file's decimal mark if anything shows it."""
    marks = marks_of(options.missing)
    words = [word for word in (*MARKS, *options.missing) if not number_in(word)]
    blanks = {i: words for i in layout.numeric if i not in typed}
    voting = [text for text in source.typed(layout.first_row) if "." in text or "," in text]
    shown = options.decimal or clear_mark(map(number_in, voting[:_VOTING_CELLS]))
    # Semicolons are there because commas are taken.
    usual, other = (",", ".") if source.separator == ";" else (".", ",")

    def by(mark: str) -> tuple[pd.DataFrame, dict[int, Parsed]]:
        cells = source.body(layout.first_row, mark, blanks, typed)
        return cells, {
            int(i): parse_times(v) or parse(v, marks, mark, bool(options.decimal))
            for i, v in cells.items()
        }

    cells, parsed = by(shown or usual)
    if not shown:  # The first rows did not tell, but later ones may.
        votes = Counter(own.mark for i, own in parsed.items() if own.mark and i in blanks)
        if (shown := next(iter(dict(votes.most_common(1))), None)) not in (None, usual):
            cells, parsed = by(str(shown))
    for i in [] if shown else [i for i in blanks if i in parsed and parsed[i].doubtful]:
        if "." in parsed[i].doubtful and usual == ".":
            continue
        both = {usual: parsed[i], other: parse(cells[i], marks, other)}
        own = both[mark := _settled(both, layout.names.get(i, ""), options.schema, usual)]
        note = f"In {own.doubtful!r}, the decimal mark was taken to be {mark!r}, as fits the model."
        parsed[i] = own._replace(notes=(*own.notes, note))
    return cells, parsed, shown


def _settled(both: dict[str, Parsed], name: str, schema: Schema | None, usual: str) -> str:
    """The decimal mark of a column like 1,250: the only one that puts it near the training rows,
    or else the training file's, unless semicolons speak against that."""
    if schema is not None:
        inputs = {c.source or c.name: c for c in schema.inputs}
        known = [inputs[each] for each in matches(name, list(inputs), partly=False)]
        fitting = [mark for mark, own in both.items() if any(c.spans(own.values) for c in known)]
        if len(fitting) == 1:
            return fitting[0]
        if schema.decimal in (usual, ","):
            return schema.decimal
    raise ValueError(
        f"The mark in {both[usual].doubtful!r} could be a decimal mark or part off thousands. "
        "Say which mark is the decimal one (`decimal=`)."
    )


def _filled(columns: list[Parsed], rows: int) -> Bools:
    filled = np.zeros(rows, bool)
    for column in columns:
        filled |= ~np.isnan(column.values)
        if len(column.stray) or len(column.marked):
            filled[column.stray.index] = filled[np.asarray(column.marked, int)] = True
        if filled.all():
            break
    return filled


def _of_rows(column: Parsed, at: Ints, kept: Bools) -> Parsed:
    stray = column.stray[kept[column.stray.index]] if len(column.stray) else NO_TEXT
    stray = stray.set_axis(np.searchsorted(at, stray.index)) if len(stray) else NO_TEXT
    times = None if column.times is None else column.times.iloc[at]
    return column._replace(values=column.values[at], stray=stray, times=times)


def _own_columns(
    source: Source, layout: Layout, parsed: dict[int, Parsed]
) -> tuple[list[int], list[int]]:
    """Those with a name, or filled like the table's; and the numbers of the notes beside them."""
    filled = {
        i: np.count_nonzero(~np.isnan(own.values)) + len(own.stray) for i, own in parsed.items()
    }
    most, last = max(filled.values(), default=0), max(layout.names, default=-1)
    full = {i for i, count in filled.items() if count and count >= most / 2}
    for i in filled if layout.names and source.separator in (",", WHITESPACE) else ():
        if i > last and i - 1 in full and (is_number := ~np.isnan(parsed[i].values)).any():
            raise ValueError(
                f"Row {layout.first_row + is_number.argmax() + 1} has more numbers than the header "
                "has names. A name or a number may hold the separator: save the file with "
                "semicolons or tabs."
            )
    own = [i for i in filled if i in full or (i in layout.names and filled[i])]
    # An empty column inside the table, or at its end, is a column yet to be filled in.
    empty = [i for i in layout.names if filled.get(i) == 0 and own and own[0] <= i <= own[-1] + 1]
    beside = [
        source.column_number(i)
        for i in filled
        if filled[i] and i not in full and i not in layout.names
    ]
    return sorted(own + empty), beside


def _unique(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    found, taken = [], set(names)
    for name in names:
        seen[name] += 1
        while (numbered := f"{name} #{seen[name]}") in taken:
            seen[name] += 1
        found.append(name if seen[name] == 1 else numbered)
    return found
