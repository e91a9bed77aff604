"""The nearest of some points."""

from functools import cached_property
from typing import Any

import numpy as np

from manyfit.arrays import Floats

# Past these a tree is faster. Below them, importing it would take longer than the search.
_MOST_PAIRS, _MOST_POINTS = 4_000_000, 2000


class Neighbours:
    def __init__(self, points: Floats) -> None:
        self.points, self._squares = points, np.square(points).sum(axis=1)

    def nearest(self, x: Floats, rank: int = 1) -> Floats:
        """Each row's distance to its nearest point, or with rank 2 to the second nearest."""
        if len(x) * len(self.points) > _MOST_PAIRS or len(self.points) > _MOST_POINTS:
            return np.asarray(self._tree.query(x, [rank])[0][:, 0])
        # A row's own square changes no order.
        order = self._squares - 2 * x @ self.points.T
        for _ in range(rank - 1):
            order[np.arange(len(x)), order.argmin(axis=1)] = np.inf
        return np.asarray(np.linalg.norm(x - self.points[order.argmin(axis=1)], axis=1))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)
