"""manyfit fit"""

from typing import Any

import click

from manyfit.cli import options


@click.command()
@options.modelling
def fit(**given: Any) -> None:
    """Fit the default model, and say what it is worth.

    COLS is a name, or names with commas between. Case does not matter, and a part of a name will
    do if only one column has it.

    \b
    Examples:
      manyfit fit data.xlsx --target yield --out model
      manyfit fit drying.csv --target mass --group run --out model
      manyfit fit column.csv --target butane --lags 8 --delay 8 --out sensor
    """
    from manyfit.cli import modelling

    intake = modelling.start(given)
    modelling.finish(given, intake, modelling.estimator(given, intake), None)
