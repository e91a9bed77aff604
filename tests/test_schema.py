"""Python and the commands have one idea of what a column is."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import manyfit as mf
from manyfit.data.streams import sample_rows
from support import SAVED, lm, plant, process, refusal, run

pytestmark = pytest.mark.usefixtures("scratch")


def test_the_schema_describes_the_training_rows():
    table = pd.read_csv(SAVED / "paint.csv").assign(baffle=[0.5, 2] * 20)
    inputs = ["resin", "catalyst", "solvent", "filler", "baffle", "cure_temp", "cost"]
    schema = mf.TableModel(lm(), inputs, missing=[-999]).fit(table, table["gloss"]).model_.schema
    columns = {column.name: column for column in schema.inputs}
    assert [columns[n].kind for n in ("resin", "catalyst", "baffle", "cost")] == [
        "whole",
        "levels",
        "two-valued",
        "real",
    ]
    heat = table["cure_temp"].drop(3)
    assert columns["cure_temp"][3:6] == (heat.min(), heat.max(), heat.median())
    assert schema.feature_names[-3:] == ["catalyst=amine", "catalyst=tin", "catalyst=zinc"]
    assert list(map(str, schema.relations)) == ["resin + solvent + filler = 100"]


@given(seed=st.integers(0, 999), rows=st.integers(3, 30), tied=st.booleans())
def test_a_relation_holds_beyond_the_rows_that_showed_it(seed, rows, tied):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, 5)) * 10.0 ** rng.integers(-3, 4, 5)
    if tied:
        x[:, 1], x[:, 4] = (
            32 + 1.8 * x[:, 0],
            2 * x[:, 2] - 3 * x[:, 3] * x[:, 2].std() / x[:, 3].std(),
        )
    relations = lm((), max_iter=0).fit(x[:rows], x[:rows, 0]).model_.schema.relations
    assert len(relations) == 2 * (tied and rows > 6)
    for names, factors, total in relations:
        terms = x[:, [int(name[1]) for name in names]] * factors
        np.testing.assert_allclose(terms.sum(axis=1), total, atol=1e-6 * np.abs(terms).max())


@pytest.mark.parametrize("code", ["-999", "-99.5", "offline", "Bad"])
def test_a_missing_code_is_a_gap_in_python_as_in_the_command(code):
    table = plant().astype({"heat": object})
    table.loc[[2, 7], "heat"] = code
    table.to_csv("data.csv", index=False)
    run("fit", "data.csv", "--target", "y", f"--missing={code}", "--out", "m")
    expected = pd.read_csv(io.StringIO(run("predict", "m", "data.csv")))
    found = mf.load("m").predict_table(pd.read_csv("data.csv"))
    np.testing.assert_allclose(found["y predicted"], expected["y predicted"], rtol=1e-9)
    assert found.index[found["note"] != ""].tolist() == [2, 7]

    coded, blank = pd.read_csv("data.csv"), plant()
    blank.loc[[2, 7], "heat"] = np.nan
    fits = [mf.TableModel(lm(), missing=[code]).fit(each, each["y"]) for each in (coded, blank)]
    np.testing.assert_allclose(fits[0].predict(coded), fits[1].predict(blank), atol=1e-6)


def test_a_missing_code_in_the_target_does_not_train_or_score():
    table = plant()
    table.loc[5, "y"] = -999
    model = mf.TableModel(lm(), missing=-999).fit(table, table["y"])
    assert np.flatnonzero(~model.used_).tolist() == [5]
    assert model.score(table, table["y"]) == pytest.approx(
        r2_score(table["y"].drop(5), model.predict(table.drop(5)))
    )


def with_unit(name, unit):
    header, *rows = plant().to_csv(index=False).splitlines()
    with open(name, "w", encoding="utf-8") as file:
        file.write("\n".join([header, f"[kg/h],[{unit}],,", *rows]))
    return mf.read_table(name)


@pytest.mark.parametrize(
    ("trained", "given", "same"),
    [
        *(("degC", "degF", False), ("mPa", "MPa", False), ("MW", "mW", False), ("mM", "mm", False)),
        *(
            ("°C", "deg C", True),
            ("rpm", "RPM", True),
            ("ml/min", "mL/Min", True),
            ("m³", "m3", True),
        ),
    ],
)
def test_another_unit_is_refused_everywhere(trained, given, same):
    table, new = with_unit("data.csv", trained), with_unit("new.csv", given)
    run("sweep", "data.csv", "--target", "y", "--hidden", 1, "--restarts", 2, "--out", "m")
    net = lm().fit(table.drop(columns="y"), table["y"])
    calls = (
        mf.load("m").predict_table,
        mf.load("m").predict,
        net.model_.predict,
        net.predict,
        net.outside_data,
    )
    message = f"'heat' is in {given}, but the model was trained in {trained}"
    for call in calls:
        if same:
            assert len(call(new.drop(columns="y"))) == 80
        else:
            with pytest.raises(ValueError, match=message):
                call(new.drop(columns="y"))
    assert (
        ("y predicted" in run("predict", "m", "new.csv"))
        if same
        else (message in refusal("predict", "m", "new.csv"))
    )


def test_names_that_differ_in_case_alone_are_not_confused():
    table = plant().set_axis(["T", "t", "p (MPa)", "y"], axis=1)
    model = mf.TableModel(lm()).fit(table, table["y"])
    with pytest.raises(ValueError, match="'T' fits two"):
        model.predict(table.drop(columns="t"))
    with pytest.raises(ValueError, match="is in mPa"):
        model.predict(table.rename(columns={"p (MPa)": "p (mPa)"}))


def test_a_lagged_model_scores_the_rows_that_have_their_past():
    table = plant()
    model = mf.TableModel(lm(ordered=True), lags=mf.Lags(2)).fit(table, table["y"])
    assert "y" not in model.model_.schema.sources
    assert model.score(table, table["y"]) == pytest.approx(
        r2_score(table["y"][2:], model.predict(table)[2:])
    )
    assert np.isfinite(cross_val_score(model, table, table["y"], cv=2)).all()
    backwards = table.assign(date=pd.date_range("2024", periods=80))[::-1]
    np.testing.assert_array_equal(model.predict(backwards)[::-1], model.predict(table))
    with pytest.raises(ValueError, match="has lags"):
        mf.optimize(model)


def test_a_run_that_is_named_once_is_one_run_for_lags_too():
    table = plant().assign(batch=[f"b{k}" if k % 20 == 0 else None for k in range(80)])
    analysis = mf.analyze(table, "y", group="batch", lags=2, delay=1, estimator=lm())
    assert np.flatnonzero(~analysis.estimator.used_).tolist() == [0, 1, 20, 21, 40, 41, 60, 61]


def test_a_table_model_takes_any_table():
    table = plant().assign(kind=["a", "b"] * 40)
    expected = mf.TableModel(lm()).fit(table, table["y"]).predict(table)
    numbered = table.set_axis([10, 11, 12, 0, 1], axis=1)
    polars = pl.DataFrame(table.to_dict("list"))
    nullable = table.convert_dtypes().astype({"kind": "category"}).set_axis(range(80, 0, -1))
    for each, target in (
        (numbered, 0),
        (polars, "y"),
        (nullable, "y"),
        (table.astype(object), "y"),
    ):
        np.testing.assert_array_equal(
            mf.TableModel(lm()).fit(each, each[target]).predict(each), expected
        )
    verdicts = mf.analyze(table, "y", estimator=lm()).verdicts
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_array_equal(
            mf.TableModel(lm()).fit(table, table["y"]).predict(table), expected
        )
        assert mf.analyze(table, "y", estimator=lm()).verdicts == verdicts
        assert mf.PCR().fit(*process()).score(*process()) > 0.3


def test_a_table_model_takes_weights():
    table, weight = plant(), np.arange(80) % 3
    table.loc[weight == 0, "y"] = 1e3
    expected = lm().fit(table.drop(columns="y"), table["y"], sample_weight=weight).networks_
    assert (
        mf.TableModel(lm()).fit(table, table["y"], sample_weight=weight).estimator_.networks_
        == expected
    )


@pytest.mark.parametrize(("rows", "repeats"), [(20_000, 1), (20_000, 4), (50, 1)])
def test_an_id_column_is_refused_by_name(rows, repeats):
    table = plant(rows).assign(sample=[f"s{k // repeats}" for k in range(rows)])
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"'sample' is text with {rows // repeats:,} different"):
        mf.TableModel(lm()).fit(table, table["y"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_lags_name_their_output_for_a_pipeline():
    table = plant()
    lags = make_pipeline(mf.Lags(1, ["feed"], targets=["y"], delay=2)).set_output(
        transform="pandas"
    )
    names = ["feed", "heat", "air", "feed[t-1]", "y[t-2]"]
    assert (
        lags.fit_transform(table).columns.tolist() == lags.get_feature_names_out().tolist() == names
    )


def test_a_sparse_matrix_is_its_dense_one():
    table = plant().assign(kind=[f"k{k % 16}" for k in range(80)])
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["feed"]))
    x = encoder.fit_transform(table)
    assert sparse.issparse(x)
    expected = lm().fit(x.toarray(), table["y"]).predict(x.toarray())
    np.testing.assert_array_equal(
        make_pipeline(encoder, lm()).fit(table, table["y"]).predict(table), expected
    )


def test_an_unaligned_array_is_an_array(backend):
    x, y = process()
    odd = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    assert not odd.flags.aligned
    model = lm(backend=backend).fit(odd, y)
    np.testing.assert_array_equal(model.predict_interval(odd), model.predict_interval(x))


def test_a_masked_cell_is_a_gap():
    x, y = process(outputs=2)
    hidden = np.arange(120).reshape(60, 2) % 7 == 0
    masked, gaps = np.ma.array(np.where(hidden, -999, y), mask=hidden), np.where(hidden, np.nan, y)
    model = lm().fit(np.ma.array(x), masked)
    assert model.networks_ == lm().fit(x, gaps).networks_
    assert model.score(x, masked) == model.score(x, gaps)
    pd.testing.assert_frame_equal(mf.scores(y, masked), mf.scores(y, gaps))
    blind = np.ma.masked_less(x, -0.9)
    for call in (
        model.predict,
        model.model_.predict,
        model.networks_[0].predict,
        lambda X: lm().fit(X, y),
    ):
        with pytest.raises(ValueError, match="NaN"):
            call(blind)
    assert (model.predict_table(blind)["note"] != "").tolist() == blind.mask.any(axis=1).tolist()


@given(rows=st.integers(1, 3000), most=st.integers(1, 600))
def test_a_sample_is_of_distinct_rows_in_order(rows, most):
    found = sample_rows(rows, most)
    assert found.tolist() == sorted(set(found) & set(range(rows)))
    assert len(found) == min(rows, most)


def with_catalyst(levels=("tin", "zinc", "iron")):
    table, which = plant(90), np.arange(90) % 3
    return table.assign(catalyst=np.take(levels, which), y=table["y"] + np.take([0, 2, -1], which))


@pytest.mark.parametrize("levels", [("1.1", "1.10", "1.2"), ("01", "02", "03")])
def test_levels_that_look_like_numbers_are_the_same_in_a_file(levels):
    (table := with_catalyst(levels)).to_csv("t.csv", index=False)
    model = mf.analyze(table, "y", text="catalyst", estimator=lm(), out="m").model
    read = mf.analyze("t.csv", "y", text="catalyst", estimator=lm()).model
    assert read.schema.inputs == model.schema.inputs
    found = pd.read_csv(io.StringIO(run("predict", "m", "t.csv")))["y predicted"]
    np.testing.assert_allclose(found, model.predict(table))
    as_numbers = model.predict(table.astype({"catalyst": float}))
    np.testing.assert_array_equal(as_numbers[2::3], model.predict(table)[2::3])


def test_a_level_moves_in_place_of_another():
    table = with_catalyst()
    model = mf.TableModel(lm(())).fit(table, table["y"])
    effects = mf.effect_curves(model, {"catalyst": "iron"}, inputs=["catalyst"])
    row = effects.base[["feed", "heat", "air"]].to_frame().T
    for level, end in effects.curves.groupby("input")["prediction"].last().items():
        assert end == pytest.approx(model.predict(row.assign(catalyst=level[9:]))[0])
    zinc = mf.importance(model).loc[("y", "catalyst=zinc"), "importance"]
    assert zinc == pytest.approx(2.5 * np.sqrt(2) / 3, rel=0.1)
    assert mf.optimize(model, bounds={"catalyst=zinc": (0, 0)}).settings["catalyst"] == "tin"


def test_a_mark_among_numbers_is_a_gap():
    table = plant().round(1).astype({"feed": object})
    table.loc[3, "feed"] = "n.a."
    assert not mf.TableModel(lm()).fit(table, table["y"]).model_.schema.levels


def test_a_made_up_name_for_the_target_costs_no_input():
    X, y = process()
    assert mf.TableModel(lm()).fit(pd.DataFrame(X), pd.DataFrame(y)).inputs_ == ["0", "1", "2"]
    table = pd.DataFrame(X, columns=["x", "y", "z"])
    assert mf.TableModel(lm()).fit(table, pd.Series(y)).inputs_ == ["x", "y", "z"]
    assert mf.TableModel(lm()).fit(table, pd.Series(X[:, 1])).inputs_ == ["x", "z"]


@pytest.mark.parametrize("estimator", [lm(), mf.TableModel(lm())])
def test_named_targets_go_by_name(estimator):
    X, Y = plant().iloc[:, :2], plant().iloc[:, 2:]
    estimator.fit(X, Y)
    assert estimator.score(X, Y.iloc[:, ::-1]) == estimator.score(X, Y)
    drawn = mf.plots.PredictionDisplay.from_estimator(estimator, X, Y["y"], ax=Figure().subplots())
    np.testing.assert_array_equal(drawn.predicted, estimator.predict(X)[:, 1])


def test_an_index_of_times_is_a_clock_and_a_number_names_a_group():
    table = plant().set_axis(pd.date_range("2024", periods=80, freq="h"))
    model = mf.analyze(table, "y", lags=1, estimator=lm()).model
    np.testing.assert_array_equal(model.predict(table[::-1])[::-1], model.predict(table))
    numbered = pd.DataFrame(np.c_[np.arange(80) // 10, plant()])
    assert mf.analyze(numbered, 4, group=0, estimator=lm()).inputs == ["1", "2", "3"]


@pytest.mark.parametrize("name", ["p_{}", "p({})", "p, {} inlet"])
def test_milli_is_not_mega_in_any_name(name):
    table = plant().rename(columns={"feed": name.format("MPa")})
    model = mf.TableModel(lm()).fit(table, table["y"])
    model.model_.schema.sources.reverse()  # A copy: the model cannot be changed.
    np.testing.assert_array_equal(
        model.predict(table.rename(columns=str.upper)), model.predict(table)
    )
    with pytest.raises(ValueError, match="is in mPa"):
        model.predict(table.rename(columns={name.format("MPa"): name.format("mPa")}))
