"""The report of an analysis."""

import datetime
from collections.abc import Iterator
from typing import Any

import pandas as pd

from manyfit import plots
from manyfit.analysis.report.paper import Paper
from manyfit.analysis.report.parts import Picture, cells, templates
from manyfit.analysis.report.profiler import profiler
from manyfit.analysis.result import Analysis
from manyfit.analysis.summary import lines, score_table
from manyfit.analysis.verdict import Judgement
from manyfit.model.dynamic import DynamicModel
from manyfit.model.model import Model
from manyfit.study.effects import Effects, effect_curves, surface
from manyfit.study.steps import step_response
from manyfit.words import listing, rounded

_WORST_ROWS, _MOST_EFFECTS = 5, 8
_GAINS = (
    "Input",
    "Step",
    "Steady-state gain",
    "Rows until it moves",
    "Until 63%",
    "Until it settles",
)


def _errors(judgement: Judgement, ordered: bool, row_name: str) -> Iterator[Picture]:
    rows = judgement.held_out
    values = rows["observed"].to_numpy(), rows["predicted"].to_numpy(), None, judgement.target
    caption = "Each point is a row that the model had not seen. A perfect model follows the line."
    yield Picture.of(plots.PredictionDisplay(*values), "Predicted against observed", caption)
    by_run = "run" in rows and not ordered
    along, name = ("run", "Run, in the file's order") if by_run else ("row", row_name)
    display = plots.ResidualDisplay(*values, rows[along].to_numpy(), name)
    caption = "A run or a stretch off the zero line points to a cause that the inputs miss."
    yield Picture.of(display, f"Residuals by {along}", caption)


def _worst(judgement: Judgement, resolution: float, row_name: str) -> list[list[str]]:
    rows = judgement.held_out.assign(error=lambda t: t["observed"] - t["predicted"])
    rows = rows.loc[rows["error"].abs().nlargest(_WORST_ROWS).index].set_index("row")
    shown = rows[["observed", "predicted", "error"]].map(rounded, error=resolution)
    return cells(shown.rename(columns=str.capitalize).rename_axis(row_name).reset_index())


def _effects(model: Model, effects: Effects, target: str) -> Iterator[Picture]:
    mixed = model.schema.related
    caption = (
        "One input moves; the others stay at a typical row (dotted)"
        + ", but a mixture keeps its sum" * any(each.is_mixture for each in model.schema.relations)
        + ". The steepest comes first. The band is the 90% interval, and grey has no data near it."
    )
    display = plots.EffectDisplay(effects, target, _MOST_EFFECTS)
    yield Picture.of(display, "Effect of each input", caption)
    order = effects.ranking.loc[target].index[: 2 if mixed else None]
    graded = {c.name for c in model.schema.features if c.kind != "two-valued"} - mixed
    if len(steepest := [name for name in order if name in graded]) > 1:
        contours = plots.ContourDisplay(surface(model, *steepest[:2], points=40), target)
        caption = (
            "Circles are training rows, at any value of the other inputs. + is the typical row."
        )
        yield Picture.of(contours, "Two steep inputs together", caption)


def _members(model: Model, trained: Any) -> list[list[Any]]:
    """A table, with its headings first."""
    if isinstance(model, DynamicModel):
        counts = trained.members_.value_counts(["lags", "input_lags", "hidden"]).reset_index()
        return cells(
            counts.set_axis(["Output lags", "Input lags", "Hidden units", "Networks"], axis=1)
        )
    pairs = zip(model.ensemble.stacks, model.ensemble.shares.mean(axis=1), strict=True)
    table = pd.DataFrame(
        [
            ("-".join(map(str, s.sizes)), ", ".join(s.activations), len(s), share)
            for s, share in pairs
        ],
        columns=["Layers", "Activations", "Networks", "Share"],
    )
    table = table.groupby(["Layers", "Activations"]).sum().sort_values("Share", ascending=False)
    return cells(table.assign(Share=table["Share"].map("{:.1%}".format)).reset_index())


def render(analysis: Analysis, paper: Paper | None) -> str:
    model, facts, trained = analysis.model, analysis.facts(), analysis.estimator.estimator_
    row_name = "Row in the file" if analysis.paths else "Row"
    movable = [c.name for c in model.schema.inputs if c.low != c.high or len(c.levels) > 1]
    is_dynamic = isinstance(model, DynamicModel)
    effects = effect_curves(model, inputs=movable) if movable and not is_dynamic else None
    steps = step_response(model) if is_dynamic and set(movable) - set(model.schema.levels) else None
    sections: list[dict[str, Any]] = []
    for judgement, resolution in zip(analysis.judgements, model.resolution, strict=True):
        target = judgement.target
        section: dict[str, Any] = {
            "target": target,
            "errors": list(_errors(judgement, analysis.structure.units.ordered, row_name)),
            "worst": _worst(judgement, resolution, row_name),
            "effects": list(_effects(model, effects, target)) if effects else [],
        }
        if steps:
            caption = "One input steps, from rest at typical settings. The largest effect is first."
            display = plots.StepDisplay(steps, target, _MOST_EFFECTS)
            section["effects"] = [Picture.of(display, "Step responses", caption)]
            section["gains"] = cells(
                steps.gains.loc[target].reset_index().set_axis(_GAINS, axis=1), 3
            )
        sections.append(section)
    scores = score_table(facts)
    return (
        templates()
        .get_template("page.html")
        .render(
            title=f"Model of {listing(model.schema.output_names, 4)}",
            today=datetime.date.today(),
            facts=facts,
            scores=None if scores is None else cells(scores),
            lines=lines(facts),
            profiler=effects and profiler(model, effects),
            sections=sections,
            sweep=paper,
            members=_members(model, trained),
        )
    )
