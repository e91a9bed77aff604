"""The signs of the weights that make a network monotonic in some of its inputs."""

from typing import Any

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.model.network import count_weights, layers_of


def weight_signs(sizes: tuple[int, ...], inputs: Ints, outputs: Floats) -> Ints:
    """Per weight 1, -1, or 0 if it is free, given each input's direction and each output's.

    Every activation rises. So a unit rises or falls with the inputs, at every point, if each of its
    weights has the sign of its own direction times its source's. Hidden units take turns to rise
    and to fall, since rising ReLU units alone could only bend upwards.
    """
    signs = np.zeros(count_weights(sizes), np.int64)
    directions: list[Any] = [inputs, *((-1) ** np.arange(units) for units in sizes[1:-1]), outputs]
    for l, block in enumerate(layers_of(signs, sizes)):  # type: ignore[arg-type]
        block[:-1] = np.outer(directions[l], directions[l + 1])
    return signs
