"""Networks as values, in the units of the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from manyfit.arrays import Floats
from manyfit.backends.activations import ACTIVATIONS
from manyfit.data.checks import as_floats


def count_weights(sizes: Sequence[int]) -> int:
    """Weights and biases of a network with these layer sizes, the inputs first."""
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def layers_of(weights: Floats, sizes: Sequence[int]) -> list[Floats]:
    """Views of flat weights (..., P) as an (..., inputs + 1, units) block a layer, biases last."""
    blocks, first = [], 0
    for inputs, units in pairwise(sizes):
        last = first + (inputs + 1) * units
        blocks.append(weights[..., first:last].reshape(*weights.shape[:-1], inputs + 1, units))
        first = last
    return blocks


def _frozen(values: ArrayLike, name: str) -> Floats:
    array = np.array(values, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or infinity.")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Network:
    """A multilayer perceptron that acts on raw inputs. It cannot be changed.

    Layer l computes ``activations[l](a @ coefs[l] + intercepts[l])``. The prediction is the last
    layer's value times ``output_scale`` plus ``output_offset``.

    Parameters
    ----------
    coefs : list of arrays
        For each layer, (inputs, units).
    intercepts : list of arrays
        For each layer, (units,).
    activations : list of names
        For each layer, the output layer included.
    output_scale, output_offset : a number, or one per output
    """

    coefs: tuple[Floats, ...]
    intercepts: tuple[Floats, ...]
    activations: tuple[str, ...]
    output_scale: Floats
    output_offset: Floats

    def __init__(
        self,
        coefs: Sequence[ArrayLike],
        intercepts: Sequence[ArrayLike],
        activations: Sequence[str],
        output_scale: ArrayLike = 1,
        output_offset: ArrayLike = 0,
    ) -> None:
        fields = vars(self)
        fields["coefs"] = tuple(_frozen(c, "coefs") for c in coefs)
        fields["intercepts"] = tuple(_frozen(b, "intercepts") for b in intercepts)
        fields["activations"] = (activations,) if isinstance(activations, str) else (*activations,)
        self._check_layers()
        outputs = self.sizes[-1]
        for name, value in (("output_scale", output_scale), ("output_offset", output_offset)):
            if np.shape(value) not in ((), (1,), (outputs,)):
                raise ValueError(f"{name} needs one number or {outputs}, not {np.shape(value)}.")
            fields[name] = _frozen(np.broadcast_to(value, outputs), name)

    def _check_layers(self) -> None:
        counts = len(self.coefs), len(self.intercepts), len(self.activations)
        if len(set(counts)) > 1 or not self.coefs:
            raise ValueError(
                "coefs, intercepts and activations need one entry per layer, the output layer "
                f"included, but have {counts[0]}, {counts[1]} and {counts[2]}."
            )
        for l, (w, b) in enumerate(zip(self.coefs, self.intercepts, strict=True)):
            if self.activations[l] not in ACTIVATIONS:
                raise ValueError(
                    f"activations must be among {list(ACTIVATIONS)}, not {self.activations[l]!r}."
                )
            if w.ndim != 2 or b.shape != w.shape[1:] or not b.size:
                raise ValueError(
                    f"coefs[{l}] must have shape (inputs, units) and intercepts[{l}] shape "
                    f"(units,), not {w.shape} and {b.shape}."
                )
            if l and len(w) != len(self.intercepts[l - 1]):
                raise ValueError(
                    f"coefs[{l}] has shape {w.shape}, but the layer before it has "
                    f"{len(self.intercepts[l - 1])} units."
                )

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, then of each layer's units."""
        return (len(self.coefs[0]), *map(len, self.intercepts))

    @property
    def n_weights(self) -> int:
        return count_weights(self.sizes)

    @property
    def weights(self) -> Floats:
        """In the order of `jacobian`: each layer's coefs in C order, then intercepts."""
        layers = zip(self.coefs, self.intercepts, strict=True)
        return np.concatenate([part.ravel() for layer in layers for part in layer])

    def predict(self, X: ArrayLike) -> Floats:
        """The outputs: (rows,) for one output, otherwise (rows, outputs)."""
        y = self._forward(X)[1][-1] * self.output_scale + self.output_offset
        return y[:, 0] if y.shape[1] == 1 else y

    def jacobian(self, X: ArrayLike) -> Floats:
        """Derivatives of the outputs by the weights, (rows, outputs, weights)."""
        sums, values = self._forward(X)
        parts = []
        for a, delta in zip(values, self._deltas(sums, values), strict=False):
            by_coef = a[:, None, :, None] * delta[:, :, None, :]
            parts += [by_coef.reshape(*delta.shape[:2], a.shape[1] * delta.shape[2]), delta]
        return np.concatenate(parts, axis=2)

    def input_gradient(self, X: ArrayLike) -> Floats:
        """Derivatives of the outputs by the inputs, (rows, outputs, inputs)."""
        return self._deltas(*self._forward(X))[0] @ self.coefs[0].T

    def _forward(self, X: ArrayLike) -> tuple[list[Floats], list[Floats]]:
        """Each layer's summed inputs; and X, then each layer's values."""
        sums, values = [], [as_floats(X, "X")]
        if values[0].ndim != 2 or values[0].shape[1] != self.sizes[0]:
            raise ValueError(f"X must have shape (rows, {self.sizes[0]}), not {values[0].shape}.")
        if not np.isfinite(values[0]).all():
            raise ValueError("X must be finite, but holds NaN or infinity.")
        for w, b, name in zip(self.coefs, self.intercepts, self.activations, strict=True):
            sums.append(values[-1] @ w + b)
            values.append(ACTIVATIONS[name].value(sums[-1]))
        return sums, values

    def _deltas(self, sums: list[Floats], values: list[Floats]) -> list[Floats]:
        """Per layer, d output / d a unit's summed input, (rows, outputs, units)."""
        deltas: list[Floats] = []
        upstream = np.diag(self.output_scale)
        for l in reversed(range(len(self.coefs))):
            deltas.append(
                upstream * ACTIVATIONS[self.activations[l]].slope(sums[l], values[l + 1])[:, None]
            )
            upstream = deltas[-1] @ self.coefs[l].T
        return deltas[::-1]

    @property
    def identity(self) -> tuple[object, ...]:
        """Plain values that are equal for equal networks."""
        numbers = np.concatenate([self.weights, self.output_scale, self.output_offset])
        return self.sizes, self.activations, tuple(numbers.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that a copy's arrays are read-only too.
        return Network, tuple(vars(self).values())

    def __repr__(self) -> str:
        return f"Network({'-'.join(map(str, self.sizes))}, {', '.join(self.activations)})"
