"""target_bounds and monotonic_cst"""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import manyfit as mf
from manyfit.analysis.physics import inferred_bounds
from manyfit.model.model import as_model
from support import ROOT, lm, process, refusal, rmse, run

CASES = ROOT / "tests" / "cases"


def around(table, count=3000, reach=0.5):
    """Random rows in and beyond the table's ranges."""
    low, high = table.min(), table.max()
    ends = low - reach * (high - low), high + reach * (high - low)
    return pd.DataFrame(
        np.random.default_rng(0).uniform(*ends, (count, len(low))), columns=low.index
    )


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("viscosity", (0, None)),
        ("positive_target", (0, None)),
        ("conversion", (0, 100)),
        ("passfail_01", (0, 1)),
    ],
)
def test_an_analysis_keeps_to_the_bounds_that_the_values_show(name, bounds):
    table = pd.read_csv(CASES / f"{name}.csv")
    target = table.columns[-1]
    analysis = mf.analyze(table, target)
    assert analysis.model.bounds == {target: bounds}
    assert any("as the values suggest" in note for note in analysis.notes)
    new = around(table.iloc[:, :-1])
    low, high = analysis.model.predict_interval(new)
    middle = analysis.model.predict(new)
    assert (bounds[0] <= low).all()
    assert (low <= middle).all()
    assert (middle <= high).all()
    assert (high <= (bounds[1] or np.inf)).all()
    assert analysis.judgements[0].held_out["predicted"].min() >= 0


@pytest.mark.parametrize(
    ("name", "unit", "values", "expected"),
    [
        ("strength", "MPa", [2, 40, 99], (0, None)),
        ("yield strength", "", [60, 80, 99], (0, None)),
        ("yield", "kg", [60, 80, 99], (0, None)),
        ("yield", "", [60, 80, 99], (0, 100)),
        ("yield", "", [0.2, 0.5, 0.95], (0, 1)),
        ("assay", "%", [98, 99, 100.4], (0, None)),
        ("ash", "wt%", [0.2, 0.5, 0.9], (0, 100)),
        ("y", "", [12, 100, 100, 57], (0, 100)),
        ("y", "", [0, 0, 1], (0, 1)),
        ("outlet", "°C", [2, 10, 20], (None, None)),
        ("stress at 100% strain (MPa)", "MPa", [20, 90], (0, None)),
        ("time to 90% cure", "", [20, 90], (0, None)),
        ("impurity_ppm", "", [20, 90], (0, None)),
        ("percentile_95_size", "", [20, 90], (0, None)),
        ("yield_kg", "", [20, 90], (0, None)),
        ("recovery_time", "", [20, 90], (0, None)),
        ("elongation (%)", "%", [20, 90], (0, None)),
        ("% solids", "", [20, 40], (0, 100)),
        ("fat (% w/w)", "% w/w", [20, 40], (0, 100)),
        ("C", "", [2, 10], (0, None)),
        ("Temperature °C", "", [2, 10], (None, None)),
        ("out (℃)", "℃", [2, 10], (None, None)),
        ("out (oC)", "oC", [2, 10], (None, None)),
        ("out_degC", "", [2, 10], (None, None)),
        ("gain_dB", "", [2, 10], (None, None)),
        ("d50 (um)", "um", [40, 100, 100], (0, None)),
        ("assay (%)", "%", [91, 99.6], (0, None)),
        ("moisture (% db)", "% db", [3, 40], (0, None)),
        ("zeta potential (mV)", "mV", [1, 40], (None, None)),
        ("T_out", "", [1, 40], (None, None)),
        ("yield (%)", "%", [-0.1, 97], (None, 100)),
        ("drift", "", [-1, 5, 9], (None, None)),
    ],
)
def test_which_bounds_are_inferred(name, unit, values, expected):
    assert inferred_bounds(name, unit, np.array(values, float), False) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [([], [0, 100]), (["none"], None), (["5:"], [5, None]), (["conversion=:99.5"], [None, 99.5])],
)
def test_the_command_lets_the_user_overrule_them(words, expected, tmp_path):
    options = [f"--target-bounds={word}" for word in words]
    shown = run(
        "fit",
        CASES / "conversion.csv",
        "--target",
        "conversion",
        "--out",
        tmp_path / "m",
        "--json",
        *options,
    )
    assert json.loads(shown)["targets"][0]["bounds"] == expected
    assert mf.load_model(tmp_path / "m").bounds.get("conversion_pct") == (
        expected and tuple(expected)
    )


def test_bounds_cut_off_one_output_and_its_slopes():
    X, y = process(outputs=2)
    y = pd.DataFrame(y, columns=["a", "b"])
    free, held = lm().fit(X, y), lm(target_bounds={"b": (-0.5, 0.6)}).fit(X, y)
    expected = np.clip(free.predict(X), [-np.inf, -0.5], [np.inf, 0.6])
    np.testing.assert_array_equal(held.predict(X), expected)
    inside = (expected == free.predict(X))[..., None]
    assert not inside.all()
    np.testing.assert_array_equal(
        held.model_.input_gradient(X), free.model_.input_gradient(X) * inside
    )


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"target_bounds": (1, 0)}, "low under high"),
        ({"target_bounds": 5}, "must be"),
        ({"target_bounds": (0, np.nan)}, "must be"),
        ({"target_bounds": (50, 100)}, "target's units"),
        ({"target_bounds": {"z": (0, 1)}}, "no column 'z'"),
        ({"monotonic_cst": [1, 0]}, "each of the 3 inputs"),
        ({"monotonic_cst": [2, 0, 0]}, "rising"),
        ({"monotonic_cst": {"age": 1}}, "no column 'age'"),
    ],
)
def test_a_bad_constraint_is_named(params, cause):
    with pytest.raises(ValueError, match=cause):
        lm(**params).fit(*process())


def wavy(rows=80, seed=0):
    """It rises with a and falls with b, but for a ripple that would tempt a free fit."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 1, (rows, 3)) * [9, 4, 2] + 1, columns=list("abc"))
    truth = np.log(X["a"]) - np.tanh(X["b"] - 3) + (X["c"] - 2) ** 2
    return X, truth + 0.1 * np.sin(4 * X["a"]) + rng.normal(0, 0.1, rows), truth


def assert_monotonic(model, X):
    new = around(X, 500, 3)
    slopes = as_model(model).input_gradient(new)
    assert (slopes[..., 0] >= 0).all()
    assert (slopes[..., 1] <= 0).all()
    assert (model.predict(new + np.array([0.3, -0.2, 0])) >= model.predict(new) - 1e-12).all()


@pytest.mark.parametrize("solver", ["lm", "bayes", "sgd", "adam"])
@pytest.mark.parametrize(("hidden", "activation"), [((5,), "tanh"), ((12, 8), "relu")])
def test_every_solver_is_monotonic_everywhere(backend, solver, hidden, activation):
    X, y, truth = wavy()
    epochs = 600 if solver in ("sgd", "adam") else 60
    model = lm(hidden, activation=activation, solver=solver, backend=backend, max_iter=epochs)
    model.set_params(monotonic_cst={"a": 1, "b": -1}).fit(X, y)
    assert_monotonic(model, X)
    assert rmse(truth, model.predict(X)) < 0.35 * truth.std()


@pytest.mark.parametrize("rows", [25, 80, 900])
def test_the_default_is_monotonic_and_loses_nothing_by_it(rows):
    (X, y, _), (new, _, truth) = wavy(rows), wavy(1000, 1)
    free, held = (
        mf.NetRegressor(monotonic_cst=c, random_state=0).fit(X, y) for c in (None, [1, -1, 0])
    )
    assert_monotonic(held, X)
    assert rmse(truth, held.predict(new)) < 1.15 * rmse(truth, free.predict(new))


@pytest.mark.parametrize("seed", range(5))
def test_a_bounded_line_is_scipys(backend, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 6)) @ rng.normal(size=(6, 6))
    y, signs = X @ rng.normal(size=6) + rng.normal(size=30), rng.integers(-1, 2, 6)
    ends = [np.append(np.where(signs == s, 0, -s * np.inf), -s * np.inf) for s in (1, -1)]
    expected = lsq_linear(np.column_stack([X, np.ones(30)]), y, ends, "bvls").x
    model = lm((), n_restarts=1, early_stopping=False, max_iter=200, backend=backend, tol=0)
    model.set_params(monotonic_cst=signs).fit(X, y)
    np.testing.assert_allclose(model.networks_[0].weights, expected, atol=1e-5)


def test_pruning_keeps_the_constraints():
    X, y, _ = wavy()
    model = lm((5,), combine="best", monotonic_cst=[1, -1, 0], target_bounds=(0, 3)).fit(X, y)
    pruned = mf.prune(model).model
    assert_monotonic(pruned, X)
    assert pruned.bounds == model.model_.bounds


def test_the_command_takes_directions(tmp_path):
    X, y, _ = wavy()
    X.assign(kind=np.resize(["p", "q"], 80), y=y).to_csv(file := tmp_path / "t.csv", index=False)
    words = "fit", file, "--target", "y", "--out", tmp_path / "m"
    assert "is text" in refusal(*words, "--increasing", "kind")
    assert "both rise and fall" in refusal(*words, "--increasing", "a,b", "--decreasing", "B")
    shown = run(*words, "--increasing", "A", "--decreasing", "b", "--exclude", "kind")
    assert "No prediction falls with a rise in a." in shown
    assert_monotonic(mf.load_model(tmp_path / "m"), X)


def test_a_checkpoint_knows_its_constraints(tmp_path):
    def sweep(**params):
        grid = {"hidden_layer_sizes": [2]}
        return mf.NetSweep(lm(**params), grid, checkpoint=tmp_path / "c").fit(*process())

    sweep()
    for params in ({"monotonic_cst": [1, 0, 0]}, {"target_bounds": (-1, 1)}):
        with pytest.raises(ValueError, match="differs in its"):
            sweep(**params)
