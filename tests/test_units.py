"""No score flatters: rows that belong together are never split, whoever asks."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone

import manyfit as mf
from manyfit.data.units import independent
from manyfit.model.metrics import chance_of_gain, rmse_range
from support import SAVED, lm, plant, process, rmse

CASES = SAVED.parent / "cases"


def default(**params):
    return mf.NetRegressor(random_state=0, **params)


def wandering(rng, *shape, memory=0.98):
    return lfilter([1], [1, -memory], rng.normal(size=shape), axis=0)


def null(kind, seed=0):
    """Noise that a network can memorise. Returns X, y, and each row's unit."""
    rng, unit = np.random.default_rng(seed), np.arange(64) // 4
    X, y = rng.normal(size=(16, 3))[unit], rng.normal(size=16)[unit] + rng.normal(0, 0.1, 64)
    if kind == "time":
        return wandering(rng, 64, 3), wandering(rng, 64), None
    if kind == "near":
        X = X + rng.normal(0, 0.02, X.shape)
    if kind == "runs":
        X = np.c_[X, rng.random(64)]
    if kind == "logged runs":
        X = np.c_[X, rng.random((64, 2))]
    order = rng.permutation(64)
    return X[order], y[order], unit[order]


KINDS = ["settings", "near", "runs", "logged runs", "time"]


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_judged_on_new_units_by_every_tool(kind):
    X, y, unit = null(kind)
    for model in (default(), lm((8,)), mf.NetSweep(lm(), {"hidden_layer_sizes": [4, 8]})):
        found = model.fit(X, y).model_
        assert found.held_out_scores["r2"] < 0.3
        if unit is not None:
            fold = found.rows.as_listed(found.calibration.folds.held.argmax(axis=0), -1)
            assert pd.Series(fold).groupby(unit).nunique().max() == 1
    assert ("time" in found.split) == (kind == "time")
    assert mf.compare(X, y, random_state=0).summary["q2"].max() < 0.25
    analysis = mf.analyze(pd.DataFrame(X).add_prefix("x").assign(y=y), "y")
    assert analysis.scores["grade"].item() == "do not use"


@pytest.mark.parametrize("kind", ["near", "runs", "time"])
def test_what_the_user_states_wins(kind):
    X, y, _ = null(kind)
    assert default().fit(X, y, groups=np.arange(64)).oof_r2_ > 0.4
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    assert mf.analyze(table, "y", independent=True).scores["r2"].item() > 0.4
    assert "time" in default(ordered=True).fit(X, y).oof_split_
    assert "time" not in default(ordered=False).fit(X, y).oof_split_


def designs():
    rng = np.random.default_rng(0)
    yield np.array(list(itertools.product([-1.0, 0, 1], repeat=4)))
    cube = np.array(list(itertools.product([-1.0, 1], repeat=4)))
    yield np.r_[cube, 2 * np.eye(4), -2 * np.eye(4), np.zeros((2, 4))]
    X = rng.normal(size=(100, 4)) + rng.normal(size=(100, 1))
    yield X[np.argsort(X[:, 0])]
    yield np.array(list(itertools.product([-1.0, 1], [-1, 1], np.linspace(-1, 1, 6))))
    yield np.c_[np.eye(3).repeat(20, axis=0), np.sort(rng.random((3, 20))).ravel()]
    yield np.c_[rng.lognormal(size=100), rng.integers(0, 2, (100, 3))]


@pytest.mark.parametrize("X", list(designs()))
def test_a_design_or_a_sorted_table_has_independent_rows(X):
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(0, 0.3, len(X))
    for order in (np.arange(len(X)), np.argsort(y)):
        assert lm().fit(X[order], y[order]).oof_split_ == "5 folds of random rows"


def test_a_sorted_curve_is_no_time_series():
    x = np.linspace(0, 10, 60)
    y = np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.1, 60)
    assert rmse(np.sin(2 * x), default().fit(x[:, None], y).predict(x[:, None])) < 0.1


@pytest.mark.parametrize(
    ("size", "held", "jitter"), [(5, 1, 0), (3, 1, 0), (6, 3, 0.003), (5, 2, 0.01)]
)
def test_runs_that_follow_each_other_are_found(size, held, jitter):
    rng, run = np.random.default_rng(0), np.arange(10 * size) // size
    conditions = rng.random((10, held))[run] + jitter * rng.normal(size=(len(run), held))
    within = rng.normal(size=(len(run), 2)) if held == 3 else np.arange(len(run)) % size
    y = rng.normal(size=10)[run] + rng.normal(0, 0.1, len(run))
    assert default().fit(np.c_[conditions, within], y).oof_r2_ < 0.3


def test_a_clear_effect_needs_few_settings():
    table = pd.DataFrame(list(itertools.product([-1, 1], repeat=2)) * 5, columns=["a", "b"])
    table["y"] = 5 * table["a"] + 3 * table["b"] + np.random.default_rng(0).normal(0, 0.5, 20)
    assert mf.analyze(table, "y").scores["grade"].item() == "useful"


def test_under_a_trend_the_estimator_is_no_surer_than_the_command():
    table = plant().assign(y=lambda t: t["y"] + 2 * np.linspace(0, 1, 80) ** 3)
    command = mf.analyze(table, "y").scores["rmse"].item()
    assert default().fit(table.drop(columns="y"), table["y"]).oof_rmse_ > 0.9 * command


@pytest.mark.parametrize("measured", [slice(40), slice(67, 80)])
def test_a_target_that_is_measured_for_a_while_stops_no_other(measured):
    table = plant().assign(z=lambda t: t["feed"][measured] ** 2)
    assert mf.analyze(table, "y,z", ordered=True).scores.loc["y", "grade"] == "useful"


def test_drift_in_the_errors_alone_is_found():
    X, y = process(150)
    y = y + wandering(np.random.default_rng(0), 150, memory=0.9) / 10
    assert "share their errors" in default().fit(X, y).oof_split_


def test_compare_follows_an_ordered_model():
    X, y = process()
    assert mf.compare(X, y, {"mine": lm(ordered=True), "SVR": None}).split == "stretches of time"


def test_a_repeated_id_is_the_group():
    table = pd.read_csv(CASES / "coils.csv")
    numbered = table.assign(coil_id=table["coil_id"].str[1:].astype(int))
    for each in (table, numbered, table.rename(columns={"coil_id": "coil"})):
        analysis = mf.analyze(each, "y", estimator=lm())
        assert (analysis.inputs, analysis.judgements[0].independent) == (list("abcd"), "20 runs")
        assert analysis.scores["grade"].item() == "do not use"
    diameters = plant().assign(pipe_ID=np.resize([15, 20, 25, 32, 40, 50], 80))
    assert "pipe_ID" in mf.analyze(diameters, "y", estimator=lm()).inputs


@pytest.mark.parametrize(("units", "size"), [(5, 8), (7, 5)])
def test_a_few_units_of_noise_are_not_useful(units, size):
    grades = []
    for seed in range(20):
        rng, unit = np.random.default_rng(seed), np.arange(units * size) // size
        table = pd.DataFrame(rng.normal(size=(units, 3))[unit], columns=["a", "b", "y"])
        table["y"] += rng.normal(0, 0.1, len(unit))
        table = table.assign(batch=unit, t=rng.random(len(unit))) if units == 5 else table
        grades.append(mf.analyze(table, "y").scores["grade"].item())
    assert grades.count("do not use") >= 18
    assert "useful" not in grades


def test_residuals_by_run_follow_the_file():
    X, y, unit = null("settings")
    held = mf.analyze(pd.DataFrame(X).assign(y=y), "y", estimator=lm()).judgements[0].held_out
    assert held["run"].tolist() == (pd.factorize(unit)[0] + 1).tolist()


@pytest.mark.parametrize(("delay", "rows"), [(None, 60), (1, 72)])
def test_lags_stay_within_runs_that_are_named_once(delay, rows):
    analysis = mf.analyze(CASES / "batches_named_once.csv", "y", group="batch", lags=2, delay=delay)
    assert (analysis.facts()["rows_used"], analysis.judgements[0].independent) == (rows, "6 runs")


def test_lags_split_in_time_and_never_take_the_target():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["flow", "level"])
    model = mf.TableModel(lm(), lags=mf.Lags(2)).fit(table, table["level"]).estimator_
    assert model.oof_r2_ < 0.1
    assert "time" in model.oof_split_


def test_the_range_and_the_luck_are_the_textbooks():
    errors, rival = np.random.default_rng(0).uniform(-1, 1, (2, 12)) * [[1], [2]]
    expected = np.sqrt(np.sum(errors**2) / stats.chi2.ppf([0.95, 0.05], 12))
    np.testing.assert_allclose(rmse_range(errors, np.arange(12)), expected)
    test = stats.ttest_rel(rival**2, errors**2, alternative="greater")
    chance = min(test.pvalue, 5 * stats.f.cdf(np.sum(errors**2) / np.sum(rival**2), 11, 11))
    for copies in (1, 5):  # More rows of the same units are no more evidence.
        given = (np.repeat(each, copies) for each in (errors, rival, np.arange(12)))
        assert chance_of_gain(*given) == pytest.approx(chance)
    series = wandering(np.random.default_rng(0), 20_000, memory=0.8)
    assert independent(series, None, True).max() == pytest.approx(20_000 / 9, rel=0.1)


def test_a_score_from_few_test_rows_has_a_wide_range():
    X, y = process(1046, noise=0.1)
    table, inside = pd.DataFrame(X[:46]).assign(y=y[:46]), []
    for seed in range(10):
        sweep = mf.NetSweep(lm(combine="best"), {"hidden_layer_sizes": [2, 4]})
        found = mf.analyze(table, "y", estimator=sweep, split=(70, 15, 15), seed=seed)
        low, high = found.judgements[0].rmse_range
        inside.append(low <= rmse(y[46:], found.model.predict(X[46:])) <= high)
        summary = found.estimator.estimator_.summary_
        assert (summary["test_rmse_high"] > 1.7 * summary["test_rmse"]).all()
    assert sum(inside) >= 9


def test_weights_do_not_flatter():
    X, y = process(2200, noise=0)
    rng = np.random.default_rng(0)
    scale = rng.choice([0.05, 0.3], len(y))
    y = y + scale * rng.normal(size=len(y))
    model = default().fit(X[:200], y[:200], scale[:200] ** -2)
    assert model.oof_rmse_ == pytest.approx(rmse(y[200:], model.predict(X[200:])), rel=0.15)
    low, high = model.predict_interval(X[200:])
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.85


@pytest.mark.parametrize("solver", ["lm", "adam"])
def test_a_warm_start_does_not_flatter(solver):
    X, y = process(1060, noise=0.2)
    start = lm((7,), early_stopping=False, combine="best").fit(X[:60], y[:60]).networks_[0]
    warm, X, y, new = (
        mf.NetRegressor(solver=solver, init=start, random_state=0),
        X[:60],
        y[:60],
        (X[60:], y[60:]),
    )
    true = rmse(new[1], warm.fit(X, y).predict(new[0]))
    sweep = mf.NetSweep(warm, {"alpha": [0]}).fit(X, y)
    claims = [
        warm.oof_rmse_,
        sweep.summary_["held_out_rmse"].item(),
        mf.hold_out(warm, X, y, np.arange(60) % 5)["rmse"].mean(),
        mf.compare(X, y, {"warm": warm, "SVR": None}, random_state=0).summary.loc[
            ("y", "warm"), "rmse"
        ],
    ]
    assert min(claims) > 0.8 * true > 2 * rmse(y, start.predict(X))
    assert sweep.replay(1).runs_["train_mse"].item() == sweep.runs_["train_mse"][1]


ESTIMATORS = {
    "default": default(),
    "lm": lm(),
    "best": lm(combine="best"),
    "adam": lm(solver="adam"),
    "sweep": mf.NetSweep(lm(), {"hidden_layer_sizes": [1, 3]}),
    "cascade": mf.Cascade(0, lm()),
    "table": mf.TableModel(lm()),
    "pcr": mf.PCR(),
    "svr": mf.TunedSVR(),
}


def table_of(kind, seed):
    X = process(48, seed=seed)[0] if kind == "rows" else null(kind, seed)[0]
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + np.random.default_rng(seed).normal(0, 0.1, len(X))
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="y")


def results(fitted, X):
    """All that a user can learn from a fitted model."""
    model = fitted.model_
    best = mf.optimize(model, stay_in_data=False, tolerance=0)
    found = [model.predict_table(X).iloc[:, :4], mf.importance(model)["importance"], best.settings]
    found += [mf.effect_curves(model).curves["prediction"], mf.surface(model, 0, 1).predicted["y"]]
    if getattr(fitted, "combine", "") == "best":
        found.append(mf.prune(model).network.weights)
    return np.concatenate([np.ravel(each).astype(float) for each in found])


@pytest.mark.parametrize(("kind", "seed"), [("rows", 0), ("settings", 1), ("runs", 2)])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_shuffling_the_rows_changes_nothing(name, kind, seed):
    X, y = table_of(kind, seed)
    order = np.random.default_rng(seed).permutation(len(y))
    one, other = (clone(ESTIMATORS[name]).fit(X.iloc[at], y.iloc[at]) for at in (X.index, order))
    np.testing.assert_allclose(results(one, X), results(other, X), atol=1e-8)


@pytest.mark.parametrize(("kind", "seed"), [("rows", 0), ("near", 1), ("runs", 2)])
def test_shuffling_the_rows_changes_no_study(kind, seed):
    def studies(X, y):
        comparison = mf.compare(X, y, {"SVR": None}, random_state=0).summary.drop(columns="seconds")
        analysis = mf.analyze(X.assign(y=y), "y").scores.select_dtypes("number")
        levels = mf.hold_out(lm(), X, y, X["x0"] > 0, [True]).select_dtypes("number")
        growth = mf.grow(lm(), X, y, goal=0, max_units=2).steps.select_dtypes("number")
        return comparison, analysis, levels, growth, mf.partial_correlations(X)

    X, y = table_of(kind, seed)
    order = np.random.default_rng(seed).permutation(len(y))
    for one, other in zip(studies(X, y), studies(X.iloc[order], y.iloc[order]), strict=True):
        pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize(("kind", "seed"), [("rows", 0), ("near", 1), ("time", 2)])
@pytest.mark.parametrize("name", list(ESTIMATORS)[:-2])
def test_test_rows_change_no_model_and_no_choice(name, kind, seed):
    X, y = table_of(kind, seed)
    subset = mf.split_rows(len(y), (0.8, 0.2), random_state=seed)
    other_X, other_y = (
        X.mask(np.c_[subset == "test"].repeat(X.shape[1], 1), 7.0),
        y.mask(subset == "test", 1e4),
    )
    one, other = (
        clone(ESTIMATORS[name]).fit(*d, subset=subset) for d in ((X, y), (other_X, other_y))
    )
    np.testing.assert_array_equal(results(one, X), results(other, X))


def test_test_rows_change_no_comparison_or_growth():
    X, y = table_of("rows", 0)
    subset = mf.split_rows(len(y), (0.7, 0.3), random_state=0)

    def studies(y):
        scores = mf.compare(X, y, splits=[subset], random_state=0).scores
        growth = mf.grow(lm(), X, y, goal=0.3, subset=subset).steps["rmse"]
        return np.r_[scores.xs("train", level="subset")["rmse"], growth]

    np.testing.assert_array_equal(
        studies(y), studies(y.mask(subset == "test", y.index.to_series()))
    )
