import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from support import lm


def reactor(X):
    """The yield peaks at (0.3, -0.2). The cost is a plane."""
    heat, feed = np.transpose(X)
    return {"yield": 1 - (heat - 0.3) ** 2 - (feed + 0.2) ** 2, "cost": heat + feed}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (200, 2)), columns=["heat", "feed"])
    y = pd.DataFrame(reactor(X.to_numpy())) + rng.normal(0, 0.005, (200, 2))
    return mf.NetRegressor(random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("goals", "options", "expected"),
    [
        ({"yield": "max"}, {}, (0.3, -0.2)),
        ({"yield": "max"}, {"fixed": {"feed": 0.5}}, (0.3, 0.5)),
        ({"yield": "max"}, {"bounds": {"heat": (None, 0)}}, (0, -0.2)),
        ({"yield": "max", "cost": 0.7}, {}, (0.6, 0.1)),
        ({"yield": "max", "cost": (None, -0.3)}, {}, (0.1, -0.4)),
        ({"yield": 0.75, "cost": 0.6}, {"bounds": {"heat": (0.5, 1)}}, (0.8, -0.2)),
    ],
)
def test_the_known_optimum_is_found(model, goals, options, expected):
    found = mf.optimize(model, goals, **options)
    np.testing.assert_allclose(found.settings, expected, atol=0.02)
    truth = pd.Series(reactor(found.settings.to_numpy()))
    assert truth.between(found.predicted["low"], found.predicted["high"]).all()
    assert found.predicted["goal_met"].all()


def test_the_whole_window_is_nearly_as_good(model):
    found = mf.optimize(model, {"yield": "max"}, tolerance=1)
    assert (found.window["high"] - found.window["low"] > 0.05).all()
    corners = pd.DataFrame([(a, b) for a in found.window.iloc[0] for b in found.window.iloc[1]])
    worst = model.predict(corners.set_axis(["heat", "feed"], axis=1))[:, 0].min()
    assert worst >= found.predicted.loc["yield", "low"]
    assert (found.nearest[["heat", "feed"]] - found.settings).abs().max(axis=None) < 0.3


def test_an_unreachable_target_is_not_called_met(model):
    assert not mf.optimize(model, {"yield": 3}).predicted.loc["yield", "goal_met"]


def test_an_empty_corner_is_not_recommended():
    X = np.random.default_rng(0).uniform(0, 1, (400, 2))
    X = X[X.sum(axis=1) < 1]
    model = lm(()).fit(X, X.sum(axis=1))
    careful, bold = mf.optimize(model), mf.optimize(model, stay_in_data=False)
    assert careful.settings.sum() < 1.1 < 1.8 < bold.settings.sum()
    assert (careful.outside_data, bold.outside_data) == (False, True)
    np.testing.assert_array_equal(careful.nearest[["x0", "x1"]], X[careful.nearest.index])
    with pytest.raises(ValueError, match="no data near"):
        mf.optimize(model, bounds={0: (0.8, 1), 1: (0.8, 1)})


def test_gluconic_acid_stays_in_the_data(outside_data):
    table = pd.read_csv(outside_data / "tables" / "gluconic_acid.csv")
    model = mf.NetRegressor(random_state=0).fit(
        table[["glucose", "biomass", "dissolved_o2"]], table["yield"]
    )
    assert 94 < mf.optimize(model).predicted.loc["yield", "prediction"] < 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goals": "max"}, "several outputs"),
        ({"goals": {"purity": "max"}}, "no output 'purity'"),
        ({"goals": {"yield": "most"}}, "goal for 'yield'"),
        ({"fixed": {"speed": 1}}, "no input 'speed'"),
        ({"bounds": {"heat": (1, 0)}}, "value for 'heat'"),
        ({"weights": {"cost": 0}}, "weight of 'cost'"),
    ],
)
def test_bad_requests(model, options, message):
    with pytest.raises(ValueError, match=message):
        mf.optimize(model, **{"goals": {"yield": "max"}} | options)
