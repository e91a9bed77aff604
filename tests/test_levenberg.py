import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import manyfit as mf
from support import from_start, lm, process, random_network, reference_lm, rmse

# Between them: both systems, in lanes and alone, over one block of rows and over many.
SHAPES = [
    ((3, 1), 20),
    ((3, 4, 1), 50),
    ((3, 4, 1), 2500),
    ((9, 15, 1), 80),
    ((6, 30, 1), 130),
    ((2, 5, 3), 7),
    ((2, 8, 2), 300),
    ((5, 9, 10, 1), 240),
    ((4, 17, 16, 2), 290),
]


def assert_follows_reference(backend, start, rows, alpha, epochs=5):
    X, y = process(rows, start.sizes[0], start.sizes[-1])
    y = 0.5 + y / 10
    weight = np.random.default_rng(1).uniform(0.2, 2, rows)
    if y.ndim > 1:
        y[1::3, 0] = np.nan
    expected, damping = reference_lm(start, X, y, weight / weight.mean(), alpha, epochs)
    model = from_start(start, solver="lm", alpha=alpha, max_iter=epochs, backend=backend)
    model.fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(model.history_["damping"], damping)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), rtol=0, atol=2e-8)


@pytest.mark.parametrize(("sizes", "rows"), SHAPES)
@pytest.mark.parametrize("alpha", [0, 0.02])
def test_first_epochs_match_numpy(backend, sizes, rows, alpha):
    names = [*["tanh", "logistic"][: len(sizes) - 2], "logistic" if sizes[-1] > 1 else "identity"]
    assert_follows_reference(
        backend,
        random_network(sizes, names),
        rows,
        alpha,
        min(5, rows // 10 + 1) if len(sizes) > 2 else 1,
    )


@given(
    sizes=st.lists(st.integers(1, 7), min_size=3, max_size=5),
    rows=st.integers(5, 70),
    name=st.sampled_from(["tanh", "logistic", "relu"]),
    alpha=st.sampled_from([0, 0.1]),
)
def test_a_step_matches_numpy_on_any_shape(backend, sizes, rows, name, alpha):
    start = random_network(sizes, [name] * (len(sizes) - 2) + ["identity"])
    assert_follows_reference(backend, start, rows, alpha, epochs=1)


def test_matlab_run_replays(backend, outside_data):
    run = json.loads((outside_data / "matlab" / "trainlm_run.json").read_text())
    X, y = np.array(run["X"]), np.array(run["y"], float)
    half = np.ptp(y) / 2
    subset = np.full(len(y), "train", object)
    subset[run["validation"]], subset[run["test"]] = "validation", "test"
    start = mf.Network(run["initial"]["coefs"], run["initial"]["intercepts"], ["tanh", "identity"])
    damping = run["mu"][0] * len(run["train"]) / half**2
    model = mf.NetRegressor(solver="lm", init=start, scaling=None, damping=damping, backend=backend)
    model.set_params(precision="double")
    model.fit(2 * (X - X.min(0)) / np.ptp(X, axis=0) - 1, (y - y.min()) / half - 1, subset=subset)
    for column in ("train_mse", "validation_mse"):
        np.testing.assert_allclose(model.history_[column] * half**2, run[column], rtol=1e-8)
    assert model.runs_.loc[0, ["best_epoch", "epochs", "stop"]].tolist() == [15, 21, "validation"]


def test_early_stopping_follows_trainlms_rule_written_in_numpy(backend):
    """Six epochs in a row above the best validation error end it, and the best weights are kept."""
    (X, y), start = process(70, noise=0.3), random_network((3, 6, 1), ["tanh", "identity"])
    steps = [reference_lm(start, X[:45], y[:45], np.ones(45), 0, k)[0] for k in range(25)]
    errors = [np.mean((y[45:] - each.predict(X[45:])) ** 2) for each in steps]
    last = next(k for k in range(25) if k - np.argmin(errors[: k + 1]) == 6)
    model = from_start(start, solver="lm", early_stopping=True, backend=backend)
    model.fit(X, y, subset=["train"] * 45 + ["validation"] * 25)
    np.testing.assert_allclose(model.history_["validation_mse"], errors[: last + 1], rtol=1e-7)
    np.testing.assert_allclose(model.predict(X), steps[last - 6].predict(X), atol=1e-7)


def test_a_linear_network_with_decay_is_ridge(backend):
    X, y = process()
    model = lm((), alpha=3, scaling=None, early_stopping=False, tol=0, backend=backend).fit(X, y)
    np.testing.assert_allclose(model.predict(X), Ridge(3).fit(X, y).predict(X), atol=1e-7)


@pytest.mark.parametrize(
    ("stop", "params"),
    [
        ("validation", {"early_stopping": True, "hidden": (10,)}),
        ("converged", {"tol": 1e-2}),
        ("gradient", {"gradient_tol": 1e-2}),
        ("goal", {"loss_goal": 0.05}),
        ("max_iter", {"max_iter": 3}),
        ("damping", {"hidden": ()}),
    ],
)
def test_every_stop_reason(backend, stop, params):
    off = {"early_stopping": False, "tol": 0, "gradient_tol": 0, "max_iter": 500}
    model = lm(**off | params, n_restarts=1, backend=backend).fit(*process())
    assert model.runs_["stop"].tolist() == [stop]


def test_the_goal_is_in_target_units(backend):
    X, y = process()
    model = lm(n_restarts=1, early_stopping=False, loss_goal=500, backend=backend).fit(X, 100 * y)
    errors = model.history_["train_mse"]
    assert errors.iloc[-1] <= 500 < errors.iloc[-2]


def test_early_stopping_returns_the_best_weights(backend):
    X, y = process(noise=0.3)
    subset = mf.split_rows(60, random_state=0)
    model = lm((8,), n_restarts=1, max_iter=200, backend=backend).fit(X, y, subset=subset)
    history, run = model.history_, model.runs_.iloc[0]
    assert run.best_epoch == history["validation_mse"].idxmin() == run.epochs - 6
    for name in ("train", "validation", "test"):
        error = rmse(y[subset == name], model.predict(X[subset == name])) ** 2
        assert run[f"{name}_mse"] == pytest.approx(error)
        assert history.loc[run.best_epoch, f"{name}_mse"] == pytest.approx(error)


def test_an_exact_fit_ends(backend):
    X, y = process(8)
    off = {"early_stopping": False, "tol": 0, "gradient_tol": 0}
    model = lm((10,), max_iter=10**9, backend=backend, **off).fit(X, y)
    assert set(model.runs_["stop"]) == {"damping"}
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)


@pytest.mark.parametrize("rows", [10, 100])
def test_a_singular_system_raises_the_damping(backend, rows):
    X, y = process(rows)
    X = np.c_[X, X, X]
    model = lm(damping=1e-300, early_stopping=False, backend=backend).fit(X, y)
    assert model.score(X, y) > 0.8


def test_an_overflowing_trial_is_rejected(backend):
    X, y = process()
    model = lm((3, 3), activation="relu", scaling=None, backend=backend).fit(X * 1e70, y * 1e70)
    assert np.isfinite(model.predict(X * 1e70)).all()


def test_a_noise_free_teacher_is_recovered(backend):
    teacher = random_network((3, 2, 1), ["tanh", "identity"])
    X, _ = process(300)
    model = lm((2,), n_restarts=16, combine="best", max_iter=500, gradient_tol=0, backend=backend)
    model.fit(X[:200], teacher.predict(X[:200]))
    assert rmse(teacher.predict(X[200:]), model.predict(X[200:])) < 1e-9


def test_a_million_weights_are_refused():
    with pytest.raises(ValueError, match=r"1,006,001 weights.*adam"):
        lm((1000, 1000)).fit(*process())
