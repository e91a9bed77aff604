"""Finds the column that a user means."""

import re
import unicodedata
from collections.abc import Callable, Sequence

# Words in the name of a column that was computed from the target.
DERIVED = re.compile(
    r"(?i)(?<![a-z])(pred(icted|iction)?|fitted|calc(ulated)?|estimated?|model(l?ed)?|forecast"
    r"|err(or)?|resid(ual)?s?|deviation|r?mse|sse|mae)(?![a-z])"
)


def plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def _without_units(name: str) -> str:
    return plain(re.sub(r"[(\[][^()\[\]]*[)\]]", " ", name))


def matches(name: str, columns: Sequence[str], partly: bool = True) -> list[str]:
    """By the strictest rule that finds any: exact, any case and spacing, no units, whole words."""
    words = re.compile(rf"(?<![^\W_]){re.escape(plain(name))}(?![^\W_])")
    rules: list[Callable[[str], object]] = [
        lambda column: column == name,
        lambda column: plain(column) == plain(name),
        lambda column: partly and _without_units(column) == plain(name),
        lambda column: partly and words.search(plain(column)) and not DERIVED.search(column),
        lambda column: partly and words.search(plain(column)),
    ]
    found = ([column for column in columns if rule(column)] for rule in rules)
    return next(filter(None, found), []) if name.strip() else []


def find_column(name: str, columns: Sequence[str], partly: bool = True) -> str:
    found = matches(name, list(map(str, columns)), partly)
    if len(found) > 1:
        raise ValueError(f"{name!r} could be any of the columns {found}. Give more of the name.")
    if not found:
        raise ValueError(f"There is no column {name!r}. The columns are {list(columns)}.")
    return found[0]


def find_columns(lists: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Each of `lists` is a name, or names with commas between."""
    names = [
        part for text in lists for part in ([text] if matches(text, columns) else text.split(","))
    ]
    return list(dict.fromkeys(find_column(name, columns) for name in names))
