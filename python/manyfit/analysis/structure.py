"""The independent units of a table: as stated, or as its columns and values show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from manyfit import backends
from manyfit.analysis.intake import Intake
from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.dataset import Dataset
from manyfit.data.related import restarts
from manyfit.data.sequence import runs_of
from manyfit.data.times import clock_of
from manyfit.data.units import Units, named
from manyfit.estimators.table import TableModel
from manyfit.recipes.units import settle_units


@dataclass(frozen=True, eq=False)
class Structure:
    units: Units  # of every row of the table
    # Whether the fit must be told the groups. Those that the values show, it finds itself.
    is_stated: bool = False
    newest_first: bool = False  # 0.1.0 left such a table in the file's order.
    is_earlier: bool = False  # an earlier release's choice, kept for its checkpoint

    @property
    def groups(self) -> Ints | None:
        return self.units.group if self.is_stated else None


@dataclass(frozen=True, eq=False)
class Rows:
    """A table, and the features and targets of the rows that a fit would use."""

    table: pd.DataFrame
    names: list[str]
    x: Floats
    y: Floats
    used: Bools

    @classmethod
    def of(cls, model: TableModel, intake: Intake) -> Rows:
        table = intake.reading.table
        schema, x, y, used = model.rows(table, table[intake.targets])
        return cls(table, schema.feature_names, x, y, used)

    def structure(
        self, column: str | None, ordered: bool | None, independent: bool, asked: bool
    ) -> Structure:
        """`column` names the runs, and `asked` tells whether the user said so."""
        if column:
            runs = runs_of(self.table[column])
            reason = "" if asked else f"column {column!r} puts the rows in {runs.max() + 1} runs"
            return Structure(Units("runs", runs, bool(ordered), reason), is_stated=True)
        if ordered:
            return Structure(Units(ordered=True))
        if independent:  # Only a copy of a row stays with it.
            copies = np.unique(np.nan_to_num(np.c_[self.x, self.y]), axis=0, return_inverse=True)[1]
            return Structure(Units(group=self._of_table(copies.ravel())), is_stated=True)
        data = Dataset.listed(
            self.x, self.y, None, None, None, "auto" if ordered is None else False
        ).tidy()
        found_clock = clock_of(self.table) if ordered is None else None
        clock = found_clock.columns[0] if found_clock and found_clock.direction else None
        data = data.with_units() if clock else settle_units(data, backends.load())
        found = Units(ordered=data.ordered, reason=named(data.reason, self.names))
        if data.kind != "rows":
            found = found._replace(kind=data.kind, group=self._of_table(data.labels()[data.place]))
        if not clock or found.kind == "runs":
            return Structure(found)
        in_time = Units(ordered=True, reason=f"column {clock!r} puts the rows in time order")
        if found.group is not None and (count := found.group.max() + 1) <= 0.8 * len(self.table):
            stays = np.count_nonzero(found.changes(len(self.table)))
            if stays > 0.8 * len(self.table):  # a design in random order
                return Structure(found)
            if stays == count:
                in_time = in_time._replace(kind=found.kind, group=found.group)
        return Structure(in_time, is_stated=in_time.group is not None)

    def restarts(self) -> Units | None:
        found = restarts(self.x, self.names)
        return found and found._replace(group=self._of_table(np.asarray(found.group)))

    def as_first_released(self) -> Iterator[Structure]:
        """What 0.1.0 may have chosen for a table without a column of runs."""
        yield Structure(Units(), is_earlier=True)
        yield Structure(Units(ordered=True), is_earlier=True)
        yield Structure(Units(ordered=True), newest_first=True, is_earlier=True)
        settings = self._of_table(np.unique(self.x, axis=0, return_inverse=True)[1].ravel())
        yield Structure(Units("settings", settings), is_stated=True, is_earlier=True)
        if runs := self.restarts():
            yield Structure(runs._replace(reason=""), is_stated=True, is_earlier=True)

    def _of_table(self, group: Ints) -> Ints:
        """Numbered in the file's order. A row that is not used joins the one before it."""
        before = np.maximum(np.cumsum(self.used) - 1, 0)
        return np.asarray(pd.factorize(group[before])[0])
