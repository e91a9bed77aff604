"""manyfit predict, check and export: the commands that apply a fitted model."""

import sys
import warnings
from pathlib import Path
from typing import Any

import click

from manyfit.cli import options, printing


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.argument("file", type=options.FILE)
@click.option("--coverage", default=0.9, show_default=True, help="Of the intervals.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write a .csv or .xlsx file."
)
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
    if out:
        fitted.check_not_its_data(out)
    reading = read_cases(file, fitted.schema, measured=not fitted.rests_in_its_rows, **given)
    table, found = reading.table, fitted.predict_table(reading.table, coverage)
    for note in (*fitted.refusals, *reading.notes, *found.attrs["notes"]):
        printing.echo(printing.as_flags(note), err=True)
    outside = "not known" if fitted.rows is None else found["outside_data"].sum()
    noted = (found["note"] != "").sum()
    printing.echo(
        f"Rows: {len(found)}. Outside the data: {outside}. With a note: {noted}.", err=True
    )
    found.columns = pd.Index([f"{name} #2" if name in table else name for name in found.columns])
    found = pd.concat([table.convert_dtypes(), found], axis=1)  # 3, not 3.0
    printing.rows(found, out, as_json)


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.argument("file", type=options.FILE)
@click.option("--group", metavar="COL", help="Names each row's run. Default: judge from the file.")
@click.option("--coverage", default=0.9, show_default=True, help="Of the intervals.")
@options.reading
@options.as_json
def check(
    model: Path, file: Path, group: str | None, coverage: float, as_json: bool, **given: Any
) -> None:
    """Say whether the model still holds on new measurements.

    The exit status is 0 only if it does.

    \b
    Example:
      manyfit check model month2.csv
    """
    import manyfit
    from manyfit.analysis.inputs import run_column
    from manyfit.data.names import find_column
    from manyfit.data.sequence import runs_of
    from manyfit.tables.read import read_cases

    fitted = manyfit.load_model(model)
    reading = read_cases(file, fitted.schema, measured=True, **given)
    table, used = reading.table, [*fitted.schema.sources, *fitted.schema.output_names]
    column = find_column(group, table.columns) if group else run_column(table, used)
    groups = None if column is None else runs_of(table[column])
    found = manyfit.check(fitted, table.set_axis(reading.rows), groups=groups, coverage=coverage)
    found.notes.extend(map(printing.as_flags, reading.notes))
    if as_json:
        tables = {name: getattr(found, name).to_dict("index") for name in ("scores", "moved")}
        printing.as_json(vars(found) | tables)
    else:
        printing.echo(str(found))
    sys.exit(0 if found.holds else 1)


@click.command()
@click.argument("model", metavar="DIR", type=options.MODEL)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--compact", is_flag=True, help="One small network that mimics the model.")
@click.option("--max-weights", type=click.IntRange(1), metavar="N", help="Of that network.")
@click.option("--coverage", type=float, metavar="SHARE", help="Add intervals, such as 0.9.")
@click.option("--encoded", is_flag=True, help="Take a 0 or 1 for each level, and no gaps.")
@options.force
def export(
    model: Path, file: Path, compact: bool, max_weights: int | None, force: bool, **given: Any
) -> None:
    """Write the model for another program: .xlsx, .c, .py, .m, .onnx or .txt.

    DIR is a result folder, a saved model, or a .mat file with a trained network.

    \b
    Examples:
      manyfit export model calculator.xlsx
      manyfit export model plant.c --compact --coverage 0.9
    """
    import manyfit
    from manyfit import files

    files.check_free(file, force, model)
    fitted = manyfit.load_model(model)
    if compact or max_weights:
        fitted = manyfit.compact(fitted, max_weights)
        printing.labelled(("Verdict", f"{name}: {text}") for name, text in fitted.verdicts.items())
        printing.labelled([("Compact", fitted.note or "It is one small network already.")])
    with warnings.catch_warnings(action="always", category=UserWarning):  # such as a refusal
        manyfit.export(fitted, file, **given)
    printing.echo(f"Wrote {file}")
