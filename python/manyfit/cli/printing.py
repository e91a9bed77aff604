"""What goes to the screen."""

import json
import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import click

_WIDTH, _HEADING = 100, 10


def echo(text: str = "") -> None:
    """A file's text may hold control characters, which a terminal would obey."""
    click.echo(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text))


def labelled(lines: Iterable[tuple[str, str]]) -> None:
    for heading, text in lines:
        indents: dict[str, Any] = {
            "initial_indent": heading.ljust(_HEADING),
            "subsequent_indent": " " * _HEADING,
        }
        echo(textwrap.fill(text, _WIDTH, break_on_hyphens=False, break_long_words=False, **indents))


def table(frame: Any, index: bool = False) -> None:
    echo(frame.to_string(index=index, float_format="{:.5g}".format, na_rep=""))


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: Any) -> None:
    click.echo(json.dumps(_strict(value), indent=1))
