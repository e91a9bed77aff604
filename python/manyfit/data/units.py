"""Independent units: rows, settings, runs or stretches of time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Bools, Floats, Ints

SURE = 3.0  # standard errors, which chance passes once in 700 tables


class Units(NamedTuple):
    """The independent units of some rows."""

    kind: str = "rows"  # or "settings" or "runs"
    group: Ints | None = None  # each row's setting or run
    ordered: bool = False  # They follow each other in time, and only stretches are independent.
    reason: str = ""  # the evidence, if nobody asked for these; see `named`

    def __str__(self) -> str:
        whole = {"rows": "random rows", "runs": "whole runs"}.get(self.kind, "whole settings")
        words = "stretches of time" if self.ordered and self.kind == "rows" else whole
        return f"{words}, because {self.reason}" if self.reason else words

    @property
    def has_pure_error(self) -> bool:
        """Equal rows of one run or spell scatter less than true replicates would."""
        return not self.ordered and self.kind != "runs"

    def counted(self, count: int) -> str:
        what = "stretches of time" if self.ordered else self.kind
        return (
            f"{count} {what}"
            if count != 1
            else f"1 {what.replace('es of', ' of').removesuffix('s')}"
        )

    def changes(self, rows: int) -> Bools:
        """The rows that are not in the group of the row before."""
        return np.ones(rows, bool) if self.group is None else np.r_[True, np.diff(self.group) != 0]


def named(words: str, names: Sequence[str]) -> str:
    """The evidence calls the third input <x2>, since a fit knows no names."""
    return re.sub(r"<x(\d+)>", lambda found: repr(names[int(found[1])]), words)


def is_sorted(series: Floats) -> Bools:
    """Per column, either way. A constant is not, and nor is a flag that is set once."""
    steps = np.diff(series, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return np.asarray(((rises == 0) | (falls == 0)) & (rises + falls > 1))


def persistence(series: Floats) -> Floats:
    """Each column's correlation between successive rows, by von Neumann's ratio: 0 on average for
    independent rows, with a standard error near 1 / sqrt(rows + 2)."""
    spread = np.square(series - series.mean(axis=0)).sum(axis=0)
    steps = np.square(np.diff(series, axis=0)).sum(axis=0)
    return np.asarray(1 - steps / np.where(spread > 0, 2 * spread, np.inf) - (spread == 0))


def is_persistent(errors: Floats) -> bool:
    """Whether successive errors are alike, clearly and by enough to matter."""
    return len(errors) > 5 and bool(persistence(errors) > max(0.3, SURE / np.sqrt(len(errors) + 2)))


def independent(errors: Floats, group: Ints | None, ordered: bool) -> Ints:
    """The unit of each held-out error, numbered from 0. If `ordered`, groups are numbered in time,
    and a stretch is as long as the errors take to forget their past."""
    unit = np.arange(len(errors)) if group is None else np.unique(group, return_inverse=True)[1]
    if not ordered or len(errors) < 3:
        return unit
    means = np.bincount(unit, errors) / np.bincount(unit)
    r = float(persistence(means))
    r = np.clip(r + 3 * r / len(means), 0, 0.99)  # A short series understates it (Kendall 1954).
    count = np.clip(round(len(means) * (1 - r) / (1 + r)), min(2, len(means)), len(means))
    return np.asarray(unit * count // len(means))
