"""The usual models, side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from manyfit.data.checks import inputs_frame
from manyfit.data.streams import RandomState, resolve_seed
from manyfit.estimators.baselines import PCR, TunedSVR
from manyfit.estimators.regressor import NetRegressor
from manyfit.study.comparison import Comparison, compare_on, draw_subsets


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
    seed = resolve_seed(random_state)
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
    subsets = draw_subsets(len(inputs_frame(X)), splits, fractions, groups, ordered, seed)
    return compare_on(X, y, chosen, subsets, groups)
