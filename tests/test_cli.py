import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import manyfit as mf
from support import COATING, lm, plant, process, refusal, run

pytestmark = pytest.mark.usefixtures("scratch")


def fit(table, *words, target="y", command="fit"):
    table.to_csv("data.csv", index=False)
    return json.loads(
        run(command, "data.csv", "--target", target, "--out", "m", "--json", "--force", *words)
    )


def predictions(table):
    table.to_csv("new.csv", index=False)
    return pd.read_csv(io.StringIO(run("predict", "m", "new.csv")))


def test_a_sweep_is_the_librarys(tmp_path):
    table = pd.read_csv(COATING)
    words = "--target coating_pct --hidden 1-3 --restarts 20 --seed 3 --combine best --split 15/7/7"
    shown = run("sweep", COATING, *words.split(), "--inputs", "time_min,speed_rpm", "--out", "m")
    estimator = mf.NetRegressor(solver="lm", n_restarts=20, combine="best", random_state=3)
    sweep = mf.NetSweep(estimator, {"hidden_layer_sizes": [(1,), (2,), (3,)]})
    subset = mf.split_rows(29, (15, 7, 7), random_state=3)
    sweep.fit(table[["time_min", "speed_rpm"]], table["coating_pct"], subset=subset)
    np.testing.assert_allclose(pd.read_csv("m/runs.csv")["test_mse"], sweep.runs_["test_mse"])
    np.testing.assert_array_equal(
        mf.load("m").predict(table), sweep.predict(table[["time_min", "speed_rpm"]])
    )
    assert shown.startswith("Verdict")
    assert "validation_rmse" in shown
    assert sorted(os.listdir("m")) == ["model.json", "paper", "report.html", "runs.csv"]


def test_unsafe_columns_are_left_out_and_said_to_be():
    table, noise = plant(), np.random.default_rng(1).normal(0, 0.05, 80)
    table = table.assign(
        index=range(80),
        stamp=pd.date_range("2024-01-30", periods=80, freq="5h").strftime("%d/%m/%Y %H:%M"),
        y_in_percent=100 * table["y"],
        fitted=table["y"] + noise,
        gap=noise**2,
        site="north",
        remark=[f"note {k}" for k in range(80)],
    )
    facts = fit(table)
    assert facts["inputs"] == ["feed", "heat", "air"]
    assert facts["left_out"]["gap"] == "the error of fitted"
    assert len(facts["left_out"]) == 7
    assert "'stamp' puts the rows in time order" in facts["split"]


def test_gaps_and_text_are_prepared_alike_at_prediction():
    table = plant().assign(catalyst=["pt", "ni ", "ni", "pt"] * 19 + ["Pt", "NI", "ni", "pt"])
    table["y"] += 2 * table["catalyst"].str.lower().eq("pt")
    table.loc[[3, 9], "heat"], table.loc[5, "y"] = np.nan, np.nan
    facts = fit(table)
    assert (facts["rows_used"], facts["targets"][0]["grade"]) == (79, "useful")
    assert "Not used, no target: row 7." in facts["notes"]
    new = table.drop(columns="y").rename(columns=str.upper).iloc[:6, ::-1].assign(tag="=1+1")
    new.loc[1, "CATALYST"], new.loc[2, "FEED"] = "Pd", 9
    found = predictions(new)
    assert found["outside_data"].tolist()[:3] == [False, True, True]
    assert found["y predicted"].isna().tolist() == [False, True, False, False, False, False]
    assert found["note"].notna().tolist() == [False, True, False, True, False, False]
    assert found.loc[0, "y low"] < table.loc[0, "y"] < found.loc[0, "y high"]
    assert set(found["tag"]) == {"'=1+1"}

    best = json.loads(run("optimize", "m", "--maximize", "y", "--fix", "air=0", "--json"))
    assert (best["settings"]["catalyst"], best["settings"]["air"]) == ("pt", 0)
    nearest = best["nearest"][0]
    assert table.loc[nearest["row"] - 2, "y"] == nearest["y"]
    assert " ni " in run("optimize", "m", "--target", "y=0:0.5", "--fix", "catalyst=Ni")
    run("export", "m", "m.xlsx")
    assert [c.value for c in openpyxl.load_workbook("m.xlsx")["Levels"]["D"]][1:] == ["ni", "pt"]


@pytest.mark.parametrize("command", ["fit", "sweep"])
def test_verdicts(command):
    table, noise = plant(), np.random.default_rng(5).normal(size=80)
    table = table.assign(line=table["feed"] - table["air"] + noise / 9, noise=noise)
    words = ["--inputs", "feed,heat,air", *(["--restarts", 8] if command == "sweep" else [])]
    facts = fit(table, *words, target="y,line,noise", command=command)
    curve, line, noise = facts["targets"]
    assert [each["grade"] for each in facts["targets"]] == ["useful", "useful", "do not use"]
    assert "below a linear model's" in curve["verdict"]
    assert line["verdict"].startswith("Useful: it explains 9")
    assert "A simple linear" in line["verdict"]
    assert noise["rmse_range"][0] < 1 < noise["rmse_range"][1]


@pytest.mark.parametrize("named", [True, False])
def test_runs_are_noticed(named):
    rng, run_of = np.random.default_rng(0), np.arange(120) // 10
    table = pd.DataFrame({"heat": rng.normal(size=12)[run_of], "minutes": np.arange(120) % 10})
    table["y"] = rng.normal(size=12)[run_of] + table["minutes"] / 20
    table = table.assign(batch=run_of) if named else table
    honest, flattered = fit(table), fit(table, "--independent")
    assert "whole runs" in honest["split"]
    assert honest["targets"][0]["r2"] < 0.3 < 0.8 < flattered["targets"][0]["r2"]


def drifting(rows=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"u": rng.normal(size=rows)})
    table["y"] = table["u"].shift(2, fill_value=0) + np.cumsum(rng.normal(0, 0.25, rows))
    return table


def test_a_time_series_is_noticed_and_tested_forward():
    facts = fit(drifting())
    assert "tested on the latest 100 rows" in facts["split"]
    assert facts["targets"][0]["grade"] == "do not use"
    last = np.sqrt(np.mean(np.diff(drifting()["y"])[-100:] ** 2))
    assert facts["targets"][0]["rmse"]["the last known value"] == pytest.approx(last)


def test_a_log_is_tested_forward_though_its_errors_are_independent():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)).cumsum(axis=0), columns=["a", "b", "c"])
    table["y"] = table["a"] - table["b"] + rng.normal(size=120)
    assert "tested on the latest 30 rows" in fit(table)["split"]
    assert "random rows" in fit(table.sample(frac=1, random_state=0), "--force")["split"]
    assert "random rows" in fit(table.sort_values("y"), "--force")["split"]


def test_a_soft_sensor_uses_only_the_past():
    table = drifting()
    assert fit(table, "--lags", 5, "--delay", 3)["targets"][0]["r2"] > 0.8
    before = predictions(table)["y predicted"]
    assert before.notna().all()
    table.loc[201:, "u"], table.loc[198:, "y"] = 9, np.nan
    np.testing.assert_array_equal(predictions(table)["y predicted"][:201], before[:201])
    newest_first = drifting().assign(date=pd.date_range("2024", periods=400)[::-1])
    newest_first.to_csv("back.csv", index=False)
    assert "oldest first" in run("fit", "back.csv", "--target", "y", "--lags", 1, "--out", "n")


def test_a_sweeps_verdict_is_not_flattered_by_its_choice():
    rng, claims = np.random.default_rng(0), []
    for _ in range(4):
        X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
        sweep = mf.NetSweep(
            mf.NetRegressor((2,), solver="lm", n_restarts=1, random_state=0),
            {"damping": np.logspace(-3, 1, 40)},
        ).fit(X, y)
        claims.append(sweep.best_estimator_.oof_rmse_ / sweep.summary_["held_out_rmse"].min())
    assert np.mean(claims) > 1.03


def test_nothing_is_overwritten_unasked():
    fit(plant(30))
    before = os.stat("m/model.json").st_mtime_ns
    assert "--force" in refusal("fit", "data.csv", "--target", "y", "--out", "m")
    assert os.stat("m/model.json").st_mtime_ns == before
    assert "never overwritten" in refusal(
        "predict", "m", "data.csv", "--out", "data.csv", "--force"
    )
    shutil.copy("data.csv", "m/runs.csv")
    assert "never overwritten" in refusal(
        "fit", "m/runs.csv", "--target", "y", "--out", "m", "--force"
    )
    shutil.copy("data.csv", "data.txt")
    assert "never overwritten" in refusal("export", "m", "data.txt", "--force")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit data.csv --target purity --out m", "no column 'purity'"),
        ("fit data.csv --target y --inputs y --out m", "both an input and a target"),
        ("fit data.csv --target y --out m", "--missing=-999"),
        ("fit none.csv --target y --out m", "does not exist"),
        ("sweep data.csv --target y --hidden 5-1 --out m", "5-1"),
        ("sweep data.csv --target y --missing -999 --split 1/2/3 --out m", "sum to 6"),
        ("sweep data.csv --target y --missing -999 --activation soft --out m", "'soft'"),
        ("predict data.csv data.csv", "not a manyfit model"),
    ],
)
def test_errors_name_their_cause(words, message):
    table = plant()
    table.loc[4, "air"] = -999
    table.to_csv("data.csv", index=False)
    assert message in refusal(*words.split())


def test_info():
    machine = json.loads(run("info", "--json"))
    assert machine["backend"] == mf.NetRegressor((1,)).fit(*process()).backend_
    assert "a row number" in run("info", COATING)


def test_help_loads_no_library():
    code = "import sys; from manyfit.cli import main; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_report_names_the_worst_row_as_the_file_does():
    table = plant()
    table.loc[41, "y"] += 1
    fit(table)
    assert "Error</th></tr>\n<tr><td>43</td>" in Path("m/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("words", [[], ["--hidden", 8, "--restarts", 4, "--split", "60/20/20"]])
def test_replicates_do_not_vouch_for_each_other(words):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30, 4)), columns=["a", "b", "c", "y"])
    table = table.loc[rng.permutation(90) % 30].assign(y=lambda t: t["y"] + rng.normal(0, 0.05, 90))
    assert fit(table, *words, command="sweep" if words else "fit")["targets"][0]["r2"] < 0.3
    assert mf.NetRegressor(random_state=0).fit(table[["a", "b", "c"]], table["y"]).oof_r2_ < 0.3


def test_predict_keeps_rows_that_look_like_summaries_or_have_no_values(tmp_path):
    fit(plant().assign(additive=["None", "wax"] * 40))
    rows = [
        "case,feed,heat,air,additive",
        ",,kW,,",
        "x,Bad,Bad,Bad,None",
        "Min,0,0,0,None",
        "Max,1,1,1,None",
        "z,Bad,Bad,Bad,None",
    ]
    (tmp_path / "new.csv").write_text("\n".join(rows))
    found = pd.read_csv(io.StringIO(run("predict", "m", "new.csv")))
    assert found["case"].tolist() == ["x", "Min", "Max", "z"]
    assert found["y predicted"].notna().all()


def test_predict_refuses_other_units(tmp_path):
    header, *rows = plant().to_csv(index=False).splitlines()
    for name, units in {"data.csv": "kg/h,°C,,", "new.csv": "kg/h,°F,,"}.items():
        (tmp_path / name).write_text("\n".join([header, units, *rows]), encoding="utf-8")
    run("fit", "data.csv", "--target", "y", "--out", "m")
    assert "in °F, but the model was trained in °C" in refusal("predict", "m", "new.csv")


def test_a_run_named_on_its_first_row_only():
    facts = fit(plant().assign(batch=[f"b{k}" if k % 10 == 0 else None for k in range(80)]))
    assert facts["left_out"] == {"batch": "names the run"}
    assert "8 runs" in facts["split"]


def test_a_gap_in_time_is_noted_and_a_dip_is_no_new_run():
    days = pd.date_range("2024", periods=85).delete(range(40, 45))
    table = plant().assign(date=days, wear=np.arange(80) + 1.2 * (np.arange(80) % 20 == 0))
    assert any("Gaps in 'date': 1" in note for note in fit(table, "--lags", 1)["notes"])


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("words", ["predict m t.csv", "export m m.c", "info t.csv"])
def test_a_command_imports_no_library_that_it_does_not_use(words):
    plant().to_csv("t.csv", index=False)
    mf.analyze("t.csv", "y", estimator=lm(), out="m")
    command = [sys.executable, "-X", "importtime", "-m", "manyfit", *words.split()]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert not {"scipy", "sklearn", "matplotlib", "statsmodels", "rich"} & set(listed)
