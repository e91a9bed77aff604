import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

import manyfit as mf
from support import from_start, is_coef, linearised, process, random_network, with_weights


def descent(hidden=(5,), **params):
    return mf.NetRegressor(hidden, **{"solver": "sgd", "random_state": 0} | params)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("rows", [21, 300])
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_full_batches_match_scikit_learn(backend, solver, rows, activation):
    X, y = process(rows)
    shared = {"solver": solver, "learning_rate_init": 0.02, "alpha": 0.3, "batch_size": rows}
    peer = MLPRegressor(
        hidden_layer_sizes=(5, 4), activation=activation, nesterovs_momentum=False, **shared
    )
    peer.set_params(max_iter=1, warm_start=True, random_state=0, n_iter_no_change=99).fit(X, y)
    start = mf.Network(peer.coefs_, peer.intercepts_, [activation, activation, "identity"])
    peer.set_params(max_iter=25).fit(X, y)
    model = from_start(start, max_iter=25, backend=backend, **shared).fit(X, y)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-10)


def test_weights_and_gaps_enter_the_gradient(backend):
    start = random_network((3, 4, 2), ["tanh", "tanh"])
    X, y = process(30, 3, 2)
    y = y / 3
    y[::4, 1] = np.nan
    weight = np.linspace(0.5, 1.5, 30)
    J, e = linearised(start, X, y, weight)
    downhill = np.einsum("nop,no->p", J, e) - 0.1 * is_coef(start) * start.weights
    expected = with_weights(start, start.weights + 0.5 * downhill / (weight @ ~np.isnan(y)).sum())
    params = {"solver": "sgd", "learning_rate_init": 0.5, "alpha": 0.1, "max_iter": 1}
    model = from_start(start, backend=backend, **params).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-13)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("batch_size", [1, 7, 32, 100])
def test_backends_agree_on_mini_batches(native, solver, batch_size):
    X, y = process(150, 3, 2)
    params = {"solver": solver, "batch_size": batch_size, "max_iter": 5, "n_restarts": 11}
    params["precision"] = "double"
    groups = np.arange(150) ** 2 // 900  # of unequal sizes, so the lanes fall out of step
    found, expected = (
        descent(backend=b, **params).fit(X, y, groups=groups) for b in (native, "numba")
    )
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-8)
    assert found.runs_["best_epoch"].tolist() == expected.runs_["best_epoch"].tolist()


def test_an_epoch_of_mini_batches_visits_each_row_once(backend):
    start = random_network((3, 2, 1), ["tanh", "identity"])
    X, y = process(40)
    tiny = {"solver": "sgd", "momentum": 0, "max_iter": 1, "backend": backend}
    moves = [
        from_start(start, batch_size=size, learning_rate_init=size * 1e-9, **tiny)
        .fit(X, y)
        .networks_[0]
        .weights
        - start.weights
        for size in (8, 40)
    ]
    np.testing.assert_allclose(*moves, rtol=1e-5)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
def test_ten_layers_train(solver, activation):
    X, y = process(100)
    model = descent((8,) * 10, activation=activation, solver=solver).fit(X, y)
    assert model.score(X, y) > 0.7


@pytest.mark.parametrize(
    ("stop", "params"),
    [
        ("validation", {"early_stopping": True, "n_iter_no_change": 3, "learning_rate_init": 0.2}),
        ("converged", {"tol": 0.05}),
        ("gradient", {"gradient_tol": 0.05}),
        ("goal", {"loss_goal": 0.1}),
        ("max_iter", {"max_iter": 3}),
    ],
)
def test_every_stop_reason(backend, stop, params):
    off = {"early_stopping": False, "tol": 0, "gradient_tol": 0}
    model = descent(**off | params, n_restarts=1, backend=backend).fit(*process())
    assert model.runs_["stop"].tolist() == [stop]


@pytest.mark.parametrize("rate", [30, 1e200])
def test_a_huge_step_is_called_divergence(backend, rate):
    with pytest.raises(ValueError, match=r"diverged in every run.*learning_rate_init"):
        descent(learning_rate_init=rate, backend=backend).fit(*process())


@pytest.mark.parametrize("combine", ["average", "best"])
def test_a_diverged_run_spoils_no_other(backend, combine):
    X, y = process()
    params = {"learning_rate_init": 0.45, "momentum": 0, "max_iter": 100, "n_restarts": 24}
    model = descent((3, 3), activation="identity", combine=combine, backend=backend, **params)
    with pytest.warns(ConvergenceWarning, match=r"\d+ of 24 runs diverged"):
        model.fit(X, y)
    lost = model.runs_["stop"] == "diverged"
    assert model.runs_["train_mse"].isna().tolist() == lost.tolist()
    alone = [model.replay(row).networks_[0] for row in model.runs_.index[~lost]]
    assert model.networks_ == alone if combine == "average" else model.networks_[0] in alone
