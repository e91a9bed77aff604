"""Which experiments to run next."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from manyfit.arrays import Bools, Floats
from manyfit.backends.threads import one_blas_thread
from manyfit.data.checks import as_frame
from manyfit.data.names import matches
from manyfit.data.streams import RandomState, resolve_seed, sample_rows
from manyfit.model.model import Model, as_model
from manyfit.model.neighbours import Neighbours
from manyfit.options import check_int
from manyfit.progress import working
from manyfit.study.planning.opinion import Opinion
from manyfit.study.planning.problem import Problem
from manyfit.study.planning.search import BRIEF, Judge, Search, ranked

_HOPE = 1.0  # standard deviations of what is unknown
_APART = 0.1  # of each free input's range, as a root mean square
_MOST_EXPERIMENTS, _MOST_CANDIDATES = 200, 1_000_000
_STARTS, _PLACES, _BLOCK = 100, 128, 4096


@working("Planning")
def suggest(
    model: Any,
    goals: Any = None,
    n: int = 4,
    *,
    candidates: Any = None,
    stay_in_data: bool = False,
    random_state: RandomState = 0,
    **options: Any,
) -> pd.DataFrame:
    """The next experiments, as a table to fill in and fit again.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    goals : as for `optimize`, optional
        Each experiment is the best if the outputs turn out one standard deviation better than
        predicted. With no goals, it is the one that teaches the model most.
    n : int
        How many. Each takes those before it into account, and keeps its distance from them.
    candidates : table, optional
        Choose among these rows, which keep their index and their other columns.
    stay_in_data : bool
        By default experiments may leave the data, within the bounds.
    random_state : int
        The seed of the search.
    **options
        Those of `optimize` that limit the settings, and `weights` and `confidence`.

    Returns
    -------
    A row per experiment, the most promising first: the inputs, and then an empty column for each
    output. Inputs that cannot be set are empty too.
    """
    model, n = as_model(model), check_int("n", n, 1, _MOST_EXPERIMENTS)
    rng = np.random.default_rng(resolve_seed(random_state))
    for unused in ("coverage", "tolerance"):  # They shape only `optimize`'s answer.
        options.pop(unused, None)
    listed = None if candidates is None else _encoded(model, candidates)
    with one_blas_thread():
        problem = Problem.of(model, goals, stay_in_data=stay_in_data, candidates=listed, **options)
        if listed is None:
            table = model.schema.decode(_searched(problem, n, rng))
        else:
            table = _as_given(model, candidates, _picked(problem, listed, n))
    for doubt in problem.doubts() if listed is None else ():
        warnings.warn(doubt, stacklevel=3)
    if len(table) < n:
        warnings.warn(f"Only {len(table)} different experiments keep the limits.", stacklevel=3)
    blank = [c.name for c in model.schema.inputs if c.name not in problem.limits.settable]
    table[[*blank, *model.schema.output_names]] = np.nan
    return table


class _Plan:
    """The experiments so far, and the tiers by which to choose one more."""

    def __init__(self, problem: Problem, places: Floats, n: int) -> None:
        rows, region = problem.model.training, problem.limits.region
        self._opinions = [Opinion.of(problem.model, o) for o in range(rows.y.shape[1])]
        self._problem = replace(problem, hope=self._hope, cases=16)
        self._places = problem.outlook.expected(places[sample_rows(len(places), _PLACES)])
        span = region.ruler.even(region.high) - region.ruler.even(region.low)
        self._scale = 1 / np.where(span > 0, span, np.inf)
        is_flag = np.array([bool(column.levels) for column in problem.model.schema.features])
        inputs = max(1, int(np.sum((region.span > 0) & ~is_flag)))
        self._apart = min(_APART * np.sqrt(inputs), n ** (-1 / inputs) / 2)
        # A row under other fixed values is another experiment.
        is_fixed = (region.span == 0) & problem.limits.is_settable
        alike = (rows.x == region.low)[:, is_fixed].all(axis=1)
        self._done = Neighbours(
            np.vstack([self._placed(rows.x[alike]), np.full(len(self._scale), 1e6)])
        )
        self.chosen = np.zeros((0, len(region.low)))

    def add(self, row: Floats) -> None:
        self.chosen = np.vstack([self.chosen, row])
        for smooth, _ in self._opinions:
            smooth.plan(self._problem.outlook.expected(row[None])[0])

    def is_new(self, x: Floats) -> Bools:
        return np.asarray(self._from_chosen(x) > 1e-9)

    def judge(self, novelty: float) -> Judge:
        """`novelty` is the distance to keep from the training rows, as a share of that between the
        experiments."""
        gains = (
            []
            if self._problem.goals.stated
            else [each.smooth.gain(self._places) for each in self._opinions]
        )

        def tiers(x: Floats) -> list[Floats]:
            x, problem = self._problem.outlook.expected(x), self._problem
            done = self._done.nearest(self._placed(x)) / self._apart
            new = np.column_stack([1 - self._from_chosen(x) / self._apart, 1 - done / novelty])
            new = np.maximum(new, -10) * [2, 1]  # A replicate is the lesser evil.
            if problem.goals.stated:
                return [*problem.safeguards(x), new, *problem.aspirations(x)]
            gain = np.sum([each(x) for each in gains], axis=0)
            return [*problem.safeguards(x), new, -np.log(gain + 1e-300)[:, None]]

        return tiers

    def _from_chosen(self, x: Floats) -> Floats:
        return np.asarray(
            cdist(self._placed(x), self._placed(self.chosen)).min(axis=1, initial=1e6)
        )

    def _placed(self, x: Floats) -> Floats:
        return self._problem.limits.region.ruler.even(x) * self._scale

    def _hope(self, x: Floats) -> Floats:
        found = [
            smooth.deviation(x)
            * (ruler.stretch(ruler.raw(smooth.mean(x))) if ruler.knee.any() else 1)
            for smooth, ruler in self._opinions
        ]
        return _HOPE * np.column_stack(found)


def _searched(problem: Problem, n: int, rng: np.random.Generator) -> Floats:
    region, starts = problem.limits.region, problem.starts(rng, _STARTS)
    drawn = region.draw(_PLACES, rng)
    plan = _Plan(problem, np.vstack([drawn[region.allows(drawn)], starts[:1]]), n)
    for _ in range(n):
        search = Search(region, plan.judge(novelty=0.25), rng, BRIEF)
        row = search.polish(search.explore(starts))
        problem.checked(row)
        if not plan.is_new(row[None])[0]:
            break
        plan.add(row)
    return plan.chosen


def _picked(problem: Problem, listed: Floats, n: int) -> list[int]:
    region, model, is_settable = problem.limits.region, problem.model, problem.limits.is_settable
    x = np.where(is_settable, listed, region.low)
    off = np.abs(region.make(x) - x) > 1e-9 * np.abs(x) + region.step * region.is_fine
    keeps = ~off.any(axis=1) & ((region.low <= x) & (x <= region.high)).all(axis=1)
    # The list shows what can be made, but a mixture off its sum is a slip.
    sums = {k: each for k, each in enumerate(model.schema.relations) if each.is_mixture}
    keeps &= region.allows(x) & ~model.schema.breaks_relations(x)[:, list(sums)].any(axis=1)
    if problem.stay_in_data:
        keeps &= ~problem.outside(problem.outlook.expected(x))
    if not len(left := np.flatnonzero(keeps)):
        rules = "".join(f", and {relation}" for relation in sums.values())
        raise ValueError(f"No candidate keeps the bounds, fixed values and constraints{rules}.")
    plan, picked = _Plan(problem, x[left], n), list[int]()
    while len(picked) < n and len(left):
        judge = plan.judge(novelty=1e-6)
        losses = [ranked(judge(x[left[k : k + _BLOCK]])) for k in range(0, len(left), _BLOCK)]
        picked.append(int(left[np.concatenate(losses).argmin()]))
        plan.add(x[picked[-1]])
        left = left[plan.is_new(x[left])]
    return picked


def _encoded(model: Model, candidates: Any) -> Floats:
    if not 0 < len(candidates) <= _MOST_CANDIDATES:
        raise ValueError(f"candidates must have 1 to {_MOST_CANDIDATES:,} rows.")
    prepared = model.schema.prepare(candidates)
    for row, remark in zip(prepared.table.index, model.schema.remarks(prepared), strict=True):
        if remark:
            raise ValueError(f"Candidate {row} cannot be judged: {remark.split(': used')[0]}.")
    return model.schema.numbers(prepared)


def _as_given(model: Model, candidates: Any, picked: list[int]) -> pd.DataFrame:
    inputs = model.schema.prepare(candidates).table.iloc[picked]
    if not hasattr(candidates, "columns") or not model.schema.named_inputs:
        return inputs
    table = as_frame(candidates).iloc[picked]
    known = [*inputs.columns, *model.schema.output_names]
    others = [name for name in table if not matches(name, known, partly=False)]
    return pd.concat([inputs, table[others]], axis=1)
