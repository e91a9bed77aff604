"""Loops compiled by JAX. Compiling is not timed. `lax.map` spares runs the wait for the slowest."""

import numpy as np
import pytest

from manyfit.model.network import layers_of
from workloads import SGD_RATE


def prepare(workload, x, y, starts):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    jnp, lax = jax.numpy, jax.lax

    def output(w, rows):
        layers = layers_of(w, workload.sizes)
        for layer in layers:
            rows = rows @ layer[:-1] + layer[-1]
            if workload.logistic:
                rows = jax.nn.sigmoid(rows)
            elif layer is not layers[-1]:
                rows = jnp.tanh(rows)
        return rows

    def residuals(w):
        return (y - output(w, x)).ravel()

    def descend(w):
        gradient = jax.grad(lambda w: jnp.square(residuals(w)).mean() / 2)
        w = lax.fori_loop(0, workload.epochs, lambda _, w: w - SGD_RATE * gradient(w), w)
        return workload.epochs, jnp.square(residuals(w)).mean()

    def epoch(state):
        done, w, e, mu, _ = state
        J = jax.vmap(jax.jacrev(output), (None, 0))(w, x).reshape(y.size, -1)
        dual, gradient = y.size < w.size, e @ J
        gram = J @ J.T if dual else J.T @ J

        def attempt(tried):
            mu = 10 * tried[0]
            factor = jax.scipy.linalg.cho_factor(gram + mu * jnp.eye(len(gram)), lower=True)
            z = jax.scipy.linalg.cho_solve(factor, e if dual else gradient)
            trial = w + (z @ J if dual else z)
            return mu, trial, residuals(trial)

        def failed(tried):
            return ~(tried[2] @ tried[2] < e @ e) & (tried[0] <= 1e10)

        mu, w, e = lax.while_loop(failed, attempt, (mu / 10, w, e))
        going = (mu <= 1e10) & (2 * jnp.linalg.norm(gradient) >= 1e-7 * y.size)
        return done + 1, w, e, mu / 10, going

    def levenberg(w):
        state = 0, w, residuals(w), 1e-3, True
        done, _, e, _, _ = lax.while_loop(lambda s: s[4] & (s[0] < workload.epochs), epoch, state)
        return done, jnp.square(e).mean()

    every = jax.vmap(descend) if workload.solver == "sgd" else lambda ws: lax.map(levenberg, ws)
    compiled = jax.jit(every).lower(starts).compile()
    return lambda: [np.asarray(part) for part in compiled(starts)]
