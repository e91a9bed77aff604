"""manyfit sweep"""

from contextlib import ExitStack
from typing import Any

import click

from manyfit.cli import options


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
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
@options.modelling
def sweep(**given: Any) -> None:
    """Train many architectures from many starts, and rank them.

    Finished work is stored as it comes: after an interruption, the same command resumes.

    \b
    Examples:
      manyfit sweep data.csv --target nox --hidden 1-15 --restarts 1000 --out sweep
      manyfit sweep data.csv --target nox --combine best --split 80/40/39 --out paper
    """
    from manyfit import NetSweep
    from manyfit.cli import modelling
    from manyfit.optional import need
    from manyfit.study.assessment import FORWARD, labelled_split
    from manyfit.training.checkpoint import MismatchError

    checkpoint = given["out"] / modelling.CHECKPOINT
    intake = modelling.start(given, resuming=checkpoint.exists())
    shares = given["split"] or (FORWARD if intake.ordered else None)
    subset = None if shares is None else labelled_split(intake, shares, given["seed"])
    names = [name.strip() for name in given["activation"].split(",")]
    params = {name: given[name] for name in ("solver", "combine", "scaling")}
    params |= {"n_restarts": given["restarts"], "max_iter": given["max_iter"] or "auto"}
    estimator = modelling.estimator(given, intake, activation=names[0], **params)
    grid = {"hidden_layer_sizes": given["hidden"]} | ({"activation": names} if names[1:] else {})
    search = NetSweep(estimator, grid, cv=given["cv"], checkpoint=checkpoint)
    with ExitStack() as stack:
        if given["scheduler"]:
            client = need("distributed", "distributed").Client(given["scheduler"], timeout=10)
            search.set_params(executor=stack.enter_context(client).get_executor())
        try:
            modelling.finish(given, intake, search, subset)
        except MismatchError as error:
            if not given["force"]:
                raise ValueError(f"{error} Or add --force to start afresh.") from error
            checkpoint.unlink()
            modelling.finish(given, intake, search, subset)
    checkpoint.unlink()
