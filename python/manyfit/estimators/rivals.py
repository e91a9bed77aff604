"""The usual models, side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyfit import backends
from manyfit.data.checks import inputs_frame, one_per_row, targets_frame
from manyfit.data.dataset import Dataset
from manyfit.data.designs import centre
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.estimators.baselines import PCR, TunedSVR
from manyfit.estimators.regressor import NetRegressor
from manyfit.options import is_auto
from manyfit.progress import working
from manyfit.recipes.units import settle_units
from manyfit.study.comparison import Comparison, compare_on, draw_subsets
from manyfit.study.fitting import stated_order
from manyfit.study.quadratic import has_quadratic, quadratic


@working("Comparing")
def compare(
    X: ArrayLike,
    y: ArrayLike,
    models: Mapping[str, Any] | None = None,
    *,
    splits: int | Sequence[ArrayLike] = 5,
    fractions: Sequence[float] | None = None,
    groups: ArrayLike | None = None,
    ordered: str | bool = "auto",
    random_state: RandomState = None,
) -> Comparison:
    """Score the mean, least squares, a quadratic, PCR, SVR, a linear network and the default model.

    The quadratic is left out where the rows are too few to determine it, or it has over 100 terms.

    Parameters
    ----------
    X, y : tables or arrays
        The inputs and the targets, a row for each measurement.
    models : dict of name to regressor, optional
        Added to those; a name of theirs replaces it, and None removes it.
    splits : int, or a list of `subset` arrays
        A count means folds or, with `fractions`, that many draws of `split_rows`.
    groups, ordered
        Govern the splits, and every model's own tuning. By default as in `NetRegressor.fit`, and
        in time order if any of `models` is.
    random_state : int, optional
        The seed of the splits and the fits.
    """
    seed, x = resolve_seed(random_state), inputs_frame(X)
    targets = targets_frame(y, len(x))
    ordered = stated_order(ordered, *(m for m in (models or {}).values() if m is not None))
    listed = Dataset.listed(x.to_numpy(), targets.to_numpy(), None, groups, None, ordered)
    data = settle_units(listed.tidy(), backends.load())
    # In the order of their values, or of time, so that no result depends on how they were listed.
    order = np.flatnonzero(data.place >= 0)
    order = order[np.argsort(data.training_units()[data.place[order]], kind="stable")]
    order = order if data.ordered else order[np.argsort(data.place[order], kind="stable")]
    units = data.units._replace(group=(unit := data.training_units())[data.place[order]])
    dealt = unit[data.place[order]]
    if data.units.has_pure_error and (middle := centre(data.x, unit)) is not None:
        dealt = np.where(dealt == middle, -1 - np.arange(len(dealt)), dealt)  # one at a time
    if isinstance(splits, Iterable):
        splits = [one_per_row(subset, len(x), "Each of splits")[order] for subset in splits]
    ordered = data.ordered
    ours: dict[str, Any] = {"ordered": ordered, "random_state": seed}
    standard = {
        "mean": DummyRegressor(),
        "least squares": make_pipeline(StandardScaler(), LinearRegression()),
        "quadratic": quadratic() if has_quadratic(data.x) else None,
        "PCR": PCR(ordered=ordered),
        "SVR": TunedSVR(ordered=ordered),
        "linear network": NetRegressor((), solver="lm", n_restarts=1, early_stopping=False, **ours),
        "manyfit": NetRegressor(**ours),
    }
    chosen = {name: m for name, m in {**standard, **(models or {})}.items() if m is not None}
    for name, model in chosen.items():  # Rows in the order of their values would seem to drift.
        params = [p for p, v in model.get_params().items() if p.endswith("ordered") and is_auto(v)]
        chosen[name] = clone(model).set_params(**dict.fromkeys(params, ordered))
    subsets = draw_subsets(len(order), splits, fractions, dealt, ordered, seed)
    own = units.group if units.kind == "runs" else None  # The fits find the others themselves.
    return compare_on(x.iloc[order], targets.iloc[order], chosen, subsets, own, units)
