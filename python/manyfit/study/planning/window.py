"""How far all inputs may move from their settings at once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from manyfit.arrays import Floats
from manyfit.study.planning.region import Region, multiples

_SHARES = np.geomspace(1e-3, 1, 16)  # of the way to an end
_PROBES, _HALVINGS, _WORST_ROUNDS = 96, 7, 2

Faults = Callable[[Floats], Floats]


def window(faults: Faults, best: Floats, region: Region, rng: np.random.Generator) -> Floats:
    """(2, features): a box around `best` in which no column of `faults` is above 0.

    Each input goes as far as it can alone, and then the box shrinks until it holds. Equalities
    hold no volume, so within the box they are taken as kept. The other rules hold throughout.
    """
    held = {i: best[[i]] for i in region.listed}
    equalities = [rule for rule in region.rules if rule.is_equality]
    is_inequality = ~region.system[2]

    def within(low: Floats, high: Floats) -> Region:
        return replace(region, low=low, high=high, listed=held, rules=equalities)

    def judged(x: Floats, box: Region) -> Floats:
        found = np.hstack([faults(x), region.breach(x)[:, is_inequality]])
        return np.where(box.allows(x)[:, None], found, -np.inf)

    def scaled(reach: Floats) -> Floats:
        step = np.where(region.graded, region.step, 1)
        ends = np.array(
            [np.ceil((best + reach[0]) / step - 1e-9), np.floor((best + reach[1]) / step + 1e-9)]
        )
        ends = np.clip(
            np.where(region.graded, multiples(ends, step), best), region.low, region.high
        )
        return np.array([np.minimum(ends[0], best), np.maximum(ends[1], best)])

    free = np.flatnonzero(region.graded)
    if not len(free):
        return np.array([best, best])
    whole = within(*scaled(np.array([region.low, region.high]) - best))
    aims = np.where(
        np.eye(len(best), dtype=bool)[free], np.array([[whole.low], [whole.high]]), best
    )
    lines = region.ruler.between(best, aims[:, :, None], _SHARES[:, None])
    lines = whole.make(lines.reshape(-1, len(best)))
    is_good = (judged(lines, whole) <= 0).all(axis=1) & whole.allows(lines)
    shape = 2, len(free), len(_SHARES)
    gone = (lines - best).reshape(*shape, -1)[:, np.arange(len(free)), :, free].swapaxes(0, 1)
    gone *= is_good.reshape(shape).cumprod(axis=2)
    reach = np.zeros((2, len(best)))
    reach[:, free] = gone[0].min(axis=1, initial=0), gone[1].max(axis=1, initial=0)
    shares = rng.random((_PROBES, len(best)))
    shares[_PROBES // 3 :] = shares[_PROBES // 3 :].round()

    def holds(ends: Floats) -> bool:
        box = within(*ends)
        probes = box.make(ends[0] + shares * box.span)
        if ((found := judged(probes, box)) > 0).any():
            return False
        # Of many corners, the worst is too rare to draw. Each fault's slopes point to it.
        made = box.allows(probes)
        terms = np.column_stack([(probes - ends[0])[:, free] / region.span[free], np.ones(_PROBES)])
        slopes = np.linalg.lstsq(terms[made], np.clip(found[made], -1e6, 0), rcond=1e-9)[0][:-1]
        worst = np.tile(best, (slopes.shape[1], 1))
        worst[:, free] = np.where(slopes.T > 0, ends[1, free], ends[0, free])
        for _ in range(_WORST_ROUNDS):
            turned = np.repeat(worst[:, None], len(free) + 1, axis=1)
            turned[:, 1 + np.arange(len(free)), free] = (ends.sum(axis=0) - worst)[:, free]
            found = judged(box.make(turned.reshape(-1, len(best))), box).reshape(
                *turned.shape[:2], -1
            )
            if (found > 0).any():
                return False
            own = np.arange(len(worst))
            worst = turned[own, found[own, :, own].argmax(axis=1)]
        return True

    if holds(ends := scaled(reach)):
        return ends
    good, bad = np.log(1e-3), 0.0
    ends = np.array([best, best])
    for _ in range(_HALVINGS):
        middle = (good + bad) / 2
        if holds(tried := scaled(np.exp(middle) * reach)):
            good, ends = middle, tried
        else:
            bad = middle
    return ends
