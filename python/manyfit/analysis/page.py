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
from manyfit.model.model import Model
from manyfit.plots.display import Display
from manyfit.study.effects import Effects, effect_curves, surface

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


def render(analysis: Analysis) -> str:
    model, facts, trained = analysis.model, analysis.facts(), analysis.estimator.estimator_
    row_name = "Row in the file" if analysis.paths else "Row"
    movable = [c.name for c in model.schema.inputs if c.low != c.high]
    effects = effect_curves(model, inputs=movable) if movable else None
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
    networks = [(s.sizes, ", ".join(s.activations), len(s)) for s in model.ensemble.stacks]
    shares = model.ensemble.shares.mean(axis=1)
    members = list(zip(networks, shares, strict=True))
    return template.render(
        facts=facts,
        lines=lines(facts),
        sections=sections,
        sweep=sweep,
        members=members,
        row_name=row_name,
    )
