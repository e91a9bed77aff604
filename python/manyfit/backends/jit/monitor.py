"""One run's bookkeeping, the same for every solver, as in cpp/solve/monitor.hpp."""

import math

import numpy as np

from manyfit.arrays import ROLES, TRAIN, VALIDATION, Floats, Ints
from manyfit.backends.batch import DIVERGED, STOPS, Batch, Results
from manyfit.backends.jit.pack import kernel, view
from manyfit.backends.jit.passes import block_of, errors
from manyfit.backends.jit.tiles import copy, fill, sum_of
from manyfit.backends.jit.workspace import FIRST_FAN, Monitor, Pass

STOP_VALIDATION, CONVERGED, GRADIENT, GOAL, MAX_ITER, DAMPING = map(
    STOPS.index, ("validation", "converged", "gradient", "goal", "max_iter", "damping")
)
NONE = len(STOPS)
RUN, EPOCH, BEST_EPOCH, FAILURES = range(4)  # in Monitor.counts
BEST_ERROR, EXPLOSION = range(2)  # in Monitor.errors
N_ROLES = len(ROLES)


@view
def rows_of(m: Monitor, role: int) -> Ints:
    return m.rows[m.ends[role] : m.ends[role + 1]]


@kernel
def spread(p: Pass, by_fan: Floats, by_weight: Floats) -> None:
    for layer in p.layers:
        for i, fan in enumerate(block_of(by_weight, layer)):
            fill(fan, by_fan[layer[FIRST_FAN] + i])


@kernel
def begin(batch: Batch, m: Monitor, run: int, w: Floats) -> None:
    roles, at = batch.roles[batch.split[run]], 0
    fill(m.observed, 0.0)
    for role in range(N_ROLES):
        fill(m.weight[role], 0.0)
        for row in range(len(roles)):
            if roles[row] != role:
                continue
            m.rows[at] = row
            at += 1
            for o in range(len(m.sse)):
                m.weight[role, o] += batch.weight[row, o]
                m.observed[o] += role == TRAIN and batch.weight[row, o] > 0
        m.ends[role + 1] = at
    m.counts[RUN], m.counts[EPOCH], m.counts[BEST_EPOCH], m.counts[FAILURES] = run, -1, 0, 0
    m.errors[BEST_ERROR] = np.inf
    copy(batch.starts[run], w)
    copy(w, m.best)


@kernel
def _validates(batch: Batch, m: Monitor) -> bool:
    return bool(batch.options.early_stopping and m.ends[VALIDATION + 1] > m.ends[VALIDATION])


@kernel
def _score(batch: Batch, p: Pass, m: Monitor, w: Floats, role: int, out: Floats) -> None:
    errors(batch, p, w, rows_of(m, role), m.sse)
    for o in range(len(m.sse)):
        out[o] = m.sse[o] / m.weight[role, o]


@kernel
def _in_target_units(batch: Batch, m: Monitor, sse: Floats) -> float:
    total = outputs = 0.0
    for o in range(len(sse)):
        if m.weight[TRAIN, o] > 0:
            total += batch.y_scale[o] ** 2 * sse[o] / m.weight[TRAIN, o]
            outputs += 1
    return total / outputs


@kernel
def observe(
    batch: Batch, results: Results, p: Pass, m: Monitor, w: Floats, sse: Floats, damping: float
) -> int:
    """Counts an epoch, the starting point being epoch 0, and says whether to stop at it."""
    options, counts = batch.options, m.counts
    counts[EPOCH] += 1
    if counts[EPOCH] < results.history.shape[1]:
        entry = results.history[counts[RUN], counts[EPOCH]]
        for role in range(N_ROLES):
            _score(batch, p, m, w, role, entry[role * len(sse) :])
        entry[-1] = damping
    error = sum_of(sse) / sum_of(m.weight[TRAIN])
    if counts[EPOCH] == 0:
        m.errors[EXPLOSION] = 1e6 * max(error, 1.0)
    if not math.isfinite(error) or error > m.errors[EXPLOSION]:
        return DIVERGED

    if _validates(batch, m):
        errors(batch, p, w, rows_of(m, VALIDATION), m.sse)
        validation = sum_of(m.sse)
        if validation < m.errors[BEST_ERROR]:
            m.errors[BEST_ERROR], counts[BEST_EPOCH], counts[FAILURES] = (
                validation,
                counts[EPOCH],
                0,
            )
            copy(w, m.best)
        elif validation != m.errors[BEST_ERROR]:
            counts[FAILURES] += 1
    if options.loss_goal > 0 and _in_target_units(batch, m, sse) <= options.loss_goal:
        return GOAL
    if counts[FAILURES] >= options.patience:
        return STOP_VALIDATION
    return MAX_ITER if counts[EPOCH] >= options.max_iter else NONE


@kernel
def finish(batch: Batch, results: Results, p: Pass, m: Monitor, w: Floats, stop: int) -> None:
    """Writes the results. `w` becomes the kept weights: with early stopping, the best."""
    run, validates = m.counts[RUN], _validates(batch, m)
    if validates:
        copy(m.best, w)
    copy(w, results.weights[run])
    for role in range(N_ROLES - 1, -1, -1):  # which leaves the training rows' errors in m.sse
        _score(batch, p, m, w, role, results.errors[run, role])
    results.stop[run], results.epochs[run] = stop, m.counts[EPOCH]
    results.best_epoch[run] = m.counts[BEST_EPOCH if validates else EPOCH]
    objective = sum_of(m.sse)
    for layer in p.layers:
        for i, fan in enumerate(block_of(w, layer)):
            for weight in fan:
                objective += batch.decay[layer[FIRST_FAN] + i] * weight * weight
    results.objective[run] = objective / sum_of(m.weight[TRAIN])
