"""A fitted model as a value."""

import html
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manyfit import backends, files
from manyfit.arrays import TRAIN, AnyArray, Bools, Floats, Ints
from manyfit.data.dataset import Dataset
from manyfit.data.schema import Schema, stale_in_words
from manyfit.data.units import named
from manyfit.model.calibration import Calibration
from manyfit.model.domain import Domain
from manyfit.model.ensemble import Ensemble, Stack
from manyfit.model.forecast import Forecast, Tails
from manyfit.model.functions import Chain, Foreign, RadialBasis
from manyfit.model.network import Network
from manyfit.options import check_float
from manyfit.words import listing

REFUSAL = "Do not use"


class SetAsideWarning(UserWarning):
    """A fit took some values for gross errors."""


class Once[T]:
    """What a fit need not wait for: the first call computes it, and later calls give it again."""

    def __init__(self, compute: Callable[..., T]) -> None:
        self._compute, self._found = compute, list[T]()

    def __call__(self, *arguments: Any) -> T:
        if not self._found:
            self._found.append(self._compute(*arguments))
        return self._found[0]


def _freeze(value: Any) -> None:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, tuple) or (is_dataclass(value) and not isinstance(value, Foreign)):
        for part in value if isinstance(value, tuple) else vars(value).values():
            _freeze(part)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that fitting, loading, pruning or importing gives. It cannot be changed.

    `predict`, `predict_interval`, `predict_table`, `outside_data` and `input_gradient` take raw
    data. `mean`, `interval` and `domain` take the features that `schema.encode` makes of them.

    Attributes
    ----------
    schema : Schema
        The columns: names, units, kinds, ranges, levels, lags and missing codes.
    function
        What it computes from the features; for networks, an `Ensemble`.
    rows : Dataset or None
        The training rows, as features. An imported network has none.
    verdicts : mapping of output to text
        From `analyze`.
    note : str
        From `compact`: what was lost.
    source : str or None
        From `analyze`: the SHA-256 of each data file, with spaces between.
    """

    schema: Schema
    function: Ensemble | Chain | RadialBasis | Foreign
    rows: Dataset | None = None
    # The calibration; or why there is none; or what will train the folds for it, given a backend.
    calibrator: Calibration | str | Once[Calibration | str] = "It has no held-out errors."
    discounted: Bools | None = None  # (rows, outputs): gross errors, which did not train
    verdicts: Mapping[str, str] = field(default_factory=dict)
    source: str | None = None
    errors: tuple[float, ...] | None = None  # per output: the RMSE that its verdict rests on
    note: str = ""
    directions: tuple[int, ...] | None = None  # per feature, from `monotonic_cst`
    backend: str = "auto"
    n_jobs: int | None = None
    origin: Any = None  # The record of the training, for `replay` and `prune`. It is not saved.

    def __post_init__(self) -> None:
        vars(self)["verdicts"] = MappingProxyType(dict(self.verdicts))
        _freeze((self.function, self.rows, self.calibrator, self.discounted))

    @classmethod
    def of(cls, names: Schema, function: Any, data: Dataset, **more: Any) -> Model:
        """With the training rows of `data`, which describe the columns that `names` lists."""
        rows = data.having(TRAIN)
        return cls(names.described(rows.x, rows.y), function, rows, **more)

    def predict(self, X: ArrayLike) -> Floats:
        """The prediction, shaped like the `y` that was fitted."""
        return self.shaped(self.mean(self._encoded(X)))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds (low, high) that hold a new measurement with probability `coverage`.

        They come from held-out residuals, and widen where the noise does or the networks disagree.
        They say nothing about rows that `outside_data` flags. Unless the model is the default blend
        or was loaded, the first call repeats the fit on five folds.
        """
        low, high = self.interval(self._encoded(X), coverage, required=True)
        return self.shaped(low), self.shaped(high)

    def _encoded(self, X: Any) -> Floats:
        if not any(column.bridged for column in self.schema.inputs):
            return self.schema.encode(X)
        if stale := (prepared := self.schema.prepare(X)).stale:
            warnings.warn(stale_in_words(stale), stacklevel=3)
        return self.schema.numbers(prepared)

    def outside_data(self, X: ArrayLike) -> Bools:
        """True where a row is unlike any training row, past the ranges or in an empty corner."""
        return self.domain.outside(self.schema.encode(X))

    def input_gradient(self, X: ArrayLike) -> Floats:
        """Derivatives of the outputs by the features, (rows, outputs, features)."""
        x = self.schema.encode(X)
        unknown = np.isnan(x).any(axis=1).reshape(-1, 1, 1)
        return np.where(unknown, np.nan, self.function.slopes(np.nan_to_num(x)))

    def predict_table(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Per row: each target's prediction and interval, `outside_data`, and a `note`.

        Columns go by name, and gaps are filled. What the model cannot give is left blank.
        """
        prepared = self.schema.prepare(X)
        x = self.schema.numbers(prepared)
        values = self.mean(x), *self.interval(x, coverage)
        columns: dict[str, Any] = {
            f"{name} {part}": own[:, o]
            for o, name in enumerate(self.schema.output_names)
            for part, own in zip(("predicted", "low", "high"), values, strict=True)
        }
        columns["outside_data"] = None if self.rows is None else self.domain.outside(x)
        notes = self.schema.remarks(prepared)
        if self.rows is not None:
            pairs = zip(notes, self.unproven(x), strict=True)
            notes = ["; ".join(filter(None, pair)) for pair in pairs]
        found = pd.DataFrame(columns | {"note": notes}, prepared.table.index)
        stale = [stale_in_words(prepared.stale)] if prepared.stale else []
        found.attrs["notes"] = prepared.notes + stale
        return found

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, with its training rows. `manyfit.load` reads it back."""
        from manyfit.model.stored import write_model

        write_model(self, path)

    def check_not_its_data(self, path: Path) -> None:
        if self.source and path.is_file() and files.sha256(path) in self.source.split():
            raise ValueError(f"{path} is the model's own data, and is never overwritten.")

    def mean(self, x: Floats) -> Floats:
        """(rows, outputs)"""
        return self.function.predict(x, backends.load(self.backend, self.n_jobs))

    def interval(self, x: Floats, coverage: float, required: bool = False) -> tuple[Floats, Floats]:
        """Each (rows, outputs). A model without intervals gives NaN, unless they are `required`."""
        coverage = check_float("coverage", coverage, True, below=1)
        if not (required or self.has_intervals):
            return (np.full((len(x), len(self.schema.outputs)), np.nan),) * 2
        return self.forecast(x).interval(coverage)

    @property
    def has_intervals(self) -> bool:
        return not isinstance(self.last_stage._calibrated(), str)

    @property
    def rests_in_its_rows(self) -> bool:
        """Whether each training row's outputs are those that its inputs lead to."""
        return True

    def awaited(self, X: Any, y: Any = None, groups: Any = None) -> Forecast:
        """The forecast of raw rows. Only a model with memory has a use for their outputs and
        runs."""
        return self.forecast(self.schema.encode(X))

    def forecast(self, x: Floats) -> Forecast:
        if isinstance(self.function, Chain):
            return self.function.second.forecast(self.function.second_inputs(x))
        calibration, backend = self.calibration, backends.load(self.backend, self.n_jobs)
        middle, variance = self.ensemble.spread(x, backend)
        if calibration.committee:
            variance = calibration.committee.spread(x, backend)[1]
        widths = calibration.widths(x, middle, variance)
        return Forecast(middle, *widths, self.tails, self.ensemble.bounds)

    @cached_property
    def tails(self) -> Tails:
        return Tails(partial(self.calibration.factors, self.training))

    def settled(self) -> Model:
        """The same model with nothing left to train, as it is saved."""
        if isinstance(function := self.function, Chain):
            function = replace(
                function, first=function.first.settled(), second=function.second.settled()
            )
        return replace(self, function=function, calibrator=self._calibrated(), origin=None)

    def _calibrated(self) -> Calibration | str:
        if not isinstance(self.calibrator, Once):
            return self.calibrator
        _freeze(found := self.calibrator(backends.load(self.backend, self.n_jobs)))
        return found

    @property
    def calibration(self) -> Calibration:
        if not isinstance(found := self._calibrated(), Calibration):
            raise ValueError(f"This model has no intervals or error estimate. {found}")
        return found

    @property
    def held_out_scores(self) -> dict[str, Floats]:
        """Out of fold, per output. Discounted values count too: such slips will happen again."""
        return self.calibration.scores(self.training.y)

    @property
    def rmse(self) -> Floats:
        """Per output, on unseen rows: the verdict's, or else out of fold. NaN if it has neither."""
        if self.errors is None and self.has_intervals:
            return self.last_stage.held_out_scores["rmse"]
        return np.array(self.errors or [np.nan] * len(self.schema.outputs))

    @property
    def resolution(self) -> Floats:
        """Per output, the difference that is worth showing: its error, or a share of its range."""
        spans = np.array([(c.high or 0) - (c.low or 0) for c in self.schema.outputs])
        return np.asarray(np.fmax(self.rmse, spans / 1000))

    @property
    def refusals(self) -> list[str]:
        """The verdicts of "Do not use", which go wherever the model does."""
        return [f"{k}: {text}" for k, text in self.verdicts.items() if text.startswith(REFUSAL)]

    @property
    def split(self) -> str:
        """The folds behind those scores and the intervals, in words."""
        return named(self.calibration.split, self.schema.feature_names)

    @property
    def discounted_rows(self) -> Ints:
        """The ids of the rows with a gross error."""
        if self.discounted is None:
            return np.zeros(0, np.int64)
        return self.training.ids[self.training.as_listed(self.discounted, False).any(axis=1)]

    @property
    def set_aside(self) -> pd.DataFrame:
        """Each value that did not train, by its row's id, with what the model expects there."""
        rows, cells = self.training, self.discounted
        cells = np.zeros(rows.y.shape, bool) if cells is None else cells
        listed, output = np.nonzero(rows.as_listed(cells, False))
        at = rows.place[listed]
        columns = {
            "output": np.array(self.schema.output_names, object)[output],
            "value": rows.y[at, output],
            "expected": self._expected(rows.x[at])[np.arange(len(at)), output],
        }
        return pd.DataFrame(columns, pd.Index(rows.ids[listed], name="row"))

    def _expected(self, x: Floats) -> Floats:
        return self.mean(x)

    def set_aside_in_words(self) -> str:
        """Empty if nothing was."""
        if self.discounted is None or not self.discounted.any():
            return ""
        cells = [
            f"{output} = {value:.6g} in row {row} (about {expected:.3g} expected)"
            for row, output, value, expected in self.set_aside.itertuples()
        ]
        return (
            f"Set aside as gross errors, since rows at like settings contradict them: "
            f"{listing(cells)}. They did not train the model, but count in its error. If they are "
            'real, fit with `outliers="keep"`.'
        )

    @property
    def ensemble(self) -> Ensemble:
        if not isinstance(self.function, Ensemble):
            raise ValueError(f"This needs a model made of networks, not {self!r}.")
        return self.function

    @property
    def bounds(self) -> dict[str, tuple[float | None, float | None]]:
        """By output, for those that have any: (low, high), which no prediction passes."""
        if (bounds := getattr(self.last_stage.function, "bounds", None)) is None:
            return {}
        return {
            name: (low if low > -np.inf else None, high if high < np.inf else None)
            for name, (low, high) in zip(self.schema.output_names, bounds.T.tolist(), strict=True)
            if low > -np.inf or high < np.inf
        }

    @property
    def training(self) -> Dataset:
        if self.rows is None:
            raise ValueError(f"This needs the training rows, and {self!r} came without them.")
        return self.rows

    @cached_property
    def domain(self) -> Domain:
        return self._domain_of(np.ones(len(self.training.x), bool))

    @cached_property
    def partial_domains(self) -> dict[int, Domain]:
        """For each output that some rows lack: where it was measured."""
        known = ~np.isnan(self.training.y.T)
        return {
            o: self._domain_of(own) for o, own in enumerate(known) if own.any() and not own.all()
        }

    def _domain_of(self, own: Bools) -> Domain:
        rows = self.training.with_units()
        group = None if rows.kind == "rows" or rows.group is None else rows.group[own]
        return Domain(self.schema, rows.x[own], group)

    def unproven(self, x: Floats) -> list[str]:
        """Per row, what the data do not show though it may be inside them, in words; or ""."""
        parts = [self.domain.untried(x)]
        inside = ~self.domain.outside(x) if self.partial_domains else False
        for o, domain in self.partial_domains.items():
            words = f"{self.schema.output_names[o]} was not measured near these settings"
            parts.append([words * far for far in (inside & domain.outside(x)).tolist()])
        return ["; ".join(filter(None, row)) for row in zip(*parts, strict=True)]

    @property
    def last_stage(self) -> Model:
        """The model whose held-out errors give the intervals: itself, unless it is a cascade."""
        return self.function.second.last_stage if isinstance(self.function, Chain) else self

    def shaped(self, values: AnyArray) -> AnyArray:
        """(rows, outputs) in the shape of the `y` that was fitted."""
        return values[:, 0] if self.schema.flat else values

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that a copy is frozen too.
        values: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        values["verdicts"] = dict(self.verdicts)
        return partial(type(self), **values), ()

    def __repr__(self) -> str:
        function, inputs = self.function, len(self.schema.inputs)
        what = type(function.regressor if isinstance(function, Foreign) else function).__name__
        if isinstance(function, Ensemble):
            what = f"{len(function)} network{'s' * (len(function) > 1)}"
        outputs = ", ".join(self.schema.output_names)
        return f"Model({outputs} from {inputs} input{'s' * (inputs != 1)}, {what})"

    def _repr_html_(self) -> str:
        verdicts = (f"{name}: {verdict}" for name, verdict in self.verdicts.items())
        lines = (
            f"<p>{html.escape(str(each))}</p>"
            for each in (self, *verdicts, *filter(None, [self.note]), *self.schema.relations)
        )
        table = self.schema.table().to_html(na_rep="", float_format="{:.5g}".format, max_rows=60)
        return f"{''.join(lines)}{table}"


def bare_schema(fitted: Mapping[str, Any], target_shape: tuple[int, ...]) -> Schema:
    """All that scikit-learn's fitted attributes say of the columns."""
    table = (
        pd.DataFrame(columns=names)
        if (names := fitted.get("feature_names_in_")) is not None
        else None
    )
    return Schema.of(table, None, fitted["n_features_in_"], target_shape)


def linear_model(fitted: Mapping[str, Any]) -> Model:
    """From the fitted attributes of one of scikit-learn's linear models."""
    coefs = np.atleast_2d(fitted["coef_"]).T
    line = Network([coefs], [np.broadcast_to(fitted["intercept_"], coefs.shape[1])], "identity")
    return Model(bare_schema(fitted, np.shape(fitted["coef_"])[:-1]), Ensemble.of(Stack.of(line)))


def as_model(source: Any) -> Model:
    """The Model in an estimator, a search, an analysis, a pruning or a bare Network."""
    if isinstance(source, Model):
        return source
    if isinstance(source, Network):
        inputs, *_, outputs = source.sizes
        schema = Schema.of(None, None, inputs, (outputs,) if outputs > 1 else ())
        return Model(schema, Ensemble.of(Stack.of(source)))
    if hasattr(type(source), "model_"):  # An unfitted estimator says so itself.
        return as_model(source.model_)
    for name in ("best_estimator_", "model"):
        if hasattr(source, name):
            return as_model(getattr(source, name))
    if isinstance(steps := getattr(source, "steps", None), list):  # a Pipeline
        if all(step in (None, "passthrough") for _, step in steps[:-1]):
            return as_model(steps[-1][1])
        raise ValueError(
            "This needs a model of the raw columns, and a Pipeline's earlier steps change them. "
            "Fit the NetRegressor alone, which scales the data itself, or a TableModel for text, "
            "gaps and lags. To work in the changed columns, pass pipeline[-1]."
        )
    raise ValueError(f"This needs one of manyfit's fitted models, not {type(source).__name__}.")
