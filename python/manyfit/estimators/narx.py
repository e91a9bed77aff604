"""The estimator for processes with memory."""

import os
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manyfit import backends
from manyfit.arrays import Bools, Floats
from manyfit.data.checks import as_floats, group_codes, names_of, require_finite
from manyfit.data.columns import with_ranges
from manyfit.data.dataset import Dataset
from manyfit.data.records import Records
from manyfit.data.schema import Schema
from manyfit.data.splits import Folds
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.engine import checkpoint as checkpoints
from manyfit.engine.constraints import Bounds, check_bounds
from manyfit.engine.scheduler import Scheduler
from manyfit.engine.settings import BAYES
from manyfit.estimators.base import Regressor, report_set_aside
from manyfit.model.calibration import Calibration
from manyfit.model.dynamic import DynamicModel
from manyfit.model.metrics import mse
from manyfit.options import check_choice, check_int, is_auto
from manyfit.recipes.dynamic.choice import Stated
from manyfit.recipes.dynamic.fit import DynamicFit, fit_records
from manyfit.recipes.fit import runs_table

_MOST_LAGS, _MOST_COLUMNS = 1000, 200


@dataclass(eq=False, repr=False)
class NetNarx(Regressor):
    """A model of a process with memory: each output from the past outputs and inputs.

    It is an average of small networks, each with a linear path beside it. They are trained on their
    own simulation, and chosen by simulating stretches that they did not see. Rows must be evenly
    spaced in time, the oldest first.

    Parameters
    ----------
    output_lags, input_lags : int or "auto"
        How many earlier rows a network reads. It reads the present inputs too.
    hidden_units : int or "auto"
        0 gives a linear model.
    delay : int
        A measured output is known this many rows after its own. With 1, predictions are one step
        ahead wherever the row before was measured.
    n_restarts : int or "auto"
        The starts for each of the best designs, on each held-out stretch.
    outliers : "auto" or "keep"
        By default a brief value far beyond all the lasting ones is set aside, with a warning.
    target_bounds, precision, backend, n_jobs, random_state, verbose
        As for `NetRegressor`.
    checkpoint, executor
        As for `NetSweep`.

    Attributes
    ----------
    model_ : DynamicModel
    oof_rmse_, oof_simulation_rmse_ : float, or one per output
        On held-out stretches: at the `delay`, and in a free simulation.
    members_ : DataFrame
        The lags, hidden units and training horizon of each network in the model.
    runs_ : DataFrame
        Every training, with why it stopped. An unstable one has "diverged".
    """

    output_lags: int | str = "auto"
    input_lags: int | str = "auto"
    hidden_units: int | str = "auto"
    _: KW_ONLY
    delay: int = 1
    n_restarts: int | str = "auto"
    outliers: str = "auto"
    target_bounds: Bounds = None
    precision: str = "auto"
    backend: str = "auto"
    n_jobs: int | None = None
    random_state: RandomState = None
    verbose: bool | int = False
    checkpoint: str | os.PathLike[str] | None = None
    executor: Executor | None = None

    saved_attributes = ("seed_", "backend_", "members_", "runs_")

    def fit(self, U: ArrayLike | None, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on raw data.

        Parameters
        ----------
        U : array of shape (rows, inputs), or None for a series with no inputs
            A gap holds the value before it.
        y : array of shape (rows,) or (rows, outputs)
            NaN marks a value that was not measured.
        groups : array of shape (rows,), optional
            Each row's record, such as its batch. No record's past reaches into another.
        """
        with self._refitting(), checkpoints.opened(self.checkpoint) as checkpoint:
            names, given = self._records(U, y, groups)
            spikes = given.spikes() & (
                check_choice("outliers", self.outliers, ("auto", "keep")) == "auto"
            )
            records = given.knowing(~spikes)
            names = replace(names, outputs=tuple(with_ranges(names.outputs, records.y)))
            stated, delay = self._stated(), check_int("delay", self.delay, 1, _MOST_LAGS)
            settings = replace(
                BAYES,
                tol=1e-4,
                precision=check_choice("precision", self.precision, ("auto", "double")),
                target_bounds=check_bounds(self.target_bounds, names.output_names, records.y),
            )
            backend = backends.load(self.backend, self.n_jobs)
            stored = checkpoint.seed if checkpoint and self.random_state is None else None
            seed = resolve_seed(self.random_state if stored is None else stored)
            if checkpoint:
                identity = {
                    checkpoints.SPLIT: checkpoints.digest(records.u, records.y, records.first),
                    "settings": checkpoints.digest(stated, delay),
                    "backend": backend.name,
                    "seed": str(seed),
                }
                checkpoint.claim(identity, settings.precision, [0])
            scheduler = Scheduler(backend, bool(self.verbose), self.executor, checkpoint)
            fit = scheduler.one(fit_records(records, stated, delay, settings, seed, backend))
            self.model_ = self._as_model(names, given, spikes, fit)
            self.seed_, self.backend_, self.runs_ = seed, backend.name, runs_table(fit.runs)
            self.members_ = pd.DataFrame(
                [each.design._asdict() | {"horizon": each.horizon} for each in fit.members]
            )
        report_set_aside(self.model_)
        return self

    def predict(
        self, U: ArrayLike | None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Floats:
        """Each row's outputs, from the inputs up to it and the values of `y` that are known by
        then.

        `y` is NaN where it is unknown, and there the model runs on its own. Left out, the result is
        a pure simulation.
        """
        return self._dynamic().predict(U, y=y, groups=groups)

    def predict_interval(  # type: ignore[override]
        self,
        U: ArrayLike | None,
        y: ArrayLike | None = None,
        coverage: float = 0.9,
        groups: ArrayLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Bounds (low, high) that hold a measurement with probability `coverage`. They widen with
        the age of the last known value."""
        return self._dynamic().predict_interval(U, coverage, y=y, groups=groups)

    def predict_table(  # type: ignore[override]
        self,
        U: Any,
        y: ArrayLike | None = None,
        coverage: float = 0.9,
        groups: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Per row: each prediction, its interval, the age of the last known value, and a note."""
        return self._dynamic().predict_table(U, coverage, y=y, groups=groups)

    def outside_data(
        self, U: ArrayLike | None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Bools:
        """True where the inputs are unlike any training row, or the prediction is far past them."""
        return self._dynamic().outside_data(U, y=y, groups=groups)

    @property
    def oof_rmse_(self) -> Floats | float:
        return self._per_output(self.model_.held_out_scores["rmse"])

    @property
    def oof_simulation_rmse_(self) -> Floats | float:
        model = self._dynamic()
        return self._per_output(
            np.sqrt(mse(model.training.y, model.simulated, model.training.weight))
        )

    def _per_output(self, values: Floats) -> Floats | float:
        return float(values[0]) if self.model_.schema.flat else values

    def _dynamic(self) -> DynamicModel:
        model = self.model_
        assert isinstance(model, DynamicModel)
        is_current = (model.backend, model.n_jobs) == (self.backend, self.n_jobs)
        return model if is_current else replace(model, backend=self.backend, n_jobs=self.n_jobs)

    def _scored(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        """`score` is that of the predictions at the delay."""
        observed = self.model_.schema.measured(y)
        return observed, self.predict(X, y).reshape(len(observed), -1)

    def _stated(self) -> Stated:
        limits = {
            "output_lags": (1, 100),
            "input_lags": (0, _MOST_LAGS),
            "hidden_units": (0, 100),
            "n_restarts": (1, 10_000),
        }
        return Stated(
            *(
                None if is_auto(value := getattr(self, name)) else check_int(name, value, *ends)
                for name, ends in limits.items()
            )
        )

    def _records(self, U: Any, y: Any, groups: Any) -> tuple[Schema, Records]:
        if y is None or (known := as_floats(y, "y")).ndim not in (1, 2) or not known.size:
            raise ValueError("y must have shape (rows,) or (rows, outputs).")
        u = np.empty((len(known), 0)) if U is None else as_floats(U, "U")
        u = u[:, None] if u.ndim == 1 else u
        if u.ndim != 2 or len(u) != len(known):
            raise ValueError(
                f"U must have a row for each of the {len(known)} of y, not shape {u.shape}."
            )
        names = Schema.of(U, y, u.shape[1], known.shape[1:])
        known = known.reshape(len(u), -1)
        if (columns := u.shape[1] + known.shape[1]) > _MOST_COLUMNS:
            raise ValueError(
                f"A dynamic model takes up to {_MOST_COLUMNS} inputs and outputs, not {columns}."
            )
        require_finite(u, "U", names.feature_names, gaps=True)
        require_finite(known, "y", names.output_names, gaps=True)
        names, self.n_features_in_ = names.described(u, known), u.shape[1]
        if names.named_inputs:
            self.feature_names_in_ = np.array(names_of(U), object)
        group = None if groups is None else group_codes(groups, len(u))
        return names, Records.of(u, known, np.array([c.fill for c in names.inputs], float), group)

    def _as_model(
        self, names: Schema, records: Records, spikes: Bools, fit: DynamicFit
    ) -> DynamicModel:
        count, kept = len(records), np.flatnonzero(records.measured.any(axis=1))
        listed = Dataset.listed(records.u, records.y, None, None, None, True)
        rows = replace(listed, group=np.arange(count), place=np.argsort(records.place)).take(kept)
        near, folds = fit.near[kept], Folds(fit.folds.held[:, kept])
        calibration = Calibration.of(rows, near, 0 * near, folds, None)
        return DynamicModel(
            schema=names,
            function=fit.narx,
            rows=rows,
            calibrator=calibration,
            discounted=spikes[kept] if spikes.any() else None,
            backend=self.backend,
            n_jobs=self.n_jobs,
            horizons=fit.horizons,
            simulated=fit.free[kept],
        )
