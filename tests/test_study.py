import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.stats.outliers_influence import variance_inflation_factor

import manyfit as mf
from manyfit.model.neighbours import Neighbours
from support import COATING, lm, process, rmse

COATED = pd.read_csv(COATING, index_col="run")


def test_scores_match_scipy_and_scikit_learn():
    y, predicted = 5 + process(80, outputs=2)[1], 5 + process(80, outputs=2, noise=0.4)[1]
    y[3, 0] = np.nan
    subset = mf.split_rows(80, random_state=0)
    table = mf.scores(y, predicted, subset, n_weights=45, specification=(4.5, 5.5))
    for (label, output), row in table.iterrows():
        o = int(output[1])
        rows = (subset == label) & ~np.isnan(y[:, o])
        pair = y[rows, o], predicted[rows, o]
        line = stats.linregress(*pair)
        expected = {
            "rows": rows.sum(),
            "rmse": metrics.root_mean_squared_error(*pair),
            "mre": 100 * metrics.mean_absolute_percentage_error(*pair),
            "max_error": metrics.max_error(*pair),
            "r2": metrics.r2_score(*pair),
            "q2": metrics.r2_score(*pair) if label == "test" else np.nan,
            "slope": line.slope,
            "intercept": line.intercept,
            "r": line.rvalue,
            "within": np.mean(np.abs(pair[1] - 5) <= 0.5),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected, nan_ok=True)


def test_the_summary_carries_scores_spread_and_anova():
    X, y = process(159, 9)
    subset = mf.split_rows(159, (80, 40, 39), random_state=0)
    grid = {"hidden_layer_sizes": [4, 9, 2]}
    sweep = mf.NetSweep(lm(n_restarts=9), grid, specification=(0, 1)).fit(X, y, subset=subset)
    summary = sweep.summary_
    assert summary["df"].tolist()[:2] == [35, -20]
    expected = mf.scores(y, sweep.predict(X), subset, specification=(0, 1)).droplevel("output")
    for score in ("rmse", "mre", "slope", "intercept", "r", "max_error", "within", "q2"):
        assert summary.loc[sweep.best_index_, f"test_{score}"] == pytest.approx(
            expected.loc["test", score]
        )
    runs = np.sqrt(sweep.runs_["validation_mse"].to_numpy()).reshape(3, 9)
    np.testing.assert_allclose(summary["validation_run_rmse_sd"], runs.std(axis=1, ddof=1))
    assert summary.loc[0, ["anova_f", "anova_p"]].tolist() == pytest.approx(stats.f_oneway(*runs))


def widths(grid):
    return [part["hidden_layer_sizes"][0] for part in grid]


def test_grids_and_their_limits():
    from sklearn.model_selection import ParameterGrid

    names = ["logistic", "tanh", "relu"]
    assert len(ParameterGrid(mf.topology_grid(range(1, 11), range(1, 11), names))) == 300
    mixed = mf.topology_grid([2, 3], [1, 2], names, mix_widths=True, mix_activations=True)
    assert len(ParameterGrid(mixed)) == 2 * 3 + 4 * 9
    assert widths(mf.limit_weights(mf.topology_grid(range(1, 16)), 9, 80))[-1] == (7,)
    assert widths(mf.limit_weights(mf.topology_grid(range(1, 16)), 5, 54, share=0.5))[-1] == (3,)


def test_growth_stops_at_the_goal_or_the_limit():
    X, y = process(100)
    grown = mf.grow(lm(), X, y, goal=0.1)
    assert grown.reached
    assert (grown.steps["rmse"] > 0.1).tolist() == [True] * (len(grown.steps) - 1) + [False]
    assert grown.model.hidden_layer_sizes == (len(grown.steps),)
    limited = mf.grow(lm(), X, y, goal=0, share=0.25)
    assert not limited.reached
    assert limited.steps["n_weights"].tolist() == [6, 11, 16, 21]


@pytest.mark.parametrize("early_stopping", [False, True])
def test_pruning_finds_the_weights_that_matter(early_stopping):
    X, _ = process(600, 5)
    y = np.tanh(2 * X[:, 0]) + np.tanh(2 * X[:, 1]) + np.random.default_rng(0).normal(0, 0.02, 600)
    model = lm((4,), combine="best", early_stopping=early_stopping).fit(X[:300] + 7, y[:300])
    pruned = mf.prune(model)
    assert pruned.steps.loc[0, "n_weights"] == 29
    assert pruned.steps.loc[pruned.best_step, "n_weights"] <= 14
    assert np.abs(pruned.network.input_gradient(X + 7)[..., 2:]).max() < 0.01
    assert rmse(y[300:], pruned.network.predict(X[300:] + 7)) < 0.022


def test_hold_out_tells_interpolation_from_extrapolation():
    X = pd.DataFrame([(p, t) for p in (1, 2, 3) for t in range(6)], columns=["pressure", "time"])
    y = X["pressure"] ** 2 + X["time"]
    table = mf.hold_out(LinearRegression(), X, y, "pressure").droplevel("output")
    assert table["kind"].tolist() == ["extrapolation", "interpolation", "extrapolation"]
    assert table["beyond"].tolist() == ["pressure", "", "pressure"]
    assert table["rmse"].tolist() == pytest.approx([2, 1, 2])
    corner = (X["pressure"] == 3) & (X["time"] == 5)
    found = mf.hold_out(lm(), X, y, corner, [True]).iloc[0]
    assert (found["kind"], found["beyond"]) == ("extrapolation", "")


def test_partial_correlations_match_regression():
    found = mf.partial_correlations(COATED, of="coating_pct")
    fit = sm.OLS(COATED["coating_pct"], sm.add_constant(COATED.iloc[:, :-1])).fit()
    np.testing.assert_allclose(found["p"], fit.pvalues[1:])
    np.testing.assert_allclose(found["r"], (fit.tvalues / np.hypot(fit.tvalues, 23**0.5))[1:])
    with pytest.raises(ValueError, match=r"'time_min', 'hours'"):
        mf.partial_correlations(COATED.assign(hours=COATED["time_min"] / 60))


def test_extreme_rows():
    X, _ = process()
    X[7, 2], X[30, 0] = 9, -40
    assert mf.extreme_rows(X)["column"].to_dict() == {30: "x0", 7: "x2"}


def test_the_coating_table_standardises_to_its_published_values():
    scaled = lm().fit(COATED.iloc[:, :-1], COATED["coating_pct"]).model_.origin.parts[0].job
    rows = np.c_[scaled.scaled.x[:, :4], scaled.scaled.y][scaled.data.place[[0, 1, 7, 9]]]
    published = [
        [-1.55, -0.82, -1.74, 1.91, -1.28],
        [-1.55, -0.82, -1.30, 2.00, 1.18],
        [0.78, -0.82, 0.26, -0.77, -1.01],
        [-0.78, 0.43, 0.26, 0.30, -0.75],
    ]
    np.testing.assert_allclose(rows, published, atol=0.0075)


def test_least_squares_matches_nist_on_longley():
    data = sm.datasets.longley.load_pandas()
    fit = mf.least_squares(data.exog, data.endog)
    certified = [
        (-3482258.63459582, 890420.383607373),
        (15.0618722713733, 84.9149257747669),
        (-0.035819179292591, 0.0334910077722432),
        (-2.02022980381683, 0.488399681651699),
        (-1.03322686717359, 0.214274163161675),
        (-0.0511041056535807, 0.22607320006937),
        (1829.15146461355, 455.478499142212),
    ]
    np.testing.assert_allclose(fit.coefficients[["coefficient", "std_error"]], certified, rtol=1e-8)
    assert (fit.residual_sd, fit.r2) == pytest.approx((304.854073561965, 0.995479004577296), 1e-10)
    design = sm.add_constant(data.exog)
    peer = sm.OLS(data.endog, design).fit()
    assert (fit.f, fit.f_p) == pytest.approx((peer.fvalue, peer.f_pvalue))
    assert fit.durbin_watson == pytest.approx(sm.stats.durbin_watson(peer.resid))
    inflation = [variance_inflation_factor(design.to_numpy(), i) for i in range(1, 7)]
    np.testing.assert_allclose(fit.coefficients["vif"][1:], inflation, rtol=1e-7)
    assert fit.coefficients["share"].sum() == pytest.approx(1)


def test_pcr_with_every_component_is_least_squares():
    X, y = COATED.iloc[:, :-1], COATED["coating_pct"]
    expected = LinearRegression().fit(X, y).predict(X)
    np.testing.assert_allclose(mf.PCR(5).fit(X, y).predict(X), expected)


def test_the_tuned_svr_is_libsvms_with_the_chosen_settings():
    X, y = COATED.iloc[:, :-1], COATED["coating_pct"]
    model, z = mf.TunedSVR().fit(X, y), scale(X)
    expected = SVR(**model.best_params_).fit(z, scale(y)).predict(z) * y.std(ddof=0) + y.mean()
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-3)


def test_compare_uses_shared_splits():
    X, y = process(60, outputs=2)
    y[::7, 1] = np.nan
    found = mf.compare(X, y, {"extra": lm()}, splits=2, random_state=0)
    assert found.scores.groupby(["split", "subset", "output"])["rows"].nunique().eq(1).all()
    for output in ("y0", "y1"):
        errors = found.summary.loc[output, "rmse"]
        assert len(errors) == 8
        assert errors["linear network"] == pytest.approx(errors["least squares"], rel=1e-5)
        assert max(errors["manyfit"], errors["SVR"]) < errors["PCR"] < errors["mean"]
        assert found.least_squares[output].f_p < 1e-6
    assert (found.summary["rmse_sd"] > 0).all()


def plant(rows=150):
    """The outlet follows from two settings, and the quality from the outlet and the third."""
    X, _ = process(rows)
    table = pd.DataFrame(X, columns=["heat", "feed", "spray"])
    noise = np.random.default_rng(1).normal(0, 0.02, (2, rows))
    table.insert(2, "outlet", 2 * table["heat"] - table["feed"] + noise[0])
    return table, np.tanh(table["outlet"]) + table["spray"] ** 2 + noise[1]


def test_a_cascade_needs_only_what_can_be_set():
    X, y = plant(300)
    model = mf.Cascade("outlet", lm((5,)), direct=["spray"]).fit(X[:150], y[:150])
    assert model.drivers_ == ["heat", "feed"]
    settings = X[150:].drop(columns="outlet")
    assert model.score(settings, y[150:]) > 0.99
    np.testing.assert_array_equal(
        model.predict(X[150:].assign(outlet=np.nan)), model.predict(settings)
    )
    low, high = model.predict_interval(settings)
    assert 0.8 < np.mean((low < y[150:]) & (y[150:] < high)) < 0.99
    assert list(mf.optimize(model, "max").settings.index) == ["heat", "feed", "spray"]


def test_a_cascade_trains_its_second_stage_out_of_fold():
    """The first stage memorises noise that is the target itself. In-sample, that would pass on."""
    from sklearn.neighbors import KNeighborsRegressor

    X, y = process()[0], np.random.default_rng(3).normal(size=60)
    model = mf.Cascade(3, KNeighborsRegressor(1), drivers=[0, 1, 2], direct=[], random_state=0)
    assert model.fit(np.c_[X, y], y).score(X, y) < 0.2


def test_a_cascade_ignores_its_test_rows():
    X, y = plant()
    subset = mf.split_rows(150, (0.8, 0.2), random_state=0)
    model, new = mf.Cascade("outlet", LinearRegression(), random_state=0), X.copy()
    expected = model.fit(X, y, subset=subset).predict(new)
    X.loc[subset == "test", ["outlet", "spray"]] = 50
    np.testing.assert_array_equal(model.fit(X, y, subset=subset).predict(new), expected)


@parametrize_with_checks([mf.Cascade(0, lm(max_iter=10, n_restarts=2))])
def test_cascade_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hidden", [(1,), (3,), (3, 2)])
def test_importance_and_effects_rank_a_known_line(hidden):
    X = pd.DataFrame(process(200)[0] * [1, 100, 0.01], columns=["a", "b", "c"])
    y = X @ [1, -0.03, 200]
    model = lm(hidden, max_iter=1000, early_stopping=False).fit(X, y)
    expected = (X.std(ddof=0) * [1, -0.03, 200])[["b", "c", "a"]]
    found = mf.importance(model).loc["y"]
    pd.testing.assert_series_equal(
        found["importance"], expected.abs(), rtol=0.02, check_names=False
    )
    assert (found["sd"] < 0.05).all()
    effects = mf.effect_curves(model, {"a": 0})
    pd.testing.assert_series_equal(
        effects.ranking.loc["y", "steepest"], expected, rtol=0.05, check_names=False
    )
    assert len(effects.curves) == 3 * 20


def test_a_surface_is_the_prediction_on_a_grid():
    model = lm().fit(*process())
    found = mf.surface(model, 2, "x0", {"x1": 0.25}, points=7, extend=0.5)
    assert found.predicted["y"][5, 1] == model.predict([[found.y[5], 0.25, found.x[1]]])[0]
    assert found.outside[0].all()
    assert not found.outside[3, 3]


@pytest.mark.parametrize(("dimensions", "count"), [(3, 3000), (12, 3000), (12, 1)])
def test_the_nearest_points_are_scipys(dimensions, count):
    points, x = np.split(np.random.default_rng(0).normal(size=(count + 700, dimensions)), [count])
    distances, search = np.sort(cdist(x, points)), Neighbours(points)
    for rank in range(min(2, count)):
        np.testing.assert_allclose(search.nearest(x, rank + 1), distances[:, rank])
    edge = np.median(distances[:, 0]) + 1e-9
    np.testing.assert_array_equal(search.nearest(x, enough=edge) > edge, distances[:, 0] > edge)


@pytest.mark.parametrize("seed", range(12))
def test_interpolation_is_being_inside_qhulls_hull(seed):
    X = np.random.default_rng(seed).normal(size=(60, 3))
    is_held = np.arange(60) < 3
    found = mf.hold_out(LinearRegression(), X, X[:, 0], is_held, [True])["kind"].iloc[0]
    assert (found == "interpolation") == (Delaunay(X[3:]).find_simplex(X[:3]) >= 0).all()


def test_least_squares_counts_runs_and_not_their_rows():
    runs, alarms = np.repeat(range(12), 5), np.zeros(2)
    for rng in map(np.random.default_rng, range(200)):
        x, y = rng.uniform(size=(12, 3))[runs], rng.normal(size=12)[runs] + rng.normal(0, 0.05, 60)
        fit = mf.least_squares(x, y, runs)
        alarms += np.array([fit.f_p, fit.coefficients["p"].iloc[1]]) < 0.05
    assert (alarms < 20).all()
    params = [np.linalg.lstsq(np.c_[np.ones(60), x][runs != k], y[runs != k])[0] for k in range(12)]
    moves = np.array(params) - fit.coefficients["coefficient"].to_numpy()
    expected = np.sqrt(11 / 12 * np.square(moves).sum(axis=0))
    np.testing.assert_allclose(fit.coefficients["std_error"], expected, rtol=1e-6)
    assert mf.least_squares(x, y + 20 * x[:, 0], runs).f_p < 0.01
    rivals = dict.fromkeys(["manyfit", "SVR", "PCR"])
    (found,) = mf.compare(x, y, rivals, groups=runs, splits=2).least_squares.values()
    assert found.f_p == pytest.approx(fit.f_p)


def test_least_squares_by_runs_ignores_offsets_and_tests_no_lone_run():
    rng, runs = np.random.default_rng(0), np.repeat(range(10), 6)
    x = rng.normal(size=(60, 2))
    y = 3 * x[:, 0] + rng.normal(size=60)
    plain, shifted = (mf.least_squares(x + np.array([0, by]), y, runs) for by in (0, 1.7e9))
    assert shifted.f == pytest.approx(plain.f, rel=1e-3)
    lone = mf.least_squares(np.c_[x, runs == 0], y, runs)
    assert lone.coefficients["p"].isna().tolist() == [False, False, False, True]
    assert np.isnan(lone.f_p)
    with pytest.raises(ValueError, match="no training row for 'z'"):
        mf.compare(x, pd.DataFrame({"y": y, "z": np.where(runs == 0, y, np.nan)}), groups=runs)
