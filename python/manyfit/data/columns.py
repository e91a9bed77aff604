"""What one column is: its unit, its kind, its range and its gaps."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from manyfit.arrays import Floats, Ints
from manyfit.data.cells import Parsed, parse, without_codes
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
    percent: bool = False  # It was typed with percent signs, and is held as a fraction.

    def with_levels(self, values: pd.Series) -> Column:
        counts = levels_of(values).value_counts()
        usual = counts.groupby(counts.index.map(plain)).transform("max")
        # Co and CO are two levels, but a rare spelling in another case is a slip of the finger.
        levels = tuple(sorted(counts.index[counts > usual / 5], key=lambda v: (plain(v), v)))
        if len(levels) > MOST_LEVELS or len(values) == len(levels) > FEW_LEVELS:
            raise ValueError(
                f"Column {self.name!r} is text with {len(levels):,} different values in "
                f"{len(values):,} rows. An input needs levels that recur, at most {MOST_LEVELS}. "
                "Leave it out."
            )
        return self._replace(levels=levels)

    def level_codes(self, values: pd.Series) -> Ints:
        """Each cell's place in `levels`, or -1. A cell that is no level stands for the only level
        that differs from it in case alone, or is an equal number: a sheet saves 007 as 7."""
        codes, cells = pd.factorize(levels_of(values))
        found = pd.Index(self.levels).get_indexer(cells)
        for key in (plain, lambda level: pd.to_numeric(level, errors="coerce")):
            if (found < 0).any():
                own = pd.Series(self.levels).map(key).dropna().drop_duplicates(keep=False)
                equal = pd.Index(own).get_indexer(cells.map(key))
                found = np.where(found < 0, np.append(own.index, -1)[equal], found)
        return np.asarray(found[codes], int)

    def spans(self, values: Floats) -> bool:
        """Whether these are inside the training range, or less than its width beyond it."""
        if self.low is None or self.high is None:
            return False
        width = self.high - self.low or abs(self.high)
        return not ((values < self.low - width) | (values > self.high + width)).any()

    def suits_only(self, values: Floats, factor: float) -> bool:
        """Whether none is inside the training range, but times this factor most are."""
        low, high = np.array([self.low, self.high], float)
        inside = [(low <= v) & (v <= high) for v in (values, factor * values)]
        return not inside[0].any() and inside[1].sum() > np.count_nonzero(~np.isnan(values)) / 2

    def scaled_as_trained(self, values: Floats, is_fraction: bool, is_hours: bool) -> Floats:
        """Percentages come as 29 or as 0.29. Those with a percent sign can be given either way."""
        if self.low is None or self.high is None or not (np.abs(values) > 0).any():
            return values
        size, usual = np.nanmax(np.abs(values)), max(abs(self.low), abs(self.high))
        if is_hours and (self.suits_only(values, 60) or self.suits_only(values, 1 / 60)):
            raise ValueError(
                f"The times in {self.source or self.name!r} are 60 times off the training rows'. "
                "03:11 is read as hours and minutes: write 0:03:11 in both files for minutes and "
                "seconds, or give plain numbers."
            )
        if is_fraction and not self.percent:
            # The scale that brings the values nearer to the middle of the training rows
            middle, own = abs(self.fill or 0) or usual, np.nanmedian(np.abs(values[values != 0]))
            is_inside = self.low <= np.nanmin(values) and size <= self.high
            return values * 100 if middle > 10 * own and not (is_inside and usual <= 1) else values
        if (
            self.percent
            and not is_fraction
            and (size > max(10 * usual, 1) or self.suits_only(values, 0.01))
        ):
            raise ValueError(
                f"{self.source or self.name!r} was trained in percent, where 29% is 0.29, but has "
                f"{size:g}. Add the percent signs, or divide by 100."
            )
        return values

    def measured_as_trained(self, values: Floats, is_fraction: bool, is_hours: bool) -> Floats:
        """For new measurements, which would pass for a drift or spoil a fit if their scale were
        wrong. A workbook holds 57% as 0.57, with no sign."""
        values = self.scaled_as_trained(values, is_fraction, is_hours)
        is_share = np.nanmax(np.abs(values), initial=0) <= 1
        if (is_share and self.suits_only(values, 100)) or (
            (self.high or 0) <= 1 and self.suits_only(values, 0.01)
        ):
            raise ValueError(
                f"The values of {self.name!r} are 100 times off the earlier ones. Give percentages "
                "in one way: as 57, or as 0.57."
            )
        return values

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
        empty = columns[int(count.argmin())].name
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


def as_numbers(column: pd.Series, missing: Collection[str]) -> Parsed:
    """With a gap for each usual mark and each `missing` code."""
    parsed = parse(column, marks_of(missing) if not is_numeric(column) else ())
    return parsed._replace(values=without_codes(parsed.values, missing))


def marks_of(missing: Collection[str]) -> frozenset[str]:
    return frozenset(map(plain, (*MARKS, *missing)))


def is_text(column: pd.Series, missing: Collection[str]) -> bool:
    """Whether it holds levels. Numbers that are all spelt plainly, as text, are levels too."""
    if is_numeric(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return not is_numeric(column)
    if column.dtype == object and is_numeric(column.dropna().infer_objects()):
        return False
    found = as_numbers(column, missing)
    is_quantity = len(found.marked) or found.is_fraction or found.notes
    return bool(len(found.stray) or not is_quantity or np.isnan(found.values).all())


def missing_codes(stated: Missing) -> tuple[str, ...]:
    """One code for "no value" or several, each as text."""
    if stated is None:
        return ()
    return tuple(map(text_of, stated if pd.api.types.is_list_like(stated) else [stated]))  # type: ignore[arg-type]
