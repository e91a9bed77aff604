"""A model's columns, and the one way in which a raw table becomes its numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.checks import as_floats, as_frame, names_of, require_finite, unwrapped
from manyfit.data.columns import Column, as_numbers, check_prefixes, stated_units, with_ranges
from manyfit.data.names import find_column, levels_of, matches, numbered, plain, position
from manyfit.data.relations import LEEWAY, Relation, find_relations
from manyfit.data.ruler import Ruler
from manyfit.data.sequence import averaged, past_values, rows_held, spacing_of, time_order
from manyfit.data.times import clock_of
from manyfit.options import check_choice


class Prepared(NamedTuple):
    """A table with a column per input. Gaps are not yet filled, nor levels encoded."""

    table: pd.DataFrame
    early: Bools  # too early in its run to have its past values
    notes: list[str]
    # By target whose past has gaps: per row, for how many rows an older value was held in its place
    stale: dict[str, Floats]


def stale_in_words(stale: dict[str, Floats]) -> str:
    name, held = max(stale.items(), key=lambda each: each[1].max())
    return (
        f"In {np.count_nonzero(held)} rows the latest value of {name} is missing, and this model "
        f"holds the one before, for up to {held.max():.0f} rows. Its intervals do not allow for "
        "that. Fit it again with `delay=`, or as a NetNarx: such a model runs on its own "
        "predictions."
    )


@dataclass(frozen=True)
class Schema:
    """The inputs and outputs of a model.

    The networks read `features`: the inputs that are numbers, then a flag of 0 or 1 for each level
    of each text input, such as "catalyst=tin".

    Attributes
    ----------
    inputs, outputs : tuple of Column
        Each has a `name`, `unit`, `kind`, `low`, `high`, `fill` for a gap, and `levels`.
    relations : tuple of Relation
        Linear relations that the training rows keep, such as a mixture's sum.
    missing : tuple of str
        The codes for "no value".
    """

    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    named_inputs: bool = True  # Otherwise `predict` takes columns by position.
    named_outputs: bool = True
    flat: bool = False  # Predictions are (rows,), as the target was.
    from_table: bool = False  # `predict` fills gaps, as the fit did.
    missing: tuple[str, ...] = ()  # codes for "no value"
    run: str | None = None  # the column that names each row's run, which no lag crosses
    relations: tuple[Relation, ...] = ()
    # In seconds. The inputs of a log are averaged over the window that ends a dead time before.
    window: float = 0.0
    dead_time: float = 0.0
    decimal: str = ""  # the decimal mark of the training file, if it showed one
    spacing: float = 0.0  # the seconds between rows, for a model with a past, if timestamps gave it

    @classmethod
    def of(cls, X: Any, y: Any, inputs: int, target_shape: tuple[int, ...]) -> Self:
        """The names and units that X and y carry, if any. `described` adds the rest."""
        units = stated_units(X) | stated_units(y)
        given = names_of(X), names_of(y)
        spare = numbered("x", inputs), numbered("y", target_shape[0] if target_shape else 1)
        ins, outs = (
            tuple([Column(name, units.get(name, "")) for name in names or otherwise])
            for names, otherwise in zip(given, spare, strict=True)
        )
        return cls(ins, outs, bool(given[0]), bool(given[1]), not target_shape)

    def described(self, inputs: Any, y: Floats) -> Self:
        """With the kinds, ranges, fills, levels and relations of these training rows."""
        numeric = [c for c in self.inputs if c.kind != "levels"]
        is_table = isinstance(inputs, pd.DataFrame)
        x = inputs[[c.name for c in numeric]].to_numpy(np.float64) if is_table else inputs
        found = with_ranges([*numeric, *self.outputs], np.hstack([x, y]))
        free = [i for i, c in enumerate(found[: len(numeric)]) if c.low != c.high and not c.lag]
        relations, rest = find_relations([found[i].name for i in free], x[:, free]), iter(found)
        ins = [
            c.with_levels(inputs[c.name]) if c.kind == "levels" else next(rest) for c in self.inputs
        ]
        return replace(self, inputs=tuple(ins), outputs=tuple(rest), relations=relations)

    @cached_property
    def features(self) -> tuple[Column, ...]:
        flags = [
            Column(f"{c.name}={level}", "", "two-valued", 0.0, 1.0, 0.0, (level,), c.name)
            for c in self.inputs
            for level in c.levels
        ]
        return (*(c for c in self.inputs if c.kind != "levels"), *flags)

    @cached_property
    def related(self) -> set[str]:
        """The inputs that are part of a relation."""
        return {name for each in self.relations for name in each.names}

    @cached_property
    def ruler(self) -> Ruler:
        return Ruler.of(self.features)

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.features]

    @property
    def output_names(self) -> list[str]:
        return [column.name for column in self.outputs]

    @property
    def sources(self) -> list[str]:
        """The columns that a table must have."""
        names = [column.source or column.name for column in self.inputs]
        return list(dict.fromkeys([*names, self.run] if self.run else names))

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {column.name: column.levels for column in self.inputs if column.kind == "levels"}

    @cached_property
    def flags(self) -> dict[str, Ints]:
        """The positions of each text input's features."""
        return {name: np.array(self.positions(name)) for name in self.levels}

    @cached_property
    def relation_matrix(self) -> tuple[Floats, Floats, Floats]:
        """The factors, (relations, features), the totals, and by how much a row may miss them."""
        factors = np.zeros((len(self.relations), len(self.features)))
        for row, relation in zip(factors, self.relations, strict=True):
            row[[self.positions(name)[0] for name in relation.names]] = relation.factors
        span = np.array([(c.high or 0) - (c.low or 0) for c in self.features])
        totals = np.array([relation.total for relation in self.relations])
        return factors, totals, LEEWAY * np.abs(factors * span).max(axis=1, initial=0)

    def breaks_relations(self, x: Floats) -> Bools:
        """(rows, relations)"""
        factors, totals, leeway = self.relation_matrix
        return np.asarray(np.abs(x @ factors.T - totals) > leeway)

    def decode(self, x: Floats) -> pd.DataFrame:
        """Features as a table of the inputs, with levels by name."""
        columns: dict[str, Any] = dict(zip(self.feature_names, x.T, strict=True))
        for name, own in self.flags.items():
            columns[name] = np.array(self.levels[name], object)[x[:, own].argmax(axis=1)]
        return pd.DataFrame({column.name: columns[column.name] for column in self.inputs})

    def positions(self, name: Any) -> list[int]:
        """Of an input's features: its own, or a flag for each of its levels."""
        flags = [f"{name}={level}" for level in self.levels.get(name, ())]
        return [position(each, self.feature_names) for each in flags or [name]]

    def as_features(self, values: Mapping[Any, Any]) -> dict[int, Any]:
        """Values for some inputs, by the features' positions. A level sets its input's flags."""
        found: dict[int, Any] = {}
        for name, value in values.items():
            if levels := self.levels.get(name):
                level = self.level(name, value)
                found |= zip(self.positions(name), (float(v == level) for v in levels), strict=True)
            else:
                found[position(name, self.feature_names)] = value
        return found

    def level(self, name: str, value: Any) -> str:
        """The level of a text input that a user means."""
        column = next(column for column in self.inputs if column.name == name)
        code = column.level_codes(pd.Series([value]))[0]
        return column.levels[code] if code >= 0 else check_choice(name, value, column.levels)

    def encode(self, X: Any) -> Floats:
        """The features, (rows, features). A row that cannot be predicted holds NaN."""
        if self.from_table:
            return self.numbers(self.prepare(X))
        if self.named_inputs and hasattr(X, "columns"):
            X = self.select(X)
        x = as_floats(X, "X")
        if x.ndim != 2 or x.shape[1] != len(self.inputs):
            raise ValueError(f"X must have shape (rows, {len(self.inputs)}), not {x.shape}.")
        require_finite(x, "X", self.feature_names if self.named_inputs else None)
        return x

    def select(self, X: Any) -> pd.DataFrame:
        """The `sources`, by name in any case or, of an array, by position."""
        is_named = self.named_inputs or set(self.sources) & set(names_of(X) or ())
        if not hasattr(X, "columns") or not is_named:
            if np.ndim(X := unwrapped(X)) != 2 or np.shape(X)[1] != len(self.sources):
                raise ValueError(
                    f"X needs the columns {self.sources}, but has shape {np.shape(X)}."
                )
            return pd.DataFrame(X).set_axis(self.sources, axis=1)
        table = as_frame(X)
        found = [find_column(name, table.columns, partly=False) for name in self.sources]
        if len(set(found)) < len(found):
            twice = next(name for name in found if found.count(name) > 1)
            raise ValueError(
                f"Column {twice!r} fits two of {self.sources}. Give both, spelt exactly."
            )
        for pair in zip(self.sources, found, strict=True):
            check_prefixes(*pair)
        units = stated_units(table)
        self.check_units(dict(zip(self.sources, map(units.get, found), strict=True)))
        return table[found].set_axis(self.sources, axis=1)

    def outputs_in(self, columns: Any) -> dict[int, str]:
        """The outputs that these columns hold, each with its name there."""
        names = [str(name) for name in columns]
        own = [o for o, name in enumerate(self.output_names) if matches(name, names, partly=False)]
        return {o: find_column(self.output_names[o], names, partly=False) for o in own}

    def check_units(self, units: dict[str, Any]) -> None:
        for column in self.inputs if units else ():
            column.check_unit(units.get(column.source or column.name))

    def check_spacing(self, table: pd.DataFrame) -> None:
        found = self.spacing and spacing_of(table, self.run)
        if found and not 0.8 < found / self.spacing < 1.25:
            raise ValueError(
                f"The rows are {found:g} s apart, but the model was trained on rows "
                f"{self.spacing:g} s apart. Resample them to that step."
            )

    def prepare(self, X: Any) -> Prepared:
        raw, whole = self.select(X), as_frame(X) if hasattr(X, "columns") else None
        numeric = {c.source or c.name: c for c in self.inputs[::-1] if c.kind != "levels"}
        fractions, hours = (set(map(plain, raw.attrs.get(k, ()))) for k in ("fractions", "hours"))
        table = pd.DataFrame(
            {
                name: self._read(v, numeric[name], plain(name) in fractions, plain(name) in hours)
                if name in numeric
                else v.array
                for name, v in raw.items()
            },
            range(len(raw)),
        )
        early, notes, stale = np.zeros(len(table), bool), [], {}
        if self.window and whole is not None and (clock := clock_of(whole)):
            ends = clock.times.reset_index(drop=True) - pd.Timedelta(seconds=self.dead_time)
            table, early = averaged(table, clock, ends, self.window)
            notes = ["The inputs were averaged over the window of the fit, before its dead time."]
        if shifts := [(column.source, column.lag) for column in self.inputs if column.lag]:
            self.check_spacing(raw if whole is None else whole)
            order, notes = time_order(raw if whole is None else whole, self.run)
            bridged = {column.source for column in self.inputs if column.bridged}
            past, early = past_values(table, shifts, bridged, self.run, order)
            for name in sorted(bridged):
                delay = min(lag for source, lag in shifts if source == name)
                if (held := rows_held(table, name, delay, self.run, order)).any():
                    stale[name] = held
            table = pd.concat([table, past], axis=1)
        return Prepared(
            table[[c.name for c in self.inputs]].set_axis(raw.index), early, notes, stale
        )

    def targets(self, y: Any) -> Floats:
        """(rows, outputs). A table that has the outputs' names goes by them."""
        table = as_frame(y) if hasattr(y, "columns") else pd.DataFrame(unwrapped(y))
        table = table[self.output_names] if set(self.output_names) <= set(table) else table
        return np.column_stack([self._read(column) for _, column in table.items()])

    def measured(self, y: Any, by_name: bool = False) -> Floats:
        """New values of the outputs, (rows, outputs). One that a table lacks is a column of
        gaps."""
        if not hasattr(y, "columns") or not (by_name or self.named_outputs):
            found = self.targets(y)
        else:
            y, units = as_frame(y), stated_units(y)
            found = np.full((len(y), len(self.outputs)), np.nan)
            if not (names := self.outputs_in(y.columns)):
                raise ValueError(f"There is no column {self.output_names[0]!r} among {list(y)}.")
            for o, name in names.items():
                self.outputs[o].check_unit(units.get(name))
                kinds = (name in y.attrs.get(kind, ()) for kind in ("fractions", "hours"))
                found[:, o] = self.outputs[o].measured_as_trained(self._read(y[name]), *kinds)
        require_finite(found, "y", None, gaps=True)
        return found

    def _read(
        self,
        cells: pd.Series,
        column: Column | None = None,
        is_fraction: bool = False,
        is_hours: bool = False,
    ) -> Floats:
        """A column that must hold numbers, with a gap for each missing code."""
        found = as_numbers(cells, self.missing)
        if len(found.stray):
            text = found.stray.iloc[0]
            raise ValueError(f"Column {cells.name!r} must hold numbers, but has {text!r}.")
        if column is None:
            return found.values
        column.check_unit(found.unit)
        return column.scaled_as_trained(
            found.values, is_fraction or found.is_fraction, is_hours or found.is_hours
        )

    def numbers(self, prepared: Prepared, unseen: float = np.nan, fills: bool = True) -> Floats:
        """A gap gets its fill, and all the flags of a level that was never seen get `unseen`."""
        numeric = [column for column in self.inputs if column.kind != "levels"]
        names = [column.name for column in numeric]
        x = prepared.table[names].to_numpy(np.float64)
        require_finite(x, "X", names, gaps=True)
        parts = [
            np.where(np.isnan(x) & fills, np.array([column.fill for column in numeric], float), x)
        ]
        for column in self.inputs:
            if count := len(column.levels):
                flags = np.vstack([np.eye(count), np.full(count, unseen)])
                parts.append(flags[column.level_codes(prepared.table[column.name])])
        return np.where(prepared.early[:, None], np.nan, np.hstack(parts))

    def remarks(self, prepared: Prepared, for_a_gap: str = "") -> list[str]:
        """Per row, what was filled in or not recognised."""
        found: list[list[str]] = [[] for _ in prepared.early]
        for column in sorted(self.inputs, key=lambda column: column.kind == "levels"):
            name, own = column.name, prepared.table[column.name]
            if column.kind == "levels":
                new = np.flatnonzero(column.level_codes(own) < 0)
                for row, level in zip(new, levels_of(own.iloc[new]), strict=True):
                    found[row].append(f"{name} {level!r} was not in the training rows")
            else:
                used = "" if column.fill is None else f": {for_a_gap or f'used {column.fill:.6g}'}"
                for row in np.flatnonzero(own.isna()):
                    found[row].append(f"{name} is blank{used}")
        for name, held in prepared.stale.items():
            for row in np.flatnonzero(held):
                found[row].append(
                    f"{name} is stale by {held[row]:.0f} rows: the interval is too narrow"
                )
        early = "too early to have its lagged values"
        return [early if e else "; ".join(f) for e, f in zip(prepared.early, found, strict=True)]

    def table(self) -> pd.DataFrame:
        """A row per input and output, for people to read."""
        found = pd.DataFrame([*self.inputs, *self.outputs]).set_index("name")[
            ["unit", "kind", "low", "high", "levels"]
        ]
        found.insert(0, "role", ["input"] * len(self.inputs) + ["output"] * len(self.outputs))
        return found.assign(levels=found["levels"].map(", ".join))
