"""An input that spans decades, and whose effect lies in the lowest."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from support import rmse


def doses(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"dose": 10 ** rng.uniform(-3, 3, rows), "heat": rng.uniform(20, 80, rows)}
    )
    peak = 80 * np.exp(-((np.log10(table["dose"]) + 1.7) ** 2))
    return table.assign(y=peak + table["heat"] / 5 + rng.normal(size=rows))


@cache
def model():
    return mf.analyze(doses(150, 0), "y").model


def test_the_optimum_and_a_target_are_found():
    best = mf.optimize(model())
    assert best.settings["dose"] == pytest.approx(0.02, rel=0.15)
    assert best.window.loc["dose", "low"] < best.settings["dose"] < best.window.loc["dose", "high"]
    hit = mf.optimize(model(), 60, fixed={"heat": 50}).predicted.loc["y"]
    assert hit["prediction"] == pytest.approx(60, abs=0.1)


def test_the_curve_shows_the_peak():
    effects = mf.effect_curves(model(), {"heat": 50})
    assert effects.curves["prediction"].max() > 85
    assert effects.ranking.index[0] == ("y", "dose")


def test_a_dose_far_below_the_least_is_outside():
    rows = pd.DataFrame({"dose": [-20, -1e-3, 1e-6, 0.02], "heat": 50})
    assert model().outside_data(rows).tolist() == [True, True, True, False]


def test_a_compact_network_follows_it():
    small, new = mf.compact(model()), doses(3000, 1)
    assert set(small.ensemble.stacks[0].activations) == {"tanh", "identity"}
    assert rmse(new["y"], small.predict(new)) < 1.1 * rmse(new["y"], model().predict(new))


def test_a_dose_is_held_to_its_goal():
    best = mf.optimize(model(), {"y": "max", "dose": 0.004})
    assert best.settings["dose"] == pytest.approx(0.004, rel=0.01)
    assert mf.optimize(model(), {"dose": "min"}).window.loc["dose", "high"] < 0.003


def test_an_output_in_decades_is_held_to_its_target():
    table = doses(120, 2)
    noise = np.random.default_rng(0).normal(0, 0.02, 120)
    table["y"] = table["dose"] * np.exp(table["heat"] / 20 - 2 + noise)
    best = mf.optimize(mf.analyze(table, "y"), 0.05)
    assert best.predicted.loc["y", "prediction"] == pytest.approx(0.05, rel=0.01)


def test_a_trade_off_lies_in_the_lowest_decades():
    curve = mf.trade_off(model(), {"y": "max", "dose": "min"}, 5)
    assert len(curve) == 5
    assert curve["dose"].iloc[0] == pytest.approx(0.02, rel=0.2)
    assert curve["dose"].iloc[-1] < 0.002


@pytest.mark.parametrize("sign", ["<=", "<"])
def test_a_constraint_holds_over_ten_decades(sign):
    table = doses(150, 0)
    table["dose"] = (table["dose"] / 0.02) ** (10 / 6) * 0.02
    limit = 0.002
    best = mf.optimize(mf.analyze(table, "y"), constraints=f"dose {sign} {limit}")
    assert 0.98 * limit < best.settings["dose"] <= limit


def test_the_nearest_rows_and_the_importance_are_of_its_decade():
    best = mf.optimize(model())
    assert best.nearest["dose"].between(0.003, 0.15).all()
    assert 20 < mf.importance(model()).loc[("y", "dose"), "importance"] < 80


def test_a_hole_in_the_low_decades_is_outside_and_gets_experiments():
    table = doses(200, 3)
    table = table[~table["dose"].between(0.003, 0.5)]
    table.loc[table.index[:40], "dose"] = np.geomspace(0.5, 2, 40)
    holed = mf.analyze(table, "y")
    assert holed.model.outside_data(pd.DataFrame({"dose": [0.04], "heat": 50}))[0]
    assert mf.suggest(holed, n=4)["dose"].between(0.003, 0.5).any()


def test_a_broken_ratio_is_outside():
    rng = np.random.default_rng(0)
    logs = rng.uniform(-3, 3, (400, 1)) + rng.normal(0, 0.14, (400, 2))
    table = pd.DataFrame(10**logs, columns=["a", "b"])
    table["y"] = logs @ [1.2, -1] + rng.normal(0, 0.02, 400)
    tied = mf.analyze(table[:120], "y").model
    assert tied.outside_data(pd.DataFrame({"a": [0.002, 10], "b": [10, 0.002]})).all()
    assert tied.outside_data(table[120:]).mean() < 0.1
    best = mf.optimize(tied).settings
    assert best["a"] / best["b"] < 3 * (table["a"] / table["b"]).max()


def uniform():
    rng = np.random.default_rng(4)
    return rng, pd.DataFrame(rng.uniform(size=(80, 3)), columns=list("abc"))


@pytest.mark.parametrize("limit", [0.05, 1, 10])
def test_a_low_limit_on_an_output_in_decades_has_its_true_chance(limit):
    rng, table = uniform()
    table["y"] = 10 ** (5 * table["a"] - 2 + table["b"] / 2) * np.exp(rng.normal(0, 0.05, 80))
    best = mf.optimize(mf.analyze(table, "y"), {"y": (None, limit), "a": "max"})
    assert best.chance >= 0.9
    assert 0.7 < 10 ** (5 * best.settings["a"] - 2 + best.settings["b"] / 2) / limit < 0.96


def test_a_value_that_was_set_aside_spoils_no_experiment():
    rng, table = uniform()
    table["y"] = 10 + 5 * table["a"] + table["b"] + rng.normal(0, 0.1, 80)
    table.loc[5, "y"] = 1e4
    with pytest.warns(UserWarning, match="y: "):
        planned = mf.suggest(mf.analyze(table, "y"), {"y": 12})
    np.testing.assert_allclose(10 + 5 * planned["a"] + planned["b"], 12, atol=0.4)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_keeps_out_of_the_gap_below_the_least_dose(seed):
    rng = np.random.default_rng(seed)
    a = np.where(rng.random(80) < 0.8, abs(rng.normal(0, 1e-3, 80)), rng.uniform(1, 10, 80))
    table = pd.DataFrame({"a": a, "b": rng.random(80)})
    table["z"] = 20 + 10 * table["b"] + 10 * np.minimum(a, 1) + rng.normal(0, 0.2, 80)
    found = mf.analyze(table, "z")
    assert found.model.outside_data(pd.DataFrame({"a": [0.05, 0.3], "b": 0.5})).all()
    assert not found.model.outside_data(table).any()
    best = mf.optimize(found, {"z": (35, None), "a": "min"}).settings
    assert 20 + 10 * best["b"] + 10 * min(best["a"], 1) > 35
