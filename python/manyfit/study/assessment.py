"""What a model is worth: its error on rows that it never saw, beside simple rivals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyfit.arrays import AnyArray, Bools, Floats, Ints
from manyfit.backends.batch import HELD_OUT
from manyfit.study.intake import Intake
from manyfit.study.table_model import TableModel
from manyfit.training.plan import held_out_roles
from manyfit.training.splits import split_rows

COVERAGE = 0.9
_FEWEST_VALUES = 5
FORWARD = (0.75, 0.25)
MODEL, LINEAR, MEAN, LAST = "this model", "a linear model", "the mean", "the last known value"


@dataclass(frozen=True, eq=False)
class Judgement:
    """Of one target."""

    target: str
    unit: str
    grade: str  # "do not use", "no better than a linear model", "rough" or "useful"
    verdict: str
    rmse: dict[str, float]  # by model
    r2: float
    half_width: float  # of a typical interval
    covered: float | None  # the share of test rows inside theirs
    held_out: pd.DataFrame  # row, observed, predicted, run


@dataclass(frozen=True, eq=False)
class Assessment:
    split: str
    judgements: list[Judgement]


def labelled_split(
    intake: Intake, shares: Sequence[float], seed: int = 0, used: Bools | None = None
) -> AnyArray:
    """A `subset` that keeps runs whole and, in time order, tests on the latest rows."""
    if used is None:
        used = intake.reading.table[intake.targets].notna().any(axis=1).to_numpy()
    rows = np.flatnonzero(used)[:: -1 if intake.newest_first else 1]
    subset = np.full(len(used), "train", "U10")
    groups = None if intake.groups is None else intake.groups[rows]
    subset[rows] = split_rows(
        len(rows), shares, groups=groups, ordered=intake.ordered, random_state=seed
    )
    return subset


def assess(model: TableModel, intake: Intake, subset: AnyArray | None) -> Assessment:
    """By the test rows if there are any, else forward in time if ordered, else out of fold."""
    table, used = intake.reading.table, model.used_
    y, judged = table[intake.targets].to_numpy(np.float64), model
    if intake.ordered and subset is None:
        subset = labelled_split(intake, FORWARD, used=used)
        judged = clone(model).fit(table, table[intake.targets], intake.groups, subset)
    x = np.nan_to_num(judged._inputs(table))
    low, high = judged._interval(x, COVERAGE)
    tested = subset is not None and "test" in subset
    if tested:
        assert subset is not None
        folds, predicted = (
            [(used & (subset == "train"), used & (subset == "test"))],
            judged._predict(x),
        )
    else:
        data, roles = held_out_roles(model._core._trained_fit)
        folds, predicted = [], np.full(y.shape, np.nan)
        predicted[used] = model._core.oof_prediction_.reshape(-1, y.shape[1])
        for role in roles:
            held = np.zeros(len(y), bool)
            held[used] = data.as_listed(role, -1) == HELD_OUT
            folds.append((~np.isnan(predicted[:, 0]) & ~held, held))

    judgements = []
    for o, target in enumerate(intake.targets):
        guesses = {MODEL: predicted[:, o]} | _rivals(x, y[:, o], folds)
        if intake.ordered:
            guesses[LAST] = _last_known(y[:, o], intake, model, guesses[MEAN])
        rows = ~np.isnan(y[:, o] + guesses[MEAN])
        if not rows.any():
            raise ValueError(f"No held-out row has a value of {target!r}, so it cannot be judged.")
        errors = {name: (y[:, o] - guess)[rows] for name, guess in guesses.items()}
        rmse = {name: float(np.sqrt(np.mean(e**2))) for name, e in errors.items()}
        inside = ((low <= y) & (y <= high))[rows, o]
        spread = y[rows, o].var()
        r2 = 1 - rmse[MODEL] ** 2 / spread if spread else np.nan
        has_past = bool(model.lags and model.lags.delay)
        held_out = {"row": intake.reading.rows, "observed": y[:, o], "predicted": predicted[:, o]}
        held_out |= {} if intake.groups is None else {"run": intake.groups + 1}
        grade, verdict = _verdict(errors, rmse, r2, has_past)
        if tested and inside.mean() < COVERAGE - max(0.1, 1 / np.sqrt(len(inside))):
            verdict += f" Its interval held only {inside.mean():.0%} of the test rows."
        judgements.append(
            Judgement(
                target,
                model.units_.get(target, ""),
                grade,
                verdict,
                rmse,
                float(r2),
                float(np.median((high - low)[rows, o]) / 2),
                float(inside.mean()) if tested else None,
                pd.DataFrame(held_out)[rows],
            )
        )
    return Assessment(_split_in_words(intake, folds, tested, judged is not model), judgements)


def _rivals(x: Floats, y: Floats, folds: list[tuple[Bools, Bools]]) -> dict[str, Floats]:
    found = {LINEAR: np.full(len(y), np.nan), MEAN: np.full(len(y), np.nan)}
    line = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 21)))
    for training, held in folds:
        training = training & ~np.isnan(y)
        if held.any() and training.any():
            found[MEAN][held] = found[LINEAR][held] = y[training].mean()
            if training.sum() > 2:
                found[LINEAR][held] = line.fit(x[training], y[training]).predict(x[held])
    return found


def _last_known(y: Floats, intake: Intake, model: TableModel, otherwise: Floats) -> Floats:
    step = -1 if intake.newest_first else 1
    runs: Ints = np.zeros(len(y), np.int64) if intake.groups is None else intake.groups[::step]
    known = pd.Series(y[::step]).groupby(runs).ffill()
    last = known.groupby(runs).shift((model.lags and model.lags.delay) or 1).to_numpy()[::step]
    return np.where(np.isnan(last), otherwise, last)


def _verdict(
    errors: dict[str, Floats], rmse: dict[str, float], r2: float, has_past: bool
) -> tuple[str, str]:
    if (count := len(errors[MODEL])) < _FEWEST_VALUES:
        return "do not use", f"Do not use: too few unseen values to judge it by ({count})."
    gain = errors[MEAN] ** 2 - errors[MODEL] ** 2
    is_luck = gain.mean() <= gain.std() / np.sqrt(len(gain))  # within one standard error
    if rmse[MODEL] > 0.95 * rmse[MEAN] or is_luck or not r2 > 0:
        return "do not use", "Do not use: on unseen rows it does no clear good over their mean."
    if has_past and rmse[MODEL] > 0.95 * rmse[LAST]:
        return "do not use", "Do not use: the last known value is as good."
    more = (
        f" It explains only {r2:.0%} of the variance, so it is a rough guide." if r2 < 0.5 else ""
    )
    if rmse.get(LAST, np.inf) < rmse[MODEL]:
        more += " The last known value does better: if you will have it, add --delay."
    if rmse[MODEL] > 0.95 * rmse[LINEAR]:
        usable = "" if r2 < 0.5 else f" It explains {r2:.1%} of the variance."
        return "no better than a linear model", f"No better than a linear model.{usable}{more}"
    less = f"its error is {1 - rmse[MODEL] / rmse[LINEAR]:.0%} below a linear model's"
    return (
        ("rough", f"Weak, though {less}.{more}")
        if r2 < 0.5
        else ("useful", f"Useful: {less}.{more}")
    )


def _split_in_words(
    intake: Intake, folds: list[tuple[Bools, Bools]], tested: bool, refitted: bool
) -> str:
    what = "random rows" if intake.groups is None else intake.unit
    if not tested:
        words = f"Each row was predicted by models that never saw it: {len(folds)} folds of {what}."
    else:
        trained, held = (int(rows.sum()) for rows in folds[0])
        kind = "the latest" if intake.ordered else f"{what} that were set aside:"
        words = f"Trained on {trained} rows and tested on {kind} {held} rows."
        words += " The saved model was then trained on all." if refitted else ""
    if intake.reason:
        words += f" A random split would flatter, because {intake.reason}"
        words += " (if rows are independent, add --independent)."
    return words
