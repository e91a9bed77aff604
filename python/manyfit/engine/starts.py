"""Starting weights for many runs at once, from one uniform draw per weight."""

import math

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends.activations import ACTIVATIONS
from manyfit.model.network import layers_of

# logistic(z) = (1 + tanh(z / 2)) / 2, so a logistic unit needs twice the weights of a tanh unit.
_STRETCH = {"logistic": 2.0, "relu": np.sqrt(2)}


def draw_starts(
    method: str,
    uniforms: Floats,
    sizes: tuple[int, ...],
    activations: tuple[str, ...],
    input_range: Floats,
) -> Floats:
    """(runs, weights) from uniforms of that shape. `input_range` is (2, inputs), low and high."""
    weights = 2 * uniforms
    weights -= 1
    for l, (block, name) in enumerate(zip(layers_of(weights, sizes), activations, strict=True)):
        hidden = l < len(activations) - 1
        span = ACTIVATIONS[activations[l - 1]].bounds if l else None
        if method == "nguyen-widrow" and hidden and ACTIVATIONS[name].bounds and sizes[l]:
            _nguyen_widrow(block)
            span = tuple(input_range) if l == 0 else span
        elif method == "glorot" or hidden or name != "identity":
            block *= math.sqrt(6 / (sizes[l] + sizes[l + 1]))  # Glorot and Bengio 2010
        if hidden and name in _STRETCH:
            block *= _STRETCH[name]
        if name == "relu":
            block[:, -1] = np.abs(block[:, -1])  # so that narrow, deep networks start alive
        if span and (np.ndim(span[0]) or span != (-1, 1)):  # The rules assume inputs in [-1, 1].
            low, high = np.reshape(span, (2, -1, 1))
            block[:, :-1] *= 2 / (high - low)
            block[:, -1] -= (block[:, :-1] * ((high + low) / 2)).sum(axis=1)
    return weights


def _nguyen_widrow(block: Floats) -> None:
    """Random directions, with biases that spread the units' steep parts over the inputs."""
    inputs, units = block.shape[1] - 1, block.shape[2]
    length = 1.4 * units ** (1 / inputs)  # Nguyen and Widrow 1990
    coefs = block[:, :-1]
    coefs *= length / np.sqrt((coefs * coefs).sum(axis=1, keepdims=True))
    block[:, -1] = np.linspace(-length, length, units) if units > 1 else 0
