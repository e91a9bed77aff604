"""Decides, and says, which columns of a table are inputs and which rows belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from manyfit.analysis.inputs import restating, unfit_as_input
from manyfit.analysis.structure import find_runs, wanders
from manyfit.arrays import Ints
from manyfit.data.names import find_column, find_columns, is_numeric, levels_of
from manyfit.data.sequence import direction, is_sorted, is_timestamp, runs_of
from manyfit.data.splits import is_replicated
from manyfit.data.streams import sample_rows
from manyfit.estimators.regressor import NetRegressor
from manyfit.estimators.table import TableModel
from manyfit.tables.tidying import Reading

_FEWEST_ROWS_FOR_DRIFT, _MOST_ROWS_FOR_DRIFT = 40, 3000


@dataclass(eq=False)
class Intake:
    reading: Reading
    targets: list[str]
    inputs: list[str]
    left_out: dict[str, str] = field(default_factory=dict)  # column: why
    group_column: str | None = None
    groups: Ints | None = None
    ordered: bool = False
    newest_first: bool = False
    unit: str = "whole runs"  # what `groups` stands for
    reason: str = ""  # for a stricter split than the user asked for


def take_in(
    reading: Reading,
    targets: Sequence[str],
    inputs: Sequence[str] = (),
    exclude: Sequence[str] = (),
    group: str | None = None,
    ordered: bool | None = None,
) -> Intake:
    """Named `inputs` are taken on trust. With `ordered` None and no `group`, the file decides."""
    table, columns = reading.table, list(reading.table.columns)
    found = Intake(reading, find_columns(targets, columns), find_columns(inputs, columns))
    found.group_column = None if group is None else find_column(str(group), columns)
    found.ordered = bool(ordered)
    excluded = find_columns(exclude, columns)
    if both := [name for name in found.inputs if name in found.targets]:
        raise ValueError(f"{both[0]!r} cannot be both an input and a target.")
    candidates = [c for c in found.inputs or columns if c not in (*found.targets, *excluded)]
    for name in [*found.targets, *candidates]:
        if name in reading.faults and name != found.group_column:
            raise ValueError(reading.faults[name])
    if not found.targets:
        raise ValueError("Name at least one target.")
    for name in found.targets:
        if not is_numeric(table[name]) or table[name].nunique() < 2:
            raise ValueError(f"The target {name!r} must hold numbers that vary.")
    if not inputs:
        found.left_out = dict.fromkeys(excluded, "excluded") | _unfit(found, candidates)
    found.inputs = [name for name in candidates if name not in found.left_out]
    if not found.inputs:
        raise ValueError(
            f"No column is left as an input: {found.left_out}. Name some with `inputs=`."
        )

    # What was read as text stays text, whatever its cells look like.
    reading.table = table.astype(
        {name: "category" for name in found.inputs if not is_numeric(table[name])}
    )
    clocks = [c for c in columns if is_timestamp(c, table[c])]
    clock = next(((c, d) for c in clocks if (d := direction(table[c]))), None)
    found.newest_first = clock is not None and clock[1] < 0
    if found.group_column:
        found.groups = runs_of(table[found.group_column])
    elif ordered is None:
        _find_structure(found, clock and clock[0])
    if not inputs and found.group_column in found.inputs:
        found.inputs.remove(found.group_column)
        found.left_out[found.group_column] = "names the run"
    if found.groups is None and not found.ordered:
        setting = table.groupby(found.inputs, dropna=False).ngroup().to_numpy()
        if is_replicated(setting):
            found.groups, found.unit = setting, "whole settings, each with its replicates"
    return found


def _unfit(found: Intake, candidates: list[str]) -> dict[str, str]:
    table = found.reading.table
    reasons = {name: unfit_as_input(name, table[name]) for name in candidates}
    unfit = {name: reason for name, reason in reasons.items() if reason}
    sample = table.iloc[sample_rows(len(table), 20_000)]
    for target in found.targets:
        unfit |= restating(sample.loc[:, [c for c in candidates if c not in unfit]], sample[target])
    return unfit


def _find_structure(found: Intake, clock: str | None) -> None:
    table = found.reading.table
    if runs := find_runs(table, found.inputs):
        found.groups, found.group_column, found.reason = runs
    elif clock:
        found.ordered, found.reason = True, f"column {clock!r} puts the rows in time order"
    elif drift := _drift(found):
        found.ordered = True
        found.reason = f"neighbouring rows share their errors (autocorrelation {drift:.2f})"
    elif len(table) >= _FEWEST_ROWS_FOR_DRIFT and wanders(
        table[found.inputs], table[found.targets]
    ):
        found.ordered, found.reason = True, "each row is close to the one before, as in a log"


def _drift(found: Intake) -> float | None:
    """The autocorrelation of a quick model's held-out errors, if it shows a time series."""
    table = found.reading.table.dropna(subset=found.targets).head(_MOST_ROWS_FOR_DRIFT)
    if len(table) < _FEWEST_ROWS_FOR_DRIFT:
        return None
    x, y = table[found.inputs].dropna(axis=1, how="all"), table[found.targets]
    width = sum(1 if is_numeric(column) else levels_of(column).nunique() for _, column in x.items())
    quick = NetRegressor((6,) if width < 30 else (), n_restarts=2, max_iter=25, random_state=0)
    quick = TableModel(quick).fit(x, y).estimator_
    # A table sorted by its target, or a near-exact simulation, has such errors without any drift.
    telling = [
        (y[name] - predicted).autocorr()
        for name, predicted, r2 in zip(
            y, quick.oof_prediction_.T, np.ravel(quick.oof_r2_), strict=True
        )
        if r2 < 0.99 and not is_sorted(y[name])
    ]
    strongest = max(telling, default=0.0)
    return float(strongest) if strongest > max(0.3, 3 / np.sqrt(len(table))) else None
