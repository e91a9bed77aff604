"""Simulated tables on which flexible models are known to lose to ridge regression.

Each function returns (x, y, test x, test y).
"""

import numpy as np

TEST_ROWS = 1000


def _curved(x):
    return np.sin(1.5 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2] + 0.5 * x[:, 1]


def _draw(rng, rows, inputs, function, noise):
    x = rng.normal(size=(rows + TEST_ROWS, inputs))
    y = function(x) + noise * rng.normal(size=len(x))
    return x[:rows], y[:rows], x[rows:], y[rows:]


def pure_noise(rng):
    return _draw(rng, 100, 10, lambda x: 0, 1)


def noisy_linear(rng):
    slopes = rng.normal(size=8)
    return _draw(rng, 60, 8, lambda x: x @ slopes, 1.2)


def extrapolation(rng):
    slopes, x = rng.normal(size=4), rng.uniform(-1, 1, (60 + TEST_ROWS, 4))
    x[60:] *= 1.5 / np.abs(x[60:]).max(axis=1, keepdims=True)
    y = x @ slopes
    return x[:60], y[:60] + 0.05 * rng.normal(size=60), x[60:], y[60:]


def gross_errors(rng):
    x, y, *test = _draw(rng, 60, 3, _curved, 0.1)
    y[:3] += rng.choice([-1, 1], 3) * rng.uniform(6, 12, 3)
    return x, y, *test


def copied_rows(rng):
    x, y, *test = _draw(rng, 40, 4, _curved, 0.4)
    return np.tile(x, (3, 1)), np.tile(y, 3), *test


def skewed_target(rng):
    x, y, test_x, test_y = _draw(rng, 150, 4, lambda x: 0.7 * x[:, 0] + 0.4 * _curved(x), 0.5)
    return x, np.exp(y), test_x, np.exp(test_y)


def wide_table(rng):
    slopes = rng.normal(size=50) * (rng.random(50) < 0.3)
    return _draw(rng, 60, 50, lambda x: x @ slopes, 2)


CASES = [
    pure_noise,
    noisy_linear,
    extrapolation,
    gross_errors,
    copied_rows,
    skewed_target,
    wide_table,
]


def parts(case, draws=10):
    for seed in range(draws):
        x, y, test_x, test_y = case(np.random.default_rng(seed))
        yield x, y, None, test_x, test_y
