"""Predicts each row of a table unseen, by the model and by simple rivals, and has it judged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from manyfit.analysis.intake import Intake
from manyfit.analysis.structure import Structure
from manyfit.analysis.verdict import (
    COVERAGE,
    LAST,
    LINEAR,
    MEAN,
    MODEL,
    QUADRATIC,
    Judgement,
    judge,
)
from manyfit.arrays import AnyArray, Bools, Floats, Ints
from manyfit.data.splits import Folds, split_rows
from manyfit.estimators.table import TableModel
from manyfit.model.calibration import FEWEST_LATEST
from manyfit.model.metrics import mse
from manyfit.model.model import Model
from manyfit.study.fitting import fit_unseen
from manyfit.study.quadratic import has_quadratic, lack_of_fit, quadratic

FORWARD = (0.75, 0.25)
_DECAYS = np.logspace(-6, 4, 21)


def labelled_split(
    structure: Structure, used: Bools, shares: Sequence[float], seed: int = 0
) -> AnyArray:
    """A `subset` that keeps units whole and, in time order, tests on the latest rows."""
    units, subset = structure.units, np.full(len(used), "train", "U10")
    rows = np.flatnonzero(used)[:: -1 if structure.newest_first else 1]
    groups = None if units.group is None else units.group[rows]
    subset[rows] = split_rows(
        len(rows), shares, groups=groups, ordered=units.ordered, random_state=seed
    )
    return subset


def assess(
    fitted: TableModel, intake: Intake, structure: Structure, subset: AnyArray | None
) -> tuple[list[Judgement], str]:
    """A judgement per target, and the split in words. The scores are those of the test rows if
    there are any, else of the latest rows if they are in time order, else of the folds."""
    table, used, model, units = intake.reading.table, fitted.used_, fitted.model_, structure.units
    y, refits = table[intake.targets].to_numpy(np.float64), False
    if units.ordered and subset is None:
        forward = labelled_split(structure, used, FORWARD)
        # A target that was measured only early, or only late, leaves the folds to judge.
        refits = all(
            (~np.isnan(y[used & (forward == part)])).any(axis=0).all() for part in ("train", "test")
        )
    if refits:
        subset, every = forward, np.ones(len(used), bool)
        per_row = {"groups": structure.groups, "subset": subset}
        model = fit_unseen(fitted, table, table[intake.targets], every, **per_row).model_
    test, trained = used & (subset == "test"), used.copy()
    trained[used] = model.training.place >= 0
    x = np.nan_to_num(model.schema.encode(table))
    folds, predicted = _own_folds(model, used)
    predicted[test], (low, high) = model.mean(x[test]), model.interval(x, COVERAGE, required=True)
    by_test = bool(test.any())
    if refits:  # The latest rows may be a short or a calm spell.
        errors = [mse(y, predicted, rows.astype(float)) for rows in (test, used)]
        by_test = bool(test.sum() >= FEWEST_LATEST) and not (errors[0] < errors[1]).any()
    delay = fitted.lags.delay if fitted.lags else None
    run = np.arange(len(table)) if units.group is None else units.group

    judgements = []
    for o, column in enumerate(model.schema.outputs):
        own = {"row": intake.reading.rows, "run": run + 1, "test": test, "observed": y[:, o]}
        own |= {MODEL: predicted[:, o], "low": low[:, o], "high": high[:, o]}
        own |= _rivals(x, np.where(trained, y[:, o], np.nan), folds, test)
        if units.ordered or delay:
            own[LAST] = _last_known(y[:, o], structure, delay or 1, own[MEAN])
        own["set_aside"] = np.zeros(len(table), bool)
        if (cells := fitted.model_.discounted) is not None:
            own["set_aside"][used] = fitted.model_.training.as_listed(cells[:, o], False)
        unseen = pd.DataFrame(own).dropna(subset=["observed", MODEL, MEAN])
        if not (scored := unseen["test"].to_numpy() | (not by_test)).any():
            raise ValueError(f"No held-out row has a value of {column.name!r} to judge it by.")
        sound = trained & ~own["set_aside"]
        misfit = lack_of_fit(x[sound], y[sound, o]) if units.has_pure_error else None
        judgements.append(judge(column, unseen, scored, units, bool(delay), misfit))
    words = _split_in_words(structure, folds, int(test.sum()), by_test)
    return judgements, words + " The saved model was then trained on all." * refits


def _own_folds(model: Model, used: Bools) -> tuple[Folds, Floats]:
    """The folds behind the model's error estimate, and their predictions, by row of the table."""
    rows, found = model.training, model.calibration
    assert found.folds is not None
    held = np.zeros((len(found.folds), len(used)), bool)
    held[:, used] = rows.listed_folds(found.folds).held
    predicted = np.full((len(used), rows.y.shape[1]), np.nan)
    predicted[used] = rows.as_listed(found.mean, np.nan)
    return Folds(held), predicted


def _rivals(x: Floats, y: Floats, folds: Folds, test: Bools) -> dict[str, Floats]:
    """The mean, ridge regression with the decay that does best on the other folds, and the
    quadratic if the rows determine it. `y` has the training rows' values alone."""
    known, parts = ~np.isnan(y), Folds(np.vstack([folds.held, test]))

    def each_decay(_: int, held: Bools) -> Floats:
        if not (rest := known & ~held).any():
            return np.full((held.sum(), len(_DECAYS) + 1), np.nan)
        z = x / np.where(np.ptp(x[rest], axis=0) > 0, x[rest].std(axis=0), np.inf)
        lines = Ridge(_DECAYS, solver="svd").fit(z[rest], np.tile(y[rest, None], len(_DECAYS)))
        return np.column_stack([lines.predict(z[held]), np.full(held.sum(), y[rest].mean())])

    guesses = parts.predict(each_decay, len(_DECAYS) + 1)
    errors = np.nan_to_num((guesses[:, :-1] - y[:, None]) ** 2)
    line = parts.predict(lambda _, held: guesses[held, errors[known & ~held].sum(0).argmin()], 1)
    found = {LINEAR: line[:, 0], MEAN: guesses[:, -1]}
    if has_quadratic(x[known]):

        def curved(_: int, held: Bools) -> Floats:
            rest = known & ~held
            return np.asarray(quadratic().fit(x[rest], y[rest]).predict(x[held]))

        found[QUADRATIC] = parts.predict(curved, 1)[:, 0]
    return found


def _last_known(y: Floats, structure: Structure, delay: int, otherwise: Floats) -> Floats:
    step, group = -1 if structure.newest_first else 1, structure.units.group
    runs: Ints = np.zeros(len(y), np.int64) if group is None else group[::step]
    known = pd.Series(y[::step]).groupby(runs).ffill()
    last = known.groupby(runs).shift(delay).to_numpy()[::step]
    return np.where(np.isnan(last), otherwise, last)


def _split_in_words(structure: Structure, folds: Folds, tested: int, by_test: bool) -> str:
    units = structure.units
    what, trained = units._replace(reason=""), int(folds.held.sum())
    words = f"Each row was predicted by models that never saw it: {len(folds)} folds of {what}."
    if tested:
        kind = "the latest" if units.ordered else f"{what} that were set aside:"
        words = f"Trained on {trained} rows and tested on {kind} {tested} rows."
        words += (
            ""
            if by_test
            else f" Those are few or easy, so the earlier rows count too, in {len(folds)} folds."
        )
    if units.reason:
        words += f" A random split would flatter, because {units.reason}"
        words += " (if rows are independent, add `independent=True`)."
    return (
        words
        + " The sweep was begun by an earlier release, and keeps its split." * structure.is_earlier
    )
