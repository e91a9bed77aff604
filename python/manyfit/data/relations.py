"""Linear relations that every row keeps, such as a mixture's sum."""

from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats

_EXACT = 5e-7  # Less than this share of a column's range is the computer's rounding.
_SPARE_ROWS = 6
LEEWAY = 0.02  # of the widest term's range: what rounding or weighing may do to a sum


class Relation(NamedTuple):
    """In the training rows, these inputs times their factors sum to the total."""

    names: tuple[str, ...]
    factors: tuple[float, ...]
    total: float

    @property
    def is_mixture(self) -> bool:
        return set(self.factors) == {1}

    def __str__(self) -> str:
        terms = (
            f" {'+-'[f < 0]} {abs(f):.6g} × ".replace(" 1 × ", " ") + name
            for name, f in zip(self.names, self.factors, strict=True)
        )
        return f"{''.join(terms).removeprefix(' + ')} = {self.total:.6g}"


def find_relations(names: list[str], x: Floats) -> tuple[Relation, ...]:
    """Among columns that vary. A mixture's sum stands even if a few rows were mistyped."""
    x = x[~np.isnan(x).any(axis=1)]
    if (
        (found := _in_all_rows(names, x))
        or len(x) < max(10, 2 * x.shape[1])
        or x.shape[1] < 2
        or x.min(initial=0) < 0
    ):
        return found
    # Such a row is alone in its direction, so it has the greatest leverage.
    axes = np.linalg.qr(x - x.mean(axis=0))[0]
    usual = np.argsort(np.square(axes).sum(axis=1))[: len(x) - max(1, len(x) // 10)]
    return tuple(each for each in _in_all_rows(names, x[usual]) if each.is_mixture)


def _in_all_rows(names: list[str], x: Floats) -> tuple[Relation, ...]:
    """Too few rows would show false ones."""
    if not 1 < x.shape[1] < len(x) - 1 or not (span := np.ptp(x, axis=0)).all():
        return ()
    centred = (x - x.mean(axis=0)) / span
    covariance = centred.T @ centred / len(x)
    if np.linalg.eigvalsh(covariance)[0] > LEEWAY**2:
        return ()
    if (spare := len(np.unique(x, axis=0)) - x.shape[1]) <= 1:
        return ()
    exact, pivots = _null_rows(covariance, _EXACT)
    found = [row * (np.abs(row) > _EXACT) / span for row in exact]
    rest = np.delete(np.arange(len(span)), pivots)
    for row in _null_rows(covariance[np.ix_(rest, rest)], LEEWAY)[0]:
        found += _as_mixture(np.bincount(rest, row, len(span)) / span, x)
    # A few points of a grid often lie in some plane, but seldom in that of a plain sum.
    repeats = np.array([len(np.unique(values)) < spare + len(span) for values in x.T])
    return tuple(
        relation
        for factors in found
        if (relation := _relation(names, factors, x)).is_mixture
        or spare >= _SPARE_ROWS
        or not repeats[factors != 0].any()
    )


def _null_rows(covariance: Floats, spread: float) -> tuple[Floats, list[int]]:
    """The directions with less than this spread, each with a column that the others lack."""
    variances, directions = np.linalg.eigh(covariance)
    basis, pivots = directions.T[variances < spread**2], []
    for k in range(len(basis)):  # Gauss–Jordan, so that each relation names few inputs
        pivots.append(pivot := int(np.abs(basis[k]).argmax()))
        row = basis[k] / basis[k, pivot]
        basis -= np.outer(basis[:, pivot], row)
        basis[k] = row
    return basis, pivots


def _as_mixture(factors: Floats, x: Floats) -> list[Floats]:
    """Rounded parts miss their total a little, as 3 × 33.3 does. Only a plain sum is believed."""
    span = np.ptp(x, axis=0)
    factors = factors / factors[np.abs(factors * span).argmax()]
    parts = np.abs(factors - 1) < 0.5
    # An input in small units gets a large factor by chance, so each part must help.
    for i in np.flatnonzero(parts):
        sums = x[:, parts].sum(axis=1)
        parts[i] = np.std(sums - x[:, i]) > 1.5 * np.std(sums)
    if parts.sum() < 2 or len(x) < x.shape[1] + 4:
        return []
    sums = x[:, parts].sum(axis=1)
    return [parts * 1.0] * bool(np.abs(sums - np.median(sums)).max() < LEEWAY * span[parts].max())


def _relation(names: list[str], factors: Floats, x: Floats) -> Relation:
    own = np.flatnonzero(factors)
    factors = factors[own] / factors[own[0]]
    factors = np.array([_roundest(f, 10 * _EXACT * abs(f)) for f in factors])
    sums = x[:, own] @ factors
    total = _roundest(np.median(sums), sums.std() + _EXACT * np.ptp(x[:, own[0]]))
    return Relation(tuple(names[i] for i in own), tuple(factors.tolist()), total)


def _roundest(value: float, within: float) -> float:
    """A number of up to four digits if one is that near, or else the value."""
    near = (0.0, *(float(f"{value:.{digits}e}") for digits in range(4)))
    return next((each for each in near if abs(each - value) <= within), float(value))
