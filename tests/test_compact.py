from functools import cache

import numpy as np
import pytest

import manyfit as mf
from models import NEW, analysed, fitted, recipes
from support import plant, process, rmse, run

X, Y = process(1200, 4, noise=0.1)


@cache
def pair():
    whole = mf.NetRegressor(random_state=0).fit(X[:200], Y[:200]).model_
    return whole, mf.compact(whole)


def weights(model):
    return sum(network.n_weights for network in model.ensemble)


def test_it_is_small_and_nearly_as_good():
    whole, small = pair()
    assert len(small.ensemble) == 1
    assert weights(small) <= weights(whole) / 10
    real = rmse(Y[200:], small.predict(X[200:])) / rmse(Y[200:], whole.predict(X[200:]))
    assert -0.02 < small.rmse[0] / whole.rmse[0] - real < 0.08
    assert real < 1.05
    low, high = small.predict_interval(X[200:])
    assert np.mean((low < Y[200:]) & (high > Y[200:])) > 0.85


def test_it_is_a_full_model(tmp_path):
    whole, small = pair()
    small.save(tmp_path / "m.json")
    loaded = mf.load_model(tmp_path / "m.json")
    np.testing.assert_array_equal(loaded.predict_interval(X), mf.compact(whole).predict_interval(X))
    best = mf.optimize(loaded, "max").settings.to_numpy(float)[None]
    assert whole.predict(best) == pytest.approx(mf.optimize(whole).predicted["prediction"], abs=0.1)
    assert mf.compact(small, 1000) is small


def test_one_that_is_too_small_says_so():
    with pytest.warns(UserWarning, match=r"adds about \d+%"):
        small = mf.compact(pair()[0], 7)
    assert small.rmse[0] == pytest.approx(rmse(Y[200:], small.predict(X[200:])), rel=0.25)
    with pytest.raises(ValueError, match="smallest network has 7"):
        mf.compact(pair()[0], 6)


@pytest.mark.filterwarnings("ignore:.*compact network")
def test_bounds_directions_and_levels_hold(tmp_path):
    rising = mf.NetRegressor(monotonic_cst=[1, 0, 0, -1], target_bounds=(-0.5, 0.5), random_state=0)
    rising.fit(X[:80], Y[:80].clip(-0.5, 0.5)).model_.save(tmp_path / "m.json")
    small = mf.compact(mf.load_model(tmp_path / "m.json"))
    slopes = small.input_gradient(5 * X)[:, 0]
    assert slopes[:, 0].min() >= 0 >= slopes[:, 3].max()
    assert np.abs(small.predict(5 * X)).max() <= 0.5
    whole, table = analysed().model, recipes()
    miss = (mf.compact(whole).predict(table) - whole.predict(table)).std(axis=0)
    assert (miss < 0.4 * whole.rmse).all()


@pytest.mark.filterwarnings("ignore:.*compact network")
def test_a_cascade_becomes_one_network():
    whole = fitted("cascade")
    assert mf.compact(whole).predict(NEW[:3]) == pytest.approx(whole.predict(NEW[:3]), rel=0.05)


@pytest.mark.usefixtures("scratch")
def test_the_command_states_the_loss():
    plant().to_csv("d.csv", index=False)
    run("fit", "d.csv", "--target", "y", "--out", "m")
    assert "adds about" in " ".join(run("export", "m", "m.c", "--compact").split())
