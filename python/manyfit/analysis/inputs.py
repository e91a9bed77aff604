"""Evidence that a column is no input."""

import re
import warnings

import numpy as np
import pandas as pd

from manyfit.data.columns import FEW_LEVELS, unit_in
from manyfit.data.names import DERIVED, is_numeric, levels_of, plain
from manyfit.data.sequence import runs_of
from manyfit.data.times import clock_of, stamps_in

ROW_NUMBER, MOSTLY_EMPTY = "a row number", "mostly empty"
_FEWEST_RANKS = 50
_RUN = r"run|batch|lot|trial|exp|experiment|campaign|charge|series|group|specimen"
_NUMBER = r"no|nr|num|number|id|code|#"
_RUN_NAME = re.compile(rf"({_RUN})([ _.-]*({_NUMBER})\.?)?")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*|.+[ _.-](nr?\.?|#))|.*[a-z](ID|Id)")
_COUNTER_NAME = re.compile(
    rf"({_RUN}|sample|row|index|obs|case|test|std|standard|sl|s|step|year|column \d+|unnamed: \d+)?"
    rf"[ _.-]*({_NUMBER}|order(_\d)?)?\.?"
)
# What Minitab, Design-Expert and JMP add to a design
_BOOKKEEPING = re.compile(
    r"((random )?blocks?|blk|blöcke|(pt|point|space|build) ?type|center ?pt|pattern"
    r"|(whole|sub)[ -]?plots?)([ _]?\d)?"
)


def _counts(values: pd.Series, most_missing: float) -> bool:
    """Whether the values are whole numbers that leave out few between their ends."""
    return bool((values % 1 == 0).all() and np.ptp(values) < (1 + most_missing) * values.nunique())


def _is_pattern(words: str, values: pd.Series) -> bool:
    """JMP spells a run as a digit per factor, such as 231."""
    return words == "pattern" and bool((values % 1 == 0).all()) and values.max() < 10 * values.min()


def names_runs(name: str, column: pd.Series) -> bool:
    """Whether it is an id that repeats: text with too many values for levels, or a column that is
    named as an id and holds text or a count."""
    is_run, is_id = _RUN_NAME.fullmatch(plain(name)), _ID_NAME.fullmatch(name)
    values, is_text = column.dropna(), not is_numeric(column)
    if not len(values) or not (is_text or is_run or is_id) or column.dtype.kind == "M":
        return False
    # Numbers must look like a count: a charge is also a mass, and ID an inner diameter.
    if not is_text and not (_counts(values, 1) or ((values % 1 == 0).all() and values.min() > 999)):
        return False
    if is_run:  # Such a name is often on a run's first row only.
        run = runs_of(column)
        is_in_blocks = np.count_nonzero(np.diff(run)) == run.max()
        is_amount = plain(name) == "charge" and not (is_text or is_in_blocks)
        return bool(run.max() + 1 < 0.9 * len(column)) and not is_amount
    distinct = levels_of(values).nunique() if is_text else values.nunique()
    is_label = is_text and distinct > FEW_LEVELS and len(values) > 0.9 * len(column)
    return bool((is_id and distinct > 4) or is_label) and distinct < 0.9 * len(column)


def run_column(table: pd.DataFrame, apart: list[str]) -> str | None:
    """The column that names the fewest runs, since their finer parts belong together too."""
    counts = {
        name: int(runs_of(column).max()) + 1
        for name, column in table.items()
        if name not in apart and names_runs(name, column)
    }
    counts = {name: count for name, count in counts.items() if count > 1}
    # Two runs are too few to judge by, so they count only if no column names more.
    return min(counts, key=lambda name: (counts[name] < 3, counts[name]), default=None)


def unfit_inputs(table: pd.DataFrame) -> dict[str, str]:
    """The columns that by themselves are no inputs, and why."""
    clock, columns = clock_of(table), pd.DataFrame(table).items()  # without attrs to copy
    reasons = {
        name: "a timestamp" if clock and name in clock.columns else _unfit(name, v)
        for name, v in columns
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _unfit(name: str, column: pd.Series) -> str | None:
    values, words = column.dropna(), plain(name)
    distinct = values.nunique() if is_numeric(column) else levels_of(values).nunique()
    if distinct < 2 and (is_numeric(column) or len(values) in (0, len(column))):
        return "constant" if distinct else "empty"
    if stamps_in(name, column) is not None:
        return "a timestamp"
    if _BOOKKEEPING.fullmatch(words) and (
        not is_numeric(column) or _counts(values, 0.5) or _is_pattern(words, values)
    ):
        return "the design's bookkeeping"
    if names_runs(name, column):
        return "names the run"
    if not is_numeric(column):
        too_many = distinct > min(FEW_LEVELS, max(2, len(column) / 3))
        return f"text with {distinct} different values" if too_many else None
    if len(values) > 5 and distinct > 0.9 * len(values) and _counts(values, 0.25):
        is_in_order = (np.diff(values) > 0).all() or (np.diff(values) < 0).all()
        is_measured = unit_in(name) or re.search("time|day|hour|min|age|cycle|pass", words)
        if _COUNTER_NAME.fullmatch(words) and (is_in_order or values.min() in (0, 1)):
            return ROW_NUMBER
        if is_in_order and values.min() in (0, 1) and not is_measured:
            return ROW_NUMBER
    return MOSTLY_EMPTY if len(values) < len(column) / 2 else None


def restating(inputs: pd.DataFrame, target: pd.Series) -> dict[str, str]:
    """The columns that are the target in other units, or a model's prediction or error for it."""
    numbers = inputs.select_dtypes("number")
    if target.count() < 8 or target.nunique() < 3:
        return {}
    with warnings.catch_warnings(action="ignore"):  # A constant stretch has no correlation.
        r = numbers.corrwith(target).abs()
        ranks = numbers.corrwith(target, method="spearman").abs()
        is_log = numbers.corrwith(np.log(target)).abs() > 0.99999
        is_log |= np.log(numbers).corrwith(target).abs() > 0.99999
        found = {}
        for name, column in numbers.items():
            is_named = DERIVED.search(str(name)) or plain(target.name) in plain(name).split()
            # A swept input, such as time, can rank the rows exactly as the target does.
            is_swept = column.dropna().is_monotonic_increasing
            # So can a strong one, unless there are rows enough for noise to swap some.
            is_alike = ranks[name] > 0.99999 and target.nunique() >= _FEWEST_RANKS
            is_same = (r[name] > 0.9995 or is_alike or is_log[name]) and not is_swept
            if (
                (is_same and numbers.shape[1] > 1)
                or r[name] > 1 - 1e-9
                or (is_named and r[name] > 0.9)
            ):
                found[str(name)] = (
                    f"restates {target.name} (r = {np.fmax(r[name], ranks[name]):.4f})"
                )
        rest = numbers.drop(columns=list(found))
        for copy in list(found):
            misfit = (numbers[copy] - target).abs()
            follows = rest.abs().corrwith(misfit, method="spearman")
            found |= {str(name): f"the error of {copy}" for name in follows.index[follows > 0.85]}
        for name in filter(DERIVED.search, numbers):  # A poor fit and its residual give it exactly.
            others = numbers.drop(columns=name)
            if (others.corrwith(target - numbers[name]).abs() > 0.9999).any():
                found.setdefault(name, f"computed from {target.name}")
    if found:
        found = {c: f"computed from {target.name}" for c in rest if DERIVED.search(c)} | found
    return found
