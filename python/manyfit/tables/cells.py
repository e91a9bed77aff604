"""What a cell holds: a number, a mark for "no value", or text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from manyfit.data.names import text_of

_GAPS = " \u00a0\u202f'\u2019"  # between thousands


def _pattern(decimal: str) -> re.Pattern[str]:
    point, other = re.escape(decimal), ",.".replace(decimal, "")
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+−]?\d+)? ?%?")


_NUMBER = {decimal: _pattern(decimal) for decimal in ".,"}


def looks_numeric(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def choose_decimal(texts: Iterable[str], separator: str) -> tuple[str, str | None]:
    """The decimal mark, and a cell that could be read both ways if nothing else settles it."""
    votes, doubtful = dict.fromkeys(".,", 0), dict[str, str]()
    for text in texts:
        fits = [decimal for decimal, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        if len(fits) == 1:
            votes[fits[0]] += 1
        elif fits and (mark := next((mark for mark in ".," if mark in text), None)):
            doubtful.setdefault(mark, text)
    if any(votes.values()) or not doubtful:
        return max(votes, key=lambda decimal: votes[decimal]), None
    if separator == ";" and "," in doubtful:  # Semicolons are there because commas are taken.
        return ",", None
    # A point is the usual mark, except among semicolons.
    return ".", doubtful.get(",", doubtful.get(".") if separator == ";" else None)


@dataclass(frozen=True)
class Spelling:
    decimal: str
    marks: frozenset[str]  # in lower case

    def number(self, text: str) -> float:
        if not _NUMBER[self.decimal].fullmatch(text):
            return np.nan
        plain = re.sub(rf"[^\d\-+−eE{re.escape(self.decimal)}]", "", text)
        return float(plain.replace(",", ".").replace("−", "-"))

    def sort(self, column: pd.Series) -> tuple[pd.Series, pd.Series]:
        """The column's numbers, and its text where a cell is neither a number nor blank."""
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(np.float64), pd.Series(dtype="str")
        codes, cells = pd.factorize(column)  # Each distinct cell is looked at once.
        numbers = np.full(len(cells) + 1, np.nan)
        texts = np.full(len(cells) + 1, "", object)
        for k, cell in enumerate(cells.tolist()):
            if isinstance(cell, int | float):
                numbers[k] = cell
            elif (text := text_of(cell)).lower() not in self.marks:
                numbers[k] = self.number(text)
            texts[k] = text_of(cell) if np.isnan(numbers[k]) else ""
        found = pd.Series(texts[codes], column.index, dtype="str")
        return pd.Series(numbers[codes], column.index), found[found != ""]
