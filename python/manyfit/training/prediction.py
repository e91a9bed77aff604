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

    weights = sum(stack.weights.size for stack in ensemble.stacks)
    scheduler.over_rows(work, len(x), weights * _WEIGHT_SECONDS)
    return out
