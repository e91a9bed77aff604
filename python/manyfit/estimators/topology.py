"""Grids of architectures, limits on their weights, and growing a layer unit by unit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from manyfit.data.checks import inputs_frame, one_per_row, targets_frame
from manyfit.data.streams import resolve_seed
from manyfit.engine.settings import hidden_sizes
from manyfit.estimators.regressor import NetRegressor
from manyfit.estimators.sweep import MOST_CANDIDATES, Grid, NetSweep
from manyfit.model.network import count_weights
from manyfit.options import check_choice, check_float, check_int
from manyfit.progress import working


def topology_grid(
    widths: Iterable[int],
    depths: Iterable[int] = (1,),
    activations: Sequence[str] = ("tanh",),
    *,
    mix_widths: bool = False,
    mix_activations: bool = False,
) -> list[dict[str, list[Any]]]:
    """A `param_grid` for `NetSweep`.

    Parameters
    ----------
    widths : ints
        The units in a layer.
    depths : ints
        The numbers of hidden layers.
    activations : names
    mix_widths, mix_activations : bool
        Each layer takes its own value. By default all layers of a network are alike.
    """
    widths, grid = list(widths), []
    activations = [activations] if isinstance(activations, str) else list(activations)

    def layers(values: list[Any], depth: int, mixed: bool) -> list[tuple[Any, ...]]:
        if mixed and len(values) ** depth > MOST_CANDIDATES:
            raise ValueError(f"{depth} mixed layers give over {MOST_CANDIDATES:,} candidates.")
        return list(product(values, repeat=depth)) if mixed else [(v,) * depth for v in values]

    for depth in depths:
        depth = check_int("Each of depths", depth, 1)
        names = layers(activations, depth, True) if mix_activations else activations
        grid.append({"hidden_layer_sizes": layers(widths, depth, mix_widths), "activation": names})
    return grid


def _most_weights(values: int, share: float | None) -> float:
    return values - 1 if share is None else check_float("share", share, positive=True) * values


def limit_weights(
    param_grid: Grid, n_inputs: int, n_rows: int, n_outputs: int = 1, share: float | None = None
) -> list[dict[str, list[Any]]]:
    """The candidates with fewer weights than training values (df > 0), or at most a `share`.

    Parameters
    ----------
    param_grid : a grid for NetSweep
    n_inputs, n_rows, n_outputs : int
        Of the training rows.
    share : float, optional
    """
    most, kept = _most_weights(n_rows * n_outputs, share), []
    for params in ParameterGrid(param_grid):
        sizes = n_inputs, *hidden_sizes(params.get("hidden_layer_sizes")), n_outputs
        if count_weights(sizes) <= most:
            kept.append({name: [value] for name, value in params.items()})
    if not kept:
        raise ValueError(f"Every candidate has more than {most:g} weights.")
    return kept


@dataclass(frozen=True, eq=False)
class Growth:
    model: NetRegressor  # the first to meet the goal, or else the closest
    reached: bool
    steps: pd.DataFrame  # a row of `NetSweep.summary_` for each size tried


@working("Growing")
def grow(
    estimator: NetRegressor,
    X: ArrayLike,
    y: ArrayLike,
    goal: float,
    *,
    on: str = "unseen",
    share: float | None = 0.5,
    max_units: int = 50,
    **fit_params: Any,
) -> Growth:
    """Widen one hidden layer until its RMSE is small enough.

    Parameters
    ----------
    estimator : NetRegressor
        Gives all settings but the size.
    X, y : tables or arrays
        The inputs and the targets, a row for each measurement.
    goal : float
        The RMSE to reach, in target units.
    on : "unseen" or "train"
        "unseen" judges by the labelled validation rows, or else by five folds.
    share : float or None
        Stop before the weights pass this share of the training values; with None, their number.
    max_units : int
    **fit_params
        They go to `fit`.

    Returns
    -------
    Growth
        Its `model`, whether the goal was `reached`, and a row of `steps` for each size.
    """
    goal, on = check_float("goal", goal), check_choice("on", on, ("unseen", "train"))
    rows, inputs = inputs_frame(X).shape
    subset, measured = fit_params.get("subset"), targets_frame(y, rows).notna()
    if subset is not None:
        measured = measured[one_per_row(subset, rows, "subset") == "train"]
    most = _most_weights(int(measured.sum().sum()), share)
    estimator = clone(estimator).set_params(random_state=resolve_seed(estimator.random_state))
    sweeps, errors = [], []
    for units in range(1, check_int("max_units", max_units, 1) + 1):
        if count_weights((inputs, units, measured.shape[1])) > most:
            break
        sweeps.append(
            NetSweep(estimator, {"hidden_layer_sizes": [(units,)]}).fit(X, y, **fit_params)
        )
        found = sweeps[-1].summary_.iloc[0]
        unseen = "validation_mse" if np.isnan(found["held_out_mse"]) else "held_out_mse"
        errors.append(np.sqrt(found[unseen if on == "unseen" else "train_mse"]))
        if errors[-1] <= goal:
            break
    if not sweeps:
        raise ValueError(f"Even one unit has more than the {most:g} weights allowed.")
    steps = pd.concat([sweep.summary_ for sweep in sweeps], ignore_index=True)
    steps = steps.loc[:, ~steps.columns.str.match("rank|anova")].copy()
    steps.insert(1, "rmse", errors)
    return Growth(sweeps[int(np.argmin(errors))].best_estimator_, bool(errors[-1] <= goal), steps)
