"""The scikit-learn estimator: validate, plan, run, keep the results."""

import copy
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from manyfit import backends
from manyfit.arrays import AnyArray, Floats, Ints
from manyfit.backends.batch import STOPS, TRAIN
from manyfit.base import Regressor
from manyfit.network import Ensemble, Network
from manyfit.training import prediction
from manyfit.training.calibration import Calibration
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit, joined
from manyfit.training.plan import cross_fit, plan
from manyfit.training.scheduler import Scheduler, Task, count_threads
from manyfit.training.settings import Settings, resolve
from manyfit.training.streams import RandomState, resolve_seed
from manyfit.validation import check_inputs, check_rows, check_targets

_STOP = pd.CategoricalDtype(STOPS)


def runs_table(parts: Sequence[dict[str, AnyArray]]) -> pd.DataFrame:
    columns: dict[str, Any] = joined(parts)
    columns["stop"] = pd.Categorical.from_codes(columns["stop"], dtype=_STOP)
    return pd.DataFrame(columns, copy=False)


def row_number(row: "int | pd.Series", rows: int) -> int:
    """A row of `runs_`, given by its index or as itself."""
    number = row.name if isinstance(row, pd.Series) else row
    if not isinstance(number, Integral) or not 0 <= int(number) < rows:
        raise ValueError(f"row must be an index of runs_, from 0 to {rows - 1}, not {number!r}.")
    return int(number)


def report_divergence(diverged: int, runs: int, failed: bool) -> None:
    advice = "Lower learning_rate_init (sgd, adam), or let manyfit scale the data."
    if failed:
        raise ValueError(f"Training diverged in every run, so there is no model. {advice}")
    if diverged:
        message = f"{diverged} of {runs} runs diverged and were left out. {advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class NetRegressor(Regressor):
    """Small neural networks, trained from many random starts and combined.

    By default, a blend of linear models and networks that is sized by the data and needs no tuning.
    docs/settings.md defines each parameter and lists what "auto" means for each solver.

    Parameters
    ----------
    hidden_layer_sizes : "auto" or tuple of int
        Units in each hidden layer; () is a linear network.
    activation : {"tanh", "logistic", "relu", "identity"}, or one per hidden layer
    output_activation : {"identity", "tanh", "logistic", "relu"}
    solver : {"bayes", "lm", "sgd", "adam"}
        "lm" is Levenberg–Marquardt; "bayes" adds weight decay that is tuned by the evidence.
    n_restarts : "auto" or int
    combine : {"average", "best"}
        "best" keeps the lowest validation error, else the best evidence or training objective.
    early_stopping : "auto" or bool
        Stop when the validation error no longer falls, and keep the best weights.
    validation_fraction : float
        Of the training rows, drawn for early stopping where `subset` labels none.
    n_iter_no_change : "auto" or int
    ordered : bool
        The rows are in time order, so every split is by contiguous blocks.
    max_iter : "auto" or int
        Most epochs.
    tol, gradient_tol, loss_goal : float
        Stop at this relative gain, gradient norm, or training MSE in target units. 0 is off.
    alpha : float
        Weight decay, in scaled units, without biases. "bayes" sets its own.
    damping : "auto" or float
        The first μ of "lm" and "bayes".
    learning_rate_init, momentum, batch_size
        For "sgd" and "adam". Adam has its own momentum.
    scaling : "auto", "standard", (low, high) or None
    init : "auto", "nguyen-widrow", "glorot" or Network
    backend : {"auto", "cpp", "numba", "cpp-avx512", "cpp-avx2", "cpp-baseline"}
    n_jobs : int, optional
        Threads. By default all cores, unless inside another pool.
    random_state : int, optional
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    networks_ : list of Network
        The model, in raw units.
    network_shares_ : array
        The prediction is the sum of the networks' predictions times these.
    oof_rmse_, oof_r2_, oof_prediction_
        Out of fold: from networks that never saw the row. See `predict_interval` for the cost.
    discounted_rows_ : array of int
        Rows whose target the default model set aside as a gross error.
    runs_ : DataFrame
        A row per training. Errors are in target units.
    coefs_, intercepts_, history_
        Only when one network is kept.
    resolved_params_ : dict
    n_iter_, best_epoch_ : int
        The epochs run, and the epoch whose weights were kept; of several networks, the largest.
    seed_ : int
    backend_ : str
    """

    def __init__(
        self,
        hidden_layer_sizes: str | int | Sequence[int] = "auto",
        activation: str | Sequence[str] = "tanh",
        *,
        output_activation: str = "identity",
        solver: str = "bayes",
        n_restarts: str | int = "auto",
        combine: str = "average",
        early_stopping: str | bool = "auto",
        validation_fraction: float = 0.15,
        n_iter_no_change: str | int = "auto",
        ordered: bool = False,
        max_iter: str | int = "auto",
        tol: str | float = "auto",
        gradient_tol: float = 1e-7,
        loss_goal: float = 0.0,
        alpha: float = 0.0,
        damping: str | float = "auto",
        learning_rate_init: str | float = "auto",
        momentum: float = 0.9,
        batch_size: str | int = "auto",
        scaling: str | tuple[float, float] | None = "auto",
        init: str | Network = "auto",
        backend: str = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: bool | int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.output_activation = output_activation
        self.solver = solver
        self.n_restarts = n_restarts
        self.combine = combine
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.ordered = ordered
        self.max_iter = max_iter
        self.tol = tol
        self.gradient_tol = gradient_tol
        self.loss_goal = loss_goal
        self.alpha = alpha
        self.damping = damping
        self.learning_rate_init = learning_rate_init
        self.momentum = momentum
        self.batch_size = batch_size
        self.scaling = scaling
        self.init = init
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        subset: ArrayLike | None = None,
    ) -> Self:
        """Train on raw data.

        Parameters
        ----------
        X : array of shape (rows, inputs)
        y : array of shape (rows,) or (rows, outputs)
            With several outputs, NaN marks a value that was not measured.
        sample_weight : array of shape (rows,), optional
            Only the ratios matter.
        groups : array of shape (rows,), optional
            No group straddles a split that manyfit draws.
        subset : array of "train", "validation" and "test", optional
            Validation rows never train. Test rows are only scored.
        """
        # On a copy, so that a failed or interrupted fit leaves the last model whole.
        draft = copy.copy(self)
        settings, scheduler = self._settings(), self._scheduler()
        x = check_inputs(draft, X, reset=True)
        targets = check_targets(y, len(x))
        data = check_rows(x, targets, sample_weight, groups, subset, self.ordered).tidy()
        seed = resolve_seed(self.random_state)
        fit = scheduler.one(plan(data, settings, seed, scheduler.backend), settings.n_restarts)
        report_divergence(fit.diverged, fit.runs, fit.ensemble is None)
        draft._learn_targets(X, y, targets)
        self.__dict__ = draft._keep(fit, scheduler).__dict__
        return self

    def replay(self, row: "int | pd.Series") -> Self:
        """Train one row of `runs_` again. Returns a fitted model of that single network."""
        fit = self._trained_fit
        return self._replayed(fit.replay(row_number(row, fit.runs)))

    @property
    def networks_(self) -> list[Network]:
        return list(self._ensemble)

    @property
    def coefs_(self) -> list[Floats]:
        return list(self._only_network("coefs_").coefs)

    @property
    def intercepts_(self) -> list[Floats]:
        return list(self._only_network("intercepts_").intercepts)

    @property
    def network_shares_(self) -> Floats:
        return self._shaped(self._ensemble.network_shares)

    @property
    def runs_(self) -> pd.DataFrame:
        return self._once("runs", lambda: runs_table([self._fit.columns()]))

    @property
    def history_(self) -> pd.DataFrame:
        """Errors and damping by epoch. A fit does not spend time on it: the run is replayed."""
        self._only_network("history_")

        def replayed() -> pd.DataFrame:
            fit = self._fit
            if not fit.trained[0].job.history_epochs:
                fit = self.replay(fit.first_kept_row)._fit
            return pd.DataFrame(fit.trained[0].history()).rename_axis("epoch")

        return self._once("history", replayed)

    @property
    def oof_rmse_(self) -> Floats | float:
        return self._per_target(self._calibration.rmse)

    @property
    def oof_r2_(self) -> Floats | float:
        return self._per_target(self._calibration.r2)

    @property
    def oof_prediction_(self) -> Floats:
        calibration = self._calibration
        return self._shaped(calibration.data.as_listed(calibration.held.mean, np.nan))

    @property
    def discounted_rows_(self) -> Ints:
        self._require_fitted()
        found = self._fit.calibration
        if found is None or found.discounted is None:
            return np.zeros(0, np.int64)
        return np.flatnonzero(found.data.as_listed(found.discounted, False).any(axis=1))

    @property
    def _calibration(self) -> Calibration:
        return self._once(
            "calibration", lambda: self._fit.calibration or cross_fit(self._fit, self._scheduler())
        )

    def _predict(self, x: Floats) -> Floats:
        return prediction.predict(self._ensemble, x, self._scheduler())

    def _interval(self, x: Floats, coverage: float) -> tuple[Floats, Floats]:
        calibration, scheduler = self._calibration, self._scheduler()
        middle, variance = prediction.spread(self._ensemble, x, scheduler)
        if calibration.committee:
            variance = prediction.spread(calibration.committee, x, scheduler)[1]
        half = calibration.half_width(variance, coverage)
        return middle - half, middle + half

    @property
    def _training(self) -> Dataset:
        return self._once("training", lambda: self._fit.data.having(TRAIN))

    def _per_target(self, values: Floats) -> Floats | float:
        return float(values[0]) if self._flat else values

    @property
    def _trained_fit(self) -> Fit:
        self._require_fitted()
        if not self._fit.trained:
            raise ValueError("A loaded model cannot train its runs again. Fit it with its seed_.")
        return self._fit

    @property
    def _ensemble(self) -> Ensemble:
        self._require_fitted()
        assert self._fit.ensemble is not None
        return self._fit.ensemble

    def _only_network(self, attribute: str) -> Network:
        if (count := len(self._ensemble)) > 1:
            raise AttributeError(
                f"{attribute} belongs to a single network, but this model averages {count}. "
                "See networks_ and replay, or fit with combine='best'."
            )
        return self.networks_[0]

    def _settings(self) -> Settings:
        return resolve(vars(self))

    def _scheduler(self) -> Scheduler:
        backend = backends.load(self.backend)
        return Scheduler(backend, count_threads(self.n_jobs), bool(self.verbose))

    def _keep(self, fit: Fit, scheduler: Scheduler) -> Self:
        self._fit = fit
        self._cache = {}
        self.resolved_params_ = fit.resolved_params()
        self.n_iter_, self.best_epoch_ = fit.most("epochs"), fit.most("best_epoch")
        self.seed_ = fit.seed
        self.backend_ = scheduler.backend.name
        return self

    def _replaying(self) -> Scheduler:
        """Equal bits need the backend that trained, whatever `backend` says now."""
        try:
            backend = backends.load(self.backend_)
        except ValueError as error:
            backend = backends.load()
            message = f"The run is replayed on {backend.name} and may end elsewhere: {error}"
            warnings.warn(message, stacklevel=3)
        return Scheduler(backend, count_threads(self.n_jobs))

    def _replayed(self, task: Task[Fit]) -> Self:
        scheduler = self._replaying()
        single = scheduler.one(task)
        if single.ensemble is None:
            raise ValueError("That run diverged, so it has no network to replay.")
        return copy.copy(self)._keep(single, scheduler)
