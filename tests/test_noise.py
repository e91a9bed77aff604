"""Intervals under noise that varies in size, or leans to one side."""

import numpy as np
import pytest

import manyfit as mf
from support import lm


def fits(noise, model, rows=150):
    """Per seed: new inputs, their values, the prediction and its interval."""
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 1, (rows + 2000, 3))
        y = np.sin(3 * X[:, 1]) + X[:, 2] + noise(X, rng)
        model.fit(X[:rows], y[:rows])
        yield X[rows:], y[rows:], model.predict(X[rows:]), *model.predict_interval(X[rows:])


@pytest.mark.parametrize("model", [mf.NetRegressor(random_state=0), lm()], ids=["default", "lm"])
def test_intervals_widen_with_the_noise(model):
    def noise(X, rng):
        return rng.normal(size=len(X)) * (0.02 + 0.3 * X[:, 0])

    found = []
    for X, y, _, low, high in fits(noise, model):
        inside, noisy, calm = (low <= y) & (y <= high), X[:, 0] > 0.8, X[:, 0] < 0.2
        width = high - low
        found.append(
            [inside.mean(), inside[noisy].mean(), width[noisy].mean() / width[calm].mean()]
        )
    overall, noisiest, ratio = np.mean(found, axis=0)
    assert 0.87 < overall < 0.95
    assert noisiest > 0.8
    assert ratio > 2


def test_intervals_lean_with_the_noise():
    found = [
        [np.mean(y > high), np.mean(y < low), np.mean((high - middle) / (middle - low))]
        for _, y, middle, low, high in fits(lambda X, rng: rng.exponential(0.3, len(X)), lm(), 300)
    ]
    above, below, lean = np.mean(found, axis=0)
    assert above < 0.075
    assert above + below < 0.12
    assert lean > 1.4


def test_even_noise_gets_even_intervals():
    found = [
        [np.std(high - low) / np.mean(high - low), np.mean((high - middle) / (middle - low))]
        for *_, middle, low, high in fits(lambda X, rng: rng.normal(0, 0.2, len(X)), lm())
    ]
    spread, lean = np.mean(found, axis=0)
    assert spread < 0.15
    assert lean == pytest.approx(1, abs=0.1)
