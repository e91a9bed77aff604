"""Single calls, from the smallest to the largest."""

import warnings

import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

import manyfit as mf
from workloads import Workload

SMALL = Workload("small", (9, 4, 1), 80, 1)
LARGE = Workload("large", (8, 20, 1), 100_000, 1)


def test_one_small_fit(measure):
    x, y = SMALL.data()
    model = mf.NetRegressor((4,), solver="lm", n_restarts=1, random_state=0)
    assert measure("one small fit", "manyfit", lambda: model.fit(x, y)).n_iter_ > 6


@pytest.mark.parametrize(("label", "threads"), [("manyfit", 1), ("two threads", 2)])
def test_one_large_fit(measure, label, threads):
    x, y = LARGE.data()
    model = LARGE.estimator(n_jobs=threads, scaling="auto")
    assert measure("one large fit", label, lambda: model.fit(x, y)).score(x, y) > 0.9


@pytest.mark.parametrize("contestant", ["manyfit", "numpy", "scikit-learn"])
@pytest.mark.parametrize(("task", "rows"), [("a million rows", 10**6), ("one row", 1)])
def test_predict(measure, contestant, task, rows):
    x, y = Workload("", (8, 10, 1), 100, 1).data()
    model = mf.NetRegressor((10,), solver="lm", n_restarts=1, n_jobs=1, random_state=0).fit(
        x, y[:, 0]
    )
    with warnings.catch_warnings(action="ignore"):
        peer = MLPRegressor(hidden_layer_sizes=10, activation="tanh", max_iter=1).fit(x, y[:, 0])
    (w, v), (b, c) = peer.coefs_, peer.intercepts_ = model.coefs_, model.intercepts_

    def in_numpy(new):
        hidden = new @ w
        hidden += b
        return np.tanh(hidden, out=hidden) @ v[:, 0] + c

    predict = {"manyfit": model.predict, "numpy": in_numpy, "scikit-learn": peer.predict}
    new = np.random.default_rng(0).uniform(-1, 1, (rows, 8))
    found = measure(f"predict {task}", contestant, lambda: predict[contestant](new))
    np.testing.assert_allclose(found, in_numpy(new), atol=1e-12)
