"""What a model is worth: its error on rows that it never saw, beside simple rivals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyfit.analysis.intake import Intake
from manyfit.arrays import AnyArray, Bools, Floats, Ints
from manyfit.data.columns import Column
from manyfit.data.splits import Folds, split_rows
from manyfit.estimators.table import TableModel
from manyfit.model.metrics import score_table
from manyfit.model.model import Model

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


def assess(
    fitted: TableModel, intake: Intake, subset: AnyArray | None
) -> tuple[list[Judgement], str]:
    """A judgement per target, and the split in words: the test rows if there are any, else the
    latest rows if they are in time order, else the folds."""
    table, used, judged = intake.reading.table, fitted.used_, fitted.model_
    if intake.ordered and subset is None:
        subset = labelled_split(intake, FORWARD, used=used)
        judged = clone(fitted).fit(table, table[intake.targets], intake.groups, subset).model_
    x = np.nan_to_num(judged.schema.encode(table))
    y, (low, high) = (
        table[intake.targets].to_numpy(np.float64),
        judged.interval(x, COVERAGE, required=True),
    )
    if tested := subset is not None and "test" in subset:
        training, folds = used & (subset == "train"), Folds((used & (subset == "test"))[None])
        predicted = judged.mean(x)
    else:
        folds, predicted = _own_folds(judged, used)
        training = folds.held.any(axis=0)

    judgements, delay = [], fitted.lags.delay if fitted.lags else None
    for o, column in enumerate(judged.schema.outputs):
        guesses = {MODEL: predicted[:, o]} | _rivals(x, y[:, o], folds, training)
        if intake.ordered:
            guesses[LAST] = _last_known(y[:, o], intake, delay or 1, guesses[MEAN])
        if not (rows := ~np.isnan(y[:, o] + guesses[MEAN])).any():
            raise ValueError(
                f"No held-out row has a value of {column.name!r}, so it cannot be judged."
            )
        seen = pd.DataFrame(
            {"row": intake.reading.rows, "observed": y[:, o], "predicted": predicted[:, o]}
        )
        seen = seen if intake.groups is None else seen.assign(run=intake.groups + 1)
        bounds = low[rows, o], high[rows, o]
        judgements.append(
            _judge(column, seen[rows], pd.DataFrame(guesses)[rows], bounds, tested, bool(delay))
        )
    sizes = (int(training.sum()), int(folds.held.sum())) if tested else (len(folds),)
    return judgements, _split_in_words(intake, sizes, refitted=judged is not fitted.model_)


def _own_folds(model: Model, used: Bools) -> tuple[Folds, Floats]:
    """The folds behind the model's error estimate, and their predictions, by row of the table."""
    rows, found = model.training, model.calibration
    assert found.folds is not None
    held, predicted = (
        np.zeros((len(found.folds), len(used)), bool),
        np.full((len(used), rows.y.shape[1]), np.nan),
    )
    held[:, used], predicted[used] = (
        rows.as_listed(found.folds.held.T, False).T,
        rows.as_listed(found.mean, np.nan),
    )
    return Folds(held), predicted


def _rivals(x: Floats, y: Floats, folds: Folds, training: Bools) -> dict[str, Floats]:
    line, known = (
        make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 4, 21))),
        training & ~np.isnan(y),
    )

    def without(_: int, held: Bools) -> Floats:
        rest = known & ~held
        mean = np.full(held.sum(), y[rest].mean() if rest.any() else np.nan)
        return np.column_stack(
            [line.fit(x[rest], y[rest]).predict(x[held]) if rest.sum() > 2 else mean, mean]
        )

    return dict(zip((LINEAR, MEAN), folds.predict(without, 2).T, strict=True))


def _judge(
    target: Column,
    seen: pd.DataFrame,
    guesses: pd.DataFrame,
    bounds: tuple[Floats, Floats],
    tested: bool,
    has_past: bool,
) -> Judgement:
    y, (low, high) = seen["observed"].to_numpy(), bounds
    scores = score_table(
        np.broadcast_to(y[:, None], guesses.shape), guesses.to_numpy(), np.ones(len(y))
    )
    rmse, r2 = dict(zip(guesses, scores["rmse"].tolist(), strict=True)), float(scores["r2"][0])
    grade, verdict = _verdict(
        {name: y - guesses[name].to_numpy() for name in guesses}, rmse, r2, has_past
    )
    covered = float(np.mean((low <= y) & (y <= high))) if tested else None
    if covered is not None and covered < COVERAGE - max(0.1, 1 / np.sqrt(len(y))):
        verdict += f" Its interval held only {covered:.0%} of the test rows."
    half_width = float(np.median(high - low) / 2)
    return Judgement(target.name, target.unit, grade, verdict, rmse, r2, half_width, covered, seen)


def _last_known(y: Floats, intake: Intake, delay: int, otherwise: Floats) -> Floats:
    step = -1 if intake.newest_first else 1
    runs: Ints = np.zeros(len(y), np.int64) if intake.groups is None else intake.groups[::step]
    known = pd.Series(y[::step]).groupby(runs).ffill()
    last = known.groupby(runs).shift(delay).to_numpy()[::step]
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
        more += " The last known value does better: if you will have it, add `delay=`."
    if rmse[MODEL] > 0.95 * rmse[LINEAR]:
        usable = "" if r2 < 0.5 else f" It explains {r2:.1%} of the variance."
        return "no better than a linear model", f"No better than a linear model.{usable}{more}"
    less = f"its error is {1 - rmse[MODEL] / rmse[LINEAR]:.0%} below a linear model's"
    return (
        ("rough", f"Weak, though {less}.{more}")
        if r2 < 0.5
        else ("useful", f"Useful: {less}.{more}")
    )


def _split_in_words(intake: Intake, sizes: tuple[int, ...], refitted: bool) -> str:
    """`sizes` is the count of folds, or those of the training and the test rows."""
    what = "random rows" if intake.groups is None else intake.unit
    if len(sizes) == 1:
        words = f"Each row was predicted by models that never saw it: {sizes[0]} folds of {what}."
    else:
        trained, held = sizes
        kind = "the latest" if intake.ordered else f"{what} that were set aside:"
        words = f"Trained on {trained} rows and tested on {kind} {held} rows."
        words += " The saved model was then trained on all." if refitted else ""
    if intake.reason:
        words += f" A random split would flatter, because {intake.reason}"
        words += " (if rows are independent, add `independent=True`)."
    return words
