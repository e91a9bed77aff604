"""Checks of single options.

A message that advises an option writes it as a keyword in backticks, such as `missing=-999`. The
command line rewrites those as its own flags.
"""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_choice(name: str, value: object, choices: Collection[str], more: str = "") -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}{more}, not {value!r}.")
    return str(value)


def check_int(name: str, value: Any, least: int, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {int(value):,}.")
    return int(value)


def check_float(name: str, value: Any, positive: bool = False, below: float = math.inf) -> float:
    number = float(value) if isinstance(value, float | int | Real) else math.nan
    if isinstance(value, bool) or not 0 <= number < below or (positive and number == 0):
        rule = "above 0" if positive else "of at least 0"
        rule += f" and below {below:g}" if below < math.inf else ""
        raise ValueError(f"{name} must be a finite number {rule}, not {value!r}.")
    return number


def check_bool(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"
