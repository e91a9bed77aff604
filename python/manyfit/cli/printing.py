"""What goes to the screen."""

import io
import json
import math
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from manyfit import files, progress, words

_ALIASES = {"stay_in_data=False": "--extrapolate", "steps=": "--step", "allowed=": "--allow"}


def as_flags(text: str) -> str:
    """The library advises an option as `missing=-999` or `force=True`."""

    def flag(found: re.Match[str]) -> str:
        value = "" if found[3] in ("", "True") else "=" + found[3].strip('"')
        return _ALIASES.get(found[1], f"--{found[2].replace('_', '-')}{value}")

    return re.sub(r"`(([a-z_]+)=([^` ]*))`", flag, text)


def prepare_streams() -> None:
    """A file or a pipe gets UTF-8, since a Windows code page cannot hold every name."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def echo(text: str = "", err: bool = False) -> None:
    progress.hush(briefly=err)
    click.echo(words.harmless(text), err=err)


def labelled(lines: Iterable[tuple[str, str]]) -> None:
    for heading, text in lines:
        echo(words.labelled(heading, as_flags(text)))


def table(frame: Any, index: bool = False) -> None:
    echo(words.tabulated(frame, index))


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _time_as_text(value: Any) -> str | None:
    return None if str(value) in ("NaT", "<NA>") else str(value)


def as_json(value: Any) -> None:
    progress.hush()
    click.echo(json.dumps(_strict(value), indent=1, default=_time_as_text))


def rows(frame: Any, out: Path | None, is_json: bool) -> None:
    """A table for another program: into a file, or else to the screen as CSV or JSON."""
    if not out and is_json:
        as_json(frame.to_dict("records"))
    elif not out:
        progress.hush()
        words.inert(frame).to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        with files.replacing(out) as file:
            if out.suffix.lower() != ".xlsx":
                words.inert(frame).to_csv(file, index=False, encoding="utf-8-sig")
                return
            as_text = {
                "strings_to_formulas": False,
                "strings_to_urls": False,
                "remove_timezone": True,
            }
            frame.to_excel(
                file, index=False, engine="xlsxwriter", engine_kwargs={"options": as_text}
            )
