"""What a cell's text means as a number, decided for a whole column at once."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats
from manyfit.data.names import is_numeric, plain, text_of

UNIT = re.compile(
    r"[(\[].*[)\]]|[-–1]|\S*[/%°^µμ²³·℃]\S*( \S+)?|deg ?[CF]?"
    r"|[kmMG]?(g|m|s|l|L|Pa|W|Wh|J|N|V|A|Hz|mol|bar)|[$€£¥₹]|USD|EUR|GBP"
    r"|[CFKht]|barg|psi[ag]?|rpm|min|sec|hrs?|ppm|ppb|cm|um|nm|pH|cP|mm ?Hg|days?|units?|m[23]",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
_CELL = re.compile(
    r"(?P<limit>[<>]=?|[≤≥])? ?(?P<open>\()?(?P<sign>[-+])?(?P<money>[$€£¥₹])? ?(?P<minus>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’]| (?=\d{3}))*)(?P<power>[eE][-+]?\d+)?(?(open)\))(?P<after>-$)?"
    r"(?P<spread> ?%? ?(?:±|\+/?-) ?\d[\d.,]*)? ?(?P<unit>[^\d\s.,/:+-].*)?"
)
_DIGITS = {
    mark: re.compile(rf"(\d+|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+")
    for mark, other in (".,", ",.")
}
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AP])M)?")
_WIDE_OR_TYPESET = {c: unicodedata.normalize("NFKC", chr(c)) for c in range(0xFF01, 0xFF5F)} | {
    ord("−"): "-"
}
_TRUTH = dict.fromkeys(("true", "wahr", "vrai"), 1.0) | dict.fromkeys(
    ("false", "falsch", "faux"), 0.0
)
HALVED = "Values below a limit, such as {!r}, were taken as half of it."
AT_LIMIT = "Values at a limit, such as {!r}, were taken as the limit."
SPREAD = "Of values such as {!r}, the number before the spread was taken."
HOURS = "Times such as {!r} were read as hours."


class Number(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN does not fit."""

    by_point: float
    by_comma: float
    unit: str = ""
    note: str = ""


def number_in(text: str) -> Number | None:
    text = text if text.isascii() else text.translate(_WIDE_OR_TYPESET)
    if found := _CELL.fullmatch(text):
        unit, limit = found["unit"] or found["money"] or "", found["limit"] or ""
        if unit and not UNIT.fullmatch(unit):
            return None
        sign = -1 if "-" in (found["sign"], found["minus"], found["after"]) or found["open"] else 1
        share = 0.5 if limit == "<" and sign > 0 else 1
        values = [
            sign * share * float(_bare(found["digits"], mark) + (found["power"] or ""))
            if pattern.fullmatch(found["digits"])
            else np.nan
            for mark, pattern in _DIGITS.items()
        ]
        note = HALVED if share < 1 else AT_LIMIT if limit else SPREAD if found["spread"] else ""
        unit = unit or "%" * ("%" in (found["spread"] or ""))
        return None if np.isnan(values).all() else Number(values[0], values[1], unit, note)
    if found := re.fullmatch(r"([$€£¥₹]) ?-|- ?([$€£¥₹])", text):  # zero, in accounts
        return Number(0.0, 0.0, found[1] or found[2])
    if found := re.fullmatch(r"PT(\d+)H(\d\d)M([\d.]+)S", text):  # as ods holds a day or more
        text = ":".join(found.groups())
    if found := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[:4])
        hours = hours % 12 + 12 * (found[5] == "P") if found[5] else hours
        value = 24 * days + hours + minutes / 60 + seconds / 3600
        return Number(value, value, "h", HOURS)
    if found := re.fullmatch(r"(\d+):([0-5]\d[.,]\d+)", text):  # Only seconds have decimals.
        value = float(found[1]) / 60 + float(found[2].replace(",", ".")) / 3600
        return Number(value, value, "h", HOURS)
    return Number(_TRUTH[word], _TRUTH[word]) if (word := text.lower()) in _TRUTH else None


def _bare(digits: str, mark: str) -> str:
    return re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")


def looks_numeric(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text) or (text and number_in(text)))


def clear_mark(numbers: Iterable[Number | None]) -> str | None:
    """The decimal mark of most cells that can be read in one way only."""
    fits = np.isfinite(np.reshape([n[:2] for n in numbers if n], (-1, 2)))
    points, commas = (fits & ~fits[:, ::-1]).sum(axis=0)
    return None if points == commas else "." if points > commas else ","


class Parsed(NamedTuple):
    """A column as numbers."""

    values: Floats  # NaN for a gap or for text
    stray: pd.Series  # the text that is neither a number nor a mark, by position
    marked: Collection[int] = ()  # the positions of marks for "no value"
    unit: str = ""
    notes: tuple[str, ...] = ()
    mark: str | None = None  # the decimal mark, if the column's own cells show it
    doubtful: str = ""  # a cell that the other mark would read differently, if they do not
    is_fraction: bool = False  # Its cells had percent signs, and 29% became 0.29, as in a workbook.
    is_hours: bool = False  # Its cells were like 26:30.
    times: pd.Series | None = None  # of a column of timestamps, whose `values` count seconds


NO_TEXT = pd.Series(dtype="str")


def parse(
    column: pd.Series, marks: Collection[str], mark: str = ".", stated: bool = False
) -> Parsed:
    """`marks` are in `plain` form. The decimal `mark` holds if it is `stated`, or if no cell of the
    column shows another."""
    if is_numeric(column):
        return Parsed(column.to_numpy(np.float64, na_value=np.nan), NO_TEXT)
    codes, cells = pd.factorize(column)  # Each distinct cell is looked at once.
    texts = [text_of(cell) for cell in cells.tolist()]
    is_mark = np.array([not text.isdigit() and plain(text) in marks for text in texts] + [False])
    numbers = [
        Number(cell, cell) if isinstance(cell, int | float) else None if skip else number_in(text)
        for cell, text, skip in zip(cells.tolist(), texts, is_mark, strict=False)
    ]
    units = pd.Series([n.unit if n else "" for n in numbers], dtype=object)
    unit = units[units != ""].mode().get(0, "")
    numbers = [n if n and n.unit in ("", unit) else None for n in numbers]
    numbers = _of_one_kind(numbers, texts, unit)
    own = clear_mark(numbers)
    both = np.array([n[:2] if n else (np.nan, np.nan) for n in [*numbers, None]], np.float64)
    first, second = both.T if (mark if stated else own or mark) == "." else both.T[::-1]
    values = first if stated else np.where(np.isnan(first), second, first)
    is_fraction = unit == "%" and _to_fractions(values[:-1], (units == unit).to_numpy())
    is_stray = np.isnan(values) & ~is_mark & np.array([*map(bool, texts), False])
    at, differs = (
        np.flatnonzero(is_stray[codes]),
        np.flatnonzero((first < second) | (first > second)),
    )
    examples = {n.note: text for n, text in zip(numbers[::-1], texts[::-1], strict=True) if n}
    return Parsed(
        values[codes],
        pd.Series(np.array([*texts, ""], object)[codes[at]], at, dtype="str"),
        np.flatnonzero(is_mark[codes]),
        "" if is_fraction else unit,
        tuple(note.format(text) for note, text in examples.items() if note),
        own,
        texts[differs[0]] if len(differs) and not own else "",
        is_fraction,
        HOURS in examples,
    )


def _of_one_kind(numbers: list[Number | None], texts: list[str], unit: str) -> list[Number | None]:
    """Without the cells that are spelt unlike the rest, where that may change their meaning."""
    own = [text for number, text in zip(numbers, texts, strict=True) if number]
    if any(number and number.note == HOURS for number in numbers):  # 45:10 beside 1:02:10
        parts = max(text.count(":") for text in own)
        return [
            n if n and t.count(":") in (0, parts) else None
            for n, t in zip(numbers, texts, strict=True)
        ]
    if unit.isalpha() and not all(text.endswith(unit) for text in own):  # 304L beside 304
        odd = re.compile(rf".*\d{unit}")
        return [None if odd.fullmatch(t) else n for n, t in zip(numbers, texts, strict=True)]
    return numbers


def _to_fractions(values: Floats, signed: Bools) -> bool:
    """In place, unless the cells without a percent sign are on the scale of those with one."""
    bare, shown = (np.abs(values[own & (np.abs(values) > 0)]) for own in (~signed, signed))
    if len(bare) and len(shown) and np.median(bare) > np.median(shown) / 10:
        return False
    values[signed] = [float(f"{value / 100:.15g}") for value in values[signed]]
    return True


def numbers_among(texts: Collection[str]) -> list[float]:
    return [float(t.replace(",", ".")) for t in texts if _PLAIN.fullmatch(t.replace(",", "."))]


def without_codes(values: Floats, codes: Collection[str]) -> Floats:
    """With a gap for each of these codes that is a number."""
    numbers = numbers_among(codes)
    return np.where(np.isin(values, numbers), np.nan, values) if numbers else values
