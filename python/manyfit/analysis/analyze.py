"""From a table to a model and its verdict."""

import inspect
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from manyfit import files
from manyfit.analysis.assessment import FORWARD, assess, labelled_split
from manyfit.analysis.dynamic import assess_in_time
from manyfit.analysis.folder import CHECKPOINT, RESULTS, claimed, resumed
from manyfit.analysis.inputs import run_column
from manyfit.analysis.intake import Intake, oldest_first, table_of, tables_of, take_in
from manyfit.analysis.physics import bounds_of, directions_of
from manyfit.analysis.result import Analysis, Caller
from manyfit.analysis.structure import Rows, Structure
from manyfit.analysis.verdict import MODEL, Judgement
from manyfit.arrays import AnyArray
from manyfit.data.columns import Missing, missing_codes
from manyfit.data.names import find_column
from manyfit.data.sequence import time_order
from manyfit.data.streams import resolve_seed
from manyfit.data.times import seconds_in
from manyfit.data.units import Units
from manyfit.engine.constraints import Bounds, Directions
from manyfit.estimators.lags import Lags
from manyfit.estimators.narx import NetNarx
from manyfit.estimators.regressor import NetRegressor
from manyfit.estimators.sweep import NetSweep
from manyfit.estimators.table import TableModel
from manyfit.model.model import SetAsideWarning
from manyfit.options import check_bool, is_auto
from manyfit.progress import working
from manyfit.study.fitting import stated_order
from manyfit.tables.historian import joined

Names = str | Sequence[str]
type Table = str | os.PathLike[str] | pd.DataFrame


@working("Analysing")
def analyze(
    data: Table | Sequence[Table],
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
    estimator: NetRegressor | NetSweep | NetNarx | None = None,
    split: Sequence[float] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    backend: str | None = None,
    outliers: str | None = None,
    precision: str | None = None,
    target_bounds: Bounds = None,
    monotonic_cst: Directions = None,
    keep_extremes: bool = False,
    missing: Missing = None,
    text: Names = (),
    sheet: str | int | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    lab: Table | None = None,
    window: str | timedelta | None = None,
    dead_time: str | timedelta | None = None,
    out: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    force: bool = False,
    verbose: bool = False,
    caller: Caller | None = None,
) -> Analysis:
    """All that `manyfit fit` does: choose the inputs and the split, fit, and judge the model.

    Parameters
    ----------
    data : path or DataFrame, or a list of them with the same columns
        Results name a file's rows by their numbers in it, and a DataFrame's by position. Those of
        further tables are numbered on.
    targets, inputs, exclude : a column's name, or a list of them
        Case does not matter, and a part of a name will do. By default all safe columns are inputs.
    group : str, optional
        The column that names each row's run. Runs are never split.
    ordered : bool, optional
        Whether the rows are in time order. By default the table decides.
    independent : bool
        The rows may be split at random, even replicates.
    lags, delay, history : int
        With `delay`, the rows by which the target is known late, the model is a `NetNarx`, and the
        other two are its `input_lags` and `output_lags`. With another `estimator`, a `split` or
        `monotonic_cst`, or without `delay`, past values are plain inputs: see `Lags`.
    estimator : NetRegressor, NetSweep or NetNarx, optional
        By default `NetRegressor()`.
    split : (train, validation, test) or (train, test), optional
        As for `split_rows`. The test rows then judge the model.
    seed, jobs, backend, outliers, precision : optional
        Replace the estimator's `random_state`, `n_jobs`, and so on. Without any seed it is 0.
    target_bounds : (low, high), "none", or a dict of those by target, optional
        No prediction or interval passes them. Those not given are inferred, and a note says so.
    monotonic_cst : dict of input to 1 or -1, optional
        No prediction falls (1) or rises (-1) as that input rises.
    keep_extremes : bool
        A value such as -999 is real, not a code.
    missing, text, sheet, decimal, separator, header, encoding
        As for `read_table`. Only the first two apply to a DataFrame.
    lab : path or DataFrame, optional
        Lab results with their sampling times. `data` is then the plant's log.
    window, dead_time : a time such as "30min"
        Each result gets the log's means over the window that ended the dead time before it.
    out : path, optional
        Save the result folder there; `force` replaces an existing one. A sweep keeps a checkpoint
        in it until it has finished, and the same call resumes.
    checkpoint : path, optional
        Keep that checkpoint here instead, such as on a local disk.
    verbose : bool
        Show progress even in a script.
    caller : Caller, optional
        For a front end: the command for the report, and its own names for the options.
    """
    caller = caller or Caller(_as_typed(locals()))
    targets, inputs, exclude, text = map(_names, (targets, inputs, exclude, text))
    several = list(data) if isinstance(data, list | tuple) else [data]
    paths = [Path(each) for each in several if isinstance(each, str | os.PathLike)]
    folder = None if out is None else Path(out)
    stated: dict[str, Any] = {"backend": backend, "outliers": outliers, "precision": precision}
    stated |= {"target_bounds": target_bounds, "monotonic_cst": monotonic_cst}
    if estimator is None and delay and split is None and not monotonic_cst:
        estimator = NetNarx(history or "auto", lags or "auto")
    if is_dynamic := isinstance(estimator, NetNarx):
        if split is not None or monotonic_cst:
            raise ValueError("A NetNarx takes no `split=` and no `monotonic_cst=`.")
        delay = stated["delay"] = delay or estimator.delay
    estimator, seed = _configured(estimator, seed, n_jobs=jobs, verbose=verbose or None, **stated)
    ordered = _stated_order(ordered, independent, estimator)
    if history and not delay:
        raise ValueError("`history=` needs `delay=`: how many rows late the target is known.")
    if independent and (lags or delay):
        raise ValueError("Rows with `lags=` or `delay=` are in time order, not `independent=True`.")
    spans = _spans(lab, window, dead_time, bool(lags or delay))
    kept = _checkpoint(estimator, checkpoint, folder, paths)
    with claimed(folder, force, *paths, lab):
        options = {
            "missing": missing,
            "decimal": decimal,
            "separator": separator,
            "encoding": encoding,
        }
        reading = tables_of(
            several, () if lab is not None else targets, sheet, header, text, options
        )
        late: list[str] = []
        if lab is not None:
            reading, late = joined(reading, table_of(lab, targets, None, None, (), options), *spans)
        reading = oldest_first(reading, by_time=bool(ordered or lags or delay))
        column = None if group is None else find_column(str(group), reading.table.columns)
        intake = take_in(
            reading, targets, inputs, exclude, column, keep_extremes, late, not is_dynamic
        )
        net: Any = getattr(estimator, "estimator", estimator)
        net.target_bounds, intake.inferred_bounds = bounds_of(intake, net.target_bounds)
        fitted = TableModel(estimator, intake.inputs, missing=missing_codes(missing))
        if column is None and not (ordered or independent):
            column = run_column(reading.table, [*intake.targets, *intake.inputs])
        if lags or delay:
            _check_sequence(fitted, intake, column, ordered)
        if is_dynamic:
            analysis = _fit_in_time(fitted, intake, column, caller, paths)
        else:
            net.monotonic_cst = directions_of(intake, net.monotonic_cst)
            rows = Rows.of(fitted, intake)
            if lags or delay:
                fitted.lags = Lags(
                    lags, targets=intake.targets, delay=delay, history=history, group=column
                )
                # Neighbouring rows now share values, so only whole runs or stretches can be held
                # out.
                ordered = column is None if ordered is None else ordered

            def run(structure: Structure) -> Analysis:
                own, subset = _split(intake, rows, structure, estimator, split, seed)
                return _fit_and_judge(fitted, own, structure, subset, caller, paths, spans)

            first = partial(
                run, rows.structure(column, ordered, independent, asked=group is not None)
            )
            earlier = (partial(run, structure) for structure in rows.as_first_released())
            analysis = resumed(first, earlier, kept, force) if kept else first()
        if kept:  # It belongs to this call, and not to later fits of the estimator.
            estimator.checkpoint = fitted.estimator_.checkpoint = None
        if folder:
            analysis.write(folder)
        if kept:
            kept.unlink()
    return analysis


def _spans(lab: Any, window: Any, dead_time: Any, has_lags: bool) -> tuple[float, float]:
    """The window and the dead time, in seconds."""
    if lab is None and window is None and dead_time is None:
        return 0.0, 0.0
    if lab is None or window is None or not (seconds := seconds_in(window, "window")):
        raise ValueError(
            "`lab=` and `window=` go together: each result gets the log's means over that window, "
            "such as 30min."
        )
    if has_lags:
        raise ValueError(
            "With `lab=`, the past comes from `window=` and `dead_time=`, not from lags."
        )
    return seconds, seconds_in(dead_time or 0, "dead_time")


def _checkpoint(estimator: Any, stated: Any, folder: Path | None, paths: list[Path]) -> Path | None:
    """Gives a sweep the checkpoint that lasts until it has finished."""
    if not isinstance(estimator, NetSweep):
        if stated is not None:
            raise ValueError("Only a sweep keeps a checkpoint. Pass a NetSweep as `estimator=`.")
        return None
    if stated is None and (estimator.checkpoint is not None or folder is None):
        return None
    path = estimator.checkpoint = Path(folder or "", CHECKPOINT) if stated is None else Path(stated)
    if folder and path.resolve() in [(folder / name).resolve() for name in RESULTS]:
        raise ValueError(f"{path} is one of the results. Give the checkpoint another name.")
    files.check_free(path, True, *paths)
    return path


def _stated_order(ordered: bool | None, independent: bool, estimator: Any) -> bool | None:
    """None where the table decides."""
    ordered = stated_order("auto" if ordered is None else ordered, estimator)
    if independent and ordered is True:
        raise ValueError("The rows cannot be both in time order and independent.")
    return None if is_auto(ordered) else check_bool("ordered", ordered)


def _names(given: Any) -> list[str]:
    return list(
        map(str, given if pd.api.types.is_list_like(given) else [] if given is None else [given])
    )


def _as_typed(given: dict[str, Any]) -> str:
    defaults = {name: p.default for name, p in inspect.signature(analyze).parameters.items()}

    def typed(data: Any) -> str:
        if isinstance(data, list | tuple):
            return f"[{', '.join(map(typed, data))}]"
        return repr(os.fspath(data)) if isinstance(data, str | os.PathLike) else "table"

    words = [typed(given["data"])]
    words += [
        f"{name}={given[name]!r}"
        for name in list(defaults)[1:]
        if given[name] is not defaults[name]
    ]
    return f"manyfit.analyze({', '.join(words)})"


def _configured(estimator: Any, seed: int | None, **stated: Any) -> tuple[Any, int]:
    """A clone with the call's options, and its seed."""
    if not isinstance(estimator, NetRegressor | NetSweep | NetNarx | None):
        raise ValueError(
            f"estimator must be a NetRegressor, a NetSweep or a NetNarx, not {estimator!r}."
        )
    estimator = NetRegressor() if estimator is None else clone(estimator)
    net = getattr(estimator, "estimator", estimator)
    seed = resolve_seed(next(each for each in (seed, net.random_state, 0) if each is not None))
    stated["random_state"] = seed
    net.set_params(**{name: value for name, value in stated.items() if value is not None})
    return estimator, seed


def _check_sequence(
    fitted: TableModel, intake: Intake, column: str | None, ordered: bool | None
) -> None:
    intake.reading.notes += time_order(intake.reading.table, column)[1]
    if intake.inputs and not (column or ordered) and Rows.of(fitted, intake).restarts():
        raise ValueError(
            "Lags must not cross runs, and the table seems to hold several. Give `group=`, or "
            "`ordered=True` if it is one."
        )


def _split(
    intake: Intake,
    rows: Rows,
    structure: Structure,
    estimator: Any,
    split: Sequence[float] | None,
    seed: int,
) -> tuple[Intake, AnyArray | None]:
    """The table in the structure's order, and its `subset` if it needs one."""
    # To judge a sweep by a refit on the earlier rows would repeat the whole sweep.
    is_forward = structure.units.ordered and isinstance(estimator, NetSweep)
    shares, used = FORWARD if split is None and is_forward else split, rows.used
    if structure.newest_first:
        intake = replace(intake, reading=intake.reading.take(np.arange(len(used))[::-1]))
        used = used[::-1]
    return intake, None if shares is None else labelled_split(structure, used, shares, seed)


def _fit_in_time(
    fitted: TableModel, intake: Intake, column: str | None, caller: Caller, paths: list[Path]
) -> Analysis:
    table, fitted.lags = intake.reading.table, Lags(group=column) if column else None
    fitted.fit(table, table[intake.targets].squeeze(axis=1))
    judgements, split = assess_in_time(fitted, intake)
    return _judged(fitted, intake, Structure(Units(ordered=True)), judgements, split, caller, paths)


def _fit_and_judge(
    fitted: TableModel,
    intake: Intake,
    structure: Structure,
    subset: AnyArray | None,
    caller: Caller,
    paths: list[Path],
    spans: tuple[float, float],
) -> Analysis:
    table, estimator = intake.reading.table, fitted.estimator
    getattr(estimator, "estimator", estimator).ordered = structure.units.ordered  # type: ignore[union-attr]
    with warnings.catch_warnings(action="ignore", category=SetAsideWarning):  # The notes say it.
        fitted.fit(table, table[intake.targets].squeeze(axis=1), structure.groups, subset)
    judgements, split = assess(fitted, intake, structure, subset)
    schema = replace(fitted.model_.schema, window=spans[0], dead_time=spans[1])
    fitted.model_ = replace(fitted.model_, schema=schema)
    return _judged(fitted, intake, structure, judgements, split, caller, paths)


def _judged(
    fitted: TableModel,
    intake: Intake,
    structure: Structure,
    judgements: list[Judgement],
    split: str,
    caller: Caller,
    paths: list[Path],
) -> Analysis:
    fitted.model_ = replace(
        fitted.model_,
        rows=replace(fitted.model_.training, ids=intake.reading.rows[fitted.used_]),
        verdicts={each.target: each.verdict for each in judgements},
        errors=tuple(each.rmse[MODEL] for each in judgements),
        source=" ".join(map(files.sha256, paths)) or None,
    )
    return Analysis(fitted, intake, structure, judgements, split, caller, paths)
