"""Levenberg–Marquardt by the rules of cpp/solve/levenberg.hpp, one run at a time."""

import math
from typing import NamedTuple

import numpy as np

from manyfit.arrays import TRAIN, Floats, Ints
from manyfit.backends.batch import DIVERGED, SOLVERS, Batch, Results
from manyfit.backends.jit import dual, monitor, penalty, primal
from manyfit.backends.jit.monitor import CONVERGED, DAMPING, EPOCH, GRADIENT, NONE
from manyfit.backends.jit.pack import YES, kernel
from manyfit.backends.jit.passes import errors
from manyfit.backends.jit.penalty import Penalty
from manyfit.backends.jit.tiles import copy, sum_of
from manyfit.backends.jit.workspace import Monitor, Pass, System

BAYES = SOLVERS.index("bayes")
LEAST_DAMPING, MOST_DAMPING = 1e-20, 1e10


class Slot(NamedTuple):
    p: Pass
    m: Monitor
    s: System
    penalty: Penalty
    w: Floats
    trial: Floats
    sse: Floats
    trial_sse: Floats

    @classmethod
    def of(cls, batch: Batch) -> "Slot":
        w, trial = np.zeros((2, batch.starts.shape[1]))
        sse, trial_sse = np.zeros((2, batch.y.shape[1]))
        parts = Pass.of(batch.sizes, batch.activations), Monitor.of(batch), System.of(batch)
        return cls(*parts, Penalty.of(batch), w, trial, sse, trial_sse)


@kernel
def _linearise(batch: Batch, slot: Slot, tunes: bool, cancel: Ints) -> float:
    """With `tunes`, also counts the determined weights and returns the log-determinant, or NaN."""
    p, s, w, decay, counts = slot.p, slot.s, slot.w, slot.penalty.decay, slot.penalty.by_fan
    rows = monitor.rows_of(slot.m, TRAIN)
    equations = len(rows) * len(slot.sse)
    if equations < len(w):
        dual.linearise(batch, p, s, w, rows, slot.penalty.precision)
        found = (
            dual.effective_parameters(p, s, equations, decay, counts, cancel) if tunes else np.nan
        )
    else:
        primal.linearise(batch, p, s, w, rows, slot.penalty.precision, cancel)
        found = primal.effective_parameters(p, s, w, decay, counts, cancel) if tunes else np.nan
    if not math.isfinite(found + sum_of(counts)):
        return np.nan
    copy(counts, slot.penalty.determined)
    return found


@kernel
def _descend(batch: Batch, results: Results, slot: Slot, cancel: Ints) -> int:
    """Returns why the run stopped."""
    p, m, s, terms, w, trial, sse, trial_sse = slot
    options, rows = batch.options, monitor.rows_of(m, TRAIN)
    bayes, equations = options.solver == BAYES, len(rows) * len(sse)
    mu, converged = options.damping, False
    errors(batch, p, w, rows, sse)
    while True:
        stop = monitor.observe(batch, results, p, m, w, sse, mu)
        if stop != NONE or converged:
            return CONVERGED if stop == NONE else stop
        since = m.counts[EPOCH] - options.evidence_start
        tunes = bayes and since >= 0 and since % options.evidence_every == 0
        if tunes:
            penalty.tune_precision(batch, m, terms, sse)
        if math.isfinite(_linearise(batch, slot, tunes, cancel)):
            penalty.tune_decay(batch, p, m, terms, sse, w)
        objective, gradient = penalty.objective(terms, sse, w), 0.0
        for i in range(len(w)):
            gradient += (s.gradient[i] - terms.decay[i] * w[i]) ** 2
        gradient = 2 * math.sqrt(gradient) / sum_of(m.weight[TRAIN])
        if not math.isfinite(gradient):
            return DIVERGED
        if gradient < options.gradient_tol and not (bayes and since < 0):
            return GRADIENT

        while True:
            if equations < len(w):
                dual.step(p, s, equations, w, terms.decay, mu, trial, cancel)
            else:
                primal.step(s, w, terms.decay, mu, trial, cancel)
            errors(batch, p, trial, rows, trial_sse)
            gain = objective - penalty.objective(terms, trial_sse, trial)
            if gain > 0:
                break
            mu *= options.damping_up
            if mu > MOST_DAMPING or cancel[0]:
                return DAMPING
        copy(trial, w)
        copy(trial_sse, sse)
        mu = max(mu * options.damping_down, LEAST_DAMPING)
        converged = cancel[0] != 0 or ((tunes or not bayes) and gain < options.tol * objective)


def train(batch: Batch, results: Results, slot: Slot, cancel: Ints) -> None:
    p, m, terms, w, sse = slot.p, slot.m, slot.penalty, slot.w, slot.sse
    for run in range(len(batch.starts)):
        monitor.begin(batch, m, run, w)
        penalty.reset(batch, p, terms)
        stop = _descend(batch, results, slot, cancel)
        if cancel[0]:
            return
        monitor.finish(batch, results, p, m, w, stop)
        if batch.options.solver == BAYES and stop != DIVERGED:
            copy(m.sse, sse)
            log_determinant = _linearise(batch, slot, YES, cancel)
            results.objective[run] = penalty.neg_log_evidence(m, terms, sse, w, log_determinant)
            results.effective[run] = sum_of(terms.determined)
            for i in range(results.decay.shape[1]):
                results.decay[run, i] = terms.decay[i]
            for o in range(len(sse)):
                results.noise[run, o] = penalty.noise(batch, m, terms, sse, o)
