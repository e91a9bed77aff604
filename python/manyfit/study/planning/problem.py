"""A request for settings, as the tiers that a search ranks them by."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, ndtri_exp

from manyfit.arrays import Bools, Floats
from manyfit.data.streams import sample_rows
from manyfit.model.domain import Domain
from manyfit.model.model import Model, Once, as_model
from manyfit.options import check_bool, check_float
from manyfit.study.planning.caution import Caution
from manyfit.study.planning.goals import Goals
from manyfit.study.planning.hazards import Hazards
from manyfit.study.planning.limits import Limits
from manyfit.study.planning.outlook import CASES, Outlook
from manyfit.study.planning.results import likely_results
from manyfit.study.planning.search import THOROUGH, Search
from manyfit.study.steps import doubts_in_time
from manyfit.words import listing, percent

_RESERVE = (
    0.1  # of the risk allowed. The settings leave it unused, and so have a window around them.
)
_HOPELESS = 1e-3  # Below this chance, what counts is how near the prediction comes.
_HIT = 1e-3  # standard deviations from a target
_FIRST_CASES, _MOST_STARTS, _DRAWN_STARTS = 16, 1000, 150


class Prospect(NamedTuple):
    """Of rows of settings."""

    values: Floats  # (rows, quantities)
    chances: Floats  # (rows, outputs) of keeping each specification; NaN if that is not known
    chance: Floats  # (rows,) of keeping them all


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    goals: Goals
    limits: Limits
    outlook: Outlook
    hazards: Hazards
    caution: Once[Caution]
    domains: list[Domain]  # of all rows, and of those that measured an output with a goal
    confidence: float | None  # None where predictions alone must meet the specifications
    stay_in_data: bool
    is_wary: bool = True  # of the hazards
    cases: int = CASES
    # In a trade-off: a quantity, and the most for its `standard` value times its direction.
    cap: tuple[int, float] | None = None
    # For rows of settings, (rows, outputs): by how much each output may be better than predicted.
    hope: Callable[[Floats], Floats] | None = None

    @classmethod
    def of(
        cls,
        model: Any,
        goals: Any,
        *,
        bounds: Mapping[Any, Any] | None = None,
        fixed: Mapping[Any, Any] | None = None,
        steps: Mapping[Any, float] | None = None,
        allowed: Mapping[Any, Any] | None = None,
        constraints: Any = (),
        unsettable: Any = (),
        scatter: Mapping[Any, float] | None = None,
        weights: Mapping[Any, float] | None = None,
        confidence: float | None = 0.9,
        stay_in_data: bool = True,
        candidates: Floats | None = None,
    ) -> Problem:
        model = as_model(model)
        if not model.schema.inputs:
            raise ValueError("This model has no inputs to set.")
        if confidence is not None:
            confidence = check_float("confidence", confidence, True, below=1)
        limits = Limits(model, bounds, fixed, steps, allowed, constraints, unsettable, candidates)
        wanted = Goals.parse(goals, weights, model, limits.parser)
        hazards = Hazards(model, lambda y: wanted.shortfall(wanted.values(y, model.training.x)))
        outlook, stay_in_data = (
            Outlook(model, limits, scatter),
            check_bool("stay_in_data", stay_in_data),
        )
        if not (wanted.is_specification.any() and model.has_intervals):
            confidence = None
        specified = np.flatnonzero(wanted.is_specification & model.rests_in_its_rows).tolist()
        caution = Once(partial(Caution, model, specified, limits.region.freedom))
        domains = [
            model.domain,
            *(d for o, d in model.partial_domains.items() if o in wanted.stated),
        ]
        return cls(
            model, wanted, limits, outlook, hazards, caution, domains, confidence, stay_in_data
        )

    @property
    def by_chance(self) -> Bools:
        """The quantities whose limits are judged by their chance. Of the rest, the value counts."""
        return self.goals.is_specification & (self.confidence is not None)

    def prospect(self, x: Floats, with_chances: bool = True) -> Prospect:
        """For rows that are `expected`."""
        goals, count = self.goals, self.goals.outputs
        own, low, high = goals.is_specification[:count], goals.low[:count], goals.high[:count]
        hope = self.hope(x) if self.hope else 0.0
        if with_chances and own.any() and self.model.has_intervals:
            forecast = self.outlook.forecast(x, self.cases)
            mean = forecast.mean.mean(axis=1)
            if self.hope:
                shift = np.clip(goals.middle[:count] - mean, -hope, hope)[:, None]
                each = forecast._replace(mean=forecast.mean + shift).chance(low, high)
            else:
                each = self.caution().chance(x, forecast, low, high)
            chances = np.where(own, each.mean(axis=1), np.nan)
            chance = each[..., own].prod(axis=2).mean(axis=1)
        else:
            mean = self.outlook.mean(x, self.cases)
            chances, chance = np.full(mean.shape, np.nan), np.full(len(x), np.nan)
        mean = mean + np.clip(goals.ideal[:count] - mean, -hope, hope)
        return Prospect(goals.values(mean, x), chances, chance)

    def outside(self, x: Floats) -> Bools:
        return np.asarray(np.any([domain.outside(x) for domain in self.domains], axis=0))

    def safeguards(self, x: Floats) -> list[Floats]:
        """The first tiers, for rows that are `expected`."""
        found = (
            [np.hstack([d.remoteness(x) for d in self.domains]) - 1] if self.stay_in_data else []
        )
        return found + (
            [np.where(self.hazards.near(x), 1.0, -1.0)[:, None]] if self.is_wary else []
        )

    def aspirations(self, x: Floats) -> list[Floats]:
        """The later tiers: sums, then specifications, then targets, and then "max" and "min"."""
        goals = self.goals
        values, _, chance = self.prospect(x, self.confidence is not None)
        scores, is_sum = goals.standard(values), np.arange(len(goals.names)) >= goals.outputs
        low, high = goals.standard(np.array([goals.low, goals.high]))
        past = np.stack([low - scores, scores - high], axis=1)

        def limited(own: Bools) -> list[Floats]:
            ends = (past - _HIT * (goals.low == goals.high)) * goals.weight
            return [ends[:, np.isfinite([low, high]) & own]] if own.any() else []

        misses = np.maximum(past.max(axis=1), 0) * goals.weight
        tiers, sure = limited(goals.is_limited & is_sum), np.zeros(len(x))
        if self.confidence is not None:
            near = np.log(_HOPELESS) - misses[:, self.by_chance].sum(axis=1)
            sure = ndtri_exp(
                np.logaddexp(np.log((1 - _HOPELESS) * np.clip(chance, 1e-300, 1 - 1e-12)), near)
                - 1e-15
            )
            wanted = 1 - (1 - _RESERVE) * (1 - self.confidence)
            tiers.append(ndtri(wanted + _HOPELESS * (1 - wanted)) - sure[:, None])
        tiers += limited(goals.is_limited & ~is_sum & ~self.by_chance)
        if self.cap and self.cap[1] < np.inf:
            k, most = self.cap
            tiers.append((np.sign(goals.direction[k]) * scores[:, [k]] - most) * goals.weight[k])
        if np.count_nonzero(goals.direction) > 1 and self.cap is None:
            scores = (values - goals.centre) / goals.spread  # The user's weights are for these.
        if goals.direction.any():
            return [*tiers, (scores @ (goals.direction * goals.weight))[:, None]]
        return [*tiers, (np.square(misses).sum(axis=1) - sure)[:, None]]

    def judge(self, x: Floats) -> list[Floats]:
        x = self.outlook.expected(x)
        return self.safeguards(x) + self.aspirations(x)

    def doubts(self) -> list[str]:
        """About the model itself, whatever the settings."""
        verdicts = self.model.verdicts.items()
        found = [
            f"{name}: {text}"
            for name, text in verdicts
            if not text.startswith("Useful") or "do not trust" in text
        ]
        found += doubts_in_time(self.model) if not found else []
        if results := likely_results(self.model, self.limits.region.span > 0):
            shares = listing([f"{name} ({percent(share)})" for name, share in results.items()])
            found.append(
                f"The other inputs explain most of {shares}. An input that is measured or "
                "computed should be declared so (`unsettable=`), or be fitted as a target."
            )
        return found

    def starts(self, rng: np.random.Generator, most_rows: int = _MOST_STARTS) -> Floats:
        """Real rows, as near as they can be made, and some at random."""
        region, x = self.limits.region, self.model.training.x
        rows = region.make(np.vstack([self.limits.anchor, x[sample_rows(len(x), most_rows)]]))
        return np.unique(np.vstack([rows, region.draw(_DRAWN_STARTS, rng)]), axis=0)

    def solve(self, rng: np.random.Generator, starts: Floats) -> Floats:
        region = self.limits.region
        # More rows can make more hills.
        generations = int(np.clip(len(self.model.training.x) // 6, THOROUGH.generations, 150))
        effort = THOROUGH._replace(generations=generations)
        rough = Search(region, replace(self, cases=_FIRST_CASES).judge, rng, effort)
        best = rough.polish(rough.explore(starts))
        if self.outlook.varies:
            best = Search(region, self.judge, rng).polish(best)
        return self.checked(best)

    def checked(self, row: Floats) -> Floats:
        """As it is `expected`, if it keeps what must be kept."""
        region = self.limits.region
        if not region.allows(row[None])[0]:
            rules = "; ".join(dict.fromkeys(rule.words for rule in region.rules))
            raise ValueError(f"No settings were found on the inputs' steps that keep: {rules}.")
        x = self.outlook.expected(row[None])
        if self.stay_in_data and self.outside(x)[0]:
            raise ValueError(
                "There are no data near any settings with those bounds, fixed values and "
                "constraints. Loosen them, or allow extrapolation (`stay_in_data=False`)."
            )
        return np.asarray(x[0])
