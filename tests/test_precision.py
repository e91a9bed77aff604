"""Single precision and shares of the rows, against double precision and NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import manyfit as mf
from conftest import NATIVE
from support import from_start, lm, process, random_network, reference_lm, rmse

pytestmark = pytest.mark.parametrize("core", NATIVE)

# Between them: both systems, in lanes and alone, with the right-hand side in and below a band.
SHAPES = [
    ((3, 4, 1), 50),
    ((9, 15, 1), 80),
    ((6, 30, 1), 104),
    ((6, 30, 1), 112),
    ((2, 5, 3), 7),
    ((2, 8, 2), 300),
    ((5, 9, 10, 1), 240),
    ((4, 17, 16, 2), 150),
]
UNSTOPPED = {"early_stopping": False, "tol": 0, "gradient_tol": 0}


def tanh_network(sizes):
    return random_network(sizes, ["tanh"] * (len(sizes) - 2) + ["identity"])


def both(model, X, y, **fit):
    return [
        mf.NetRegressor(**model.get_params() | {"precision": p}).fit(X, y, **fit)
        for p in ("auto", "double")
    ]


@pytest.mark.parametrize(("sizes", "rows"), SHAPES)
@pytest.mark.parametrize("alpha", [0, 0.02])
def test_a_step_matches_numpy(core, sizes, rows, alpha):
    start, (X, y) = tanh_network(sizes), process(rows, sizes[0], sizes[-1])
    expected = reference_lm(start, X, y, np.ones(rows), alpha, 1)[0].predict(X)
    model = from_start(start, solver="lm", alpha=alpha, max_iter=1, backend=core, precision="auto")
    assert 0 < rmse(expected, model.fit(X, y).predict(X)) < 5e-3


@pytest.mark.parametrize(("sizes", "rows"), SHAPES)
def test_the_evidence_is_that_of_double(core, sizes, rows):
    model = from_start(tanh_network(sizes), max_iter=7, damping=1, backend=core)
    found, expected = both(model, *process(rows, sizes[0], sizes[-1]))
    pd.testing.assert_frame_equal(found.runs_, expected.runs_, rtol=0.02)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("batch_size", [7, 100, 200])
def test_descent_follows_double(core, solver, batch_size):
    X, y = process(150, 3, 2)
    model = lm(solver=solver, batch_size=batch_size, max_iter=5, n_restarts=19, backend=core)
    found, expected = both(model, X, y)
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-4)


@pytest.mark.parametrize(("sizes", "rows"), [((3, 2, 1), 200), ((5, 6, 1), 6000), ((3, 2, 2), 100)])
def test_a_noise_free_teacher_is_recovered(core, sizes, rows):
    teacher, X = tanh_network(sizes), 2 * process(rows + 100, sizes[0])[0]
    model = lm(sizes[1:-1], n_restarts=24, combine="best", max_iter=150, backend=core, **UNSTOPPED)
    model.fit(X[100:], teacher.predict(X[100:]))
    assert rmse(teacher.predict(X[:100]), model.predict(X[:100])) < 1e-10


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_descent_carries_on_past_single_precision(core, solver):
    X, _ = process(40)
    y = X @ [1, -2, 0.5]
    model = lm((), solver=solver, max_iter=1500, n_restarts=1, backend=core, **UNSTOPPED).fit(X, y)
    assert model.history_["train_mse"].min() < 1e-20


@pytest.mark.parametrize(("solver", "noise"), [("lm", 0.05), ("lm", 1e-5), ("bayes", 1e-3)])
def test_final_errors_have_the_spread_of_double(core, solver, noise):
    X, y = process(80, noise=noise)
    model = lm((6,), solver=solver, n_restarts=150, max_iter=60, backend=core)
    assert (
        ks_2samp(*(m.runs_["train_mse"] for m in both(model, X, y)), method="asymp").pvalue > 0.05
    )


def test_reported_errors_are_those_of_the_model(core):
    X, y = process(noise=0.3)
    subset = mf.split_rows(60, random_state=0)
    model = lm((8,), n_restarts=1, backend=core).fit(X, y, subset=subset)
    for name in ("train", "validation", "test"):
        error = rmse(y[subset == name], model.predict(X[subset == name])) ** 2
        assert model.runs_.loc[0, f"{name}_mse"] == pytest.approx(error, rel=1e-12)


def test_a_start_that_is_kept_is_not_rounded(core):
    start, (X, y) = tanh_network((3, 4, 1)), process()
    model = from_start(start, max_iter=0, backend=core, precision="auto").fit(X, y)
    np.testing.assert_array_equal(model.networks_[0].weights, start.weights)


@pytest.mark.parametrize(("offset", "scale"), [(1e7, 1), (0, 1e25), (0, 1e-25)])
def test_unscaled_values_beyond_single_precision(core, offset, scale):
    X, y = process()
    model = lm((), scaling=None, damping=1e-3 * min(scale, 1) ** 2, backend=core, **UNSTOPPED)
    found, expected = (m.score(offset + scale * X, y) for m in both(model, offset + scale * X, y))
    assert found == pytest.approx(expected, abs=0.02)


def test_a_long_sorted_table_with_a_rare_level_fits_as_with_all_rows(core):
    X, y = process(4000, 5, noise=0.02)
    X, y = X[order := X[:, 0].argsort()], y[order]
    rare = np.arange(4000) % 800 == 0
    X, y = np.c_[X, rare], y + 3 * rare
    found, expected = both(lm((12,), solver="bayes", max_iter=40, backend=core), X, y)
    assert rmse(y, found.predict(X)) < 1.05 * rmse(y, expected.predict(X))
    assert rmse(y[rare], found.predict(X[rare])) < 2 * rmse(y[rare], expected.predict(X[rare]))


def test_an_output_that_few_rows_have_is_fitted(core):
    X, y = process(2000, 4, 2, noise=0.01)
    y[100:, 1] = np.nan
    found, expected = both(lm((10,), solver="bayes", max_iter=60, backend=core), X, y)
    assert found.runs_["train_mse"].median() < 1.5 * expected.runs_["train_mse"].median()


def test_shares_give_way_where_a_few_rows_hold_the_curvature(core):
    X, y = process(3000, noise=0.01)
    model = lm((10,), solver="bayes", n_restarts=8, max_iter=200, scaling=None, backend=core)
    found, expected = (m.runs_["train_mse"].median() for m in both(model, 30 * X, y))
    assert found < 2 * expected
    found, expected = (m.runs_["train_mse"].median() for m in both(model, X, y + 1500))
    assert found < 2 * expected


def test_a_direction_that_single_precision_cannot_see_is_found(core):
    X, _ = process(300, 4)
    y = X @ [1, 2, -1, 1]
    X[:, 3] = X[:, 0] + 1e-5 * X[:, 3]
    model = lm((), n_restarts=32, max_iter=100, gradient_tol=0, backend=core).fit(X, y)
    assert model.runs_["train_mse"].max() < 1e-8
