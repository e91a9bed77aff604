"""The changes of variables that the default model tries: logs, and the terms of a quadratic."""

from itertools import pairwise, product

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.designs import MOST_TERMS, count_terms
from manyfit.data.streams import sample_rows
from manyfit.engine.space import Space, logit
from manyfit.model.ensemble import Stack
from manyfit.recipes.process import closeness

MOST_INPUTS = 40  # Each network gets a copy of the first layer, which has their square in weights.
_STEPS = 8
_SKEWED = 0.3
_SOFT = 15.0  # An input without a log is nearly linear within so many standard deviations.
_MARGINS = 0.05, 0.3, 10.0  # from the data to a limit, in ranges. The last is as good as none.
_LOG_FIRST = 4.0  # the log evidence by which other limits must beat those of a plain log
_MOST_ROWS = 150


# A network whose outputs are terms for a linear model, and each term's group; or None for too many.
Terms = tuple[Stack, Ints] | None


def standardising(x: Floats) -> Floats:
    """A layer's block, with a unit per input. That of a constant input is 0."""
    scale = np.where(np.ptp(x, axis=0) > 1e-15 * np.abs(x).max(axis=0), _spread(x), np.inf)
    return np.vstack([np.diag(1 / scale), -x.mean(axis=0) / scale])


def _spread(x: Floats) -> Floats:
    size = np.maximum(np.abs(x).max(axis=0), 1e-300)  # so that no square overflows
    return np.asarray((x / size).std(axis=0) * size)


def input_logs(x: Floats) -> Stack | None:
    """The log of each skewed input that is never negative, as asinh(x / s): that is log(2x / s)
    well above s, and has a value at 0 and below too."""
    if x.shape[1] > MOST_INPUTS:
        return None
    block, logged = standardising(x) / _SOFT, False
    for i, values in enumerate(map(np.unique, x.T)):
        if len(values) < 3 or values[0] < 0 or not block[i, i] or (skew := _skew(values)) < _SKEWED:
            continue
        knee = max(values[0] / 2 or values[1], 1e-12 * values[-1])
        if abs(_skew(np.arcsinh(values / knee))) < skew:
            block[i, i], block[-1, i], logged = 1 / knee, 0, True
    return (
        Stack.layered([block, np.eye(len(block))[:, :-1]], ("asinh", "identity"))
        if logged
        else None
    )


def _skew(values: Floats) -> float:
    z = (values - values.mean()) / np.ptp(values)
    return float(z @ (z * z) / (z @ z) ** 1.5 * len(z) ** 0.5)


def logs(rows: Dataset, backend: Backend) -> Space:
    """Of the inputs, and of each target."""
    space = Space(input_logs(rows.x))
    x = space.of(rows, backend).x
    limits = [_limits(x[known], y[known]) for y in rows.y.T for known in [~np.isnan(y)]]
    return Space(space.front, np.array(limits).T.copy())


def _limits(x: Floats, y: Floats) -> tuple[float, float]:
    """Those under which a smooth function of x gives the raw y the best evidence. A log is the case
    of a far upper limit, and a ceiling that of a near one."""
    least, most = float(y.min()), float(y.max())
    if (span := most - least) <= 1e-9 * abs(most):
        return least - (abs(least) or 1), most + (abs(most) or 1)
    lows = [least - margin * span for margin in _MARGINS]
    if 1e-9 * span < least < _MARGINS[-1] * span:
        lows.insert(0, 0.0)
    low, high = np.array(list(product(lows, [most + m * span for m in _MARGINS[::-1]]))).T
    x, y = x[some := sample_rows(len(y), _MOST_ROWS)], y[some, None]
    z = x / np.where(np.ptp(x, axis=0) > 0, _spread(x), np.inf) / np.sqrt(x.shape[1])
    z -= z.mean(axis=0)
    line = z @ z.T
    variances, axes = np.linalg.eigh(1 + line + line**2 / 3 + closeness(z, z) / 2)
    variances = np.maximum(variances, 0) + np.logspace(-5, 2, 15)[:, None]  # by the noise
    changed = logit(y, low, high)
    squares = (axes.T @ (changed - changed.mean(axis=0))) ** 2
    misfit = (
        len(y) * np.log(1 / variances @ squares + 1e-300) + np.log(variances).sum(axis=1)[:, None]
    )
    # The slope of the change turns the density of the changed target into that of the raw one.
    cost = misfit.min(axis=0) / 2 + np.log((y - low) / (high - low) * (high - y)).sum(axis=0)
    cost[0] -= _LOG_FIRST
    return low[cost.argmin()], high[cost.argmin()]


def quadratic_terms(x: Floats) -> Terms:
    """The standardised inputs, and as a second group their products and squares."""
    counts = np.array([len(np.unique(values)) for values in x.T])
    if not 1 < count_terms(inputs := int(np.count_nonzero(counts > 1))) <= MOST_TERMS:
        return None
    z = np.column_stack([np.eye(x.shape[1] + 1)[-1], standardising(x)[:, counts > 1]])  # 1, inputs
    i, j = np.triu_indices(inputs + 1)
    # z_i z_j = ((z_i + z_j)^2 - z_i^2 - z_j^2) / 2, and unit (i, i) holds (2 z_i)^2.
    units, own = np.eye(len(i)), np.flatnonzero(i == j)
    terms = units / 2 - (units[:, own[i]] + units[:, own[j]]) / 8
    # A two-valued input's square is linear in it.
    wanted = (i != j) | np.r_[False, counts[counts > 1] > 2][i]
    blocks = [z[:, i] + z[:, j], np.vstack([terms[:, wanted], np.zeros(wanted.sum())])]
    return Stack.layered(blocks, ("square", "identity")), (
        np.arange(wanted.sum()) >= inputs
    ).astype(int)


def step_terms(x: Floats) -> Terms:
    """For each input a group of smooth steps, numbered as the input, whose sum can follow any
    curve."""
    if x.shape[1] > MOST_INPUTS:
        return None
    units, groups, scaling = [], [], standardising(x)
    steps = min(_STEPS, max(3, MOST_TERMS // x.shape[1]))
    for i in np.flatnonzero(scaling.diagonal()):
        values = np.unique(x[:, i]) * scaling[i, i] + scaling[-1, i]
        edges = np.quantile(values, np.linspace(0, 1, min(steps + 1, len(values))))
        for low, high in pairwise(edges):
            units.append(
                (scaling[:, i] - np.eye(len(scaling))[-1] * (low + high) / 2) / (high - low)
            )
            groups.append(i)
    if not units:
        return None
    blocks = [np.transpose(units), np.eye(len(units) + 1)[:, :-1]]
    return Stack.layered(blocks, ("tanh", "identity")), np.array(groups)
