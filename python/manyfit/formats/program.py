"""A model's computation, described once for every export format to render.

All values lie in one vector. The inputs come first, and each step fills a stretch of it from an
earlier stretch: v[at : at + units] = activation(v[source : source + inputs] @ weights + bias).
"""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LinearRegression

from manyfit.arrays import Floats
from manyfit.base import Regressor, numbered
from manyfit.network import ACTIVATIONS, Ensemble, Network, Stack
from manyfit.regressor import NetRegressor
from manyfit.study.cascade import Cascade
from manyfit.study.table_model import TableModel
from manyfit.sweep import NetSweep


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

    def add_ensemble(self, ensemble: Ensemble, source: int, pick: Floats, at: int | None) -> None:
        """The networks see v[source:] @ pick. Their combined output goes to `at`, or to the end."""
        networks, shares = list(ensemble), ensemble.network_shares
        outputs, only = shares.shape[1], networks[0]
        is_plain = (
            len(networks) == 1 and (only.output_scale == 1).all() and not only.output_offset.any()
        )
        ends = None if is_plain else self.reserve(shares.size)
        for k, network in enumerate(networks):
            reads, coefs = source, [pick @ network.coefs[0], *network.coefs[1:]]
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


def _ensemble(model: Any) -> Ensemble:
    if isinstance(model, TableModel):
        model = model._core
    if isinstance(model, NetSweep):
        model = model._winner
    if isinstance(model, LinearRegression):  # a stage of a cascade
        coefs = np.atleast_2d(model.coef_).T
        model = Network([coefs], [np.broadcast_to(model.intercept_, coefs.shape[1])], ["identity"])
    if isinstance(model, NetRegressor):
        return model._ensemble
    if isinstance(model, Network):
        return Ensemble.of(Stack.of(model))
    raise ValueError(f"Only manyfit's models can be exported, not {model!r}.")


def _needs(model: TableModel) -> dict[str, str]:
    """An export does not prepare a table, so it says what each input must be given."""
    notes = {name: f"for a gap, use {fill!r}" for name, fill in model.encoding_.fills_.items()}
    for name, rows in model.lags_.shifts_ if model.lags_ else []:
        notes[f"{name}[t-{rows}]"] = f"{name} as known {rows} rows earlier in the same run"
    for name, levels in model.encoding_.levels_.items():
        notes |= {f"{name}={level}": f"1 if {name} is {level}, else 0" for level in levels}
    return notes


def _blank(model: Any) -> Program:
    if not isinstance(model, Regressor):
        sizes = _ensemble(model).stacks[0].sizes
        inputs, outputs = (
            list(map(Quantity, numbered(*n))) for n in (("x", sizes[0]), ("y", sizes[-1]))
        )
        return Program(inputs, outputs, np.outer([0, 1, -1], np.ones(sizes[0])), size=sizes[0])
    rows, notes = model._training, _needs(model) if isinstance(model, TableModel) else {}

    def described(names: list[str], values: Floats) -> list[Quantity]:
        limits = zip(np.nanmin(values, axis=0), np.nanmax(values, axis=0), strict=True)
        return [
            Quantity(n, model.units_.get(n, ""), l, notes.get(n, ""))
            for n, l in zip(names, limits, strict=True)
        ]

    inputs, outputs = described(model._input_names, rows.x), described(model._output_names, rows.y)
    return Program(inputs, outputs, rows.x[[len(rows.x) // 2, 0, -1]], size=len(inputs))


def describe(model: Any) -> Program:
    program = _blank(model)
    every = np.eye(len(program.inputs))
    if not isinstance(model, Cascade):
        program.add_ensemble(_ensemble(model), 0, every, None)
        return program
    # The first stage writes just after the inputs, so that the second reads one stretch.
    inner, names = program.reserve(1), model._input_names
    drivers, direct = ([names.index(n) for n in part] for part in (model.drivers_, model.direct_))
    program.add_ensemble(_ensemble(model.first_), 0, every[:, drivers], inner)
    program.add_ensemble(_ensemble(model.second_), 0, np.eye(inner + 1)[:, [*direct, inner]], None)
    return program
