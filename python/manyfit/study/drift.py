"""Whether a model still holds on new measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri, stdtr, stdtrit

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.checks import as_frame, one_per_row, require_finite
from manyfit.data.columns import stated_units
from manyfit.data.names import find_column
from manyfit.data.related import find_units
from manyfit.data.units import independent
from manyfit.model.functions import Chain
from manyfit.model.model import Model, as_model
from manyfit.options import check_float
from manyfit.words import labelled, listing, tabulated

_LUCK = 0.015  # for each of the two tests, over all outputs together
# With many rows any change is clear. These are too small to refit for, in usual errors.
_SLIGHT_BIAS, _SLIGHT_GROWTH = 0.5, 1.15
_FAR = 3.5  # standard deviations. A single slip counts as no more.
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


def check(model: Any, X: Any, y: Any = None, *, groups: Any = None, coverage: float = 0.9) -> Check:
    """Compare new measurements with what the model promised, and say whether to refit.

    Parameters
    ----------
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
    schema, promised = model.schema, _calibrated(model)
    table = as_frame(X) if hasattr(X, "columns") else None
    x, y = schema.encode(X), _measured(model, table, y)
    if y.shape != (len(x), len(schema.outputs)):
        raise ValueError(f"y must have shape {len(x), len(schema.outputs)}, not {y.shape}.")
    if groups is None and table is not None and schema.run:
        groups = schema.select(table)[schema.run].ffill()
    used, notes = _usable(model, x, y)
    groups = None if groups is None else one_per_row(groups, len(x), "groups")[used]
    x, y = x[used], y[used]
    group, ordered = _units(model, x, y, groups)
    forecast = model.forecast(x)
    low, high = forecast.interval(coverage)
    # Each error as the normal value that is as rare, by the model's own intervals
    surprise = ndtri(np.clip(forecast.under(y), 1e-9, 1 - 1e-9))
    rows, findings, unseen = dict[str, dict[str, Any]](), [], []
    for o, name in enumerate(schema.output_names):
        own, before = (
            ~np.isnan(y[:, o]),
            promised.training.y[:, o] - promised.calibration.mean[:, o],
        )
        errors, z = (y - forecast.mean)[own, o], np.clip(surprise[own, o], -_FAR, _FAR)
        rows[name] = {"rows": len(z), "drifted": False}
        if not len(z):
            notes.append(f"{name} was not measured, so it is not checked.")
            continue
        unit = independent(z - z.mean(), None if group is None else group[own], ordered)
        is_biased, is_wider, least = _tests(z, unit, promised, o, len(schema.outputs))
        rmse, error = np.sqrt(np.mean(errors**2)), promised.held_out_scores["rmse"][o]
        rows[name] = {
            "rows": len(z),
            "rmse": rmse,
            "promised_rmse": error,
            "bias": errors.mean(),
            "promised_bias": np.nanmean(before),
            "covered": ((low <= y) & (y <= high))[own, o].mean(),
            "promised_covered": coverage,
            "drifted": is_biased or is_wider,
        }
        if is_biased:
            side = "above" if errors.mean() > 0 else "below"
            findings.append(f"{name} is {abs(errors.mean()):.3g} {side} its predictions on average")
        elif is_wider:
            findings.append(f"the errors of {name} are larger than promised")
        elif far := np.flatnonzero(used)[own][np.abs(z) == _FAR].tolist():
            far = far if table is None else table.index[far].tolist()
            notes.append(
                f"{name} is far from its prediction in row {listing(far)}. Look into that."
            )
        unseen += [f"{least * error:.2g} in {name}"] * bool(least > 1.5)
    outside = int(model.domain.outside(x).sum())
    holds, verdict = _verdict(model, findings, unseen, outside / len(x))
    scores = pd.DataFrame.from_dict(rows, "index").reindex(
        index=list(rows), columns=max(rows.values(), key=len)
    )
    return Check(holds, verdict, scores, _moved(model, x, group, ordered), outside, notes)


def _calibrated(model: Model) -> Model:
    """The model whose held-out errors the intervals come from."""
    while isinstance(model.function, Chain):
        model = model.function.second
    return model


def _measured(model: Model, table: pd.DataFrame | None, y: Any) -> Floats:
    if y is None:
        if table is None:
            raise ValueError("Give the measured outputs as y.")
        y = table
    if hasattr(y, "columns") and (y is table or model.schema.named_outputs):
        y, units = as_frame(y), stated_units(y)
        names = [find_column(name, y.columns, partly=False) for name in model.schema.output_names]
        for column, name in zip(model.schema.outputs, names, strict=True):
            column.check_unit(units.get(name))
        y = y[names].set_axis(model.schema.output_names, axis=1)
    require_finite(found := model.schema.targets(y), "y", model.schema.output_names, gaps=True)
    return found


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


def _units(model: Model, x: Floats, y: Floats, groups: Any) -> tuple[Ints | None, bool]:
    """Each new row's run or setting, if it has one, and whether they follow each other in time."""
    ordered = model.training.ordered
    if groups is not None:
        return pd.factorize(groups, use_na_sentinel=False)[0], ordered
    found = find_units(x, np.nan_to_num(y), np.lexsort(x.T[::-1]), timed=False)
    if found.group is None:  # Even a few replicates share the model's error at their setting.
        return pd.factorize(np.unique(x, axis=0, return_inverse=True)[1].ravel())[0], ordered
    return pd.factorize(found.group)[0], ordered


def _tests(
    z: Floats, unit: Ints, model: Model, output: int, outputs: int
) -> tuple[bool, bool, float]:
    """Whether the errors lean to one side, whether they have grown, and the least lean that would
    have shown, in usual errors. What was promised is itself an estimate, from so many units."""
    calibration, luck = model.calibration, _LUCK / outputs
    before = int(calibration.unit[:, output].max()) + 1
    sizes = np.bincount(unit)
    now = len(z) ** 2 / (sizes @ sizes)
    noise = np.sqrt(1 / now + 1 / before)
    least = max(_SLIGHT_BIAS, stdtrit(before + now, 1 - luck / 2) * noise)
    return (
        bool(abs(z.mean()) > least),
        bool(fdtrc(now, before, np.mean(z**2) / _SLIGHT_GROWTH**2) < luck),
        float(least),
    )


def _verdict(
    model: Model, findings: list[str], unseen: list[str], outside: float
) -> tuple[bool, str]:
    if unfit := [name for name, text in model.verdicts.items() if text.startswith("Do not use")]:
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
    shift, luck = np.abs(now - before), _LUCK / x.shape[1]
    noise = np.maximum(spread * np.sqrt((1 / counts).sum(axis=0)), 1e-300)
    is_shifted = (shift > _MOVED * spread + 1e-9 * np.abs(before)) & (
        2 * stdtr(counts.sum(axis=0), -shift / noise) < luck
    )
    margin = 0.05 * np.ptp(old, axis=0) + 1e-9 * np.abs(before)
    beyond = ((x < old.min(axis=0) - margin) | (x > old.max(axis=0) + margin)).mean(axis=0)
    table = pd.DataFrame(
        {"before": before, "now": now, "beyond": beyond}, model.schema.feature_names
    )
    is_past = np.array([bool(column.lag) for column in model.schema.features])
    return table[(is_shifted | (beyond > 0.2 + 2 / len(old))) & ~is_past]
