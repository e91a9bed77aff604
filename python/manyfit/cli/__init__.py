"""The command line: parse options, call the library, print.

Commands import the library only when they run, so that --help answers at once.
"""

import warnings
from typing import Any

import click

from manyfit import __version__
from manyfit.cli.info import info
from manyfit.cli.sweep import sweep


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """The library's errors and warnings are written for users: no traceback is needed."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(
                f"Note: {message}", err=True
            )
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # click ends quietly
            except (ValueError, OSError, MemoryError) as error:
                raise click.ClickException(str(error) or "Out of memory.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Small neural networks for process data, trained from thousands of starts."""


main.add_command(sweep)
main.add_command(info)
