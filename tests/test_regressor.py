import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from support import from_start, lm, process, random_network

SOLVERS = ["lm", "bayes", "sgd", "adam"]


def test_the_printed_weights_give_the_output(backend):
    X, y = process()
    X, y = 1e5 + 50 * X, 1e-3 + 1e-4 * y
    model = lm(combine="best", backend=backend).fit(X, y)
    far = 1e5 + 5 * (X - 1e5)
    (w, v), (b, c) = model.coefs_, model.intercepts_
    np.testing.assert_allclose(model.predict(far), (np.tanh(far @ w + b) @ v + c)[:, 0], rtol=1e-9)
    assert model.score(X, y) > 0.9


def test_an_average_is_the_mean_of_its_networks(backend):
    X, y = process(outputs=2)
    model = lm(output_activation="logistic", backend=backend).fit(X, 100 * y)
    expected = np.mean([network.predict(X) for network in model.networks_], axis=0)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-10)
    assert model.score(X, 100 * y) > 0.7
    with pytest.raises(AttributeError, match="averages 4"):
        _ = model.coefs_


@pytest.mark.parametrize("solver", SOLVERS)
def test_constant_inputs_change_nothing(backend, solver):
    X, y = process()
    model = lm(solver=solver, backend=backend)
    expected = model.fit(X, y).predict(X)
    model.fit(np.insert(X, 0, 0.1, axis=1), y)
    np.testing.assert_allclose(model.predict(np.insert(X, 0, 99, axis=1)), expected, atol=1e-12)
    assert model.networks_[0].sizes == (4, 3, 1)


def test_only_constant_inputs_give_the_mean(backend):
    X, y = process()
    model = lm(early_stopping=False, backend=backend).fit(np.ones_like(X), y)
    np.testing.assert_allclose(model.predict(X), y.mean(), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("output", ["identity", "logistic"])
def test_a_constant_target_is_predicted_exactly(backend, solver, output):
    X, y = process(outputs=2)
    y[:, 0] = 1e-3
    model = lm(solver=solver, output_activation=output, backend=backend).fit(X, y)
    np.testing.assert_allclose(model.predict(5 * X)[:, 0], 1e-3, rtol=1e-12)
    np.testing.assert_allclose(model.fit(X, y[:, 0]).predict(5 * X), 1e-3, rtol=1e-12)


@pytest.mark.parametrize("scaling", ["auto", (-1, 1)])
def test_units_and_offsets_do_not_matter(scaling):
    X, y = process()
    model = lm(scaling=scaling, max_iter=8)
    expected = model.fit(X, y).predict(X)
    other = X * [1e-9, 1, 1e12] + [0, 273, 0]
    found = model.fit(other, 1e6 * y - 5).predict(other)
    np.testing.assert_allclose((found + 5) / 1e6, expected, atol=1e-7)


def test_integers_act_as_floats():
    X, y = (np.round(100 * values) for values in process())
    expected = lm().fit(X, y).predict(X)
    found = lm().fit(X.astype(np.int16), y.astype(int).tolist()).predict(X.astype(int))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("labelled", [False, True])
def test_a_weight_is_a_count_of_copies(solver, labelled):
    X, y = process()
    copies = np.arange(60) % 3
    subset = mf.split_rows(60, random_state=0) if labelled else np.full(60, "train")
    rows = np.repeat(np.arange(60), copies)[::-1]
    model = lm(solver=solver, alpha=0.1)
    expected = model.fit(X[rows], y[rows], subset=subset[rows]).predict(X)
    found = model.fit(X, y, sample_weight=copies * 1e-30, subset=subset).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_a_gap_adds_nothing(backend):
    start = random_network((3, 4, 2), ["tanh", "identity"])
    alone = mf.Network(
        [start.coefs[0], start.coefs[1][:, :1]],
        [start.intercepts[0], start.intercepts[1][:1]],
        start.activations,
    )
    X, y = process(outputs=2)
    y[:, 1] = np.nan
    y[0, 1] = start.predict(X)[0, 1]
    first = from_start(start, solver="lm", max_iter=0, backend=backend).fit(X, y)
    expected = np.mean((alone.predict(X) - y[:, 0]) ** 2)
    assert first.runs_.loc[0, "train_mse"] == pytest.approx(expected / 2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_test_rows_touch_nothing(solver):
    X, y = process()
    subset = mf.split_rows(60, (0.8, 0.2), random_state=0)
    model = lm(solver=solver, combine="best")
    expected = model.fit(X, y, subset=subset).networks_
    X[subset == "test"], y[subset == "test"] = 1e3, -1e3
    assert model.fit(X, y, subset=subset).networks_ == expected


def test_validation_rows_never_train():
    X, y = process()
    subset = mf.split_rows(60, random_state=0)
    model = lm(early_stopping=False)
    expected = model.fit(X[subset == "train"], y[subset == "train"]).networks_
    assert model.fit(X, y, subset=subset).networks_ == expected


def test_best_keeps_the_lowest_validation_error_and_any_run_replays(backend):
    X, y = process()
    model = lm(n_restarts=20, combine="best", backend=backend).fit(X, y)
    runs = model.runs_
    assert model.replay(runs["validation_mse"].idxmin()).networks_ == model.networks_
    again = model.replay(runs.iloc[13])
    pd.testing.assert_frame_equal(again.runs_, runs.iloc[[13]].reset_index(drop=True))
    assert len(again.history_) == runs.loc[13, "epochs"] + 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rows", range(1, 13))
def test_few_rows_fit_or_say_why_not(solver, rows):
    X, y = process(rows)
    if rows == 1 and solver != "bayes":
        with pytest.raises(ValueError, match="1 sample"):
            lm(solver=solver).fit(X, y)
    else:
        assert np.isfinite(lm(solver=solver).fit(X, y).predict(X)).all()


@pytest.mark.parametrize(("activation", "length"), [("tanh", 1.4), ("logistic", 2.8)])
def test_nguyen_widrow_starts(activation, length):
    X, y = process(inputs=2)
    X[:2] = [[-1, -1], [1, 1]]
    model = lm((9,), activation=activation, n_restarts=1, max_iter=0, scaling=None).fit(X, y)
    np.testing.assert_allclose(np.linalg.norm(model.coefs_[0], axis=0), 3 * length)
    np.testing.assert_allclose(model.intercepts_[0], np.linspace(-3, 3, 9) * length, atol=1e-14)


def test_glorot_starts():
    model = lm((47,), init="glorot", n_restarts=1, max_iter=0, scaling=None).fit(*process())
    assert 0.95 < np.abs(model.coefs_[0]).max() / np.sqrt(6 / 50) < 1


@pytest.mark.parametrize("output", ["identity", "logistic"])
def test_a_starting_network_is_in_raw_units(output):
    start = random_network((3, 4, 1), ["tanh", output], output_scale=40, output_offset=-20)
    X, y = process()
    model = mf.NetRegressor(solver="lm", init=start, max_iter=0).fit(3 * X + 1, y)
    np.testing.assert_allclose(model.predict(X), start.predict(X), atol=1e-12)


def test_a_failed_fit_leaves_the_last_model_whole():
    X, y = process()
    model = lm().fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2], y * np.nan)
    np.testing.assert_array_equal(model.predict(X), expected)
