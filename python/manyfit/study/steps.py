"""How a dynamic model answers a step in each input."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from manyfit import backends
from manyfit.arrays import Floats
from manyfit.data.names import find_position
from manyfit.data.records import Records
from manyfit.model.dynamic import DynamicModel
from manyfit.model.model import as_model
from manyfit.options import check_int

_ROWS, _MOST_ROWS = 1000, 100_000
_BEGUN, _MOSTLY, _SETTLED = 0.05, 1 - np.exp(-1), 0.05  # shares of the whole change


@dataclass(frozen=True, eq=False)
class Steps:
    """What `step_response` found.

    Attributes
    ----------
    responses : DataFrame
        Each output's change by the rows since the step, with a column per (output, input).
    gains : DataFrame
        Per (output, input): the `step`; the steady-state `gain`, which is the output's change over
        the step; and the rows until the output has moved 5% of the way (`dead_time`), 63% of it
        (`rise_time`), and stays within 5% of its end (`settling_time`). All are blank for an output
        that does not settle.
    warnings : list of str
        Reasons not to believe them.
    base : Series
        The inputs before the step.
    """

    responses: pd.DataFrame
    gains: pd.DataFrame
    base: pd.Series
    warnings: list[str]


def step_response(
    model: Any,
    steps: Mapping[Any, float] | None = None,
    *,
    base: Mapping[Any, Any] | None = None,
    rows: int | None = None,
) -> Steps:
    """Simulate a step in one input at a time, from rest.

    Parameters
    ----------
    model : a fitted NetNarx, a DynamicModel or an Analysis
    steps : dict of input to size, optional
        By default each input that is a number moves by its standard deviation, or a two-valued one
        to its other value.
    base : dict of input to value, optional
        By default the medians of the training rows, and their most usual levels.
    rows : int, optional
        How long to simulate. By default until the outputs have settled.
    """
    if not isinstance(model := as_model(model), DynamicModel) or not model.schema.inputs:
        raise ValueError("A step response needs a dynamic model with inputs: see NetNarx.")
    schema, x = model.schema, model.training.x
    names, start = schema.feature_names, np.quantile(x, 0.5, axis=0, method="lower")
    for own in schema.flags.values():
        start[own] = np.arange(len(own)) == x[:, own].mean(axis=0).argmax()
    for i, value in schema.as_features({} if base is None else dict(base)).items():
        start[i] = value
    sizes = (
        _usual_steps(model, start)
        if steps is None
        else {find_position(k, names): v for k, v in steps.items()}
    )
    if not sizes or not np.isfinite([*start, *sizes.values()]).all() or not all(sizes.values()):
        raise ValueError("The base must be numbers, and each step a number other than 0.")
    slowest = model.function.time_constant(start) if model.function.comes_to_rest else 0
    longest = (
        int(np.clip(10 * slowest + 2 * model.function.input_lags, _ROWS, _MOST_ROWS))
        if slowest < np.inf
        else _ROWS
    )
    count = longest if rows is None else check_int("rows", rows, 2, _MOST_ROWS)
    changes = _changes(model, start, sizes, max(count, longest))  # (rows, outputs, inputs)
    keys = pd.MultiIndex.from_product(
        [schema.output_names, [names[i] for i in sizes]], names=["output", "input"]
    )
    curves, moves = (
        changes.reshape(len(changes), -1),
        np.tile(list(sizes.values()), len(schema.outputs)),
    )
    gains = pd.DataFrame(map(_figures, curves.T, moves, strict=True), keys)
    if rows is None:
        count = int(np.clip(1.3 * gains["settling_time"].fillna(_ROWS).max() + 3, 10, longest))
    responses = pd.DataFrame(curves[:count], pd.RangeIndex(count, name="rows"), keys)
    doubts = _feedback(model, changes, sizes)
    return Steps(responses, gains, schema.decode(start[None]).iloc[0].rename(None), doubts)


def _usual_steps(model: DynamicModel, start: Floats) -> dict[int, float]:
    """Towards the side that has more room."""
    found, x = {}, model.training.x
    for i, column in enumerate(model.schema.features):
        low, high = x[:, i].min(), x[:, i].max()
        if high > low and not column.levels:
            size = high - low if column.kind == "two-valued" else float(f"{x[:, i].std():.2g}")
            found[i] = size if high - start[i] >= start[i] - low else -size
    return found


def _changes(model: DynamicModel, start: Floats, sizes: dict[int, float], rows: int) -> Floats:
    """Each step's path, less that of a record without one."""
    u = np.tile(start, (len(sizes) + 1, rows + 1, 1))
    for k, (i, size) in enumerate(sizes.items(), 1):
        u[k, 1:, i] += size
    y = np.full((u[..., 0].size, len(model.schema.outputs)), np.nan)
    records = Records.of(u.reshape(len(y), -1), y, start, np.arange(len(y)) // (rows + 1))
    narx = replace(model.function, warm_up=rows * model.function.comes_to_rest)
    paths = narx.joined(narx.paths(records, backends.load(model.backend, model.n_jobs)))
    paths = paths.reshape(len(u), rows + 1, -1)[:, 1:]
    return np.asarray(np.moveaxis(paths[1:] - paths[0], 0, -1))


def _feedback(model: DynamicModel, changes: Floats, sizes: dict[int, float]) -> list[str]:
    """A process takes time to answer. A controller moves its valve at once and in every row, and a
    model can then read the output off the valve."""
    found, errors = [], model.held_out_scores["rmse"]
    for k, (i, size) in enumerate(sizes.items()):
        moves, at_once = np.abs(np.diff(model.training.x[:, i])), np.abs(changes[0, :, k])
        is_instant = at_once > 0.8 * np.abs(changes[..., k]).max(axis=0)
        for o in np.flatnonzero(is_instant & (at_once / abs(size) * np.median(moves) > errors)):
            output, name = model.schema.output_names[o], model.schema.feature_names[i]
            found.append(
                f"{output} follows {name} within the same row. If a controller sets {name} from "
                f"{output}, the model has learnt the controller: do not trust its steps or steady"
                f" state."
            )
    return found


def doubts_in_time(model: Any) -> list[str]:
    """The `warnings` of a model's usual step responses, if it has any."""
    has_steps = isinstance(model, DynamicModel) and any(
        c.low != c.high and not c.levels for c in model.schema.inputs
    )
    return step_response(model).warnings if has_steps else []


def _figures(change: Floats, step: float) -> dict[str, float]:
    end, found = (
        change[-1],
        dict.fromkeys(("gain", "dead_time", "rise_time", "settling_time"), np.nan),
    )
    size = max(abs(end), np.abs(change).max() / 5)  # One that returns to its start settles too.
    is_off = np.abs(change - end) > _SETTLED * size
    if not is_off[len(change) // 2 :].any():
        begun, mostly = (
            float((moved >= share * size).argmax())
            for moved, share in ((np.abs(change), _BEGUN), (change * np.sign(end), _MOSTLY))
        )
        found = dict(
            zip(
                found,
                (end / step, begun, mostly, np.flatnonzero(is_off).max(initial=-1) + 1.0),
                strict=True,
            )
        )
    return {"step": step} | found
