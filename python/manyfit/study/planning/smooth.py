"""A Gaussian process on a model's training rows: how much is still unknown, and where."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from manyfit.arrays import Floats, Ints
from manyfit.data.ruler import Ruler
from manyfit.recipes.process import Process, closeness

_MOST_ROWS = 500


class Smooth:
    """Of one column y, given the columns x. Results are in the units of y."""

    def __init__(self, x: Floats, y: Floats, ruler: Ruler) -> None:
        measured, y, self._ruler = x[~np.isnan(y)], y[~np.isnan(y)], ruler
        x = ruler.even(measured)
        span = np.ptp(x, axis=0)
        self._centre, self._offset, self._unit = x.mean(axis=0), y.mean(), y.std() or 1.0
        # An input that never varied may matter as soon as it does.
        self._scale = 1 / np.where(span > 0, x.std(axis=0), np.abs(self._centre) / 10 + 1)
        z, y = (x - self._centre) * self._scale, (y - self._offset) / self._unit
        some, counts = _covering(z)
        self.share = len(some) / len(z)  # of the rows, on which `mean` rests
        self._process = Process(z[some], y[some], np.ones(len(some)))
        self._logs = self._process.tuned()
        self._scale *= np.exp(self._logs[:-2] / 2)
        self._signal, self._noise = np.exp(self._logs[-2:])
        self._rows = self._measured = self._place(measured[some])
        near = closeness(self._rows, self._rows)
        root = replace(self._process, weight=counts).root(near, self._logs)
        self._inverse_root = solve_triangular(root, np.eye(len(root)), lower=True)

    def mean(self, x: Floats) -> Floats:
        prior = self._prior(self._place(x), self._measured)
        return np.asarray(self._offset + self._unit * prior @ self._heights)

    @property
    def error(self) -> float:
        """The RMSE of `mean` on rows left out one at a time."""
        return float(self._unit * np.sqrt(np.mean((self._heights / self._inverse.diagonal()) ** 2)))

    @cached_property
    def expected_error(self) -> float:
        """What the process itself expects that to be."""
        return float(self._unit * np.sqrt(np.mean(1 / self._inverse.diagonal())))

    @property
    def noise(self) -> float:
        return float(self._unit * np.sqrt(self._noise))

    @cached_property
    def _heights(self) -> Floats:
        return self._inverse @ self._process.y

    @cached_property
    def _inverse(self) -> Floats:
        near = closeness(self._measured, self._measured)
        return self._process.solve(near, self._logs, np.eye(len(near)))

    def deviation(self, x: Floats) -> Floats:
        """Of the true value, without the noise."""
        return np.asarray(self._unit * np.sqrt(self._left(self._explained(self._place(x)))))

    def gain(self, places: Floats) -> Callable[[Floats], Floats]:
        """For rows x: how far a measurement there would cut the mean variance over these places,
        as a share of the variance of y (Cohn 1996). It holds until the next `plan`."""
        explained = self._explained(b := self._place(places))

        def of(x: Floats) -> Floats:
            known = self._explained(a := self._place(x))
            shared = self._prior(a, b) - known @ explained.T
            return np.asarray(np.square(shared).mean(axis=1) / (self._left(known) + self._noise))

        return of

    def plan(self, x: Floats) -> None:
        """Counts one more row as measured. What is unknown does not depend on its value."""
        known = self._explained(z := self._place(x[None]))
        last = np.r_[-known[0] @ self._inverse_root, 1] / np.sqrt(self._left(known) + self._noise)
        self._inverse_root = np.vstack([np.pad(self._inverse_root, ((0, 0), (0, 1))), last])
        self._rows = np.vstack([self._rows, z])

    def _place(self, x: Floats) -> Floats:
        return np.asarray((self._ruler.even(x) - self._centre) * self._scale)

    def _prior(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(1 + self._signal * closeness(a, b))

    def _explained(self, z: Floats) -> Floats:
        return np.asarray(self._prior(z, self._rows) @ self._inverse_root.T)

    def _left(self, explained: Floats) -> Floats:
        return np.asarray(np.maximum(1 + self._signal - np.square(explained).sum(axis=1), 1e-12))


def _covering(z: Floats) -> tuple[Ints, Floats]:
    """Rows that lie far apart, so that no lone experiment is forgotten, and for how many rows each
    stands."""
    if len(z) <= _MOST_ROWS:
        return np.arange(len(z)), np.ones(len(z))
    squares, chosen = np.square(z).sum(axis=1), list[int]()
    distance, owner = np.full(len(z), np.inf), np.zeros(len(z), int)
    while len(chosen) < _MOST_ROWS and distance.max() > 1e-9:
        chosen.append(k := int(distance.argmax()))
        own = squares + squares[k] - 2 * (z @ z[k])
        owner[own < distance], distance = len(chosen) - 1, np.minimum(distance, own)
    return np.array(chosen), np.bincount(owner).astype(float)
