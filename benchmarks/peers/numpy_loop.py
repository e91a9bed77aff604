"""Loops on NumPy and LAPACK, tuned by hand: preallocated, feature-major, the smaller system."""

import numpy as np
from scipy.linalg import blas, lapack

from manyfit.model.network import count_weights, layers_of
from workloads import SGD_RATE


class Model:
    """Residuals and the transposed Jacobian of one network on fixed rows."""

    def __init__(self, sizes, x, y, logistic=False):
        rows, outputs = y.shape
        self.targets, self.logistic = np.ascontiguousarray(y.T), logistic
        self.values = [np.ones((size + 1, rows)) for size in sizes]
        self.values[0][:-1] = x.T
        self.units = [values[:-1] for values in self.values[1:]]
        self.weights = np.zeros(count_weights(sizes))
        self.layers = layers_of(self.weights, sizes)
        self.transposed = [layer.T for layer in self.layers]
        self.jacobian = np.zeros((len(self.weights), outputs * rows))
        parts = np.split(self.jacobian, np.cumsum([layer.size for layer in self.layers])[:-1])
        pairs = zip(parts, self.layers, strict=True)
        self.parts = [part.reshape(*layer.shape, outputs, rows) for part, layer in pairs]

    def residuals(self, weights):
        self.weights[:] = weights
        for layer, below, z in zip(self.transposed, self.values, self.units, strict=False):
            np.dot(layer, below, out=z)
            if self.logistic:
                np.divide(1, 1 + np.exp(-z), out=z)
            elif z is not self.units[-1]:
                np.tanh(z, out=z)
        return (self.targets - z).ravel()

    def differentiate(self):
        """At the weights of the last call to `residuals`."""
        for o, output in enumerate(self.units[-1]):
            delta = self.layers[-1][:-1, o, None]
            if self.logistic:
                slope = output - output * output
                delta = delta * slope
            self.parts[-1][:, o, o] = self.values[-2] * slope if self.logistic else self.values[-2]
            for l in reversed(range(len(self.layers) - 1)):
                a = self.units[l]
                delta = delta * ((a if self.logistic else 1) - a * a)
                np.multiply(self.values[l][:, None], delta, out=self.parts[l][:, :, o])
                if l:
                    delta = self.layers[l][:-1] @ delta
        return self.jacobian


def levenberg(model, w, epochs, validation=None):
    """trainlm's rule. Returns the epochs and the training MSE at the kept weights."""
    e = model.residuals(w)
    dual, sse, mu = e.size < w.size, e @ e, 1e-3
    best, kept, failures = np.inf, sse, 0
    for epoch in range(epochs + 1):
        error = np.square(validation.residuals(w)).sum() if validation else -epoch
        best, kept, failures = (error, sse, 0) if error < best else (best, kept, failures + 1)
        if epoch == epochs or failures == 6:
            break
        jacobian = model.differentiate()
        gradient = jacobian @ e
        if 4 * (gradient @ gradient) < (1e-7 * e.size) ** 2:
            break
        gram = blas.dsyrk(1.0, jacobian.T, trans=not dual, lower=True)
        while True:
            damped = gram.copy("F")
            damped.T.reshape(-1)[:: len(gram) + 1] += mu
            _, z, failed = lapack.dposv(damped, e if dual else gradient, 1, 1)
            if not failed:
                trial = w + (jacobian @ z if dual else z)
                trial_e = model.residuals(trial)
                if (trial_sse := trial_e @ trial_e) < sse:
                    break
            mu *= 10
            if mu > 1e10:
                return epoch, kept / e.size
        w, e, sse, mu = trial, trial_e, trial_sse, max(mu / 10, 1e-20)
    return epoch, kept / e.size


def descend(sizes, x, y, starts, epochs):
    """Full-batch descent on all starts at once, as stacked products."""
    layers = [np.ascontiguousarray(layer.mT) for layer in layers_of(starts, sizes)]
    values = [np.ones((len(starts), size + 1, len(x))) for size in sizes[:-1]]
    values[0][:, :-1] = x.T
    for _ in range(epochs):
        units = []
        for layer, below, above in zip(layers, values, values[1:], strict=False):
            units.append(np.tanh(layer @ below))
            above[:, :-1] = units[-1]
        e = y.T - layers[-1] @ values[-1]
        delta = e * (SGD_RATE / y.size)
        for layer, below in zip(layers[::-1], values[::-1], strict=True):
            step = delta @ below.mT
            if units:
                delta = (layer[..., :-1].mT @ delta) * (1 - np.square(units.pop()))
            layer += step
    return np.full(len(starts), epochs), np.square(e).mean(axis=(1, 2))


def prepare(workload, x, y, starts):
    if workload.solver == "sgd":
        return lambda: descend(workload.sizes, x, y, starts, workload.epochs)
    model = Model(workload.sizes, x, y, workload.logistic)
    return lambda: np.transpose([levenberg(model, w, workload.epochs) for w in starts])
