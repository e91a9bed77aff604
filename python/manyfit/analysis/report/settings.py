"""Settings from `optimize`, as a section of a report."""

import re
from collections.abc import Callable

import pandas as pd

from manyfit.analysis.report.parts import Picture, cells, templates
from manyfit.plots import SpecificationDisplay
from manyfit.study.planning.optimum import Optimum
from manyfit.study.planning.overlay import overlay
from manyfit.words import percent, rounded


def with_settings(report: str, best: Optimum, reword: Callable[[str], str] = str) -> str:
    """Before the report's first section, or in place of earlier settings. Users' text is escaped,
    so it cannot pass for either place."""
    section = _section(best, reword)
    place = re.search(r'<section id="settings">.*?</section>|(?=<h2>)', report, re.DOTALL)
    if place is None:
        raise ValueError("That is not one of manyfit's reports.")
    return report[: place.start()] + section + report[place.end() :]


def _goals(best: Optimum) -> str:
    problem = best.problem
    goals, region = problem.goals, problem.limits.region
    wanted = [
        f"the {'least' if goals.direction[k] > 0 else 'most'} {goals.names[k]}"
        for k in goals.stated
        if goals.direction[k]
    ]
    wanted += [goals.in_words(k) for k in goals.stated if goals.is_limited[k]]
    words = f"Wanted: {'; '.join(wanted)}."
    if problem.confidence:
        words += f" The ranges must be met with {percent(problem.confidence)} confidence."
    rules = list(dict.fromkeys(rule.words for rule in region.rules))
    return words + f" Kept: {'; '.join(rules)}." * bool(rules)


def _section(best: Optimum, reword: Callable[[str], str]) -> str:
    settings = best.settings.to_frame("Setting").join(
        best.window.set_axis(["Window from", "to"], axis=1)
    )
    goals, found = best.problem.goals, best.predicted
    spread = goals.spread_at(found["prediction"].to_numpy())
    errors = [
        *best.problem.model.resolution * (spread / goals.spread)[: goals.outputs],
        *spread[goals.outputs :] / 100,
    ]
    mean, low, high = (
        list(map(rounded, found[k], errors, strict=True)) for k in ("prediction", "low", "high")
    )
    predicted = pd.DataFrame({"Output": found.index, "Predicted": mean})
    predicted[f"{percent(best.coverage)} interval"] = [
        f"{a} to {b}" * (a != b) for a, b in zip(low, high, strict=True)
    ]
    notes = best.remarks
    if found["chance"].count():
        predicted["Chance to meet its range"] = list(map(percent, found["chance"]))
        notes += [f"All ranges at once: {percent(best.chance)}."] * int(found["chance"].count() > 1)
    picture = None
    if best.problem.limits.region.graded.any():
        caption = (
            "The other settings stay at their best. A line is where the prediction is on a limit."
        )
        picture = Picture.of(
            SpecificationDisplay(overlay(best)), "Where the specifications hold", caption
        )
    return (
        templates()
        .get_template("settings.html")
        .render(
            goals=_goals(best),
            warnings=map(reword, best.warnings),
            settings=cells(settings.rename_axis("Input").reset_index(), None),
            predicted=cells(predicted),
            notes=notes,
            picture=picture,
        )
    )
