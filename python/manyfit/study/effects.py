"""What a fitted model does as its inputs move."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats
from manyfit.base import Regressor
from manyfit.regressor import NetRegressor
from manyfit.study.columns import Column, position, with_values
from manyfit.sweep import NetSweep
from manyfit.training.settings import real, whole

_MOST_ROWS, _MOST_NETWORKS = 500, 200  # a sample of this size settles an importance


def base_condition(model: Regressor, base: Any = None) -> Floats:
    """The training row nearest the medians, with what `base` names replaced.

    The medians themselves may lie where there are no data.
    """
    x = model._training.x
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    row = x[np.square((x - np.median(x, axis=0)) / spread).sum(axis=1).argmin()]
    return with_values(row, {} if base is None else base, model._input_names)


def _axis(values: Floats, points: int, extend: float) -> Floats:
    reach = real("extend", extend) * np.ptp(values)
    return np.linspace(values.min() - reach, values.max() + reach, whole("points", points, 2, 1000))


@dataclass(frozen=True, eq=False)
class Effects:
    curves: pd.DataFrame  # output, input, value, prediction, low, high, outside
    ranking: pd.DataFrame  # per output and input, steepest first
    base: pd.Series


def effect_curves(
    model: Regressor,
    base: Any = None,
    *,
    inputs: Sequence[Column] | None = None,
    points: int = 20,
    coverage: float | None = 0.9,
) -> Effects:
    """Move one input at a time over its range, with the others at a base condition.

    In the ranking, `steepest` is the largest slope along the curve, in target units per standard
    deviation of the input, and `span` is the curve's height. `coverage=None` skips the intervals.
    """
    x, names, row = model._training.x, model._input_names, base_condition(model, base)
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    if inputs is not None:
        varying = np.intersect1d(varying, [position(column, names) for column in inputs])
    if not varying.size:
        raise ValueError("No input varies in the training rows, so none has an effect.")
    values = np.array([_axis(x[:, i], points, 0) for i in varying])
    grid = np.tile(row, (len(varying), points, 1))
    grid[np.arange(len(varying)), :, varying] = values
    grid = grid.reshape(-1, len(names))
    predicted, outside = model._predict(grid), model._domain.outside(grid)
    low, high = (predicted * np.nan,) * 2
    if coverage is not None:
        low, high = model._interval(grid, real("coverage", coverage, True, below=1))
    moved, curves, rankings = np.array(names)[varying], {}, {}
    for o, output in enumerate(model._output_names):
        columns = {"input": moved.repeat(points), "value": values.ravel()}
        columns |= {"prediction": predicted[:, o], "low": low[:, o], "high": high[:, o]}
        curves[output] = pd.DataFrame(columns | {"outside": outside})
        heights = predicted[:, o].reshape(values.shape)
        slopes = np.diff(heights) / np.diff(values) * x.std(axis=0)[varying, None]
        steepest = slopes[np.arange(len(slopes)), np.abs(slopes).argmax(axis=1)]
        ranking = pd.DataFrame({"steepest": steepest, "span": np.ptp(heights, axis=1)}, moved)
        rankings[output] = ranking.sort_values("steepest", key=np.abs, ascending=False)
    table = pd.concat(curves, names=["output"]).reset_index(0).reset_index(drop=True)
    return Effects(table, pd.concat(rankings, names=["output", "input"]), pd.Series(row, names))


@dataclass(frozen=True, eq=False)
class Surface:
    x: pd.Series  # named after the input
    y: pd.Series
    predicted: dict[str, Floats]  # per output, (len(y), len(x))
    outside: Bools
    data: Floats  # the training rows' two inputs
    base: pd.Series


def surface(
    model: Regressor, x: Column, y: Column, base: Any = None, *, points: int = 50, extend: float = 0
) -> Surface:
    """Move two inputs together. `extend` goes past each end by that share of the range."""
    names, row = model._input_names, base_condition(model, base)
    pair = [position(x, names), position(y, names)]
    data = model._training.x[:, pair]
    if pair[0] == pair[1] or not np.ptp(data, axis=0).all():
        raise ValueError(f"A surface needs two different inputs that vary, not {x!r} and {y!r}.")
    axes = [
        pd.Series(_axis(v, points, extend), name=names[i])
        for i, v in zip(pair, data.T, strict=True)
    ]
    grid = np.tile(row, (points * points, 1))
    grid[:, pair] = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    heights = model._predict(grid).T.reshape(-1, points, points)
    outside = model._domain.outside(grid).reshape(points, points)
    predicted = dict(zip(model._output_names, heights, strict=True))
    return Surface(axes[0], axes[1], predicted, outside, data, pd.Series(row, names))


def importance(model: NetRegressor | NetSweep) -> pd.DataFrame:
    """How far the prediction moves for one standard deviation of each input, in target units.

    It is the root mean square of the slope over the training rows, so it holds at any depth.
    `importance` is the model's own; `sd`, `min` and `max` are over its networks.
    """
    if not isinstance(model, NetRegressor | NetSweep):
        raise ValueError(f"importance needs a NetRegressor or a NetSweep, not {model!r}.")
    ensemble = (model._winner if isinstance(model, NetSweep) else model)._ensemble
    x = model._training.x
    some, shares = x[:: -(-len(x) // _MOST_ROWS)], ensemble.network_shares[:_MOST_NETWORKS]
    shares = (shares / shares.sum(axis=0))[..., None]
    together, sizes = 0.0, []
    for network, share in zip(islice(ensemble, len(shares)), shares, strict=True):
        slopes = network.input_gradient(some) * x.std(axis=0)
        together = together + share * slopes
        sizes.append(np.sqrt(np.square(slopes).mean(axis=0)))
    each = np.where(shares > 0, sizes, np.nan)  # (networks, outputs, inputs)
    own = np.sqrt(np.square(together).mean(axis=0))
    columns = {
        "importance": own,
        "share": own / np.maximum(own.sum(axis=1, keepdims=True), 1e-300),
        "sd": np.sqrt((shares * (sizes - (shares * sizes).sum(axis=0)) ** 2).sum(axis=0)),
        "min": np.nanmin(each, axis=0),
        "max": np.nanmax(each, axis=0),
    }
    index = pd.MultiIndex.from_product([model._output_names, model._input_names])
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    table = table.rename_axis(["output", "input"])
    return table.sort_values(["output", "importance"], ascending=[True, False])
