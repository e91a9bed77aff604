"""A fitted model of a process with memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from manyfit import backends
from manyfit.arrays import Bools, Floats
from manyfit.data.checks import as_floats, as_frame, group_codes, require_finite
from manyfit.data.records import Records
from manyfit.data.sequence import runs_of, time_order
from manyfit.model.domain import Domain
from manyfit.model.forecast import Forecast
from manyfit.model.horizons import Horizons, disagreement
from manyfit.model.model import Model
from manyfit.model.narx import HIGH, LOW, Narx
from manyfit.options import check_float
from manyfit.words import listing

_MOST_HELD = 10  # rows, for which a blank input may be taken to have kept its value
_BEYOND = 0.25  # of an output's range, past which a prediction is outside the data


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DynamicModel(Model):
    """A `Model` whose rows follow each other in time, evenly spaced and oldest first.

    The methods that take raw data also take `y`, the outputs with NaN where they are unknown, and
    `groups`, each row's record. A prediction uses only its own record: the inputs up to its row,
    and the outputs up to `delay` rows before. Where those are unknown, the model runs on its own. A
    model that was fitted on a table finds the outputs, the records and the order in the table.

    The methods that take features, and so `optimize` and `effect_curves`, give the steady state.

    Attributes
    ----------
    simulated : array
        For each training row, its prediction in a free simulation of a held-out stretch.
    """

    function: Narx  # type: ignore[assignment]
    horizons: Horizons
    simulated: Floats

    def predict(self, X: Any, *, y: Any = None, groups: Any = None) -> Floats:
        """The prediction of each row, shaped like the `y` that was fitted."""
        records, backend = self.records(X, y, groups), backends.load(self.backend, self.n_jobs)
        return self.shaped(
            records.as_listed(self.function.joined(self.function.paths(records, backend)))
        )

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, y: Any = None, groups: Any = None
    ) -> tuple[Floats, Floats]:
        """Bounds (low, high), which widen with the age of the last measurement."""
        coverage = check_float("coverage", coverage, True, below=1)
        low, high = self.awaited(X, y, groups).interval(coverage)
        return self.shaped(low), self.shaped(high)

    def outside_data(self, X: Any, *, y: Any = None, groups: Any = None) -> Bools:
        """True where the inputs are unlike any training row or have long been blank, or where the
        prediction is far past the training rows."""
        records = self.records(X, y, groups)
        return self._outside(records, self._along(records).mean)

    def input_gradient(self, X: Any) -> Floats:
        """The steady-state gains at each row's inputs, (rows, outputs, features)."""
        return self.function.slopes(self.schema.encode(X))

    def predict_table(
        self, X: Any, coverage: float = 0.9, *, y: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """Per row: each target's prediction and interval, and the `age` in rows of the last
        measurement that it used; `outside_data`; and a `note`."""
        schema, records = self.schema, self.records(X, y, groups)
        forecast, ages = self._along(records), records.as_listed(records.ages(self.function.delay))
        coverage = check_float("coverage", coverage, True, below=1)
        values = forecast.mean, *forecast.interval(coverage), np.where(np.isinf(ages), np.nan, ages)
        columns: dict[str, Any] = {
            f"{name} {part}": own[:, o]
            for o, name in enumerate(schema.output_names)
            for part, own in zip(("predicted", "low", "high", "age"), values, strict=True)
        }
        notes = [[""] * len(records)]
        if schema.inputs:
            notes = [schema.remarks(schema.prepare(X), "held its last value")]
        for name, own in zip(schema.output_names, ages.T.tolist(), strict=True):
            notes.append([_staleness(name, age, self.function.delay) for age in own])
        columns["outside_data"] = self._outside(records, forecast.mean)
        columns["note"] = ["; ".join(filter(None, row)) for row in zip(*notes, strict=True)]
        found = pd.DataFrame(
            columns, X.index if hasattr(X, "columns") and hasattr(X, "index") else None
        )
        found.attrs["notes"] = (
            time_order(as_frame(X), schema.run)[1]
            if schema.from_table and hasattr(X, "columns")
            else []
        )
        return found

    def awaited(self, X: Any, y: Any = None, groups: Any = None) -> Forecast:
        return self._along(self.records(X, y, groups))

    def mean(self, x: Floats) -> Floats:
        return self.forecast(x).mean

    def forecast(self, x: Floats) -> Forecast:
        if not self.function.comes_to_rest:
            raise ValueError(
                "This model has no steady state: like the level in a tank, an output keeps moving "
                "for longer than its records last. See `step_response` for its rates."
            )
        each = self.function.steady(x)
        width = self.horizons.at_rest(disagreement(each))
        return Forecast(
            self.function.joined(each), width, width, self.horizons.tails, self.function.bounds
        )

    def set_aside_in_words(self) -> str:
        if self.discounted is None or not self.discounted.any():
            return ""
        cells = [
            f"{name} = {value:.6g} in row {row}"
            for row, name, value, _ in self.set_aside.itertuples()
        ]
        return (
            f'Set aside as spikes: {listing(cells)}. If they are real, fit with `outliers="keep"`.'
        )

    def _expected(self, x: Floats) -> Floats:
        return np.full((len(x), len(self.schema.outputs)), np.nan)

    def unproven(self, x: Floats) -> list[str]:
        words = "The model comes to rest far past the outputs that were measured, or not at all"
        far = self._is_beyond(self.mean(x))
        return [
            words if own else other for own, other in zip(far, super().unproven(x), strict=True)
        ]

    def records(self, X: Any, y: Any = None, groups: Any = None) -> Records:
        """Raw data as the model follows them."""
        schema, order = self.schema, None
        table = as_frame(X) if schema.from_table and hasattr(X, "columns") else None
        if table is not None:
            order = time_order(table, schema.run)[0]
            schema.check_spacing(table)
            groups = (
                runs_of(schema.select(table)[schema.run])
                if schema.run and groups is None
                else groups
            )
            y = table if y is None and schema.outputs_in(table.columns) else y
        known = None if y is None else schema.measured(y, by_name=y is table)
        if X is None and (schema.inputs or known is None):
            raise ValueError("Give the inputs or, for a model that has none, the outputs.")
        if table is not None:
            u = (
                schema.numbers(schema.prepare(table), fills=False)
                if schema.inputs
                else np.empty((len(table), 0))
            )
        else:
            u = np.empty((len(known), 0)) if X is None and known is not None else self._inputs(X)
        known = np.full((len(u), len(schema.outputs)), np.nan) if known is None else known
        if known.shape != (len(u), len(schema.outputs)) or not len(u):
            raise ValueError(
                f"y must have one row for each of the {len(u)} rows of inputs, and "
                f"{len(schema.outputs)} columns, but has shape {known.shape}."
            )
        # No process gets there, so such a value is a code or a fault.
        known = np.where(known == np.clip(known, *self.function.rule[[LOW, HIGH]]), known, np.nan)
        group = None if groups is None else group_codes(groups, len(u))
        return Records.of(
            u, known, np.array([c.fill for c in schema.features], float), group, order
        )

    def _inputs(self, X: Any) -> Floats:
        schema = self.schema
        u = as_floats(schema.select(X) if schema.named_inputs and hasattr(X, "columns") else X, "U")
        u = u[:, None] if u.ndim == 1 else u
        if u.ndim != 2 or u.shape[1] != len(schema.features):
            raise ValueError(f"U must have shape (rows, {len(schema.features)}), not {u.shape}.")
        require_finite(u, "U", schema.feature_names, gaps=True)
        return u

    def _along(self, records: Records) -> Forecast:
        narx = self.function
        each = narx.paths(records, backends.load(self.backend, self.n_jobs))
        width = records.as_listed(
            self.horizons.along(records, narx.lags, narx.delay, disagreement(each))
        )
        return Forecast(
            records.as_listed(narx.joined(each)), width, width, self.horizons.tails, narx.bounds
        )

    def _outside(self, records: Records, predicted: Floats) -> Bools:
        far = self._is_beyond(predicted) | records.as_listed(records.held > _MOST_HELD)
        return (
            far | self.domain.outside(records.as_listed(records.u)) if self.schema.inputs else far
        )

    def _is_beyond(self, y: Floats) -> Bools:
        low, high = np.array([(c.low, c.high) for c in self.schema.outputs], float).T
        return np.asarray((np.abs(y - np.clip(y, low, high)) > _BEYOND * (high - low)).any(axis=1))

    @cached_property
    def domain(self) -> Domain:
        """Successive rows are no independent neighbours."""
        if not self.schema.inputs:
            raise ValueError("This needs a model with inputs.")
        x = self.training.x
        return Domain(self.schema, x, np.arange(len(x)) * 10 // len(x))

    @cached_property
    def partial_domains(self) -> dict[int, Domain]:
        return {}

    @property
    def rests_in_its_rows(self) -> bool:
        return False


def _staleness(name: str, age: float, delay: int) -> str:
    if age == np.inf:
        return f"no measurement of {name} yet, so it is simulated"
    return f"{name} is simulated from its value {age:.0f} rows before" * (age > delay)
