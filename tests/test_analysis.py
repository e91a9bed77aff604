"""`analyze` is `manyfit fit`."""

import json
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import manyfit as mf
from support import ROOT, SAVED, lm, plant, rmse, run

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {}),
        ("--group coats --seed 4", {"group": "coats", "seed": 4}),
        ("--lags 1 --delay 2", {"lags": 1, "delay": 2}),
        ("--independent --text coats", {"independent": True, "text": "coats"}),
    ],
)
def test_it_is_the_command(words, options):
    path, shared = SAVED / "paint.csv", "--target gloss,adhesion --exclude cost --missing=-999"
    facts = json.loads(
        run("fit", path, *shared.split(), *words.split(), "--out", "command", "--json")
    )
    options |= {"targets": ["gloss", "adhesion"], "exclude": "cost", "missing": -999}
    analysis = mf.analyze(path, **options)
    analysis.save("python")
    assert sorted(os.listdir("python")) == sorted(os.listdir("command"))
    for name in ("model.json", "runs.csv"):
        assert Path("python", name).read_bytes() == Path("command", name).read_bytes()
    assert analysis.scores["r2"].tolist() == [target["r2"] for target in facts["targets"]]
    assert (analysis.inputs, analysis.left_out) == (facts["inputs"], facts["left_out"])
    from_frame = mf.analyze(pd.read_csv(path), **options)
    assert from_frame.verdicts == analysis.verdicts == mf.load("command").verdicts_
    pd.testing.assert_frame_equal(from_frame.scores, analysis.scores, rtol=1e-4)


def test_the_rivals_get_the_models_own_folds():
    table = plant()
    analysis = mf.analyze(table, "y")
    fold = analysis.model.rows.as_listed(analysis.model.calibration.folds.held.argmax(axis=0), -1)
    X, y, predicted = table.drop(columns="y"), table["y"].to_numpy(), np.empty(80)
    lines = [make_pipeline(StandardScaler(), Ridge(alpha)) for alpha in np.logspace(-6, 4, 21)]
    each = np.array([cross_val_predict(line, X, y, cv=PredefinedSplit(fold)) for line in lines])
    for k in range(10):  # The other folds choose a fold's decay.
        predicted[fold == k] = each[np.square(each - y)[:, fold != k].sum(1).argmin(), fold == k]
    scores = analysis.scores.loc["y"]
    assert scores["rmse of a linear model"] == pytest.approx(rmse(table["y"], predicted))
    assert scores["rmse"] == pytest.approx(analysis.estimator.estimator_.oof_rmse_)


@pytest.mark.parametrize("first", [0, 4], ids=["frame", "file"])
def test_a_row_has_one_id_everywhere(first):
    table = plant()
    table.loc[3, "y"], table.loc[30, "y"] = np.nan, 50
    Path("data.csv").write_text("Dryer trials\n\n" + table.to_csv(index=False))
    analysis = mf.analyze("data.csv" if first else table.set_axis(range(500, 580)), "y")
    assert f"Not used, no target: row {first + 3}." in analysis.notes
    assert any(f"y = 50 in row {first + 30} " in note for note in analysis.notes)
    assert analysis.model.discounted_rows.tolist() == [first + 30]
    seen = analysis.judgements[0].held_out
    np.testing.assert_allclose(seen["observed"], table["y"][seen["row"] - first])
    analysis.save("m")
    for source in (analysis, mf.load("m")):
        nearest = mf.optimize(source, "min").nearest
        np.testing.assert_allclose(nearest, table.loc[nearest.index - first])


def test_a_frame_is_held_to_the_rules_for_a_file():
    table = plant().astype({"air": object})
    for cell, message in [
        (-999, "`missing=-999`"),
        ("broken", "row 4 has 'broken'"),
        (np.inf, "infinite in row 4"),
    ]:
        table.loc[4, "air"] = cell
        with pytest.raises(ValueError, match=message):
            mf.analyze(table, "y")
    table.loc[4, "air"] = "#N/A"
    timed = mf.analyze(table.set_axis(pd.date_range("2024", periods=80)), "y", estimator=lm())
    assert "time order" in timed.split
    assert any("air (1)" in note for note in timed.notes)


def test_it_shows_its_verdict_and_keeps_text_as_text(trained):
    analysis = mf.analyze(plant().rename(columns={"feed": "<i>feed</i>"}), "y", estimator=lm())
    trained["limit"] = 0
    assert str(analysis).startswith("Verdict   y: Useful")
    for page in (
        analysis._repr_html_(),
        analysis.report(),
        pickle.loads(pickle.dumps(analysis))._repr_html_(),
    ):
        assert analysis.verdicts["y"][:20] in page
        assert "&lt;i&gt;feed" in page
        assert "<i>" not in page


def test_nothing_is_overwritten_unasked(trained):
    analysis = mf.analyze(plant(), "y", estimator=lm(), out="m")
    trained["limit"] = 0
    for call in (lambda: analysis.save("m"), lambda: mf.analyze(plant(), "y", out="m")):
        with pytest.raises(ValueError, match="`force=True`"):
            call()


def test_a_sweep_can_be_analyzed_and_is_left_as_it_was():
    sweep = mf.NetSweep(lm(random_state=None), {"alpha": [0, 1e4]})
    before, analysis = (
        repr(sweep),
        mf.analyze(plant(), "y", estimator=sweep, split=(70, 30), out="m"),
    )
    assert [row["alpha"] for row in analysis.facts()["ranking"]] == [0, 1e4]
    assert "24 rows" in analysis.split
    assert repr(sweep) == before


def test_only_the_command_line_names_its_flags():
    for path in (ROOT / "python" / "manyfit").rglob("*.py"):
        assert "cli" in path.parts or not re.search(r"--[a-z]", path.read_text(encoding="utf-8"))


def test_a_strong_input_is_no_restatement_of_the_target():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"heat": rng.permutation(np.linspace(20, 130, 12)), "shear": rng.random(12)}
    )
    table["viscosity"] = np.exp(7 - table["heat"] / 30) * rng.normal(1, 0.05, 12)
    table["scaled"] = np.log10(table["viscosity"]).round(3)
    assert mf.analyze(table, "viscosity").inputs == ["heat", "shear"]
