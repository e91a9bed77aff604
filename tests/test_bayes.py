import numpy as np
import pytest

import manyfit as mf
from manyfit.engine.job import Evidence
from support import from_start, linearised, process, random_network, reference_bayes, rmse


def bayes(hidden=(6,), **params):
    return mf.NetRegressor(hidden, **{"n_restarts": 4, "random_state": 0} | params)


@pytest.mark.parametrize(
    ("sizes", "rows"), [((3, 4, 1), 60), ((3, 9, 1), 21), ((4, 9, 8, 2), 55), ((4, 9, 8, 2), 90)]
)
def test_effective_weights_match_the_formula(backend, sizes, rows):
    start = random_network(sizes, ["tanh"] * (len(sizes) - 2) + ["identity"])
    X, y = process(rows, sizes[0], sizes[-1])
    model = from_start(start, max_iter=2, backend=backend).fit(X, y)
    J, e = linearised(model.networks_[0], X, y, np.ones(rows))
    curvatures = np.linalg.svdvals(J.reshape(e.size, -1)) ** 2
    expected = (curvatures / (curvatures + Evidence().first_decay)).sum()
    assert model.runs_.loc[0, "effective_weights"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("rows", "outputs"), [(20, 1), (100, 1), (15, 2), (100, 3)])
def test_it_follows_the_evidence_written_in_numpy_through_four_tunings(backend, rows, outputs):
    X, y = process(rows, 3, outputs, noise=0.1)
    start = random_network((3, 5, outputs), ["tanh", "identity"])
    expected, effective = reference_bayes(start, X, y, epochs=16)
    found = from_start(start, max_iter=16, backend=backend).fit(X, y)
    np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-7)
    assert found.runs_.loc[0, "effective_weights"] == pytest.approx(effective)


def test_an_idle_input_is_switched_off(backend):
    X, y = process(150, 2)
    X = np.c_[X, np.random.default_rng(5).uniform(-1, 1, 150)]
    (network,) = bayes(combine="best", backend=backend).fit(X, y).networks_
    slopes = np.abs(network.input_gradient(X)).mean(axis=(0, 1))
    assert slopes[2] < 0.1 * slopes[:2].min()


def test_a_noisy_output_does_not_spoil_a_clean_one(backend):
    X, y = process(400, 3, 2, noise=0)
    noisy = y + np.random.default_rng(1).normal(size=y.shape) * [0.005, 1]
    predicted = bayes((8,), backend=backend).fit(X[:120], noisy[:120]).predict(X[120:])
    assert rmse(y[120:, 0], predicted[:, 0]) < 0.02


def test_few_of_many_weights_are_effective_on_a_line(backend):
    X, _ = process(80)
    y = X @ [1, 2, 3] + np.random.default_rng(0).normal(0, 0.3, 80)
    runs = bayes((12,), backend=backend).fit(X, y).runs_
    assert (runs["n_weights"] == 61).all()
    assert runs["effective_weights"].between(3, 15).all()
