"""Tells a table's own rows from the totals, notes and repeated headers among them.

Rows go by their positions under the header. One with numbers must show in them that it is no data.
"""

import re

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.cells import Parsed
from manyfit.tables.layout import Layout

_SUMMARY = re.compile(
    r"(?i)(?:grand |sub-? ?)?(?:totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|min|max"
    r"|minimum|maximum|std|stdev|st\.? ?dev|standard dev\w*|sd|rsd|cv|count|n)\b(?![-_ ]?\d)"
)
_MOST_SUMMED_ROWS = 100_000  # Nobody adds formulas to a longer table, but for a labelled total.
_MOST_FOOTER_ROWS, _MOST_LABELS, _MOST_COLUMNS = 30, 1000, 40


def foreign_rows(
    parsed: dict[int, Parsed],
    own: list[int],
    numeric: list[int],
    filled: Bools,
    layout: Layout,
    cases: bool,
) -> list[int]:
    """`own` are the table's columns. In a list of `cases` to predict, a row called "Max" is a case
    like any other, and only a sum is a summary."""
    texts = {i: parsed[i].stray for i in own if len(parsed[i].stray)}
    columns = [parsed[i].values for i in numeric]
    rows = np.flatnonzero(filled)
    footer = rows[1:][-_MOST_FOOTER_ROWS:]
    is_data = filled.copy()
    marked = {int(row) for i in numeric for row in parsed[i].marked}
    is_data[_wordy(columns, {i: texts[i] for i in numeric if i in texts}, layout)] = False
    is_data[_trailing(columns, footer, rows, marked)] = False
    labelled = {row for text in texts.values() for row in _labels(text)}
    recent = np.array([column[rows[-200:]] for column in columns]).T
    typical = np.fmax.reduce(np.abs(recent[: max(1, len(recent) - len(footer))]), axis=0)
    last = recent[len(recent) - len(footer) :]
    # Without a label, a summary lacks its first cell or is larger than the rows.
    candidates = labelled | set(
        footer[np.isnan(last).any(axis=1) | (np.abs(last) > 1.5 * typical).any(axis=1)].tolist()
    )
    if len(rows) > _MOST_SUMMED_ROWS:
        candidates = labelled & set(footer.tolist())
    if candidates:
        table = np.column_stack(
            [c for c in columns if not np.isnan(c).all()][:_MOST_COLUMNS] or columns[:1]
        )
        is_label = np.isin(np.arange(len(table)), list(labelled))
        start = 0  # of the rows since the last summary
        for row in sorted(candidates):
            if not is_data[row]:
                continue
            since = [table[first:row][is_data[first:row]] for first in {start, 0}]
            if row in rows[:3] and row in labelled:  # It may stand above its rows.
                since.append(table[row + 1 :][(is_data & ~is_label)[row + 1 :]])
            if any(_summarises(table[row], above, row in labelled, cases) for above in since):
                is_data[row], start = False, row + 1
    return [int(row) for row in np.flatnonzero(filled & ~is_data)]


def _labels(text: pd.Series) -> list[int]:
    codes, cells = pd.factorize(text)
    is_label = np.array([bool(_SUMMARY.match(cell)) for cell in cells.tolist()])
    return list(text.index[is_label[codes]][-_MOST_LABELS:])


def _wordy(columns: list[Floats], texts: dict[int, pd.Series], layout: Layout) -> Ints:
    """Comments, and the header again."""
    if not texts:
        return np.zeros(0, np.int64)
    words = pd.DataFrame(texts)
    repeats = words.isin(list(layout.names.values())).any(axis=1)
    names = pd.Series(layout.names).reindex(words.columns)
    if (reordered := repeats & (words.ne(names) & words.notna()).any(axis=1)).any():
        row = layout.first_row + reordered.idxmax() + 1
        raise ValueError(f"Row {row} starts a table with other columns.")
    rows = words.index[repeats | words.iloc[:, 0].str.startswith("#", na=False)].to_numpy()
    return np.asarray(rows[np.isnan([column[rows] for column in columns]).all(axis=0)])


def _trailing(columns: list[Floats], footer: Ints, rows: Ints, marked: set[int]) -> Ints:
    """Notes at the end: rows without numbers, and scattered numbers below an empty line."""
    present = ~np.isnan([column[footer] for column in columns]).T.reshape(len(footer), len(columns))
    usual = (~np.isnan([column[rows[:50]] for column in columns])).mean(axis=1) > 0.6
    is_note = ~present.any(axis=1) & ~np.isin(footer, list(marked))
    is_sparse = present[:, usual].sum(axis=1) < usual.sum() - min(1, usual.sum() - 2)
    after_gap = footer > rows[-len(footer) - 1 : -1] + 1
    is_steady = np.count_nonzero(np.diff(rows[: len(rows) - len(footer)][-20:]) > 1) == 0
    for k in range(len(footer)):
        is_first_gap = is_steady and after_gap[k] and not after_gap[:k].any()
        if is_note[k:].all() or (is_first_gap and (is_note | is_sparse)[k:].all()):
            return footer[k:]
    return footer[:0]


def _summarises(row: Floats, above: Floats, labelled: bool, cases: bool) -> bool:
    """Whether its numbers are one statistic of the rows above, to the digits that it shows."""
    present = ~np.isnan(row)
    # A real run may sit at the centre or at a corner, but it would have its number.
    may_be_any = not cases and (labelled or not present[0]) and len(above) > 2
    if len(above) < 2 or not present.any() or (cases and not labelled):
        return False
    row, above = row[present], above[:, present]
    if np.isnan(above).all(axis=0).any():
        return False
    sums, largest = np.nansum(above, axis=0), np.nanmax(np.abs(above), axis=0)
    found = [sums] if (np.abs(row) > (1 if labelled else 1.5) * largest).any() else []
    if not (found or may_be_any):
        return False
    if may_be_any:
        mean = np.nanmean(above, axis=0)
        found += [
            mean,
            np.nanmedian(above, axis=0),
            np.nanmin(above, axis=0),
            np.nanmax(above, axis=0),
        ]
        counts, squares = (~np.isnan(above)).sum(axis=0), np.nansum((above - mean) ** 2, axis=0)
        found += [
            counts,
            np.sqrt(squares / counts),
            sd := np.sqrt(squares / np.maximum(counts - 1, 1)),
        ]
        found.append(100 * sd / np.where(mean == 0, np.inf, mean))
    shown = [next((d for d in range(7) if round(value, d) == value), 7) for value in row.tolist()]
    rounding = np.minimum(0.51 * 10.0 ** -np.array(shown), 0.02 * np.abs(row))
    fits = np.abs(np.array(found) - row) <= np.maximum(rounding, 1e-4 * np.abs(row))
    # A labelled row may mix its statistics: a sum of the masses, and a mean of the temperatures.
    has_sum = (np.abs(sums - row) <= np.maximum(rounding, 1e-4 * np.abs(row))) & (
        np.abs(row) > 1.5 * largest
    )
    return bool(fits.all(axis=1).any() or (labelled and has_sum.any()))
