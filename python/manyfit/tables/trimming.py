"""Tells a table's own rows from the totals, notes and repeated headers among them."""

import re

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats
from manyfit.tables.layout import Layout

_TOTAL = r"(?i)(?:grand |sub-? ?)?(?:totals?|sum|summe|gesamt)\b"
_SUMMARY = re.compile(
    rf"{_TOTAL}|(?:mean|average|avg|median|min|max|minimum|maximum|std|stdev|sd|count)\b"
)
_MOST_FOOTER_ROWS = 30
_MOST_SUMMED_ROWS = 100_000  # Nobody adds unlabelled formulas to a longer table.


def foreign_rows(
    numbers: pd.DataFrame,
    texts: dict[int, pd.Series],
    marked: set[int],
    layout: Layout,
    cases: bool,
) -> list[int]:
    """Labels of rows that are not data.

    `numbers` holds the numeric columns, without empty rows. `marked` rows have a mark for no value.
    In a list of `cases` to predict, a row called "Max" is a case like any other.
    """
    words = pd.DataFrame({i: texts[i] for i in numbers.columns})
    # Anywhere: a total, a comment or a header again. None has more numbers than it has words.
    has_numbers = numbers.loc[words.index].notna().any(axis=1)
    names = pd.Series(layout.names).reindex(words.columns)
    repeats = words.isin(names.dropna().tolist()).any(axis=1)
    if (reordered := repeats & (words.ne(names) & words.notna()).any(axis=1)).any():
        raise ValueError(f"Row {reordered.idxmax() + 1} starts a table with other columns.")
    comments = words.iloc[:, 0].str.startswith("#", na=False)
    found = set(words.index[~has_numbers & (repeats | comments)])
    for text in texts.values():
        totals = text[text.str.match(_TOTAL)]
        if len(totals) < len(numbers) / 3:  # otherwise it is a level of a text column
            found |= {row for row in totals.index if row in words.index or _is_total(numbers, row)}

    may_be_summed = not cases and len(numbers) <= _MOST_SUMMED_ROWS
    last = numbers if may_be_summed else numbers.tail(_MOST_FOOTER_ROWS + 50)
    values, rows = last.to_numpy(), last.index.to_numpy()
    end, earliest = len(rows), max(1, len(rows) - _MOST_FOOTER_ROWS)
    for start in range(len(rows) - 1, earliest - 1, -1):
        above = values[:start]
        usual = ~np.isnan(above[-50:]).any(axis=0) | (np.isnan(above[-50:]).mean(axis=0) < 0.2)
        after_gap = rows[start] > rows[start - 1] + 1 and (np.diff(rows[:start][-20:]) == 1).all()
        footer = (
            rows[k] in found
            or (np.isnan(values[k]).all() and rows[k] not in marked)
            or any(_is_label(text, rows[k], i in words, cases) for i, text in texts.items())
            or (may_be_summed and _summarises(values[k], above))
            or (after_gap and np.isnan(values[k, usual]).sum() > min(1, usual.sum() - 2))
            for k in range(start, end)
        )
        if all(footer):
            end = start
    return sorted(found | set(rows[end:].tolist()))


def _is_label(text: pd.Series, row: int, in_numeric_column: bool, cases: bool) -> bool:
    if row not in text.index or not _SUMMARY.match(text[row]):
        return False
    return in_numeric_column or (not cases and (text == text[row]).sum() == 1)


def _is_total(numbers: pd.DataFrame, row: int) -> bool:
    """Whether some value in the row is the sum of a stretch of rows just above it."""
    above = numbers.loc[:row].to_numpy()[-2::-1]
    sums = np.nancumsum(above, axis=0)[1:]
    return bool(np.isclose(sums, numbers.loc[row].to_numpy(), rtol=1e-4, atol=0).any())


def _summarises(row: Floats, above: Floats) -> bool:
    """Whether an unlabelled row holds the sums or, with cells left out, another summary."""
    present: Bools = ~np.isnan(row)
    if len(above) < 3 or np.isnan(above[-3:, present]).all(axis=0).any():
        return False
    row, columns = row[present], above[:, present]
    is_sum = np.isclose(row, np.nansum(columns, axis=0), rtol=1e-4, atol=0)
    if is_sum.all() and (np.abs(row) > 2 * np.nanmax(np.abs(columns), axis=0)).any():
        return True
    # A real run may sit at the centre or at a corner, but it would have its number and its result.
    is_partial = (~present & ~np.isnan(above[-3:]).any(axis=0))[0] and present.sum() > 1
    summaries = (np.nanmean, np.nanmin, np.nanmax)
    return bool(is_partial) and any(
        np.allclose(row, f(columns, axis=0), rtol=1e-4) for f in summaries
    )
