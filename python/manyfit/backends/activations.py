"""The activations in plain NumPy. The kernels are tested against these."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats


class Activation(NamedTuple):
    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]  # from the value
    bounds: tuple[float, float] | None


# The order gives the backends' codes.
ACTIVATIONS = {
    "identity": Activation(lambda z: z, np.ones_like, None),
    "tanh": Activation(np.tanh, lambda a: 1 - a * a, (-1.0, 1.0)),
    "logistic": Activation(lambda z: np.exp(-np.logaddexp(0, -z)), lambda a: a - a * a, (0.0, 1.0)),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda a: np.heaviside(a, 0.0), None),
}
