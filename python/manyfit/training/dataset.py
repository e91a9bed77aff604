"""The rows of one fit, in a form that does not depend on how they were listed."""

from dataclasses import dataclass, replace

import numpy as np

from manyfit.arrays import AnyArray, Bools, Floats, Ints, Roles
from manyfit.backends.batch import HELD_OUT, TRAIN
from manyfit.training.splits import draw_folds, is_replicated, units_of


@dataclass(frozen=True, eq=False)
class Dataset:
    x: Floats  # (rows, inputs)
    y: Floats  # (rows, outputs); NaN where not measured
    weight: Floats
    role: Roles
    group: Ints | None
    ordered: bool
    place: Ints  # where each of the user's rows is now; -1 if it counts for nothing

    def take(self, rows: Ints) -> "Dataset":
        moved = np.full(len(self.x) + 1, -1)
        moved[rows] = np.arange(len(rows))
        group = None if self.group is None else self.group[rows]
        x, y = self.x.take(rows, axis=0), self.y.take(rows, axis=0)
        return Dataset(
            x, y, self.weight[rows], self.role[rows], group, self.ordered, moved[self.place]
        )

    def having(self, *roles: int) -> "Dataset":
        return self.take(np.flatnonzero(np.isin(self.role, roles)))

    def first_listed(self) -> Ints:
        """For each row here, the user's first row that it stands for."""
        places, first = np.unique(self.place, return_index=True)
        return first[places >= 0]

    def tidy(self) -> "Dataset":
        """Drops rows that count for nothing and, unless order matters, sorts and merges the rest.

        Then a weight of 2 is exactly a repeated row, and no copy of a row can validate it.
        """
        counts = (self.weight > 0) & ~np.isnan(self.y).all(axis=1)
        data = self if counts.all() else self.take(np.flatnonzero(counts))
        if not (data.role == TRAIN).any():
            raise ValueError(
                "No row is left to train on: each has zero weight, no measured target, or a "
                "subset label other than 'train'."
            )
        if self.ordered:
            return data.take(np.arange(len(data.x)))
        order, repeats = data._sorted()
        merged = data.take(order[~repeats])
        if merged.group is None:
            merged = replace(merged, group=merged._replicates())
        if not repeats.any():
            return merged
        moved = np.full(len(order) + 1, -1)
        moved[order] = np.cumsum(~repeats) - 1
        return replace(
            merged,
            weight=np.bincount(moved[:-1], data.weight).astype(float),
            place=moved[data.place],
        )

    def _replicates(self) -> Ints | None:
        """In sorted rows, the settings as groups, if many of them were measured more than once."""
        new = np.r_[True, self.x[1:, 0] != self.x[:-1, 0]]
        tied = np.flatnonzero(~new)
        new[tied] = (self.x[tied] != self.x[tied - 1]).any(axis=1)
        setting = np.cumsum(new)
        return setting if len(tied) and is_replicated(setting[self.role == TRAIN]) else None

    def _sorted(self) -> tuple[Ints, Bools]:
        """An order by value, and whether each row in it repeats the one before."""
        order = np.argsort(self.x[:, 0])
        repeats = np.zeros(len(order), bool)
        first = self.x[order, 0]
        repeats[1:] = first[1:] == first[:-1]
        if repeats.any():  # Only rows that tie on the first input need the slow sort.
            tied = np.flatnonzero(repeats | np.roll(repeats, -1))
            rows = order[tied]
            labels = [self.role[rows]] + ([] if self.group is None else [self.group[rows]])
            keys = np.column_stack([self.x[rows], np.nan_to_num(self.y[rows], nan=np.inf), *labels])
            among = np.lexsort(keys.T[::-1])
            order[tied], keys = rows[among], keys[among]
            repeats[tied[1:]] = (keys[1:] == keys[:-1]).all(axis=1)
        return order, repeats

    def as_listed(self, values: AnyArray, blank: float) -> AnyArray:
        """Values per row here, for the user's rows in the user's order."""
        return np.concatenate([values, np.full((1, *values.shape[1:]), blank)])[self.place]

    def measured(self, role: int) -> Ints:
        """Per output, how many of the user's rows have this role and a value."""
        rows = self.place[self.place >= 0]
        return np.asarray((~np.isnan(self.y[rows[self.role[rows] == role]])).sum(axis=0))

    def training_units(self) -> Ints:
        """The unit of each training row, for a split to deal out."""
        training = self.role == TRAIN
        group = None if self.group is None else self.group[training]
        unit = units_of(group, int(training.sum()))
        if unit.max() == 0:
            what = "1 sample" if len(unit) == 1 else "only one group"
            raise ValueError(
                f"Nothing can be held out: the training rows are {what}. Early stopping, folds and "
                "error estimates need at least two."
            )
        return unit

    def setting_aside(self, aside: Bools, role: int) -> Roles:
        """Roles, (splits, rows), with the training rows in `aside` given another one."""
        training = np.flatnonzero(self.role == TRAIN)
        gaps = np.isnan(self.y[training])
        for measured in ~gaps.T[gaps.any(axis=0)]:
            # A rarely measured target must keep something to train on.
            unit = self.training_units()
            lacking = ~(~aside & measured).any(axis=1, keepdims=True)
            aside = aside & ~(lacking & (unit == unit[measured.argmax()]))
        roles = np.tile(self.role, (len(aside), 1))
        roles[:, training] = aside * np.int8(role)
        return roles

    def fold_roles(self, folds: int, seed: int) -> Roles:
        """Roles, (folds, rows), each holding out one fold of the training rows."""
        fold = draw_folds(self.training_units(), folds, self.ordered, seed)
        return self.setting_aside(fold == np.arange(fold.max() + 1)[:, None], HELD_OUT)

    def folds(self, folds: int, seed: int) -> list["Dataset"]:
        return [replace(self, role=role) for role in self.fold_roles(folds, seed)]
