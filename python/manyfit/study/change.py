"""Tests of whether new errors are like a model's held-out ones."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtrit

from manyfit.arrays import Floats, Ints
from manyfit.model.model import Model

FAR = 3.5  # standard deviations. A single slip counts as no more.
# With many rows any change is clear. These are too small to refit for, in usual errors.
_SLIGHT_LEAN, _SLIGHT_LOCAL_LEAN, _SLIGHT_GROWTH = 0.5, 1.0, 1.15
_SHORTEST = 3  # rows


class Change(NamedTuple):
    leaning: slice | None  # the rows whose errors lean to one side
    is_wider: bool
    least_lean: float  # that all rows together would have shown, in usual errors


def find_change(
    z: Floats, group: Ints, ordered: bool, model: Model, output: int, luck: float
) -> Change:
    """If nothing changed, `z` are standard normal, and alike within a group or a stretch of time.

    The promise is itself an estimate, from so many units. A change may be recent, and the newest
    rows may be at either end, so ever shorter ends are tested too. `luck` is the chance of any
    false alarm.
    """
    known = ~np.isnan(model.training.y[:, output] - model.calibration.mean[:, output])
    before = int(model.calibration.unit[known, output].max()) + 1
    unit = np.unique(group, return_inverse=True)[1]
    if ordered:  # The new errors cannot give a stretch's length: a step would make it endless.
        unit = (unit * before / len(np.unique(model.training.training_units()[known]))).astype(int)

    def count(rows: slice) -> float:
        sizes = np.bincount(unit[rows])
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    def least_lean(rows: slice, chance: float, slight: float) -> float:
        now = count(rows)
        return max(
            slight, float(stdtrit(before + now, 1 - chance / 2) * np.sqrt(1 / now + 1 / before))
        )

    every, lengths = slice(None), np.unique((len(z) / 1.5 ** np.arange(2, 40)).astype(int))
    ends = [rows for n in lengths[lengths >= _SHORTEST] for rows in (slice(-n, None), slice(n))]
    least = least_lean(every, 0.4 * luck, _SLIGHT_LEAN)
    leans = [
        abs(z[rows].mean()) / least_lean(rows, 0.2 * luck / len(ends), _SLIGHT_LOCAL_LEAN)
        for rows in ends
    ]
    leaning = None
    if max(leans := [abs(z.mean()) / least, *leans]) > 1:
        # All rows are named unless one end stands out from the others.
        local = ends[int(np.argmax(leans[1:]))] if max(leans[1:], default=0) > 1 else None
        is_local = local is not None and (
            leans[0] <= 1 or abs(np.delete(z, local).mean()) < abs(z[local].mean()) / 3
        )
        leaning = local if is_local else every
    is_wider = fdtrc(count(every), before, np.mean(z**2) / _SLIGHT_GROWTH**2) < 0.4 * luck
    return Change(leaning, bool(is_wider), least)
