"""Which rows are independent of each other, as far as the inputs and their order show.

A held-out row must not have a closer neighbour among the training rows than a new case would have.
docs/methods.md describes each sign.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.data.streams import sample_rows
from manyfit.data.units import SURE, Units, is_sorted, persistence

_NEAR = 0.25  # standard deviations per input, at most, between rows of one setting
_GAP = 2.5  # and the next setting is this many times farther
_MOSTLY_NEW = 0.9  # With fewer settings per row than this, replicates matter.
_NESTED = 3.0  # Inputs belong together if they tie this many times as often as when crossed.
_MANY, _LONG = 5, 10  # more levels than a design usually has; rows that make a curve
_PROBES, _MOST_CELLS, _MOST_DROPPED = 32, 150_000, 50  # They bound the cost.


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
    if not (near and near.kind == "runs") and (runs := _in_blocks(x, y, names, timed)):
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
    # No matrix product: BLAS's threads would spin on, beside the training.
    masks, distances, ties = np.ones((1, inputs), bool), squares.sum(axis=0)[None], squares == 0
    if 2 < inputs <= _MOST_DROPPED:
        together = _tied_together(ties)
        masks = np.vstack([masks, ~np.eye(inputs, dtype=bool), *together])
        others = [squares[mask].sum(axis=0)[None] for mask in together]
        distances = np.concatenate([distances, squares, *others])
        np.subtract(distances[0], squares, out=distances[1 : 1 + inputs])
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
        # Just under twice the width: a design has that very step, and rounding must not decide.
        near = squares[masks[k]] <= 3.99 * width**2
        if masks[k].all() or _is_nested(near, points[:, masks[k]]):
            yield masks[k], radius


def _tied_together(ties: Bools) -> list[Bools]:
    """The inputs that fix each other, as a run's conditions do, if the others are measured within
    the runs. Two other factors with levels make a crossed design instead."""
    inputs, probes, rows = ties.shape
    flat = ties.reshape(inputs, -1)
    if np.count_nonzero(flat) == inputs * probes:  # Each probe ties with itself alone.
        return []
    bits = np.packbits(flat, axis=1)
    both = np.bitwise_count(bits[:, None] & bits).sum(axis=2, dtype=int) - probes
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
    """One input is swept over the same values at each setting, as time is in drying curves."""
    steps = np.diff(np.sort(points, axis=0), axis=0)
    levels = np.count_nonzero(steps, axis=0) + 1
    if len(levels) < 2 or np.sort(levels)[-2] * _MANY > len(points):
        return None
    # In a full grid either input would do. The swept one is the more likely to have even steps.
    is_even = np.isclose(steps.max(axis=0) * (levels - 1), steps.sum(axis=0))
    for swept in np.lexsort([levels, is_even])[::-1].tolist():
        held = np.delete(points, swept, axis=1)
        if not _MANY <= levels[swept] <= len(points) / 3 or _are_flags(held):
            continue
        _, group, sizes = np.unique(held, axis=0, return_inverse=True, return_counts=True)
        if len(sizes) >= _MANY and np.median(sizes) >= _MANY:
            reason = f"sets of rows differ only in {names[swept]}"
            return Units("runs", group.ravel(), reason=reason)
    return None


def _in_blocks(x: Floats, y: Floats, names: list[str], timed: bool) -> Units | None:
    """Runs that are listed one after the other. A design in standard order has few levels, and a
    sorted table holds only the input that it is sorted by."""
    steps, spread = np.abs(np.diff(x, axis=0)), x.std(axis=0)
    is_held = (steps < _NEAR / 2 * spread).mean(axis=0) > 0.6
    if is_held.any():  # It jumps, where a slow drift would creep.
        jumps = steps > np.maximum(6 * np.median(steps, axis=0), spread / 50)
        is_held &= (jumps * steps**2).sum(axis=0) > 0.9 * (steps**2).sum(axis=0)
    runs = restarts(x, names)
    if runs and runs.group is not None:
        sizes = np.bincount(runs.group)
        are_levels = (
            is_held.any()
            and _are_flags(x[:, is_held])
            and len(np.unique(x[:, is_held], axis=0)) == len(sizes)
        )
        if (len(sizes) >= _MANY or np.median(sizes) >= _LONG) and not are_levels:
            return runs
    if not is_held.any() or is_held.all():  # With all inputs held, they are replicates.
        return None
    held, run = x[:, is_held], np.r_[0, np.cumsum(jumps[:, is_held].any(axis=1))]
    first = held[np.r_[True, np.diff(run) > 0]]
    levels = np.count_nonzero(np.diff(np.sort(first, axis=0), axis=0), axis=0) + 1
    is_design = levels.max() < max(_MANY, 0.7 * len(first))
    sizes = np.bincount(run)
    is_swept = len(np.unique(x[:, ~is_held], axis=0)) <= 2 * sizes.max()
    if is_design or np.mean(sizes[run] >= 3) < 0.85 or (is_sorted(first).all() and not is_swept):
        return None
    if timed and is_held.mean() < 1 / 3 and _wanders(x, y):  # a log, with a set point that steps
        return None
    name = names[np.flatnonzero(is_held)[levels.argmax()]]
    return Units("runs", run, reason=f"{name} is held through {run[-1] + 1} blocks of rows")


def restarts(x: Floats, names: Sequence[str]) -> Units | None:
    """An input rises for several rows and starts again, as time does in separate runs."""
    steps = np.diff(x, axis=0)
    for i in np.flatnonzero((steps > 0).sum(axis=0) > 0.8 * len(steps)).tolist():
        falls = steps[:, i] < -2 * np.nanmedian(np.abs(steps[:, i]))  # A dip is no new start.
        run = np.r_[0, np.cumsum(falls)]
        if run[-1] >= 2 and np.median(np.bincount(run)) >= _MANY:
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
    steps, in_order = np.diff(table, axis=0), is_sorted(table)
    moving = ~in_order & (np.count_nonzero(steps, axis=0) > len(steps) / 2)
    if in_order[~is_input].any() or moving[is_input].sum() <= 0.65 * (~in_order)[is_input].sum():
        return False
    is_input = is_input[moving]
    table = table[:, moving] - table[:, moving].mean(axis=0)
    if in_order.any():
        trend = np.vander(np.linspace(-1, 1, len(table)), 4)
        table -= trend @ np.linalg.lstsq(trend, table)[0]
    r = persistence(table)
    if r[is_input].mean() < least or np.mean(r[is_input] > least - 0.2) <= 0.5:
        return False
    # Columns that follow each other give the same evidence twice.
    table = table[sample_rows(len(table), 1000)]
    unit = table / np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    overlap = np.linalg.norm(unit.T @ unit if len(r) < len(unit) else unit @ unit.T)
    return bool(r.sum() / overlap * np.sqrt(len(steps) + 3) > SURE)
