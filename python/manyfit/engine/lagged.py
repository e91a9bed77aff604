"""Records as the rows that closed loops of some lags train on, and their weights in raw units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.dataset import Dataset
from manyfit.data.records import Records
from manyfit.engine.scaling import Columns, Scaled
from manyfit.model.narx import blocks_of

_MOST_COLUMNS, _FEWEST_WINDOWS = 40, 5  # of all inputs' past; of one input's
_OPENING = 8  # rows


@dataclass(frozen=True, eq=False)
class Lagged:
    """A row holds the past outputs, the latest first, and then each input's means over windows of
    its past. Those are single rows, unless that would make too many columns: then they lengthen
    with their age."""

    records: Records
    rows: Ints  # those to train on
    inputs: Columns
    targets: Columns
    lags: int
    input_lags: int

    @cached_property
    def windows(self) -> Floats:
        """(windows, input_lags + 1): each one's share of each lag."""
        most = max(_FEWEST_WINDOWS, _MOST_COLUMNS // max(1, int(self.inputs.varies.sum())))
        count, edges = min(self.input_lags + 1, most), [0]
        for left in range(count, 0, -1):
            growth = ((self.input_lags + 2) / (edges[-1] + 1)) ** (1 / left)
            edges.append(max(edges[-1] + 1, round((edges[-1] + 1) * growth) - 1))
        own = np.repeat(np.eye(count), np.diff(edges), axis=1)
        return np.asarray(own / own.sum(axis=1, keepdims=True))

    @cached_property
    def source(self) -> Ints:
        """Of each column: its output, or after those its input."""
        outputs, inputs = self.records.y.shape[1], int(self.inputs.varies.sum())
        given = np.tile(outputs + np.arange(inputs), len(self.windows))
        return np.concatenate([np.tile(np.arange(outputs), self.lags), given])

    @cached_property
    def scaled(self) -> Scaled:
        records, rows = self.records, self.rows
        y, u = self.targets.apply(records.y), self.inputs.apply(records.u)[:, self.inputs.varies]
        filled = _bridged(records, y)
        past = [filled[records.back(k, rows)] for k in range(1, self.lags + 1)]
        for share in self.windows:
            past.append(np.zeros((len(rows), u.shape[1])))
            for k in np.flatnonzero(share).tolist():
                past[-1] += share[k] * u[records.back(k, rows)]
        # A record's first measurement starts it, so it is no test.
        counts = records.measured & (records.latest(records.measured, 1) >= 0)
        weight = (counts[rows] & (self._since_opening >= 0)[:, None]).astype(float)
        return Scaled(self.inputs, self.targets, np.hstack(past), np.nan_to_num(y[rows]), weight)

    @cached_property
    def data(self) -> Dataset:
        return Dataset.listed(self.scaled.x, self.records.y[self.rows], None, None, None, True)

    def restarts(self, horizon: int) -> Bools:
        """The rows that start from measured outputs: one in `horizon`, or with 0 only the first."""
        time = self._since_opening
        is_due = time % horizon == 0 if horizon else False
        return np.asarray((time <= 0) | is_due | (np.diff(self.rows, prepend=-2) > 1))

    @cached_property
    def _since_opening(self) -> Ints:
        """A record's first rows lack their past. They only start the simulation, if the record can
        spare them and measured them. A batch has no past, and starts from its first row."""
        records = self.records
        spared = np.minimum(np.diff(records.first) // 20, _OPENING)[records.record]
        gaps = (records.time < spared) & ~records.measured.all(axis=1)
        spared *= np.bincount(records.record, gaps)[records.record] == 0
        return np.asarray(records.time - np.maximum(spared * (not records.begin_alike), 1))[
            self.rows
        ]

    def everywhere(self) -> Lagged:
        count = len(self.records)
        return self if len(self.rows) == count else replace(self, rows=np.arange(count))

    def raw(self, weights: Floats, hidden: int, shape: tuple[int, int, int]) -> Floats:
        """As members of a `Narx` whose lags, input lags and hidden units are `shape`."""
        (lags, input_lags, units), targets, inputs = shape, self.targets, self.inputs
        outputs, count = len(targets.scale), len(inputs.varies)
        size, fed = lags * outputs + (input_lags + 1) * count, self.lags * outputs
        # The scaled columns and their 1, as sums of the raw ones and theirs
        change = np.zeros((size + 1, len(self.source) + 1))
        change[:fed, :fed] = np.diag(np.tile(1 / targets.scale, self.lags))
        shares = np.pad(self.windows, ((0, 0), (0, input_lags - self.input_lags)))[:, ::-1]
        change[lags * outputs : -1, fed:-1] = np.kron(
            shares.T, np.diag(1 / inputs.scale)[:, inputs.varies]
        )
        offsets = np.r_[
            targets.offset / targets.scale, (inputs.offset / inputs.scale)[inputs.varies]
        ]
        change[-1] = np.r_[-offsets[self.source], 1]
        raw = np.zeros((len(weights), (size + 1) * (units + outputs) + units * outputs))
        first, onward, line = blocks_of(raw, size, units)
        given = blocks_of(weights, len(self.source), hidden)
        first[..., :hidden], onward[:, :hidden] = change @ given[0], given[1] * targets.scale
        line[:] = change @ given[2] * targets.scale
        line[:, -1] += targets.offset
        return raw


def _bridged(records: Records, y: Floats) -> Floats:
    """With straight lines across the gaps of each record. They only start a simulation."""
    if records.measured.all():
        return y
    # Records lie so far apart in this time that none reaches into another.
    time, found = records.time + 1e12 * records.record, np.zeros(y.shape)
    for o, known in enumerate(records.measured.T):
        if known.any():
            found[:, o] = np.interp(time, time[known], y[known, o])
    return found
