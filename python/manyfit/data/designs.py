"""The full quadratic of a designed experiment."""

import numpy as np

from manyfit.arrays import Floats, Ints

MOST_TERMS = 100
_INDISPENSABLE = 0.9  # a leverage


def count_terms(inputs: int) -> int:
    return (inputs + 1) * (inputs + 2) // 2


def quadratic_basis(x: Floats) -> Floats | None:
    """Orthonormal columns that span every quadratic on these rows, or None if they are too many."""
    z = x[:, (span := np.ptp(x, axis=0)) > 0]
    if not 1 < count_terms(z.shape[1]) <= MOST_TERMS:
        return None
    z = (z - z.mean(axis=0)) / span[span > 0]
    z, (i, j) = np.column_stack([np.ones(len(z)), z]), np.triu_indices(z.shape[1] + 1)
    basis, sizes, _ = np.linalg.svd(z[:, i] * z[:, j], full_matrices=False)
    return basis[:, sizes > 1e-8 * sizes[0]]


def centre(x: Floats, unit: Ints) -> int | None:
    """The unit at the centre of a design, if a quadratic could not be fitted without it, though it
    could without any other. That is so in a central composite and in a Box–Behnken design."""
    if len(x) > MOST_TERMS or (basis := quadratic_basis(x)) is None:
        return None
    levels = np.array([len(np.unique(values)) for values in x.T])
    if basis.shape[1] < count_terms(int(np.sum(levels > 1))) - np.sum(levels == 2):
        return None  # A factorial cannot tell which input curves, and only that fold shows it.
    needed = np.flatnonzero(np.bincount(unit, (basis**2).sum(axis=1)) > _INDISPENSABLE)
    offsets = np.abs(x - x.mean(axis=0)) / np.maximum(np.ptp(x, axis=0), 1e-300)
    return int(needed[0]) if len(needed) == 1 and offsets[unit == needed[0]].max() < 0.1 else None
