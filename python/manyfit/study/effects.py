"""What a fitted model does as its inputs move."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats
from manyfit.data.names import NameOrNumber, position
from manyfit.data.streams import sample_rows
from manyfit.model.ensemble import Ensemble
from manyfit.model.model import Model, as_model
from manyfit.options import check_float, check_int

_MOST_ROWS, _MOST_NETWORKS = 500, 200  # a sample of this size settles an importance


def base_condition(model: Model, base: Any = None) -> Floats:
    """The training row nearest the medians, with what `base` names replaced.

    The medians themselves may lie where there are no data.
    """
    x, names = model.training.x, model.schema.feature_names
    even = model.schema.ruler.even(x)
    spread = np.where(np.ptp(x, axis=0) > 0, even.std(axis=0), 1)
    row = x[np.square((even - np.median(even, axis=0)) / spread).sum(axis=1).argmin()].copy()
    if base is not None and not hasattr(base, "items"):
        if np.shape(base) != row.shape:
            raise ValueError(f"Give a value for each of {names}, or a dict with some of them.")
        base = dict(enumerate(base))
    for column, value in model.schema.as_features({} if base is None else dict(base)).items():
        row[column] = value
    if not np.isfinite(row).all():
        raise ValueError(f"The value of {names[np.isfinite(row).argmin()]!r} must be finite.")
    return np.asarray(row)


def _other_levels(model: Model, feature: int) -> pd.Series | None:
    """For a level's flag: the shares of its input's other levels, by feature. They move with it."""
    if not (column := model.schema.features[feature]).levels:
        return None
    others = [i for i in model.schema.positions(column.source) if i != feature]
    counts = model.training.x[:, others].sum(axis=0)
    return pd.Series(counts / max(counts.sum(), 1), others)


def _axis(model: Model, feature: int, points: int, extend: float) -> Floats:
    values, reach = model.training.x[:, feature], check_float("extend", extend)
    shares = np.linspace(-reach, 1 + reach, check_int("points", points, 2, 1000))
    return model.schema.ruler.take(feature).between(values.min(), values.max(), shares)


@dataclass(frozen=True, eq=False)
class Effects:
    curves: pd.DataFrame  # output, input, value, prediction, low, high, outside
    ranking: pd.DataFrame  # per output and input, steepest first
    base: pd.Series
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each text input


def effect_curves(
    model: Any,
    base: Any = None,
    *,
    inputs: Sequence[NameOrNumber] | None = None,
    points: int = 20,
    coverage: float | None = 0.9,
) -> Effects:
    """Move one input at a time over its range, with the others at a base condition.

    The other parts of a mixture give way in proportion, so that it keeps its sum.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    base : dict of input to value, optional
        Where the other inputs stay. By default at the training row nearest the medians.
    inputs : list, optional
        Those to move. By default all that vary.
    points : int
        On each curve.
    coverage : float or None
        Of the intervals. None skips them.

    Returns
    -------
    Effects
        `curves` has the points. In `ranking`, `steepest` is the largest slope along a curve, in
        target units per standard deviation of the input, and `span` is the curve's height.
    """
    model = as_model(model)
    x, names, row = model.training.x, model.schema.feature_names, base_condition(model, base)
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    if inputs is not None:
        varying = np.intersect1d(
            varying, [i for name in inputs for i in model.schema.positions(name)]
        )
    if not varying.size:
        raise ValueError("No input varies in the training rows, so none has an effect.")
    values = np.array([_axis(model, i, points, 0) for i in varying.tolist()])
    grid = np.tile(row, (len(varying), points, 1))
    grid[np.arange(len(varying)), :, varying] = values
    for curve, i in zip(grid, varying.tolist(), strict=True):
        if (others := _other_levels(model, i)) is not None:
            # The flag takes over from the base's level or, if it is that, from the usual ones.
            start = others if row[i] == 1 else row[others.index]
            curve[:, others.index] = np.outer(1 - curve[:, i], start)
        for relation in (r for r in model.schema.relations if r.is_mixture and names[i] in r.names):
            rest = [names.index(name) for name in relation.names if name != names[i]]
            shares = row[rest] if row[rest].any() else x[:, rest].mean(axis=0)
            curve[:, rest] += np.outer(row[i] - curve[:, i], shares / shares.sum())
    grid = grid.reshape(-1, len(names))
    predicted, outside = model.mean(grid), model.domain.outside(grid)
    low, high = (predicted * np.nan,) * 2
    if coverage is not None:
        low, high = model.interval(grid, coverage)
    ruler = model.schema.ruler.take(varying.tolist())
    spread = ruler.even(x[:, varying]).std(axis=0)
    moved, curves, rankings = np.array(names)[varying], {}, {}
    for o, output in enumerate(model.schema.output_names):
        columns = {"input": moved.repeat(points), "value": values.ravel()}
        columns |= {"prediction": predicted[:, o], "low": low[:, o], "high": high[:, o]}
        curves[output] = pd.DataFrame(columns | {"outside": outside})
        heights = predicted[:, o].reshape(values.shape)
        slopes = np.diff(heights) / np.diff(ruler.even(values.T).T) * spread[:, None]
        steepest = slopes[np.arange(len(slopes)), np.abs(slopes).argmax(axis=1)]
        ranking = pd.DataFrame({"steepest": steepest, "span": np.ptp(heights, axis=1)}, moved)
        rankings[output] = ranking.sort_values("steepest", key=np.abs, ascending=False)
    table = pd.concat(curves, names=["output"]).reset_index(0).reset_index(drop=True)
    ranked = pd.concat(rankings, names=["output", "input"])
    return Effects(table, ranked, pd.Series(row, names), model.schema.levels)


@dataclass(frozen=True, eq=False)
class Surface:
    x: pd.Series  # named after the input
    y: pd.Series
    predicted: dict[str, Floats]  # per output, (len(y), len(x))
    outside: Bools
    data: Floats  # the training rows' two inputs
    base: pd.Series


def surface(
    model: Any,
    x: NameOrNumber,
    y: NameOrNumber,
    base: Any = None,
    *,
    points: int = 50,
    extend: float = 0,
) -> Surface:
    """Move two inputs together.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    x, y : inputs, by name or number
    base : dict of input to value, optional
        Where the other inputs stay. By default at the training row nearest the medians.
    points : int
        Along each axis.
    extend : float
        Go past each end by this share of the range.

    Returns
    -------
    Surface
        `predicted` by output and `outside`, each (len(y), len(x)).
    """
    model = as_model(model)
    names, row = model.schema.feature_names, base_condition(model, base)
    pair = [position(x, names), position(y, names)]
    data = model.training.x[:, pair]
    if pair[0] == pair[1] or not np.ptp(data, axis=0).all():
        raise ValueError(f"A surface needs two different inputs that vary, not {x!r} and {y!r}.")
    axes = [pd.Series(_axis(model, i, points, extend), name=names[i]) for i in pair]
    grid = np.tile(row, (points * points, 1))
    grid[:, pair] = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    heights = model.mean(grid).T.reshape(-1, points, points)
    outside = model.domain.outside(grid).reshape(points, points)
    predicted = dict(zip(model.schema.output_names, heights, strict=True))
    return Surface(axes[0], axes[1], predicted, outside, data, pd.Series(row, names))


def importance(model: Any) -> pd.DataFrame:
    """How far the prediction moves for one standard deviation of each input, in target units.

    It is the root mean square of the slope over the training rows, so it holds at any depth.
    `importance` is the model's own; `sd`, `min` and `max` are over its networks, if
    it is an average of networks. An input that spans decades is taken by its log.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    """
    model = as_model(model)
    x, function = model.training.x, model.function
    some, ruler = x[sample_rows(len(x), _MOST_ROWS)], model.schema.ruler
    spread = ruler.stretch(some)[:, None] * ruler.even(x).std(axis=0)

    def size(slopes: Floats) -> Floats:
        moved = slopes.copy()
        for i in range(x.shape[1]):
            if (others := _other_levels(model, i)) is not None:
                moved[..., i] -= slopes[..., others.index] @ others.to_numpy()
        return np.asarray(np.sqrt(np.square(moved * spread).mean(axis=0)))

    own = size(function.slopes(some))
    columns = {"importance": own, "share": own / np.maximum(own.sum(axis=1, keepdims=True), 1e-300)}
    columns |= dict.fromkeys(("sd", "min", "max"), own * np.nan)
    if isinstance(function, Ensemble):
        shares = function.network_shares[:_MOST_NETWORKS, :, None]
        sizes = np.array([size(net.input_gradient(some)) for net in islice(function, len(shares))])
        shares, each = shares / shares.sum(axis=0), np.where(shares > 0, sizes, np.nan)
        columns["sd"] = np.sqrt((shares * (sizes - (shares * sizes).sum(axis=0)) ** 2).sum(axis=0))
        columns |= {"min": np.nanmin(each, axis=0), "max": np.nanmax(each, axis=0)}
    index = pd.MultiIndex.from_product([model.schema.output_names, model.schema.feature_names])
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    table = table.rename_axis(["output", "input"])
    return table.sort_values(["output", "importance"], ascending=[True, False])
