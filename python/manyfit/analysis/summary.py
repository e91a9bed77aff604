"""An analysis in words, for the screen, for JSON and for the report."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from manyfit.analysis.intake import Intake
from manyfit.analysis.physics import notes_on_physics
from manyfit.analysis.verdict import LAST, LINEAR, MEAN, MODEL, QUADRATIC
from manyfit.estimators.sweep import NetSweep
from manyfit.estimators.table import TableModel
from manyfit.words import labelled, listing, rows_in_words, short, tabulated

_LIKELY = 0.05
_RIVALS = {LINEAR: "Linear", QUADRATIC: "Quadratic", MEAN: "Mean", LAST: "Last value"}


def notes_on(fitted: TableModel, intake: Intake) -> list[str]:
    """What was done to the table on the way to the model."""
    model, reading, used = fitted.model_, intake.reading, fitted.used_
    notes, inputs = list(reading.notes), model.schema.inputs
    unmeasured = reading.table[intake.targets].isna().all(axis=1).to_numpy() & ~used
    blank = ~unmeasured & reading.table[intake.inputs].isna().all(axis=1).to_numpy()
    early = ~used & ~unmeasured & ~blank
    for which, why in (
        (unmeasured, "no target"),
        (blank & ~used, "no input"),
        (early, "too early for lags"),
    ):
        if which.any():
            notes.append(f"Not used, {why}: {rows_in_words(reading.rows[which].tolist())}.")
    gaps = (
        reading.table.loc[used, [c.name for c in inputs if not c.lag and not c.levels]].isna().sum()
    )
    if gaps.any():
        where = listing([f"{name} ({count})" for name, count in gaps.items() if count], 4)
        fill = "their column's median" if model.rests_in_its_rows else "the value before them"
        notes.append(f"Empty cells were filled with {fill}, {gaps.sum()} in all: {where}.")
    for name, levels in model.schema.levels.items():
        notes.append(f"{name} is text, encoded by its levels: {listing(levels)}.")
        if twins := [v for v in levels if sum(v.lower() == w.lower() for w in levels) > 1]:
            notes.append(f"{name}: {listing(twins)} differ only in case, and are separate levels.")
    broken = model.schema.breaks_relations(model.training.x)
    for relation, own in zip(model.schema.relations, broken.T, strict=True):
        odd = model.training.ids[model.training.as_listed(own, False)].tolist()
        notes.append(
            f"In the data, {relation}" + f", except in {rows_in_words(odd)}" * bool(odd) + "."
        )
    if past := sum(column.lag > 0 for column in inputs):
        notes.append(f"{past} past values were added as inputs.")
    net = getattr(fitted.estimator, "estimator", fitted.estimator)
    notes += notes_on_physics(model, intake.inferred_bounds, getattr(net, "monotonic_cst", None))
    if words := model.set_aside_in_words():
        notes.append(words)
    return notes


def ranking(sweep: NetSweep) -> list[dict[str, Any]]:
    summary = sweep.summary_.sort_values("rank")
    table = summary[["rank"]].copy()
    for name in dict.fromkeys(
        name for part in ParameterGrid(sweep.param_grid).param_grid for name in part
    ):
        if name == "hidden_layer_sizes":
            table.insert(
                1, "hidden", ["x".join(map(str, np.ravel(v))) or "0" for v in summary[name]]
            )
        else:
            table[name] = summary[name]
    table["weights"] = summary["n_weights"]
    for role in ("train", "validation", "held_out", "test"):
        if summary[f"{role}_mse"].notna().any():
            table[f"{role}_rmse"] = np.sqrt(summary[f"{role}_mse"])
    outputs = sweep.model_.schema.output_names
    if len(outputs) > 1:  # The pooled errors above mix units.
        table["score"] = summary["error"]
        for role, name in product(("train", "validation", "held_out", "test"), outputs):
            if (column := f"{role}_rmse[{name}]") in summary:
                table[column] = summary[column]
    return list(table.assign(bic=summary["bic"]).to_dict("records"))


def ranking_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """To be read: several outputs have their own errors, in place of pooled ones."""
    table = pd.DataFrame(rows)
    return table.loc[:, ~table.columns.str.endswith("_rmse")] if "score" in table else table


def score_table(facts: dict[str, Any]) -> pd.DataFrame | None:
    """Several outputs side by side, as text."""
    rows = []
    for target in facts["targets"]:
        error, unit = target["rmse"][MODEL], target["unit"]
        row = {"Output": target["target"] + f" ({unit})" * (unit not in target["target"])}
        row |= {"R²": f"{target['r2']:.3f}", "Error": short(error)}
        row["Likely"] = " to ".join(map(short, target["rmse_range"]))
        row["Interval"] = f"±{short(target['half_width'])}"
        if target["covered"] is not None:
            row["Held"] = f"{target['covered']:.0%}"
        row |= {_RIVALS[name]: short(e) for name, e in target["rmse"].items() if name != MODEL}
        if target["simulated"]:
            row["Simulated"] = short(target["simulated"][MODEL])
            row["Linear, simulated"] = short(target["simulated"][LINEAR])
        rows.append(row)
    return pd.DataFrame(rows).fillna("") if len(rows) > 1 else None


def as_text(facts: dict[str, Any]) -> str:
    """For the screen: all but the ranking."""
    found = [labelled(*line) for line in lines(facts)]
    if (scores := score_table(facts)) is not None:
        found.insert(len(scores), f"\n{tabulated(scores, index=False)}\n")
    return "\n".join(found)


def _errors(target: dict[str, Any], coverage: float) -> list[tuple[str, str]]:
    """Of the only output."""
    unit = f" {target['unit']}".rstrip()
    rivals = "; ".join(f"{m} {short(e)}" for m, e in target["rmse"].items() if m != MODEL)
    low, high = map(short, target["rmse_range"])
    error = f"{short(target['rmse'][MODEL])}{unit}, likely between {low} and {high} "
    error += f"(RMSE on unseen rows, from {target['independent']}; R² {target['r2']:.3f})"
    width = f"typically ±{short(target['half_width'])}{unit} for {coverage:.0%} of new rows"
    if target["covered"] is not None:
        width += f"; it held {target['covered']:.0%} of the test rows"
    found = [("Error", error), ("Rivals", rivals), ("Interval", width)]
    if simulated := target["simulated"]:
        errors = "; ".join(f"{name} {short(error)}" for name, error in simulated.items())
        found.append(("Simulated", f"{errors} (RMSE with no measurements)"))
    return found


def lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """(heading, text) for all but the ranking and the `score_table`."""
    targets = facts["targets"]
    found = [("Verdict", f"{each['target']}: {each['verdict']}") for each in targets]
    if len(targets) == 1:
        found += _errors(targets[0], facts["coverage"])
    else:
        evidence = listing(list(dict.fromkeys(each["independent"] for each in targets)))
        words = (
            f"RMSEs on unseen rows, from {evidence}: this model's, the range in which it likely "
            f"lies, and the rivals'. The interval holds {facts['coverage']:.0%} of new rows."
        )
        found.append(("Errors", words))
    for target in targets:
        unit, label = f" {target['unit']}".rstrip(), f"{target['target']}: " * (len(targets) > 1)
        if test := target["lack_of_fit"]:
            words = "more than" if test["p"] < _LIKELY else "no more than"
            found.append(
                (
                    "Quadratic",
                    f"{label}misses the data by {words} the replicates' scatter of "
                    f"{test['pure_error']:.3g}{unit} would explain (lack of fit: "
                    f"F = {test['f']:.3g}, p = {test['p']:.2g})",
                )
            )
    found += [
        ("Split", facts["split"]),
        ("Read", f"{facts['rows_read']} rows from {facts['source']}; used {facts['rows_used']}"),
        ("Inputs", listing(facts["inputs"], 12) or "none but its own past"),
    ]
    if facts["left_out"]:
        found.append(
            ("Left out", "; ".join(f"{c} ({why})" for c, why in facts["left_out"].items()))
        )
    return found + [("Note", note) for note in facts["notes"]]
