"""manyfit predict, optimize and export: the commands that use a fitted model."""

import sys
from pathlib import Path
from typing import Any

import click

from manyfit.cli import options, printing


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.argument("file", type=options.FILE)
@click.option("--coverage", default=0.9, show_default=True, help="Of the intervals.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the CSV here.")
@options.reading
@options.force
@options.as_json
def predict(
    model: Path,
    file: Path,
    coverage: float,
    out: Path | None,
    force: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Predict every row of a file, as CSV.

    Columns are matched by name. Each row gets an interval, a flag if it is outside the training
    data, and a note if anything was filled in.

    \b
    Example:
      manyfit predict model new.xlsx --out predictions.csv
    """
    import pandas as pd

    from manyfit import files, load_model
    from manyfit.tables.read import read_cases

    if out:
        files.check_free(out, force, file, model, model / "model.json")
    fitted = load_model(model)
    reading = read_cases(file, fitted.schema, **given)
    table, found = reading.table, fitted.predict_table(reading.table, coverage)
    for note in (*reading.notes, *found.attrs["notes"]):
        printing.echo(printing.as_flags(note), err=True)
    outside = "not known" if fitted.rows is None else found["outside_data"].sum()
    noted = (found["note"] != "").sum()
    printing.echo(
        f"Rows: {len(found)}. Outside the data: {outside}. With a note: {noted}.", err=True
    )
    found.columns = pd.Index([f"{name} #2" if name in table else name for name in found.columns])
    found = pd.concat([table.convert_dtypes(), found], axis=1)  # 3, not 3.0
    if as_json and not out:
        printing.as_json(found.to_dict("records"))
    elif out:
        with files.replacing(out) as written:
            printing.inert(found).to_csv(written, index=False, encoding="utf-8-sig")
    else:
        printing.inert(found).to_csv(sys.stdout, index=False, lineterminator="\n")


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.option("--maximize", "--maximise", multiple=True, metavar="TARGET")
@click.option("--minimize", "--minimise", multiple=True, metavar="TARGET")
@click.option(
    "--target",
    multiple=True,
    callback=options.assignments,
    metavar="TARGET=VALUE",
    help="Hit a value, or a range LOW:HIGH.",
)
@click.option(
    "--bound",
    multiple=True,
    callback=options.assignments,
    metavar="INPUT=LOW:HIGH",
    help="Default: the training range.",
)
@click.option("--fix", multiple=True, callback=options.assignments, metavar="INPUT=VALUE")
@click.option("--extrapolate", is_flag=True, help="Allow settings with no data near them.")
@click.option("--coverage", default=0.9, show_default=True, help="Of the interval.")
@options.as_json
def optimize(model: Path, **given: Any) -> None:
    """Find the best settings, where there are data.

    \b
    Examples:
      manyfit optimize model --maximize yield
      manyfit optimize model --target moisture=3 --minimize energy --fix feed=40
    """
    import manyfit
    from manyfit.data.names import find_column

    fitted = manyfit.load_model(model)
    inputs, outputs = [column.name for column in fitted.schema.inputs], fitted.schema.output_names
    stated = dict.fromkeys(given["maximize"], "max") | dict.fromkeys(given["minimize"], "min")
    goals, bounds, fixed = (
        {find_column(name, names): value for name, value in values.items()}
        for values, names in (
            (stated | given["target"], outputs),
            (given["bound"], inputs),
            (given["fix"], inputs),
        )
    )
    if not goals:
        raise ValueError(f"Give --maximize, --minimize or --target for one of {outputs}.")
    choices = {"stay_in_data": not given["extrapolate"], "coverage": given["coverage"]}
    best = manyfit.optimize(fitted, goals, bounds=bounds, fixed=fixed, **choices)
    nearest, warnings = (
        best.nearest.reset_index(allow_duplicates=True),
        list(map(printing.as_flags, best.warnings)),
    )
    if given["as_json"]:
        tables = {name: getattr(best, name).to_dict("index") for name in ("predicted", "window")}
        found = {"settings": best.settings.to_dict(), **tables, "outside_data": best.outside_data}
        return printing.as_json(
            found | {"nearest": nearest.to_dict("records"), "warnings": warnings}
        )
    printing.labelled(("Warning", text) for text in warnings)
    printing.echo("Best settings, and a window in which all may move with little loss:")
    printing.table(best.settings.to_frame("setting").join(best.window), index=True)
    printing.echo(f"\nPrediction, with its {given['coverage']:.0%} interval:")
    printing.table(best.predicted.drop(columns="goal_met"), index=True)
    printing.echo("\nThe nearest real rows:")
    printing.table(nearest)


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.force
def export(model: Path, file: Path, force: bool) -> None:
    """Write the model for another program: .xlsx, .c, .py, .m, .onnx or .txt.

    DIR is a result folder, a saved model, or a .mat file with a trained network.

    \b
    Example:
      manyfit export model calculator.xlsx
    """
    import manyfit
    from manyfit import files

    files.check_free(file, force, model)
    manyfit.export(manyfit.load_model(model), file)
    printing.echo(f"Wrote {file}")
