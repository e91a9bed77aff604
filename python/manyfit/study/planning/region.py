"""The settings that can be made: ranges, steps, listed values, levels and linear rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.ruler import Ruler

_TOLERANCE = 1e-10  # of the range of a rule's sum
_MOST_SWEEPS = 30


class Rule(NamedTuple):
    """factors @ x is at most the limit, or equal to it."""

    factors: Floats
    limit: float
    is_equality: bool
    words: str


@dataclass(frozen=True, eq=False)
class Region:
    """Arrays have an entry per feature. A fixed feature has low == high."""

    low: Floats
    high: Floats
    step: Floats  # Values are its multiples. It is 0 for flags, and for listed and fixed values.
    is_fine: Bools  # The step only cuts off idle digits, and gives way to a rule.
    listed: dict[int, Floats]  # sorted
    flags: list[Ints]  # per text input
    rules: list[Rule]
    ruler: Ruler

    @cached_property
    def span(self) -> Floats:
        return self.high - self.low

    @cached_property
    def graded(self) -> Bools:
        """The features that can move by small amounts."""
        return (self.step > 0) & (self.span > 0)

    @property
    def freedom(self) -> int:
        """The directions in which settings can move. A text input is one."""
        texts = [np.count_nonzero(self.span[own]) for own in self.flags]
        numbers = np.count_nonzero(self.span) - sum(texts)
        return int(numbers + np.count_nonzero(texts) - len(self._balances))

    @cached_property
    def system(self) -> tuple[Floats, Floats, Bools]:
        """The rules' factors and limits, in units of each sum's range, and which are equalities."""
        factors = np.reshape([rule.factors for rule in self.rules], (-1, len(self.low)))
        limits = np.array([rule.limit for rule in self.rules])
        # The second term keeps the tolerance above rounding.
        size = np.abs(factors) @ (self.span + 1e-4 * np.abs(self.high)) + 1e-300
        is_equality = np.array([rule.is_equality for rule in self.rules], bool)
        return factors / size[:, None], limits / size, is_equality

    def breach(self, x: Floats) -> Floats:
        """(rows, rules): positive where a rule is broken."""
        factors, limits, is_equality = self.system
        excess = x @ factors.T - limits
        return np.where(is_equality, np.abs(excess), excess) - self._leeway(x)

    def allows(self, x: Floats) -> Bools:
        """For rows that were made."""
        return np.asarray((self.breach(x) <= 0).all(axis=1))

    def make(self, x: Floats) -> Floats:
        """Nearby settings that can be made. They nearly always keep the rules too.

        Of a text input's flags, which may hold any numbers, the largest wins.
        """
        made = self._snapped(x)
        for own in self.flags:
            keys = np.where(self.high[own] > 0, x[:, own], -np.inf)
            made[:, own] = keys.argmax(axis=1)[:, None] == np.arange(len(own))
        if self.rules and (wrong := ~self.allows(made)).any():
            made[wrong] = self._balanced(self._snapped(self._projected(made[wrong])))
        return made

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        ends = self.low - self.step / 2, self.high + self.step / 2
        x = self.ruler.between(*ends, rng.random((count, len(self.low))))
        for i, values in self.listed.items():
            x[:, i] = rng.choice(values, count)
        return self.make(x)

    def neighbours(self, x: Floats) -> Floats:
        """Of one row: each other level or listed value, and one step either way, alone or traded
        against another input's."""
        unit, moves = np.eye(len(x)), [np.zeros((0, len(x)))]
        for i, values in self.listed.items():
            moves.append(np.outer(values - x[i], unit[i]))
        for own in self.flags:
            moves.append(unit[own] - x[own] @ unit[own])
        steps = (unit * self.step)[self.graded & ~self.is_fine]
        steps = np.vstack([steps, -steps])
        first, second = np.triu_indices(min(len(steps), 24), 1)
        return self.make(x + np.vstack([*moves, steps, steps[first] + steps[second]]))

    def _leeway(self, x: Floats) -> Floats | float:
        if not (self.rules and self.ruler.knee.any()):
            return _TOLERANCE
        sizes = self.ruler.span_at(x, self.span) + 1e-4 * np.abs(x)
        return np.asarray(_TOLERANCE * sizes @ np.abs(self.system[0]).T)

    def _snapped(self, x: Floats) -> Floats:
        step = np.where(self.step > 0, self.step, 1)
        x = np.where(self.step > 0, multiples(np.round(x / step), step), x)
        for i, values in self.listed.items():
            x[:, i] = values[np.searchsorted((values[1:] + values[:-1]) / 2, x[:, i])]
        return np.asarray(np.clip(x, self.low, self.high) + 0.0)  # no -0.0

    def _projected(self, x: Floats) -> Floats:
        """Onto each broken rule in turn, moving the inputs that have room to move."""
        reach = np.where(self.graded, self.span**2, 0)
        for _ in range(_MOST_SWEEPS):
            leeway = np.broadcast_to(self._leeway(x), (len(x), len(self.rules))).T
            for factors, limit, is_equality, spare in zip(*self.system, leeway, strict=True):
                excess = x @ factors - limit
                if not is_equality:  # a little inside, so that it still holds after rounding
                    excess = (excess + np.abs(factors) @ self.step / 2) * (excess > spare)
                ways = -np.sign(excess)[:, None] * factors * reach
                ways *= np.where(ways > 0, x < self.high, x > self.low)
                lengths = np.abs(excess) / np.maximum(np.abs(ways @ factors), 1e-30)
                x = np.clip(x + lengths[:, None] * ways, self.low, self.high)
            if (self.breach(x) < 1e4 * leeway.T).all():
                break
        return x

    def _balanced(self, x: Floats) -> Floats:
        """One input for each equality takes up what rounding has left."""
        for i, factors, limit in self._balances:
            exact = x[:, i] + limit - x @ factors
            x[:, i] = exact
            x[:, i] = snapped = self._snapped(x)[:, i]
            if self.is_fine[i]:
                exact = exact.round(9 - round(np.log10(self.step[i])))
                exact = np.clip(exact, self.low[i], self.high[i])
                x[:, i] = np.where(np.abs(exact - snapped) < 2e-9 * self.step[i], snapped, exact)
        return x

    @cached_property
    def _balances(self) -> list[tuple[int, Floats, float]]:
        """The equalities, each solved for the input with the finest effect (Gauss–Jordan)."""
        factors, limits, is_equality = self.system
        rows, pivots = np.column_stack([factors, limits])[is_equality], {}
        movable = self.span > 0
        for own in self.flags:
            movable[own] = False
        for k, row in enumerate(rows):
            reach = np.abs(row[:-1]) * self.span * movable
            if reach.max() > 1e-9:
                steps = np.abs(row[:-1]) * np.where(self.graded, self.step, self.span)
                order = np.where(self.is_fine, -reach, steps - 1e-9 * reach)
                pivots[k] = i = int(np.where(reach > 1e-9, order, np.inf).argmin())
                row = row / row[i]
                rows -= np.outer(rows[:, i], row)
                rows[k] = row
        return [(i, rows[k, :-1], rows[k, -1]) for k, i in pivots.items()]


def multiples(counts: Floats, step: Floats | float) -> Floats:
    """counts * step as it would be typed: 0.3, and not 0.30000000000000004."""
    tens = 10.0 ** np.clip(6 - np.floor(np.log10(step)), 0, 22)
    digits = np.round(step * tens)
    return np.where(np.abs(digits - step * tens) < 1e-6, counts * digits / tens, counts * step)
