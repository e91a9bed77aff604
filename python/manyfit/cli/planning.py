"""manyfit optimize and suggest: the commands that choose settings."""

from pathlib import Path
from typing import Any

import click

from manyfit import words
from manyfit.cli import options, printing


def _lists(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for text in texts:
        name, _, values = text.rpartition("=")
        if not name or not values:
            raise click.BadParameter(f"{text!r} is not like NAME=1,2,5.")
        found.setdefault(name, []).extend(value.strip() for value in values.split(","))
    return found


def _confidence(_context: object, _option: object, text: str) -> float | None:
    try:
        return None if text == "none" else float(text.rstrip("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 0.95, 95% or none.") from None


def _pairs(flag: str, keyword: str, metavar: str, text: str = "") -> Any:
    return click.option(
        flag, keyword, multiple=True, callback=options.assignments, metavar=metavar, help=text
    )


_request = options.combined(
    click.argument("model", metavar="DIR", type=options.MODEL),
    click.option("--maximize", "--maximise", multiple=True, metavar="TARGET"),
    click.option(
        "--minimize",
        "--minimise",
        multiple=True,
        metavar="TARGET",
        help='Or a sum of inputs: "0.12*cement + 0.05*slag".',
    ),
    _pairs(
        "--target",
        "target",
        "TARGET=VALUE",
        "Hit a value, or a range: 50:54, or 40: for 40 or more.",
    ),
    click.option(
        "--confidence",
        default="0.9",
        show_default=True,
        callback=_confidence,
        metavar="SHARE",
        help="With which the ranges must be met. none: by the prediction alone.",
    ),
    _pairs(
        "--weight", "weights", "TARGET=NUMBER", "How much a goal counts beside others. Default: 1."
    ),
    _pairs("--bound", "bounds", "INPUT=LOW:HIGH", "Default: the training range."),
    _pairs("--fix", "fixed", "INPUT=VALUE"),
    _pairs(
        "--step", "steps", "INPUT=STEP", "Only its multiples. 0: any value, not only whole ones."
    ),
    click.option(
        "--allow",
        "allowed",
        multiple=True,
        callback=_lists,
        metavar="INPUT=A,B,C",
        help="Only these values or levels.",
    ),
    click.option(
        "--constraint",
        "constraints",
        multiple=True,
        metavar="TEXT",
        help='Such as "water <= 0.6*cement".',
    ),
    click.option("--unsettable", multiple=True, metavar="INPUTS", help="These cannot be set."),
    _pairs(
        "--scatter",
        "scatter",
        "INPUT=SD",
        "The standard deviation with which it misses its setting.",
    ),
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Of the search.",
    ),
)
_REQUEST = (
    "confidence",
    "weights",
    "bounds",
    "fixed",
    "steps",
    "allowed",
    "constraints",
    "scatter",
    "random_state",
)


def _stated(given: dict[str, Any]) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The model, the goals and the keywords that the two commands share."""
    from manyfit import load_model
    from manyfit.data.names import find_columns

    model, goals = load_model(given["model"]), dict[str, list[Any]]()
    for flag, direction in (("maximize", "max"), ("minimize", "min")):
        for name in given[flag]:
            goals.setdefault(name, []).append(direction)
    stated = {
        name: [*goals[name], goal] if name in goals else goal
        for name, goal in given["target"].items()
    }
    unsettable = find_columns(given["unsettable"], [column.name for column in model.schema.inputs])
    return (
        model,
        goals | stated,
        {name: given[name] for name in _REQUEST} | {"unsettable": unsettable},
    )


@click.command()
@_request
@click.option("--extrapolate", is_flag=True, help="Allow settings with no data near them.")
@click.option("--coverage", default=0.9, show_default=True, help="Of the interval.")
@click.option("--trade-off", is_flag=True, help="Show what each of two goals costs of the other.")
@click.option("--report", is_flag=True, help="Add the settings, with a plot, to DIR's report.html.")
@options.as_json
def optimize(**given: Any) -> None:
    """Find settings that can be made and meet the specification.

    In a sum or a constraint, a name with spaces goes in backticks.

    \b
    Examples:
      manyfit optimize model --maximize yield
      manyfit optimize model --target moisture=:3 --minimize energy --fix feed=40
      manyfit optimize model --minimize "0.12*cement + 0.05*slag" --target strength=40:
    """
    import manyfit

    model, goals, stated = _stated(given)
    if not goals:
        outputs = model.schema.output_names
        raise ValueError(f"Give --maximize, --minimize or --target for one of {outputs}.")
    stated["stay_in_data"] = not given["extrapolate"]
    page = given["model"] / "report.html"
    if given["report"] and (given["trade_off"] or not page.is_file()):
        raise ValueError("--report needs a result folder with its report.html, and no --trade-off.")
    if given["trade_off"]:
        curve = manyfit.trade_off(model, goals, **stated)
        return (
            printing.as_json(curve.to_dict("records"))
            if given["as_json"]
            else printing.table(curve)
        )
    best = manyfit.optimize(model, goals, coverage=given["coverage"], **stated)
    warnings = list(map(printing.as_flags, best.warnings))
    if given["report"]:
        from manyfit import files
        from manyfit.analysis.report.settings import with_settings

        files.write(page, with_settings(page.read_text("utf-8"), best, printing.as_flags))
        printing.echo(f"Added to {page}", err=True)
    if not given["as_json"]:
        return printing.echo(best.text(warnings))
    found = {name: getattr(best, name).to_dict() for name in ("settings", "expected")}
    found |= {name: getattr(best, name).to_dict("index") for name in ("predicted", "window")}
    nearest = best.nearest.reset_index(allow_duplicates=True).to_dict("records")
    found |= {"chance": best.chance, "outside_data": best.outside_data, "nearest": nearest}
    return printing.as_json({"warnings": warnings} | found | {"notes": best.notes})


@click.command()
@_request
@click.option(
    "-n",
    "--n",
    "--count",
    "n",
    type=click.IntRange(1),
    default=4,
    show_default=True,
    metavar="N",
    help="How many experiments.",
)
@click.option("--candidates", type=options.FILE, help="Choose among the rows of this file.")
@click.option("--stay-in-data", is_flag=True, help="Only settings with data near them.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write a .csv or .xlsx file."
)
@options.reading
@options.force
@options.as_json
def suggest(n: int, candidates: Path | None, out: Path | None, **given: Any) -> None:
    """Plan the next experiments, as CSV to fill in and fit again.

    They go towards the goals or, with none, to where the model would learn most.

    \b
    Examples:
      manyfit suggest model --maximize yield -n 8 --out next.csv
      manyfit fit data.xlsx next.csv --target yield --out model --force
    """
    import manyfit
    from manyfit import files
    from manyfit.tables.read import read_cases

    if out:
        files.check_free(
            out,
            given["force"],
            given["model"],
            given["model"] / "model.json",
            *filter(None, [candidates]),
        )
    model, goals, stated = _stated(given)
    if out:
        model.check_not_its_data(out)
    if candidates:
        reading = read_cases(
            candidates, model.schema, **{name: given[name] for name in options.READING}
        )
        stated["candidates"] = reading.table.set_axis(reading.rows)
    table = manyfit.suggest(model, goals, n, stay_in_data=given["stay_in_data"], **stated)
    printing.rows(table.convert_dtypes(), out, given["as_json"])
    if not stated["unsettable"]:
        printing.echo("\nWhat the model expects of them:", err=True)
        expected = model.predict_table(table).reset_index(drop=True).rename(lambda row: row + 1)
        printing.echo(
            words.tabulated(expected if expected["note"].any() else expected.drop(columns="note")),
            err=True,
        )
