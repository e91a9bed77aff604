"""An ensemble's predictions, through a backend."""

import numpy as np

from manyfit.arrays import Floats
from manyfit.network import Ensemble
from manyfit.training.scheduler import Scheduler

_WEIGHT_SECONDS = 1e-10  # per row; a rough speed is enough to size chunks


def predict(ensemble: Ensemble, x: Floats, scheduler: Scheduler) -> Floats:
    """(rows, outputs)"""
    out = np.empty((len(x), ensemble.shares.shape[1]))

    def work(rows: slice) -> None:
        parts = [scheduler.backend.predict(stack, x[rows]) for stack in ensemble.stacks]
        out[rows] = parts[0] if len(parts) == 1 else (parts * ensemble.shares[:, None]).sum(axis=0)

    scheduler.over_rows(work, len(x), _row_seconds(ensemble))
    return out


def spread(ensemble: Ensemble, x: Floats, scheduler: Scheduler) -> tuple[Floats, Floats]:
    """The prediction and the networks' variance about it, each (rows, outputs)."""
    mean = predict(ensemble, x, scheduler)
    variance = np.zeros_like(mean)

    def work(rows: slice) -> None:
        for stack, share in zip(ensemble.stacks, ensemble.shares, strict=True):
            each = scheduler.backend.predict(stack, x[rows], each=True)
            variance[rows] += share * ((each - mean[rows]) ** 2).mean(axis=0)

    scheduler.over_rows(work, len(x), _row_seconds(ensemble))
    return mean, variance


def _row_seconds(ensemble: Ensemble) -> float:
    return _WEIGHT_SECONDS * sum(stack.weights.size for stack in ensemble.stacks)
