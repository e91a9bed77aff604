"""manyfit sweep"""

from pathlib import Path
from typing import Any

import click

from manyfit.cli import options


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", required=True, multiple=True, callback=options.names)
@click.option("--inputs", multiple=True, callback=options.names)
@click.option("--hidden", default="1-10", callback=options.architectures)
@click.option("--restarts", "n_restarts", default=100)
@click.option("--combine", default="average")
@click.option("--split", callback=options.shares)
@click.option("--max-iter", default=1000)
@click.option("--seed", "random_state", type=int)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
def sweep(
    file: Path,
    target: list[str],
    inputs: list[str],
    hidden: list[tuple[int, ...]],
    split: list[float] | None,
    out: Path,
    **params: Any,
) -> None:
    """Train many architectures from many starts, and rank them."""
    import manyfit as mf
    from manyfit.tables.read import find_columns, read_table

    table = read_table(file)
    y = table[find_columns(table, target)]
    X = table[find_columns(table, inputs)] if inputs else table.drop(columns=target)
    subset = split and mf.split_rows(len(y), split, random_state=params["random_state"])
    estimator = mf.NetRegressor(solver="lm", verbose=True, **params)
    result = mf.NetSweep(estimator, {"hidden_layer_sizes": hidden}).fit(X, y, subset=subset)
    out.mkdir(parents=True, exist_ok=True)
    result.runs_.to_csv(out / "runs.csv", index=False)
    click.echo(result.summary_.sort_values("rank").dropna(axis=1).to_string(index=False))
