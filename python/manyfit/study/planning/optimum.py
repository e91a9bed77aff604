"""The settings that best meet the goals, sought where there are data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats
from manyfit.backends.threads import one_blas_thread
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.options import check_float
from manyfit.progress import working
from manyfit.study.planning.problem import Problem, Prospect
from manyfit.study.planning.window import window
from manyfit.words import labelled, percent, tabulated

_NEAREST, _PRIORITY = 5, 100.0


@dataclass(frozen=True, eq=False, repr=False)
class Optimum:
    """What `optimize` found. Print it to see all of it.

    Attributes
    ----------
    settings : Series
        A value for each input that can be set. Levels go by name.
    predicted : DataFrame
        Per output, and per sum among the goals: `prediction`, its interval from `low` to `high`,
        the `chance` that a new measurement is within its range, and `goal_met`.
    chance : float
        That of meeting all ranges at once, or NaN if there are none.
    window : DataFrame
        Per input, `low` and `high`, between which all may move at once. Levels have none.
    expected : Series
        The inputs that cannot be set, as they are expected at these settings.
    nearest : DataFrame
        Real rows, by their ids.
    warnings : list of str
        Reasons not to act on these settings, the gravest first.
    notes : list of str
        What the data's own rules imposed on the settings.
    loss : float
        Lower is better. It compares calls with the same model and goals.
    """

    settings: pd.Series
    predicted: pd.DataFrame
    chance: float
    window: pd.DataFrame
    expected: pd.Series
    nearest: pd.DataFrame
    outside_data: bool
    warnings: list[str]
    notes: list[str]
    loss: float
    coverage: float
    problem: Problem  # for `SpecificationDisplay`
    features: Floats  # the settings, as the model reads them

    def __repr__(self) -> str:
        return self.text(self.warnings)

    @property
    def remarks(self) -> list[str]:
        kept = [f"As in the data: {'; '.join(self.notes)}."] * bool(self.notes)
        return kept + [
            f"{name} cannot be set: expect {_short(v)}." for name, v in self.expected.items()
        ]

    def text(self, warnings: list[str]) -> str:
        """With the warnings as a front end words them."""
        shown = self.predicted.assign(chance=self.predicted["chance"].map(percent))
        shown = shown.drop(columns=["goal_met"] + ["chance"] * bool(np.isnan(self.chance)))
        ends = self.predicted[["low", "high"]].query("low < high")
        digits = np.clip(
            3
            + np.log10(
                (ends.abs().max(axis=1) / (ends["high"] - ends["low"])).to_numpy().max(initial=1)
            ),
            5,
            15,
        )
        together = [f"All ranges at once: {percent(self.chance)}"]
        return "\n".join(
            [
                *(labelled("Warning", text) for text in warnings),
                "Best settings, and a window in which all may move with little loss:",
                tabulated(self.settings.to_frame("setting").join(self.window), digits=10)
                if len(self.settings)
                else "(none)",
                *self.remarks,
                f"\nPrediction, with its {percent(self.coverage)} interval:",
                tabulated(shown, digits=int(digits)),
                *together * int(self.predicted["chance"].count() > 1),
                "\nThe nearest real rows:",
                tabulated(self.nearest.reset_index(allow_duplicates=True), index=False),
            ]
        )


def _short(value: Any) -> str:
    return f"mostly {value}" if isinstance(value, str) else f"about {value:.4g}"


@working("Searching")
def optimize(
    model: Any,
    goals: Any = "max",
    *,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    steps: Mapping[Any, float] | None = None,
    allowed: Mapping[Any, Any] | None = None,
    constraints: str | Sequence[str] = (),
    unsettable: str | Sequence[Any] = (),
    scatter: Mapping[Any, float] | None = None,
    weights: Mapping[Any, float] | None = None,
    confidence: float | None = 0.9,
    stay_in_data: bool = True,
    coverage: float = 0.9,
    tolerance: float = 0.25,
    random_state: RandomState = 0,
) -> Optimum:
    """Choose settings that can be made, and that will meet the specification.

    Whole numbers, two-valued inputs, levels and a mixture's sum are kept as in the data.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    goals : "max", "min", a number, (low, high), or a dict of these
        A key is an output, or a sum of inputs such as "0.12*cement + 0.05*slag". Ranges and targets
        come first; "max" and "min" use the freedom that is left. ["max", (40, None)] asks for both.
    bounds : dict of input to (low, high), optional
        By default, and for an end that is None, the training range.
    fixed : dict of input to value, optional
    steps : dict of input to number, optional
        The input is a multiple of this. With 0 it takes any value, even if its data are whole.
    allowed : dict of input to a list of values or levels, optional
    constraints : text, or a list of texts
        Linear in the inputs, such as "water <= 0.6*cement". A name with spaces goes in backticks.
    unsettable : inputs
        They vary as in the data, like the weather, or follow the settings, like another result.
    scatter : dict of input to number, optional
        The standard deviation with which the plant misses that setting.
    weights : dict of goal to number, optional
        Goals trade off in standard deviations of their training values, times these.
    confidence : float or None
        The chance with which a new measurement must meet all ranges at once. With None, it is
        enough that the prediction does.
    stay_in_data : bool
        Accept only settings that are not `outside_data`. A model's best corner is often empty.
    coverage : float
        Of the prediction's interval.
    tolerance : float
        The window holds settings that are worse by at most this share of the interval's half-width,
        or for a sum of inputs, of half its standard deviation.
    random_state : int
        The seed of the search.
    """
    coverage = check_float("coverage", coverage, True, below=1)
    tolerance, rng = (
        check_float("tolerance", tolerance),
        np.random.default_rng(resolve_seed(random_state)),
    )
    if goals is None or (isinstance(goals, Mapping) and not goals):
        raise ValueError("goals is empty.")
    with one_blas_thread():
        problem = Problem.of(
            model,
            goals,
            bounds=bounds,
            fixed=fixed,
            steps=steps,
            allowed=allowed,
            constraints=constraints,
            unsettable=unsettable,
            scatter=scatter,
            weights=weights,
            confidence=confidence,
            stay_in_data=stay_in_data,
        )
        starts = problem.starts(rng)
        best = replace(problem, is_wary=False).solve(rng, starts)
        if was_moved := bool(problem.hazards.near(best[None])[0]):
            best = problem.solve(rng, starts)
        return _described(problem, best, was_moved, coverage, tolerance, rng)


def goals_met(problem: Problem, prospect: Prospect, slack: Floats | float = 0) -> Bools:
    """(rows, quantities). A target may be missed by the `slack`, and a range by nothing."""
    goals, spread = problem.goals, problem.goals.spread_at(prospect.values)
    slack = np.where(goals.low == goals.high, np.maximum(slack, 2e-3 * spread), 1e-9 * spread)
    met = goals.miss(prospect.values) <= slack
    if problem.confidence is not None:
        own = np.flatnonzero(problem.by_chance)
        met[:, own] = prospect.chances[:, own] >= problem.confidence
    return np.asarray(met)


def _described(
    problem: Problem,
    best: Floats,
    was_moved: bool,
    coverage: float,
    tolerance: float,
    rng: np.random.Generator,
) -> Optimum:
    model, goals, data = problem.model, problem.goals, problem.model.training
    prospect = problem.prospect(best[None])
    values, sums = prospect.values[0], slice(goals.outputs, None)
    ends = np.hstack([problem.outlook.interval(best, coverage), [values[sums]] * 2])
    spread = goals.spread_at(values)
    half_width = np.r_[np.ptp(ends, axis=0)[: goals.outputs], spread[sums]] / 2
    slack = np.fmax(tolerance * half_width, 1e-6 * spread)
    met = goals_met(problem, prospect, slack)[0]
    chances = np.r_[prospect.chances[0], np.full(len(goals.sums), np.nan)]
    columns = {"prediction": values, "low": ends[0], "high": ends[1], "chance": chances}
    row = model.schema.decode(best[None]).iloc[0].rename(None)
    settings = row[problem.limits.settable]
    box = window(
        lambda x: _faults(problem, prospect, slack, x),
        np.where(problem.limits.is_settable, best, problem.limits.region.low),
        problem.limits.region,
        rng,
    )
    rows = model.domain.nearest(best, _NEAREST)
    measured = pd.DataFrame(data.y[rows], columns=model.schema.output_names)
    nearest = pd.concat([model.schema.decode(data.x[rows]), measured], axis=1)
    outside = bool(problem.outside(best[None])[0])
    unit = goals.spread / goals.weight
    return Optimum(
        settings,
        pd.DataFrame(columns | {"goal_met": met}, goals.names),
        float(prospect.chance[0]),
        pd.DataFrame(box.T, model.schema.feature_names, ["low", "high"]).reindex(settings.index),
        row.drop(settings.index),
        nearest.set_axis(pd.Index(data.ids_of(rows), name="row")),
        outside,
        _shortcomings(problem, prospect, met) + _doubts(problem, best, was_moved, outside),
        problem.limits.notes,
        float(
            _PRIORITY * np.linalg.norm(goals.miss(values) / unit)
            + values @ (goals.direction / unit)
        ),
        coverage,
        problem,
        best,
    )


def _faults(problem: Problem, best: Prospect, slack: Floats, x: Floats) -> Floats:
    """Columns that are above 0 where settings are not nearly as good as the best."""
    goals, x = problem.goals, problem.outlook.expected(x)
    values, _, chance = problem.prospect(x, problem.confidence is not None)
    # A range that is met gives no slack.
    is_firm = (goals.low < goals.high) & (goals.miss(best.values) == 0)
    allowance = goals.miss(best.values) + slack * ~is_firm + 1e-12 * goals.spread_at(best.values)
    by_value = ~problem.by_chance
    columns = [
        (goals.direction * (values - best.values) - slack)[:, goals.direction != 0],
        (goals.low - values - allowance)[:, np.isfinite(goals.low) & by_value],
        (values - goals.high - allowance)[:, np.isfinite(goals.high) & by_value],
    ]
    if problem.confidence is not None:
        reached = best.chance[0]
        columns.append(
            (problem.confidence if reached >= problem.confidence else 0.9 * reached)
            - chance[:, None]
        )
    return np.hstack([*problem.safeguards(x), *columns])


def _shortcomings(problem: Problem, prospect: Prospect, met: Bools) -> list[str]:
    goals, confidence, found = problem.goals, problem.confidence, []
    if confidence is not None and prospect.chance[0] < confidence:
        wanted = " and ".join(map(goals.in_words, np.flatnonzero(problem.by_chance)))
        found.append(
            f"The goal cannot be met with {percent(confidence)} confidence: {wanted}. These "
            f"settings have the best chance, {percent(prospect.chance[0])}."
        )
    found += [
        f"The goal is out of reach: {goals.in_words(k)}. These settings give "
        f"{prospect.values[0, k]:.5g}."
        for k in np.flatnonzero(~met & ~problem.by_chance)
    ]
    if goals.is_specification.any() and not problem.model.has_intervals:
        found.append("This model has no intervals, so only its prediction is held to the range.")
    return found


def _doubts(problem: Problem, best: Floats, was_moved: bool, outside: bool) -> list[str]:
    hazards, found = problem.hazards, problem.doubts()
    if was_moved:
        how = "could not be kept" if hazards.near(best[None])[0] else "were kept"
        found.append(
            f"The settings {how} away from values that the model does not explain: {hazards.words}."
        )
    found += ["There are no data near these settings."] * outside
    if unproven := problem.model.unproven(best[None])[0]:
        found.append(f"{unproven}. Try these settings before you rely on them.")
    return found
