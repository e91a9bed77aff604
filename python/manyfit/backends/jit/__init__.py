"""The Numba backend, with the entry points of cpp/bindings.cpp.

It trains one run at a time, on one thread, in double precision and on all rows. Layer sizes are
run-time values, so each entry point compiles once.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends.batch import SOLVERS, Batch, Course, Results
from manyfit.backends.jit import descent, levenberg, loop, network
from manyfit.backends.jit.network import Net


def _entry_points(sources: str) -> dict[str, Callable[..., str]]:
    """Numba's cache knows a function by its own file and its closure, and not by what it calls. So
    each of these holds a digest of all the sources."""

    def by_levenberg(batch: Batch, results: Results, cancel: Ints) -> str:
        levenberg.train(batch, results, cancel)
        return sources

    def by_descent(batch: Batch, results: Results, cancel: Ints) -> str:
        descent.train(batch, results, cancel)
        return sources

    def predict(net: Net, weights: Floats, x: Floats, out: Floats) -> str:
        network.predict(net, weights, x, out)
        return sources

    def follow(course: Course, weights: Floats, out: Floats) -> str:
        loop.follow(course, weights, out)
        return sources

    return {entry.__name__: entry for entry in (by_levenberg, by_descent, predict, follow)}


@cache
def compiled(name: str) -> Any:
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    entry = _entry_points(hashlib.sha256(b"".join(f.read_bytes() for f in files)).hexdigest())[name]
    try:
        return numba.njit(entry, nogil=True, cache=True)
    except RuntimeError:  # No folder can be written, so each process compiles anew.
        return numba.njit(entry, nogil=True)


def _writable(value: Any) -> Any:
    """To Numba a read-only array is another type, which would compile everything again."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


def train(batch: Batch, results: Results, threads: int, cancel: Ints) -> None:
    name = "by_levenberg" if SOLVERS[batch.options.solver] in ("lm", "bayes") else "by_descent"
    compiled(name)(Batch._make(map(_writable, batch)), results, cancel)


def predict(sizes: Ints, activations: Ints, weights: Floats, x: Floats, out: Floats) -> None:
    compiled("predict")(Net(sizes, activations, 0), _writable(weights), _writable(x), out)


def follow(course: Course, weights: Floats, out: Floats) -> None:
    compiled("follow")(Course._make(map(_writable, course)), _writable(weights), out)
