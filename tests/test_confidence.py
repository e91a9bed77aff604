"""`optimize` meets a specification with the chance that it states."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import manyfit as mf
from support import lm

NOISE = 0.5
CHEAPEST = {"y": (10, None), "a + 3*b": "min"}


@pytest.fixture(scope="module")
def model():
    """y = a + b and z = a - b, with normal noise"""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (3000, 2)), columns=["a", "b"])
    y = pd.DataFrame({"y": X["a"] + X["b"], "z": X["a"] - X["b"]})
    return lm((), early_stopping=False).fit(X, y + rng.normal(0, NOISE, y.shape))


@pytest.mark.parametrize("confidence", [0.6, 0.9, 0.99])
@pytest.mark.parametrize("scatter", [0, 0.4])
def test_the_chance_is_the_true_one_throughout_the_window(model, confidence, scatter):
    best = mf.optimize(model, CHEAPEST, confidence=confidence, scatter={"b": scatter})
    true = norm(best.settings.sum(), np.hypot(NOISE, scatter))
    assert best.predicted.loc["y", "chance"] == pytest.approx(
        true.sf(10), abs=0.35 * (1 - confidence)
    )
    assert confidence <= best.chance < confidence + 0.2 * (1 - confidence)
    assert best.settings["a"] > 9.7
    np.testing.assert_allclose(
        best.predicted.loc["y", ["low", "high"]].astype(float), true.interval(0.9), atol=0.1
    )
    assert (best.window["low"] < best.window["high"]).all()
    for corner in product(*best.window.to_numpy()):
        at = dict(zip("ab", corner, strict=True))
        assert mf.optimize(model, CHEAPEST, fixed=at, scatter={"b": scatter}).chance >= confidence


def test_the_chance_agrees_with_the_intervals(model):
    at = mf.optimize(model, CHEAPEST).settings.to_frame().T
    assert model.predict_interval(at, 0.8)[0][0, 0] >= 10


def test_several_ranges_are_met_at_once(model):
    best = mf.optimize(model, CHEAPEST | {"z": (None, 2)})
    a, b = best.settings
    assert norm.sf(10, a + b, NOISE) * norm.cdf(2, a - b, NOISE) == pytest.approx(0.91, abs=0.02)


def test_a_range_narrower_than_the_noise_gets_its_best_chance(model):
    best = mf.optimize(model, CHEAPEST | {"y": (10, 11)})
    assert best.settings.sum() == pytest.approx(10.5, abs=0.1)
    assert best.chance == pytest.approx(0.68, abs=0.03)
    assert not best.predicted.loc["y", "goal_met"]
    assert repr(best).startswith("Warning   The goal cannot be met with 90% confidence")


def test_a_hopeless_range_is_approached(model):
    best = mf.optimize(model, {"y": (1000, None)})
    assert best.settings.sum() > 19.5
    assert not best.predicted.loc["y", "goal_met"]


def test_without_confidence_the_prediction_decides(model):
    found = mf.optimize(model, CHEAPEST, confidence=None).predicted.loc["y"]
    assert found["prediction"] == pytest.approx(10, abs=0.01)
    assert 0.4 < found["chance"] < 0.5
    assert found["goal_met"]


def test_a_budget_is_kept_before_a_specification(model):
    found = mf.optimize(model, {"y": (15, None), "a + 3*b": (None, 13)}).predicted
    assert found["goal_met"].tolist() == [False, True, True]
    assert found["prediction"].tolist() == pytest.approx([11, 9, 13], abs=0.1)


def test_an_input_that_cannot_be_set_counts_with_all_its_spread(model):
    best = mf.optimize(model, {"y": (10, None), "a": "min"}, unsettable="b")
    b = np.linspace(0, 10, 1000)
    assert norm.sf(10, best.settings["a"] + b, NOISE).mean() == pytest.approx(0.91, abs=0.02)


def test_a_limit_on_a_bound_is_always_met():
    X = np.linspace(0, 1, 60)[:, None]
    y = np.minimum(100, 110 * X[:, 0] + np.random.default_rng(0).normal(size=60))
    best = mf.optimize(lm(target_bounds=(0, 100)).fit(X, y), {"y": ["max", (95, 100)]})
    assert best.predicted["goal_met"].all()


def test_the_trade_off_follows_the_true_front(model):
    curve = mf.trade_off(model, {"y": "max", "a + 3*b": "min"}, points=5)
    cost = curve["a + 3*b"]
    assert len(curve) == 5
    np.testing.assert_allclose(curve["y"], np.minimum(cost, 10 + (cost - 10) / 3), atol=0.3)
    np.testing.assert_allclose(np.diff(cost), -np.ptp(cost) / 4, atol=0.2)
    assert len(mf.trade_off(model, {"y": "max", "a + b": "max"})) == 1


@pytest.mark.parametrize("goal", [(84, None), (50, 54)])
def test_concrete_that_nobody_could_promise(outside_data, goal):
    best = mf.optimize(mf.analyze(outside_data / "tables" / "concrete.csv", "strength"), goal)
    assert not best.predicted["goal_met"].any()
    assert len(best.warnings) == 1


def test_a_search_among_many_inputs_does_not_flatter_the_chance():
    """It seeks out the settings where the model errs upwards."""

    def truth(x):
        a, b, c = x.T[:3]
        return 5 * a + 3 * b + 2 * c - 2 * a * a - 1.5 * b * b + 1.5 * a * c

    chances = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1.5, 1.5, (60, 8))
        model = mf.NetRegressor(random_state=0).fit(X, truth(X) + rng.normal(0, 1.5, 60))
        best = mf.optimize(model, {"y": (2, None), "x0 + x1 + x2": "min"})
        chances.append(norm.sf(2, truth(best.settings.to_numpy()), 1.5))
    assert np.mean(chances) > 0.85
