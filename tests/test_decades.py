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
