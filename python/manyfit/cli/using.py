"""manyfit predict, optimize and export: the commands that use a fitted model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from manyfit.cli import options, printing

if TYPE_CHECKING:
    from manyfit.study.table_model import TableModel
    from manyfit.tables.tidying import Reading


def _table_model(path: Path) -> "TableModel":
    from manyfit.formats.saved import load
    from manyfit.study.table_model import TableModel

    model = load(path)
    return model if isinstance(model, TableModel) else TableModel.around(model)


def _check_against(model: "TableModel", reading: "Reading") -> None:
    from manyfit.tables.names import find_column, plain
    from manyfit.tables.signs import check_spacing

    for name in model.needed_columns:
        column = find_column(name, list(reading.table.columns), partly=False)
        if column in reading.faults:
            raise ValueError(reading.faults[column])
        units = reading.table.attrs["units"].get(column), model.units_.get(name)
        if (
            all(units)
            and len({plain(unit).replace("°", "").removeprefix("deg") for unit in units}) > 1
        ):
            raise ValueError(
                f"{column!r} is in {units[0]}, but the model was trained in {units[1]}."
            )
    if model.lags_:
        reading.notes += check_spacing(reading.table, model.lags_.group_)


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.argument("file", type=options.FILE)
@click.option("--coverage", default=0.9, show_default=True, help="Of the intervals.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write the CSV here.")
@options.reading
@options.force
@options.as_json
def predict(model: Path, file: Path, coverage: float, out: Path | None, **given: Any) -> None:
    """Predict every row of a file, as CSV.

    Columns are matched by name. Each row gets an interval, a flag if it is outside the training
    data, and a note if anything was filled in.

    \b
    Example:
      manyfit predict model new.xlsx --out predictions.csv
    """
    import pandas as pd

    from manyfit.formats import files
    from manyfit.tables.read import read

    if out:
        files.check_free(out, given["force"], file, model, model / "model.json")
    fitted = _table_model(model)
    given["missing"] = (*given["missing"], *fitted.missing)
    given["text"] = (*given["text"], *fitted.encoding_.levels_)
    reading = read(
        file, fitted.needed_columns, cases=True, **{n: given[n] for n in options.READING}
    )
    table = reading.table
    _check_against(fitted, reading)
    found = fitted.predict_table(table, coverage)
    found.columns = pd.Index([f"{name} #2" if name in table else name for name in found.columns])
    remarks, outside = (found.iloc[:, -1] != "").sum(), found.iloc[:, -2].sum()
    for note in reading.notes:
        click.echo(note, err=True)
    click.echo(
        f"Rows: {len(found)}. Outside the data: {outside}. With a note: {remarks}.", err=True
    )
    found = pd.concat([table.convert_dtypes(), found], axis=1)  # 3, not 3.0
    if given["as_json"] and not out:
        printing.as_json(found.to_dict("records"))
    elif out:
        with files.replacing(out) as written:
            files.inert(found).to_csv(written, index=False, encoding="utf-8-sig")
    else:
        files.inert(found).to_csv(sys.stdout, index=False, lineterminator="\n")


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
    from manyfit.study import optimum
    from manyfit.tables.names import find_column

    fitted = _table_model(model)
    if fitted.lags_:
        raise ValueError("This model has lags: it follows a process in time, and has no settings.")
    stated = dict.fromkeys(given["maximize"], "max") | dict.fromkeys(given["minimize"], "min")
    goals = {find_column(n, fitted._output_names): v for n, v in (stated | given["target"]).items()}
    if not goals:
        raise ValueError(
            f"Give --maximize, --minimize or --target for one of {fitted._output_names}."
        )
    bounds, fixed = (
        {find_column(n, fitted.inputs_): v for n, v in given[k].items()} for k in ("bound", "fix")
    )
    choices = {"stay_in_data": not given["extrapolate"], "coverage": given["coverage"]}
    best = optimum.optimize(fitted, goals, bounds=bounds, fixed=fixed, **choices)
    nearest = best.nearest.set_axis(fitted.row_numbers_[best.nearest.index]).rename_axis("row")
    warnings = [f"{t}: {v}" for t, v in fitted.verdicts_.items() if not v.startswith("Useful")]
    warnings += ["There are no data near these settings."] * best.outside_data
    warnings += [
        f"The goal for {t} is out of reach."
        for t, met in best.predicted["goal_met"].items()
        if not met
    ]
    if given["as_json"]:
        tables = {name: getattr(best, name).to_dict("index") for name in ("predicted", "window")}
        found = {"settings": best.settings.to_dict(), **tables, "outside_data": best.outside_data}
        return printing.as_json(
            found
            | {
                "nearest": nearest.reset_index(allow_duplicates=True).to_dict("records"),
                "warnings": warnings,
            }
        )
    printing.labelled(("Warning", text) for text in warnings)
    printing.echo("Best settings, and a window in which all may move with little loss:")
    printing.table(best.settings.to_frame("setting").join(best.window), index=True)
    printing.echo(f"\nPrediction, with its {given['coverage']:.0%} interval:")
    printing.table(best.predicted.drop(columns="goal_met"), index=True)
    printing.echo("\nThe nearest real rows:")
    printing.table(nearest.reset_index(allow_duplicates=True))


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
    from manyfit.formats import exported, files, saved

    fitted = saved.load(model)
    files.check_free(file, force, model)
    if file.exists() and files.digest(file) == getattr(fitted, "source_", None):
        raise ValueError(f"{file} is the model's own data, and is never overwritten.")
    exported.export(fitted, file)
    printing.echo(f"Wrote {file}")
