"""Closed loops of one shape, as one predictor in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.backends.batch import Course, encode
from manyfit.backends.threads import THREAD_SECONDS, beside
from manyfit.data.records import Records
from manyfit.model.ensemble import within

START, LOW, HIGH, GAIN, DENSE_TRUST, SPARSE_TRUST, MEMORY = range(7)  # the lines of `Course.rule`
_MOST_STEPS, _LONGEST_STEP = 60, 0.002  # towards a steady state; the latter in units of HIGH - LOW
_ROW_SECONDS = 1e-7


def blocks_of(weights: Floats, inputs: int, hidden: int) -> tuple[Floats, Floats, Floats]:
    """Views of closed loops' weights: inputs to hidden units, those to outputs, and the linear
    path. The inputs end in a 1."""
    cut = (inputs + 1) * hidden
    last = weights[:, cut:].reshape(len(weights), hidden + inputs + 1, -1)
    return (
        weights[:, :cut].reshape(len(weights), inputs + 1, hidden),
        last[:, :hidden],
        last[:, hidden:],
    )


def trimmed(members: int) -> int:
    """How many are left out at each end, so that one that goes astray has no say."""
    return (members + 1) // 4


def _middle(ranked: Floats) -> Floats:
    return np.asarray(
        ranked[trimmed(len(ranked)) : len(ranked) - trimmed(len(ranked))].mean(axis=0)
    )


@dataclass(frozen=True, eq=False)
class Narx:
    """Each member computes y[t] = tanh(x W) V + x L in raw units, where x holds the outputs from
    t - 1 back to t - lags, the inputs from t - input_lags up to t, and a 1.

    As a function of settings that are held, it gives the steady state.
    """

    lags: int
    input_lags: int
    hidden: int
    weights: Floats  # (members, weights)
    delay: int
    warm_up: int
    rule: Floats  # see `Course`
    bounds: Floats | None = None  # (2, outputs)
    comes_to_rest: bool = True  # within the time that its records span

    @property
    def outputs(self) -> int:
        return int(self.rule.shape[1])

    @property
    def finite_bounds(self) -> Floats:
        """(2, outputs), for an export. An open end is far away."""
        ends = [[-np.inf], [np.inf]] if self.bounds is None else self.bounds
        return np.broadcast_to(np.clip(ends, -1e300, 1e300), (2, self.outputs))

    @cached_property
    def blocks(self) -> tuple[Floats, Floats, Floats]:
        size = (self.weights.shape[1] - self.hidden * self.outputs) // (self.hidden + self.outputs)
        return blocks_of(self.weights, size - 1, self.hidden)

    def paths(self, records: Records, backend: Backend, delay: int | None = None) -> Floats:
        """Each member's prediction, (members, rows, outputs)."""
        hidden = [self.hidden] * (self.hidden > 0)
        sizes = self.blocks[2].shape[1] - 1, *hidden, self.outputs
        shape = encode(sizes, ("tanh",) * len(hidden) + ("identity",))
        course = Course(
            *shape,
            self.lags,
            records.u,
            records.y,
            records.first,
            delay or self.delay,
            self.warm_up,
            self.rule,
        )
        out = np.empty((len(self.weights), *records.y.shape))
        is_long = len(records) * course.delay * _ROW_SECONDS > THREAD_SECONDS
        with beside(backend.n_jobs if is_long else 1) as start:
            for done in [
                start(backend.kernels.follow, course, *each)
                for each in zip(self.weights, out, strict=True)
            ]:
                done.result()
        return out

    def joined(self, each: Floats) -> Floats:
        """The mean of the middle half of the members."""
        return within(_middle(np.sort(each, axis=0)), self.bounds)

    def time_constant(self, u: Floats) -> float:
        """The rows in which a small upset fades to 1/e, at these inputs and the usual outputs."""
        first, onward, line = self.blocks
        fed, x = (
            self.lags * self.outputs,
            np.r_[np.tile(self.rule[START], self.lags), np.tile(u, self.input_lags + 1), 1],
        )
        slopes = (
            first[:, :fed] @ ((1 - np.tanh(x @ first) ** 2)[..., None] * onward) + line[:, :fed]
        )
        older = np.broadcast_to(
            np.eye(fed, fed - self.outputs), (len(slopes), fed, fed - self.outputs)
        )
        radius = float(np.median(np.abs(np.linalg.eigvals(np.dstack([slopes, older]))).max(axis=1)))
        return -1 / np.log(max(radius, 1e-9)) if radius < 1 else np.inf

    def predict(self, x: Floats, backend: Backend) -> Floats:
        return self.joined(self.steady(x))

    def slopes(self, x: Floats) -> Floats:
        """The gains at the steady state, (rows, outputs, inputs)."""
        each = self.steady(x)
        slopes = self._held(x, each)[1]
        gains = (
            np.linalg.pinv(np.eye(self.outputs) - slopes[..., : self.outputs])
            @ slopes[..., self.outputs :]
        )
        return _middle(np.take_along_axis(gains, each.argsort(axis=0)[..., None], axis=0))

    def steady(self, x: Floats) -> Floats:
        """Where each member comes to rest, (members, rows, outputs). One that never does ends far
        away. The steps are Newton's, damped so that they go the way that the process would."""
        y = np.tile(self.rule[START], (len(self.weights), len(x), 1))
        unit, eye = (self.rule[HIGH] - self.rule[LOW]) * _LONGEST_STEP, np.eye(self.outputs)
        limit, before = np.ones((*y.shape[:2], 1)), np.zeros(y.shape)
        for _ in range(_MOST_STEPS):
            value, slopes = self._held(x, y)
            system = eye - slopes[..., : self.outputs] * unit / unit[:, None]
            least = (
                system[..., 0]
                if self.outputs == 1
                else np.linalg.eigvals(np.nan_to_num(system)).real
            )
            system += (2 * np.maximum(-least.min(axis=-1), 0) + 1e-9)[..., None, None] * eye
            step = np.linalg.solve(system, ((value - y) / unit)[..., None])[..., 0]
            length = np.abs(step).max(axis=-1, keepdims=True)
            limit *= np.where((step * before).sum(axis=-1, keepdims=True) < 0, 0.5, 1.2)
            y, before = y + step * unit * np.minimum(1, limit / (length + 1e-300)), step
            if not (length > 1e-9).any():
                break
        return np.asarray(np.clip(y, self.rule[LOW], self.rule[HIGH]))

    def _held(self, u: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The next outputs after a constant past, and their derivatives by y and then by u."""
        first, onward, line = self._summed
        x = np.concatenate(
            [y, np.broadcast_to(u, (len(y), *u.shape)), np.ones_like(y[..., :1])], -1
        )
        units = np.tanh(x @ first)
        deltas = (1 - units**2)[..., None, :] * onward.mT[:, None]
        return units @ onward + x @ line, (deltas @ first.mT[:, None] + line.mT[:, None])[..., :-1]

    @cached_property
    def _summed(self) -> tuple[Floats, Floats, Floats]:
        """The blocks, with the weights of each column's lags added up."""
        first, onward, line = self.blocks
        inputs = (line.shape[1] - 1 - self.lags * self.outputs) // (self.input_lags + 1)
        own = np.eye(self.outputs + inputs + 1)
        parts = [own[: self.outputs]] * self.lags + [own[self.outputs : -1]] * (self.input_lags + 1)
        adding = np.vstack([*parts, own[-1:]]).T
        return adding @ first, onward, adding @ line
