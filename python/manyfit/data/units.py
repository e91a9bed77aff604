"""Which rows are independent of each other, as far as the inputs and their order show.

A held-out row must not have a closer neighbour among the training rows than a new case would have.
docs/methods.md describes each sign.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.streams import sample_rows

_NEAR = 0.25  # standard deviations per input, at most, between rows of one setting
_GAP = 2.5  # and the next setting is this many times farther
_MOSTLY_NEW = 0.9  # With fewer settings per row than this, replicates matter.
_NESTED = 3.0  # Inputs belong together if they tie this many times as often as when crossed.
_CURVE_POINTS, _CURVES = 6, 5  # the least
_SURE = 3.0  # standard errors, which chance passes once in 700 tables
_PROBES, _MOST_CELLS, _MOST_DROPPED = 32, 150_000, 50  # They bound the cost.


class Units(NamedTuple):
    """The independent units of some rows."""

    kind: str = "rows"  # or "settings" or "runs"
    group: Ints | None = None  # each row's setting or run
    ordered: bool = False  # They follow each other in time, and only stretches are independent.
    reason: str = ""  # the evidence, if nobody asked for these; see `named`

    def __str__(self) -> str:
        whole = {"rows": "random rows", "runs": "whole runs"}.get(self.kind, "whole settings")
        words = "stretches of time" if self.ordered and self.kind == "rows" else whole
        return f"{words}, because {self.reason}" if self.reason else words

    def counted(self, count: int) -> str:
        what = "stretches of time" if self.ordered else self.kind
        return (
            f"{count} {what}"
            if count != 1
            else f"1 {what.replace('es of', ' of').removesuffix('s')}"
        )

    def changes(self, rows: int) -> Bools:
        """The rows that are not in the group of the row before."""
        return np.ones(rows, bool) if self.group is None else np.r_[True, np.diff(self.group) != 0]


def named(words: str, names: Sequence[str]) -> str:
    """The evidence calls the third input <x2>, since a fit knows no names."""
    return re.sub(r"<x(\d+)>", lambda found: repr(names[int(found[1])]), words)


def find_units(x: Floats, y: Floats, by_value: Ints, timed: bool) -> Units:
    """Rows come as they were listed, and `by_value` sorts them. Without `timed`, none are in time
    order."""
    new = np.r_[True, (np.diff(x[by_value], axis=0) != 0).any(axis=1)]
    setting = np.empty(len(x), np.int64)
    setting[by_value] = np.cumsum(new) - 1
    varies = np.ptp(x, axis=0) > 0
    x, names = x[:, varies], [f"<x{i}>" for i in np.flatnonzero(varies)]
    found = Units()
    # A few centre points hardly flatter, and a design cannot spare them all at once.
    if (count := int(new.sum())) <= _MOSTLY_NEW * len(x) and count > 1:
        found = Units("settings", setting, reason="many settings were measured more than once")
    if count <= 5:
        return found
    points = x[by_value[new]]
    points = points - points.mean(axis=0)
    points /= np.sqrt(np.square(points).mean(axis=0))
    near = _neighbours(points, names)
    if not (near and near.kind == "runs") and (runs := restarts(x, names, _CURVE_POINTS)):
        return runs
    if near := near or _curves(points, names):
        found = near._replace(group=np.asarray(near.group)[setting])
    if found.kind == "runs":
        return found
    moved = found.changes(len(x))
    if timed and moved.sum() > 5 and _wanders(x[moved], y[moved]):
        return Units(ordered=True, reason="each row is close to the one before, as in a log")
    return found


def _neighbours(points: Floats, names: list[str]) -> Units | None:
    """Tight clusters: in all inputs, of near-replicates; in only some, of runs."""
    inputs = points.shape[1]
    some = points[sample_rows(len(points), max(1000, _MOST_CELLS // inputs))]
    found, most = None, len(points)
    for columns, radius in _clustered(some):
        if (group := _within(points[:, columns], radius)).max() < 2 or group.max() + 1 > most:
            continue
        most = int(0.8 * (group.max() + 1))  # Another choice of inputs must merge clearly more.
        if columns.all():
            found = Units("settings", group, reason="many rows have nearly the same settings")
        else:
            free = " and ".join(names[i] for i in np.flatnonzero(~columns)[:3])
            found = Units("runs", group, reason=f"sets of rows differ only in {free}")
    return found


def _clustered(points: Floats) -> Iterator[tuple[Bools, float]]:
    """Choices of inputs in which most rows have close neighbours and then a gap, with a radius."""
    rows, inputs = points.shape
    probes = points[sample_rows(rows, _PROBES)]
    squares = probes.T.copy()[:, :, None] - points.T.copy()[:, None, :]
    squares *= squares
    choices, ties = [np.ones((1, inputs), bool)], squares == 0
    if 2 < inputs <= _MOST_DROPPED:
        choices += [~np.eye(inputs, dtype=bool), *_tied_together(ties)]
    masks = np.vstack(choices)
    distances = (masks @ squares.reshape(inputs, -1)).reshape(len(masks), len(probes), rows)
    if np.count_nonzero(distances <= _NEAR**2 * inputs) < (len(masks) + 0.15) * len(probes):
        return  # Hardly a probe has a close row but itself, whatever the choice.
    # Rows can be near each other, and not just equal, only in the inputs that take many values.
    counts = np.maximum(
        masks @ (ties.sum(axis=(1, 2)) < len(probes) * (1 + rows / 10)).astype(int), 1
    )
    close = distances <= (_NEAR**2 * counts)[:, None, None]
    # Of evenly scattered rows in d inputs, a share _GAP^-d have such a gap by chance.
    needed = np.clip(0.15 + 2 * _GAP**-counts, 0.5 * ~masks.all(axis=1), 0.75)
    for k in np.flatnonzero((close.sum(axis=2) > 1).mean(axis=1) >= needed):
        ranked = np.sqrt(np.sort(distances[k])[:, 1 : rows // 3 + 2])  # The first is the probe.
        inner, outer = ranked[:, :-1], ranked[:, 1:]
        gaps = (outer > _GAP * inner + 1e-9) & (inner <= _NEAR * np.sqrt(counts[k]))
        if (has_gap := gaps.any(axis=1)).mean() < needed[k]:
            continue
        last = np.flatnonzero(has_gap), -1 - gaps[has_gap, ::-1].argmax(axis=1)
        width, spacing = np.median(inner[last]), np.median(outer[last])
        radius = float(np.clip(2 * width, spacing / 4, 0.75 * spacing))
        if masks[k].all() or _is_nested(squares[masks[k]] <= 4 * width**2, points[:, masks[k]]):
            yield masks[k], radius


def _tied_together(ties: Bools) -> list[Bools]:
    """The inputs that fix each other, as a run's conditions do, if the others are measured within
    the runs. Two other factors with levels make a crossed design instead."""
    inputs, probes, rows = ties.shape
    flat = ties.reshape(inputs, -1)
    if np.count_nonzero(flat) == inputs * probes:  # Each probe ties with itself alone.
        return []
    both = flat.astype(np.float32) @ flat.T.astype(np.float32) - probes
    own = both.diagonal()
    together = (both > 0.7 * np.maximum.outer(own, own)).sum(axis=1) > 1
    factors = np.count_nonzero(~together & (own > 0.05 * probes * rows))
    return [together] if 0 < together.sum() < inputs and factors < 2 else []


def _is_nested(ties: Bools, points: Floats) -> bool:
    """Whether these inputs tie together more often than the factors of a design do. `ties` is
    (inputs, probes, rows), and each probe is one of the rows."""
    inputs, probes, rows = ties.shape
    each, tied = (ties.sum(axis=(1, 2)) - probes) / (probes * (rows - 1)), ties.sum(axis=0)
    together = np.count_nonzero(tied == inputs) - probes
    # A factor that is crossed with the others often differs where they all tie.
    alone = (~ties & (tied == inputs - 1)).sum(axis=(1, 2))
    is_crossed = inputs > 3 and alone.max() > 2 * together
    chance = each.prod() * probes * (rows - 1)
    return together > _NESTED * chance and not is_crossed and not _are_flags(points)


def _are_flags(points: Floats) -> bool:
    """A level that was never seen cannot be predicted, so levels are no units."""
    return bool(((points == points.min(axis=0)) | (points == points.max(axis=0))).all())


def _within(points: Floats, radius: float) -> Ints:
    """Each row joins the first row within the radius that has joined no other."""
    from scipy.spatial import KDTree  # SciPy is slow to import.

    tree, leader = KDTree(points), np.full(len(points), -1)
    for row in range(len(points)):
        if leader[row] < 0:
            near = np.array(tree.query_ball_point(points[row], radius))
            leader[near[leader[near] < 0]] = row
    return np.unique(leader, return_inverse=True)[1]


def _curves(points: Floats, names: list[str]) -> Units | None:
    """One input is swept while all the others are held, as time is in drying curves."""
    steps = np.diff(np.sort(points, axis=0), axis=0)
    levels = np.count_nonzero(steps, axis=0) + 1
    if len(levels) < 2 or np.sort(levels)[-2] * _CURVE_POINTS > len(points):
        return None
    # In a full grid either input would do. The swept one is the more likely to have even steps.
    is_even = np.isclose(steps.max(axis=0) * (levels - 1), steps.sum(axis=0))
    for swept in np.lexsort([levels, is_even])[::-1].tolist():
        held = np.delete(points, swept, axis=1)
        if levels[swept] < _CURVE_POINTS or _are_flags(held):
            continue
        _, group, sizes = np.unique(held, axis=0, return_inverse=True, return_counts=True)
        if len(sizes) >= _CURVES and np.median(sizes) >= _CURVE_POINTS:
            reason = f"sets of rows differ only in {names[swept]}"
            return Units("runs", group.ravel(), reason=reason)
    return None


def restarts(x: Floats, names: Sequence[str], least: int) -> Units | None:
    """An input rises for `least` rows or so and starts again, as time does in separate runs."""
    steps = np.diff(x, axis=0)
    for i in np.flatnonzero((steps > 0).sum(axis=0) > 0.8 * len(steps)).tolist():
        falls = steps[:, i] < -2 * np.nanmedian(np.abs(steps[:, i]))  # A dip is no new start.
        run = np.r_[0, np.cumsum(falls)]
        if run[-1] >= 2 and np.median(np.bincount(run)) >= least:
            reason = f"{names[i]} starts again {run[-1]} times, as in separate runs"
            return Units("runs", run, reason=reason)
    return None


def _wanders(x: Floats, y: Floats) -> bool:
    """Whether the inputs move a little with each row, as in a plant's log.

    A design holds its slow factors still. A sorted table has a monotonic column, and what follows
    that column is no evidence.
    """
    least = 0.7 - 4 / len(x)  # A short series understates the correlation.
    if persistence(x).max() < least:
        return False
    y = y[:, ~np.isnan(y).any(axis=0)]
    table, is_input = np.hstack([x, y]), np.arange(x.shape[1] + y.shape[1]) < x.shape[1]
    steps = np.diff(table, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    is_sorted = (rises == 0) != (falls == 0)
    moving = ~is_sorted & (rises + falls > len(steps) / 2)
    if is_sorted[~is_input].any() or moving[is_input].sum() <= 0.65 * (~is_sorted)[is_input].sum():
        return False
    is_input = is_input[moving]
    table = table[:, moving] - table[:, moving].mean(axis=0)
    if is_sorted.any():
        trend = np.vander(np.linspace(-1, 1, len(table)), 4)
        table -= trend @ np.linalg.lstsq(trend, table)[0]
    r = persistence(table)
    if r[is_input].mean() < least or np.mean(r[is_input] > least - 0.2) <= 0.5:
        return False
    # Columns that follow each other give the same evidence twice.
    table = table[sample_rows(len(table), 1000)]
    unit = table / np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    overlap = np.linalg.norm(unit.T @ unit if len(r) < len(unit) else unit @ unit.T)
    return bool(r.sum() / overlap * np.sqrt(len(steps) + 3) > _SURE)


def persistence(series: Floats) -> Floats:
    """Each column's correlation between successive rows, by von Neumann's ratio: 0 on average for
    independent rows, with a standard error near 1 / sqrt(rows + 2)."""
    spread = np.square(series - series.mean(axis=0)).sum(axis=0)
    steps = np.square(np.diff(series, axis=0)).sum(axis=0)
    return np.asarray(1 - steps / np.where(spread > 0, 2 * spread, np.inf) - (spread == 0))


def is_persistent(errors: Floats) -> bool:
    """Whether successive errors are alike, clearly and by enough to matter."""
    return len(errors) > 5 and bool(
        persistence(errors) > max(0.3, _SURE / np.sqrt(len(errors) + 2))
    )


def independent(errors: Floats, group: Ints | None, ordered: bool) -> Ints:
    """The unit of each held-out error, numbered from 0. If `ordered`, groups are numbered in time,
    and a stretch is as long as the errors take to forget their past."""
    unit = np.arange(len(errors)) if group is None else np.unique(group, return_inverse=True)[1]
    if not ordered or len(errors) < 3:
        return unit
    means = pd.Series(errors).groupby(unit).mean().to_numpy()
    r = float(persistence(means))
    r = np.clip(r + 3 * r / len(means), 0, 0.99)  # A short series understates it (Kendall 1954).
    count = np.clip(round(len(means) * (1 - r) / (1 + r)), min(2, len(means)), len(means))
    return np.asarray(unit * count // len(means))
