"""`optimize` gives settings that can be made."""

import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import manyfit as mf
from support import CASES, COATING, lm, refusal, run

NAMES = list("abcde")


@cache
def case(name, *targets):
    return mf.analyze(CASES / f"{name}.csv", targets)


def plane(slopes, X=None):
    if X is None:
        X = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (80, 5)), columns=NAMES)
        X.iloc[0], X.iloc[1] = 0, 10
    return lm((), early_stopping=False, precision="double").fit(X, X @ slopes)


def test_the_cases():
    mixture = mf.optimize(case("mixture", "strength")).settings
    assert mixture[["resin", "filler", "solvent"]].sum() == pytest.approx(100, abs=1e-9)
    whole = mf.optimize(case("whole_number_inputs", "yield")).settings
    assert (whole["passes"] in (2, 3), whole["baffle"], whole["catalyst"]) == (True, 1, "Ni")
    levels = mf.optimize(case("five_text_inputs", "yield"))
    assert [level[-1] for level in levels.settings.drop("temp")] == ["C"] * 5
    assert levels.predicted.loc["yield", "prediction"] == pytest.approx(32.8, abs=1)


def test_the_best_paint_is_the_best_of_all_that_can_be_made():
    model = case("paint", "adhesion", "gloss", "cost").model
    grid = pd.DataFrame(
        product(range(30, 61, 5), range(15, 46, 5), ["amine", "tin", "zinc"], [1, 2], [120, 150]),
        columns=["resin", "solvent", "catalyst", "coats", "cure_temp"],
    )
    grid = grid.assign(filler=100 - grid["resin"] - grid["solvent"]).query("10 <= filler <= 40")
    good = ~model.outside_data(grid) & (model.predict(grid)[:, 1] >= 75)
    best = mf.optimize(
        model,
        {"adhesion": "max", "gloss": (75, None)},
        steps=dict.fromkeys(["resin", "solvent", "filler"], 5),
        allowed={"cure_temp": [120, 150]},
        constraints="coats < 3",
        confidence=None,
    )
    expected = grid[good].iloc[model.predict(grid[good])[:, 0].argmax()]
    assert best.settings.to_dict() == expected.to_dict()


@pytest.mark.parametrize("whole", [False, True], ids=["real", "steps"])
@pytest.mark.parametrize("seed", range(6))
def test_a_plane_under_linear_rules_matches_linear_programming(seed, whole):
    rng = np.random.default_rng(seed)
    slopes, factors = rng.normal(size=5), rng.integers(-3, 4, (3, 5))
    factors[0] = 1
    limits = factors @ rng.integers(2, 9, 5)
    texts = [" + ".join(f"{f}*{n}" for f, n in zip(row, NAMES, strict=True)) for row in factors]
    rules = [f"{t} {sign} {v}" for t, sign, v in zip(texts, ["=", "<=", "<="], limits, strict=True)]
    steps = dict.fromkeys(NAMES, 1) if whole else None
    best = mf.optimize(plane(slopes), "min", constraints=rules, steps=steps, stay_in_data=False)
    x = best.settings.to_numpy()
    exact = linprog(
        slopes, factors[1:], limits[1:], factors[:1], limits[:1], (0, 10), integrality=whole
    )
    assert x @ slopes == pytest.approx(exact.fun, abs=0.05)
    assert x.sum() == pytest.approx(limits[0], abs=1e-9)
    for corner in product(*best.window.to_numpy()):
        assert (factors[1:] @ corner <= limits[1:] + 1e-8).all()
    assert not whole or (x % 1 == 0).all()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (
            {"constraints": ["a + b >= 12", "c <= d", "a <= 3", "b <= a"]},
            ["a + b >= 12", "a <= 3", "b <= a"],
        ),
        ({"constraints": ["a >= 11", "c <= d"]}, ["a >= 11", "a is 0 to 10 as in the data"]),
        ({"constraints": "a < 4", "fixed": {"a": 4}}, ["a < 4", "a = 4"]),
        ({"constraints": "2 < a < 4", "allowed": {"a": [2, 4]}}, ["2 < a < 4", "a is one of 2, 4"]),
        (
            {"constraints": "2*a = 5", "steps": {"a": 1}},
            ["2*a = 5", "a is 0 to 10 as in the data, in steps of 1"],
        ),
    ],
)
def test_only_the_rules_that_contradict_each_other_are_named(options, named):
    with pytest.raises(ValueError, match="contradict") as error:
        mf.optimize(plane(np.ones(5)), **options)
    assert set(str(error.value).partition(": ")[2][:-1].split("; ")) == set(named)


@pytest.mark.parametrize("digits", [0, 1, 9])
@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_of_rounded_parts_keeps_its_sum(seed, digits):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(100 * rng.dirichlet([1, 1, 1], 40), columns=NAMES[:3]).round(digits)
    X = X.assign(d=rng.uniform(0, 0.01, 40), e=rng.uniform(100, 200, 40))
    model = plane([1, 2, 3, 4, 0.1], X)
    assert list(map(str, model.model_.schema.relations)) == ["a + b + c = 100"]
    assert mf.optimize(model).settings[:3].sum() == pytest.approx(100, abs=1e-9)
    assert not model.outside_data(X).any()
    assert model.outside_data(X * [1.05, 1.05, 1.05, 1, 1]).all()


def test_the_corners_of_a_composite_design_are_outside():
    cube, axes = np.array(list(product([-1, 1], repeat=3))), 1.68 * np.eye(3)
    X = np.vstack([cube, axes, -axes, np.zeros((6, 3))])
    model = plane([1, 1, 1], X)
    assert model.outside_data(1.15 * cube).all()
    assert not model.outside_data(np.vstack([X, 0.5 * cube, [1.1, 1.1, 0]])).any()
    best = mf.optimize(model)
    assert 1.7 < np.linalg.norm(best.settings) < 1.83
    assert not model.outside_data([best.settings]).any()


def test_the_codes_of_a_design_are_no_counts():
    X = np.array(list(product([-1, 0, 1], repeat=2)) * 2)
    model = mf.NetRegressor(random_state=0).fit(X, -((X - [0.4, -0.3]) ** 2).sum(axis=1))
    np.testing.assert_allclose(mf.optimize(model).settings, [0.4, -0.3], atol=0.02)


def test_an_untried_pair_of_levels_is_found_and_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"p": rng.choice(list("ABC"), 150), "q": rng.choice(list("ABC"), 150)})
    X = X.assign(heat=rng.uniform(0, 1, 150))[(X != "C").any(axis=1)]
    model = mf.TableModel(lm(())).fit(X, (X[["p", "q"]] == "C").sum(axis=1) + X["heat"])
    best = mf.optimize(model)
    assert best.settings[["p", "q"]].tolist() == ["C", "C"]
    assert "p=C was never tried with q=C" in best.warnings[0]
    assert "never tried" in model.predict_table(best.settings.to_frame().T)["note"][0]
    dear = {"y": (1.2, None), "`p=C` + 2*`q=C` + 0.1*heat": "min"}
    assert mf.optimize(model, dear).settings["q"] != "C"


def test_the_goal_counts_at_the_edge_of_the_data():
    model = mf.analyze(COATING, "coating")
    most, least = (mf.optimize(model, goal, fixed={"time_min": 15.9}) for goal in ("max", "min"))
    assert most.predicted["prediction"].item() > least.predicted["prediction"].item() + 5


def test_a_result_among_the_inputs_is_doubted_and_can_be_declared():
    model = case("paint", "adhesion")
    assert "gloss" in mf.optimize(model).warnings[0]
    best = mf.optimize(model, unsettable=["gloss", "cost"])
    assert (best.warnings, list(best.expected.index)) == ([], ["gloss", "cost"])
    assert "gloss" not in best.settings
    assert not mf.optimize(plane(np.ones(5))).warnings


@pytest.mark.usefixtures("scratch")
def test_the_command():
    case("paint", "adhesion", "gloss", "cost").save("m")
    goals = "optimize", "m", "--maximize", "adhesion", "--target", "gloss=75:"
    limits = (
        "--step",
        "resin=4",
        "--allow",
        "catalyst=zinc,amine",
        "--constraint",
        "filler>=solvent",
    )
    best = json.loads(run(*goals, *limits, "--confidence", "95%", "--json"))
    settings = best["settings"]
    assert settings["resin"] % 4 == 0
    assert settings["catalyst"] != "tin"
    assert (
        settings["filler"] == 100 - settings["resin"] - settings["solvent"] >= settings["solvent"]
    )
    assert best["predicted"]["gloss"]["chance"] >= 0.95
    assert run("optimize", "m", "--target", "gloss=120:").startswith("Warning   The goal cannot")
    assert len(json.loads(run(*goals, "--minimize", "cost", "--trade-off", "--json"))) > 2
    assert "is an output" in refusal(*goals, "--constraint", "cost <= 4")


def test_a_few_points_of_a_grid_show_no_relation():
    X = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 2], [1, 1, 3], [2, 0, 2]])
    assert not plane([1, 1, 1], X).model_.schema.relations


@pytest.mark.parametrize("slip", [3, 300])
def test_a_mistyped_part_does_not_hide_the_sum(slip):
    table = pd.read_csv(CASES / "mixture.csv")
    table.loc[4, "resin"] += slip
    analysis = mf.analyze(table, "strength", estimator=lm(()))
    assert "In the data, resin + filler + solvent = 100, except in row 4." in analysis.notes
    assert mf.optimize(analysis).settings[:3].sum() == pytest.approx(100)


def test_an_output_counts_only_where_it_was_measured():
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (80, 2)), columns=["a", "b"])
    model = lm(()).fit(X, pd.DataFrame({"y": X["a"], "z": X["b"].where(X["a"] < 5)}))
    assert mf.optimize(model, {"y": "max", "z": (None, 9)}).settings["a"] < 5.6
    assert "z was not measured near" in mf.optimize(model, {"y": "max"}).warnings[0]
