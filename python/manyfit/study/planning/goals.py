"""What is wanted of each output, and of sums of inputs such as a cost."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manyfit.arrays import Bools, Floats
from manyfit.data.names import find_position, matches
from manyfit.data.ruler import Ruler
from manyfit.model.model import Model
from manyfit.study.planning.limits import span
from manyfit.study.planning.linear import Parser


@dataclass(frozen=True, eq=False)
class Goals:
    """Per quantity: the outputs, then the sums. One with no goal has direction 0 and no limits."""

    names: list[str]
    sums: Floats  # (sums, features + 1): the factors and a constant
    direction: Floats  # 1 to minimise, -1 to maximise
    low: Floats
    high: Floats
    centre: Floats  # of the training rows
    spread: Floats  # their standard deviation
    ruler: Ruler
    even_spread: Floats  # on the ruler
    weight: Floats
    stated: list[int]  # the quantities that have goals, in the user's order

    @classmethod
    def parse(
        cls, goals: Any, weights: Mapping[Any, float] | None, model: Model, parser: Parser
    ) -> Goals:
        outputs, rows = model.schema.output_names, model.training
        if goals is None:
            goals = {}
        elif not isinstance(goals, Mapping):
            if len(outputs) > 1:
                raise ValueError(
                    f"With several outputs, goals must be a dict with keys in {outputs}."
                )
            goals = {0: goals}
        names, sums, inputs = list(outputs), [], model.schema.feature_names

        def place(key: Any) -> int:
            found = matches(key, [*names, *inputs]) if isinstance(key, str) else []
            if not isinstance(key, str) or set(found) & set(names):
                return find_position(key, names, "output")
            if not found and not re.search(r"[-+*/`×−]", key):
                return find_position(key, outputs, "output")
            sums.append(parser.sum(f"`{key}`" if found else key))
            names.append(key)
            return len(names) - 1

        places = [place(key) for key in goals]
        direction, limits = np.zeros(len(names)), np.tile([-np.inf, np.inf], (len(names), 1))
        for k, goal in zip(places, goals.values(), strict=True):
            # A list is several goals for one quantity, such as the most, but at least 40.
            is_several = isinstance(goal, list) and any(isinstance(each, str) for each in goal)
            for each in goal if is_several else [goal]:
                if isinstance(each, str) and each in ("max", "min"):
                    if direction[k]:
                        raise ValueError(f"{names[k]!r} can have only one of 'max' and 'min'.")
                    direction[k] = 1 if each == "min" else -1
                elif np.isfinite(limits[k]).any():
                    raise ValueError(f"{names[k]!r} has two targets or ranges.")
                else:
                    what = f"The goal for {names[k]!r}"
                    limits[k] = span(each, what, "'max', 'min', a number or ")
        weight = np.ones(len(names))
        for key, value in ({} if weights is None else weights).items():
            if not isinstance(value, int | float | np.number) or not 0 < value < np.inf:
                raise ValueError(f"The weight of {key!r} must be above 0, not {value!r}.")
            weight[find_position(key, names, "output")] = value
        matrix = np.reshape(sums, (-1, len(inputs) + 1))
        values = _with_sums(rows.y, rows.x, matrix)
        centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        spread = np.where(spread > 1e-12 * np.abs(centre), spread, np.abs(centre) + (centre == 0))
        ruler = Ruler.through(*np.nanquantile(values, [0, 0.5, 1], axis=0))
        return cls(
            names,
            matrix,
            direction,
            limits[:, 0],
            limits[:, 1],
            centre,
            spread,
            ruler,
            np.where(ruler.knee > 0, np.nanstd(ruler.even(values), axis=0), spread),
            weight,
            list(dict.fromkeys(places)),
        )

    @property
    def outputs(self) -> int:
        return len(self.names) - len(self.sums)

    @cached_property
    def is_limited(self) -> Bools:
        return np.asarray(np.isfinite(self.low) | np.isfinite(self.high))

    @cached_property
    def is_specification(self) -> Bools:
        """An output's range, which can have a chance. No measurement hits a single value."""
        is_output = np.arange(len(self.names)) < self.outputs
        return np.asarray(self.is_limited & (self.low < self.high) & is_output)

    @cached_property
    def middle(self) -> Floats:
        """Of each range; infinite for one with an open end."""
        return (
            np.where(self.is_limited, self.low, 0) / 2 + np.where(self.is_limited, self.high, 0) / 2
        )

    @cached_property
    def ideal(self) -> Floats:
        return np.where(self.direction == 0, self.middle, np.copysign(np.inf, -self.direction))

    def values(self, predicted: Floats, x: Floats) -> Floats:
        """(rows, quantities)"""
        return _with_sums(predicted, x, self.sums)

    def standard(self, values: Floats) -> Floats:
        """In standard deviations on the ruler, where a quantity's lowest decades count too."""
        return (self.ruler.even(values) - self.ruler.even(self.centre)) / self.even_spread

    def spread_at(self, values: Floats) -> Floats:
        return np.minimum(self.spread, self.ruler.stretch(values) * self.even_spread)

    def miss(self, values: Floats) -> Floats:
        """The distance from each target or range."""
        return np.maximum(np.maximum(self.low - values, values - self.high), 0)

    def shortfall(self, values: Floats) -> Floats:
        """In each quantity's units; lower is better."""
        return self.miss(values) + self.direction * values

    def in_words(self, k: int | np.integer) -> str:
        low, high, name = self.low[k], self.high[k], self.names[k]
        if np.isinf(low) or np.isinf(high):
            return f"{name} of {high:g} or less" if np.isinf(low) else f"{name} of {low:g} or more"
        return f"{name} of {low:g}" + f" to {high:g}" * int(high > low)


def _with_sums(y: Floats, x: Floats, sums: Floats) -> Floats:
    return np.hstack([y, x @ sums[:, :-1].T + sums[:, -1]])
