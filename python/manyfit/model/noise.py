"""How the size of a model's errors varies with the inputs and the prediction, and to which side."""

from dataclasses import dataclass

import numpy as np

from manyfit.arrays import Floats

_KNOTS, _MOST_STEPS = 9, 30
_LARGEST = 4.0  # mean sizes: a gross error counts as no more


@dataclass(frozen=True, eq=False)
class Noise:
    """Of one output. An error's size is in proportion to exp(the sum of one curve per column),
    where the columns are the features and then the prediction. A curve is level beyond the data."""

    columns: tuple[int, ...]
    knots: Floats  # (columns, knots)
    heights: Floats
    skew: float  # Errors upwards are exp(2 skew) times as large as those downwards.

    def size(self, x: Floats, predicted: Floats) -> Floats:
        found = np.zeros(len(x))
        for i, knots, heights in zip(self.columns, self.knots, self.heights, strict=True):
            found += np.interp(x[:, i] if i < x.shape[1] else predicted, knots, heights)
        return np.exp(found)

    @classmethod
    def fit(cls, x: Floats, predicted: Floats, errors: Floats, units: int) -> Noise:
        """From held-out errors. Each curve is a line or a parabola in its column's rank."""
        if not len(errors):
            return cls((), np.zeros((0, _KNOTS)), np.zeros((0, _KNOTS)), 0.0)
        values, level = np.column_stack([x, predicted]), np.linspace(-1, 1, _KNOTS)
        ranked = np.sort(values, axis=0)
        knots = ranked[np.round((level + 1) / 2 * (len(x) - 1)).astype(int)].T
        same = knots[:, :, None] == knots[:, None]
        level = (same * level).sum(axis=2) / same.sum(axis=2)  # Equal knots share their rank.
        curves = np.vstack([level, level**2])
        column = np.arange(len(curves)) % len(knots)
        terms = np.array(
            [np.interp(values[:, i], knots[i], c) for i, c in zip(column, curves, strict=True)]
        )
        middle = terms.mean(axis=1, keepdims=True)
        slopes = _slopes(terms - middle, np.abs(errors), units)
        used = np.flatnonzero(slopes)
        heights = (slopes[:, None] * (curves - middle))[used]
        even = cls(tuple(column[used].tolist()), knots[column[used]], heights, 0.0)
        return cls(
            even.columns, even.knots, heights, _skew(errors / even.size(x, predicted), units)
        )


def _shrunk(estimate: Floats, variance: Floats, tries: int) -> Floats:
    """Without the part that the luckiest of so many tries would show (Breiman's garrote, 1995)."""
    luck = 2 * np.log(2 * tries + 1) * variance
    return np.asarray(estimate * (1 - luck / np.maximum(estimate**2, luck)))


def _slopes(terms: Floats, sizes: Floats, units: int) -> Floats:
    """Of log E[size], as in a gamma regression. Each step moves the term that gains most."""
    slopes, spread = np.zeros(len(terms)), np.maximum((terms**2).mean(axis=1), 1e-12)
    for _ in range(_MOST_STEPS if sizes.any() else 0):
        relative = sizes * np.exp(-np.einsum("t,tn->n", slopes, terms))
        relative = np.minimum(relative / relative.mean(), _LARGEST)
        relative = relative / relative.mean() - 1
        estimate = slopes + np.einsum("tn,n->t", terms, relative) / len(sizes) / spread
        # No errors vary less in size than normal ones.
        variance = max(float(relative.var()), np.pi / 2 - 1) / units / spread
        step = _shrunk(estimate, variance, len(terms)) - slopes
        best = int((step**2 * spread).argmax())
        if step[best] ** 2 * spread[best] < 1e-4:
            break
        slopes[best] += step[best]
    return slopes


def _skew(errors: Floats, units: int) -> float:
    """From how far the errors reach each way."""
    down, up = np.quantile(errors, [0.05, 0.95]) * [-1, 1]
    least = (down + up) / 20  # All errors may lie on one side.
    if not least > 0:
        return 0.0
    ratio = np.log(max(up, least) / max(down, least))
    return float(_shrunk(ratio / 2, np.array(1 / units), 3))
