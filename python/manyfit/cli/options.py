"""Parsers for option values."""

import math
import re
from itertools import product

import click

_MOST_ARCHITECTURES = 100_000


def architectures(_context: object, _option: object, text: str) -> list[tuple[int, ...]]:
    """'1-3,8' is four one-layer networks, '4x2-3' is (4, 2) and (4, 3), and '0' is linear."""
    found: list[tuple[int, ...]] = []
    for item in text.lower().replace(" ", "").split(","):
        layers = []
        for layer in item.split("x") if item != "0" else []:
            ends = re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", layer)
            layers.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0))
        count = math.prod(map(len, layers))
        if not count:
            raise click.BadParameter(f"{item!r} is not like 8, 1-15 or 4x2-6.")
        if len(found) + count > _MOST_ARCHITECTURES:
            raise click.BadParameter(f"{text!r} is over {_MOST_ARCHITECTURES:,} architectures.")
        found += product(*layers)
    return list(dict.fromkeys(found))


def shares(_context: object, _option: object, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split("/")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 70/15/15.") from None


def scaling(_context: object, _option: object, text: str) -> str | tuple[float, ...] | None:
    if text in ("auto", "standard", "none"):
        return None if text == "none" else text
    try:
        return tuple(float(end) for end in text.split(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not auto, standard, none or like -1,1.") from None


def names(_context: object, _option: object, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",")]
