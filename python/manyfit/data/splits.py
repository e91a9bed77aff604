"""Every split that manyfit draws: at random, by contiguous blocks, or by whole groups.

Splits deal out *units*. A unit is a group or, without groups, a row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from manyfit.arrays import AnyArray, Bools, Floats, Ints
from manyfit.data.checks import LABELS, group_codes
from manyfit.data.streams import Purpose, RandomState, resolve_seed, uniforms
from manyfit.options import check_int

FOLDS = 5  # where nothing asks for another count


def units_of(groups: ArrayLike | None, rows: int) -> Ints:
    """Each row's unit, numbered in order of first appearance."""
    return np.arange(rows) if groups is None else group_codes(groups, rows)


def cut(unit: Ints, shares: Sequence[float], keys: Floats | None) -> Ints:
    """Deals units into parts with about these shares of the rows, each part getting at least one.

    Units go in the order of `keys`, (splits, units), or without keys in their own order. Returns
    the part of each row, (splits, rows).
    """
    sizes = np.bincount(unit)
    order = np.arange(len(sizes))[None] if keys is None else np.argsort(keys, axis=1)
    middles = np.cumsum(sizes[order], axis=1) - sizes[order] / 2
    parts = np.zeros(order.shape, np.int64)
    first = np.zeros((len(order), 1), np.int64)
    for p, bound in enumerate(np.cumsum(shares[:-1]) / np.sum(shares) * len(unit), 1):
        wanted = (middles < bound).sum(axis=1, keepdims=True)
        first = np.clip(wanted, first + 1, len(sizes) - (len(shares) - p))
        parts += np.arange(len(sizes)) >= first
    by_unit = np.empty_like(parts)
    np.put_along_axis(by_unit, order, parts, axis=1)
    return by_unit[:, unit]


def draw_validation(unit: Ints, fraction: float, ordered: bool, seed: int, runs: range) -> Bools:
    """Which rows validate, (splits, rows), for each run. In time order, run 0 takes the last."""
    shares, units = (1 - fraction, fraction), int(unit.max()) + 1
    if not ordered:
        keys = uniforms(seed, Purpose.VALIDATION, runs, units)
        return np.asarray(cut(unit, shares, keys) == 1)
    length = units - unit[cut(unit, shares, None)[0] == 1].min()
    first = (uniforms(seed, Purpose.VALIDATION, runs, 1) * (units - length + 1)).astype(np.int64)
    first[np.array(runs) == 0] = units - length
    return np.asarray((first <= unit) & (unit < first + length))


@dataclass(frozen=True, eq=False)
class Folds:
    """Which rows each fold holds out. No row is in two folds."""

    held: Bools  # (folds, rows)

    @classmethod
    def draw(cls, unit: Ints, count: int, ordered: bool, seed: int) -> Self:
        """There are fewer folds than asked for if there are fewer units."""
        units = int(unit.max()) + 1
        keys = None if ordered else uniforms(seed, Purpose.FOLDS, range(1), units)
        fold = cut(unit, [1.0] * min(count, units), keys)[0]
        return cls(fold == np.arange(fold.max() + 1)[:, None])

    def __len__(self) -> int:
        return len(self.held)

    def predict(self, without: Callable[[int, Bools], ArrayLike], *shape: int) -> Floats:
        """Out-of-fold predictions: `without(fold, its rows)` predicts rows that it never saw.

        The result has this `shape`, (..., outputs), with the rows before the last axis. A row that
        no fold holds is NaN.
        """
        found = np.full((*shape[:-1], self.held.shape[1], shape[-1]), np.nan)
        for fold, rows in enumerate(self.held):
            if rows.any():
                found[..., rows, :] = np.reshape(without(fold, rows), (*shape[:-1], -1, shape[-1]))
        return found


def split_rows(
    n_rows: int,
    fractions: Sequence[float] = (0.7, 0.15, 0.15),
    *,
    groups: ArrayLike | None = None,
    ordered: bool = False,
    random_state: RandomState = None,
) -> AnyArray:
    """Label each row "train", "validation" or "test", for the `subset` argument of `fit`.

    Parameters
    ----------
    n_rows : int
    fractions : (train, validation, test) or (train, test)
        Fractions that sum to 1, percentages, or row counts that sum to `n_rows`.
    groups : array of shape (n_rows,), optional
        Rows of one group get one label, so the sizes hold only as nearly as whole groups allow.
    ordered : bool
        The rows are in time order: the first block trains, the next validates, the last tests.
    random_state : int, optional
    """
    n_rows = check_int("n_rows", n_rows, 1)
    shares = np.array(fractions, dtype=np.float64)
    if shares.shape == (2,):
        shares = np.insert(shares, 1, 0)
    if shares.shape != (3,) or not (shares >= 0).all() or shares[0] == 0:
        raise ValueError(
            "fractions must be (train, validation, test) or (train, test), none negative and "
            f"train above 0, not {fractions!r}."
        )
    if not np.isclose(shares.sum(), [1, 100, n_rows]).any():
        raise ValueError(
            f"fractions must sum to 1, to 100 or to the {n_rows} rows, but sum to {shares.sum():g}."
        )
    used = np.flatnonzero(shares)
    unit = units_of(groups, n_rows)
    units = int(unit.max()) + 1
    if units < len(used):
        kind = "rows" if groups is None else "groups"
        raise ValueError(f"Too few {kind}: {units} cannot fill {len(used)} subsets.")
    # The last subset takes the rounding, so halves and quarters of 159 rows are 80, 40 and 39.
    counts = np.round(shares[used] / shares.sum() * n_rows)
    counts[-1] = n_rows - counts[:-1].sum()
    seed = resolve_seed(random_state)
    keys = None if ordered else uniforms(seed, Purpose.SUBSET, range(1), units)
    return np.asarray(np.array(LABELS)[used[cut(unit, counts.tolist(), keys)[0]]])
