"""One recipe's networks as a scikit-learn estimator."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from manyfit import backends
from manyfit.arrays import Floats, Ints
from manyfit.backends import Backend
from manyfit.data.schema import Schema
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.engine.constraints import Bounds, Directions
from manyfit.engine.scheduler import Scheduler, Task
from manyfit.engine.settings import resolve
from manyfit.estimators.base import Fitted, Regressor, report_set_aside
from manyfit.model.model import Model, Once
from manyfit.model.network import Network
from manyfit.recipes.crossfit import calibrate
from manyfit.recipes.fit import Fit, fit_behind, runs_table
from manyfit.recipes.plan import plan


def row_number(row: int | pd.Series, rows: int) -> int:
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


def only_network(model: Model, attribute: str) -> Network:
    if (count := len(model.ensemble)) > 1:
        raise AttributeError(
            f"{attribute} belongs to a single network, but this model averages {count}. "
            "See networks_ and replay, or fit with combine='best'."
        )
    return next(iter(model.ensemble))


class OfOneNetwork[T](Fitted[T]):
    def __get__(self, estimator: Any, owner: type) -> T:
        if estimator is not None:
            only_network(estimator.model_, self._name)
        return super().__get__(estimator, owner)


@dataclass(eq=False, repr=False)
class NetRegressor(Regressor):
    """Small neural networks, trained from many random starts and combined.

    By default, a blend of linear models and networks that is sized by the data and needs no tuning.
    The manual's page of settings lists what "auto" means for each solver.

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
    ordered : "auto" or bool
        The rows are in time order, so every split is by contiguous blocks. By default they decide.
    outliers : {"auto", "keep"}
        The blend sets aside a value that the rows at like settings contradict, unless "keep".
    target_bounds : (low, high), or a dict of such pairs by output, optional
        No prediction or interval passes them. Either end may be None.
    monotonic_cst : dict by input, or one entry per input, optional
        1 if no output may fall as that input rises, -1 if none may rise, 0 if it is free.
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
    precision : {"auto", "double"}
        "auto" trains in single precision as far as that goes, and on a long table takes the
        curvature from a share of the rows. "double" does neither. Models are always in double.
    backend : {"auto", "cpp", "numba", "cpp-avx512", "cpp-avx2", "cpp-baseline"}
    n_jobs : int, optional
        Threads. By default all cores, unless inside another pool.
    random_state : int, optional
    verbose : bool
        Show progress even in a script. A terminal or a notebook always shows it.

    Attributes
    ----------
    model_ : Model
    networks_ : list of Network
        In raw units.
    network_shares_ : array
        The prediction is the sum of the networks' predictions times these.
    oof_rmse_, oof_r2_, oof_prediction_
        Out of fold: from networks that never saw the row. For all but the blend, the first use
        repeats the fit on five folds.
    oof_rmse_range_ : (low, high)
        The true RMSE is likely (90%) to lie in this range.
    oof_split_ : str
        What the folds held out, and why.
    set_aside_ : DataFrame
        The gross errors, by row: the output, its value, and what the model expects there.
    discounted_rows_ : array of int
        Those rows.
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

    hidden_layer_sizes: str | int | Sequence[int] = "auto"
    activation: str | Sequence[str] = "tanh"
    _: KW_ONLY
    output_activation: str = "identity"
    solver: str = "bayes"
    n_restarts: str | int = "auto"
    combine: str = "average"
    early_stopping: str | bool = "auto"
    validation_fraction: float = 0.15
    n_iter_no_change: str | int = "auto"
    ordered: str | bool = "auto"
    outliers: str = "auto"
    target_bounds: Bounds = None
    monotonic_cst: Directions = None
    max_iter: str | int = "auto"
    tol: str | float = "auto"
    gradient_tol: float = 1e-7
    loss_goal: float = 0.0
    alpha: float = 0.0
    damping: str | float = "auto"
    learning_rate_init: str | float = "auto"
    momentum: float = 0.9
    batch_size: str | int = "auto"
    scaling: str | tuple[float, float] | None = "auto"
    init: str | Network = "auto"
    precision: str = "auto"
    backend: str = "auto"
    n_jobs: int | None = None
    random_state: RandomState = None
    verbose: bool | int = False

    saved_attributes = (
        "resolved_params_",
        "n_iter_",
        "best_epoch_",
        "seed_",
        "backend_",
        "runs_",
        "history_",
    )
    runs_ = Fitted[pd.DataFrame]()
    history_ = OfOneNetwork[pd.DataFrame]()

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
            No group straddles a split that manyfit draws. By default the inputs decide.
        subset : array of "train", "validation" and "test", optional
            Validation rows never train. Test rows are only scored.
        """
        with self._refitting():
            backend = backends.load(self.backend, self.n_jobs)
            names, listed = self._rows(X, y, self.ordered, sample_weight, groups, subset)
            settings = resolve(vars(self), names, listed.y)
            task = plan(listed.tidy(), settings, resolve_seed(self.random_state), backend)
            fit = Scheduler(backend, bool(self.verbose)).one(task, settings.n_restarts)
            report_divergence(fit.diverged, fit.runs, fit.ensemble is None)
            holding(self, fit, names, backend.name)
        if fit.discounted is not None:
            report_set_aside(self.model_)
        return self

    def replay(self, row: int | pd.Series) -> Self:
        """Train one row of `runs_` again. Returns a fitted model of that single network."""
        fit = fit_behind(self.model_, "replay")
        return replayed(copy.copy(self), lambda _: fit.replay(row_number(row, fit.runs)))

    @property
    def networks_(self) -> list[Network]:
        return list(self.model_.ensemble)

    @property
    def network_shares_(self) -> Floats:
        return self.model_.shaped(self.model_.ensemble.network_shares)

    @property
    def coefs_(self) -> list[Floats]:
        return list(only_network(self.model_, "coefs_").coefs)

    @property
    def intercepts_(self) -> list[Floats]:
        return list(only_network(self.model_, "intercepts_").intercepts)

    @property
    def oof_rmse_(self) -> Floats | float:
        return self._held_out_score("rmse")

    @property
    def oof_rmse_range_(self) -> tuple[Floats | float, Floats | float]:
        return self._held_out_score("rmse_low"), self._held_out_score("rmse_high")

    @property
    def oof_split_(self) -> str:
        return self._model().split

    @property
    def oof_r2_(self) -> Floats | float:
        return self._held_out_score("r2")

    @property
    def oof_prediction_(self) -> Floats:
        model = self._model()
        return model.shaped(model.training.as_listed(model.calibration.mean, np.nan))

    @property
    def discounted_rows_(self) -> Ints:
        return self.model_.discounted_rows

    def __dir__(self) -> list[str]:
        """Notebooks and debuggers read each attribute that is listed, so none that trains is."""
        trains = ["history_"]
        if "model_" in vars(self) and isinstance(self.model_.calibrator, Once):
            trains += ["oof_rmse_", "oof_rmse_range_", "oof_r2_", "oof_prediction_", "oof_split_"]
        with warnings.catch_warnings(action="ignore"):
            return [
                name for name in object.__dir__(self) if name not in trains and hasattr(self, name)
            ]

    def _model(self) -> Model:
        return on_backend(self.model_, self)

    def _held_out_score(self, name: str) -> Floats | float:
        values = self._model().held_out_scores[name]
        return float(values[0]) if self.model_.schema.flat else values


def on_backend(model: Model, net: NetRegressor) -> Model:
    """`backend` and `n_jobs` may be changed after the fit."""
    if (model.backend, model.n_jobs) == (net.backend, net.n_jobs):
        return model
    return replace(model, backend=net.backend, n_jobs=net.n_jobs)


def holding[Net: NetRegressor](net: Net, fit: Fit, names: Schema, trained_on: str) -> Net:
    """Gives an estimator the results of a fit. It waits for none that it may never need."""
    calibrator = fit.calibration or Once(partial(calibrate, fit, bool(net.verbose)))
    more: dict[str, Any] = {"calibrator": calibrator, "discounted": fit.discounted, "origin": fit}
    more["directions"] = fit.settings.monotonic_cst
    net.model_ = Once(
        partial(
            Model.of, names, fit.ensemble, fit.data, backend=net.backend, n_jobs=net.n_jobs, **more
        )
    )
    net.runs_, net.history_ = Once(partial(_runs, fit)), Once(partial(_history, fit, trained_on))
    net.__dict__.update(
        resolved_params_=fit.resolved_params(),
        n_iter_=fit.most("epochs"),
        best_epoch_=fit.most("best_epoch"),
        seed_=fit.seed,
        backend_=trained_on,
    )
    return net


def replayed[Net: NetRegressor](net: Net, task: Callable[[Backend], Task[Fit]]) -> Net:
    backend = _backend_that_trained(net.backend_, net.n_jobs)
    single = Scheduler(backend).one(task(backend))
    if single.ensemble is None:
        raise ValueError("That run diverged, so it has no network to replay.")
    return holding(net, single, net.model_.schema, backend.name)


def _runs(fit: Fit) -> pd.DataFrame:
    return runs_table([fit.columns()])


def _history(fit: Fit, trained_on: str) -> pd.DataFrame:
    """A fit spends no time on it: the run is replayed."""
    if not fit.parts[0].job.history_epochs:
        fit = Scheduler(_backend_that_trained(trained_on, None)).one(fit.replay())
    return pd.DataFrame(fit.parts[0].history()).rename_axis("epoch")


def _backend_that_trained(name: str, n_jobs: int | None) -> Backend:
    """Equal bits need that one, whatever `backend` says now."""
    try:
        return backends.load(name, n_jobs)
    except ValueError as error:
        backend = backends.load("auto", n_jobs)
        message = f"The run is replayed on {backend.name} and may end elsewhere: {error}"
        warnings.warn(message, stacklevel=4)
        return backend
