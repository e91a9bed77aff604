"""What one column is: its unit, its kind, its range and its gaps."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manyfit.arrays import Floats, Ints
from manyfit.data.checks import names_of
from manyfit.data.names import MARKS, is_numeric, levels_of, plain, text_of

FEW_LEVELS, MOST_LEVELS = 15, 200
_UNIT_IN_NAME = re.compile(r"(?:\s|\))[(\[]([^()\[\]]+)[)\]]$")  # not the CO of "sensor(CO)"
_PREFIXED = re.compile(r"(?<![A-Za-z])[mM](?:Pa|Hz|Wh|[WJVNΩ])(?![a-z])")

Missing = str | float | Iterable[str | float] | None


class Column(NamedTuple):
    """One input or output. All but the name, unit and lag come from the training rows."""

    name: str
    unit: str = ""
    kind: str = "real"  # or "whole", "two-valued" or "levels"
    low: float | None = None
    high: float | None = None
    fill: float | None = None  # for a gap: the median
    levels: tuple[str, ...] = ()
    source: str = ""  # of a past value or a level's flag: the column that it is made from
    lag: int = 0  # in rows
    bridged: bool = False  # A gap in the source takes the value before it.

    def with_levels(self, values: pd.Series) -> "Column":
        levels = tuple(sorted(set(levels_of(values))))
        if len(levels) > MOST_LEVELS or len(values) == len(levels) > FEW_LEVELS:
            raise ValueError(
                f"Column {self.name!r} is text with {len(levels):,} different values in "
                f"{len(values):,} rows. An input needs levels that recur, at most {MOST_LEVELS}. "
                "Leave it out."
            )
        return self._replace(levels=levels)

    def level_codes(self, values: pd.Series) -> Ints:
        """Each cell's place in `levels`, or -1. A spreadsheet saves the level 007 as 7, so a number
        that is no level stands for the only level of equal value."""
        codes, cells = pd.factorize(levels_of(values))
        found = pd.Index(self.levels).get_indexer(cells)
        own = pd.to_numeric(pd.Series(self.levels), errors="coerce").dropna()
        own = own.drop_duplicates(keep=False)
        equal = pd.Index(own).get_indexer(pd.to_numeric(cells, errors="coerce"))
        return np.asarray(np.where(found < 0, np.append(own.index, -1)[equal], found)[codes], int)

    def check_unit(self, unit: str | None) -> None:
        if unit and self.unit and _unit_key(unit) != _unit_key(self.unit):
            raise ValueError(
                f"{self.source or self.name!r} is in {unit}, but the model was trained in "
                f"{self.unit}."
            )


def with_ranges(columns: Sequence[Column], values: Floats) -> list[Column]:
    """With the kinds, ranges and fills of these values, (rows, columns)."""
    ranked = np.sort(values.T)  # gaps last
    if not (count := (~np.isnan(ranked)).sum(axis=1)).all():
        empty = columns[count.argmin()].name
        raise ValueError(f"Column {empty!r} has no value in the training rows.")
    each = np.arange(len(count))
    low, high = ranked[:, 0], ranked[each, count - 1]
    median = (ranked[each, (count - 1) // 2] + ranked[each, count // 2]) / 2
    is_two = (low < high) & ~((low < ranked.T) & (high > ranked.T)).any(axis=0)
    is_real = (ranked > np.floor(ranked)).any(axis=1)
    kinds = np.where(is_two, "two-valued", np.where(is_real, "real", "whole")).tolist()
    figures = zip(columns, kinds, low.tolist(), high.tolist(), median.tolist(), strict=True)
    return [c._replace(kind=k, low=a, high=b, fill=m) for c, k, a, b, m in figures]


def unit_in(name: str) -> str:
    return found[1] if (found := _UNIT_IN_NAME.search(name)) else ""


def stated_units(table: Any) -> dict[str, str]:
    """By column: the units in ``attrs["units"]``, or else in the names, as in "feed (kg/h)"."""
    stated = getattr(table, "attrs", {}).get("units", {})
    return {name: unit_in(name) for name in names_of(table) or ()} | {
        str(k): v for k, v in stated.items()
    }


def _unit_key(unit: str) -> str:
    """Equal for two spellings of one unit. Case counts only where M can be mega or molar."""
    marked = re.sub(r"M(?!(?i:in|ol))(?<![A-Za-z]M)|(?<=(?<![A-Za-z])[mµμun])M", "mega", unit)
    return re.sub(r"deg(rees?)?|[°º ·*^]", "", plain(marked.replace("º", "")))


def check_prefixes(name: str, found: str) -> None:
    """Names match in any case, but p_MPa is not p_mPa."""
    for ours, theirs in zip(*(_PREFIXED.findall(each) for each in (name, found)), strict=False):
        Column(name, ours).check_unit(theirs)


def as_numbers(column: pd.Series, missing: Collection[str]) -> tuple[pd.Series, pd.Series]:
    """The column's numbers, with a gap for each `missing` code, and the cells that are text."""
    codes = pd.to_numeric(np.array([code.replace(",", ".") for code in missing], object), "coerce")
    text = column.iloc[:0]
    if not is_numeric(column):
        cells = column.astype(object)
        column = pd.to_numeric(cells, errors="coerce")
        text, words = cells[column.isna()].map(text_of).astype(str), {"", *map(plain, missing)}
        text = text[~text.map(plain).isin(words)]
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    return pd.Series(np.where(np.isin(numbers, codes), np.nan, numbers), column.index), text


def is_text(column: pd.Series, missing: Collection[str]) -> bool:
    """Whether it holds levels. Numbers among which stands a `missing` word are numbers."""
    if is_numeric(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return not is_numeric(column)
    if column.dtype == object and is_numeric(column.dropna().infer_objects()):
        return False
    numbers, text = as_numbers(column, (*missing, *MARKS))
    return bool(len(text)) or not 0 < numbers.count() < column.count()


def missing_codes(stated: Missing) -> tuple[str, ...]:
    """One code for "no value" or several, each as text."""
    if stated is None:
        return ()
    return tuple(map(text_of, stated if pd.api.types.is_list_like(stated) else [stated]))  # type: ignore[arg-type]
