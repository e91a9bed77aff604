"""Simulated data, and plain NumPy versions of the solvers to test against."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy.stats import gmean

import manyfit as mf
from manyfit.backends.batch import Course
from manyfit.cli import main
from manyfit.model.ensemble import Stack

ROOT = Path(__file__).parent.parent
COATING = ROOT / "examples" / "data" / "coating.csv"
SAVED, CASES = ROOT / "tests" / "saved", ROOT / "tests" / "cases"


def process(rows=60, inputs=3, outputs=1, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, inputs))
    u, v = X @ rng.normal(size=(2, inputs, outputs)) / np.sqrt(inputs)
    y = np.sin(2 * u) + u * v + noise * rng.normal(size=u.shape)
    return X, y[:, 0] if outputs == 1 else y


def lm(hidden=(3,), **params):
    defaults = {"solver": "lm", "n_restarts": 4, "max_iter": 30, "random_state": 0}
    return mf.NetRegressor(hidden, **defaults | params)


def random_network(sizes, activations, seed=0, **scaling):
    rng = np.random.default_rng(seed)
    coefs = [rng.normal(size=shape) / np.sqrt(shape[0]) for shape in pairwise(sizes)]
    return mf.Network(coefs, [rng.normal(size=n) / 3 for n in sizes[1:]], activations, **scaling)


def with_weights(network, weights):
    scaling = network.output_scale, network.output_offset
    return next(iter(Stack(network.sizes, network.activations, weights[None], *scaling)))


def from_start(start, **params):
    """One run from a given network, with nothing scaled and only max_iter to stop it."""
    off = {"scaling": None, "early_stopping": False, "tol": 0, "gradient_tol": 0}
    return mf.NetRegressor(init=start, **off | {"precision": "double"} | params)


def is_coef(network):
    layers = zip(network.coefs, network.intercepts, strict=True)
    return np.concatenate([np.r_[np.ones(w.size), np.zeros(b.size)] for w, b in layers])


def linearised(network, X, y, weight):
    """The Jacobian and residuals, (rows, outputs, ...), each row times the root of its weight."""
    y = y.reshape(len(X), -1)
    root = np.sqrt(weight)[:, None] * ~np.isnan(y)
    residuals = root * np.nan_to_num(y - network.predict(X).reshape(y.shape))
    return root[..., None] * network.jacobian(X), residuals


def reference_lm(network, X, y, weight, alpha, epochs):
    """Returns the last network, and the damping after each epoch."""
    decay, mu = alpha * is_coef(network), [1e-3]

    def objective(net):
        return (linearised(net, X, y, weight)[1] ** 2).sum() + decay @ net.weights**2

    for _ in range(epochs):
        J, e = linearised(network, X, y, weight)
        J, w, trying = J.reshape(e.size, -1), network.weights, mu[-1]
        while True:
            step = np.linalg.solve(J.T @ J + np.diag(decay + trying), J.T @ e.ravel() - decay * w)
            if objective(trial := with_weights(network, w + step)) < objective(network):
                break
            trying *= 10
        network = trial
        mu.append(trying / 10)
    return network, mu


def reference_bayes(network, X, y, epochs):
    """The evidence update of docs/methods.md. Returns the network and its effective weights."""
    y, mu, w = y.reshape(len(X), -1), 5e-3, network.weights
    # One decay for each input, for each later layer, and for each layer's biases
    names = [
        (l, "bias" if i == len(coefs) else i * (l == 0))
        for l, coefs in enumerate(network.coefs)
        for i in range(len(coefs) + 1)
        for _ in range(coefs.shape[1])
    ]
    group = pd.factorize(pd.Series(names))[0]
    decay, precision, spent = np.full(len(w), 0.05), np.ones(y.shape[1]), 0.0

    def system():
        J, e = linearised(with_weights(network, w), X, y, np.ones(len(X)))
        return np.einsum("o,nop,noq->pq", precision, J, J), np.einsum(
            "o,nop,no->p", precision, J, e
        )

    def sse(w):
        return ((y - with_weights(network, w).predict(X).reshape(y.shape)) ** 2).sum(axis=0)

    def noise():
        return sse(w) / max(len(y) * (1 - 1.4 * spent / y.size), 1)

    def determined():
        return 1 - decay * np.linalg.inv(system()[0] + np.diag(decay)).diagonal()

    for epoch in range(epochs):
        if epoch >= 5 and epoch % 3 == 2:
            precision = gmean(noise()) / noise()
            spent = (each := determined()).sum()
            shares = (np.bincount(group, each) + 0.5) / (np.bincount(group, w * w) + 0.125)
            decay = gmean(noise()) * shares[group]
        curvature, gradient = system()
        while True:
            trial = w + np.linalg.solve(curvature + np.diag(decay + mu), gradient - decay * w)
            if precision @ (sse(trial) - sse(w)) + decay @ (trial**2 - w**2) < 0:
                break
            mu *= 5
        w, mu = trial, mu / 3
    return with_weights(network, w), determined().sum()


def rmse(y, predicted):
    return float(np.sqrt(np.mean((np.asarray(y) - predicted) ** 2)))


def run(*words):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def refusal(*words):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code != 0
    return done.stderr


def plant(rows=80):
    X, y = process(rows)
    return pd.DataFrame(X, columns=["feed", "heat", "air"]).assign(y=y)


def random_course(seed):
    """With the weights of a stable closed loop."""
    rng = np.random.default_rng(seed)
    lags, past, inputs, outputs = rng.integers([1, 0, 0, 1], [5, 4, 3, 4]).tolist()
    columns, hidden = lags * outputs + (past + 1) * inputs, int(rng.choice([0, 1, 3, 8, 17]))
    sizes = np.array([columns, *[hidden] * (hidden > 0), outputs])
    y = np.where(
        rng.random((70, outputs)) < rng.choice([0.1, 0.9]), rng.normal(size=(70, outputs)), np.nan
    )
    rule = np.vstack(
        [rng.normal(size=outputs), [[-9] * outputs, [9] * outputs], rng.random((4, outputs))]
    )
    course = Course(
        sizes, np.array([1] * (hidden > 0) + [0]), lags, rng.normal(size=(70, inputs)), y,
        np.array([0, 1, 3, 70]), int(rng.choice([1, 2, 5])), int(rng.choice([0, 7])), rule,
    )  # fmt: skip
    return course, rng.normal(
        size=(columns + 1) * (hidden + outputs) + hidden * outputs
    ) / columns / 2
