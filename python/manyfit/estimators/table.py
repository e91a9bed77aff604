"""A model together with the preparation of its table, as the command line fits and saves it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from manyfit.arrays import TRAIN, Bools, Floats, Ints
from manyfit.data.checks import as_frame, check_roles, check_weights, names_of, one_per_row
from manyfit.data.columns import Column, Missing, as_numbers, is_text, missing_codes, stated_units
from manyfit.data.names import find_column, is_numeric
from manyfit.data.schema import Prepared, Schema
from manyfit.data.sequence import lagged_name, runs_of, spacing_of, time_order
from manyfit.estimators.base import Regressor, report_set_aside
from manyfit.estimators.lags import Lags
from manyfit.estimators.narx import NetNarx
from manyfit.estimators.regressor import NetRegressor
from manyfit.estimators.sweep import NetSweep
from manyfit.model.dynamic import DynamicModel
from manyfit.model.model import SetAsideWarning
from manyfit.options import is_auto


@dataclass(eq=False, repr=False)
class TableModel(Regressor):
    """Picks a table's columns by name, adds lags, fills gaps and encodes text, then fits.

    A row that lacks its past, or has a level never seen, is predicted as NaN.

    Parameters
    ----------
    estimator : NetRegressor, NetSweep or NetNarx, optional
        A NetNarx takes the rows in the order of the table's timestamps. It predicts from the
        targets' columns too, where the table has them. Of `lags` it uses only the group.
    inputs : list of str, optional
        By default every column but the targets and the lags' group.
    lags : Lags, optional
    missing : list
        Codes for "no value", in this table and in later ones.

    Attributes
    ----------
    model_ : Model
    estimator_ : the fitted estimator, which takes the prepared columns
    used_ : array of bool
        The rows that have a target, an input and their past.
    row_numbers_ : array of int
        The used rows' ids: their positions or, from `analyze` on a file, their numbers in it.
    verdicts_, source_
        From `analyze`: each target's verdict, and the digest of the file.
    """

    estimator: NetRegressor | NetSweep | NetNarx | None = None
    inputs: Sequence[str] | None = None
    _: KW_ONLY
    lags: Lags | None = None
    missing: Missing = ()

    saved_attributes = ("estimator_", "inputs_", "lags_", "used_")

    def fit(
        self,
        X: pd.DataFrame,
        y: pd.Series | pd.DataFrame,
        groups: ArrayLike | None = None,
        subset: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`groups`, `subset` and `sample_weight` are as for `NetRegressor`, one per row of X."""
        with self._refitting():
            table, schema, prepared, values, used = self._prepared(X, y, subset, sample_weight)
            if isinstance(self.estimator, NetNarx):
                if subset is not None or sample_weight is not None:
                    raise ValueError("A NetNarx takes no subset and no sample_weight.")
                return self._fit_in_time(table, schema, prepared, values, groups)
            per_row = {"groups": groups, "subset": subset, "sample_weight": sample_weight}
            params = {
                k: one_per_row(v, len(X), k)[used] for k, v in per_row.items() if v is not None
            }
            x = pd.DataFrame(schema.numbers(prepared, unseen=0)[used], columns=schema.feature_names)
            x.attrs["units"] = {
                column.name: column.unit for column in (*schema.features, *schema.outputs)
            }
            known = pd.DataFrame(values[used], columns=schema.output_names)
            estimator = NetRegressor() if self.estimator is None else clone(self.estimator)
            net: Any = getattr(estimator, "estimator", estimator)
            if isinstance(net.monotonic_cst, Mapping):
                net.monotonic_cst = _with_their_past(net.monotonic_cst, schema)
            if schema.run and groups is None:
                params["groups"] = runs_of(table[schema.run])[used]
            if prepared.early.any() and "groups" not in params and is_auto(net.ordered):
                net.ordered = True  # Neighbouring rows share their past values.
            with warnings.catch_warnings(action="ignore", category=SetAsideWarning):
                self.estimator_ = estimator.fit(
                    x, known.squeeze(axis=1) if schema.flat else known, **params
                )
            model = self.estimator_.model_
            rows = replace(model.training, ids=np.flatnonzero(used))
            self.model_ = replace(model, schema=schema, rows=rows)
        report_set_aside(self.model_)
        return self

    def _fit_in_time(
        self, table: pd.DataFrame, schema: Schema, prepared: Prepared, values: Floats, groups: Any
    ) -> Self:
        if any(column.lag for column in schema.inputs):
            raise ValueError("A NetNarx finds its own past values. Give Lags only the group.")
        order, self.used_ = time_order(table, schema.run)[0], np.ones(len(table), bool)
        groups = runs_of(table[schema.run]) if schema.run and groups is None else groups
        u = pd.DataFrame(schema.numbers(prepared, fills=False)[order], columns=schema.feature_names)
        y = pd.DataFrame(values[order], columns=schema.output_names)
        with warnings.catch_warnings(action="ignore", category=SetAsideWarning):
            self.estimator_ = clone(self.estimator).fit(
                u,
                y.squeeze(axis=1) if schema.flat else y,
                None if groups is None else one_per_row(groups, len(y), "groups")[order],
            )
        rows = self.estimator_.model_.training
        rows = replace(rows, place=rows.place[np.argsort(order)])
        # The outputs' ranges leave out any spikes.
        pairs = zip(schema.outputs, self.estimator_.model_.schema.outputs, strict=True)
        schema = replace(
            schema, outputs=tuple(c._replace(low=own.low, high=own.high) for c, own in pairs)
        )
        self.model_ = replace(self.estimator_.model_, schema=schema, rows=rows)
        report_set_aside(self.model_)
        return self

    @property
    def row_numbers_(self) -> Ints:
        return self.model_.training.ids

    @property
    def verdicts_(self) -> dict[str, str]:
        return dict(self.model_.verdicts)

    @property
    def source_(self) -> str | None:
        return self.model_.source

    def rows(self, X: Any, y: Any) -> tuple[Schema, Floats, Floats, Bools]:
        """What a fit would train on: the schema, the features and targets, and the used rows."""
        _, schema, prepared, values, used = self._prepared(X, y, None, None)
        return schema, schema.numbers(prepared, unseen=0)[used], values[used], used

    def _prepared(
        self, X: Any, y: Any, subset: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> tuple[pd.DataFrame, Schema, Prepared, Floats, Bools]:
        if not hasattr(X, "columns") or not (hasattr(y, "columns") or hasattr(y, "name")):
            raise ValueError("X must be a table, and y its target column(s): table[name].")
        table, targets = as_frame(X), as_frame(y)
        if len(targets) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(targets)}.")
        if names_of(y) is None:  # A made-up name must not push out an input of that name.
            others = [n for n, v in targets.items() if n in table and not _equal(table[n], v)]
            targets = targets.rename(columns={name: f"target {name}" for name in others})
        schema = self._schema(table, targets, flat=not hasattr(y, "columns"))
        prepared, values = schema.prepare(table), schema.targets(targets)
        is_blank = np.isnan(values).all(axis=1)
        is_blank |= prepared.table.isna().all(axis=1).to_numpy() & bool(schema.inputs)
        used = self.used_ = ~prepared.early & ~is_blank
        if used.sum() < (3 if prepared.early.any() else 1):
            raise ValueError(f"Rows with a target and all of their past values: only {used.sum()}.")
        weight, role = check_weights(sample_weight, len(X)), check_roles(subset, len(X))
        if not (training := used & (role == TRAIN) & (weight > 0)).any():
            raise ValueError("No training row has a target and a weight above 0.")
        return (
            table,
            schema.described(prepared.table[training], values[training]),
            prepared,
            values,
            used,
        )

    def _schema(self, table: pd.DataFrame, targets: pd.DataFrame, flat: bool) -> Schema:
        """Which columns are inputs, and which of those are text."""
        codes, lags = missing_codes(self.missing), clone(self.lags or Lags())
        apart = lags.columns_apart(table)
        self.inputs_ = [name for name in table if name not in (*targets, *apart)]
        if self.inputs is not None:
            self.inputs_ = [find_column(str(n), table.columns, partly=False) for n in self.inputs]
        if both := [name for name in self.inputs_ if name in targets and name not in apart]:
            raise ValueError(f"{both[0]!r} cannot be both an input and a target.")
        text = [name for name in self.inputs_ if is_text(table[name], codes)]
        # The lags see these columns alone, so that no target becomes an input unasked.
        own = table[list(dict.fromkeys([*self.inputs_, *apart]))].head(0)
        lags.fit(
            own.astype({n: float for n in self.inputs_ if n not in text and not is_numeric(own[n])})
        )
        self.lags_, units = self.lags and lags, stated_units(table) | stated_units(targets)
        fractions = table.attrs.get("fractions", ())
        inputs = [
            Column(
                name,
                units.get(name, ""),
                "levels" if name in text else "real",
                percent=name in fractions,
            )
            for name in lags.present_
        ]
        for name, lag in lags.shifts_:
            past = Column(lagged_name(name, lag), units.get(name, ""), source=name, lag=lag)
            inputs.append(past._replace(bridged=name in lags.targets_))
        if not inputs and not isinstance(self.estimator, NetNarx):
            raise ValueError("No column is left as an input.")
        outputs = tuple(
            Column(name, units.get(name, ""), percent=name in fractions) for name in targets
        )
        return Schema(
            tuple(inputs),
            outputs,
            flat=flat,
            from_table=True,
            missing=codes,
            run=lags.group_,
            decimal=table.attrs.get("decimal", ""),
            spacing=spacing_of(table, lags.group_)
            if lags.shifts_ or isinstance(self.estimator, NetNarx)
            else 0.0,
        )

    def _checked(self, X: Any, reset: bool = False) -> Any:
        return X  # The schema picks the columns.

    def _scored(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        """Rows too early for their lags do not count. A new level counts as none of the known."""
        schema = self.model_.schema
        prepared, observed = schema.prepare(X), schema.targets(y)
        if len(observed) == len(prepared.early):
            observed = np.where(prepared.early[:, None], np.nan, observed)
        if isinstance(self.model_, DynamicModel):
            return observed, self.model_.predict(X, y=observed).reshape(len(observed), -1)
        return observed, self.model_.mean(schema.numbers(prepared, unseen=0))


def _with_their_past(directions: Mapping[Any, int], schema: Schema) -> dict[str, int]:
    """An input's direction also holds for its past values."""
    found: dict[str, int] = {}
    names = list(dict.fromkeys([*schema.sources, *schema.feature_names]))
    for given, sign in directions.items():
        name = find_column(str(given), names, partly=False)
        if name in schema.levels:
            raise ValueError(f"{name!r} is text, so nothing can rise or fall with it.")
        found |= {c.name: sign for c in schema.features if name in (c.name, c.source)}
    return found


def _equal(first: pd.Series, second: pd.Series) -> bool:
    return np.array_equal(
        as_numbers(first, ()).values, as_numbers(second, ()).values, equal_nan=True
    )
