"""Which lags, sizes and decays a dynamic model tries, and which of the runs become its members."""

from collections.abc import Iterable
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats
from manyfit.engine.scheduler import Task, together
from manyfit.recipes.dynamic.trials import Bench, Design, Trial

# Effort is in multiply-adds, so that a seed always gives one model.
_EFFORT_PER_ROW, _LEAST_EFFORT, _MOST_EFFORT = 5e7, 3e10, 1.5e11
_LAGS, _INPUT_LAGS, _HIDDEN = (1, 2, 3, 5, 8), (1, 2, 4, 8, 16, 32, 64), (3, 8, 12)
_LINEAR_EPOCHS, _EPOCHS = [2, 5, 12], [12, 10, 25]  # on each horizon
_FINAL_EPOCHS, _MOST_FINAL_EPOCHS, _FINAL_EFFORT = 20, 70, 6e6  # The last is for each row.
_FIRST_POLE = 0.85
_REDUNDANCIES = (3, 25)
_PER_FOLD, _FINALISTS = 4, 3
_FAR_WORSE, _UNSTABLE = 1.0, 10.0  # in the log MSE
_FEWEST_VALUES = 20  # that must be left after the redundancy
# A few stretches judge noisily, so the training error counts too (Efron's 0.632 rule, 1983).
_HELD_OUT_SHARE = 0.632
_PARSIMONY = 0.01  # of the log MSE, for each doubling of the weights


class Stated(NamedTuple):
    """What the user has fixed."""

    lags: int | None
    input_lags: int | None
    hidden: int | None
    restarts: int | None


class Members(NamedTuple):
    design: Design
    horizon: int
    weights: Floats


def search(bench: Bench, stated: Stated) -> Task[tuple[list[Trial], list[Trial]]]:
    """The linear trials, and those that may become members."""
    rows, values = len(bench.rows), int(bench.records.measured[bench.rows].sum())
    effort = float(np.clip(_EFFORT_PER_ROW * rows, _LEAST_EFFORT, _MOST_EFFORT))
    # With many outputs the longest lags would cost more than all the networks.
    plain = _linear_designs(bench, stated)
    costs = np.array([_line_cost(bench, design) for design in plain])
    fits = (costs[:, None] >= costs) @ costs <= effort * bench.records.y.shape[1]
    lines = yield from _all(
        _line(bench, design) for design in list(compress(plain, fits)) or plain[:1]
    )
    if stated.hidden == 0:
        return lines, lines
    sizes = _HIDDEN[:2] if values < 3000 else _HIDDEN[::2]
    designs = [
        Design(*lags, hidden, max(1, min(redundancy, values / _FEWEST_VALUES)))
        for lags in _promising(lines)
        for hidden, redundancy in product(
            [stated.hidden] if stated.hidden else sizes, _REDUNDANCIES
        )
    ]
    if stated.hidden is None:  # So few values could not tell a network's worth from luck.
        designs = [d for d in designs if _columns(bench, d) * (d.hidden + 1) < 1.5 * values]
        if values < 2 * _FEWEST_VALUES or not designs:
            return lines, lines
    designs = _affordable(bench, lines, list(dict.fromkeys(designs)), 0.6 * effort)
    trials = yield from _all(_bent(bench, lines, design, range(1)) for design in designs)
    best = list(dict.fromkeys(trial.design for trial in _ranked(trials)))[:_FINALISTS]
    more = stated.restarts or min(
        8, 1 + int(0.4 * effort / sum(_cost(bench, lines, d) for d in best))
    )
    if more > 1:
        later = yield from _all(_bent(bench, lines, design, range(1, more)) for design in best)
        trials = _merged(trials, later)
    return lines, trials + lines * (stated.hidden is None)


def _linear_designs(bench: Bench, stated: Stated) -> list[Design]:
    records = bench.records
    longest, values = np.diff(records.first).max(), records.measured.sum()
    outputs, inputs = records.y.shape[1], int(bench.inputs.varies.sum())
    lags = [k for k in _LAGS if k == 1 or (k <= longest / 5 and k * outputs <= 24)]
    past = [k for k in _INPUT_LAGS if k == 1 or k <= longest / 8] if inputs else [0]
    if not inputs:  # There is room for a season.
        lags += [k for k in (13, 25) if k <= longest / 5 and k * outputs <= 25]
    found = [
        Design(*pair)
        for pair in product(
            lags if stated.lags is None else [stated.lags],
            past if stated.input_lags is None else [stated.input_lags],
        )
        # A long past of the inputs stands in for many lags of the outputs.
        if pair[0] <= 3 or pair[1] <= 16 or stated.lags or stated.input_lags
    ]
    return [d for d in found if _columns(bench, d) * outputs < values / 4] or found[:1]


def _columns(bench: Bench, design: Design) -> int:
    return len(bench.lagged(*design[:2]).source) + 1


def _line_cost(bench: Bench, design: Design) -> float:
    starts = np.zeros((1, _columns(bench, design) * bench.records.y.shape[1]))
    return bench.job(design, 0, starts, 1).epoch_products * sum(_LINEAR_EPOCHS) * len(bench.folds)


def _line(bench: Bench, design: Design) -> Task[list[Trial]]:
    outputs = bench.records.y.shape[1]
    starts = np.zeros((len(bench.folds), _columns(bench, design), outputs))
    if bench.is_dense:
        return bench.tried(design, starts.reshape(len(starts), -1), _LINEAR_EPOCHS)
    # A step ahead between sparse values is only a line drawn through them, which never decays.
    starts[:, :outputs] = _FIRST_POLE * np.eye(outputs)
    return bench.tried(design, starts.reshape(len(starts), -1), [0, 0, sum(_EPOCHS)])


def _bent(bench: Bench, lines: list[Trial], design: Design, restarts: range) -> Task[list[Trial]]:
    own = [trial for trial in lines if trial.design[:2] == design[:2]]
    line, epochs = (own[0], _EPOCHS) if bench.is_dense else (own[-1], [0, 0, sum(_EPOCHS)])
    return bench.tried(design, bench.bent(design, line.weights, restarts), epochs)


def _promising(lines: list[Trial]) -> list[tuple[int, int]]:
    """The best lags for a line; then short ones, since a line makes up for curvature by lags."""
    ranked = list(dict.fromkeys(trial.design[:2] for trial in _ranked(lines)))
    short = [pair for pair in ranked if pair[1] <= 4 and pair[0] <= 3]
    usual = [pair for pair in ((3, 4), (2, 2), (5, 4), (1, 1)) if pair in ranked]
    return list(dict.fromkeys([ranked[0], *short[:1], *usual, *ranked[1:2]]))


def _cost(bench: Bench, lines: list[Trial], design: Design) -> float:
    """Of one restart on every fold."""
    line = next(trial for trial in lines if trial.design[:2] == design[:2])
    job = bench.job(design, 0, bench.bent(design, line.weights, range(1)), 1)
    return job.epoch_products * sum(_EPOCHS) * (len(bench.folds) - 1)


def _affordable(
    bench: Bench, lines: list[Trial], designs: list[Design], effort: float
) -> list[Design]:
    """In their order, passing over those that would take most of what is left."""
    found = []
    for design in designs:
        if (cost := _cost(bench, lines, design)) < effort / 2:
            found.append(design)
            effort -= cost
    return found or [min(designs, key=lambda design: _cost(bench, lines, design))]


def _all(tasks: Iterable[Task[list[Trial]]]) -> Task[list[Trial]]:
    return [trial for trials in (yield from together(list(tasks))) for trial in trials]


def _merged(trials: list[Trial], later: list[Trial]) -> list[Trial]:
    more = {trial[:2]: trial for trial in later}
    return [
        Trial(
            *trial[:2],
            *(np.vstack(pair) for pair in zip(trial[2:], more[trial[:2]][2:], strict=True)),
        )
        if trial[:2] in more
        else trial
        for trial in trials
    ]


def _merit(trial: Trial, folds: Floats | None = None) -> float:
    """The log of its typical error on these folds; lower is better."""
    held_out, training = (np.median(each, axis=0) for each in (trial.held_out, trial.training))
    pooled = 2 * np.log(np.average(np.exp(held_out / 2), weights=folds))  # the mean RMSE
    typical = _HELD_OUT_SHARE * pooled + (1 - _HELD_OUT_SHARE) * np.average(training, weights=folds)
    return float(typical + _PARSIMONY * np.log2(trial.weights.shape[1]))


def _ranked(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=_merit)


def chosen(
    trials: list[Trial], fold: int, sees_fold: bool, count: int = _PER_FOLD
) -> list[Members]:
    """The best of the runs that left this fold out. Unless it `sees_fold`, the choice leaves it out
    too, so that their errors there are honest."""
    folds = trials[0].held_out.shape[1]
    others, options = 1.0 * (np.arange(folds) != fold), []
    for trial in trials:
        fit = trial.training[:, fold] - np.median(trial.training[:, fold])
        score = _merit(trial, others) + fit / 2
        if sees_fold:
            score = (score + trial.held_out[:, fold]) / 2
        score = score + _UNSTABLE * ~trial.is_stable[:, fold]
        options += [(value, trial, k * folds + fold) for k, value in enumerate(score)]
    options.sort(key=lambda option: option[0])
    # A model that is far worse only does harm, however few are left.
    kept = [(t, run) for value, t, run in options[:count] if value < options[0][0] + _FAR_WORSE]
    return [Members(trial.design, trial.horizon, trial.weights[[run]]) for trial, run in kept]


def finished(bench: Bench, trials: list[Trial]) -> Task[list[Members]]:
    """The best runs of each fold, trained on with all the rows."""
    is_long = len(bench.records) > 2 * len(bench.rows)  # Then most rows are new, and runs dear.
    count = 1 if is_long else _PER_FOLD
    starts = [
        each for fold in range(len(bench.folds)) for each in chosen(trials, fold, True, count)
    ]
    epochs = _FINAL_EPOCHS
    if is_long:
        cost = sum(bench.job(*each, 1).epoch_products for each in starts) / len(bench.rows)
        epochs = int(np.clip(_FINAL_EFFORT / cost, _FINAL_EPOCHS, _MOST_FINAL_EPOCHS))
    done = yield from together([bench.settled(*each, epochs) for each in starts])
    return [each._replace(weights=own) for each, own in zip(starts, done, strict=True)]
