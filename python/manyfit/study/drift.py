"""Whether a model still holds on new measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.checks import as_frame, one_per_row
from manyfit.data.names import levels_of
from manyfit.data.related import find_units
from manyfit.data.units import independent
from manyfit.model.model import REFUSAL, Model, as_model
from manyfit.options import check_float
from manyfit.progress import working
from manyfit.study.change import FAR, find_change
from manyfit.words import labelled, listing, rows_in_words, tabulated

_LUCK = 0.03  # the chance of a false alarm, over all tests and outputs together
_MOST_UNKNOWN = 0.2  # of the rows
_MOVED = 0.5  # of an input's standard deviation


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What `check` found. Print it to see all of it.

    Attributes
    ----------
    holds : bool
        The model was fit for use, and the new rows show no drift. Otherwise refit.
    verdict : str
    scores : DataFrame
        Per output: the `rows`; the `rmse`, the `bias` (measured minus predicted) and the share
        `covered` by the intervals, each beside the one promised; and whether it has `drifted`.
    moved : DataFrame
        The inputs that have moved: their means, or for a level its share, `before` and `now`, and
        the share of the new rows `beyond` the training range.
    outside_data : int
        How many of the new rows are.
    notes : list of str
    """

    holds: bool
    verdict: str
    scores: pd.DataFrame
    moved: pd.DataFrame
    outside_data: int
    notes: list[str]

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        shares = {
            name: self.scores[name].map("{:.0%}".format, "ignore")
            for name in ("covered", "promised_covered")
        }
        scores = self.scores.assign(**shares).drop(columns="drifted")
        moved = self.moved.assign(beyond=self.moved["beyond"].map("{:.0%}".format))
        return "\n".join(
            [
                labelled("Verdict", self.verdict),
                *(labelled("Note", note) for note in self.notes),
                f"\n{tabulated(scores, digits=3)}\n",
                f"Inputs that have moved:\n{tabulated(moved, digits=4)}"
                if len(moved)
                else "No input has clearly moved.",
                f"Rows outside the data: {self.outside_data}.",
            ]
        )


@working("Checking")
def check(model: Any, X: Any, y: Any = None, *, groups: Any = None, coverage: float = 0.9) -> Check:
    """Compare new measurements with what the model promised, and say whether to refit.

    Parameters
    ----------
    model : a fitted estimator, a Model or an Analysis
    X : table
        The new rows. Those that the model was trained on are left out.
    y : optional
        Their measured outputs, with gaps where there are none. By default they are columns of `X`.
    groups : optional
        Each row's run. Rows of one run share their errors, and count as one piece of evidence.
        By default the inputs and the model's own split decide, as in a fit.
    coverage : float
        Of the intervals whose share of the new values is given.
    """
    model, coverage = as_model(model), check_float("coverage", coverage, True, below=1)
    schema, table = model.schema, as_frame(X) if hasattr(X, "columns") else None
    if y is None and table is None:
        raise ValueError("Give the measured outputs as y.")
    y = schema.measured(table if y is None else y, by_name=y is None)
    x = schema.encode(X) if schema.inputs else np.empty((len(y), 0))
    if y.shape != (len(x), len(schema.outputs)):
        raise ValueError(f"y must have shape {len(x), len(schema.outputs)}, not {y.shape}.")
    if groups is None and table is not None and schema.run:
        groups = schema.select(table)[schema.run].ffill()
    used, notes = _usable(model, x, y)
    findings, remarks = _unknown_inputs(model, X, y)
    labels = (np.arange(len(x)) if table is None else table.index.to_numpy())[used]
    forecast = model.awaited(X, y, groups).take(used)
    groups = None if groups is None else one_per_row(groups, len(x), "groups")[used]
    x, y = x[used], y[used]
    group, ordered = _units(model, x, y, groups)
    low, high = forecast.interval(coverage)
    # Each error as the normal value that is as rare, by the model's own intervals
    z = np.clip(ndtri(np.clip(forecast.under(y), 1e-9, 1 - 1e-9)), -FAR, FAR)
    calibration, rows, unseen = model.last_stage.calibration, {}, []
    errors, before = y - forecast.mean, model.last_stage.training.y - calibration.mean
    for o, name in enumerate(schema.output_names):
        if not (own := ~np.isnan(y[:, o])).any():
            notes.append(f"{name} was not measured, so it is not checked.")
            continue
        change = find_change(z[own, o], group[own], ordered, model.last_stage, o, _LUCK / len(y.T))
        promised = model.last_stage.held_out_scores["rmse"][o]
        rows[name] = {
            "rows": int(own.sum()),
            "rmse": np.sqrt(np.mean(errors[own, o] ** 2)),
            "promised_rmse": promised,
            "bias": errors[own, o].mean(),
            "promised_bias": np.nanmean(before[:, o]),
            "covered": ((low <= y) & (y <= high))[own, o].mean(),
            "promised_covered": coverage,
            "drifted": change.leaning is not None or change.is_wider,
        }
        if change.leaning is not None:
            bias, ends = errors[own, o][change.leaning].mean(), labels[own][change.leaning]
            where = "on average" if len(ends) == own.sum() else f"in rows {ends[0]} to {ends[-1]}"
            side = "above" if bias > 0 else "below"
            findings.append(f"{name} is {abs(bias):.3g} {side} its predictions {where}")
        elif change.is_wider:
            findings.append(f"the errors of {name} are larger than promised")
        elif far := labels[np.abs(z[:, o]) == FAR].tolist():
            notes.append(
                f"{name} is far from its prediction in {rows_in_words(far)}. Look into that."
            )
        unseen += [f"{change.least_lean * promised:.2g} in {name}"] * (change.least_lean > 1.5)
    outside = int(model.domain.outside(x).sum()) if schema.inputs else 0
    holds, verdict = _verdict(model, findings, unseen, outside / len(x))
    scores = pd.DataFrame.from_dict(rows, "index")
    return Check(holds, verdict, scores, _moved(model, x, group, ordered), outside, notes + remarks)


def _unknown_inputs(model: Model, X: Any, y: Floats) -> tuple[list[str], list[str]]:
    """Findings and notes. A few gaps or new levels are only noted."""
    findings, notes, schema = list[str](), list[str](), model.schema
    if not schema.from_table:
        return [], []
    table = schema.prepare(X).table[~np.isnan(y).all(axis=1)]
    for column in schema.inputs:
        cells = table[column.name]
        if column.levels and (new := column.level_codes(cells) < 0).any():
            levels = listing(levels_of(cells[new]).unique().tolist())
            words = f"{column.name} has levels that it never saw ({levels}) in {new.sum()} rows"
            (findings if new.mean() > _MOST_UNKNOWN else notes).append(words)
        elif not column.levels and not column.lag and (gaps := cells.isna()).any():
            if gaps.all():
                raise ValueError(f"The input {column.name!r} is empty in all the new rows.")
            notes.append(f"{column.name} is blank in {gaps.sum()} rows, which got its median")
    return findings, [f"{words}." for words in notes]


def _usable(model: Model, x: Floats, y: Floats) -> tuple[Bools, list[str]]:
    """A row that trained the model would flatter it."""
    rows, is_measured = model.training, ~np.isnan(y).all(axis=1)
    seen = set(map(bytes, np.nan_to_num(np.hstack([rows.x, rows.y])) + 0.0))
    is_old = np.array([bytes(row) in seen for row in np.nan_to_num(np.hstack([x, y])) + 0.0])
    reasons = {
        "with no measurement": ~is_measured,
        "that trained the model": is_measured & is_old,
        "that cannot be predicted, for a new level or a missing past": is_measured
        & np.isnan(x).any(axis=1),
    }
    notes = [f"Rows {why} are left out: {own.sum()}." for why, own in reasons.items() if own.any()]
    if not (used := ~np.any(list(reasons.values()), axis=0)).any():
        raise ValueError(" ".join(["There is no new measurement to check.", *notes]))
    return np.asarray(used), notes


def _units(model: Model, x: Floats, y: Floats, groups: Any) -> tuple[Ints, bool]:
    """Each new row's run or setting, if it has one, and whether they follow each other in time."""
    ordered = model.training.ordered
    if not model.rests_in_its_rows:  # Equal inputs are no replicates, and a record is no unit.
        return np.arange(len(x)), True
    if groups is not None:
        return pd.factorize(groups, use_na_sentinel=False)[0], ordered
    found = find_units(x, np.nan_to_num(y), np.lexsort(x.T[::-1]), timed=False)
    if found.group is None:  # Even a few replicates share the model's error at their setting.
        return pd.factorize(np.unique(x, axis=0, return_inverse=True)[1].ravel())[0], ordered
    return pd.factorize(found.group)[0], ordered


def _verdict(
    model: Model, findings: list[str], unseen: list[str], outside: float
) -> tuple[bool, str]:
    if unfit := [name for name, text in model.verdicts.items() if text.startswith(REFUSAL)]:
        findings = [*findings, f'its verdict for {listing(unfit)} was "Do not use"']
    if findings:
        where = " Most of the new rows are outside its data." * (outside > 0.5)
        cause = "has drifted" if len(findings) > bool(unfit) else "does not hold"
        return False, f"The model {cause}: {'; '.join(findings)}.{where} Refit it."
    few = f" But there are so few that a shift of {listing(unseen)} could hide." * bool(unseen)
    return True, f"The model holds on the new rows, and needs no refit.{few}"


def _moved(model: Model, x: Floats, group: Ints | None, ordered: bool) -> pd.DataFrame:
    old = model.training.x
    before, now, spread = old.mean(axis=0), x.mean(axis=0), old.std(axis=0)
    counts = np.array(
        [
            [int(independent(column, own, ordered).max()) + 1 for column in rows.T]
            for rows, own in ((old, model.training.group), (x, group))
        ]
    )
    shift, luck = np.abs(now - before), _LUCK / max(1, x.shape[1])
    noise = np.maximum(spread * np.sqrt((1 / counts).sum(axis=0)), 1e-300)
    is_shifted = (shift > _MOVED * spread + 1e-9 * np.abs(before)) & (
        2 * stdtr(counts.sum(axis=0), -shift / noise) < luck
    )
    margin = 0.05 * np.ptp(old, axis=0) + 1e-9 * np.abs(before)
    beyond = ((x < old.min(axis=0) - margin) | (x > old.max(axis=0) + margin)).mean(axis=0)
    table = pd.DataFrame(
        {"before": before, "now": now, "beyond": beyond}, model.schema.feature_names
    )
    is_past = np.array([column.lag for column in model.schema.features], bool)
    return table[(is_shifted | (beyond > 0.2 + 2 / len(old))) & ~is_past]
