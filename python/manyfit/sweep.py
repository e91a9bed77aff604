"""A grid of candidates, all handed to the scheduler at once."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid, check_cv

from manyfit import metrics
from manyfit.arrays import Floats
from manyfit.backends.batch import HELD_OUT, TRAIN, VALIDATION
from manyfit.base import Regressor
from manyfit.regressor import NetRegressor, report_divergence, row_number, runs_table
from manyfit.training import checkpoint as checkpoints
from manyfit.training.contest import Contest
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit
from manyfit.training.plan import FOLDS, plan, replay
from manyfit.training.remote import count_workers
from manyfit.training.scheduler import Scheduler
from manyfit.training.settings import Settings, one_of, resolve, whole
from manyfit.training.streams import resolve_seed
from manyfit.validation import check_inputs, check_rows, check_targets

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]

MOST_CANDIDATES = 100_000
_SHARED = ("ordered", "backend", "n_jobs", "verbose")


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

    def __init__(
        self,
        estimator: NetRegressor,
        param_grid: Grid,
        *,
        cv: Any = None,
        select: str | Callable[[pd.DataFrame], int] = "error",
        checkpoint: str | os.PathLike[str] | None = None,
        executor: Executor | None = None,
        specification: ArrayLike | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.select = select
        self.checkpoint = checkpoint
        self.executor = executor
        self.specification = specification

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
            one_of("select", self.select, ("error", "bic"), " or a callable")
        # On copies, so that a failed or interrupted sweep leaves the last one whole.
        draft, best = copy.copy(self), clone(self.estimator)
        draft.executor = self.executor
        x = check_inputs(draft, X, reset=True)
        targets = check_targets(y, len(x))
        draft._learn_targets(X, y, targets)
        listed = check_rows(x, targets, sample_weight, groups, subset, best.ordered)
        with checkpoints.opened(self.checkpoint) as checkpoint:
            scheduler = replace(best._scheduler(), checkpoint=checkpoint, executor=self.executor)
            if self.executor is not None and best.n_jobs is None:
                scheduler = replace(scheduler, threads=count_workers(self.executor))
            fit = draft._search(listed, groups, scheduler)
        summary = draft.summary_
        report_divergence(summary["diverged"].sum(), summary["runs"].sum(), fit.ensemble is None)

        check_inputs(best, X, reset=True)
        best._learn_targets(X, y, targets)
        draft.best_estimator_ = best.set_params(**draft.best_params_)._keep(fit, scheduler)
        draft.backend_ = scheduler.backend.name
        self.__dict__ = draft.__dict__
        return self

    def replay(self, row: "int | pd.Series") -> NetRegressor:
        """Train one row of `runs_` again. Returns a fitted model of that single network."""
        model = copy.copy(self._winner)
        run = self.runs_.iloc[number := row_number(row, len(self.runs_))]
        if not hasattr(self, "_plans"):
            raise ValueError("A loaded model cannot train its runs again. Fit it with its seed_.")
        grid, candidates, folds = self._plans
        candidate, fold = int(run["candidate"]), int(run.get("fold", 0))
        own = (self.runs_["candidate"] == candidate) & (self.runs_.get("fold", 0) == fold)
        model.set_params(**self.estimator.get_params() | grid[candidate])
        task = plan(folds[fold], *candidates[candidate], model._replaying().backend)
        return model._replayed(replay(task, number - int(own.argmax()), int(run["epochs"])))

    def __sklearn_clone__(self) -> Self:
        """Clones share the executor, which cannot be copied."""
        twin: Self = super(NetSweep, copy.copy(self)).__sklearn_clone__()
        twin.executor = self.executor
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave the executor behind."""
        return dict(super().__getstate__()) | {"executor": None}

    def _predict(self, x: Floats) -> Floats:
        return self._winner._predict(x)

    def _interval(self, x: Floats, coverage: float) -> tuple[Floats, Floats]:
        return self._winner._interval(x, coverage)

    @property
    def _training(self) -> Dataset:
        return self._winner._training

    @property
    def _winner(self) -> NetRegressor:
        self._require_fitted()
        winner: NetRegressor = self.best_estimator_
        return winner

    def _candidates(self, seed: int) -> tuple[list[dict[str, Any]], list[tuple[Settings, int]]]:
        points, base = ParameterGrid(self.param_grid), self.estimator.get_params()
        if not 0 < (count := points.__len__()) <= MOST_CANDIDATES:
            raise ValueError(f"param_grid has {count:,} candidates: give 1 to {MOST_CANDIDATES:,}.")
        for name in {name for part in points.param_grid for name in part}:
            if name in _SHARED:
                raise ValueError(f"All candidates share {name}: set it on the estimator.")
            one_of("A name in param_grid", name, [name for name in base if name not in _SHARED])
        grid = list(points)
        seeds = [resolve_seed(params.get("random_state", seed)) for params in grid]
        return grid, [(resolve(base | p), s) for p, s in zip(grid, seeds, strict=True)]

    def _folds(
        self, listed: Dataset, data: Dataset, groups: ArrayLike | None, seed: int
    ) -> list[Dataset]:
        """Empty where the labelled validation rows rank the candidates."""
        if self.cv is None:
            return [] if (data.role == VALIDATION).any() else data.folds(FOLDS, seed)
        if isinstance(self.cv, Integral):
            return data.folds(whole("cv", self.cv, 2), seed)
        folds = []
        for train, test in check_cv(self.cv).split(listed.x, listed.y, groups):
            role = np.full(len(listed.x), -1, np.int8)
            role[train], role[test] = TRAIN, HELD_OUT
            role = np.where(listed.role == TRAIN, role, listed.role)
            folds.append(replace(listed, role=role, weight=listed.weight * (role >= 0)).tidy())
        if not any((fold.role == HELD_OUT).any() for fold in folds):
            raise ValueError("cv holds out no training row, so nothing can rank the candidates.")
        return folds

    def _search(self, listed: Dataset, groups: ArrayLike | None, scheduler: Scheduler) -> Fit:
        """Sets the results, and returns the winner's fit."""
        checkpoint, random_state = scheduler.checkpoint, self.estimator.random_state
        self.seed_ = resolve_seed(random_state)
        if checkpoint and checkpoint.seed is not None and not isinstance(random_state, Integral):
            self.seed_ = checkpoint.seed
        grid, candidates = self._candidates(self.seed_)
        data = listed.tidy()
        folds = self._folds(listed, data, groups, self.seed_)
        limits = metrics.limits(self.specification, self.n_outputs_)
        contest = Contest(candidates, folds or [data], self._output_names, limits)
        if checkpoint:
            checkpoint.claim(contest.identity(scheduler) | {"seed": str(self.seed_)})
        standings = contest.run(scheduler)

        params = _grid_table(grid, self.estimator.get_params())
        self.summary_ = pd.concat([params, standings.summary], axis=1)
        runs = runs_table(standings.runs)
        labels = params.take(runs["candidate"].to_numpy()).reset_index(drop=True)
        self.runs_ = pd.concat([labels, runs], axis=1)
        self._plans = grid, candidates, contest.folds
        winner = self.best_index_ = self._choose()
        self.best_params_ = grid[winner]
        if not folds and winner in standings.leader:
            return standings.leader[winner]
        settings, seed = candidates[winner]
        refit = plan(data, settings, seed, scheduler.backend)
        fit = scheduler.one(refit, settings.n_restarts, number=len(grid) + winner)
        if self.cv is None and folds and self.select == "error" and seed == self.seed_:
            # The winner's error estimate uses these same folds, so each needs a choice without it.
            fit = replace(fit, fold_settings=tuple(candidates[c][0] for c in standings.choices()))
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
