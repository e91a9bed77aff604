"""A change of variables that a job trains in, and that becomes part of its networks."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.special import expit

from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.model.ensemble import Stack
from manyfit.model.network import layers_of

_SHIFT_STEPS = 4  # of Newton's method
_NEAREST = 1e-12  # to a limit, as a share of the distance between the two


@dataclass(frozen=True, eq=False)
class Space:
    front: Stack | None = None  # one network from raw inputs to features; its last layer is linear
    limits: Floats | None = None  # (2, outputs). A target becomes log((y - low) / (high - y)).

    @property
    def words(self) -> list[str]:
        layers = self.front.activations if self.front else ()
        used = "square" in layers, "tanh" in layers, "asinh" in layers, self.limits is not None
        return list(compress(("quadratic", "additive", "log-x", "log-y"), used))

    @property
    def is_raw(self) -> bool:
        """Without logs."""
        return not {"log-x", "log-y"} & set(self.words)

    def of(self, data: Dataset, backend: Backend) -> Dataset:
        x = data.x if self.front is None else self.front.predict(data.x, backend)
        return replace(data, x=x, y=data.y if self.limits is None else logit(data.y, *self.limits))

    def then(self, front: Stack) -> Space:
        """With more layers, which read this one's features."""
        return replace(self, front=Space(self.front).raw(front))

    def targets(self, values: Floats) -> Floats:
        """(..., outputs) back in raw units."""
        if self.limits is None:
            return values
        low, high = self.limits
        return np.asarray(low + (high - low) * expit(values))

    def shift(self, predicted: Floats, y: Floats, weight: Floats) -> Floats:
        """What to add to predictions of the changed targets, (..., rows, outputs), so that their
        raw mean is that of y. Otherwise a log would give the median of skewed noise, which is
        lower."""
        shift = np.zeros_like(predicted[..., :1, :])
        if self.limits is None:
            return shift
        share = np.nan_to_num((y - self.limits[0]) / np.ptp(self.limits, axis=0))
        misses = weight * (share - expit(predicted))
        for _ in range(_SHIFT_STEPS):
            own = expit(predicted + shift)
            slope = sum_rows(weight * own * (1 - own)) + 1e-300
            shift += np.clip(sum_rows(weight * (share - own)) / slope, -1, 1)
        # The part that a few large rows would show by chance is left out.
        seen, chance = sum_rows(misses) ** 2, sum_rows(misses**2)
        return np.asarray(shift * np.maximum(1 - chance / (seen + 1e-300), 0))

    def raw(self, stack: Stack) -> Stack:
        """Networks from features to changed targets, as networks from raw to raw."""
        if self.limits is not None:
            low, high = self.limits
            names = (*stack.activations[:-1], "logistic")
            stack = replace(stack, activations=names, output_scale=high - low, output_offset=low)
        if (front := self.front) is None:
            return stack
        last, first = (
            layers_of(front.weights[0], front.sizes)[-1],
            layers_of(stack.weights, stack.sizes)[0],
        )
        merged = np.einsum("if,nfu->niu", last, first[:, :-1])
        merged[:, -1] += first[:, -1]
        parts = (
            np.tile(front.weights[0, : -last.size], (len(stack), 1)),
            merged.reshape(len(stack), -1),
            stack.weights[:, first[0].size :],
        )
        return replace(
            stack,
            sizes=(*front.sizes[:-1], *stack.sizes[1:]),
            activations=(*front.activations[:-1], *stack.activations),
            weights=np.hstack(parts),
        )


RAW = Space()


def logit(y: Floats, low: Floats, high: Floats) -> Floats:
    """Only a row that does not train can be past a limit."""
    least = _NEAREST * (high - low)
    return np.asarray(np.log(np.maximum(y - low, least) / np.maximum(high - y, least)))


def sum_rows(values: Floats) -> Floats:
    """(..., rows, outputs) to (..., 1, outputs). In order, since NumPy's `sum` rounds by the
    array's shape, and a run's bits must not depend on how many runs come with it."""
    return values.cumsum(axis=-2)[..., -1:, :]
