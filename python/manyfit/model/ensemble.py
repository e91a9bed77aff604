"""Many networks as one predictor, evaluated by a backend."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyfit import backends
from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.backends.batch import encode
from manyfit.backends.threads import over_rows
from manyfit.model.network import Network, layers_of

_WEIGHT_SECONDS = 1e-10  # per row; a rough speed is enough to share rows among threads


def _for_kernels(values: Floats) -> Floats:
    flags = values.flags
    return values if flags.c_contiguous and flags.aligned else values.copy()


def within(y: Floats, bounds: Floats | None) -> Floats:
    return y if bounds is None else np.clip(y, *bounds)


@dataclass(frozen=True, eq=False)
class Stack:
    """Networks of one architecture, a row of `weights` each, with no Python object per network."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    weights: Floats
    output_scale: Floats
    output_offset: Floats

    @classmethod
    def of(cls, *networks: Network) -> Stack:
        kinds = {(n.sizes, n.activations, *n.output_scale, *n.output_offset) for n in networks}
        if len(kinds) != 1:
            raise ValueError("A stack's networks must share their architecture and output scaling.")
        first, weights = networks[0], np.array([network.weights for network in networks])
        return cls(first.sizes, first.activations, weights, first.output_scale, first.output_offset)

    @classmethod
    def layered(cls, blocks: list[Floats], activations: tuple[str, ...]) -> Stack:
        """One network, from an (inputs + 1, units) block a layer, biases last."""
        sizes = (len(blocks[0]) - 1, *(block.shape[1] for block in blocks))
        weights, ones = np.concatenate([block.ravel() for block in blocks]), np.ones(sizes[-1])
        return cls(sizes, activations, weights[None], ones, 0 * ones)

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


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts the sum over stacks of `shares[stack, output]` times the stack's mean, cut off at
    the `bounds`."""

    stacks: tuple[Stack, ...]
    shares: Floats
    bounds: Floats | None = None  # (2, outputs); an open end is infinite

    @classmethod
    def of(cls, stack: Stack, bounds: Floats | None = None) -> Ensemble:
        return cls((stack,), np.ones((1, stack.sizes[-1])), bounds)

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
        return within(out, self.bounds)

    def spread(self, x: Floats, backend: Backend) -> tuple[Floats, Floats]:
        """The prediction and the networks' variance about it, each (rows, outputs)."""
        mean, variance = np.empty((2, len(x), self.shares.shape[1]))
        shares = self.network_shares[:, None]

        def work(rows: slice) -> None:
            each = np.vstack([stack.predict(x[rows], backend, each=True) for stack in self.stacks])
            mean[rows] = within((shares * each).sum(axis=0), self.bounds)
            variance[rows] = (shares * (within(each, self.bounds) - mean[rows]) ** 2).sum(axis=0)

        over_rows(work, len(x), self._row_seconds, backend.n_jobs)
        return mean, variance

    def slopes(self, x: Floats) -> Floats:
        """(rows, outputs, inputs)"""
        pairs = zip(self, self.network_shares, strict=True)
        slopes = np.asarray(sum(share[:, None] * net.input_gradient(x) for net, share in pairs))
        if self.bounds is not None:
            y = self.predict(x, backends.load())
            slopes[(y == self.bounds[0]) | (y == self.bounds[1])] = 0
        return slopes

    @property
    def _row_seconds(self) -> float:
        return _WEIGHT_SECONDS * sum(stack.weights.size for stack in self.stacks)
