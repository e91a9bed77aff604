"""From a model's schema and what the user states to the settings that can be made."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Floats
from manyfit.data.names import find_position, matches
from manyfit.model.model import Model
from manyfit.options import check_float
from manyfit.study.planning.feasibility import feasible_point
from manyfit.study.planning.linear import Parser
from manyfit.study.planning.region import Region, Rule, multiples
from manyfit.words import listing

_DIGITS = 4  # of an input's range, to which its settings are given
_MOST_LISTED, _MOST_CONSTRAINTS = 1000, 200


def span(value: Any, what: str, others: str = "") -> tuple[float, float]:
    """A number, or (low, high) with None for an open end."""
    try:
        low, high = (value, value) if np.ndim(value) == 0 and value is not None else value
        ends = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except TypeError, ValueError:
        ends = np.nan, np.nan
    if not ends[0] <= ends[1] or np.inf in (ends[0], -ends[1]):
        raise ValueError(f"{what} must be {others}(low, high) with low <= high, not {value!r}.")
    return ends


def as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [] if given is None else [given]


class Limits:
    """The arguments are `optimize`'s. Given `candidates`, only what they state is a limit.

    Attributes
    ----------
    region : Region
    anchor : (0 or 1, features): settings that keep the rules, which random ones might never do
    is_settable : per feature
    parser : Parser
    notes : what the schema imposed unasked, in words
    """

    def __init__(
        self,
        model: Model,
        bounds: Mapping[Any, Any] | None,
        fixed: Mapping[Any, Any] | None,
        steps: Mapping[Any, float] | None,
        allowed: Mapping[Any, Any] | None,
        constraints: Any,
        unsettable: Any,
        candidates: Floats | None = None,
    ) -> None:
        self._schema = schema = model.schema
        self._names, x = schema.feature_names, model.training.x
        self._known = list(dict.fromkeys([*(c.name for c in schema.inputs), *self._names]))
        self._seen = x.min(axis=0), x.max(axis=0)
        x = x if candidates is None else np.vstack([x, candidates])
        self._low, self._high = x.min(axis=0), x.max(axis=0)
        self._stated, self._listed = set[int](), dict[int, Floats]()
        self._steps = {
            self.number(name): check_float(f"The step of {name!r}", step)
            for name, step in self._pairs(steps, "steps")
        }
        for name, values in self._pairs(allowed, "allowed"):
            self._allow(name, as_list(values))
        for name, value in self._pairs(bounds, "bounds"):
            self._bound(name, value, is_fixed=False)
        for name, value in self._pairs(fixed, "fixed"):
            self._bound(name, value, is_fixed=True)
        self.is_settable = np.ones(len(self._names), bool)
        for name in as_list(unsettable):
            self._hold(self.input(name), x)
        self._check_levels_and_lags()
        self.notes, self._whole = list[str](), list[str]()
        step, is_fine = np.transpose(
            [self._grid(i, by_kind=candidates is None) for i in range(len(self._names))]
        )
        self.notes += [f"whole numbers for {listing(self._whole, 12)}"] * bool(self._whole)
        self.parser = Parser(
            self._term,
            self._low,
            self._low + schema.ruler.span_at(self._low, self._high - self._low),
        )
        rules = self._constraints(as_list(constraints))
        rules += self._relations() if candidates is None else []
        flags = list(schema.flags.values())
        self.region = Region(
            self._low, self._high, step, is_fine > 0, self._listed, flags, rules, schema.ruler
        )
        about = [self._about(i) for i in range(len(step))]
        point = feasible_point(self.region, about) if rules else None
        self.anchor = np.reshape([] if point is None else point, (-1, len(step)))

    @property
    def settable(self) -> list[str]:
        """The inputs, by name."""
        names = (column.name for column in self._schema.inputs)
        return [name for name in names if self.is_settable[self._schema.positions(name)[0]]]

    def input(self, name: Any) -> str:
        return (
            self._known[find_position(name, self._known)]
            if isinstance(name, str)
            else (self._names[find_position(name, self._names)])
        )

    def number(self, name: Any) -> int:
        """The position of an input that must be a number."""
        if (name := self.input(name)) in self._schema.levels:
            level = self._schema.levels[name][0]
            raise ValueError(f"{name!r} is text. In a sum, `{name}={level}` is 1 for that level.")
        return self._names.index(name)

    def _pairs(self, given: Any, option: str) -> list[tuple[str, Any]]:
        if given is not None and not hasattr(given, "items"):
            raise ValueError(f"{option} must be a dict by input, not {given!r}.")
        return [] if given is None else [(self.input(k), value) for k, value in given.items()]

    def _term(self, name: str) -> int:
        outputs = self._schema.output_names
        if (found := matches(name, [*self._known, *outputs])) and set(found) <= set(outputs):
            raise ValueError(f"{found[0]!r} is an output. Give it a goal of its own.")
        if not self.is_settable[i := self.number(name)]:
            raise ValueError(f"{name!r} cannot be set.")
        return i

    def _allow(self, name: str, values: list[Any]) -> None:
        if not 0 < len(values) <= _MOST_LISTED:
            raise ValueError(f"{name!r} needs 1 to {_MOST_LISTED} allowed values.")
        self._stated.update(own := self._schema.positions(name))
        if own[0] in self._steps:
            raise ValueError(f"{name!r} takes `steps=` or `allowed=` values, but not both.")
        if levels := self._schema.levels.get(name):
            self._high[own] *= np.isin(levels, [self._schema.level(name, v) for v in values])
            return
        numbers = np.unique(pd.to_numeric(pd.Series(values), errors="coerce").astype(float))
        if not np.isfinite(numbers).all():
            raise ValueError(f"The allowed values of {name!r} must be numbers, not {values!r}.")
        self._listed[own[0]], self._low[own], self._high[own] = numbers, numbers[0], numbers[-1]

    def _bound(self, name: str, value: Any, is_fixed: bool) -> None:
        if name in self._schema.levels:
            return self._allow(name, as_list(value))
        i, ends = (
            self.number(name),
            np.array(span(value, f"The value for {name!r}", "a number or ")),
        )
        is_flag = bool(self._schema.features[i].levels)
        low, high = np.where(np.isfinite(ends), ends, [self._low[i], self._high[i]])
        if is_flag:
            low, high = max(np.ceil(low), 0), min(np.floor(high), 1)
        if low > high:
            raise ValueError(
                f"The bound {value!r} on {name!r} excludes its whole range, {self._low[i]:g} to "
                f"{self._high[i]:g}. Give both ends."
            )
        if is_fixed and i in self._stated and (low < self._low[i] or high > self._high[i]):
            raise ValueError(f"These contradict each other: {name} = {value}; {self._about(i)}.")
        self._low[i], self._high[i] = low, high
        self._stated.add(i)

    def _hold(self, name: str, x: Floats) -> None:
        """An input that cannot be set gets a stand-in here, which the outlook replaces."""
        own = self._schema.positions(name)
        if self._stated.intersection(own) or own[0] in self._steps:
            raise ValueError(f"{name!r} cannot be set, so it takes no value, bounds or steps.")
        for relation in self._schema.relations:
            if name in relation.names:
                raise ValueError(
                    f"{name!r} follows from the other inputs: {relation}. Fix it, or state its "
                    "scatter."
                )
        usual = x[:, own].mean(axis=0)
        usual = np.arange(len(own)) == usual.argmax() if name in self._schema.levels else usual
        self._low[own], self._high[own], self.is_settable[own] = usual, usual, False

    def _check_levels_and_lags(self) -> None:
        for name, own in self._schema.flags.items():
            if self._low[own].any():
                self._high[own] *= self._low[own]
            if self._low[own].sum() > 1 or not self._high[own].any():
                raise ValueError(f"No level of {name!r} is allowed.")
            if self._high[own].sum() == 1:
                self._low[own] = self._high[own]
        for i, column in enumerate(self._schema.features):
            if column.lag and i not in self._stated:
                raise ValueError(
                    f"This model has lags: it follows a process in time. Past values such as "
                    f"{column.name!r} are no settings, so each must be fixed."
                )

    def _grid(self, i: int, by_kind: bool) -> tuple[float, bool]:
        """The step, and whether it is a fine one. It draws the ends in to values that exist."""
        column, low, high = self._schema.features[i], self._low[i], self._high[i]
        if column.levels or (low == high and i not in self._listed):
            return 0, False
        seen, step = np.array([self._seen[0][i], self._seen[1][i]]), self._steps.get(i)
        if by_kind and step is None and i not in self._listed:
            # Counts are never negative, and a design's codes of -1, 0 and 1 are no counts.
            if column.kind == "two-valued" and seen[0] <= low and high <= seen[1]:
                self._listed[i] = seen
                self.notes.append(f"{column.name} is {seen[0]:g} or {seen[1]:g}")
            elif column.kind != "real" and np.ptp(seen) and seen[0] >= 0 and not (seen % 1).any():
                step = 1
                self._whole.append(column.name)
        if i in self._listed:
            values = self._listed[i]
            values = self._listed[i] = values[(low <= values) & (values <= high)]
        elif step:
            ends = np.array([np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9)])
            values = multiples(ends, step) + 0.0 if ends[0] <= ends[1] else ends[:0]
        else:
            # Of an input that spans decades, the lowest needs its digits too.
            scale = self._schema.ruler.span_at(self._low, self._high - self._low)[i]
            return 10 ** (np.floor(np.log10(scale)) + 1 - _DIGITS), True
        if not len(values):
            raise ValueError(
                f"No value of {column.name!r} from {low:g} to {high:g} can be set. Widen its "
                "bounds, or give it other `steps=` or `allowed=` values."
            )
        self._low[i], self._high[i] = values[0], values[-1]
        self._steps[i] = step = 0 if i in self._listed else step or 0
        return step, False

    def _constraints(self, texts: list[str]) -> list[Rule]:
        if len(texts) > _MOST_CONSTRAINTS:
            raise ValueError(f"There can be at most {_MOST_CONSTRAINTS} constraints.")
        return [
            Rule(row[:-1], -row[-1], is_equality, text)
            for text in texts
            for row, is_equality in self.parser.comparison(text)
        ]

    def _relations(self) -> list[Rule]:
        """One whose inputs are all fixed is the user's affair, and the domain will judge it."""
        factors, totals, _ = self._schema.relation_matrix
        is_free = factors[:, self._high > self._low].any(axis=1)
        self.notes[:0] = words = [str(self._schema.relations[k]) for k in np.flatnonzero(is_free)]
        return [
            Rule(row, total, True, f"{text} as in the data")
            for row, total, text in zip(factors[is_free], totals[is_free], words, strict=True)
        ]

    def _about(self, i: int) -> str:
        column, low, high = self._schema.features[i], self._low[i], self._high[i]
        if column.levels:
            own = self._schema.flags[column.source]
            levels = np.array(self._schema.levels[column.source])[self._high[own] > 0]
            return f"{column.source} is one of {listing(levels.tolist())}"
        if low == high:
            return f"{column.name} = {low:g}"
        if i in self._listed:
            return f"{column.name} is one of {listing([f'{v:g}' for v in self._listed[i]])}"
        steps = f", in steps of {self._steps[i]:g}" if self._steps.get(i) else ""
        source = "" if i in self._stated else " as in the data"
        return f"{column.name} is {low:g} to {high:g}{source}{steps}"
