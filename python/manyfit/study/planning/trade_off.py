"""What one goal costs of another."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Floats
from manyfit.backends.threads import one_blas_thread
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.options import check_int
from manyfit.progress import working
from manyfit.study.planning.optimum import goals_met
from manyfit.study.planning.problem import Problem

_TIE_BREAK = 1e-2  # At each end, the other goal counts this much.


@working("Searching")
def trade_off(
    model: Any, goals: Any, points: int = 9, *, random_state: RandomState = 0, **options: Any
) -> pd.DataFrame:
    """The settings at which neither of two goals can gain unless the other loses.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    goals : dict
        Two that are "max" or "min", and any targets and ranges, as for `optimize`.
    points : int
        At most so many rows, from the best for the first goal to the best for the second. Goals
        that are not opposed give one row.
    random_state : int
        The seed of the search.
    **options
        Those of `optimize` that limit the settings, and `confidence`.

    Returns
    -------
    A row per point: the two goals, the other outputs, the inputs that can be set, and, with
    targets or ranges, `chance` and `goal_met`.
    """
    points, rng = (
        check_int("points", points, 2, 200),
        np.random.default_rng(resolve_seed(random_state)),
    )
    with one_blas_thread():
        problem = Problem.of(model, goals, **options)
        wanted = problem.goals
        if len(pair := [k for k in wanted.stated if wanted.direction[k]]) != 2:
            raise ValueError("A trade-off needs two goals that are 'max' or 'min'.")
        starts, found = problem.starts(rng), list[Floats]()

        def solve(first: int, cap: float = np.inf) -> None:
            weight = np.where(np.arange(len(wanted.names)) == first, 1, _TIE_BREAK)
            own = replace(
                problem,
                goals=replace(wanted, direction=wanted.direction * weight),
                cap=(pair[1], cap),
            )
            made = problem.limits.region.make(np.vstack([*found, starts]))
            found.append(own.solve(rng, made))

        def costs() -> Floats:
            values = problem.prospect(np.array(found), False).values
            return (wanted.standard(values) * wanted.direction)[:, pair]

        for first in pair:
            solve(first)
        for cap in np.linspace(costs()[0, 1], costs()[1, 1], points)[1:-1]:
            solve(pair[0], cap)
        x, cost = np.array(found), costs()
        # Each row that stays is clearly better for the second goal than those before it.
        kept = list[int]()
        for k in np.lexsort(cost.round(2).T[::-1]):
            if not kept or cost[k, 1] < cost[kept[-1], 1] - 0.01:
                kept.append(int(k))
        prospect = problem.prospect(x[kept])
    for doubt in problem.doubts():
        warnings.warn(doubt, stacklevel=3)
    values = pd.DataFrame(prospect.values, columns=wanted.names)
    values = values.iloc[:, [*pair, *np.delete(range(len(wanted.names)), pair)]]
    settings = problem.model.schema.decode(x[kept])[problem.limits.settable]
    table = pd.concat([values, settings.drop(columns=values.columns, errors="ignore")], axis=1)
    if wanted.is_limited.any():
        is_met = goals_met(problem, prospect).all(axis=1) & ~(
            prospect.chance < (problem.confidence or 0)
        )
        table = pd.concat(
            [table, pd.DataFrame({"chance": prospect.chance, "goal_met": is_met})], axis=1
        )
    return table
