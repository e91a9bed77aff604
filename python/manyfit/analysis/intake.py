"""Decides, and says, which columns of a table are inputs, and in what order its rows are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from manyfit.analysis.inputs import MOSTLY_EMPTY, ROW_NUMBER, names_runs, restating, unfit_inputs
from manyfit.data.columns import missing_codes
from manyfit.data.names import find_columns, is_numeric, matches
from manyfit.data.sequence import time_order
from manyfit.data.streams import sample_rows
from manyfit.data.times import clock_of
from manyfit.tables.appending import appended
from manyfit.tables.historian import widened
from manyfit.tables.read import read
from manyfit.tables.reading import Reading, from_frame


@dataclass(eq=False)
class Intake:
    reading: Reading
    targets: list[str]
    inputs: list[str]
    left_out: dict[str, str] = field(default_factory=dict)  # column: why
    inferred_bounds: list[str] = field(default_factory=list)  # the targets that nobody gave any


def table_of(
    data: Any,
    wanted: Sequence[str],
    sheet: Any,
    header: int | None,
    text: Sequence[str],
    options: dict[str, Any],
) -> Reading:
    if isinstance(data, str | os.PathLike):
        return read(Path(data), wanted, sheet, header=header, text=text, **options)
    if not hasattr(data, "columns") or sheet is not None or header is not None:
        raise ValueError("data must be a path, or a DataFrame with no options for files.")
    return widened(from_frame(data, options["missing"], text), missing_codes(options["missing"]))


def tables_of(
    several: Sequence[Any],
    wanted: Sequence[str],
    sheet: Any,
    header: int | None,
    text: Sequence[str],
    options: dict[str, Any],
) -> Reading:
    """One after the other. `sheet` and `header` hold for the files with the first one's suffix."""
    paths = [Path(each).resolve() for each in several if isinstance(each, str | os.PathLike)]
    if not several or len(set(paths)) < len(paths):
        raise ValueError("Give at least one table, and no file twice.")
    found = table_of(several[0], wanted, sheet, header, text, options)
    if len(several) == 1:
        return found
    counters = [name for name, why in unfit_inputs(found.table).items() if why == ROW_NUMBER]
    levels = [name for name, column in found.table.items() if column.dtype == "str"]
    for data in several[1:]:
        is_alike = Path(str(data)).suffix == Path(str(several[0])).suffix
        read_as = partial(
            table_of, data, wanted, sheet if is_alike else None, header if is_alike else None
        )
        later = read_as((), options)
        # Levels such as 1 and 2 look like numbers in a file that has no others.
        own = (matches(name, list(later.table.columns), partly=False) for name in levels)
        if as_text := [name for names in own for name in names if later.table[name].dtype != "str"]:
            later = read_as(as_text, options)
        found = appended(found, later, counters)
    return found


def oldest_first(reading: Reading, by_time: bool) -> Reading:
    """A log that runs backwards is turned round. One in no order is sorted only `by_time`."""
    clock = clock_of(reading.table)
    if clock is None or clock.direction > 0 or not (clock.direction or by_time):
        return reading
    if clock.direction:
        order = np.arange(len(reading.rows))[::-1]
    else:
        order = time_order(reading.table, None)[0]
    for name, column in reading.table.items():
        if names_runs(name, column):  # A name on a run's first row holds for the rows below it.
            reading.table[name] = column.ffill()
    reading.notes.append(f"The rows were put in the order of {clock.columns[0]!r}, oldest first.")
    return reading.take(order)


def take_in(
    reading: Reading,
    targets: Sequence[str],
    inputs: Sequence[str],
    exclude: Sequence[str],
    group: str | None,
    keep_extremes: bool,
    late: Sequence[str] = (),
    needs_inputs: bool = True,
) -> Intake:
    """Named `inputs` are taken on trust. `group` is the column that names the runs. The `late`
    columns come from the lab, with the targets."""
    table, columns = reading.table, list(reading.table.columns)
    found = Intake(reading, find_columns(targets, columns), find_columns(inputs, columns))
    excluded = find_columns(exclude, columns)
    if both := [name for name in found.inputs if name in found.targets]:
        raise ValueError(f"{both[0]!r} cannot be both an input and a target.")
    candidates = [c for c in found.inputs or columns if c not in (*found.targets, *excluded)]
    for name in [*found.targets, *candidates]:
        if name in reading.faults and name != group:
            raise ValueError(reading.faults[name])
    if not found.targets:
        raise ValueError("Name at least one target.")
    for name in found.targets:
        if not is_numeric(table[name]) or table[name].nunique() < 2:
            raise ValueError(f"The target {name!r} must hold numbers that vary.")
    if not inputs:
        found.left_out = dict.fromkeys(excluded, "excluded") | _unfit(found, candidates)
        found.left_out |= {name: "a lab result" for name in candidates if name in late}
        found.left_out |= {name: "names the run" for name in candidates if name == group}
    found.inputs = [name for name in candidates if name not in found.left_out]
    sparse = [name for name, why in found.left_out.items() if why == MOSTLY_EMPTY]
    for name in filter(
        reading.absent.__contains__, [*found.targets, *found.inputs, *sparse, group]
    ):
        raise ValueError(
            f"{reading.absent[str(name)]} has no column {name!r}. Add it there under that "
            "name, or leave it out (`exclude=`)."
        )
    if needs_inputs and not found.inputs:
        raise ValueError(
            f"No column is left as an input: {found.left_out}. Name some with `inputs=`."
        )
    for name in [*found.targets, *found.inputs]:
        if name in reading.doubts and not keep_extremes:
            raise ValueError(f"{reading.doubts[name]} If it is real, add `keep_extremes=True`.")
    # What was read as text stays text, whatever its cells look like.
    text = [name for name in found.inputs if not is_numeric(table[name])]
    reading.table = table.astype(dict.fromkeys(text, "category"))
    return found


def _unfit(found: Intake, candidates: list[str]) -> dict[str, str]:
    table = found.reading.table
    own = set(candidates)
    unfit = {name: reason for name, reason in unfit_inputs(table).items() if name in own}
    sample = table.iloc[sample_rows(len(table), 20_000)]
    for target in found.targets:
        unfit |= restating(sample.loc[:, [c for c in candidates if c not in unfit]], sample[target])
    return unfit
