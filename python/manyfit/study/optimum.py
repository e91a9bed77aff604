"""The settings that best meet the goals, sought where there are data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution

from manyfit.arrays import Bools, Floats
from manyfit.data.names import position
from manyfit.data.streams import RandomState, resolve_seed, sample_rows
from manyfit.model.model import Model, as_model
from manyfit.options import check_float
from manyfit.study.goals import Goals, span
from manyfit.study.hazards import Hazards

# A search ends at the edge of whatever it is allowed, so it gets less than `outside_data` allows.
_REACH = 0.6
_NEAREST, _PROBES, _STEPS = 5, 256, 101


@dataclass(frozen=True, eq=False)
class Optimum:
    settings: pd.Series
    predicted: pd.DataFrame  # per output: prediction, low, high, and whether its goal is met
    window: pd.DataFrame  # per input: low and high, between which all may move at once
    nearest: pd.DataFrame  # real rows, by their ids
    outside_data: bool
    warnings: list[str]  # reasons not to act on these settings
    loss: float  # lower is better; comparable between calls with the same model and goals


def optimize(
    model: Any,
    goals: Any = "max",
    *,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, float] | None = None,
    weights: Mapping[Any, float] | None = None,
    stay_in_data: bool = True,
    coverage: float = 0.9,
    tolerance: float = 0.25,
    random_state: RandomState = 0,
) -> Optimum:
    """Choose the inputs.

    Parameters
    ----------
    goals : "max", "min", a number, (low, high), or a dict of these by output
        Targets and ranges come first; "max" and "min" use the freedom that is left.
    bounds : dict of input to (low, high), optional
        By default, and for an end that is None, the training range.
    fixed : dict of input to value, optional
    weights : dict of output to number, optional
        Outputs trade off in standard deviations of their training values, times these.
    stay_in_data : bool
        Accept only settings close to training rows. A model's best corner is often an empty one.
    coverage : float
        Of the prediction's interval.
    tolerance : float
        The window holds settings that are worse by at most this share of the interval's half-width.
    """
    model = as_model(model)
    data, names = model.training, model.schema.feature_names
    wanted = Goals.parse(goals, weights, model.schema.output_names, data.y)
    coverage, tolerance = (
        check_float("coverage", coverage, True, below=1),
        check_float("tolerance", tolerance),
    )
    boxes = _boxes(model, bounds or {}, fixed or {})
    rng, domain = np.random.default_rng(resolve_seed(random_state)), model.domain

    hazards = Hazards(model, wanted.shortfall)

    def search(wary: bool) -> tuple[Floats, tuple[Floats, Floats]]:
        def loss(x: Floats) -> Floats:
            own = wanted.loss(model.mean(x))
            own = own + 1e9 * hazards.near(x) if wary else own
            if not stay_in_data:
                return own
            excess = domain.remoteness(x) - _REACH
            return np.where(excess > 0, 1e12 * (1 + excess), own)

        found = np.array([_search(loss, np.clip(data.x, *box), *box, rng) for box in boxes])
        return found[loss(found).argmin()], boxes[loss(found).argmin()]

    best, (low, high) = search(wary=False)
    if was_moved := hazards.near(best[None])[0]:
        best, (low, high) = search(wary=True)
    outside = bool(domain.outside(best[None])[0])
    if outside and stay_in_data:
        raise ValueError(
            "There are no data near any settings with those bounds and fixed values. Loosen them, "
            "or allow extrapolation (`stay_in_data=False`)."
        )
    predicted, (lowest, highest) = model.mean(best[None]), model.interval(best[None], coverage)
    slack = np.fmax(tolerance * (highest - lowest)[0] / 2, 1e-6 * wanted.unit)

    def nearly_as_good(x: Floats) -> Bools:
        worse = wanted.shortfall(model.mean(x)) - wanted.shortfall(predicted)
        good = (worse <= slack).all(axis=1) & ~hazards.near(x)
        return np.asarray(good & ~domain.outside(x) if stay_in_data else good)

    columns = {"prediction": predicted[0], "low": lowest[0], "high": highest[0]}
    met = wanted.miss(predicted)[0] <= np.maximum(slack, 1e-3 * wanted.unit)
    warnings = [f"{t}: {v}" for t, v in model.verdicts.items() if not v.startswith("Useful")]
    if was_moved:
        how = "could not be kept" if hazards.near(best[None])[0] else "were kept"
        warnings.append(
            f"The settings {how} away from values that the model does not explain: {hazards.words}."
        )
    warnings += ["There are no data near these settings."] * outside
    warnings += [
        f"The goal for {model.schema.output_names[o]} is out of reach."
        for o in np.flatnonzero(~met)
    ]
    rows = domain.nearest(best, _NEAREST)
    nearest = pd.DataFrame(
        np.c_[data.x[rows], data.y[rows]],
        pd.Index(data.ids_of(rows), name="row"),
        [*names, *model.schema.output_names],
    )
    return Optimum(
        pd.Series(best, names),
        pd.DataFrame(columns | {"goal_met": met}, model.schema.output_names),
        pd.DataFrame(_window(nearly_as_good, best, low, high, rng).T, names, ["low", "high"]),
        nearest,
        outside,
        warnings,
        float(wanted.loss(predicted)[0]),
    )


def _boxes(
    model: Model, bounds: Mapping[Any, Any], fixed: Mapping[Any, Any]
) -> list[tuple[Floats, Floats]]:
    """The space to search: one box for each combination of levels that the data have."""
    x, features, names = model.training.x, model.schema.features, model.schema.feature_names
    given = model.schema.as_features(fixed)
    if past := [column.name for i, column in enumerate(features) if column.lag and i not in given]:
        raise ValueError(
            f"This model has lags: it follows a process in time. Past values such as {past[0]!r} "
            "are no settings, so each must be fixed."
        )
    flags = [i for i, column in enumerate(features) if column.levels]
    low, high = _box(x, names, bounds, given)
    allowed = ((low <= x) & (x <= high))[:, flags].all(axis=1)
    if not allowed.any():
        raise ValueError("No training row has that combination of levels.")
    combinations = np.unique(x[allowed][:, flags], axis=0) if flags else [()]
    return [_box(x, names, bounds, given | dict(zip(flags, c, strict=True))) for c in combinations]


def _box(
    x: Floats, names: list[str], bounds: Mapping[Any, Any], fixed: Mapping[Any, float]
) -> tuple[Floats, Floats]:
    box = np.column_stack([x.min(axis=0), x.max(axis=0)])
    for column, value in [*bounds.items(), *fixed.items()]:
        i = position(column, names)
        ends = np.array(span(value, f"The value for {names[i]!r}", "a number or "))
        box[i] = np.where(np.isfinite(ends), ends, box[i])
        if box[i, 0] > box[i, 1]:
            raise ValueError(f"The bound {value!r} on {names[i]!r} excludes its whole range.")
    return box[:, 0], box[:, 1]


def _search(
    loss: Callable[[Floats], Floats], rows: Floats, low: Floats, high: Floats, rng: Any
) -> Floats:
    """Differential evolution, from the best real rows and as many drawn at random."""
    free = high > low
    if not free.any():
        return low

    def whole(parts: Floats) -> Floats:
        x = np.tile(low, (len(parts), 1))
        x[:, free] = parts
        return x

    size = int(np.clip(10 * free.sum(), 30, 100))
    rows = rows[sample_rows(len(rows), 2000)]
    drawn = rng.uniform(low, high, (size, len(low)))
    near = rows[rng.integers(len(rows), size=size)] * 0.95 + drawn * 0.05
    first = np.vstack([rows[np.argsort(loss(rows))[: size // 2]], near, drawn[: size // 2]])
    found = differential_evolution(
        lambda columns: loss(whole(columns.T)),
        np.column_stack([low, high])[free],
        init=first[:, free],
        strategy="randtobest1bin",
        maxiter=300,
        tol=0,
        atol=1e-6,
        vectorized=True,
        updating="deferred",
        polish=False,  # The edge of the data is a cliff, which gradients cannot see.
        rng=rng,
    )
    return np.asarray(whole(found.x[None])[0])


def _window(
    good: Callable[[Floats], Bools], best: Floats, low: Floats, high: Floats, rng: Any
) -> Floats:
    """(2, inputs). Each input goes as far as it can alone; then the box shrinks until it holds."""
    reach, steps = np.array([low - best, high - best]), np.linspace(0, 1, _STEPS)
    for side, i in zip(*np.nonzero(reach), strict=True):
        line = np.tile(best, (_STEPS, 1))
        line[:, i] += steps * reach[side, i]
        reach[side, i] *= steps[max(0, np.cumprod(good(line)).sum() - 1)]
    shares = rng.random((_PROBES, len(best)))
    probes = reach[0] + np.vstack([shares, shares.round()]) * (reach[1] - reach[0])
    scale = next((s for s in 0.85 ** np.arange(30) if good(best + s * probes).all()), 0)
    return np.asarray(best + scale * reach)
