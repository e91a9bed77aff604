"""A model's computation, described once for every export format to render.

All values lie in one vector. The inputs come first, and each step fills a stretch of it from an
earlier stretch: v[at : at + units] = activation(v[source : source + inputs] @ weights + bias).
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends.activations import ACTIVATIONS
from manyfit.data.columns import Column
from manyfit.model.ensemble import Ensemble
from manyfit.model.functions import Chain
from manyfit.model.model import Model


class Step(NamedTuple):
    source: int
    at: int
    weights: Floats  # (inputs, units)
    bias: Floats
    activation: str

    @property
    def reads(self) -> range:
        return range(self.source, self.source + len(self.weights))

    @property
    def writes(self) -> range:
        return range(self.at, self.at + len(self.bias))


class Quantity(NamedTuple):
    name: str
    unit: str = ""
    limits: tuple[float, float] | None = None  # of the training rows
    note: str = ""

    def __str__(self) -> str:
        """One line of printable ASCII that can end no comment in C, Python or MATLAB."""
        text = json.dumps(self.name) + (f" in {json.dumps(self.unit)}" if self.unit else "")
        text += f", trained on {self.limits[0]:.6g} to {self.limits[1]:.6g}" if self.limits else ""
        text += f": {json.dumps(self.note)}" if self.note else ""
        return text.replace("*", r"\u002a").replace("?", r"\u003f").replace("\x7f", r"\u007f")


@dataclass
class Program:
    inputs: list[Quantity]
    outputs: list[Quantity]
    examples: Floats  # rows of inputs, for self-tests
    steps: list[Step] = field(default_factory=list)
    size: int = 0

    @property
    def result(self) -> range:
        return self.steps[-1].writes

    def legend(self, x: str, y: str, first: int = 0) -> list[str]:
        """Lines that name the inputs and outputs. `x` and `y` are formats for their numbers."""
        named = ((x, self.inputs), (y, self.outputs))
        return [f"{f.format(i)} = {q}" for f, part in named for i, q in enumerate(part, first)]

    def evaluate(self, x: Floats) -> Floats:
        """Every value, (rows, size)."""
        v = np.pad(x, ((0, 0), (0, self.size - x.shape[1])))
        for step in self.steps:
            z = v[:, step.reads] @ step.weights + step.bias
            v[:, step.writes] = ACTIVATIONS[step.activation].value(z)
        return v

    def reserve(self, count: int) -> int:
        self.size += count
        return self.size - count

    def add_ensemble(self, ensemble: Ensemble, pick: Floats, at: int | None) -> None:
        """The networks see v[: len(pick)] @ pick. Their joint output goes to `at`, or the end."""
        if ensemble.bounds is None:
            return self._add_networks(ensemble, pick, at)
        # y + relu(low - y) - relu(y - high), which is y to the last bit between the bounds
        side, output = np.nonzero(np.isfinite(ensemble.bounds))
        each, sign = np.eye(ensemble.bounds.shape[1]), 2.0 * side - 1
        self._add_networks(ensemble, pick, None)
        y, excess = self.steps[-1].at, each[:, output] * sign
        limits = -sign * ensemble.bounds[side, output]
        self.steps.append(Step(y, self.reserve(len(side)), excess, limits, "relu"))
        at = self.reserve(len(each)) if at is None else at
        self.steps.append(Step(y, at, np.vstack([each, -excess.T]), 0 * each[0], "identity"))

    def _add_networks(self, ensemble: Ensemble, pick: Floats, at: int | None) -> None:
        networks, shares = list(ensemble), ensemble.network_shares
        outputs, only = shares.shape[1], networks[0]
        is_plain = (
            len(networks) == 1 and (only.output_scale == 1).all() and not only.output_offset.any()
        )
        ends = None if is_plain else self.reserve(shares.size)
        for k, network in enumerate(networks):
            reads, coefs = 0, [pick @ network.coefs[0], *network.coefs[1:]]
            for l, layer in enumerate(
                zip(coefs, network.intercepts, network.activations, strict=True)
            ):
                to = None if l < len(coefs) - 1 else at if ends is None else ends + k * outputs
                self.steps.append(
                    Step(reads, self.reserve(len(layer[1])) if to is None else to, *layer)
                )
                reads = self.steps[-1].at
        if ends is not None:
            pairs = list(zip(shares, networks, strict=True))
            weights = np.vstack([np.diag(share * network.output_scale) for share, network in pairs])
            bias = np.sum([share * network.output_offset for share, network in pairs], axis=0)
            at = self.reserve(outputs) if at is None else at
            self.steps.append(Step(ends, at, weights, bias, "identity"))


def quantities(columns: Sequence[Column]) -> list[Quantity]:
    return [
        Quantity(c.name, c.unit, None if c.low is None or c.high is None else (c.low, c.high))
        for c in columns
    ]


def _need(column: Column) -> str:
    """An export does not prepare a table, so it says what each feature must be given."""
    if column.levels:
        return f"1 if {column.source} is {column.levels[0]}, else 0"
    if column.lag:
        return f"{column.source} as known {column.lag} rows earlier in the same run"
    return f"for a gap, use {column.fill!r}"


def _examples(model: Model) -> Floats:
    """A typical row and one to each side of it. None is taken from the training rows."""
    features = model.schema.features
    if model.rows is None:
        return np.outer([0, 1, -1], np.ones(len(features)))
    mean = (x := model.rows.x).mean(axis=0)
    rows = mean + np.array([[0], [0.6], [-0.4]]) * x.std(axis=0)
    for i, column in enumerate(features):
        if column.levels:
            flags = model.schema.positions(column.source)
            rows[:, i] = i == flags[mean[flags].argmax()]
        elif column.kind == "two-valued":
            rows[:, i] = np.quantile(x[:, i], 0.5, method="lower")
        elif column.kind == "whole":
            rows[:, i] = rows[:, i].round()
    return np.asarray(rows.clip(x.min(axis=0), x.max(axis=0)))


def program_of(model: Model) -> Program:
    schema = model.schema
    inputs, count = quantities(schema.features), len(schema.features)
    if schema.from_table:
        inputs = [q._replace(note=_need(c)) for q, c in zip(inputs, schema.features, strict=True)]
    program = Program(inputs, quantities(schema.outputs), _examples(model), size=count)
    if not isinstance(chain := model.function, Chain):
        program.add_ensemble(model.ensemble, np.eye(count), None)
        return program
    # The first stage writes just after the inputs, so that the second reads one stretch.
    inner = program.reserve(1)
    program.add_ensemble(chain.first.ensemble, np.eye(count)[:, chain.drivers], inner)
    program.add_ensemble(chain.second.ensemble, np.eye(count + 1)[:, chain.reads], None)
    return program
