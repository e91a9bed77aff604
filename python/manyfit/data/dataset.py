"""The rows of one fit, in a form that does not depend on how they were listed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from manyfit.arrays import HELD_OUT, ROLES, TRAIN, AnyArray, Bools, Floats, Ints, Roles
from manyfit.data.checks import check_roles, check_weights, group_codes
from manyfit.data.related import find_units
from manyfit.data.splits import Folds, units_of
from manyfit.data.units import Units
from manyfit.options import check_bool, is_auto


class NothingHeldOutError(ValueError):
    """The training rows are a single unit."""


@dataclass(frozen=True, eq=False)
class Dataset:
    x: Floats  # (rows, inputs)
    y: Floats  # (rows, outputs); NaN where not measured
    weight: Floats
    role: Roles
    group: Ints | None
    ordered: bool
    # Per row as the user listed them: where it is now, or -1, and the id by which results name it.
    place: Ints
    ids: Ints
    # What `group` stands for, and the evidence for it and for `ordered` if the user gave neither.
    kind: str = "rows"
    reason: str = ""
    unknown: tuple[str, ...] = ()  # what `with_units` is left to find: "groups", "order"

    @classmethod
    def listed(
        cls, x: Floats, y: Floats, weight: Any, groups: Any, subset: Any, ordered: Any
    ) -> Self:
        """The rows as the user gave them, not yet tidied. A row's id is its position."""
        rows = len(x)
        weight, role = check_weights(weight, rows), check_roles(subset, rows)
        group, at = None if groups is None else group_codes(groups, rows), np.arange(rows)
        ordered = None if is_auto(ordered) else check_bool("ordered", ordered)
        unknown = (
            () if ordered or group is not None else ("groups", "order")[: 1 + (ordered is None)]
        )
        values, kind = (x, y.reshape(rows, -1), weight, role), "rows" if group is None else "runs"
        return cls(*values, group, bool(ordered), at, at, kind, "", unknown)

    def take(self, rows: Ints) -> Dataset:
        moved = np.full(len(self.x) + 1, -1)
        moved[rows] = np.arange(len(rows))
        group = None if self.group is None else self.group[rows]
        x, y = self.x.take(rows, axis=0), self.y.take(rows, axis=0)
        weight, role, place = self.weight[rows], self.role[rows], moved[self.place]
        return replace(self, x=x, y=y, weight=weight, role=role, group=group, place=place)

    def having(self, *roles: int) -> Dataset:
        wanted = np.array([code in roles for code in range(len(ROLES))])[self.role]
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    def ids_of(self, rows: Ints) -> Ints:
        """Of rows here. One that stands for several equal rows has the id of the first."""
        return self.ids[self._first()[rows]]

    def tidy(self) -> Dataset:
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
        if not repeats.any():
            return merged
        moved = np.full(len(order) + 1, -1)
        moved[order] = np.cumsum(~repeats) - 1
        return replace(
            merged,
            weight=np.bincount(moved[:-1], data.weight).astype(float),
            place=moved[data.place],
        )

    def labels(self) -> Ints:
        """Each row's group or, without groups, where the user first listed it."""
        return self._first() if self.group is None else self.group

    def _first(self) -> Ints:
        first = np.full(len(self.x) + 1, len(self.place))
        first[self.place[::-1]] = np.arange(len(self.place))[::-1]
        return first[:-1]

    def listing(self) -> Ints:
        """The training rows, in the order in which the user listed them."""
        rows = np.flatnonzero(self.role == TRAIN)
        return rows[np.argsort(self._first()[rows])]

    def inputs_show(self) -> Units:
        """The units of the `listing` of tidy rows."""
        rows = self.listing()
        return find_units(self.x[rows], self.y[rows], np.argsort(rows), "order" in self.unknown)

    def with_units(self, found: Units | None = None) -> Dataset:
        """With these units of its `listing`, or else those that the inputs show. What the user
        stated stands."""
        if not self.unknown:
            return self
        kind, own, ordered, reason = found or self.inputs_show()
        group = None
        if own is not None or ordered:
            group, rows = len(self.x) + self._first(), self.listing()
            group[rows] = np.arange(len(rows)) if own is None else own
        return replace(self, group=group, ordered=ordered, kind=kind, reason=reason, unknown=())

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

    @property
    def units(self) -> Units:
        return Units(self.kind, self.group, self.ordered, self.reason)

    @property
    def copies(self) -> Floats:
        """How many of the user's rows each row stands for. A score counts these and no weights,
        since a new row comes with no weight."""
        return np.bincount(self.place[self.place >= 0], minlength=len(self.x)).astype(float)

    def measured(self, role: int) -> Ints:
        """Per output, how many of the user's rows have this role and a value."""
        rows = self.place[self.place >= 0]
        return np.asarray((~np.isnan(self.y[rows[self.role[rows] == role]])).sum(axis=0))

    def training_units(self) -> Ints:
        """The unit of each training row, for a split to deal out."""
        training = self.role == TRAIN
        group = None if self.group is None else self.group[training]
        unit = units_of(group, int(training.sum()))
        if group is not None and self.ordered and self.kind != "runs":  # numbered in time
            unit = np.unique(group, return_inverse=True)[1]
        if unit.max() == 0:
            what = "1 sample" if len(unit) == 1 else "only one group"
            raise NothingHeldOutError(
                f"Nothing can be held out: the training rows are {what}. Early stopping, folds and "
                "error estimates need at least two."
            )
        return unit

    def roles(self, aside: Bools, role: int) -> Roles:
        """(splits, rows), where the training rows in `aside` have this role instead."""
        roles = np.tile(self.role, (len(aside), 1))
        roles[:, self.role == TRAIN] = aside * np.int8(role)
        return roles

    def sparing(self, aside: Bools) -> Bools:
        """`aside`, less what a rarely measured target needs to have something to train on."""
        gaps = np.isnan(self.y[self.role == TRAIN])
        for measured in ~gaps.T[gaps.any(axis=0)]:
            unit = self.training_units()
            lacking = ~(~aside & measured).any(axis=1, keepdims=True)
            aside = aside & ~(lacking & (unit == unit[measured.argmax()]))
        return aside

    def listed_folds(self, folds: Folds) -> Folds:
        """Folds of the training rows, as folds of the user's rows."""
        return Folds(self.having(TRAIN).as_listed(folds.held.T, False).T)

    def draw_folds(self, count: int, seed: int) -> Folds:
        """Of the training rows alone, so that they hold whichever other rows are dropped."""
        return Folds(
            self.sparing(Folds.draw(self.training_units(), count, self.ordered, seed).held)
        )

    def holding_out(self, folds: Folds) -> list[Dataset]:
        return [replace(self, role=role) for role in self.roles(folds.held, HELD_OUT)]
