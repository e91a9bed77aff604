"""manyfit fit and sweep"""

import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from manyfit.cli import options, printing

_SHOWN_RANKS = 16


@click.command()
@options.modelling
def fit(**given: Any) -> None:
    """Fit the default model, and say what it is worth.

    COLS is a name, or names with commas between. Case does not matter, and a part of a name will
    do if only one column has it. Several files with the same columns are one table.

    \b
    Examples:
      manyfit fit data.xlsx --target yield --out model
      manyfit fit data.xlsx next.csv --target yield --out model --force
      manyfit fit drying.csv --target mass --group run --out model
      manyfit fit column.csv --target butane --delay 8 --out sensor
    """
    _analyze(**given)


@click.command()
@click.option(
    "--hidden",
    default="1-10",
    callback=options.architectures,
    metavar="SIZES",
    show_default=True,
    help="Units: 1-15, or 2,4,8, or 4x2-6 for two layers; 0 is linear.",
)
@click.option("--restarts", type=click.IntRange(1), default=100, metavar="N", show_default=True)
@click.option(
    "--solver", type=click.Choice(["lm", "bayes", "sgd", "adam"]), default="lm", show_default=True
)
@click.option(
    "--activation",
    default="tanh",
    metavar="NAMES",
    show_default=True,
    help="tanh, logistic, relu; several are swept.",
)
@click.option(
    "--combine", type=click.Choice(["average", "best"]), default="average", show_default=True
)
@click.option(
    "--split",
    callback=options.shares,
    metavar="A/B/C",
    help="Training, validation and test rows, as percentages or counts.",
)
@click.option(
    "--cv",
    type=click.IntRange(2),
    metavar="N",
    help="Folds to rank on. Default: the validation rows, or else 5.",
)
@click.option("--max-iter", "--epochs", type=click.IntRange(1), metavar="N", help="Most epochs.")
@click.option(
    "--scaling",
    default="auto",
    callback=options.scaling,
    metavar="HOW",
    help="auto, standard, none, or a range such as -1:1.",
)
@click.option(
    "--checkpoint",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep it here, on a local disk. Default: in --out.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
@options.modelling
def sweep(
    hidden: list[Any], activation: str, cv: int | None, scheduler: str | None, **given: Any
) -> None:
    """Train many architectures from many starts, and rank them.

    Finished work is stored as it comes: after an interruption, the same command resumes.

    \b
    Examples:
      manyfit sweep data.csv --target nox --hidden 1-15 --restarts 1000 --out sweep
      manyfit sweep data.csv --target nox --combine best --split 80/40/39 --out paper
    """
    from manyfit import NetRegressor, NetSweep
    from manyfit.optional import need

    names = [name.strip() for name in activation.split(",")]
    params = {name: given.pop(name) for name in ("solver", "combine", "scaling")}
    params |= {"n_restarts": given.pop("restarts"), "max_iter": given.pop("max_iter") or "auto"}
    grid = {"hidden_layer_sizes": hidden} | ({"activation": names} if names[1:] else {})
    search = NetSweep(NetRegressor(activation=names[0], **params), grid, cv=cv)
    with ExitStack() as stack:
        if scheduler:
            client = need("distributed", "distributed").Client(scheduler, timeout=10)
            search.executor = stack.enter_context(client).get_executor()
        _analyze(estimator=search, **given)


def _analyze(
    files: tuple[Path, ...], target: tuple[str, ...], out: Path, as_json: bool, **given: Any
) -> None:

    from manyfit.analysis.analyze import analyze
    from manyfit.analysis.folder import RESULTS
    from manyfit.analysis.result import Caller
    from manyfit.analysis.summary import as_text, ranking_table

    given["independent"] = given["ordered"] is False
    rising, falling = given.pop("increasing"), given.pop("decreasing")
    if both := set(rising) & set(falling):
        raise click.UsageError(f"{both.pop()!r} cannot be both --increasing and --decreasing.")
    given["monotonic_cst"] = dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) or None
    caller = Caller(
        shlex.join(["manyfit", *click.get_current_context().meta["words"]]), printing.as_flags
    )
    facts = analyze(files, target, out=out, caller=caller, **given).facts()
    if as_json:
        return printing.as_json(facts | {"out": str(out)})
    for line in as_text(facts).splitlines():
        printing.echo(line)
    if facts["ranking"]:
        printing.echo()
        table = ranking_table(facts["ranking"][:_SHOWN_RANKS])
        # With several outputs, their training errors would not fit on the screen.
        printing.table(table.loc[:, ~table.columns.str.startswith("train_rmse[")])
        printing.echo()
    printing.labelled(
        [("Wrote", f"{out}: {', '.join(RESULTS)}" + ", paper/" * bool(facts["ranking"]))]
    )
    if all(each["grade"] != "do not use" for each in facts["targets"]):
        printing.labelled(
            [("Next", f"manyfit predict {shlex.quote(str(out))} FILE, or see manyfit --help")]
        )
