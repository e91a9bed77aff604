"""Lists and lines of text for people to read."""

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
