"""Several models on the same splits."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import has_fit_parameter

from manyfit.arrays import AnyArray, Floats
from manyfit.data.checks import one_per_row
from manyfit.data.splits import Folds, split_rows, units_of
from manyfit.data.units import Units, named
from manyfit.options import check_int
from manyfit.study.fitting import fit_unseen
from manyfit.study.least_squares import LeastSquares, least_squares
from manyfit.study.quadratic import LackOfFit, lack_of_fit
from manyfit.study.scoring import scores


@dataclass(frozen=True, eq=False)
class Comparison:
    summary: pd.DataFrame  # per output and model: test scores, with their spread over the splits
    scores: pd.DataFrame  # per model, split, subset and output
    least_squares: dict[str, LeastSquares]  # per output whose coefficients are determined
    split: str  # what was held out, and why
    lack_of_fit: pd.DataFrame  # of the quadratic, per output that has replicates


def compare_on(
    x: pd.DataFrame,
    targets: pd.DataFrame,
    models: Mapping[str, Any],
    subsets: Sequence[AnyArray],
    groups: ArrayLike | None,
    units: Units,
) -> Comparison:
    """Fits a clone of each model on each split. Fits get `groups`, and scores `units`."""
    tables, about = {}, dict[str, Any](groups=units.group, ordered=units.ordered)
    for subset in subsets:
        if unmeasured := targets.columns[targets[subset == "train"].isna().all()].tolist():
            raise ValueError(
                f"A split has no training row for {unmeasured[0]!r}, which was measured in too few "
                "rows or groups. Leave it out."
            )
    for split, subset in enumerate(subsets):
        for name, model in models.items():
            start = time.perf_counter()
            predicted = _fit_predict(model, x, targets, groups, subset)
            seconds = time.perf_counter() - start
            tables[name, split] = scores(targets, predicted, subset, **about).assign(
                seconds=seconds
            )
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
    tests = {
        name: lack_of_fit(x.to_numpy(), y.to_numpy())
        for name, y in targets.items()
        if units.has_pure_error
    }
    misfit = pd.DataFrame.from_dict(
        {n: t for n, t in tests.items() if t}, "index", columns=LackOfFit._fields
    )
    words = named(str(units), list(x.columns))
    return Comparison(
        summary.sort_values(["output", "rmse"]),
        found,
        _diagnostics(x, targets, units),
        words,
        misfit,
    )


def draw_subsets(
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
        draws = range(1 if ordered else check_int("splits", splits, 1))  # Time has one order.
        options: dict[str, Any] = {"groups": groups, "ordered": ordered}
        subsets = [split_rows(rows, fractions, random_state=seed + k, **options) for k in draws]
    else:
        folds = Folds.draw(units_of(groups, rows), check_int("splits", splits, 2), ordered, seed)
        subsets = list(np.where(folds.held, "test", "train"))
    if not subsets or not all({"train", "test"} <= set(subset) for subset in subsets):
        raise ValueError("Every split needs training rows and test rows.")
    return subsets


def _fit_predict(
    model: Any, x: pd.DataFrame, y: pd.DataFrame, groups: ArrayLike | None, subset: AnyArray
) -> Floats:
    """A model that knows no `subset` gets one target at a time, without its gaps."""
    parts = [y] if has_fit_parameter(model, "subset") else [y[[name]] for name in y.columns]
    columns = []
    for part in parts:
        rows = part.notna().any(axis=1).to_numpy()
        columns.append(
            fit_unseen(model, x, part.squeeze(axis=1), rows, groups=groups, subset=subset).predict(
                x
            )
        )
    return np.column_stack(columns)


def _diagnostics(x: pd.DataFrame, y: pd.DataFrame, units: Units) -> dict[str, LeastSquares]:
    found, group = {}, None if units.has_pure_error else units.group
    for name, target in y.items():
        rows = target.notna().to_numpy()
        own = None if group is None else group[rows]
        try:
            found[str(name)] = least_squares(x[rows], target[rows], own, units.ordered)
        except ValueError:  # not determined: the comparison stands without them
            continue
    return found
