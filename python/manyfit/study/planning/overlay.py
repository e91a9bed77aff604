"""Where all specifications hold, as two settings move and the others stay at their best."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats
from manyfit.data.names import NameOrNumber, find_position
from manyfit.study.planning.optimum import Optimum
from manyfit.study.planning.region import Region

_POINTS, _PROBES, _CHUNK, _SWEEPS = 60, 15, 400, 40


@dataclass(frozen=True, eq=False)
class Overlay:
    """Its arrays are (len(y), len(x)). If only one setting can move, y has no name."""

    x: pd.Series
    y: pd.Series
    best: tuple[float, float]
    predicted: dict[str, Floats]  # for each goal
    limits: dict[str, list[float]]  # of each goal's range, or its target
    margin: Floats | None  # It is 0 or more where all ranges are met. None if there are none.
    excluded: Bools  # There are no data, or a constraint is broken.
    confidence: float | None


def _axis(region: Region, f: int, points: int) -> Floats:
    return region.ruler.take(f).between(region.low[f], region.high[f], np.linspace(0, 1, points))


def _movable(optimum: Optimum) -> list[int]:
    """The features that can move by small amounts, those that matter most to the goals first."""
    problem = optimum.problem
    region, goals = problem.limits.region, problem.goals
    found = np.flatnonzero(region.graded & problem.limits.is_settable).tolist()

    def effect(f: int) -> float:
        x = _rows(optimum, [f], _axis(region, f, _PROBES)[:, None])
        values = goals.standard(problem.prospect(x, False).values)
        spans = np.ptp(values, axis=0)[goals.stated]
        return float(spans @ np.where(goals.is_limited[goals.stated], 1, 0.1))

    return sorted(found, key=effect, reverse=True)


def _rows(optimum: Optimum, moved: list[int], values: Floats) -> Floats:
    """The other free settings give way to a mixture's sum, or to any other equality."""
    problem, x = optimum.problem, np.tile(optimum.features, (len(values), 1))
    region = problem.limits.region
    x[:, moved] = values
    factors, limits, is_equality = region.system
    share = region.graded * (np.abs(optimum.features) + region.span / 100)
    share[moved] = 0
    for own, limit in list(zip(factors[is_equality], limits[is_equality], strict=True)) * _SWEEPS:
        miss = (limit - x @ own)[:, None]
        give = share * np.where(miss * own > 0, x < region.high, x > region.low)
        step = miss * own * give / np.maximum(give @ own**2, 1e-300)[:, None]
        x = np.where(give > 0, np.clip(x + step, region.low, region.high), x)
    return problem.outlook.expected(x)


def overlay(
    optimum: Optimum, x: NameOrNumber | None = None, y: NameOrNumber | None = None
) -> Overlay:
    problem, names = optimum.problem, optimum.problem.model.schema.feature_names
    region, goals, ranked = problem.limits.region, problem.goals, _movable(optimum)
    pair = [find_position(name, names) for name in (x, y) if name is not None]
    if not ranked or not set(pair) <= set(ranked) or len(set(pair)) < len(pair):
        raise ValueError(f"The axes must be two of the free settings {[names[f] for f in ranked]}.")
    factors, _, is_equality = region.system
    tied = factors[is_equality] * region.span
    for f in ranked:  # Of two parts that are a whole mixture, only one can move.
        rest = [k for k in ranked if k not in (*pair, f)]
        can_balance = not tied.size or np.linalg.matrix_rank(
            np.c_[tied[:, rest], 0 * tied[:, 0]]
        ) == np.linalg.matrix_rank(tied[:, ranked])
        if len(pair) < 2 and f not in pair and (can_balance or not pair):
            pair.append(f)
    axes = [pd.Series(_axis(region, f, _POINTS), name=names[f]) for f in pair]
    axes += [pd.Series([0.0, 1.0])] * (len(pair) == 1)
    grid = np.stack(np.meshgrid(*axes), axis=-1)
    rows, shape = _rows(optimum, pair, grid.reshape(-1, 2)[:, : len(pair)]), grid.shape[:2]
    parts = [problem.prospect(part) for part in np.array_split(rows, 1 + len(rows) // _CHUNK)]
    values, chance = np.vstack([p.values for p in parts]), np.concatenate([p.chance for p in parts])
    is_range = goals.is_limited & (goals.low < goals.high)
    room = (np.minimum(values - goals.low, goals.high - values) / goals.spread)[:, is_range]
    if problem.confidence is not None:
        room = np.c_[room, chance - problem.confidence]
    return Overlay(
        axes[0],
        axes[1],
        (optimum.features[pair[0]], optimum.features[pair[1]] if pair[1:] else 0.5),
        {goals.names[k]: values[:, k].reshape(shape) for k in goals.stated},
        {
            goals.names[k]: sorted({v for v in (goals.low[k], goals.high[k]) if np.isfinite(v)})
            for k in goals.stated
        },
        room.min(axis=1).reshape(shape) if room.size else None,
        (problem.outside(rows) | ~region.allows(rows)).reshape(shape),
        problem.confidence,
    )
