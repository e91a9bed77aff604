"""The timed workloads: shapes from the process-modelling literature, on simulated data."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

import manyfit as mf

SGD_RATE = 0.1  # on half the mean squared error


@dataclass(frozen=True)
class Workload:
    name: str
    sizes: tuple[int, ...]
    rows: int
    restarts: int
    logistic: bool = False  # in every layer, the output's too; otherwise tanh and linear
    solver: str = "lm"
    epochs: int = 30

    def data(self):
        """A smooth function with 5% noise, already scaled."""
        rng = np.random.default_rng(self.rows + sum(self.sizes))
        inputs, outputs = self.sizes[0], self.sizes[-1]
        x = rng.uniform(-1, 1, (self.rows, inputs))
        u, v, w = x @ rng.normal(size=(3, inputs, outputs)) / np.sqrt(inputs)
        y = np.sin(2 * u) + v * w + np.exp(-2 * v**2) / 2 + rng.normal(0, 0.05, u.shape)
        low, high = (0.1, 0.9) if self.logistic else (-1, 1)
        return x, low + (high - low) * (y - y.min(axis=0)) / np.ptp(y, axis=0)

    @property
    def activations(self):
        hidden, output = ("logistic", "logistic") if self.logistic else ("tanh", "identity")
        return (hidden,) * (len(self.sizes) - 2) + (output,)

    def estimator(self, **changes):
        """A fixed number of epochs, by trainlm's rule or by plain full-batch descent."""
        model = mf.NetRegressor(
            self.sizes[1:-1],
            self.activations[:-1],
            output_activation=self.activations[-1],
            solver=self.solver,
            n_restarts=self.restarts,
            early_stopping=False,
            max_iter=self.epochs,
            tol=0,
            learning_rate_init=SGD_RATE,
            momentum=0,
            batch_size=self.rows,
            scaling=None,
            init="glorot",
            n_jobs=1,
            random_state=0,
        )
        return model.set_params(**changes)


WORKLOADS = [
    Workload("W1", (9, 4, 1), 80, 256),
    Workload("W2", (9, 15, 1), 80, 64),
    Workload("W3", (5, 9, 10, 1), 240, 32),
    Workload("W4", (2, 8, 2), 455, 64, logistic=True),
    Workload("W5", (5, 3, 1), 50, 256),
    Workload("W6", (8, 20, 1), 5000, 4),
    Workload("W7", (5, 6, 6, 6, 6, 6, 6, 1), 21, 256, solver="sgd", epochs=1500),
]


def starts_of(estimator, x, y, **fit_params):
    """The starting weights that this estimator would use, (restarts, weights)."""
    untrained = clone(estimator).set_params(max_iter=0, combine="average").fit(x, y, **fit_params)
    return np.array([network.weights for network in untrained.networks_])
