"""The Numba backend, with the entry points of cpp/bindings.cpp.

Layer sizes are run-time values, so each entry point compiles once, and Numba caches it on disk.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends.batch import SOLVERS, Batch, Results
from manyfit.backends.jit import descent, levenberg, outputs
from manyfit.backends.jit.pack import OPTIONS
from manyfit.backends.jit.workspace import BLOCK, Pass, lines


@cache
def _compiled(function: Callable[..., None]) -> Any:
    return numba.njit(cache=True, **OPTIONS)(function)


def _writable(value: Any) -> Any:
    """To Numba a read-only array is another type, which would compile everything again."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


def train(batch: Batch, results: Results, threads: int, cancel: Ints) -> None:
    """A run stays on one thread, whatever `threads` allows."""
    solver: Any = levenberg if SOLVERS[batch.options.solver] in ("lm", "bayes") else descent
    batch = Batch._make(map(_writable, batch))
    _compiled(solver.train)(batch, results, solver.Slot.of(batch), cancel)


def predict(sizes: Ints, activations: Ints, weights: Floats, x: Floats, out: Floats) -> None:
    _compiled(outputs.predict)(Pass.of(sizes, activations), _writable(weights), _writable(x), out)


def jacobian(sizes: Ints, activations: Ints, weights: Floats, x: Floats, out: Floats) -> None:
    arrays = _writable(weights), _writable(x), lines(len(weights), BLOCK), out
    _compiled(outputs.jacobian)(Pass.of(sizes, activations), *arrays)
