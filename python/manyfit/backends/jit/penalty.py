"""The objective and its tuning by the evidence; cpp/solve/penalty.hpp has the formulas."""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import TRAIN, Floats
from manyfit.backends.batch import Batch
from manyfit.backends.jit.linalg import dot, kernel
from manyfit.backends.jit.monitor import Run

LEAST_NOISE, MOST_PRECISION = 1e-12, 1e3


class Penalty(NamedTuple):
    decay: Floats  # per weight
    determined: Floats  # per weight
    precision: Floats  # per output


@kernel
def objective(penalty: Penalty, sse: Floats, w: Floats) -> float:
    return dot(penalty.precision, sse) + dot(penalty.decay * w, w)


@kernel
def noise(run: Run, penalty: Penalty, sse: Floats) -> Floats:
    observed, found = run.split[TRAIN].observed, np.empty(len(sse))
    spent = run.options.noise_caution * penalty.determined.sum() / observed.sum()
    for o in range(len(sse)):
        found[o] = max(sse[o] / max(observed[o] * (1 - spent), 1.0), LEAST_NOISE)
    return found


@kernel
def _common(run: Run, noises: Floats) -> float:
    observed = run.split[TRAIN].observed
    return math.exp(dot(observed, np.log(noises)) / observed.sum())


@kernel
def tune_precision(run: Run, penalty: Penalty, sse: Floats) -> None:
    noises = noise(run, penalty, sse)
    common = _common(run, noises)
    for o in range(len(sse)):
        penalty.precision[o] = min(max(common / noises[o], 1 / MOST_PRECISION), MOST_PRECISION)


@kernel
def tune_decay(batch: Batch, run: Run, penalty: Penalty, sse: Floats, w: Floats) -> None:
    by_fan, counts, sizes = np.zeros(len(batch.group)), np.zeros(len(w)), np.zeros(len(w))
    for i, fan in enumerate(run.fan):
        by_fan[fan] += penalty.determined[i]
        sizes[batch.group[fan]] += w[i] * w[i]
    for fan, group in enumerate(batch.group):
        counts[group] += max(by_fan[fan], 0.0)
    common = _common(run, noise(run, penalty, sse))
    for i, fan in enumerate(run.fan):
        count, size = counts[batch.group[fan]], sizes[batch.group[fan]]
        penalty.decay[i] = common * (count + run.options.prior_count) / (size + batch.prior[fan])


@kernel
def neg_log_evidence(
    run: Run, penalty: Penalty, sse: Floats, w: Floats, log_determinant: float
) -> float:
    observed = run.split[TRAIN].observed
    n, log_precision = observed.sum(), dot(observed, np.log(penalty.precision))
    fit = max(objective(penalty, sse, w) / n, LEAST_NOISE)
    return float(0.5 * (math.log(fit) + (log_determinant - log_precision) / n))
