"""`check`"""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import manyfit as mf
from manyfit.cli import main
from support import CASES, COATING, lm, rmse, run


def measured(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (rows, 2)), columns=["a", "b"])
    return X, (X["a"] + X["b"] + rng.normal(size=rows)).rename("y")


def fitted(seed=0, rows=60):
    return lm((), early_stopping=False).fit(*measured(rows, seed))


def test_false_alarms_are_rare_and_real_changes_are_found():
    alarms = []
    for seed in range(40):
        model = fitted(seed, rows=30)
        X, y = measured(20 + seed**2, 100 + seed)
        worse = y + np.random.default_rng(seed).normal(0, 3, len(y))
        alarms.append([not mf.check(model, X, own).holds for own in (y, y + 2, worse)])
    false, shifted, widened = np.mean(alarms, axis=0)
    assert false <= 0.05
    assert min(shifted, widened) >= 0.95


def test_the_scores():
    model, (X, y) = fitted(), measured(50, 1)
    found, (low, high) = mf.check(model, X.assign(y=y)).scores.loc["y"], model.predict_interval(X)
    expected = rmse(y, model.predict(X)), (y - model.predict(X)).mean(), y.between(low, high).mean()
    assert found[["rmse", "bias", "covered"]].tolist() == pytest.approx(expected)
    assert found["promised_rmse"] == model.oof_rmse_


def test_an_input_that_moved_is_named_though_the_model_holds():
    X, y = measured(200, 1)
    found = mf.check(fitted(), X[X["b"] > 7], y[X["b"] > 7])
    assert (found.holds, list(found.moved.index)) == (True, ["b"])
    assert mf.check(fitted(), X, y).moved.empty


def test_training_rows_cannot_hide_a_drift():
    (X, y), (X_new, y_new) = measured(60, 0), measured(6, 1)
    found = mf.check(fitted(), pd.concat([X, X_new]), pd.concat([y, y_new + 3]))
    assert (found.holds, found.scores.loc["y", "rows"]) == (False, 6)
    with pytest.raises(ValueError, match="no new measurement"):
        mf.check(fitted(), X, y)


def test_one_slip_is_named_and_is_no_drift():
    X, y = measured(30, 1)
    found = mf.check(fitted(), X, y.where(y.index != 7, 500))
    assert found.holds
    assert "row 7" in found.notes[0]


def test_rows_of_one_run_are_one_piece_of_evidence():
    X, _ = measured(40, 1)
    assert mf.check(fitted(), X, X.sum(axis=1) + 1.2, groups=[0] * 40).holds
    assert not mf.check(fitted(), X, X.sum(axis=1) + 1.2).holds


def test_a_model_that_was_never_fit_for_use_does_not_hold():
    analysis, table = mf.analyze(COATING, "coating"), pd.read_csv(COATING)
    assert (
        "Do not use"
        in mf.check(analysis, table.assign(coating_pct=table["coating_pct"] + 0.1)).verdict
    )


@pytest.mark.usefixtures("scratch")
def test_the_command_exits_with_0_only_if_the_model_holds():
    run("fit", CASES / "conversion.csv", "--target", "conversion", "--out", "m")
    done = CliRunner().invoke(main, ["check", "m", str(CASES / "conversion_month2.csv")])
    assert done.exit_code == 1
    assert done.stdout.startswith("Verdict   The model has drifted: conversion_pct is")
    table = pd.read_csv(CASES / "conversion_month2.csv")
    table.assign(conversion_pct=table["conversion_pct"] / 0.7).to_csv("sound.csv", index=False)
    assert json.loads(run("check", "m", "sound.csv", "--json"))["holds"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_change_in_the_latest_rows_is_found(newest_first):
    X, y = measured(200, 1)
    table = X.assign(y=y + 15 * (y.index >= 192))[:: -1 if newest_first else 1]
    assert "above its predictions in rows" in mf.check(fitted(), table).verdict


def test_new_levels_in_many_rows_need_a_refit():
    (X, y), (X_new, y_new) = measured(60, 0), measured(12, 1)
    model = mf.TableModel(lm(())).fit(X.assign(kind=["A", "B"] * 30), y)
    found = mf.check(model, X_new.assign(kind=["A"] * 2 + ["Ni"] * 10), y_new)
    assert (found.holds, "(Ni)" in found.verdict) == (False, True)


@pytest.mark.usefixtures("scratch")
def test_percent_signs_are_no_drift():
    X, y = measured(80, 0)
    table = X.assign(y=(y + 50).round(1))
    mf.analyze(table[:60], "y", out="m")
    table[60:].assign(y=table["y"][60:].map("{}%".format)).to_csv("new.csv", index=False)
    assert "holds" in run("check", "m", "new.csv")
    with pytest.raises(ValueError, match="100 times off"):
        mf.check(mf.load("m"), table[60:].assign(y=table["y"] / 100))
