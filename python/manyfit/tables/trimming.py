"""Tells a table's own rows from the totals, notes and repeated headers among them.

Rows go by their positions under the header. One with numbers must show in them that it is no data.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.cells import Parsed
from manyfit.tables.layout import Layout

# What a label may say, and the statistics that its row must then hold
_LABELS = {
    r"(grand |sub-? ?)?(totals?|sum|summe|gesamt)": ("sum",),
    "mean|average|avg|mittelwert": ("mean",),
    "median": ("median",),
    "min|minimum": ("min",),
    "max|maximum": ("max",),
    r"std|stdev|st\.? ?dev|standard dev\w*|sd": ("sd", "sd of all"),
    "rsd|cv": ("rsd",),
    "count|n": ("count",),
}
_LABEL = re.compile(rf"(?i)(?:.* (?=\w+$))??({'|'.join(_LABELS)})\b(?![-_ ]?\d)")  # or "A Total"
_UNLABELLED = ("sum", "mean", "min", "max")
_ANY = ("sum", "mean", "sd", "sd of all", "se", "variance", "rsd", "cv", "range")
_BY_CHANCE = 1e-4
_MOST_SUMMED_ROWS = 50_000  # Nobody adds formulas to a longer table, but for a labelled total.
_MOST_FOOTER_ROWS, _MOST_FIGURES, _MOST_COLUMNS, _MOST_WORDINGS = 30, 10, 40, 300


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
    labels = [each for text in texts.values() for each in _labels(text)][-_MOST_WORDINGS:]
    labels = [(names, at) for names, at in labels if not cases or names == ("sum",)]
    if len(rows) > _MOST_SUMMED_ROWS:
        labels = [(names, at) for names, at in labels if at[0] >= footer[0]]
    footer = footer[is_data[footer]][-_MOST_FIGURES:]
    if cases or len(rows) > _MOST_SUMMED_ROWS:
        footer = footer[:0]
    if labels or len(footer):
        some = [column for column in columns if not np.isnan(column).all()] or columns
        table = np.column_stack(some[:_MOST_COLUMNS])
        table[~(np.abs(table) < 1e150)] = np.nan  # Its column is refused later, by name.
        is_data &= ~_summaries(table, is_data, labels)
        is_data[_figures(table, is_data, footer)] = False
    return [int(row) for row in np.flatnonzero(filled & ~is_data)]


def _labels(text: pd.Series) -> Iterator[tuple[tuple[str, ...], Ints]]:
    """For each wording of a label: the statistics that it names, and its rows."""
    codes, cells = pd.factorize(text)
    for code, cell in enumerate(cells.tolist()):
        if found := _LABEL.match(cell):
            names = next(v for k, v in _LABELS.items() if re.fullmatch(k, found[1], re.IGNORECASE))
            yield names, text.index.to_numpy()[codes == code]


def _summaries(table: Floats, is_data: Bools, labels: list[tuple[tuple[str, ...], Ints]]) -> Bools:
    """A wording marks summaries only if each of its rows is one. Otherwise it is a level."""
    found, is_plain = np.zeros(len(table), bool), is_data.copy()
    for _, at in labels:
        is_plain[at] = False

    def stretches(row: int, before: int) -> Iterator[Floats]:
        """Since the same label, since any label, all above, and all below."""
        last_plain = np.flatnonzero(is_plain[:row])[-1:].sum()
        last_label = np.flatnonzero((is_data & ~is_plain)[:last_plain])[-1:]
        for first in {before + 1, *(last_label + 1), 0}:
            yield table[first:row][is_plain[first:row]]
        yield table[:row][(is_data & ~found)[:row]]
        if not is_plain[:row].any():
            yield table[row:][is_plain[row:]]

    for names, at in sorted(labels, key=lambda label: label[1][-1]):
        found[at] |= all(
            any(_Summary(table[row], above).holds(names, True) for above in stretches(row, before))
            for before, row in pairwise([-1, *at])
        )
    return found


def _figures(table: Floats, is_plain: Bools, footer: Ints) -> Ints:
    """The rows at the end that summarise all above them, under any label or none."""
    # A real run may sit at the centre or at a corner, but it would have its number or name.
    is_plain, is_unnamed = is_plain.copy(), np.isnan(table[:, 0])
    found = []
    for row in footer:
        above, last = is_plain[:row], np.flatnonzero(~np.isnan(table[row]))[-1:]
        quick = _Summary(table[row, last], table[:row, last][above])
        if not any(quick.fits(name).any() for name in quick.statistics):
            continue
        own = _Summary(table[row], table[:row][above])
        names = _UNLABELLED if is_unnamed[row] and not is_unnamed[:row][above].any() else ["sum"]
        is_labelled = not is_plain[row] and own.holds(list(own.statistics), True)
        if is_labelled or own.holds(names, False) or own.is_no_chance():
            found.append(row)
            is_plain[row] = False
    for k, first in enumerate(found):
        # Limits and quantiles may stand among several such rows.
        rest, known = footer[footer >= first], len(found) - k
        if not is_plain[rest].any() or (known > 1 and 2 * known >= len(rest) and first > 5):
            return np.asarray(rest)
    return footer[:0]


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
    is_sparse = present[:, usual].sum(axis=1) < usual.sum() - min(1, int(usual.sum()) - 2)
    is_sparse &= ~present[:, usual][:, :2].all(axis=1)  # A run may be waiting for its results.
    after_gap = footer > rows[-len(footer) - 1 : -1] + 1
    is_steady = np.count_nonzero(np.diff(rows[: len(rows) - len(footer)][-20:]) > 1) == 0
    for k in range(len(footer)):
        is_first_gap = is_steady and after_gap[k] and not after_gap[:k].any()
        if is_note[k:].all() or (is_first_gap and (is_note | is_sparse)[k:].all()):
            return footer[k:]
    return footer[:0]


class _Summary:
    """A row beside the statistics of the rows above it, in the columns that both have."""

    def __init__(self, row: Floats, above: Floats) -> None:
        present = ~np.isnan(row) & ~np.isnan(above).all(axis=0)
        self.row, self.above = row, above = row[present], above[:, present]
        count = (~np.isnan(above)).sum(axis=0)
        mean = (total := np.nansum(above, axis=0)) / count
        squares = np.nansum((above - mean) ** 2, axis=0)
        sd = np.sqrt(squares / np.maximum(count - 1, 1))
        low, high = np.fmin.reduce(above, initial=np.inf), np.fmax.reduce(above, initial=-np.inf)
        cv = sd / np.where(mean == 0, np.inf, mean)
        self.statistics = {"sum": total, "mean": mean, "min": low, "max": high, "count": count}
        self.statistics |= {"sd": sd, "sd of all": np.sqrt(squares / count), "variance": sd**2}
        self.statistics |= {
            "se": sd / np.sqrt(count),
            "cv": cv,
            "rsd": 100 * cv,
            "range": high - low,
        }
        shown = [next((d for d in range(7) if round(v, d) == v), 7) for v in row.tolist()]
        self.step = np.maximum(10.0 ** -np.array(shown), 2e-4 * np.abs(row))

    def fits(self, name: str) -> Bools:
        """By column: whether it has this statistic, to the digits that it shows."""
        value = np.nanmedian(self.above, axis=0) if name == "median" else self.statistics[name]
        return np.asarray(
            np.abs(value - self.row) <= np.minimum(0.51 * self.step, 0.05 * np.abs(self.row))
        )

    def holds(self, names: Sequence[str], labelled: bool) -> bool:
        """Whether its numbers are one of these statistics."""
        if len(self.above) < 3 - labelled:
            return False
        row, low, high = self.row, self.statistics["min"], self.statistics["max"]
        # A summary of replicates may repeat their setting.
        is_setting = labelled & (low == high) & (row == low)
        for name in names:
            fits = self.fits(name)
            telling = fits & (low < high)
            if name == "sum":
                # A labelled total may hold a sum of the masses beside a mean of the temperatures.
                times = np.abs(row[telling]) / np.maximum(high, -low)[telling]
                is_sum = times.max(initial=0) > (1 if labelled and fits.all() else 1.5)
                if is_sum and (fits.all() or labelled):
                    return True
            elif (fits | is_setting).all() and telling.any():
                return True
        return False

    def is_no_chance(self) -> bool:
        """Whether each number is some statistic, to too many digits for a real row, whatever its
        label. A design's centre has the mean of each factor, so those show nothing."""
        if not np.any([self.fits(name) for name in _ANY], axis=0).all():
            return False
        is_measured = pd.DataFrame(self.above).nunique().to_numpy() > 5
        chances = self.step[is_measured] / self.statistics["sd"][is_measured]
        return bool(np.minimum(chances, 1).prod() < _BY_CHANCE)
