"""Evidence that a column is no input."""

import re
import warnings

import numpy as np
import pandas as pd

from manyfit.data.columns import FEW_LEVELS
from manyfit.data.names import DERIVED, is_numeric, levels_of, plain
from manyfit.data.sequence import is_timestamp, runs_of

_RUN = r"run|batch|lot|trial|exp|experiment|campaign|charge|series|group|specimen"
_NUMBER = r"no|nr|num|number|id|code|#"
_RUN_NAME = re.compile(rf"({_RUN})([ _.-]*({_NUMBER})\.?)?")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|id[ _.-].*|.+[ _.-](nr?\.?|#))|.*[a-z](ID|Id)")
_COUNTER_NAME = re.compile(
    rf"({_RUN}|sample|row|index|obs|case|test|std|sl|s)?[ _.-]*({_NUMBER}|order)?\.?"
)


def names_runs(name: str, column: pd.Series) -> bool:
    """Whether it is an id that repeats, by its name or as text with too many values for levels."""
    values, is_text = column.dropna(), not is_numeric(column)
    if not len(values) or is_timestamp(name, column):
        return False
    if _RUN_NAME.fullmatch(plain(name)):  # Such a name is often on a run's first row only.
        return int(runs_of(column).max()) + 1 < 0.9 * len(column)
    distinct = levels_of(values).nunique() if is_text else values.nunique()
    # Numbers must look like a count, since ID is also an inner diameter.
    is_count = is_text or (
        (values % 1 == 0).all() and (np.ptp(values) < 2 * distinct or values.min() > 999)
    )
    is_named = bool(_ID_NAME.fullmatch(name)) and is_count
    is_label = is_text and distinct > FEW_LEVELS and len(values) > 0.9 * len(column)
    return bool((is_named and distinct > 4) or is_label) and distinct < 0.9 * len(column)


def unfit_as_input(name: str, column: pd.Series) -> str | None:
    """Why the column by itself is no input."""
    values = column.dropna()
    distinct = values.nunique() if is_numeric(column) else levels_of(values).nunique()
    if distinct < 2 and (is_numeric(column) or len(values) in (0, len(column))):
        return "constant" if distinct else "empty"
    if is_timestamp(name, column):
        return "a timestamp"
    if names_runs(name, column) or (_RUN_NAME.fullmatch(plain(name)) and distinct < len(values)):
        return "names the run"
    if not is_numeric(column):
        too_many = distinct > min(FEW_LEVELS, max(2, len(column) / 3))
        return f"text with {distinct} different values" if too_many else None
    counts_rows = (
        len(values) > 5 and (np.diff(values) == 1).mean() > 0.9 and distinct == len(values)
    )
    is_label = (
        _COUNTER_NAME.fullmatch(plain(name)) and distinct > 0.9 * len(values) and len(name) > 1
    )
    if (counts_rows or is_label) and (values % 1 == 0).all():
        return "a row number"
    return "mostly empty" if len(values) < len(column) / 2 else None


def restating(inputs: pd.DataFrame, target: pd.Series) -> dict[str, str]:
    """The columns that are the target in other units, or a model's prediction or error for it."""
    numbers = inputs.select_dtypes("number")
    if target.count() < 8 or target.nunique() < 3:
        return {}
    with warnings.catch_warnings(action="ignore"):  # A constant stretch has no correlation.
        r = numbers.corrwith(target).abs()
        ranks = numbers.corrwith(target, method="spearman").abs()
        found = {}
        for name, column in numbers.items():
            is_named = DERIVED.search(str(name)) or plain(target.name) in plain(name).split()
            # A swept input, such as time, can rank the rows exactly as the target does.
            is_swept = column.dropna().is_monotonic_increasing
            is_same = (r[name] > 0.9995 or ranks[name] > 0.99999) and not is_swept
            if (
                (is_same and numbers.shape[1] > 1)
                or r[name] > 1 - 1e-9
                or (is_named and r[name] > 0.9)
            ):
                found[str(name)] = f"restates {target.name} (r = {r[name]:.4f})"
        rest = numbers.drop(columns=list(found))
        for copy in list(found):
            misfit = (numbers[copy] - target).abs()
            follows = rest.abs().corrwith(misfit, method="spearman")
            found |= {str(name): f"the error of {copy}" for name in follows.index[follows > 0.85]}
    if found:
        found = {c: f"computed from {target.name}" for c in rest if DERIVED.search(c)} | found
    return found
