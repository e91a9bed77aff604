"""What earlier releases saved still opens, and gives what it gave."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from manyfit import backends
from manyfit.engine import checkpoint
from support import COATING, SAVED, process, run

EXPECTED = json.loads((SAVED / "expected.json").read_text())
pytestmark = pytest.mark.usefixtures("scratch")
needs_the_core = pytest.mark.skipif(not backends.instruction_sets(), reason="they were made on it")


@pytest.mark.parametrize("load", [mf.load, mf.load_model])
@pytest.mark.parametrize("name", EXPECTED)
def test_files_of_every_version_open(name, load):
    model = load(SAVED / (name if "folder" in name else f"{name}.json"))
    mf.save(model, "again.json")
    expected, rows = EXPECTED[name], pd.DataFrame(EXPECTED[name]["rows"])
    for each in (model, mf.load("again.json")):
        np.testing.assert_allclose(
            each.predict(rows), np.array(expected["prediction"], float), rtol=1e-9
        )
        if "interval" in expected:
            np.testing.assert_allclose(
                each.predict_interval(rows), np.array(expected["interval"], float), rtol=1e-9
            )


def test_an_old_file_keeps_its_records():
    stored, sweep = (
        json.loads((SAVED / "v1-sweep.json").read_text())["model"],
        mf.load(SAVED / "v1-sweep.json"),
    )
    assert sweep.runs_["epochs"].tolist() == stored["runs"]["epochs"]["values"]
    assert sweep.summary_["error"].tolist() == stored["summary"]["error"]["values"]
    assert (sweep.seed_, sweep.best_index_) == (stored["seed_"], stored["best_index_"])
    assert isinstance(sweep.best_estimator_, mf.NetRegressor)


def test_an_old_folder_knows_its_columns_and_rows():
    fitted, table = mf.load(SAVED / "v1-folder"), pd.read_csv(SAVED / "paint.csv")
    assert isinstance(fitted, mf.TableModel)
    assert fitted.verdicts_["gloss"].startswith("No better than a linear model")
    assert fitted.row_numbers_.tolist() == list(range(2, 42))
    assert len(fitted.estimator_.history_) > fitted.estimator_.best_epoch_
    assert fitted.predict_table(table).loc[3, "note"].startswith("cure_temp is blank")
    nearest = mf.optimize(fitted).nearest
    assert nearest["gloss"].tolist() == table["gloss"][nearest.index - 2].tolist()


def old_sweep(table=None, **params):
    table = pd.read_csv(COATING, index_col="run") if table is None else table
    net = mf.NetRegressor(
        solver="lm", n_restarts=6, max_iter=20, backend="cpp-baseline", random_state=0
    )
    sweep = mf.NetSweep(net, {"hidden_layer_sizes": [1, 2, 3]}, **params)
    return sweep.fit(table.iloc[:, :-1], table.iloc[:, -1])


def stored_errors(path):
    with closing(sqlite3.connect(path)) as file:
        return {
            task: json.loads(scores)["error"]
            for task, scores in file.execute("SELECT task, scores FROM candidates")
        }


@needs_the_core
@pytest.mark.parametrize("changed", [False, True], ids=["as it is", "other arithmetic"])
@pytest.mark.parametrize("name", ["v1-python", "v2-python"])
def test_an_old_checkpoint_resumes(trained, monkeypatch, recwarn, changed, name):
    """It holds two candidates of three, and three of the third one's five folds."""
    finished = stored_errors(shutil.copy(SAVED / f"{name}.sqlite", "c"))
    monkeypatch.setattr(checkpoint, "ARITHMETIC", checkpoint.ARITHMETIC + changed)
    resumed = old_sweep(checkpoint="c")
    assert trained["runs"] == 2 * 6 + 6 + 15  # and the winner's refit, and the look for drift
    assert resumed.summary_["error"][list(finished)].to_dict() == finished
    old_sweep(checkpoint="c")
    assert ["another release" in str(w.message) for w in recwarn] == [True] * (
        checkpoint.ARITHMETIC > 1
    )


@needs_the_core
@pytest.mark.filterwarnings("ignore:.*another release")
def test_an_old_commands_checkpoint_resumes(tmp_path, trained):
    (tmp_path / "m").mkdir()
    shutil.copy(SAVED / "v1-command.sqlite", "m/checkpoint.sqlite")
    words = "--target gloss --exclude cost,adhesion --missing=-999 --hidden 1-3 --restarts 6"
    words += " --max-iter 20 --backend cpp-baseline"
    run("sweep", SAVED / "paint.csv", *words.split(), "--out", "m")
    resumed, trained["runs"] = trained["runs"], 0
    run("sweep", SAVED / "paint.csv", *words.split(), "--out", "afresh")
    assert trained["runs"] - resumed == 7 * 6


@needs_the_core
@pytest.mark.filterwarnings("ignore:.*another release")
def test_a_blends_stored_runs_under_other_arithmetic_are_trained_again(trained):
    """Its jobs are numbered as it plans them, and that plan may have changed."""
    X, y = process(30)

    def sweep(precision, **params):
        net = mf.NetRegressor(random_state=0, precision=precision, n_jobs=1)
        return mf.NetSweep(net, {"max_iter": [20]}, cv=2, **params).fit(X, y, groups=range(30))

    trained["limit"] = 8
    with pytest.raises(KeyboardInterrupt):
        sweep("double", checkpoint="c")
    trained["limit"] = np.inf
    pd.testing.assert_frame_equal(sweep("auto", checkpoint="c").runs_, sweep("auto").runs_)


@needs_the_core
@pytest.mark.filterwarnings("ignore:.*another release")
def test_an_old_checkpoint_keeps_its_split_where_runs_are_now_found(tmp_path):
    table = pd.read_csv(SAVED / "mixes.csv")
    finished = stored_errors(shutil.copy(SAVED / "v1-mixes-python.sqlite", "c"))
    sweep = old_sweep(table, checkpoint="c")
    assert sweep.summary_["error"][list(finished)].to_dict() == finished
    assert "whole runs" in sweep.best_estimator_.oof_split_

    (tmp_path / "m").mkdir()
    finished = stored_errors(shutil.copy(SAVED / "v1-mixes-command.sqlite", "m/checkpoint.sqlite"))
    options = {"estimator": sweep.set_params(checkpoint=None), "split": (60, 20, 20), "out": "m"}
    sweep.set_params(param_grid={"hidden_layer_sizes": [(1,), (2,), (3,)]})
    analysis = mf.analyze(SAVED / "mixes.csv", "strength", **options)
    assert analysis.estimator.estimator_.summary_["error"][list(finished)].to_dict() == finished
    assert "begun by an earlier release" in analysis.split
