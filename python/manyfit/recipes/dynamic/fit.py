"""From records to a dynamic model, with its errors on stretches that it did not see."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from manyfit.arrays import AnyArray, Floats
from manyfit.backends import Backend
from manyfit.data.records import Records
from manyfit.data.splits import Folds
from manyfit.data.streams import Purpose, uniforms
from manyfit.engine.scaling import Columns
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.horizons import Horizons
from manyfit.model.narx import START, Narx
from manyfit.recipes.dynamic.choice import Members, Stated, chosen, finished, search
from manyfit.recipes.dynamic.tracking import Stretch, Stretches, horizons, start_error, tuned_rule
from manyfit.recipes.dynamic.trials import Bench

_RESTLESS = 5.0  # standard deviations between the outputs and their steady states
_FOLDS, _FEWEST_VALUES = 4, 12
_TRIAL_ROWS, _TRIAL_VALUES, _MOST_TRIAL_ROWS = 4000, 1000, 40_000
_SHAKEN_ROWS, _SHAKES = 500, 6
_WARM_UP, _REACH = 200, 100.0  # rows; standard deviations, past which a state has run away


class DynamicFit(NamedTuple):
    narx: Narx
    horizons: Horizons
    folds: Folds
    # Held-out predictions, each (rows, outputs): at the delay, and in a free simulation
    near: Floats
    free: Floats
    members: list[Members]
    runs: list[dict[str, AnyArray]]


def fit_records(
    records: Records, stated: Stated, delay: int, settings: Settings, seed: int, backend: Backend
) -> Task[DynamicFit]:
    fold = _folds(records)
    tried, ones = np.flatnonzero(fold >= 0), np.ones(len(records))
    inputs = Columns.fit(records.u.T.copy(), ones, "standard")
    targets = Columns.fit(records.y.T.copy(), ones, "standard")
    folds = Folds(fold[tried] == np.arange(fold.max() + 1)[:, None])
    bench = Bench(records, tried, folds, inputs, targets, settings, delay, seed)
    _, trials = yield from search(bench, stated)
    members = _steadfast(bench, (yield from finished(bench, trials)), backend)
    unseen = [_steadfast(bench, chosen(trials, k, False), backend) for k in range(len(folds))]
    whole = _as_narx(bench, members, records)
    if (start_error(whole, records) > _RESTLESS * targets.scale).any():
        whole = replace(whole, warm_up=0)  # So slow a process is never near its rest.
    slowest = whole.time_constant(records.u.mean(axis=0))
    whole = replace(
        whole,
        comes_to_rest=bool(slowest < np.diff(records.first).max() * (1 + records.begin_alike)),
    )
    # They share their lags, which decide when a measurement counts as dense.
    models = [
        replace(_as_narx(bench, own, records, whole.lags), warm_up=whole.warm_up) for own in unseen
    ]
    stretches = Stretches(
        [Stretch.of(own, records, fold == k) for k, own in enumerate(models)], backend
    )
    stretches = stretches.with_rule(rule := tuned_rule(stretches, records.is_dense))
    whole = replace(whole, rule=rule)
    near, free = np.full((2, *records.y.shape), np.nan)
    near[tried] = records.y[tried] - stretches.held_errors(Stretch.every)
    free[tried] = records.y[tried] - stretches.held_errors(Stretch.opening)
    runs = [
        runs.columns()
        | {
            name: np.full(len(runs.job), value)
            for name, value in (design._asdict() | {"horizon": horizon}).items()
        }
        for design, horizon, runs in bench.log
    ]
    held = Folds(fold == np.arange(len(folds))[:, None])
    return DynamicFit(whole, horizons(stretches, whole, records), held, near, free, members, runs)


def _folds(records: Records) -> AnyArray:
    """Each row's stretch, or -1. A long table is tried on a part of each."""
    counts = (records.measured & np.isfinite(records.ages(1))).sum(axis=0)
    if counts.min() < _FEWEST_VALUES:
        raise ValueError(
            f"A dynamic model needs {_FEWEST_VALUES} values of each output beyond the first of "
            f"each record, but output {counts.argmin()} has {counts.min()}."
        )
    # Stretches have equal shares of the rarest output's values, and whole records if they can.
    progress = records.measured[:, counts.argmin()].cumsum() - 0.5
    cuts = np.searchsorted(progress, progress[-1] * np.arange(1, _FOLDS) / _FOLDS)
    nearest = records.first[np.abs(records.first - cuts[:, None]).argmin(axis=1)]
    cuts = np.where(
        np.abs(nearest - cuts) < np.diff(cuts, prepend=0, append=len(records)).min() / 3,
        nearest,
        cuts,
    )
    fold = np.searchsorted(cuts, np.arange(len(records)), "right")
    most = np.clip(_TRIAL_VALUES * len(records) / counts.min(), _TRIAL_ROWS, _MOST_TRIAL_ROWS)
    if len(records) > 1.25 * most:
        fold[np.arange(len(records)) - np.r_[0, cuts][fold] >= most / _FOLDS] = -1
    return fold


def _steadfast(bench: Bench, members: list[Members], backend: Backend) -> list[Members]:
    """Without those that run away when the same inputs come in other combinations. Where nearly all
    do, as for the level in a tank, that is the process."""
    u, outputs = bench.records.u, bench.records.y.shape[1]
    begins = (len(u) * uniforms(0, Purpose.STARTS, range(_SHAKES), u.shape[1] + 1)).astype(int)
    rows = (begins[:, None, 1:] + np.arange(_SHAKEN_ROWS)[:, None]) % len(u)
    shaken = np.take_along_axis(u, np.vstack(list(rows)), axis=0)
    record = np.arange(len(shaken)) // _SHAKEN_ROWS
    blind = Records.of(shaken, np.full((len(shaken), outputs), np.nan), u[0], record)
    narx = _as_narx(bench, members, bench.records)
    reach = np.abs(narx.paths(blind, backend) - narx.rule[START]) / bench.targets.scale
    stays = (reach < _REACH / 4).all(axis=(1, 2))
    return list(compress(members, stays)) if stays.mean() > 0.25 else members


def _as_narx(bench: Bench, members: list[Members], records: Records, least_lags: int = 1) -> Narx:
    lags, input_lags, hidden = np.max([each.design[:3] for each in members], axis=0).tolist()
    shape = max(lags, least_lags), input_lags, hidden
    weights = np.vstack([bench.lagged(*d[:2]).raw(w, d.hidden, shape) for d, _, w in members])
    centre, spread = np.nanmean(records.y, axis=0), bench.targets.scale
    # Batches that all begin alike begin so again. Otherwise a record begins at rest.
    begins, is_batch = records.y[records.first[:-1]], records.begin_alike
    rule = np.zeros((7, len(centre)))
    rule[:3] = (
        np.nanmean(begins, axis=0) if is_batch else centre,
        centre - _REACH * spread,
        centre + _REACH * spread,
    )
    rule[3], rule[6] = 1, 1
    return Narx(
        *shape, weights, bench.delay, _WARM_UP * (not is_batch), rule, bench.settings.bounds
    )
