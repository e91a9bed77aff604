"""The default blend, its error estimate, intervals, and outside_data."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

import manyfit as mf
from manyfit.recipes.shares import Residuals, stacking_weights
from support import lm, process, rmse


def default(**params):
    return mf.NetRegressor(**{"random_state": 0} | params)


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return np.mean((low <= y) & (y <= high))


def test_it_learns_a_curve_and_knows_its_error(backend):
    X, y = process(2120, noise=0.1)
    model = default(backend=backend).fit(X[:120], y[:120])
    error = rmse(y[120:], model.predict(X[120:]))
    assert error < 0.125
    assert model.oof_rmse_ == pytest.approx(error, rel=0.25)
    assert model.oof_rmse_ == pytest.approx(rmse(y[:120], model.oof_prediction_))
    assert model.discounted_rows_.size == 0


def test_the_prediction_is_the_shared_sum_of_the_networks():
    X, y = process(outputs=2)
    y[::4, 1] = np.nan
    model = default().fit(X, y)
    each = np.array([network.predict(X) for network in model.networks_])
    np.testing.assert_allclose(model.predict(X), (model.network_shares_[:, None] * each).sum(0))
    np.testing.assert_allclose(model.network_shares_.sum(axis=0), 1)
    kept = model.runs_.index[model.runs_["in_model"]]
    assert model.replay(kept[-1]).networks_ == [model.networks_[len(kept) - 1]]


def test_threads_change_no_bit():
    one, many = (default(n_jobs=n).fit(*process()) for n in (1, 8))
    assert one.networks_ == many.networks_


def test_pure_noise_gives_the_mean_and_no_claim():
    ratios, claims = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(1100, 10)), rng.normal(size=1100)
        model = default().fit(X[:100], y[:100])
        ratios.append(rmse(y[100:], model.predict(X[100:])) / rmse(y[100:], y[:100].mean()))
        claims.append(model.oof_r2_)
    assert np.mean(ratios) < 1.05
    assert np.mean(claims) < 0.03


@pytest.mark.parametrize(("noise", "reach", "limit"), [(1.0, 1.0, 1.1), (0.05, 1.5, 2.0)])
def test_a_line_stays_a_line(noise, reach, limit):
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, slopes = rng.uniform(-1, 1, (560, 6)), rng.normal(size=6)
        y = X[:60] @ slopes + noise * rng.normal(size=60)
        new = reach * X[60:]
        fits = default().fit(X[:60], y), RidgeCV(np.logspace(-4, 3)).fit(X[:60], y)
        errors.append([rmse(new @ slopes, model.predict(new)) for model in fits])
    ours, ridge = np.mean(errors, axis=0)
    assert np.hypot(ours, noise * (reach == 1)) < limit * np.hypot(ridge, noise * (reach == 1))


@pytest.mark.parametrize("size", [8, 9999])
def test_gross_errors_are_listed_and_do_no_harm(size):
    X, y = process(1060)
    y[[5, 20, 41]] += [size, -size, size]
    with pytest.warns(UserWarning, match=f"y = {y[5]:.6g} in row 5"):
        model = default().fit(X[:60], y[:60])
    assert model.set_aside_["value"].to_dict() == {row: y[row] for row in (5, 20, 41)}
    assert model.discounted_rows_.tolist() == [5, 20, 41]
    assert rmse(y[60:], model.predict(X[60:])) < 0.15
    assert model.oof_rmse_ > size / 5  # They still count against the model.


def test_a_steep_corner_is_no_gross_error():
    X, _ = process(60, 2)
    assert default().fit(X, np.exp(4 * X[:, 0]) + X[:, 1]).discounted_rows_.size == 0


def test_copies_of_rows_change_nothing():
    X, y = process(30)
    once, thrice = default().fit(X, y), default().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    np.testing.assert_allclose(once.predict(X), thrice.predict(X), atol=1e-9)
    assert once.oof_rmse_ == pytest.approx(thrice.oof_rmse_)


def test_test_rows_touch_nothing():
    X, y = process()
    subset = mf.split_rows(60, (0.8, 0.2), random_state=0)
    before = default().fit(X, y, subset=subset)
    y[subset == "test"] = 1e4
    after = default().fit(X, y, subset=subset)
    assert (after.networks_, after.oof_rmse_) == (before.networks_, before.oof_rmse_)


@pytest.mark.parametrize("rows", range(2, 13))
def test_few_rows(rows):
    X, y = process(rows)
    low, high = default().fit(X, y).predict_interval(X)
    assert np.isfinite(high - low).all()


def test_constant_columns():
    X, y = process()
    np.testing.assert_allclose(default().fit(X, np.full(60, 7.0)).predict(3 * X), 7)
    np.testing.assert_allclose(default().fit(0 * X, y).predict(X), y.mean(), atol=0.05)


def test_shares_follow_the_residuals():
    def shares(values, variance, scatter=(0, 0, 0)):
        residuals = Residuals(values, np.tile(scatter, (len(values), 1)), np.ones((len(values), 1)))
        return stacking_weights(residuals, np.array([1.0, 0, 0]), variance)

    noise = np.random.default_rng(0).normal(size=(2000, 3))
    # Equal, independent errors cancel best in equal shares, and a large one is of no use.
    np.testing.assert_allclose(shares(noise * [9, 1, 1], 100), [0, 0.5, 0.5], atol=0.05)
    assert shares(noise * [9, 1, 1], 100, scatter=(0, 0.9, 0))[1] > 0.7
    # Among equals, a line that is precise takes all, and one that explains nothing only its part.
    same = np.tile(noise[:, :1], 3)
    assert shares(same, 1e4).tolist() == [1, 0, 0]
    np.testing.assert_allclose(shares(same, 0.9), 1 / 3)


MODELS = {
    "default": default(),
    "lm": lm(),
    "best": lm(combine="best", n_restarts=50),
    "adam": lm(solver="adam", max_iter=300),
    "sweep": mf.NetSweep(lm(), {"hidden_layer_sizes": [2, 4]}),
}


@pytest.mark.parametrize("name", MODELS)
def test_intervals_cover(name):
    found = []
    for seed in range(10):
        X, y = process(600, noise=0.2, seed=seed)
        model = MODELS[name].fit(X[:100], y[:100])
        found.append([coverage(model, X[100:], y[100:], level) for level in (0.5, 0.9)])
    np.testing.assert_allclose(np.mean(found, axis=0), [0.52, 0.91], atol=0.055)


@pytest.mark.parametrize("name", ["default", "lm", "best"])
def test_intervals_widen_where_the_networks_disagree(name):
    X, y = process()
    model = MODELS[name].fit(X, y)
    near, far = (np.subtract(*model.predict_interval(k * X)[::-1]).mean() for k in (0.5, 5))
    assert far > 1.5 * near


@pytest.mark.parametrize("model", [default(), lm((6,))], ids=["default", "lm"])
@pytest.mark.parametrize("how", ["groups", "ordered"])
def test_a_run_is_not_judged_by_its_own_rows(model, how):
    """Each run has an offset of its own, which its constant input lets a network memorise."""
    rng = np.random.default_rng(0)
    run = np.arange(150) // 15
    X = np.c_[rng.normal(size=(10, 2))[run], rng.random(150)]
    y = rng.normal(size=10)[run] + X[:, 2] + rng.normal(0, 0.02, 150)
    flattered = model.set_params(ordered=False).fit(X, y, groups=np.arange(150)).oof_rmse_
    model.set_params(ordered=how == "ordered").fit(X, y, groups=run if how == "groups" else None)
    assert model.oof_rmse_ > 0.5 > 3 * flattered


def test_outside_data_finds_an_empty_corner():
    X, y = process(700, 2)
    filled = (X < 0).any(axis=1)
    X, y = X[filled], y[filled]
    model = lm().fit(X[:200], y[:200])
    assert model.outside_data([[0.7, 0.7], [-1.3, 0], [-0.5, -0.5]]).tolist() == [True, True, False]
    assert model.outside_data(X[200:]).mean() < 0.05
    assert not model.outside_data(X[:200]).any()


def test_outside_data_finds_a_broken_correlation_and_a_moved_constant():
    X, y = process(200, 8)
    X[:, 1], X[:, 7] = X[:, 0] + X[:, 1] / 100, 3
    new = np.repeat(X[np.abs(X[:, 0]).argmin()][None], 3, axis=0)
    new[1, 1], new[2, 7] = 0.6, 3.1
    assert lm().fit(X, y).outside_data(new).tolist() == [False, True, True]


@pytest.mark.parametrize("level", [0, 1, 90, "most"])
def test_coverage_is_a_share(level):
    X, y = process()
    with pytest.raises(ValueError, match="coverage"):
        lm().fit(X, y).predict_interval(X, level)


def test_kinds_that_have_lost_see_only_the_first_folds_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(450, 2))
    y = X @ [1, 2] + rng.normal(size=450)
    few, many = (default(n_jobs=threads).fit(X, y) for threads in (1, 32))
    assert few.runs_.equals(many.runs_)
    np.testing.assert_array_equal(few.predict(X), many.predict(X))
    deep = few.runs_[few.runs_["network"].str.count("-") == 3]
    assert set(deep["restart"] % 5) == {0, 1}
    assert few.replay(deep.index[-1]).runs_["train_mse"].item() == deep["train_mse"].iloc[-1]
