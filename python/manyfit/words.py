"""Lists and lines of text for people to read."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

_WIDTH, _HEADING = 100, 10


def listing(items: Sequence[object], most: int = 6) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def rows_in_words(numbers: Sequence[int]) -> str:
    return f"row{'s' * (len(numbers) > 1)} {listing(numbers)}"


def labelled(heading: str, text: str) -> str:
    first, rest = heading.ljust(_HEADING), " " * _HEADING
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )


def percent(share: float) -> str:
    """Never 0% or 100%, which would be a promise. NaN is blank."""
    if not 1e-3 <= share <= 1 - 1e-3:
        return "" if share != share else "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def tabulated(frame: Any, index: bool = True, digits: int = 5) -> str:
    """A DataFrame as text, with gaps left blank."""

    def cell(value: Any) -> str:
        return (
            ""
            if value != value
            else f"{value:.{digits}g}"
            if isinstance(value, float)
            else str(value)
        )

    return str(frame.map(cell).to_string(index=index))


def decimals(error: float) -> int:
    """The decimal places that show this error to two digits."""
    return 1 - math.floor(math.log10(error)) if 0 < error < math.inf else 4


def rounded(value: float, error: float) -> str:
    """With no more digits than its error gives meaning to. NaN is blank."""
    places = decimals(error)
    if not math.isfinite(value) or not -6 < places < 8:
        digits = max(2, decimals(error) - decimals(abs(value)) + 2)
        return "" if value != value else f"{value:.{min(digits, 15)}g}"
    return f"{round(value, places) + 0.0:.{max(places, 0)}f}"


def short(value: float, digits: int = 3) -> str:
    """With so many significant digits, but 12345 and not 1.23e+04."""
    return (
        f"{value:.0f}"
        if 10**digits - 1 <= abs(value) < 1e9 or not value
        else f"{value:#.{digits}g}".rstrip(".")
    )


def harmless(text: str) -> str:
    """A file's text may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def _as_text(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    value = harmless(value) if isinstance(value, str) else value
    return f"'{value}" if is_formula else value


def inert(table: Any) -> Any:
    """For CSV: an apostrophe keeps a spreadsheet from running text that looks like a formula."""
    table = table.rename(columns=_as_text)
    for i, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufM":
            table.isetitem(i, table.iloc[:, i].map(_as_text))
    return table
