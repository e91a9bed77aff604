"""Levenberg–Marquardt on one output's simulation: Numba for the steps in time, BLAS for the
rest."""

import numba
import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dsyrk


@numba.njit(fastmath=True)
def simulate(w, x, restart, lags, hidden, jacobian):
    """Fills the Jacobian too, unless it is empty."""
    rows, size = len(x), x.shape[1] + 1
    first, onward = w[: size * hidden].reshape(size, hidden), w[size * hidden :][:hidden]
    line, y, v = w[-size:], np.empty(rows), np.ones(size)
    units, known = np.empty(hidden), 0
    for t in range(rows):
        known = 0 if restart[t] else min(known + 1, lags)
        for i in range(lags if known else 0, size - 1):
            v[i] = x[t, i]
        total = 0.0
        for i in range(size):
            total += v[i] * line[i]
        for j in range(hidden):
            z = 0.0
            for i in range(size):
                z += v[i] * first[i, j]
            units[j] = np.tanh(z)
            total += units[j] * onward[j]
        y[t] = total
        if len(jacobian):
            row = jacobian[t]
            for j in range(hidden):
                row[size * hidden + j], units[j] = units[j], onward[j] * (1 - units[j] ** 2)
            for i in range(size):
                row[len(w) - size + i] = v[i]
                for j in range(hidden):
                    row[i * hidden + j] = v[i] * units[j]
            for k in range(known):
                slope, past = line[k], jacobian[t - 1 - k]
                for j in range(hidden):
                    slope += first[k, j] * units[j]
                for n in range(len(w)):
                    row[n] += slope * past[n]
        for k in range(lags - 1, 0, -1):
            v[k] = v[k - 1]
        v[0] = total
    return y


@np.errstate(over="ignore", invalid="ignore")  # A trial step may be unstable.
def levenberg(batch, w, epochs):
    """Returns the mean squared error."""
    given, counts = (batch.x, batch.restart, batch.lags, batch.sizes[1]), batch.weight[:, 0]
    first, jacobian, mu = (
        int(counts.argmax()),
        np.empty((len(counts), len(w))),
        batch.options.damping,
    )
    decay = np.full(len(w), batch.decay[0])

    def errors(w, into):
        return (batch.y[:, 0] - simulate(w, *given, into))[first:]

    for _ in range(epochs):
        e = errors(w, jacobian)
        curvature, gradient = dsyrk(1.0, jacobian[first:].T), e @ jacobian[first:] - decay * w
        while mu < 1e10:
            trial = w + cho_solve(cho_factor(curvature + np.diag(decay + mu)), gradient)
            tried = errors(trial, jacobian[:0])
            if tried @ tried + decay @ trial**2 < e @ e + decay @ w**2:
                w, mu = trial, mu / 10
                break
            mu *= 10
    return np.mean(errors(w, jacobian[:0]) ** 2)
