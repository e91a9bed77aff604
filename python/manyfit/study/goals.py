"""What is wanted of each output, as one loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyfit.arrays import Floats
from manyfit.data.names import position

_PRIORITY = 100.0  # of a target or range over "max" and "min"


@dataclass(frozen=True, eq=False)
class Goals:
    """Per output. An output with no goal has direction 0 and no limits."""

    direction: Floats  # 1 to minimise, -1 to maximise
    low: Floats
    high: Floats
    unit: Floats  # the standard deviation of the training targets, over the output's weight

    @classmethod
    def parse(
        cls, goals: Any, weights: Mapping[Any, float] | None, names: list[str], y: Floats
    ) -> "Goals":
        if not isinstance(goals, Mapping):
            if len(names) > 1:
                raise ValueError(
                    f"With several outputs, goals must be a dict with keys in {names}."
                )
            goals = {0: goals}
        if not goals:
            raise ValueError("goals is empty.")
        direction, limits = np.zeros(len(names)), np.tile([-np.inf, np.inf], (len(names), 1))
        for output, goal in goals.items():
            o = position(output, names, "output")
            if isinstance(goal, str) and goal in ("max", "min"):
                direction[o] = 1 if goal == "min" else -1
            else:
                limits[o] = span(goal, f"The goal for {names[o]!r}", "'max', 'min', a number or ")
        spread = np.nanstd(y, axis=0)
        unit = np.where(spread > 0, spread, 1)
        for output, weight in (weights or {}).items():
            if not 0 < weight < np.inf:
                raise ValueError(f"The weight of {output!r} must be above 0, not {weight!r}.")
            unit[position(output, names, "output")] /= weight
        return cls(direction, limits[:, 0], limits[:, 1], unit)

    def miss(self, predicted: Floats) -> Floats:
        """The distance from each target or range, in target units."""
        return np.maximum(np.maximum(self.low - predicted, predicted - self.high), 0)

    def shortfall(self, predicted: Floats) -> Floats:
        """(rows, outputs) in target units; lower is better."""
        return self.miss(predicted) + self.direction * predicted

    def loss(self, predicted: Floats) -> Floats:
        misses = np.linalg.norm(self.miss(predicted) / self.unit, axis=1)
        return np.asarray(_PRIORITY * misses + predicted @ (self.direction / self.unit))


def span(value: Any, what: str, others: str = "") -> tuple[float, float]:
    """A number, or (low, high) with None for an open end."""
    try:
        low, high = (value, value) if np.ndim(value) == 0 and value is not None else value
        ends = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        ends = np.nan, np.nan
    if not ends[0] <= ends[1] or np.inf in (ends[0], -ends[1]):
        raise ValueError(f"{what} must be {others}(low, high) with low <= high, not {value!r}.")
    return ends
