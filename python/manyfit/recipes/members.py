"""Which kinds of member the default model tries on a table, and in which variables."""

from dataclasses import replace

import numpy as np

from manyfit.arrays import TRAIN
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.job import Job
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Task, together
from manyfit.engine.settings import Settings
from manyfit.engine.space import RAW, Space
from manyfit.model.metrics import mse
from manyfit.recipes.kinds import KINDS, QUADRATIC, RIDGE, Kind, count_values, is_free, pilot
from manyfit.recipes.spaces import logs

_LONG = 250  # rows
_PILOT_NOISE = 0.05  # of the MSE. Within it, the first of the spaces stands.


def choose_spaces(
    data: Dataset, settings: Settings, seed: int, folds: Folds, backend: Backend
) -> Task[list[Space]]:
    """A short table tries every kind on both the raw values and their logs. A long one cannot
    afford that, and can tell them apart: it takes those in which a pilot has the least held-out
    error."""
    if not is_free(settings):
        return [RAW]
    logged = logs(rows := data.having(TRAIN), backend)
    if len(rows.x) <= _LONG:
        return [RAW, logged]
    spaces = [*([Space(logged.front)] if logged.front else []), RAW, logged]
    pilots = yield from together([pilot(data, settings, seed, folds, backend, s) for s in spaces])
    errors = np.log([mse(rows.y, held.mean, rows.weight) + 1e-300 for held in pilots])
    errors[0] -= _PILOT_NOISE
    return [spaces[int(np.nansum(errors, axis=1).argmin())]]


def candidates(
    data: Dataset, settings: Settings, seed: int, spaces: list[Space], backend: Backend
) -> list[tuple[Kind, Job]]:
    """Ridge regression on the raw values is always the first. The quadratics are the last, so that
    a model's first network can start another fit."""
    found, training = [], data.role == TRAIN
    for space in dict.fromkeys([RAW, *spaces]):
        changed = space.of(data, backend)
        scaled = Scaled.of(changed, settings.scaling, settings.output_activation)
        kinds = [k for k in KINDS if count_values(scaled, data) <= k.most_values]
        if space not in spaces:
            kinds = [kind for kind in kinds if not kind.depth]
        if settings.monotonic_cst:
            kinds.remove(QUADRATIC)
        if space is not RAW:
            kinds.remove(RIDGE)
        for kind in kinds:
            if kind.terms is None:
                found.append((kind, kind.job(settings, scaled, data, seed, space)))
            elif is_free(settings) and (terms := kind.terms(changed.x[training])):
                own = space.then(terms[0])
                each = Scaled.of(own.of(data, backend), "auto", "identity")
                groups = np.flatnonzero(np.diff(terms[1][each.inputs.varies])) + 1
                grouped = kind._replace(evidence=kind.evidence._replace(groups=tuple(groups)))
                # A step rises with its input, so it takes that input's direction.
                signs = settings.monotonic_cst and tuple(np.take(settings.monotonic_cst, terms[1]))
                found.append(
                    (
                        kind,
                        grouped.job(replace(settings, monotonic_cst=signs), each, data, seed, own),
                    )
                )
    return sorted(found, key=lambda member: member[0] is QUADRATIC)
