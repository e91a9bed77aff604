"""Finds targets that are plainly wrong, such as a slipped decimal point or a code for "missing".

A large residual is not enough, since the most informative row of a small table often has one. A
value is discounted only if it is far outside the scatter of similar rows, and if the other rows are
predicted better without it.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from manyfit.arrays import TRAIN, Bools, Floats
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.job import Job
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.recipes.kinds import SHALLOW, SPARSE_LINEAR

_FEWEST_ROWS = 12
_MOST_SHARE = 0.15  # More than this is a second population, not a few slips.
_LIMIT = 5.0  # local standard deviations
# The least error, in standard deviations of the target. A value that other rows also reach needs
# more, since a lone corner of a design can be missed by nearly as much.
_LEAST_SIZE, _LEAST_SIZE_IN_RANGE = 1.25, 2.5
_GAIN = 0.85  # The other rows' MSE must fall to this share.
_ROUNDS = 3  # Large errors hide smaller ones.
_MAD_TO_SD = 1.4826


def without(data: Dataset, cells: Bools) -> Dataset:
    """With a gap in these cells of the training rows."""
    y, training = data.y.copy(), data.role == TRAIN
    y[training] = np.where(cells, np.nan, y[training])
    return replace(data, y=y)


def find_gross_errors(
    data: Dataset, settings: Settings, seed: int, folds: Folds, backend: Backend
) -> Task[Bools]:
    """(training rows, outputs)"""
    rows = data.having(TRAIN)
    found = np.zeros(rows.y.shape, bool)
    if len(found) < _FEWEST_ROWS:
        return found
    held = yield from _pilot(data, settings, seed, folds, backend)
    for _ in range(_ROUNDS):
        suspects = np.column_stack([_suspects(rows, held, o) for o in range(len(rows.y.T))])
        if (suspects == found).all():
            break
        retried = yield from _pilot(without(data, suspects), settings, seed, folds, backend)
        others = rows.weight[:, None] * ~(suspects | found)
        before, after = (np.nansum(others * (rows.y - h[0]) ** 2, axis=0) for h in (held, retried))
        # Clearing a suspect needs no gain.
        stands = (after < _GAIN * before) | ~(suspects & ~found).any(axis=0)
        if (np.where(stands, suspects, found) == found).all():
            break
        found = np.where(stands, suspects, found)
        held = np.where(stands, retried, held)
    return found


def _pilot(
    data: Dataset, settings: Settings, seed: int, folds: Folds, backend: Backend
) -> Task[Floats]:
    """The out-of-fold mean and variance of a linear model or a small network, the better one."""
    scaled = Scaled.of(data, settings.scaling, settings.output_activation)
    jobs = []
    for kind, members in ((SPARSE_LINEAR, 1), (SHALLOW, 2)):
        own = kind.settings(settings, scaled, data)
        hidden = tuple(min(units, 8) for units in own.hidden_layer_sizes)
        own = replace(own, hidden_layer_sizes=hidden, n_restarts=members * len(folds), max_iter=40)
        jobs.append(Job(data, scaled, own, seed, folds, kind.evidence))
    line, net = [runs.held_out(backend) for runs in (yield jobs)]
    errors = [np.nansum(np.abs(data.having(TRAIN).y - held[0]), axis=0) for held in (line, net)]
    return np.where(errors[0] <= errors[1], line, net)


def _suspects(data: Dataset, held: Floats, output: int) -> Bools:
    suspects = np.zeros(len(data.y), bool)
    rows = np.flatnonzero(~np.isnan(data.y[:, output] + held[0, :, output]))
    if len(rows) < _FEWEST_ROWS:
        return suspects
    y, predicted = data.y[rows, output], held[0, rows, output]
    size = np.abs(_off_the_drift(y - predicted, data, rows))
    by_level = np.argsort(predicted)
    local = np.empty(len(rows))
    local[by_level] = median_filter(size[by_level], int(np.clip(len(rows) // 10, 11, 101)) | 1)
    scatter = _MAD_TO_SD * np.maximum(local, np.median(size))
    far = size > _LIMIT * np.sqrt(scatter**2 + held[1, rows, output])
    if 0 < far.mean() <= _MOST_SHARE:
        in_range = (y[~far].min() <= y) & (y <= y[~far].max())
        least = np.where(in_range, _LEAST_SIZE_IN_RANGE, _LEAST_SIZE) * y[~far].std()
        suspects[rows] = far & (size > least)
    return suspects


def _off_the_drift(residuals: Floats, data: Dataset, rows: np.ndarray) -> Floats:
    """An error shared by a whole run, or by a stretch of time, is no slip."""
    if data.group is None and not data.ordered:
        return np.asarray(residuals - np.median(residuals))
    drift = np.full(len(rows), np.median(residuals))
    group = np.zeros(len(rows)) if data.group is None else data.group[rows]
    order = np.argsort(group, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        if len(members) >= 5:
            own = residuals[members]
            drift[members] = median_filter(own, 15) if data.ordered else np.median(own)
    return residuals - drift
