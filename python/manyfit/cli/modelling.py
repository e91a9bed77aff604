"""The steps that `fit` and `sweep` share, from a file to a result folder."""

import shlex
from pathlib import Path
from typing import Any

import click
import pandas as pd

from manyfit.arrays import AnyArray
from manyfit.cli import options, printing
from manyfit.formats import files
from manyfit.formats.saved import save
from manyfit.regressor import NetRegressor
from manyfit.report import page
from manyfit.report.summary import Result, lines
from manyfit.study.assessment import assess
from manyfit.study.intake import Intake, take_in
from manyfit.study.table_model import TableModel
from manyfit.sweep import NetSweep
from manyfit.tables.lags import Lags
from manyfit.tables.read import read
from manyfit.tables.signs import check_spacing

RESULTS = ("runs.csv", "report.html", "model.json")
CHECKPOINT = "checkpoint.sqlite"
_SHOWN_RANKS = 16


def start(given: dict[str, Any], resuming: bool = False) -> Intake:
    for name in (*RESULTS, CHECKPOINT):
        allowed = given["force"] or resuming or name == CHECKPOINT
        files.check_free(given["out"] / name, allowed, given["file"])
    reading = read(given["file"], given["target"], *(given[name] for name in options.READING))
    has_past = bool(given["lags"] or given["delay"])
    if given["history"] and not given["delay"]:
        raise ValueError("--history needs --delay: how many rows late the target is known.")
    if has_past and given["ordered"] is False:
        raise ValueError("Rows with --lags or --delay are in time order, not --independent.")
    intake = take_in(
        reading,
        given["target"],
        given["inputs"],
        given["exclude"],
        given["group"],
        given["ordered"],
    )
    if has_past:
        reading.notes += check_spacing(reading.table, intake.group_column)
        if intake.groups is not None and intake.group_column is None:
            raise ValueError(
                "Lags must not cross runs, and the file seems to hold several. Give --group, or "
                "--ordered if it is one."
            )
        # Neighbouring rows now share values, so only whole runs or blocks can be held out.
        intake.ordered |= intake.groups is None
    for name in [*intake.targets, *intake.inputs]:
        if name in reading.doubts and not given["keep_extremes"]:
            raise ValueError(f"{reading.doubts[name]} If it is real, add --keep-extremes.")
    given["out"].mkdir(parents=True, exist_ok=True)
    return intake


def estimator(given: dict[str, Any], intake: Intake, **params: Any) -> NetRegressor:
    shared = {"n_jobs": given["jobs"], "backend": given["backend"], "random_state": given["seed"]}
    return NetRegressor(ordered=intake.ordered, verbose=not given["as_json"], **shared, **params)


def finish(
    given: dict[str, Any], intake: Intake, inner: NetRegressor | NetSweep, subset: AnyArray | None
) -> None:
    table, lags = intake.reading.table, None
    if given["lags"] or given["delay"]:
        past = {"delay": given["delay"], "history": given["history"], "group": intake.group_column}
        lags = Lags(given["lags"], targets=intake.targets, **past)
    model = TableModel(inner, intake.inputs, lags=lags, missing=given["missing"])
    model.fit(table, table[intake.targets].squeeze(axis=1), intake.groups, subset)
    model._core.set_params(verbose=False)
    command = shlex.join(["manyfit", *click.get_current_context().meta["words"]])
    result = Result(model, intake, assess(model, intake, subset), command)
    model.row_numbers_, model.source_ = (
        intake.reading.rows[model.used_],
        files.digest(given["file"]),
    )
    model.verdicts_ = {each.target: each.verdict for each in result.assessment.judgements}

    out: Path = given["out"]
    report = page.render(result)
    with files.replacing(out / "runs.csv") as file:
        model.estimator_.runs_.to_csv(file, index=False)
    files.write(out / "report.html", report)
    save(model, out / "model.json")
    (printing.as_json if given["as_json"] else _show)(result.facts() | {"out": str(out)})


def _show(facts: dict[str, Any]) -> None:
    printing.labelled(("Verdict", f"{t['target']}: {t['verdict']}") for t in facts["targets"])
    printing.labelled(lines(facts))
    if facts["ranking"]:
        printing.echo()
        printing.table(pd.DataFrame(facts["ranking"][:_SHOWN_RANKS]))
        printing.echo()
    printing.labelled([("Wrote", f"{facts['out']}: {', '.join(RESULTS)}")])
    if all(target["grade"] != "do not use" for target in facts["targets"]):
        folder = shlex.quote(facts["out"])
        printing.labelled([("Next", f"manyfit predict {folder} FILE, or see manyfit --help")])
