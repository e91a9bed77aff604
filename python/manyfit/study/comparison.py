"""Several models on the same splits."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyfit.arrays import AnyArray, Floats
from manyfit.base import Regressor
from manyfit.regressor import NetRegressor
from manyfit.study.baselines import PCR, LeastSquares, TunedSVR, least_squares
from manyfit.study.columns import inputs_frame, targets_frame
from manyfit.study.fitting import fit_on
from manyfit.study.scoring import scores
from manyfit.training.settings import whole
from manyfit.training.splits import draw_folds, group_codes, one_per_row, split_rows, units_of
from manyfit.training.streams import RandomState, resolve_seed


@dataclass(frozen=True, eq=False)
class Comparison:
    summary: pd.DataFrame  # per output and model: test scores, with their spread over the splits
    scores: pd.DataFrame  # per model, split, subset and output
    least_squares: dict[str, LeastSquares]  # per output whose coefficients are determined


def compare(
    X: ArrayLike,
    y: ArrayLike,
    models: Mapping[str, Any] | None = None,
    *,
    splits: int | Sequence[ArrayLike] = 5,
    fractions: Sequence[float] | None = None,
    groups: ArrayLike | None = None,
    ordered: bool = False,
    random_state: RandomState = None,
) -> Comparison:
    """Score the mean, least squares, PCR, SVR, a linear network and the default model.

    Parameters
    ----------
    models : dict of name to regressor, optional
        Added to those; a name of theirs replaces it, and None removes it.
    splits : int, or a list of `subset` arrays
        A count means folds or, with `fractions`, that many draws of `split_rows`.
    groups, ordered
        Govern the splits, and every model's own tuning.
    """
    x, seed = inputs_frame(X), resolve_seed(random_state)
    targets = targets_frame(y, len(x))
    ours: dict[str, Any] = {"ordered": ordered, "random_state": seed}
    standard = {
        "mean": DummyRegressor(),
        "least squares": make_pipeline(StandardScaler(), LinearRegression()),
        "PCR": PCR(ordered=ordered),
        "SVR": TunedSVR(ordered=ordered),
        "linear network": NetRegressor((), solver="lm", n_restarts=1, early_stopping=False, **ours),
        "manyfit": NetRegressor(**ours),
    }
    chosen = {name: m for name, m in {**standard, **(models or {})}.items() if m is not None}
    tables = {}
    for split, subset in enumerate(_subsets(len(x), splits, fractions, groups, ordered, seed)):
        for name, model in chosen.items():
            start = time.perf_counter()
            predicted = _fit_predict(model, x, targets, groups, subset)
            seconds = time.perf_counter() - start
            tables[name, split] = scores(targets, predicted, subset).assign(seconds=seconds)
    found = pd.concat(tables, names=["model", "split", "subset", "output"])
    summary = (
        found.xs("test", level="subset")
        .groupby(["output", "model"], sort=False)
        .agg(
            rmse=("rmse", "mean"),
            rmse_sd=("rmse", "std"),
            mre=("mre", "mean"),
            max_error=("max_error", "max"),
            q2=("q2", "mean"),
            q2_sd=("q2", "std"),
            q2_min=("q2", "min"),
            q2_max=("q2", "max"),
            seconds=("seconds", "mean"),
        )
    )
    return Comparison(summary.sort_values(["output", "rmse"]), found, _diagnostics(x, targets))


def _subsets(
    rows: int,
    splits: int | Sequence[ArrayLike],
    fractions: Sequence[float] | None,
    groups: ArrayLike | None,
    ordered: bool,
    seed: int,
) -> list[AnyArray]:
    if isinstance(splits, Iterable):
        subsets = [one_per_row(subset, rows, "Each of splits") for subset in splits]
    elif fractions is not None:
        draws = range(1 if ordered else whole("splits", splits, 1))  # Time has one order.
        options: dict[str, Any] = {"groups": groups, "ordered": ordered}
        subsets = [split_rows(rows, fractions, random_state=seed + k, **options) for k in draws]
    else:
        unit = units_of(None if groups is None else group_codes(groups, rows), rows)
        fold = draw_folds(unit, whole("splits", splits, 2), ordered, seed)
        subsets = [np.where(fold == k, "test", "train") for k in range(fold.max() + 1)]
    if not subsets or not all({"train", "test"} <= set(subset) for subset in subsets):
        raise ValueError("Every split needs training rows and test rows.")
    return subsets


def _fit_predict(
    model: Any, x: pd.DataFrame, y: pd.DataFrame, groups: ArrayLike | None, subset: AnyArray
) -> Floats:
    """Other libraries' models get one target at a time, without its gaps."""
    parts = [y] if isinstance(model, Regressor) else [y[[name]] for name in y.columns]
    fitted = (
        fit_on(
            model,
            x,
            p.squeeze(axis=1),
            p.notna().any(axis=1).to_numpy(),
            groups=groups,
            subset=subset,
        )
        for p in parts
    )
    return np.column_stack([each.predict(x) for each in fitted])


def _diagnostics(x: pd.DataFrame, y: pd.DataFrame) -> dict[str, LeastSquares]:
    found = {}
    for name, target in y.items():
        try:
            found[str(name)] = least_squares(x[target.notna()], target.dropna())
        except ValueError:  # not determined: the comparison stands without them
            continue
    return found
