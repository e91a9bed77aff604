"""report.html: one file, with no script and nothing to fetch."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any

import jinja2
from matplotlib.figure import Figure

from manyfit import plots
from manyfit.analysis.result import Analysis
from manyfit.analysis.summary import lines
from manyfit.analysis.verdict import Judgement
from manyfit.model.dynamic import DynamicModel
from manyfit.model.model import Model
from manyfit.plots.display import Display
from manyfit.study.effects import Effects, effect_curves, surface
from manyfit.study.steps import Steps, step_response

_WORST_ROWS, _MOST_EFFECTS = 5, 8


def _picture(display: Display, title: str, caption: str) -> dict[str, str]:
    figure, content = Figure(), io.BytesIO()
    display.plot(display.axes_on(figure))
    with warnings.catch_warnings(action="ignore"):  # The font may lack a letter of a name.
        figure.savefig(content, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return {
        "title": title,
        "caption": caption,
        "png": base64.b64encode(content.getvalue()).decode(),
    }


def _errors(judgement: Judgement, ordered: bool, row_name: str) -> Iterator[dict[str, str]]:
    rows = judgement.held_out
    values = rows["observed"].to_numpy(), rows["predicted"].to_numpy(), None, judgement.target
    caption = "Each point is a row that the model had not seen. A perfect model follows the line."
    yield _picture(plots.PredictionDisplay(*values), "Predicted against observed", caption)
    by_run = "run" in rows and not ordered
    along, name = ("run", "Run, in the file's order") if by_run else ("row", row_name)
    display = plots.ResidualDisplay(*values, rows[along].to_numpy(), name)
    caption = "A run or a stretch off the zero line points to a cause that the inputs miss."
    yield _picture(display, f"Residuals by {along}", caption)


def _effects(model: Model, effects: Effects, target: str) -> Iterator[dict[str, str]]:
    caption = (
        "One input moves; the others stay at a typical row (dotted). The steepest comes first. The "
        "band is the 90% interval, and a dashed grey line has no data near it."
    )
    yield _picture(
        plots.EffectDisplay(effects, target, _MOST_EFFECTS), "Effect of each input", caption
    )
    if len(steepest := effects.ranking.loc[target].index) > 1:
        display = plots.ContourDisplay(surface(model, *steepest[:2], points=40), target)
        caption = (
            "Circles are training rows, at any value of the other inputs. + is the typical row."
        )
        yield _picture(display, "The two steepest inputs together", caption)


def _steps(steps: Steps, target: str) -> dict[str, Any]:
    caption = "One input steps, from rest at typical settings. The largest effect comes first."
    picture = _picture(plots.StepDisplay(steps, target, _MOST_EFFECTS), "Step responses", caption)
    table = steps.gains.loc[target].map(lambda value: "" if value != value else f"{value:.4g}")
    return {"picture": picture, "gains": table.reset_index().to_numpy().tolist()}


def _members(model: Model, trained: Any) -> list[list[Any]]:
    """A table, with its headings first."""
    if isinstance(model, DynamicModel):
        counts = trained.members_.value_counts(["lags", "input_lags", "hidden"]).reset_index()
        return [
            ["Output lags", "Input lags", "Hidden units", "Networks"],
            *counts.to_numpy().tolist(),
        ]
    pairs = zip(model.ensemble.stacks, model.ensemble.shares.mean(axis=1), strict=True)
    rows = [
        ["-".join(map(str, s.sizes)), ", ".join(s.activations), len(s), f"{share:.0%}"]
        for s, share in pairs
    ]
    return [["Layers", "Activations", "Networks", "Share"], *rows]


def render(analysis: Analysis) -> str:
    model, facts, trained = analysis.model, analysis.facts(), analysis.estimator.estimator_
    row_name = "Row in the file" if analysis.paths else "Row"
    movable = [c.name for c in model.schema.inputs if c.low != c.high]
    is_dynamic = isinstance(model, DynamicModel)
    effects = effect_curves(model, inputs=movable) if movable and not is_dynamic else None
    steps = step_response(model) if is_dynamic and set(movable) - set(model.schema.levels) else None
    sections: list[dict[str, Any]] = []
    for judgement in analysis.judgements:
        rows = judgement.held_out.assign(error=lambda t: t["observed"] - t["predicted"])
        worst = rows.loc[rows["error"].abs().nlargest(_WORST_ROWS).index]
        sections.append(
            {
                "target": judgement.target,
                "errors": list(_errors(judgement, analysis.structure.units.ordered, row_name)),
                "worst": worst.to_dict("records"),
                "effects": list(_effects(model, effects, judgement.target)) if effects else [],
                "steps": steps and _steps(steps, judgement.target),
            }
        )
    sweep = None
    if facts["ranking"] and "hidden" in facts["ranking"][0]:
        display = plots.ArchitectureDisplay(trained.summary_, trained.best_index_)
        caption = (
            "Test rows play no part in the ranking. The score that ranks is a little too good."
        )
        sweep = _picture(display, "Error by architecture", caption)
    loader = jinja2.PackageLoader("manyfit.analysis", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
    return template.render(
        facts=facts,
        lines=lines(facts),
        sections=sections,
        sweep=sweep,
        members=_members(model, trained),
        row_name=row_name,
    )
