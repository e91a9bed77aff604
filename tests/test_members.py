"""The default's quadratic, radial and logarithmic members, and designed experiments."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.stats.anova import anova_lm

import manyfit as mf
from manyfit import backends
from manyfit.model.ensemble import Stack
from manyfit.recipes.process import Process
from manyfit.recipes.spaces import quadratic_terms
from manyfit.study.quadratic import quadratic
from support import ROOT, process, rmse

CASES = ROOT / "tests" / "cases"


def default(**params):
    return mf.NetRegressor(random_state=0, **params)


def composite(factors, centres=5):
    corners, axes = list(product([-1, 1], repeat=factors)), 2 ** (factors / 4) * np.eye(factors)
    return np.vstack([corners, axes, -axes, np.zeros((centres, factors))])


def box_behnken(factors, centres=3):
    pairs = product(combinations(np.eye(factors), 2), product([-1, 1], repeat=2))
    return np.vstack([*(np.dot(s, pair) for pair, s in pairs), np.zeros((centres, factors))])


def a_process(rows=40):
    X, y = process(rows)
    return Process(X, y, np.random.default_rng(0).uniform(0.5, 2, rows))


LOGS = np.log([0.5, 2.0, 0.1, 3.0, 0.02])


def scikit_learns(rows):
    """1 / (1 + r^2) is the rational quadratic with alpha 1 and a length of sqrt(1 / 2)."""
    kernel = 1 + 3 * kernels.RationalQuadratic(np.sqrt(0.5), 1)
    model = GaussianProcessRegressor(kernel, alpha=0.02 / rows.weight + 3e-8, optimizer=None)
    return model.fit(rows.x * np.exp(LOGS[:3] / 2), rows.y)


def test_the_evidence_is_scikit_learns_and_has_its_gradient():
    rows = a_process()
    cost, gradient, _ = rows.evidence(LOGS)
    expected = -scikit_learns(rows).log_marginal_likelihood() - 20 * np.log(2 * np.pi)
    assert cost == pytest.approx(expected)
    slopes = approx_fprime(LOGS, lambda logs: rows.evidence(logs)[0], 1e-6)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-4, atol=1e-4)


def test_the_radial_network_is_nearly_the_gaussian_process():
    rows, new = a_process(), process(300, seed=1)[0]
    network = Stack.layered(rows.layers(LOGS, 0), ("square", "reciprocal", "identity"))
    expected = scikit_learns(rows).predict(new * np.exp(LOGS[:3] / 2))
    assert rmse(expected, network.predict(new, backends.load())[:, 0]) < 0.03 * rows.y.std()


def test_a_held_out_value_does_not_move_its_own_prediction():
    rows, held = a_process(), np.arange(40) % 10 == np.arange(10)[:, None]
    moved = Process(rows.x, rows.y + 5 * held[3], rows.weight)
    np.testing.assert_array_equal(*(p.without_folds(held)[0][3] for p in (rows, moved)))


def test_no_centre_is_a_training_row():
    X, y = process(60)
    for network in (n for n in default().fit(X, y).networks_ if "reciprocal" in n.activations):
        # Each unit's summed input is a bowl, whose lowest point is its centre.
        (a, b, _), p = network.coefs, network.intercepts[0]
        centres = np.array([np.linalg.solve((a * w) @ a.T, -a @ (w * p)) for w in b.T])
        nearest, spacing = cdist(X, centres).min(axis=1), np.sort(cdist(X, X))[:, 1]
        assert nearest.min() > 0.005
        assert np.median(nearest / spacing) > 0.4
        return
    pytest.fail("The model has no radial member.")


def test_the_quadratic_terms_are_the_products():
    X = np.column_stack([process(30)[0] * [1, 50, 1e-3] + [0, 900, 1], np.full(30, 7)])
    front, groups = quadratic_terms(X)
    z = (X[:, :3] - X[:, :3].mean(axis=0)) / X[:, :3].std(axis=0)
    expected = PolynomialFeatures(include_bias=False).fit_transform(z)
    assert groups.tolist() == [0] * 3 + [1] * 6
    np.testing.assert_allclose(front.predict(X, backends.load()), expected, atol=1e-9)


DESIGNS = [composite(2), composite(3), box_behnken(3), box_behnken(4)]


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: f"{len(design)} runs")
@pytest.mark.parametrize(
    ("truth", "limit"), [("quadratic", 1.3), ("saturating", 0.6), ("growing", 0.6)]
)
def test_a_design_is_fitted_as_well_as_by_the_quadratic(design, truth, limit):
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = np.vstack([design, rng.uniform(-1, 1, (200, design.shape[1]))])
        terms, line = PolynomialFeatures().fit_transform(x), x @ rng.uniform(0.4, 0.9, x.shape[1])
        y = {
            "quadratic": terms @ rng.normal(size=terms.shape[1]),
            "saturating": np.tanh(line + 0.5),
            "growing": np.exp(line),
        }[truth]
        runs = len(design)
        measured = y[:runs] + 0.04 * y[runs:].std() * rng.normal(size=runs)
        fits = default().fit(design, measured), quadratic().fit(design, measured)
        ratios.append(np.divide(*(rmse(y[runs:], fit.predict(x[runs:])) for fit in fits)))
    assert np.median(ratios) < limit


def test_the_textbook_design_gives_its_optimum_and_lack_of_fit():
    table = pd.read_csv(CASES / "ccd_quadratic.csv")
    analysis = mf.analyze(table, "Yield")
    best = mf.optimize(analysis, "max")
    np.testing.assert_allclose(best.settings, [63.75, 32.5, 5], rtol=0.015)
    assert best.predicted["prediction"].item() == pytest.approx(81.06, abs=0.3)
    assert "Useful" in str(analysis)
    assert "A quadratic does about as well" in analysis.verdicts["Yield"]

    terms = "(Temp + Time + pH)**2 + I(Temp**2) + I(Time**2) + I(pH**2)"
    table["setting"] = table.groupby(["Temp", "Time", "pH"]).ngroup()
    expected = anova_lm(*(smf.ols(f"Yield ~ {t}", table).fit() for t in (terms, "C(setting)")))
    comparison = mf.compare(table.iloc[:, :3], table["Yield"], {"SVR": None}, random_state=0)
    assert ("Yield", "quadratic") in comparison.summary.index
    for found in (analysis.judgements[0].lack_of_fit, comparison.lack_of_fit.loc["Yield"]):
        assert (found.f, found.p) == pytest.approx(expected.loc[1, ["F", "Pr(>F)"]].tolist())


@pytest.mark.parametrize("centres", [1, 3])
def test_a_minimal_design_is_judged_fairly(centres):
    x, rng = box_behnken(3, centres), np.random.default_rng(0)
    table, noise = pd.DataFrame(x, columns=list("abc")), rng.normal(0, 0.1, len(x))
    y = 9 - 2 * (x**2).sum(axis=1) + x[:, 0] + x[:, 1] * x[:, 2]
    scores = mf.analyze(table.assign(y=y + noise), "y").scores
    assert scores["grade"].item() == "useful"
    assert scores["rmse"].item() < 0.35
    assert mf.analyze(table.assign(y=noise), "y").scores["grade"].item() == "do not use"


def test_a_log_keeps_small_values_as_accurate_as_large_ones():
    def law(x):
        return 1e-3 * np.exp(2500 / x[:, 0]) * x[:, 1] ** 2.5

    rng = np.random.default_rng(0)
    X = rng.uniform([300, 1], [420, 8], (1080, 2))
    model = default().fit(X[:80], law(X[:80]) * rng.lognormal(0, 0.04, 80))
    assert np.median(np.abs(model.predict(X[80:]) / law(X[80:]) - 1)) < 0.02
    assert model.predict(X).min() > 0
    # The table of runs scores them in the target's units all the same.
    row = model.runs_[model.runs_["in_model"] & model.runs_["network"].str.contains("log-y")].iloc[
        0
    ]
    error = rmse(model.model_.training.y[:, 0], model.replay(row).predict(model.model_.training.x))
    assert row["train_mse"] == pytest.approx(error**2)


def test_an_untrainable_member_is_refused_as_a_start():
    member = default().fit(*process()).networks_[-1]
    with pytest.raises(ValueError, match="reciprocal and square units"):
        mf.NetRegressor(init=member).fit(*process())


@pytest.mark.parametrize("precision", ["auto", "double"])
def test_a_linear_fit_lasts_until_its_decay_is_tuned(backend, precision):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 12)), rng.normal(size=40)
    model = default(hidden_layer_sizes=(), backend=backend, precision=precision).fit(X, y)
    assert model.runs_["effective_weights"].max() < 11.5


def test_a_factorial_with_centre_points_does_not_claim_to_know_which_input_curves():
    def truth(x):
        return 50 + 3 * x[:, 0] - 4 * x[:, 1] ** 2 + 2 * x[:, 0] * x[:, 2]

    x, rng = (
        np.vstack([list(product([-1, 1], repeat=3)), np.zeros((4, 3))]),
        np.random.default_rng(0),
    )
    model, new = default().fit(x, truth(x) + rng.normal(0, 0.3, 12)), rng.uniform(-1, 1, (500, 3))
    assert model.oof_rmse_ > rmse(truth(new), model.predict(new))


def test_a_line_in_skewed_inputs_stays_a_line_in_their_tails():
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(0, 1.5, (2030, 3))
        y = 5 + X @ [1, 2, 0.5] + rng.normal(0, 0.5, len(X))
        fits = default().fit(X[:30], y[:30]), LinearRegression().fit(X[:30], y[:30])
        ratios.append(np.divide(*(rmse(y[30:], fit.predict(X[30:])) for fit in fits)))
    assert np.mean(ratios) < 1.3


def test_rounding_the_centres_does_not_give_the_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (60, 8)).astype(float)
    radial = Process(X - 1, X[:, 0], np.ones(60)).layers(np.zeros(10), 0)[1]
    centres = (radial[8:16] - radial[:8]).T + 1
    assert np.count_nonzero(cdist(X, centres.round().clip(0, 2)).min(axis=1) == 0) <= 5
