"""From a table to a model and its verdict."""

import inspect
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone

from manyfit import files
from manyfit.analysis.assessment import FORWARD, assess, labelled_split
from manyfit.analysis.intake import Intake, take_in
from manyfit.analysis.result import Analysis, Caller, check_folder
from manyfit.arrays import AnyArray
from manyfit.data.columns import Missing, missing_codes
from manyfit.data.sequence import check_spacing
from manyfit.data.streams import resolve_seed
from manyfit.engine.checkpoint import MismatchError
from manyfit.estimators.lags import Lags
from manyfit.estimators.regressor import NetRegressor
from manyfit.estimators.sweep import NetSweep
from manyfit.estimators.table import TableModel
from manyfit.tables.read import read
from manyfit.tables.tidying import from_frame

_CHECKPOINT = "checkpoint.sqlite"

Names = str | Sequence[str]


def analyze(
    data: "str | os.PathLike[str] | pd.DataFrame",
    targets: Names,
    *,
    inputs: Names = (),
    exclude: Names = (),
    group: str | None = None,
    ordered: bool | None = None,
    independent: bool = False,
    lags: int = 0,
    delay: int | None = None,
    history: int | None = None,
    estimator: NetRegressor | NetSweep | None = None,
    split: Sequence[float] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    backend: str | None = None,
    keep_extremes: bool = False,
    missing: Missing = None,
    text: Names = (),
    sheet: str | int | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    verbose: bool = False,
    caller: Caller | None = None,
) -> Analysis:
    """All that `manyfit fit` does: choose the inputs and the split, fit, and judge the model.

    Parameters
    ----------
    data : path or DataFrame
        Results name a file's rows by their numbers in it, and a DataFrame's by position.
    targets, inputs, exclude : a column's name, or a list of them
        Case does not matter, and a part of a name will do. By default all safe columns are inputs.
    group : str, optional
        The column that names each row's run. Runs are never split.
    ordered, independent : bool
        The rows are in time order, or may be split at random. By default the table decides.
    lags, delay, history : int
        Past values as inputs: see `Lags`.
    estimator : NetRegressor or NetSweep, optional
        By default `NetRegressor()`.
    split : (train, validation, test) or (train, test), optional
        As for `split_rows`. The test rows then judge the model.
    seed, jobs, backend : optional
        Replace the estimator's `random_state`, `n_jobs` and `backend`. Without any seed it is 0.
    keep_extremes : bool
        A value such as -999 is real, not a code.
    missing, text, sheet, decimal, separator, header
        As for `read_table`. Only the first two apply to a DataFrame.
    out : path, optional
        Save the result folder there; `force` replaces an existing one. A sweep keeps a checkpoint
        in it until it has finished, and the same call resumes.
    verbose : bool
        Show a progress bar.
    caller : Caller, optional
        For a front end: the command for the report, and its own names for the options.
    """
    caller = caller or Caller(_as_typed(locals()))
    targets, inputs, exclude, text = map(_names, (targets, inputs, exclude, text))
    file, folder = (
        Path(data) if isinstance(data, str | os.PathLike) else None,
        None if out is None else Path(out),
    )
    estimator, seed = _configured(estimator, seed, jobs, backend, verbose)
    net = estimator.estimator if isinstance(estimator, NetSweep) else estimator
    own_checkpoint = None
    if folder and isinstance(estimator, NetSweep) and estimator.checkpoint is None:
        own_checkpoint = estimator.checkpoint = folder / _CHECKPOINT
        files.check_free(own_checkpoint, True, *([file] if file else []))
    if folder:
        check_folder(folder, force or bool(own_checkpoint and own_checkpoint.exists()), file)

    if independent and (ordered or net.ordered):
        raise ValueError("The rows cannot be both in time order and independent.")
    ordered = False if independent else True if ordered is None and net.ordered else ordered
    if file:
        reading = read(file, targets, sheet, missing, decimal, separator, header, text)
    elif not hasattr(data, "columns") or (sheet, decimal, separator, header) != (None,) * 4:
        raise ValueError(
            "data must be a file's path, or a DataFrame without the options for files."
        )
    else:
        reading = from_frame(data, missing, text)
    intake = take_in(reading, targets, inputs, exclude, group, ordered)
    past = _past(intake, lags, delay, history, ordered)
    for name in [*intake.targets, *intake.inputs]:
        if name in reading.doubts and not keep_extremes:
            raise ValueError(f"{reading.doubts[name]} If it is real, add `keep_extremes=True`.")

    net.ordered = intake.ordered
    if split is None and intake.ordered and isinstance(estimator, NetSweep):
        split = FORWARD  # Judging a refit would repeat the whole sweep.
    subset = None if split is None else labelled_split(intake, split, seed)
    fitted = TableModel(estimator, intake.inputs, lags=past, missing=missing_codes(missing))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        analysis = _fit_and_judge(fitted, intake, subset, caller, file)
    except MismatchError as error:
        if not (force and own_checkpoint):
            advice = " Or add `force=True` to start afresh." if own_checkpoint else ""
            raise ValueError(f"{error}{advice}") from error
        own_checkpoint.unlink()
        analysis = _fit_and_judge(fitted, intake, subset, caller, file)
    if own_checkpoint:  # It belongs to this call, not to later fits of the estimator.
        estimator.checkpoint = fitted.estimator_.checkpoint = None
    if folder:
        analysis.save(folder, force=True)
    if own_checkpoint:
        own_checkpoint.unlink()
    return analysis


def _names(given: Any) -> list[str]:
    return list(
        map(str, given if pd.api.types.is_list_like(given) else [] if given is None else [given])
    )


def _as_typed(given: dict[str, Any]) -> str:
    defaults = {name: p.default for name, p in inspect.signature(analyze).parameters.items()}
    data = given["data"]
    words = [repr(os.fspath(data)) if isinstance(data, str | os.PathLike) else "table"]
    words += [
        f"{name}={given[name]!r}"
        for name in list(defaults)[1:]
        if given[name] is not defaults[name]
    ]
    return f"manyfit.analyze({', '.join(words)})"


def _configured(
    estimator: Any, seed: int | None, jobs: int | None, backend: str | None, verbose: bool
) -> tuple[Any, int]:
    """A clone with the call's options, and its seed."""
    if not isinstance(estimator, NetRegressor | NetSweep | None):
        raise ValueError(f"estimator must be a NetRegressor or a NetSweep, not {estimator!r}.")
    estimator = NetRegressor() if estimator is None else clone(estimator)
    net = getattr(estimator, "estimator", estimator)
    seed = resolve_seed(next(each for each in (seed, net.random_state, 0) if each is not None))
    stated = {"n_jobs": jobs, "backend": backend, "verbose": verbose or None, "random_state": seed}
    net.set_params(**{name: value for name, value in stated.items() if value is not None})
    return estimator, seed


def _past(
    intake: Intake, lags: int, delay: int | None, history: int | None, ordered: bool | None
) -> Lags | None:
    if history and not delay:
        raise ValueError("`history=` needs `delay=`: how many rows late the target is known.")
    if not (lags or delay):
        return None
    if ordered is False:
        raise ValueError("Rows with `lags=` or `delay=` are in time order, not `independent=True`.")
    intake.reading.notes += check_spacing(intake.reading.table, intake.group_column)
    if intake.groups is not None and intake.group_column is None:
        raise ValueError(
            "Lags must not cross runs, and the table seems to hold several. Give `group=`, or "
            "`ordered=True` if it is one."
        )
    # Neighbouring rows now share values, so only whole runs or blocks can be held out.
    intake.ordered |= intake.groups is None
    return Lags(
        lags, targets=intake.targets, delay=delay, history=history, group=intake.group_column
    )


def _fit_and_judge(
    fitted: TableModel, intake: Intake, subset: AnyArray | None, caller: Caller, file: Path | None
) -> Analysis:
    table = intake.reading.table
    fitted.fit(table, table[intake.targets].squeeze(axis=1), intake.groups, subset)
    judgements, split = assess(fitted, intake, subset)
    fitted.model_ = replace(
        fitted.model_,
        rows=replace(fitted.model_.training, ids=intake.reading.rows[fitted.used_]),
        verdicts={each.target: each.verdict for each in judgements},
        source=files.sha256(file) if file else None,
    )
    return Analysis(fitted, intake, judgements, split, caller, file)
