"""Scaled units for training, and the way back to networks in raw units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyfit.arrays import TRAIN, Bools, Floats
from manyfit.backends.activations import ACTIVATIONS
from manyfit.data.dataset import Dataset
from manyfit.model.ensemble import Stack
from manyfit.model.network import Network, count_weights, layers_of

Method = str | tuple[float, float] | None

# A target fills this much of a bounded output's range, which leaves room to pass the data's ends.
_FILL = 0.8


@dataclass(frozen=True, eq=False)
class Columns:
    """raw = scaled * scale + offset"""

    offset: Floats
    scale: Floats
    varies: Bools
    low: Floats  # raw
    high: Floats

    @classmethod
    def fit(cls, values: Floats, weight: Floats, method: Method, rest: float = 0) -> Columns:
        """`values` is (columns, rows), NaN for a gap. A constant column is scaled to `rest`."""
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        # A spread of a few roundings is no signal, and scaling would blow it up.
        varies = high - low > 1e-15 * np.maximum(np.abs(low), np.abs(high))
        span = np.where(varies, high - low, 1)
        if method is None:
            offset, scale = np.zeros(len(low)), np.ones(len(low))
        elif isinstance(method, str):
            part = (values - low[:, None]) / span[:, None]  # in [0, 1], so no square overflows
            weights = weight[None]
            if (gaps := np.isnan(part)).any():
                part[gaps], weights = 0, weight * ~gaps
            total = weights.sum(axis=1)
            mean = (part * weights).sum(axis=1) / total
            part -= mean[:, None]
            offset = low + span * mean
            scale = span * np.sqrt((part * part * weights).sum(axis=1) / total)
        else:
            scale = span / (method[1] - method[0])
            offset = low - method[0] * scale
        return cls(
            np.where(varies, offset, low - rest), np.where(varies, scale, 1), varies, low, high
        )

    def apply(self, values: Floats) -> Floats:
        scaled = values - self.offset
        scaled /= self.scale
        return scaled


@dataclass(frozen=True, eq=False)
class Scaled:
    """A dataset as the kernels take it. Only its training rows decide the scaling.

    Constant inputs are left out, and come back with zero weights.
    """

    inputs: Columns
    targets: Columns
    x: Floats
    y: Floats
    weight: Floats  # (rows, outputs): mean 1 over the training rows, 0 in a gap

    @classmethod
    def of(cls, data: Dataset, method: Method, output_activation: str) -> Scaled:
        training = data.role == TRAIN
        rows = slice(None) if training.all() else training
        weight = data.weight / data.weight[rows].mean()
        measured = ~np.isnan(data.y)
        if not (trained := measured[rows].any(axis=0)).all():
            raise ValueError(f"Target {trained.argmin()} is NaN in every training row.")

        inputs = Columns.fit(data.x[rows].T.copy(), weight[rows], method)
        rest = float(ACTIVATIONS[output_activation].value(np.zeros(1))[0])
        target_method = _target_method(method, output_activation)
        targets = Columns.fit(data.y[rows].T.copy(), weight[rows], target_method, rest)
        _check_reach(targets, output_activation)
        x = inputs.apply(data.x)
        x = np.ascontiguousarray(x if inputs.varies.all() else x[:, inputs.varies])
        y = np.ascontiguousarray(np.where(measured, targets.apply(data.y), 0))
        return cls(inputs, targets, x, y, np.ascontiguousarray(weight[:, None] * measured))

    @cached_property
    def input_range(self) -> Floats:
        """(2, inputs) the lowest and highest scaled value of each input that varies."""
        inputs = self.inputs
        return inputs.apply(np.array([inputs.low, inputs.high]))[:, inputs.varies]

    def to_raw(
        self, weights: Floats, sizes: tuple[int, ...], activations: tuple[str, ...]
    ) -> Stack:
        inputs, targets = self.inputs, self.targets
        raw_sizes = (len(inputs.varies), *sizes[1:])
        raw = np.zeros((len(weights), count_weights(raw_sizes)))
        blocks, first = layers_of(raw, raw_sizes), layers_of(weights, sizes)[0]
        raw[:, blocks[0][0].size :] = weights[:, first[0].size :]
        blocks[0][:, :-1][:, inputs.varies] = first[:, :-1] / inputs.scale[inputs.varies, None]
        blocks[0][:, -1] = first[:, -1] - (blocks[0][:, :-1] * inputs.offset[:, None]).sum(axis=1)
        scale, offset = targets.scale, targets.offset
        if activations[-1] == "identity":
            blocks[-1] *= scale
            blocks[-1][:, -1] += offset
            scale, offset = np.ones_like(scale), np.zeros_like(offset)
        return Stack(raw_sizes, activations, raw, scale, offset)

    def from_raw(self, network: Network) -> Floats:
        """Flat weights that compute the same function in scaled units."""
        inputs, targets = self.inputs, self.targets
        blocks = layers_of(network.weights, network.sizes)
        coefs, bias = blocks[0][:-1], blocks[0][-1]
        scaled_coefs = (coefs * inputs.scale[:, None])[inputs.varies]
        blocks[0] = np.vstack([scaled_coefs, bias + inputs.offset @ coefs])
        if network.activations[-1] == "identity":
            blocks[-1] *= network.output_scale / targets.scale
            blocks[-1][-1] += (network.output_offset - targets.offset) / targets.scale
        return np.concatenate([block.ravel() for block in blocks])

    def with_output_of(self, network: Network, y: Floats) -> Scaled:
        """A bounded output's scale and offset cannot move into the weights, so they are adopted."""
        low, high, varies = self.targets.low, self.targets.high, np.ones(y.shape[1], bool)
        targets = Columns(network.output_offset, network.output_scale, varies, low, high)
        return Scaled(self.inputs, targets, self.x, np.nan_to_num(targets.apply(y)), self.weight)


def _target_method(method: Method, output_activation: str) -> Method:
    if method != "auto" or output_activation == "identity":
        return method
    low, high = ACTIVATIONS[output_activation].bounds or (0.0, 1.0)
    margin = (high - low) * (1 - _FILL) / 2
    return low + margin, high - margin


def _check_reach(targets: Columns, output_activation: str) -> None:
    unbounded = (0.0 if output_activation == "relu" else -np.inf, np.inf)
    low, high = ACTIVATIONS[output_activation].bounds or unbounded
    scaled = targets.apply(np.array([targets.low, targets.high]))
    if scaled.min() < low - 1e-9 or scaled.max() > high + 1e-9:
        raise ValueError(
            f"output_activation={output_activation!r} gives values from {low:g} to {high:g}, but "
            f"the scaled target runs from {scaled.min():.3g} to {scaled.max():.3g}. "
            "Use scaling='auto', or a range inside those bounds."
        )
