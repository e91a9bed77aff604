"""The activations in plain NumPy. The kernels are tested against these."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats


class Activation(NamedTuple):
    value: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]  # from the summed input and the value
    bounds: tuple[float, float] | None


# The order gives the backends' codes.
ACTIVATIONS = {
    "identity": Activation(lambda z: z, lambda z, a: np.ones_like(z), None),
    "tanh": Activation(np.tanh, lambda z, a: 1 - a * a, (-1.0, 1.0)),
    "logistic": Activation(
        lambda z: np.exp(-np.logaddexp(0, -z)), lambda z, a: a - a * a, (0.0, 1.0)
    ),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda z, a: np.heaviside(a, 0.0), None),
    "asinh": Activation(np.arcsinh, lambda z, a: 1 / np.hypot(1, z), None),
    "reciprocal": Activation(np.reciprocal, lambda z, a: -a * a, None),
    "square": Activation(np.square, lambda z, a: 2 * z, None),
}
# The kernels take a slope from the value, which hides a square's sign. A reciprocal has a pole.
TRAINABLE = tuple(ACTIVATIONS)[:-2]
