"""Many networks as one predictor, evaluated by a backend."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.backends.batch import encode
from manyfit.backends.threads import over_rows
from manyfit.model.network import Network, layers_of

_WEIGHT_SECONDS = 1e-10  # per row; a rough speed is enough to share rows among threads


def _for_kernels(values: Floats) -> Floats:
    flags = values.flags
    return values if flags.c_contiguous and flags.aligned else values.copy()


@dataclass(frozen=True, eq=False)
class Stack:
    """Networks of one architecture, a row of `weights` each, with no Python object per network."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    weights: Floats
    output_scale: Floats
    output_offset: Floats

    @classmethod
    def of(cls, *networks: Network) -> "Stack":
        kinds = {(n.sizes, n.activations, *n.output_scale, *n.output_offset) for n in networks}
        if len(kinds) != 1:
            raise ValueError("A stack's networks must share their architecture and output scaling.")
        first, weights = networks[0], np.array([network.weights for network in networks])
        return cls(first.sizes, first.activations, weights, first.output_scale, first.output_offset)

    def __len__(self) -> int:
        return len(self.weights)

    def __iter__(self) -> Iterator[Network]:
        for weights in self.weights:
            blocks = layers_of(weights, self.sizes)
            coefs, intercepts = [w[:-1] for w in blocks], [w[-1] for w in blocks]
            yield Network(
                coefs, intercepts, self.activations, self.output_scale, self.output_offset
            )

    def predict(self, x: Floats, backend: Backend, each: bool = False) -> Floats:
        """The networks' mean, (rows, outputs), or `each` one's, (networks, rows, outputs)."""
        weights = self.weights[:, None] if each else self.weights[None]
        out = np.empty((len(weights), len(x), self.sizes[-1]))
        shape = encode(self.sizes, self.activations)
        backend.kernels.predict(*shape, _for_kernels(weights), _for_kernels(x), out)
        out *= self.output_scale
        out += self.output_offset
        return out if each else out[0]

    def jacobian(self, x: Floats, backend: Backend) -> Floats:
        """Of the first network, (rows, outputs, weights)."""
        out = np.empty((len(x), self.sizes[-1], self.weights.shape[1]))
        backend.kernels.jacobian(*encode(self.sizes, self.activations), self.weights[0], x, out)
        return out * self.output_scale[:, None]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts the sum over stacks of `shares[stack, output]` times the stack's mean."""

    stacks: tuple[Stack, ...]
    shares: Floats

    @classmethod
    def of(cls, stack: Stack) -> "Ensemble":
        return cls((stack,), np.ones((1, stack.sizes[-1])))

    def __len__(self) -> int:
        return sum(map(len, self.stacks))

    def __iter__(self) -> Iterator[Network]:
        for stack in self.stacks:
            yield from stack

    @property
    def network_shares(self) -> Floats:
        """Each network's part in each output, (networks, outputs). Columns sum to 1."""
        counts = np.array([len(stack) for stack in self.stacks])
        return np.repeat(self.shares / counts[:, None], counts, axis=0)

    def predict(self, x: Floats, backend: Backend) -> Floats:
        """(rows, outputs)"""
        out = np.empty((len(x), self.shares.shape[1]))

        def work(rows: slice) -> None:
            parts = [stack.predict(x[rows], backend) for stack in self.stacks]
            out[rows] = parts[0] if len(parts) == 1 else (parts * self.shares[:, None]).sum(axis=0)

        over_rows(work, len(x), self._row_seconds, backend.n_jobs)
        return out

    def spread(self, x: Floats, backend: Backend) -> tuple[Floats, Floats]:
        """The prediction and the networks' variance about it, each (rows, outputs)."""
        mean = self.predict(x, backend)
        variance = np.zeros_like(mean)

        def work(rows: slice) -> None:
            for stack, share in zip(self.stacks, self.shares, strict=True):
                each = stack.predict(x[rows], backend, each=True)
                variance[rows] += share * ((each - mean[rows]) ** 2).mean(axis=0)

        over_rows(work, len(x), self._row_seconds, backend.n_jobs)
        return mean, variance

    def slopes(self, x: Floats) -> Floats:
        """(rows, outputs, inputs)"""
        pairs = zip(self, self.network_shares, strict=True)
        return np.asarray(sum(share[:, None] * net.input_gradient(x) for net, share in pairs))

    @property
    def _row_seconds(self) -> float:
        return _WEIGHT_SECONDS * sum(stack.weights.size for stack in self.stacks)
