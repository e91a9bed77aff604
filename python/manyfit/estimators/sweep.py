"""A grid of candidates, all handed to the scheduler at once."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, check_cv

from manyfit import backends
from manyfit.arrays import HELD_OUT, TRAIN, VALIDATION, Floats
from manyfit.data.dataset import Dataset
from manyfit.data.schema import Schema
from manyfit.data.splits import FOLDS, Folds
from manyfit.data.streams import resolve_seed
from manyfit.engine import checkpoint as checkpoints
from manyfit.engine.scheduler import Scheduler
from manyfit.engine.settings import Settings, resolve
from manyfit.estimators.base import COLUMN_ATTRIBUTES, Regressor, report_set_aside
from manyfit.estimators.regressor import (
    NetRegressor,
    holding,
    on_backend,
    replayed,
    report_divergence,
    row_number,
)
from manyfit.model import metrics
from manyfit.model.model import Model
from manyfit.options import check_choice, check_int
from manyfit.recipes.crossfit import replay
from manyfit.recipes.fit import Fit, fit_behind
from manyfit.recipes.plan import plan
from manyfit.recipes.sweep import Sweep, as_first_released
from manyfit.recipes.units import settle_units

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

MOST_CANDIDATES = 100_000
_SHARED = ("ordered", "backend", "n_jobs", "verbose")


@dataclass(eq=False, repr=False)
class NetSweep(MetaEstimatorMixin, Regressor):  # type: ignore[misc]
    """Train every candidate of a grid from many starts, rank them, and keep the winner.

    Parameters
    ----------
    estimator : NetRegressor
        Gives every parameter that the grid does not.
    param_grid : dict of lists, or a list of such dicts
        As in scikit-learn's ``GridSearchCV``.
    cv : int, splitter or iterable of (train, test) indices, optional
        Folds to rank on; the winner is then refitted on all training rows. A count respects
        `groups` and `ordered`. By default the labelled validation rows rank the candidates, and
        without any, five folds.
    select : "error", "bic" or callable
        A callable gets `summary_` without its test columns, and returns the winner's index.
    checkpoint : path, optional
        Finished work is stored here as it comes, and the same call resumes from it.
    executor : concurrent.futures.Executor, optional
        Trains on its workers, such as those of a Dask client's ``get_executor()``.
    specification : (low, high) or one such pair per output, optional
        Adds to `summary_` the share of rows inside these limits.

    Attributes
    ----------
    model_ : Model
        The winner's.
    runs_ : DataFrame
        A row per training, with the grid's columns.
    summary_ : DataFrame
        A row per candidate, in the grid's order, scoring its combined prediction.
    best_estimator_ : NetRegressor
    best_index_ : int
    best_params_ : dict
    seed_ : int
    backend_ : str
    """

    estimator: NetRegressor
    param_grid: Grid
    _: KW_ONLY
    cv: Any = None
    select: str | Callable[[pd.DataFrame], int] = "error"
    checkpoint: str | os.PathLike[str] | None = None
    executor: Executor | None = None
    specification: ArrayLike | None = None

    saved_attributes = (
        "best_estimator_",
        "best_index_",
        "best_params_",
        "seed_",
        "backend_",
        "summary_",
        "runs_",
    )

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        subset: ArrayLike | None = None,
    ) -> Self:
        """Run the sweep. The arguments are those of `NetRegressor.fit`."""
        if not isinstance(self.estimator, NetRegressor):
            raise ValueError(f"estimator must be a NetRegressor, not {self.estimator!r}.")
        if not callable(self.select):
            check_choice("select", self.select, ("error", "bic"), " or a callable")
        net = clone(self.estimator)
        with self._refitting(), checkpoints.opened(self.checkpoint) as checkpoint:
            names, listed = self._rows(X, y, net.ordered, sample_weight, groups, subset)
            backend = backends.load(net.backend, net.n_jobs)
            scheduler = Scheduler(backend, bool(net.verbose), self.executor, checkpoint)
            fit = self._search(listed, groups, names, scheduler)
            summary = self.summary_
            report_divergence(
                summary["diverged"].sum(), summary["runs"].sum(), fit.ensemble is None
            )
            vars(net).update(
                {name: vars(self)[name] for name in COLUMN_ATTRIBUTES if name in vars(self)}
            )
            self.best_estimator_ = holding(
                net.set_params(**self.best_params_), fit, names, backend.name
            )
            self.model_, self.backend_ = vars(net)["model_"], backend.name
        if fit.discounted is not None:
            report_set_aside(self.model_)
        return self

    def replay(self, row: int | pd.Series) -> NetRegressor:
        """Train one row of `runs_` again. Returns a fitted model of that single network."""
        fit_behind(self.model_, "replay")
        run = self.runs_.iloc[number := row_number(row, len(self.runs_))]
        candidate, fold = int(run["candidate"]), int(run.get("fold", 0))
        own = (self.runs_["candidate"] == candidate) & (self.runs_.get("fold", 0) == fold)
        net: NetRegressor = copy.copy(self.best_estimator_).set_params(
            **self.estimator.get_params() | self._grid[candidate]
        )
        planned = self._sweep.folds[fold], *self._sweep.candidates[candidate]
        return replayed(
            net, partial(replay, *planned, number - int(own.argmax()), int(run["epochs"]))
        )

    def __sklearn_clone__(self) -> Self:
        """Clones share the executor, which cannot be copied."""
        twin: Self = super(NetSweep, copy.copy(self)).__sklearn_clone__()
        twin.executor = self.executor
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave the executor behind."""
        return dict(super().__getstate__()) | {"executor": None}

    def _model(self) -> Model:
        return on_backend(self.model_, self.best_estimator_)

    def _candidates(
        self, seed: int, names: Schema, y: Floats
    ) -> tuple[list[dict[str, Any]], list[tuple[Settings, int]]]:
        points, base = ParameterGrid(self.param_grid), self.estimator.get_params()
        if not 0 < (count := points.__len__()) <= MOST_CANDIDATES:
            raise ValueError(f"param_grid has {count:,} candidates: give 1 to {MOST_CANDIDATES:,}.")
        for name in {name for part in points.param_grid for name in part}:
            if name in _SHARED:
                raise ValueError(f"All candidates share {name}: set it on the estimator.")
            check_choice(
                "A name in param_grid", name, [name for name in base if name not in _SHARED]
            )
        grid = list(points)
        seeds = [resolve_seed(params.get("random_state", seed)) for params in grid]
        return grid, [(resolve(base | p, names, y), s) for p, s in zip(grid, seeds, strict=True)]

    def _users_folds(
        self, listed: Dataset, groups: ArrayLike | None, settle: Callable[[Dataset], Dataset]
    ) -> list[Dataset]:
        folds = []
        for train, test in check_cv(self.cv).split(listed.x, listed.y, groups):
            role = np.full(len(listed.x), -1, np.int8)
            role[train], role[test] = TRAIN, HELD_OUT
            role = np.where(listed.role == TRAIN, role, listed.role)
            folds.append(
                settle(replace(listed, role=role, weight=listed.weight * (role >= 0)).tidy())
            )
        if not any((fold.role == HELD_OUT).any() for fold in folds):
            raise ValueError("cv holds out no training row, so nothing can rank the candidates.")
        return folds

    def _search(
        self, listed: Dataset, groups: ArrayLike | None, names: Schema, scheduler: Scheduler
    ) -> Fit:
        """Sets the results, and returns the winner's fit."""
        checkpoint, random_state = scheduler.checkpoint, self.estimator.random_state
        self.seed_ = resolve_seed(random_state)
        if checkpoint and checkpoint.seed is not None and not isinstance(random_state, Integral):
            self.seed_ = checkpoint.seed
        grid, candidates = self._candidates(self.seed_, names, listed.y)
        outputs = names.output_names
        limits = metrics.limits(self.specification, len(outputs))

        def planned(settle: Callable[[Dataset], Dataset]) -> tuple[Sweep, Dataset, Folds | None]:
            data, drawn = settle(listed.tidy()), None
            if isinstance(self.cv, Integral) or (self.cv is None and VALIDATION not in data.role):
                count = FOLDS if self.cv is None else check_int("cv", self.cv, 2)
                folds = data.holding_out(drawn := data.draw_folds(count, self.seed_))
            else:
                folds = [data] if self.cv is None else self._users_folds(listed, groups, settle)
            return Sweep(candidates, folds, outputs, limits, self.seed_), data, drawn

        sweep, data, drawn = planned(partial(settle_units, backend=scheduler.backend))
        is_own = not checkpoint or not checkpoint.differences(sweep.identity(scheduler))
        if not is_own:  # It may have been begun with the splits of an earlier release.
            sweep, drawn = planned(as_first_released)[0], None
        if checkpoint:
            sweep.claim(scheduler)
        summary, runs, choices, leader = sweep.run(scheduler)

        params = _grid_table(grid, self.estimator.get_params())
        labels = params.take(runs["candidate"].to_numpy()).reset_index(drop=True)
        self.summary_, self.runs_ = (
            pd.concat([params, summary], axis=1),
            pd.concat([labels, runs], axis=1),
        )
        winner = self.best_index_ = self._choose()
        self._grid, self._sweep, self.best_params_ = grid, sweep, grid[winner]
        if is_own and sweep.folds[0] is data and winner in leader:
            return leader[winner]
        settings, seed = candidates[winner]
        refit = plan(data, settings, seed, scheduler.backend)
        fit = scheduler.one(refit, settings.n_restarts, number=len(grid) + winner)
        if drawn and self.select == "error" and seed == self.seed_:
            # The winner's error estimate uses these same folds, so each needs a choice without it.
            fit = replace(fit, folds=drawn, fold_settings=tuple(candidates[c][0] for c in choices))
        return fit

    def _choose(self) -> int:
        summary = self.summary_
        report_divergence(0, 0, bool(summary["error"].isna().all()))
        if not callable(self.select):
            return int(summary[self.select].idxmin())
        choice = self.select(summary.loc[:, ~summary.columns.str.startswith("test_")])
        if not isinstance(choice, Integral) or choice not in summary.index:
            raise ValueError(f"select must return an index of summary_, not {choice!r}.")
        return int(choice)


def _grid_table(grid: list[dict[str, Any]], base: dict[str, Any]) -> pd.DataFrame:
    """A row per candidate. Lists become tuples, so that the columns can be grouped by."""
    columns = {}
    for name in {name: None for params in grid for name in params}:
        values = [params.get(name, base[name]) for params in grid]
        columns[name] = [tuple(v) if isinstance(v, list | np.ndarray) else v for v in values]
    return pd.DataFrame(columns, index=range(len(grid)))
