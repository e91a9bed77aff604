"""The nearest of some points."""

from functools import cached_property
from typing import Any

import numpy as np

from manyfit.arrays import Floats

# Past these a tree is faster, in few dimensions. Below them, importing it would take longer than
# the search.
_MOST_PAIRS, _MOST_POINTS, _MOST_DIMENSIONS = 4_000_000, 2000, 8
_ROWS, _POINTS = 512, 1024  # a block of pairs, which stays in the cache


class Neighbours:
    def __init__(self, points: Floats) -> None:
        self.points = points

    def nearest(self, x: Floats, rank: int = 1, enough: float = 0.0) -> Floats:
        """Each row's distance to its nearest point, or with rank 2 to the second nearest. The
        search for a row may end at any point that is near `enough`."""
        (count, dimensions), found = self.points.shape, np.empty(len(x))
        is_large = len(x) * count > _MOST_PAIRS or count > _MOST_POINTS
        for first in range(0, len(x), _ROWS):
            rows = slice(first, first + _ROWS)
            if is_large and dimensions <= _MOST_DIMENSIONS:
                found[rows] = self._tree.query(x[rows], [rank])[0][:, 0]
            else:
                found[rows] = self._by_blocks(x[rows], rank, enough)
        return found

    def _by_blocks(self, x: Floats, rank: int, enough: float) -> Floats:
        least, left = np.full((len(x), rank + 1), np.inf), np.arange(len(x))
        for points, squares in self._blocks:
            # A row's own square changes no order.
            order = x[left] @ points.T
            order -= squares
            for _ in range(min(rank, len(points))):
                best = order.argmax(axis=1)
                least[left, -1] = np.linalg.norm(x[left] - points[best], axis=1)
                least.sort(axis=1)
                order[np.arange(len(left)), best] = -np.inf
            if not len(left := left[least[left, rank - 1] > enough]):
                break
        return least[:, rank - 1]

    @cached_property
    def _blocks(self) -> list[tuple[Floats, Floats]]:
        """Each is spread over all the points, and has their half squares."""
        count = -(-len(self.points) // _POINTS)
        parts = [self.points[k::count].copy() for k in range(count)]
        return [(part, np.square(part).sum(axis=1) / 2) for part in parts]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)
