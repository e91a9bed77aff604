"""Names for the array types that recur."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Roles = NDArray[np.int8]
AnyArray = NDArray[Any]

# What a row is used for. Positions are the codes of cpp/solve/batch.hpp.
ROLES = ("train", "validation", "test", "held_out")
TRAIN, VALIDATION, TEST, HELD_OUT = range(len(ROLES))
