"""Signs in a table: columns that are no inputs, rows that belong to runs, an order in time."""

import re
import warnings

import numpy as np
import pandas as pd

from manyfit.arrays import Floats, Ints
from manyfit.tables.encoding import levels_of
from manyfit.tables.names import DERIVED, plain

_MOST_LEVELS, _MOST_STAMPS = 15, 20_000
_RUN = r"run|batch|lot|trial|exp|experiment|campaign|charge|series|group|specimen"
_NUMBER = r"no|nr|num|number|id|code|#"
_RUN_NAME = re.compile(rf"({_RUN})([ _.-]*({_NUMBER})\.?)?")
_COUNTER_NAME = re.compile(
    rf"({_RUN}|sample|row|index|obs|case|test|std|sl|s)?[ _.-]*({_NUMBER}|order)?\.?"
)
_CLOCK_NAME = re.compile(r"(?<![a-z])(date|datetime|timestamp|epoch|datum|step|year)(?![a-z])")
_STAMP = (
    r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}|[A-Za-z]{3,9} \d\d?, \d{4}|\d{1,2}:\d\d"
)


def is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column))


def is_sorted(column: pd.Series) -> bool:
    return bool(column.is_monotonic_increasing or column.is_monotonic_decreasing)


def is_timestamp(name: str, column: pd.Series) -> bool:
    values = column.dropna()
    if not is_numeric(column):
        return bool(values.size and values.head(50).astype(str).str.match(_STAMP).mean() > 0.8)
    is_epoch = plain(name) == "time" and values.min() > 3e4  # days since 1900, or Unix time
    is_clock = bool(_CLOCK_NAME.search(plain(name)) or is_epoch)
    return is_clock and is_sorted(values) and values.nunique() > 2


def _steps(column: pd.Series) -> Floats:
    """The steps between successive timestamps. 01/02/2024 is read the way that sorts them best."""
    values = column.dropna().head(_MOST_STAMPS)
    if is_numeric(column):
        return np.diff(np.asarray(values, np.float64))
    with warnings.catch_warnings(action="ignore"):
        readings = [
            pd.to_datetime(values, errors="coerce", dayfirst=d, utc=True) for d in (False, True)
        ]
    steps = [
        r.dropna().diff().dt.total_seconds().to_numpy()[1:]
        for r in readings
        if r.notna().mean() > 0.9
    ]
    return max(steps, key=lambda s: (abs(np.sign(s).sum()), -np.abs(s).sum()), default=np.zeros(0))


def direction(column: pd.Series) -> int:
    """1 if a timestamp column runs oldest first, -1 if newest first, 0 if neither."""
    steps = _steps(column)
    moves = np.sign(steps[steps != 0])
    return int(np.sign(moves.mean())) if len(moves) > 1 and abs(moves.mean()) > 0.9 else 0


def check_spacing(table: pd.DataFrame, group: str | None) -> list[str]:
    """Lags count rows. Refuses rows that run backwards, and returns notes on uneven steps."""
    notes = []
    for name, column in table.items():
        if not is_timestamp(name, column) or not (sense := direction(column)):
            continue
        if sense < 0:
            raise ValueError("The newest row comes first. For lags, sort the file oldest first.")
        steps = _steps(column)
        if not group and (usual := np.median(steps)) and (gaps := np.sum(steps > 1.5 * usual)):
            notes.append(f"Gaps in {name!r}: {gaps}. Lags count rows, so they reach across a gap.")
    return notes


def unfit_as_input(name: str, column: pd.Series) -> str | None:
    """Why the column by itself is no input."""
    values = column.dropna()
    distinct = values.nunique() if is_numeric(column) else levels_of(values).nunique()
    if distinct < 2 and (is_numeric(column) or len(values) in (0, len(column))):
        return "constant" if distinct else "empty"
    if is_timestamp(name, column):
        return "a timestamp"
    if _RUN_NAME.fullmatch(plain(name)) and distinct < len(values):
        return "names the run"
    if not is_numeric(column):
        too_many = distinct > min(_MOST_LEVELS, max(2, len(column) / 3))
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


def find_runs(table: pd.DataFrame, inputs: list[str]) -> tuple[Ints, str | None, str] | None:
    """(each row's run, the column that names it if one does, the evidence in words)"""
    for name, column in table.items():
        if _RUN_NAME.fullmatch(plain(name)) and 2 < column.ffill().nunique() <= len(table) / 1.5:
            # A run's name is often written on its first row only.
            runs = pd.factorize(column.ffill(), use_na_sentinel=False)[0]
            return runs, str(name), f"column {name!r} puts the rows in {runs.max() + 1} runs"
    for name, column in table[inputs].select_dtypes("number").items():
        if (runs := _sweeps(column.to_numpy(np.float64))) is not None:
            return runs, None, f"{name!r} starts again {runs.max()} times, as in separate runs"
    return None


def wanders(inputs: pd.DataFrame, targets: pd.DataFrame) -> bool:
    """Whether a target and most inputs move a little with each row, as in a plant's log.

    A designed experiment holds its slow factors still, and a sorted table has a monotonic column.
    """

    def drifts(column: pd.Series) -> bool:
        return bool((column.diff().abs() > 0).mean() > 0.5 and column.autocorr() > 0.7)

    numbers = inputs.select_dtypes("number")
    columns = [column.dropna() for table in (numbers, targets) for _, column in table.items()]
    if any(map(is_sorted, columns)):
        return False
    drifting, count = list(map(drifts, columns)), numbers.shape[1]
    return any(drifting[count:]) and sum(drifting[:count]) > count / 2


def _sweeps(values: Floats) -> Ints | None:
    """Stretches over which the column rises, if they are far longer than chance would make them."""
    steps = np.diff(values)
    runs = np.r_[0, np.cumsum(steps < -2 * np.nanmedian(np.abs(steps)))]  # a dip is no new start
    return (
        runs
        if runs[-1] >= 2 and np.mean(steps > 0) > 0.8 and np.median(np.bincount(runs)) >= 5
        else None
    )
