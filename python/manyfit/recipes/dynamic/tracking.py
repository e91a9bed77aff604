"""How far a dynamic model should trust its measurements, and what errors are then left.

Both come from held-out stretches, replayed with some of their measurements withheld.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Bools, Floats
from manyfit.backends import Backend
from manyfit.data.records import Records
from manyfit.data.streams import sample_rows
from manyfit.data.units import independent
from manyfit.model.horizons import Horizons, disagreement
from manyfit.model.narx import DENSE_TRUST, GAIN, MEMORY, SPARSE_TRUST, START, Narx

_GAINS, _TRUSTS, _MEMORIES = (1, 0.4, 0.1, 0), (0, 0.1, 0.3, 0.6, 1), (0.7, 0.9, 0.97, 0.995, 1)
_LAB_EVERY, _OUTAGE, _LEAD_IN = 10, 30, 40  # rows
_AGES = 2.0 ** np.array([0, 1, 2, 3, 4, 5, 6])  # beyond the delay, plus 1
_MOST_FREEDOM, _OPENING_ROWS = 15, 400


class Stretch(NamedTuple):
    """A model, and rows that it never saw. Earlier rows lead in, so that it is under way."""

    model: Narx
    records: Records
    is_held: Bools  # per row
    is_batch: bool  # Then a record's first value is all the start that it needs.

    @classmethod
    def of(cls, model: Narx, records: Records, held: Bools) -> Stretch:
        first = int(held.argmax())
        lead = min(records.time[first], _LEAD_IN + model.input_lags)
        kept = held | np.isin(np.arange(len(held)), range(first - lead, first))
        return cls(model, records.take(kept), held[kept], records.begin_alike)

    def errors(self, known: Pattern, backend: Backend, delay: int | None = None) -> Floats:
        """(rows, outputs). They are NaN until a record has had its first measurements, since how a
        record starts is another matter."""
        seen, delay = self.records.knowing(known(self)), delay or self.model.delay
        predicted = self.model.joined(self.model.paths(seen, backend, delay))
        early = min(self.model.lags + delay, np.diff(seen.first).max() // 4) * (not self.is_batch)
        counts = np.isfinite(seen.ages(delay)) & (self.is_held & (seen.time >= early))[:, None]
        return np.where(counts, self.records.y - predicted, np.nan)

    def every(self) -> Bools:
        return self.records.measured

    def thinned(self) -> Bools:
        """No two in a row, as from a lab."""
        records = self.records
        spell = np.where(records.measured, records.time[:, None] // _LAB_EVERY, -1)
        before = records.latest(records.measured, 1)
        return np.asarray(
            records.measured & ((before < 0) | (spell != np.take_along_axis(spell, before, 0)))
        )

    def interrupted(self) -> Bools:
        """Dense spells, between outages."""
        spell, time = 2 * self.model.lags + 10, self.records.time[:, None]
        return np.asarray(
            self.records.measured & (time % (spell + _OUTAGE + self.model.delay) < spell)
        )

    def opening(self) -> Bools:
        """Only those that lead in, or start a record."""
        records = self.records
        is_first = records.latest(records.measured, 1) < 0
        is_early = (records.time < self.model.lags * (not self.is_batch)) | ~self.is_held
        return np.asarray(records.measured & (is_first | is_early[:, None]))


type Pattern = Callable[[Stretch], Bools]  # the measurements that the model is given


@dataclass(frozen=True, eq=False)
class Stretches:
    each: list[Stretch]
    backend: Backend

    def with_rule(self, rule: Floats) -> Stretches:
        each = [one._replace(model=replace(one.model, rule=rule)) for one in self.each]
        return replace(self, each=each)

    def errors(self, known: Pattern, delay: int | None = None) -> list[Floats]:
        return [one.errors(known, self.backend, delay) for one in self.each]

    def held_errors(self, known: Pattern) -> Floats:
        """Of the held-out rows alone, in order."""
        return np.vstack([one.errors(known, self.backend)[one.is_held] for one in self.each])


def tuned_rule(stretches: Stretches, is_dense: bool) -> Floats:
    """The gains, per output, with the least held-out error."""
    rule = stretches.each[0].model.rule.copy()

    def settle(
        lines: list[int], options: list[tuple[float, float]], patterns: list[Pattern]
    ) -> None:
        losses = []
        for option in options:
            rule[lines] = np.array(option)[:, None]
            tried = stretches.with_rule(rule.copy())
            losses.append(sum(np.log(_mse(np.vstack(tried.errors(p))) + 1e-300) for p in patterns))
        rule[lines] = np.array(options)[np.nan_to_num(losses, nan=np.inf).argmin(axis=0)].T

    settle([SPARSE_TRUST, MEMORY], [(0, 0.9), *product(_TRUSTS[1:], _MEMORIES)], [Stretch.thinned])
    if not is_dense:  # Such a model has never been tried on the noise of successive values.
        rule[GAIN], rule[DENSE_TRUST] = 0, rule[SPARSE_TRUST] / 2
        return rule
    settle(
        [GAIN, DENSE_TRUST],
        list(product(_GAINS, _TRUSTS[:3] + _TRUSTS[4:])),
        [Stretch.every, Stretch.interrupted],
    )
    return rule


def horizons(stretches: Stretches, whole: Narx, records: Records) -> Horizons:
    """Of `whole`, the model of all the `records`."""
    delay, ages = whole.delay, whole.delay - 1 + _AGES
    widths = np.full((2, len(ages) + 1, whole.outputs), np.nan)
    for a, age in enumerate(ages.astype(int).tolist()):
        each = stretches.errors(Stretch.thinned, age)
        # Most rows have an older measurement.
        for errors, one in zip(each, stretches.each, strict=True):
            errors[one.records.knowing(one.thinned()).ages(age) >= age + max(1, age / 2)] = np.nan
        widths[0, a] = _width(each)
        if age <= delay + _OUTAGE / 2:  # Later, how it began hardly matters.
            widths[1, a] = _width(stretches.errors(Stretch.every, age))
    widths[:, -1] = np.fmax(_width(stretches.errors(Stretch.opening)), 1e-150)
    # Where the stretches show nothing, the next older figure stands; and none falls with age.
    widths[1] = np.where(np.isnan(widths[1]), widths[0], widths[1])
    for a in range(len(ages) - 1, -1, -1):
        widths[:, a] = np.where(np.isnan(widths[:, a]), widths[:, a + 1], widths[:, a])
    widths = np.maximum(np.maximum.accumulate(widths, axis=1), 1e-150)
    blind = records.knowing(np.zeros(records.y.shape, bool)).take(np.arange(len(records)) < 2000)
    usual = disagreement(whole.paths(blind, stretches.backend)).mean(axis=0)
    freedom = _freedom(stretches.held_errors(Stretch.every))
    opening = _opening(whole, records, stretches.backend)
    # Errors that still grow at the end, as under a drift, grow on as a random walk's do.
    last = max(2 * ages[-1], np.mean([one.is_held.sum() for one in stretches.each]) / 2)
    drifts = widths[0, -1] > widths[0, -3] * (last / ages[-2]) ** 0.25
    widths = np.concatenate([widths, widths[:, -1:] * np.where(drifts, 3, 1)], axis=1)
    return Horizons(np.r_[ages, last, 9 * last], widths, opening, usual, freedom)


def _freedom(errors: Floats) -> Floats:
    units = [independent(own[~np.isnan(own)], None, True).max(initial=0) + 1 for own in errors.T]
    return np.clip(units, 3, _MOST_FREEDOM).astype(float)


def _mse(errors: Floats) -> Floats:
    count = (~np.isnan(errors)).sum(axis=0)
    return np.asarray(np.nansum(errors**2, axis=0) / np.where(count >= 5, count, np.nan))


def _width(errors: list[Floats]) -> Floats:
    """Errors come in spells, and the next may be as bad as the worst so far."""
    return np.asarray(np.sqrt(np.fmax.reduce([_mse(np.vstack(errors)), *map(_mse, errors)])))


def start_error(model: Narx, records: Records) -> Floats:
    """By how much a record usually begins off where the model begins it."""
    if not model.warm_up:
        error = np.sqrt(_mse(records.y[records.first[:-1]] - model.rule[START]))
        return np.asarray(np.fmin(error, np.nanstd(records.y, axis=0)))
    rows = np.flatnonzero(records.measured.any(axis=1))
    rows = rows[sample_rows(len(rows), 100)]
    error = np.sqrt(_mse(records.y[rows] - model.joined(model.steady(records.u[rows]))))
    return np.where(np.isnan(error), np.nanstd(records.y, axis=0), error)


def _opening(model: Narx, records: Records, backend: Backend) -> Floats:
    """How long the model remembers a start that is off by the usual error."""
    spread = start_error(model, records)
    u, blank = (
        np.tile(records.u.mean(axis=0), (_OPENING_ROWS, 1)),
        np.full((_OPENING_ROWS, model.outputs), np.nan),
    )
    held, rule = Records.of(u, blank, u[0], None), model.rule.copy()
    rule[START] += spread
    paths = [replace(model, warm_up=0, rule=own).paths(held, backend) for own in (model.rule, rule)]
    apart = np.minimum(np.abs(model.joined(paths[0]) - model.joined(paths[1])), spread)
    return np.asarray(np.maximum.accumulate(apart[::-1])[::-1])
