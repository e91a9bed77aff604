"""The objective and its tuning by the evidence; cpp/solve/penalty.hpp has the formulas."""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends.batch import Batch
from manyfit.backends.jit.monitor import spread
from manyfit.backends.jit.pack import kernel
from manyfit.backends.jit.passes import block_of
from manyfit.backends.jit.tiles import fill, sum_of
from manyfit.backends.jit.workspace import FIRST_FAN, Monitor, Pass

LEAST_NOISE, MOST_PRECISION = 1e-12, 1e3


class Penalty(NamedTuple):
    decay: Floats  # per weight
    precision: Floats  # per output
    determined: Floats  # per fan
    counts: Floats  # per group
    sizes: Floats  # per group
    by_fan: Floats  # scratch

    @classmethod
    def of(cls, batch: Batch) -> "Penalty":
        by_fan = np.zeros((4, len(batch.decay)))
        return cls(np.zeros(batch.starts.shape[1]), np.ones(batch.y.shape[1]), *by_fan)


@kernel
def reset(batch: Batch, p: Pass, penalty: Penalty) -> None:
    spread(p, batch.decay, penalty.decay)
    fill(penalty.precision, 1.0)
    fill(penalty.determined, 0.0)


@kernel
def objective(penalty: Penalty, sse: Floats, w: Floats) -> float:
    misfit = size = 0.0
    for o in range(len(sse)):
        misfit += penalty.precision[o] * sse[o]
    for i in range(len(w)):
        size += penalty.decay[i] * w[i] * w[i]
    return misfit + size


@kernel
def noise(batch: Batch, m: Monitor, penalty: Penalty, sse: Floats, o: int) -> float:
    spent = batch.options.noise_caution * sum_of(penalty.determined) / sum_of(m.observed)
    return float(max(sse[o] / max(m.observed[o] * (1 - spent), 1.0), LEAST_NOISE))


@kernel
def _common_noise(batch: Batch, m: Monitor, penalty: Penalty, sse: Floats) -> float:
    total = 0.0
    for o in range(len(sse)):
        total += m.observed[o] * math.log(noise(batch, m, penalty, sse, o))
    return math.exp(total / sum_of(m.observed))


@kernel
def tune_precision(batch: Batch, m: Monitor, penalty: Penalty, sse: Floats) -> None:
    common = _common_noise(batch, m, penalty, sse)
    for o in range(len(sse)):
        ratio = common / noise(batch, m, penalty, sse, o)
        penalty.precision[o] = min(max(ratio, 1 / MOST_PRECISION), MOST_PRECISION)


@kernel
def tune_decay(batch: Batch, p: Pass, m: Monitor, penalty: Penalty, sse: Floats, w: Floats) -> None:
    fill(penalty.counts, 0.0)
    fill(penalty.sizes, 0.0)
    for layer in p.layers:
        for i, weights in enumerate(block_of(w, layer)):
            fan = layer[FIRST_FAN] + i
            penalty.counts[batch.group[fan]] += max(penalty.determined[fan], 0.0)
            for weight in weights:
                penalty.sizes[batch.group[fan]] += weight * weight
    common = _common_noise(batch, m, penalty, sse)
    for fan, group in enumerate(batch.group):
        count = penalty.counts[group] + batch.options.prior_count
        penalty.by_fan[fan] = common * count / (penalty.sizes[group] + batch.prior[fan])
    spread(p, penalty.by_fan, penalty.decay)


@kernel
def neg_log_evidence(
    m: Monitor, penalty: Penalty, sse: Floats, w: Floats, log_determinant: float
) -> float:
    n, log_precision = sum_of(m.observed), 0.0
    for o in range(len(sse)):
        log_precision += m.observed[o] * math.log(penalty.precision[o])
    fit = max(objective(penalty, sse, w) / n, LEAST_NOISE)
    return 0.5 * (math.log(fit) + (log_determinant - log_precision) / n)
