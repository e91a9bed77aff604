"""Measurements that a model does not follow, and that a search must therefore keep away from."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from manyfit.arrays import Bools, Floats
from manyfit.data.streams import sample_rows
from manyfit.model.metrics import MAD_TO_SD
from manyfit.model.model import Model
from manyfit.words import listing

_LIMIT = 5.0  # robust standard deviations of the training rows' errors
_MOST_NEIGHBOURS = 10


class Hazards:
    """Values that were set aside, and values far worse than the model says.

    Such a row may be the only sign of a runaway. Settings are near it if it is among their nearest
    rows, by all inputs or by those that move the outputs, since a search is free to move the rest.
    """

    def __init__(self, model: Model, shortfall: Callable[[Floats], Floats]) -> None:
        rows, names = model.training, model.schema.output_names
        predicted = model.mean(rows.x) if model.rests_in_its_rows else rows.y
        scatter = MAD_TO_SD * np.nanmedian(np.abs(rows.y - predicted), axis=0)
        least = np.maximum(_LIMIT * scatter, np.nanstd(rows.y, axis=0))
        cells = (shortfall(rows.y) - shortfall(predicted))[:, : len(names)] > least
        cells |= False if model.discounted is None else model.discounted
        setting = np.unique(rows.x, axis=0, return_inverse=True)[1].ravel()
        for own, y in zip(cells.T, rows.y.T, strict=True):  # A sound replicate clears a setting.
            own &= ~np.isin(setting, setting[~own & ~np.isnan(y)])
        self._bad, self._trees = cells.any(axis=1), list[tuple[Floats, KDTree]]()
        at, output = np.nonzero(cells)
        pairs = zip(rows.ids_of(at), output, rows.y[at, output], strict=True)
        self.words = listing([f"row {row} ({names[o]} = {value:.6g})" for row, o, value in pairs])
        if not len(at):
            return
        # Together they bar about a tenth of the space at most.
        self._count = int(np.clip(len(rows.x) // (10 * self._bad.sum()), 1, _MOST_NEIGHBOURS))
        self._ruler = ruler = model.schema.ruler
        x, some = ruler.even(rows.x), rows.x[sample_rows(len(rows.x), 200)]
        plain = 1 / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        steps = np.diag(x.std(axis=0) / 10)
        moves = np.array([model.mean(some + step * ruler.stretch(some)) for step in steps])
        moves = (moves - model.mean(some)) / np.maximum(np.nanstd(rows.y, axis=0), 1e-300)
        weighed = plain * np.sqrt(np.square(moves).mean(axis=(1, 2)))
        self._trees = [(scale, KDTree(x * scale)) for scale in (plain, weighed) if scale.any()]

    def near(self, x: Floats) -> Bools:
        found = np.zeros(len(x), bool)
        for scale, tree in self._trees:
            nearest = tree.query(self._ruler.even(x) * scale, range(1, self._count + 1))[1]
            found |= self._bad[nearest].any(axis=1)
        return found
