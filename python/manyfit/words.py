"""Lists and lines of text for people to read."""

import textwrap
from collections.abc import Sequence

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
