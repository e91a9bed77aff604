"""Levenberg–Marquardt by the rules of cpp/solve/levenberg.hpp."""

import math

import numpy as np

from manyfit.arrays import TRAIN, Ints
from manyfit.backends.batch import DIVERGED, SOLVERS, Batch, Results
from manyfit.backends.jit import monitor, penalty, system
from manyfit.backends.jit.linalg import copy, dot, kernel
from manyfit.backends.jit.monitor import CONVERGED, DAMPING, GRADIENT, NONE, Run
from manyfit.backends.jit.penalty import Penalty
from manyfit.backends.jit.rows import errors, split_of
from manyfit.backends.jit.system import System

BAYES = SOLVERS.index("bayes")
LEAST_DAMPING, MOST_DAMPING = 1e-20, 1e10
EPSILON = float(np.finfo(float).eps)
HOLDING = 1e18  # a decay that keeps a weight at its bound, which is 0


@kernel
def train(batch: Batch, results: Results, cancel: Ints) -> None:
    for number in range(len(batch.starts)):
        run = monitor.begin(batch, results, number, split_of(batch, number), cancel)
        terms = Penalty(run.decay.copy(), np.zeros(len(run.fan)), np.full(batch.y.shape[1], 1.0))
        stop = _descend(batch, run, results, terms)
        if cancel[0]:
            return
        monitor.finish(run, results, stop)
        if run.options.solver == BAYES and stop != DIVERGED:
            _weigh_evidence(run, results, terms)


@kernel
def _descend(batch: Batch, run: Run, results: Results, terms: Penalty) -> int:
    """Returns why the run stopped."""
    options, rows, w = run.options, run.split[TRAIN], batch.starts[run.number]
    sse, mu, converged, bayes = (
        errors(run.net, w, rows.blocks),
        options.damping,
        False,
        options.solver == BAYES,
    )
    while True:
        stop = monitor.observe(run, results, w, sse, mu)
        if stop != NONE or converged:
            return CONVERGED if stop == NONE else stop
        since = results.epochs[run.number] - options.evidence_start
        tunes = bayes and since >= 0 and since % options.evidence_every == 0
        if tunes:
            penalty.tune_precision(run, terms, sse)
        s = system.linearise(run, w, terms.precision)
        if tunes and math.isfinite(_count_determined(run, s, terms)):
            penalty.tune_decay(batch, run, terms, sse, w)
        objective, downhill = penalty.objective(terms, sse, w), s.gradient - terms.decay * w
        decay = terms.decay.copy()
        for i in range(len(run.allowed)):
            if w[i] == 0 and monitor.forbids(run, i, downhill[i]):
                decay[i], downhill[i] = HOLDING, 0
        gradient = 2 * math.sqrt(dot(downhill, downhill)) / rows.weight.sum()
        if not math.isfinite(gradient):
            return DIVERGED
        if gradient < options.gradient_tol and (tunes or not bayes):
            return GRADIENT

        while True:
            trial = system.step(s, w, decay, mu, run.cancel)
            for i in range(len(run.allowed)):
                if decay[i] == HOLDING or monitor.forbids(run, i, trial[i]):
                    trial[i] = 0
            trial_sse = errors(run.net, trial, rows.blocks)
            gain = objective - penalty.objective(terms, trial_sse, trial)
            if gain > 0 or (bayes and abs(gain) < _rounding(objective)):
                break
            mu *= options.damping_up
            if mu > MOST_DAMPING or run.cancel[0]:
                return DAMPING
        w, sse, mu = trial, trial_sse, max(mu * options.damping_down, LEAST_DAMPING)
        converged = run.cancel[0] != 0 or ((tunes or not bayes) and gain < options.tol * objective)


@kernel
def _rounding(objective: float) -> float:
    """About how far rounding moves the objective, where the targets are of size 1."""
    return 2 * EPSILON * (objective + 2 * math.sqrt(objective))


@kernel
def _count_determined(run: Run, s: System, terms: Penalty) -> float:
    """Returns the log-determinant or, if rounding has made the system singular, NaN."""
    determined, log_determinant = system.determined(s, terms.decay, run.cancel)
    if not math.isfinite(log_determinant + determined.sum()):
        return np.nan
    copy(determined, terms.determined)
    return log_determinant


@kernel
def _weigh_evidence(run: Run, results: Results, terms: Penalty) -> None:
    number, w = run.number, results.weights[run.number]
    sse = errors(run.net, w, run.split[TRAIN].blocks)
    s = system.linearise(run, w, terms.precision)
    log_determinant = _count_determined(run, s, terms)
    results.objective[number] = penalty.neg_log_evidence(run, terms, sse, w, log_determinant)
    results.effective[number] = terms.determined.sum()
    copy(terms.decay[: results.decay.shape[1]], results.decay[number])
    copy(penalty.noise(run, terms, sse), results.noise[number])
