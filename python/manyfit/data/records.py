"""Rows in time order, one record after another."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from manyfit.arrays import AnyArray, Bools, Floats, Ints

_SPIKE = 2.0  # ranges of the lasting values


@dataclass(frozen=True, eq=False)
class Records:
    u: Floats  # (rows, inputs), with no gaps
    y: Floats  # (rows, outputs); NaN where not measured
    first: Ints  # each record's first row, and then the number of rows
    place: Ints  # of each row, as the user listed them
    held: Ints  # per row: the most rows for which any input has been blank

    @classmethod
    def of(
        cls, u: Floats, y: Floats, fill: Floats, group: Ints | None, order: Ints | None = None
    ) -> Self:
        """`order` lists the rows in time. A gap in an input holds the value before it or, at the
        start of a record, the `fill`."""
        place = np.arange(len(y)) if order is None else order
        record = np.zeros(len(y), np.int64) if group is None else pd.factorize(group[place])[0]
        place, record = place[np.argsort(record, kind="stable")], np.sort(record)
        first, u = np.flatnonzero(np.diff(record, prepend=-1, append=-1)), u[place]
        blank = np.zeros(len(y), np.int64)
        if np.isnan(u).any():
            at = np.arange(len(y))
            given = np.maximum.accumulate(np.where(np.isnan(u), -1, at[:, None])).min(axis=1)
            blank = at - np.maximum(given, first[record] - 1)
            held = pd.DataFrame(u).groupby(record).ffill().to_numpy()
            u = np.where(np.isnan(held), fill, held)
        return cls(
            np.ascontiguousarray(u, float),
            np.ascontiguousarray(y[place], float),
            first,
            place,
            blank,
        )

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def record(self) -> Ints:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @cached_property
    def time(self) -> Ints:
        """Of each row, from 0 in its record."""
        return np.arange(len(self)) - self.first[self.record]

    @cached_property
    def measured(self) -> Bools:
        return ~np.isnan(self.y)

    @cached_property
    def begin_alike(self) -> bool:
        """Whether these are batches, which all begin at about the same outputs."""
        begins = self.y[self.first[:-1]]
        if len(begins) < 3 or (~np.isnan(begins)).sum(axis=0).min() < 2:
            return False
        return bool((np.nanstd(begins, axis=0) < np.nanstd(self.y, axis=0) / 2).all())

    @cached_property
    def is_dense(self) -> bool:
        """Whether most measurements follow another directly."""
        ages = self.ages(1)[self.measured]
        return bool(np.sum(ages == 1) > 0.8 * np.isfinite(ages).sum())

    def spikes(self) -> Bools:
        """Values far beyond all that last, such as a code for a failed reading."""
        found = np.zeros(self.y.shape, bool)
        for o, known in enumerate(self.measured.T):
            values = pd.Series(self.y[known, o])
            lasting = (
                values.groupby(self.record[known]).rolling(7, 1, center=True).median().to_numpy()
            )
            usual = np.r_[lasting, np.quantile(values, [0.03, 0.97])]
            beyond = np.abs(values - np.clip(values, usual.min(), usual.max()))
            found[known, o] = beyond > (_SPIKE * np.ptp(usual) or np.inf)
        return found

    def take(self, kept: Bools) -> Records:
        """A record that loses rows falls into pieces."""
        rows = np.flatnonzero(kept)
        opens = (self.time[rows] == 0) | (np.diff(rows, prepend=-2) > 1)
        first = np.r_[np.flatnonzero(opens), len(rows)]
        return Records(self.u[rows], self.y[rows], first, self.place[rows], self.held[rows])

    def knowing(self, known: Bools) -> Records:
        """With only these of the measurements."""
        return replace(self, y=np.where(known, self.y, np.nan))

    def back(self, lag: int, rows: Ints | None = None) -> Ints:
        """The row so many before each of these, or its record's first."""
        rows = np.arange(len(self)) if rows is None else rows
        return rows - np.minimum(self.time[rows], lag)

    def latest(self, marked: Bools, delay: int = 0) -> Ints:
        """(rows, outputs): the last marked row of the record that is `delay` or more back, or
        -1."""
        found = np.maximum.accumulate(np.where(marked, np.arange(len(self))[:, None], -1))
        found = found[self.back(delay)]
        is_own = (found >= self.first[self.record, None]) & (self.time[:, None] >= delay)
        return np.where(is_own, found, -1)

    def ages(self, delay: int) -> Floats:
        """(rows, outputs): the rows since the last measurement that is known by then, or inf."""
        latest = self.latest(self.measured, delay)
        return np.where(latest < 0, np.inf, np.arange(len(self))[:, None] - latest)

    def last_known(self, delay: int) -> Floats:
        latest = self.latest(self.measured, delay)
        return np.where(latest < 0, np.nan, np.take_along_axis(self.y, latest, axis=0))

    def as_listed(self, values: AnyArray) -> AnyArray:
        return values[np.argsort(self.place)]
