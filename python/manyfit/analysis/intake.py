"""Decides, and says, which columns of a table are inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from manyfit.analysis.inputs import restating, unfit_as_input
from manyfit.data.names import find_columns, is_numeric
from manyfit.data.streams import sample_rows
from manyfit.tables.tidying import Reading


@dataclass(eq=False)
class Intake:
    reading: Reading
    targets: list[str]
    inputs: list[str]
    left_out: dict[str, str] = field(default_factory=dict)  # column: why


def take_in(
    reading: Reading,
    targets: Sequence[str],
    inputs: Sequence[str],
    exclude: Sequence[str],
    group: str | None,
    keep_extremes: bool,
) -> Intake:
    """Named `inputs` are taken on trust. `group` is the column that names the runs."""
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
        found.left_out |= {name: "names the run" for name in candidates if name == group}
    found.inputs = [name for name in candidates if name not in found.left_out]
    if not found.inputs:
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
    reasons = {name: unfit_as_input(name, table[name]) for name in candidates}
    unfit = {name: reason for name, reason in reasons.items() if reason}
    sample = table.iloc[sample_rows(len(table), 20_000)]
    for target in found.targets:
        unfit |= restating(sample.loc[:, [c for c in candidates if c not in unfit]], sample[target])
    return unfit
