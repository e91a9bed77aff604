"""A Model is one frozen value, whatever made it and whatever asks it."""

import copy
import dataclasses
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import manyfit as mf
from manyfit.engine import scheduler
from models import KINDS, NEW, fitted
from support import lm, plant, process, rmse, run

pytestmark = pytest.mark.usefixtures("scratch")

TABLE = plant()
X, Y = TABLE.drop(columns="y"), TABLE["y"]
ESTIMATORS = {
    "blend": mf.NetRegressor(random_state=0),
    "best": lm(combine="best"),
    "sweep": mf.NetSweep(lm(), {"hidden_layer_sizes": [2, 3]}),
    "table": mf.TableModel(lm()),
    "cascade": mf.Cascade("air", lm(), random_state=0),
    "pcr": mf.PCR(),
    "svr": mf.TunedSVR(),
}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return ESTIMATORS[request.param].fit(X, Y)


def test_the_model_answers_as_its_estimator_does(estimator):
    estimator.model_.save("m.json")
    shuffled = X.iloc[:, ::-1].rename(columns=str.upper).assign(remark="text")
    for model in (
        estimator.model_,
        mf.load("m.json"),
        pickle.loads(pickle.dumps(estimator.model_)),
    ):
        assert type(model) is mf.Model
        np.testing.assert_array_equal(model.predict(shuffled), estimator.predict(X))
        pd.testing.assert_frame_equal(model.predict_table(shuffled), estimator.predict_table(X))


def test_gradients_match_finite_differences(estimator):
    model = estimator.model_
    x = model.schema.encode(X[:9])
    expected = [
        (model.predict(x + h) - model.predict(x - h)) / 2e-6 for h in 1e-6 * np.eye(x.shape[1])
    ]
    np.testing.assert_allclose(model.input_gradient(x)[:, 0], np.transpose(expected), atol=2e-6)


def test_every_study_tool_takes_the_model(estimator):
    for tool in (
        mf.importance,
        lambda m: mf.effect_curves(m).curves,
        lambda m: mf.optimize(m).predicted,
    ):
        pd.testing.assert_frame_equal(tool(estimator.model_), tool(estimator))
    found = mf.surface(estimator.model_, "feed", "heat", points=3)
    corner = pd.DataFrame([found.base.to_dict() | {"feed": found.x[0], "heat": found.y[2]}])
    assert found.predicted["y"][2, 0] == pytest.approx(estimator.model_.predict(corner)[0])


def test_a_model_cannot_be_changed():
    net = lm().fit(X, Y)
    before = (model := net.model_).predict(X)
    for each in (model, copy.deepcopy(model)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.schema = None
        with pytest.raises(TypeError):
            each.verdicts["y"] = "Useful"
        for array in (each.ensemble.stacks[0].weights, each.rows.x, each.calibration.mean):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    net.fit(X, -Y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_the_users_arrays_are_neither_frozen_nor_kept():
    x, y = process()
    models = [
        each.fit(x, y).model_ for each in (lm(ordered=True), mf.PCR(ordered=True), mf.TunedSVR())
    ]
    x[:], y[:] = 9, 9
    assert all(model.rows.x.max() <= 1 and model.rows.y.max() < 9 for model in models)


def test_a_model_needs_no_scikit_learn():
    TABLE.assign(kind=["a", "b"] * 40).to_csv("data.csv", index=False)
    run("fit", "data.csv", "--target", "y", "--out", "m")
    mf.load_model("m").save("bare.json")
    code = """import sys; sys.modules["sklearn"] = None
import manyfit as mf
from manyfit.cli import main
for model in (mf.load_model("m"), mf.load("bare.json")):
    print(model.predict_table(mf.read_table("data.csv")).loc[0, "y high"])
    for suffix in ("c", "py", "m", "txt", "xlsx"):
        mf.export(model, "out." + suffix)
for words in ("predict m data.csv", "optimize m --maximize y", "export m a.c", "info data.csv"):
    main(words.split(), standalone_mode=False)"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert printed[:2] == [str(mf.load("m").predict_interval(mf.read_table("data.csv"))[1][0])] * 2


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_showing_trains_nothing_and_keeps_text_as_text(kind, trained):
    mf.save(fitted(kind), "m.json")
    fresh = copy.deepcopy(fitted(kind))
    if kind in ("logistic", "sweep"):
        fresh.fit(NEW, NEW.iloc[:, 0].rename("<b>yield</b>"))
    trained["limit"] = 0
    for each in (fresh, mf.load("m.json")):
        assert type(each).__name__ in each._repr_mimebundle_()["text/html"]
        assert type(each).__name__ in make_pipeline(each)._repr_html_()
        assert "=1+1" in each.model_._repr_html_()
        assert "<b>yield" not in each.model_._repr_html_()


def test_a_model_with_nothing_held_out_is_saved_without_intervals():
    net = mf.NetRegressor((3,), random_state=0).fit(X, Y, groups=np.zeros(80))
    mf.save(net, "m.json")
    for model in (net, mf.load("m.json")):
        np.testing.assert_array_equal(model.predict(X), net.predict(X))
        assert model.predict_table(X)["y low"].isna().all()
        assert mf.optimize(model).predicted.loc["y", "prediction"] > Y.median()
        with pytest.raises(ValueError, match=r"no intervals.*only one group"):
            model.predict_interval(X)


@pytest.mark.parametrize("name", ["blend", "best", "sweep", "table", "cascade"])
def test_a_file_holds_the_training_rows_and_no_others(name, tmp_path):
    subset = mf.split_rows(80, random_state=0)
    mf.save(ESTIMATORS[name].fit(X, Y, subset=subset), "m.json")
    numbers = set(re.findall(r"-?\d\.\d+(?:e-\d+)?", (tmp_path / "m.json").read_text()))
    stored = TABLE.map(lambda value: repr(value) in numbers)
    assert stored[subset == "train"].all(axis=None)
    assert not stored[subset != "train"].any(axis=None)


@pytest.mark.parametrize(
    "tool", [mf.optimize, mf.effect_curves, mf.importance, mf.prune, lambda m: mf.surface(m, 0, 1)]
)
def test_a_tool_finds_the_model_or_says_what_it_needs(tool):
    net = lm(combine="best")
    for holder in (make_pipeline("passthrough", net), GridSearchCV(net, {"alpha": [0]}, cv=2)):
        assert type(tool(holder.fit(X, Y))) is type(tool(net))
    with pytest.raises(ValueError, match="Fit the NetRegressor alone"):
        tool(make_pipeline(StandardScaler(), net).fit(X, Y))
    with pytest.raises(ValueError, match="not KNeighborsRegressor"):
        tool(KNeighborsRegressor().fit(X, Y))
    with pytest.raises(ValueError, match=r"training rows|imported"):
        tool(net.networks_[0])
    with pytest.raises(NotFittedError):
        tool(lm())


def test_a_pruning_is_a_whole_model():
    x, y = process(2100, noise=0.1)
    pruned = mf.prune(lm((6,), combine="best").fit(x[:100], y[:100]).model_)
    pruned.model.save("m.json")
    model = mf.load("m.json")
    np.testing.assert_allclose(model.predict(x), pruned.network.predict(x), atol=1e-12)
    pd.testing.assert_frame_equal(mf.optimize(pruned).predicted, mf.optimize(model).predicted)
    low, high = model.predict_interval(x[100:])
    assert 0.85 < np.mean((low <= y[100:]) & (y[100:] <= high)) < 0.99


def test_a_saved_baseline_works_in_the_commands():
    TABLE.to_csv("data.csv", index=False)
    for baseline in (mf.TunedSVR(), mf.PCR()):
        mf.save(baseline.fit(X, Y), "m.json")
        run("predict", "m.json", "data.csv", "--out", "p.csv", "--force")
        np.testing.assert_allclose(pd.read_csv("p.csv")["y predicted"], baseline.predict(X))
    run("export", "m.json", "line.py")
    with open("line.py") as file:
        exec(file.read(), names := {})
    np.testing.assert_allclose(names["predict"](X), X @ baseline.coef_ + baseline.intercept_)


@pytest.mark.parametrize("name", ["blend", "best", "sweep"])
def test_the_folds_are_kept(name):
    groups = np.arange(80) // 4
    model = ESTIMATORS[name].fit(X, Y, groups=groups).model_
    held = model.rows.as_listed(model.calibration.folds.held.T, False)
    assert (held.sum(axis=1) == 1).all()
    assert len(set(zip(groups, held.argmax(axis=1), strict=True))) == 20
    predicted = model.rows.as_listed(model.calibration.mean, np.nan)[:, 0]
    assert model.held_out_scores["rmse"] == pytest.approx([rmse(Y, predicted)])


def test_the_blend_reports_the_limit_that_it_used():
    net = mf.NetRegressor(max_iter=5000, tol=0, random_state=0).fit(X, Y)
    assert net.resolved_params_["max_iter"] == net.runs_["epochs"].max() == 70


def test_the_schedulers_guess_at_speed_changes_no_model(monkeypatch):
    expected = mf.NetRegressor(random_state=0).fit(X, Y).networks_
    monkeypatch.setattr(scheduler, "_PRODUCTS_PER_SECOND", 1e8)
    assert mf.NetRegressor(random_state=0).fit(X, Y).networks_ == expected


def test_importance_is_not_fooled_by_a_sorted_design():
    """Every second row would have one level of `switch`, at which `dose` does nothing."""
    design = pd.DataFrame({"dose": np.linspace(-1, 1, 400).repeat(2), "switch": [0.0, 1.0] * 400})
    net = lm((4,), max_iter=200).fit(design, design["dose"] * design["switch"])
    expected = design["dose"].std() / np.sqrt(2)
    assert mf.importance(net).loc[("y", "dose"), "importance"] == pytest.approx(expected, rel=0.1)


def test_a_file_keeps_settings_that_were_changed_after_the_fit():
    mf.save(lm(n_jobs=2).fit(X, Y).set_params(n_jobs=1), "m.json")
    assert mf.load("m.json").n_jobs == 1
