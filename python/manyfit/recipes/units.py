"""The one place that settles the independent units of a fit."""

from dataclasses import replace

import numpy as np

from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import FOLDS
from manyfit.data.units import Units, is_persistent, is_sorted, persistence
from manyfit.engine.scheduler import Scheduler
from manyfit.engine.settings import BAYES
from manyfit.model.metrics import variance
from manyfit.recipes.kinds import pilot

_FEWEST_ROWS, _MOST_ROWS = 12, 2000
_NEARLY_EXACT = 0.01  # of a target's variance


def settle_units(data: Dataset, backend: Backend) -> Dataset:
    """What the user stated; else what the inputs show; else time order, if the errors show it."""
    if not data.unknown:
        return data
    found = data.inputs_show()
    if "order" in data.unknown and found.kind != "runs" and not found.ordered:
        found = _drift(data, found, backend) or found
    return data.with_units(found)


def _drift(data: Dataset, found: Units, backend: Backend) -> Units | None:
    """Whether a quick model's held-out errors are alike in successive rows."""
    rows = data.listing()
    rows = rows[found.changes(len(rows))][:_MOST_ROWS]  # Replicates are alike without any drift.
    # Along a sorted input, or a sorted target, what the model fails to fit would look like drift.
    if len(rows) < _FEWEST_ROWS or is_sorted(data.x[rows]).any():
        return None
    some = data.with_units(found).take(rows)
    measured = (~np.isnan(some.y)).sum(axis=0) >= _FEWEST_ROWS
    if not measured.any():
        return None
    some = replace(some, y=some.y[:, measured])
    task = pilot(some, BAYES, 0, some.draw_folds(FOLDS, 0), backend)
    errors, strongest = some.y - Scheduler(backend).one(task).mean, 0.0
    for y, own, spread in zip(some.y.T, errors.T, variance(some.y, some.weight), strict=True):
        y, own = y[~np.isnan(own)], own[~np.isnan(own)]
        ranks = own.argsort().argsort().astype(float)  # A few slips in a row are no drift.
        if not is_sorted(y) and np.mean(own**2) > _NEARLY_EXACT * spread and is_persistent(ranks):
            strongest = max(strongest, float(persistence(ranks)))
    reason = f"neighbouring rows share their errors (autocorrelation {strongest:.2f})"
    return Units(ordered=True, reason=reason) if strongest else None
