"""What goes into an export and what comes out, and what it says about itself."""

import datetime
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from manyfit import __version__
from manyfit.arrays import Floats
from manyfit.data.cells import numbers_among
from manyfit.data.columns import Column, marks_of
from manyfit.model.model import Model
from manyfit.words import listing, percent, short

FRACTION = "a fraction: 29% is 0.29"


class Port(NamedTuple):
    """An input or an output."""

    name: str
    unit: str
    limits: tuple[float, float] | None  # of the training rows
    levels: Mapping[str, float]  # each with the number that stands for it where there is no text
    fill: float | None  # for a gap
    note: str

    def words(self, numbered: bool) -> str:
        text = _quoted(self.name) + (f" in {self.unit}" if self.unit else "")
        if self.levels:
            each = (f"{n:.15g} for " * numbered + _quoted(k) for k, n in self.levels.items())
            return f"{text}: {', '.join(each)}"
        text += ", trained on {:.6g} to {:.6g}".format(*self.limits) if self.limits else ""
        text += f"; a gap counts as {self.fill:.6g}" if self.fill is not None else ""
        return f"{text}; {self.note}" if self.note else text


class Feature(NamedTuple):
    input: int
    level: float  # For a flag, the number of its level; otherwise NaN.
    fill: float  # NaN, if a gap gives no prediction


@dataclass(frozen=True, eq=False)
class Ports:
    title: str
    inputs: list[Port]
    outputs: list[Port]
    features: list[Feature]
    is_named: bool
    codes: list[float]  # numbers that mean a gap
    marks: list[str]  # and texts, in lower case
    errors: Floats  # per output; NaN if unknown
    resolution: Floats
    verdicts: list[str]
    note: str
    coverage: float | None

    @classmethod
    def of(cls, model: Model, coverage: float | None = None, encoded: bool = False) -> Ports:
        """If `encoded`, the inputs are the features themselves."""
        schema = model.schema
        columns = schema.features if encoded else schema.inputs
        fills = schema.from_table and not encoded and model.rests_in_its_rows
        inputs, names = [_port(column, fills) for column in columns], [c.name for c in columns]
        features = []
        for column in schema.features:
            is_flag = column.levels and not encoded
            port = inputs[i := names.index(column.source if is_flag else column.name)]
            level = port.levels[column.levels[0]] if is_flag else np.nan
            features.append(Feature(i, level, np.nan if port.fill is None else port.fill))
        codes = () if encoded else schema.missing
        return cls(
            f"Model of {listing(schema.output_names, 4)}",
            inputs,
            [_port(column, False) for column in schema.outputs],
            features,
            schema.named_inputs,
            numbers_among(codes),
            sorted(marks_of(codes)),
            model.rmse,
            model.resolution,
            [model.verdicts.get(name, "") for name in schema.output_names],
            model.note,
            coverage,
        )

    def without_fills(self) -> Ports:
        return replace(self, inputs=[port._replace(fill=None) for port in self.inputs])

    @property
    def fractions(self) -> list[bool]:
        return [port.note == FRACTION for port in self.inputs]

    @property
    def has_levels(self) -> bool:
        return any(port.levels for port in self.inputs)

    @property
    def stamp(self) -> str:
        return f"Written by manyfit {__version__} on {datetime.date.today()}."

    @property
    def worth(self) -> list[str]:
        """A line for each output that has a verdict or an error."""
        lines = []
        for port, verdict, error in zip(self.outputs, self.verdicts, self.errors, strict=True):
            size = f"{short(error)} {port.unit}".strip()
            words = verdict + f" Error on unseen rows: {size} (RMSE)." * bool(error == error)
            lines += [f"{port.name}: {words.strip()}"] * bool(words)
        return lines + [self.note] * bool(self.note)

    def heading(self, x: str, y: str, first: int = 0, levels: bool = True) -> list[str]:
        """`x` and `y` are formats for the numbers of the inputs and of the outputs. `levels` says
        whether those go by numbers too."""
        lines = [f"{self.title}. {self.stamp}", *self.worth, "", "All values are in raw units."]
        if self.coverage:
            lines[-1] += f" The interval holds {percent(self.coverage)} of new measurements."
        return lines + self.legend(x, y, first, levels)

    def legend(self, x: str, y: str, first: int = 0, levels: bool = True) -> list[str]:
        return [
            f"{form.format(i)} = {port.words(levels)}"
            for form, part in ((x, self.inputs), (y, self.outputs))
            for i, port in enumerate(part, first)
        ]

    def encode(self, raw: Floats) -> Floats:
        """The features of rows without gaps, whose levels are given by their numbers."""
        at, level, _ = np.reshape(self.features, (-1, 3)).T
        values = raw[:, at.astype(int)]
        return np.where(np.isnan(level), values, values == level)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _port(column: Column, fills: bool) -> Port:
    limits = None if column.low is None or column.high is None else (column.low, column.high)
    levels, note = column.levels if column.kind == "levels" else (), ""
    # A level such as "20" keeps its own number, or the user's 2 might mean the second level.
    numbers = numbers_among(levels)
    if len(set(numbers)) < len(numbers):
        numbers = []
    spare = (float(n) for n in range(1, len(levels) + 1 + len(numbers)) if n not in numbers)
    numbered = {k: ((numbers and numbers_among([k])) or [next(spare)])[0] for k in levels}
    if column.levels and not levels:
        note = f"1 if {column.source} is {column.levels[0]}, else 0"
    elif column.lag:
        note = f"{column.source} as known {column.lag} rows earlier in the same run"
    elif column.percent:
        note = FRACTION
    return Port(column.name, column.unit, limits, numbered, column.fill if fills else None, note)
