"""Names of columns and of levels, and finding the one that a user means."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from numbers import Integral

import numpy as np
import pandas as pd

NameOrNumber = str | int

# What spreadsheets, plant historians and people write where there is no value.
MARKS = (
    *("#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV", "#WERT!"),
    *("NA", "N/A", "n.a.", "NaN", "null", "None", "nd", "n.d.", "missing"),
    *("-", "--", "–", "—", "?", "*", ".", "•"),
    *("Bad", "Bad Input", "Bad Data", "No Data", "I/O Timeout", "Shutdown", "Comm Fail"),
    *("Calc Failed", "Scan Off", "Pt Created", "Configure", "Intf Shut", "Not Connect"),
)
# Words in the name of a column that was computed from the target.
DERIVED = re.compile(
    r"(?i)(?<![a-z])(pred(icted|iction)?|fitted|calc(ulated)?|estimated?|model(l?ed)?|forecast"
    r"|err(or)?|resid(ual)?s?|p?fits|resi|[st]res|deviation|r?mse|sse|mae)(?![a-z])"
)
_UNSEEN = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")  # A terminal would obey some.


def plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def text_of(cell: object) -> str:
    """Without stray spaces. Commas alone are what a second save leaves of empty fields."""
    if type(cell) is str and cell.isalnum():
        return cell
    if pd.isna(cell):
        return ""
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)
    text = str(cell)
    text = text if text.isprintable() else _UNSEEN.sub("", text)
    return " ".join(text.split()).rstrip(", ")


def levels_of(column: pd.Series) -> pd.Series:
    """Each cell's level. Stray spaces make no new one, and a blank is a level too."""
    codes, cells = pd.factorize(column)
    levels = np.array([*map(text_of, cells), "(blank)"], object)
    return pd.Series(levels[codes], column.index)


def is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column))


def numbered(letter: str, count: int) -> list[str]:
    """Names for columns that have none."""
    return ["y"] if (letter, count) == ("y", 1) else [f"{letter}{i}" for i in range(count)]


def position(column: Hashable, names: Sequence[str], what: str = "input") -> int:
    """Of a column given by its name or its number."""
    if column in names:
        return names.index(column)
    if isinstance(column, Integral) and 0 <= int(column) < len(names):
        return int(column)
    raise ValueError(f"There is no {what} {column!r}. There are {list(names)}.")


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
    found = [name] if name in columns else matches(name, list(map(str, columns)), partly)
    if len(found) > 1:
        raise ValueError(f"{name!r} could be any of the columns {found}. Give more of the name.")
    if not found:
        raise ValueError(f"There is no column {name!r}. The columns are {list(columns)}.")
    return found[0]


def find_position(column: Hashable, names: Sequence[str], what: str = "input") -> int:
    """As `position`, but a name need only match."""
    if isinstance(column, str) and matches(column, names):
        return names.index(find_column(column, names))
    return position(column, names, what)


def find_columns(lists: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Each of `lists` is a name, or names with commas between."""
    names = [
        part for text in lists for part in ([text] if matches(text, columns) else text.split(","))
    ]
    return list(dict.fromkeys(find_column(name, columns) for name in names))
