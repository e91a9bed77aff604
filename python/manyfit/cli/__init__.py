"""The command line: parse options, call the library, print.

Commands import the library only when they run, so that --help answers at once.
"""

import atexit
import gc
import warnings
from typing import Any

import click

from manyfit import __version__, progress, words
from manyfit.cli import printing
from manyfit.cli.info import info
from manyfit.cli.planning import optimize, suggest
from manyfit.cli.training import fit, sweep
from manyfit.cli.using import check, export, predict


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        context.meta["words"] = list(args)  # for the report
        return super().parse_args(context, args)

    def invoke(self, context: click.Context) -> Any:
        """The library's errors and warnings are written for users: no traceback is needed."""
        printing.prepare_streams()
        with warnings.catch_warnings(), progress.working("Working", asked=True):
            warnings.showwarning = lambda message, *_, **__: printing.echo(
                printing.as_flags(f"Note: {message}"), err=True
            )
            try:
                return super().invoke(context)
            except BrokenPipeError:
                raise  # click ends quietly
            except (ValueError, OSError, MemoryError, ImportError) as error:
                raise click.ClickException(
                    words.harmless(printing.as_flags(str(error))) or "Out of memory."
                ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Small neural networks for process data, trained from thousands of starts.

    \b
    Examples:
      manyfit fit data.xlsx --target yield --out model
      manyfit optimize model --maximize yield
      manyfit export model calculator.xlsx
    """


for command in (fit, sweep, predict, optimize, suggest, check, export, info):
    main.add_command(command)


def run() -> None:
    """The installed command. Searching the imported libraries for garbage, as they load and again
    at the exit, would take a quarter of a short command's time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main(prog_name="manyfit")
