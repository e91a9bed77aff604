"""A fit's result in words, for the screen, for JSON and for the report."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from manyfit import __version__
from manyfit.study.assessment import COVERAGE, MODEL, Assessment
from manyfit.study.intake import Intake
from manyfit.study.table_model import TableModel
from manyfit.sweep import NetSweep
from manyfit.tables.tidying import listing, rows_in_words


@dataclass(frozen=True, eq=False)
class Result:
    model: TableModel
    intake: Intake
    assessment: Assessment
    command: str

    def facts(self) -> dict[str, Any]:
        """Plain values, verdicts first."""
        intake, core = self.intake, self.model._core
        fields = ("target", "unit", "grade", "verdict", "rmse", "r2", "half_width", "covered")
        return {
            "targets": [{f: getattr(j, f) for f in fields} for j in self.assessment.judgements],
            "split": self.assessment.split,
            "source": intake.reading.source,
            "rows_read": len(intake.reading.table),
            "rows_used": int(self.model.used_.sum()),
            "inputs": intake.inputs,
            "left_out": intake.left_out,
            "notes": self._notes(),
            "ranking": self._ranking(),
            "coverage": COVERAGE,
            "command": self.command,
            "seed": core.seed_,
            "backend": core.backend_,
            "version": __version__,
        }

    def _notes(self) -> list[str]:
        model, reading = self.model, self.intake.reading
        rows, used = reading.rows, model.used_
        notes = list(reading.notes)
        unmeasured = reading.table[self.intake.targets].isna().all(axis=1).to_numpy()
        for which, why in ((unmeasured, "no target"), (~used & ~unmeasured, "too early for lags")):
            if which.any():
                notes.append(f"Not used, {why}: {rows_in_words(rows[which].tolist())}.")
        gaps = reading.table.loc[
            used, [c for c in model.inputs_ if c in model.encoding_.fills_]
        ].isna()
        if gaps.any(axis=None):
            where = listing([f"{name} ({count})" for name, count in gaps.sum().items() if count], 4)
            notes.append(
                f"Empty cells were filled with their column's median, {gaps.sum().sum()} in all: "
                f"{where}."
            )
        for name, levels in model.encoding_.levels_.items():
            notes.append(f"{name} is text, encoded by its levels: {listing(levels)}.")
        if model.lags_:
            notes.append(f"{len(model.lags_.shifts_)} past values were added as inputs.")
        if len(discounted := rows[used][model._core.discounted_rows_]):
            notes.append(
                f"Probably gross errors: {rows_in_words(discounted.tolist())}. They did not train "
                "the model, but count in its error."
            )
        return notes

    def _ranking(self) -> list[dict[str, Any]]:
        sweep = self.model.estimator_
        if not isinstance(sweep, NetSweep):
            return []
        summary = sweep.summary_.sort_values("rank")
        table = summary[["rank"]].assign(
            hidden=["x".join(map(str, sizes)) or "0" for sizes in summary["hidden_layer_sizes"]]
        )
        if "activation" in summary:
            table["activation"] = summary["activation"]
        table["weights"] = summary["n_weights"]
        for role in ("train", "validation", "held_out", "test"):
            if summary[f"{role}_mse"].notna().any():
                table[f"{role}_rmse"] = np.sqrt(summary[f"{role}_mse"])
        table["bic"] = summary["bic"]
        return list(table.to_dict("records"))


def lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """(heading, text) for all but the verdicts and the ranking."""
    found = []
    for target in facts["targets"]:
        name, unit = target["target"], f" {target['unit']}".rstrip()
        label = f"{name}: " if len(facts["targets"]) > 1 else ""
        rivals = "; ".join(f"{m} {e:.4g}" for m, e in target["rmse"].items() if m != MODEL)
        error = (
            f"{label}{target['rmse'][MODEL]:.4g}{unit} (RMSE on unseen rows; R² {target['r2']:.3f})"
        )
        width = f"{label}typically ±{target['half_width']:.3g}{unit} "
        width += f"for {facts['coverage']:.0%} of new rows"
        if target["covered"] is not None:
            width += f"; it held {target['covered']:.0%} of the test rows"
        found += [("Error", error), ("Rivals", label + rivals), ("Interval", width)]
    found += [
        ("Split", facts["split"]),
        ("Read", f"{facts['rows_read']} rows from {facts['source']}; used {facts['rows_used']}"),
        ("Inputs", listing(facts["inputs"], 12)),
    ]
    if facts["left_out"]:
        found.append(
            ("Left out", "; ".join(f"{c} ({why})" for c, why in facts["left_out"].items()))
        )
    return found + [("Note", note) for note in facts["notes"]]
