"""The kernels of closed loops, against plain NumPy and finite differences."""

import numpy as np
import pytest

from manyfit import backends
from manyfit.backends.batch import DIVERGED, Batch, Options
from support import random_course

NAMES = [*(f"cpp-{isa}" for isa in backends.instruction_sets()), "numba"]
on_each = pytest.mark.parametrize("core", list(map(backends.load, NAMES)), ids=NAMES)
ROWS, DAMPING = 130, 0.5


def step(w, x, hidden):
    x = np.append(x, 1)
    first, last = w[: len(x) * hidden].reshape(len(x), hidden), w[len(x) * hidden :]
    return np.r_[np.tanh(x @ first), x] @ last.reshape(hidden + len(x), -1)


def batch_of(seed, single=False, runs=1):
    course, w = random_course(seed)
    rng, (inputs, *hidden, outputs) = np.random.default_rng(seed), course.sizes
    fans = inputs + 1 + sum(inputs + 1 + units for units in hidden)
    options = Options(
        0, 1, 9, 1, False, 0.0, 0.0, 0.0, DAMPING, 0.1, 10.0, 0.1, 0.0, 1, 1, 0.5, 1.0, single, 0
    )
    return Batch(
        course.sizes, course.activations, options,
        rng.normal(size=(ROWS, inputs)), rng.normal(size=(ROWS, outputs)) / 9,
        rng.choice([0, 0.5, 2], (ROWS, outputs)), np.ones(outputs),
        np.zeros(fans), np.ones(fans), np.zeros(fans, np.int64), np.zeros(0, np.int8),
        3 * (np.arange(ROWS)[None] // 10 == 2).astype(np.int8), np.zeros(runs, np.int64),
        np.tile(w, (runs, 1)), np.zeros(runs, np.uint64),
        course.lags, (rng.random(ROWS) < 0.02).astype(np.int8),
    )  # fmt: skip


def residuals(batch, w, role):
    fed, found, before = batch.lags * batch.y.shape[1], [], -2
    for row in np.flatnonzero(batch.roles[0] == role):
        if batch.restart[row] or row != before + 1:
            past = batch.x[row, :fed]
        y = step(w, np.r_[past, batch.x[row, fed:]], sum(batch.sizes[1:-1]))
        past, before = np.r_[y, past][:fed], row
        found.append(np.sqrt(batch.weight[row]) * (batch.y[row] - y))
    return np.array(found)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5, 8])
@on_each
def test_a_step_follows_the_jacobian_of_finite_differences(core, seed):
    w = (batch := batch_of(seed)).starts[0]
    moved = [residuals(batch, w - h, 0) - residuals(batch, w + h, 0) for h in 1e-6 * np.eye(len(w))]
    J, e = np.reshape(moved, (len(w), -1)).T / 2e-6, residuals(batch, w, 0).ravel()
    for single, tolerance in ((False, 1e-7), (True, 1e-3)):
        found = core.train(batch_of(seed, single), history_epochs=2)
        mu = found.history[0, 1, -1] * 10
        expected = w + np.linalg.solve(J.T @ J + mu * np.eye(len(w)), J.T @ e)
        np.testing.assert_allclose(found.weights[0], expected, atol=tolerance)
        held_out = (residuals(batch, found.weights[0], 3) ** 2).sum(axis=0)
        np.testing.assert_allclose(found.errors[0, 3] * batch.weight[20:30].sum(axis=0), held_out)


@on_each
def test_an_unstable_run_spoils_no_other(core):
    batch = batch_of(2, single=True, runs=3)
    batch.starts[1] = 1e6
    found, alone = core.train(batch), core.train(batch_of(2, single=True))
    assert (found.stop == DIVERGED).tolist() == [False, True, False]
    np.testing.assert_array_equal(found.weights[[0, 2]], alone.weights[[0, 0]])


@pytest.mark.parametrize("seed", range(8))
@on_each
def test_with_full_gain_measurements_replace_the_past(core, seed):
    """And beyond the delay, or with none, the loop runs on its own."""
    course, w = random_course(seed)
    rows, outputs = course.y.shape
    y, fed = np.random.default_rng(seed).normal(size=course.y.shape), course.lags * outputs
    course.rule[3:6] = [[1], [0], [0]]
    course = course._replace(
        y=np.where(np.arange(rows)[:, None] < 40, y, np.nan), first=np.array([0, rows])
    )
    core.kernels.follow(course, w, found := np.empty(y.shape))
    reach = (course.sizes[0] - fed) // max(course.u.shape[1], 1)
    for t in range(20, rows):
        known = min(t - course.delay, 39)
        past = y[known::-1].ravel()[:fed]
        for s in range(known + 1, t + 1):
            x = np.r_[past, course.u[s + 1 - reach : s + 1].ravel()]
            past = np.r_[step(w, x, sum(course.sizes[1:-1])), past][:fed]
        np.testing.assert_allclose(found[t], past[:outputs], atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_the_backends_follow_alike(native, seed):
    course, w = random_course(seed)
    found, other = np.empty((2, *course.y.shape))
    backends.load(native).kernels.follow(course, w, found)
    backends.load("numba").kernels.follow(course, w, other)
    np.testing.assert_allclose(found, other, atol=1e-11)
