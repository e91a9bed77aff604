"""Finds targets that are plainly wrong, such as a slipped decimal point or a code for "missing".

A large residual only makes a suspect, since the most informative row of a table often has one. A
suspect is set aside if the rows at like settings contradict it, and in no other case.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from manyfit.arrays import TRAIN, Bools, Floats, Ints
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.data.streams import sample_rows
from manyfit.engine.runs import HeldOut
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.engine.space import Space
from manyfit.model.metrics import MAD_TO_SD
from manyfit.model.neighbours import Neighbours
from manyfit.recipes.kinds import pilot
from manyfit.recipes.spaces import input_logs

_FEWEST_ROWS = 8
_MOST_SHARE = 0.15  # More than this is a second population, not a few slips.
_LIMIT = 5.0  # local standard deviations
# The least error, in standard deviations of the target. A value that other rows also reach needs
# more, since a lone corner of a design can be missed by nearly as much.
_LEAST_SIZE, _LEAST_SIZE_IN_RANGE = 1.25, 2.5
_GAIN = 0.85  # The other rows' MSE must fall to this share.
_ROUNDS = 3  # Large errors hide smaller ones.
_LIKE = 0.35  # the distance to a like setting, in units of each input's range
_PLAUSIBLE = np.log(1.5)  # the factor within which a model of the logs must expect a value
_ABSURD = 30  # standard deviations of the target: no process goes there between two rows


def without(data: Dataset, cells: Bools) -> Dataset:
    """With a gap in these cells of the training rows."""
    y, training = data.y.copy(), data.role == TRAIN
    y[training] = np.where(cells, np.nan, y[training])
    return replace(data, y=y)


def find_gross_errors(
    data: Dataset, settings: Settings, seed: int, folds: Folds, backend: Backend
) -> Task[tuple[Bools, Bools]]:
    """The values to set aside, and the extremes that stand, each (training rows, outputs)."""
    rows = data.having(TRAIN)
    found = np.zeros(rows.y.shape, bool)
    if len(found) < _FEWEST_ROWS or settings.outliers == "keep":
        return found, found
    held = yield from pilot(data, settings, seed, folds, backend)
    for first in np.arange(_ROUNDS) == 0:
        suspects = np.column_stack([_suspects(rows, held, o) for o in range(len(rows.y.T))])
        if first:  # The first pilot may have bent to fit the largest errors.
            suspects |= _beyond_the_rest(rows.y)
        if (suspects == found).all():
            break
        retried = yield from pilot(without(data, suspects), settings, seed, folds, backend)
        others = rows.weight[:, None] * ~(suspects | found)
        before, after = (np.nansum(others * (rows.y - h.mean) ** 2, 0) for h in (held, retried))
        # Clearing a suspect needs no gain.
        stands = (after < _GAIN * before) | ~(suspects & ~found).any(axis=0)
        if (np.where(stands, suspects, found) == found).all():
            break
        found = np.where(stands, suspects, found)
        held = HeldOut(*np.where(stands, retried, held))
    real = found.copy()
    for o in np.flatnonzero(found.any(axis=0)):
        known = np.flatnonzero(~np.isnan(rows.y[:, o] + held.mean[:, o]))
        values = rows.x[known], rows.y[known, o], held.mean[known, o]
        found[known, o] = _contradicted(*values, found[known, o])
    if found.any():
        found &= yield from _odd_in_logs(data, found, settings, seed, folds, backend)
    return found, real & ~found


def _odd_in_logs(
    data: Dataset, found: Bools, settings: Settings, seed: int, folds: Folds, backend: Backend
) -> Task[Bools]:
    """The top of a power law is far beyond a model of the raw values, yet just where a model of
    their logs expects it. So a value stands if that model, which never saw it, is not surprised."""
    rows = data.having(TRAIN)
    positive = np.nanmin(np.where(found, np.nan, rows.y), axis=0, initial=np.inf) > 0
    with np.errstate(all="ignore"):
        logs = np.where(positive, np.log(np.where(data.y > 0, data.y, np.nan)), data.y)
    changed = without(replace(data, y=logs), found)
    space = Space(input_logs(rows.x))
    held = yield from pilot(changed, settings, seed, folds, backend, space)
    off = np.abs(logs[data.role == TRAIN] - held.mean)
    usual = MAD_TO_SD * np.nanmedian(np.where(found, np.nan, off), axis=0)
    return np.asarray(~(positive & (off < np.minimum(_LIMIT * usual, _PLAUSIBLE))))


def _beyond_the_rest(y: Floats) -> Bools:
    low, high = np.nanquantile(y, [_MOST_SHARE, 1 - _MOST_SHARE], axis=0)
    far = np.abs(y - np.clip(y, low, high)) > 1.5 * (high - low)  # over 4 standard deviations
    return np.asarray(far & (far.sum(axis=0) <= _MOST_SHARE * (~np.isnan(y)).sum(axis=0)))


def _suspects(data: Dataset, held: HeldOut, output: int) -> Bools:
    """Far outside the scatter of the rows with a like prediction."""
    suspects = np.zeros(len(data.y), bool)
    rows = np.flatnonzero(~np.isnan(data.y[:, output] + held.mean[:, output]))
    if len(rows) < _FEWEST_ROWS:
        return suspects
    y, predicted = data.y[rows, output], held.mean[rows, output]
    size = np.abs(_off_the_drift(y - predicted, data, rows))
    by_level = np.argsort(predicted)
    local = np.empty(len(rows))
    local[by_level] = median_filter(size[by_level], int(np.clip(len(rows) // 10, 11, 101)) | 1)
    scatter = MAD_TO_SD * np.maximum(local, np.median(size))
    far = size > _LIMIT * np.sqrt(scatter**2 + held.variance[rows, output])
    if 0 < far.mean() <= _MOST_SHARE:
        in_range = (y[~far].min() <= y) & (y <= y[~far].max())
        least = np.where(in_range, _LEAST_SIZE_IN_RANGE, _LEAST_SIZE) * y[~far].std()
        suspects[rows] = far & (size > least)
    return suspects


def _off_the_drift(residuals: Floats, data: Dataset, rows: Ints) -> Floats:
    """An error shared by a whole run, or by a stretch of time, is no slip."""
    drift = np.full(len(rows), np.median(residuals))
    unit = data.training_units()[rows]
    order = np.argsort(unit, kind="stable")
    if data.ordered:
        drift[order] = median_filter(residuals[order], 15, mode="constant", cval=drift[0])
    elif data.group is not None:
        for members in np.split(order, np.flatnonzero(np.diff(unit[order])) + 1):
            if len(members) >= 5:
                drift[members] = np.median(residuals[members])
    return residuals - drift


def _contradicted(x: Floats, y: Floats, expected: Floats, suspects: Bools) -> Bools:
    """`expected` is out of fold, from a model that saw no suspect."""
    off, sound = y - expected, ~suspects
    scatter, spread = MAD_TO_SD * np.median(np.abs(off[sound])), y[sound].std()
    absurd, has_signal = np.abs(off) > _ABSURD * spread, spread > 1.1 * off[sound].std()
    is_code = absurd & has_signal & pd.Series(y).duplicated(keep=False).to_numpy()
    slipped = suspects & (is_code | _moves_the_point(y, expected, scatter))
    # Where the scatter is large beside the expected value, many a value would pass for a slip.
    is_vague = ~is_code & (np.abs(expected) < 10 * scatter)
    if len(others := off[suspects & ~slipped]) > max(1, slipped.sum()):
        # Among many like extremes, one will be near ten times its expected value by chance.
        slipped &= is_code | (off > 2 * max(others.max(), 0)) | (off < 2 * min(others.min(), 0))
    x = x / np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
    beyond = _beyond_the_rest(y) * np.sign(y - np.median(y))
    found, gap = np.zeros(len(y), bool), _usual_gap(x)
    for row in np.flatnonzero(suspects):
        distance, side, size = np.linalg.norm(x - x[row], axis=1), np.sign(off[row]), abs(off[row])
        distance[row] = np.inf
        # Its replicates or, without any, its three nearest rows. Two slips may meet by chance.
        nearest = distance <= (distance.min() and np.partition(distance, 2)[2])
        agrees = side * off >= np.clip(3 * scatter, size / 10, size)
        witness = ~slipped | (is_vague & (distance == distance.min()))
        if (agrees & nearest & witness).any() or agrees[nearest].mean() >= 0.5:
            continue
        if not distance.min() or (slipped[row] and not is_vague[row]):
            found[row] = is_code[row] or distance.min() <= 6 * gap
        elif not has_signal:  # The extremes are all that there is to model.
            continue
        elif slipped[row]:
            found[row] = distance.min() <= 2.5 * gap
        elif not _recur(x, ((suspects & agrees) | (beyond == side)) & ~slipped):
            like = sound & (distance <= _LIKE)
            reaches = side * (y[like] - expected[row]) > size / 2
            # A row at the top of a slope has no like row that should have been as extreme.
            level = side * (expected[like] - expected[row]) > -scatter
            is_refuted = like.sum() > 1 and level.any() and not reaches.any()
            found[row] = is_refuted or (absurd[row] and distance.min() <= 2.5 * gap)
    return found


def _moves_the_point(y: Floats, expected: Floats, scatter: float) -> Bools:
    """Whether a value would be the expected one with its decimal point elsewhere."""
    with np.errstate(divide="ignore", invalid="ignore"):
        places = np.round(np.log10(y / expected))
        fits = np.abs(y / 10**places - expected) <= 4 * scatter + 0.1 * np.abs(expected)
    return np.asarray(fits & (places != 0) & (np.abs(expected) > 2 * scatter))


def _recur(x: Floats, extremes: Bools) -> bool:
    """Whether they are part of the process: frequent, or filling a stretch of one input."""
    count = np.count_nonzero(extremes)
    between = ((x[extremes].min(axis=0) <= x) & (x <= x[extremes].max(axis=0))).sum(axis=0)
    return bool(count > max(3, 0.03 * len(x)) or (count > 2 and between.min() <= 1.5 * count))


def _usual_gap(x: Floats) -> float:
    """From a row to its nearest neighbour."""
    some = x[sample_rows(len(x), 200)]
    return float(np.median(Neighbours(np.unique(x, axis=0)).nearest(some, 2)))
