"""Whether any settings keep all the rules, and if none do, which rules are to blame."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from manyfit.arrays import Floats
from manyfit.study.planning.region import Region

_MOST_NODES = 20_000


class _Row(NamedTuple):
    factors: dict[int, float]  # by variable
    low: float
    high: float
    words: str  # Rows without any always hold.


def feasible_point(region: Region, about: list[str]) -> Floats | None:
    """Settings that keep the rules, or None if that is too hard to settle. `about` has each
    feature's own limits in words. A contradiction is an error that names a least set of causes."""
    unit = np.where(region.span > 0, region.span, np.maximum(np.abs(region.high), 1e-9))
    rows, whole = _rows(region, unit, about)

    def solve(kept: list[str]) -> tuple[bool, Floats | None]:
        own = [row for row in rows if not row.words or row.words in kept]
        matrix = np.zeros((len(own) + 1, len(whole)))
        for line, row in zip(matrix, own, strict=False):
            line[list(row.factors)] = list(row.factors.values())
        ends = [*(row.low for row in own), 0], [*(row.high for row in own), 0]
        found = milp(
            np.zeros(len(whole)),
            constraints=LinearConstraint(matrix, *ends),
            integrality=whole,
            bounds=Bounds(),
            options={"node_limit": _MOST_NODES},
        )
        return found.status != 2, found.x

    causes = list(dict.fromkeys(row.words for row in rows if row.words))
    is_possible, point = solve(causes)
    if is_possible:
        return None if point is None else region.low + unit * point[: len(unit)]
    for cause in list(causes):  # the deletion filter of Chinneck and Dravnieks (1991)
        if not solve(others := [each for each in causes if each != cause])[0]:
            causes = others
    raise ValueError(f"These contradict each other: {'; '.join(causes[::-1])}.")


def _rows(region: Region, unit: Floats, about: list[str]) -> tuple[list[_Row], list[bool]]:
    """The first variables are the features, from their low ends in this unit. Further ones count
    steps, or pick a listed value. Also which variables are whole numbers."""
    factors, limits, is_equality = region.system
    rows, whole, ruled = [], [False] * len(unit), np.asarray(factors.any(axis=0))
    for own in region.flags:
        ruled[own] = ruled[own].any()
        total = 1 - region.low[own].sum()
        rows.append(_Row({i: unit[i] for i in own}, total, total, ""))
        for i in own:
            whole[i] = bool(ruled[i])
    for i in range(len(unit)):
        words = about[i] * bool(ruled[i])
        rows.append(_Row({i: 1}, 0, region.span[i] / unit[i], words))
        if ruled[i] and i in region.listed:
            picks = range(len(whole), len(whole) + len(region.listed[i]))
            values = dict(zip(picks, (region.listed[i] - region.low[i]) / unit[i], strict=True))
            rows += [_Row({k: 1}, 0, 1, "") for k in picks]
            rows += [_Row(dict.fromkeys(picks, 1), 1, 1, ""), _Row(values | {i: -1}, 0, 0, words)]
            whole += [True] * len(picks)
        elif ruled[i] and region.graded[i] and not region.is_fine[i]:
            rows.append(_Row({len(whole): region.step[i] / unit[i], i: -1}, 0, 0, words))
            whole.append(True)
    for rule, own, limit, equal in zip(region.rules, factors, limits, is_equality, strict=True):
        # The solver's tolerance is absolute, and must be well under that of a strict inequality.
        limit = 1e3 * (limit - own @ region.low)
        scaled = dict(enumerate(1e3 * own * unit))
        rows.append(_Row(scaled, limit if equal else -np.inf, limit, rule.words))
    return rows, whole
