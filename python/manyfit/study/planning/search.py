"""The search for the best settings in a region, under demands of falling priority."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import differential_evolution, minimize

from manyfit.arrays import Bools, Floats
from manyfit.study.planning.region import Region

# For rows of settings, (rows, any) arrays. All but the last are demands, which hold where they are
# at most 0, the most important first. The last is one column to minimise.
Judge = Callable[[Floats], list[Floats]]

_TIER, _LOWER_TIERS = 1e3, 1e-3
_OVERHANG = 0.15  # of each range. What lands there is cut off, so the ends are easy to reach.
_DIFFERENCE, _CLEARANCE = 1e-5, 1e-3


class Effort(NamedTuple):
    generations: int
    rounds: int  # of climbing and trying the neighbours
    steps: int  # of one climb
    tolerance: float
    roundings: int


THOROUGH, BRIEF = Effort(40, 6, 25, 1e-5, 48), Effort(2, 1, 8, 1e-3, 12)


def ranked(tiers: list[Floats]) -> Floats:
    """As one number per row; lower is better. Where a demand cannot be met, the later ones still
    count a little."""
    loss = np.arcsinh(tiers[-1][:, 0])
    for rank, tier in enumerate(tiers[-2::-1], 1):
        if (excess := np.maximum(tier, 0).sum(axis=1)).any():
            failed = rank * _TIER + np.arcsinh(excess) + _LOWER_TIERS * np.arcsinh(loss)
            loss = np.where(excess > 0, failed, loss)
    return np.asarray(np.nan_to_num(loss, nan=len(tiers) * _TIER))


class Search:
    """Differential evolution finds the right hill, and gradients climb it."""

    def __init__(
        self, region: Region, judge: Judge, rng: np.random.Generator, effort: Effort = THOROUGH
    ) -> None:
        self._region, self._judge, self._rng, self._effort = region, judge, rng, effort

    def loss(self, x: Floats) -> Floats:
        return ranked([self._region.breach(x), *self._judge(x)])

    def best_of(self, x: Floats) -> Floats:
        return np.asarray(x[self.loss(x).argmin()])

    def explore(self, starts: Floats) -> Floats:
        """From the best of these made rows, and some drawn at random."""
        region, free = self._region, self._region.span > 0
        size = int(np.clip(10 * free.sum(), 30, 60))
        starts = starts[np.argsort(self.loss(starts), kind="stable")[: 2 * size // 3]]
        if not free.any():
            return np.asarray(starts[0])

        def made(columns: Floats) -> Floats:
            shares = np.zeros((columns.shape[1], len(free)))
            shares[:, free] = columns.T
            return region.make(region.ruler.between(region.low, region.high, shares))

        first = np.vstack([starts, region.draw(size - len(starts), self._rng)])
        low, high = region.ruler.even(np.array([region.low, region.high]))
        first = (region.ruler.even(first) - low)[:, free] / (high - low)[free]
        # Differences of 0 or 1 would leave a choice with no say in between.
        first += (
            self._rng.uniform(-_OVERHANG, _OVERHANG, first.shape)
            * np.isin(first, (0, 1))
            * (~region.graded[free])
        )
        found = differential_evolution(
            lambda columns: self.loss(made(columns)),
            [(-_OVERHANG, 1 + _OVERHANG)] * first.shape[1],
            init=first,
            strategy="currenttobest1bin",
            recombination=0.9,
            maxiter=self._effort.generations,
            tol=0,
            atol=1e-3,
            vectorized=True,
            updating="deferred",
            polish=False,
            rng=self._rng,
        )
        return self.best_of(np.vstack([made(found.x[:, None]), starts[:1]]))

    def polish(self, x: Floats) -> Floats:
        region, least = self._region, self.loss(x[None])[0]
        for _ in range(self._effort.rounds):
            x = self._climbed(x, region.graded)
            if (region.graded & ~region.is_fine).any():
                x = self._climbed(x, region.is_fine)
            options = np.vstack([x, region.neighbours(x)])
            losses = self.loss(options)
            gain, x, least = least - losses.min(), options[losses.argmin()], losses.min()
            if gain < 1e-3:
                break
        return x

    def _climbed(self, x: Floats, moving: Bools) -> Floats:
        """As if the moving inputs had no steps; then the best of many ways to round them."""
        if not moving.any():
            return x
        end = self._relaxed(x, moving)
        noise = (
            self._rng.uniform(-1, 1, (self._effort.roundings, len(x))) * self._region.step * moving
        )
        back = np.r_[0, np.geomspace(1e-3, 0.7, 11)][:, None] * (x - end)
        return self.best_of(np.vstack([x, self._region.make(end + np.vstack([back, noise]))]))

    def _relaxed(self, x: Floats, moving: Bools) -> Floats:
        """SLSQP on the first tier that fails, or else the last, with the earlier ones kept."""
        region, tiers = self._region, self._judge(x[None])
        aim = next((k for k, tier in enumerate(tiers[:-1]) if (tier > 0).any()), len(tiers) - 1)
        unit = region.ruler.span_at(x, region.span)
        ways, start = np.diag(unit)[moving], (x - region.low)[moving] / unit[moving]

        @lru_cache(2)
        def measured(key: bytes) -> tuple[Floats, Floats]:
            """The objective and the demands, and their slopes, from one batch of rows."""
            at = x + (np.frombuffer(key) - start) @ ways
            tiers = self._judge(np.vstack([at, at + _DIFFERENCE * ways]))
            own = tiers[aim]
            if aim < len(tiers) - 1:  # past 0, so that rounding leaves it met
                own = np.maximum(own + 10 * _CLEARANCE, 0).sum(axis=1, keepdims=True)
            values = np.nan_to_num(np.hstack([own, *tiers[:aim]]), posinf=1e6, neginf=-1e6)
            return values[0], (values[1:] - values[0]).T / _DIFFERENCE

        factors, limits, is_equality = region.system
        slopes, room = factors @ ways.T, limits - factors @ x
        # A demand that is met with less to spare need only stay so.
        spare = np.clip(-measured(start.tobytes())[0][1:], 0, _CLEARANCE / 4)
        if is_equality.any():  # SLSQP needs them independent.
            _, sizes, right = np.linalg.svd(slopes[is_equality], full_matrices=False)
            kept = right[sizes > 1e-9]
        else:
            kept = np.zeros((0, len(start)))
        found = minimize(
            lambda u: measured(u.tobytes())[0][0],
            start,
            jac=lambda u: measured(u.tobytes())[1][0].copy(),
            method="SLSQP",
            bounds=[(0, end) for end in region.span[moving] / unit[moving]],
            constraints=[
                {
                    "type": "ineq",
                    "fun": lambda u: np.r_[
                        -measured(u.tobytes())[0][1:] - spare,
                        (room - slopes @ (u - start))[~is_equality],
                    ],
                    "jac": lambda u: (
                        -np.vstack([measured(u.tobytes())[1][1:], slopes[~is_equality]])
                    ),
                },
                {"type": "eq", "fun": lambda u: kept @ (u - start), "jac": lambda _: kept},
            ],
            options={"maxiter": self._effort.steps, "ftol": self._effort.tolerance},
        )
        return np.asarray(x + (np.nan_to_num(found.x - start)) @ ways)
