"""Options that several commands share, and parsers for their values."""

import math
import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
MODEL = click.Path(exists=True, path_type=Path)
_MOST_ARCHITECTURES = 100_000


def combined[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _separator(_context: object, _option: object, text: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)


def _bounds(context: object, option: object, texts: tuple[str, ...]) -> Any:
    if len(texts) == 1 and "=" not in texts[0]:
        return assignments(context, option, (f"all={texts[0]}",))["all"]
    return assignments(context, option, texts) or None


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force = click.option("--force", is_flag=True, help="Replace an existing result.")

READING = ("sheet", "missing", "decimal", "separator", "header", "text", "encoding")
reading = combined(
    click.option(
        "--sheet",
        metavar="NAME",
        help="The sheet's name, or its number from 1. Of a .mat file, variables: x,t.",
    ),
    click.option("--missing", multiple=True, metavar="CODE", help="Stands for no value: -999."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--separator", metavar="CHAR", callback=_separator, help="Or tab, or space."),
    click.option(
        "--header", type=click.IntRange(0), metavar="ROW", help="Of the names; 0 for none."
    ),
    click.option("--text", multiple=True, metavar="COL", help="Read this column as text."),
    click.option("--encoding", metavar="NAME", help="Of a text file, such as cp1250."),
)

modelling = combined(
    click.argument("files", metavar="FILE...", type=FILE, nargs=-1, required=True),
    click.option("--target", required=True, multiple=True, metavar="COLS", help="What to predict."),
    click.option("--inputs", multiple=True, metavar="COLS", help="Default: all that are safe."),
    click.option("--exclude", multiple=True, metavar="COLS", help="Not to be used as inputs."),
    click.option(
        "--out",
        required=True,
        metavar="DIR",
        type=click.Path(file_okay=False, path_type=Path),
        help="For model.json, runs.csv and report.html.",
    ),
    click.option("--group", metavar="COL", help="Names each row's run. Runs are never split."),
    click.option(
        "--ordered/--independent",
        default=None,
        help="The rows are in time order, or may be split at random. Default: judge from the file.",
    ),
    click.option(
        "--lags",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Add the N previous values of each input.",
    ),
    click.option(
        "--delay",
        type=click.IntRange(1),
        metavar="N",
        help="The target is known N rows late. It fits a dynamic model.",
    ),
    click.option(
        "--history",
        type=click.IntRange(1),
        metavar="N",
        help="How many past targets, with --delay.",
    ),
    click.option("--lab", type=FILE, help="Lab results with their times. FILE is then the log."),
    click.option("--window", metavar="TIME", help="With --lab: average the log over this, 30min."),
    click.option("--dead-time", metavar="TIME", help="The window ends this long before a sample."),
    click.option("--seed", type=click.IntRange(0), default=0, metavar="N", show_default=True),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="Threads. Default: all cores."
    ),
    click.option("--backend", default="auto", metavar="NAME", help="auto, cpp or numba."),
    click.option(
        "--precision", type=click.Choice(["auto", "double"]), help="double: slower, as MATLAB."
    ),
    click.option(
        "--outliers",
        type=click.Choice(["auto", "keep"]),
        help="keep: set no value aside as a gross error.",
    ),
    click.option(
        "--target-bounds",
        multiple=True,
        callback=_bounds,
        metavar="[COL=]LOW:HIGH",
        help="No prediction passes them: 0:100, 0: or none. Default: judge from the file.",
    ),
    click.option(
        "--increasing", multiple=True, metavar="COLS", help="Targets never fall as these rise."
    ),
    click.option(
        "--decreasing", multiple=True, metavar="COLS", help="Targets never rise as these rise."
    ),
    click.option("--keep-extremes", is_flag=True, help="A value such as -999 is real, not a code."),
    reading,
    force,
    as_json,
)


def architectures(_context: object, _option: object, text: str) -> list[tuple[int, ...]]:
    """'1-3,8' is four one-layer networks, '4x2-3' is (4, 2) and (4, 3), and '0' is linear."""
    found: list[tuple[int, ...]] = []
    for item in text.lower().replace(" ", "").split(","):
        layers = []
        for layer in item.split("x"):
            ends = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", layer)
            layers.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0))
        count = math.prod(map(len, layers))
        if not count:
            raise click.BadParameter(f"{item!r} is not like 8, 1-15 or 4x2-6.")
        if len(found) + count > _MOST_ARCHITECTURES:
            raise click.BadParameter(f"{text!r} is over {_MOST_ARCHITECTURES:,} architectures.")
        found += (tuple(filter(None, sizes)) for sizes in product(*layers))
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
        return tuple(float(end) for end in text.split(":"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not auto, standard, none or like -1:1.") from None


def assignments(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, Any]:
    """NAME=5 is a number, NAME=1:5 a range whose ends may be left out, and NAME=abc a level."""
    found: dict[str, Any] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name or not value:
            raise click.BadParameter(f"{text!r} is not like NAME=5 or NAME=1:5.")
        try:
            ends = tuple(float(end) if end.strip() else None for end in value.split(":"))
            found[name] = ends[0] if len(ends) == 1 else ends
        except ValueError:
            found[name] = value
    return found
