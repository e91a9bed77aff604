"""Predictions for each training row by the networks that never saw it."""

from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.backends.batch import HELD_OUT
from manyfit.training.job import Job, Outcome


class HeldOut(NamedTuple):
    """Both are (rows, outputs), and NaN for a row that no fold held out."""

    mean: Floats
    variance: Floats  # among the networks

    @classmethod
    def blank(cls, like: Floats) -> "HeldOut":
        return cls(np.full(like.shape, np.nan), np.full(like.shape, np.nan))

    @classmethod
    def of(cls, job: Job, outcome: Outcome, backend: Backend) -> "HeldOut":
        assert job.folds is not None
        held = cls.blank(job.data.y)
        for fold, roles in enumerate(job.folds):
            weights = outcome.results.weights[outcome.kept % len(job.folds) == fold]
            if len(weights):
                rows = roles == HELD_OUT
                each = backend.predict(job.stack(weights), job.data.x[rows], each=True)
                held.mean[rows], held.variance[rows] = each.mean(axis=0), each.var(axis=0)
        return held
