"""What a user knows of the physics, checked against the columns."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import Floats
from manyfit.data.names import find_column

Pair = Sequence[float | None]
Bounds = Pair | Mapping[Any, Pair | str | None] | str | None
Directions = Sequence[int] | Mapping[Any, int] | None


def by_position(option: str, given: Mapping[Any, Any], names: Sequence[str]) -> dict[int, Any]:
    """A key is a column's name, or its position from 0."""
    found = {}
    for key, value in given.items():
        if isinstance(key, int | np.integer) and str(key) not in names and 0 <= key < len(names):
            key = names[int(key)]
        try:
            found[list(names).index(find_column(str(key), names, partly=False))] = value
        except ValueError as error:
            raise ValueError(f"{option}: {error}") from None
    if len(found) < len(given):
        raise ValueError(f"{option} names a column twice: {given!r}.")
    return found


def check_bounds(
    given: Bounds, outputs: Sequence[str], y: Floats
) -> tuple[tuple[float, float], ...] | None:
    """(low, high) per output, or None if every end is open."""
    if given is None:
        return None
    is_named = isinstance(given, Mapping)
    each = by_position("target_bounds", given, outputs) if is_named else {}  # type: ignore[arg-type]
    pairs = tuple(_pair(each.get(o) if is_named else given) for o in range(len(outputs)))
    for name, (low, high), values in zip(outputs, pairs, y.T, strict=True):
        # Noise may carry some measurements past a true bound, even half of those at it.
        if np.count_nonzero((values < low) | (values > high)) > 0.9 * np.isfinite(values).sum():
            raise ValueError(
                f"target_bounds puts {name!r} between {low:g} and {high:g}, but nearly all its "
                f"values are outside: they run from {np.nanmin(values):g} to "
                f"{np.nanmax(values):g}. Give the bounds in the target's units."
            )
    return pairs if np.isfinite(pairs).any() else None


def _pair(given: Any) -> tuple[float, float]:
    if given is None or (isinstance(given, str) and given == "none"):
        return -np.inf, np.inf
    ends = list(given) if pd.api.types.is_list_like(given) else []
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        low, high = (
            far if e is None else float(e) for e, far in zip(ends, (-np.inf, np.inf), strict=True)
        )
        if low < high:
            return low, high
    raise ValueError(
        "target_bounds must be (low, high) with low under high, such as (0, 100) or (0, None), "
        f"or a dict of such pairs by output, not {given!r}."
    )


def check_directions(given: Directions, inputs: Sequence[str]) -> tuple[int, ...] | None:
    """1, -1 or 0 per input, or None if all are free."""
    if given is None:
        return None
    if isinstance(given, Mapping | pd.Series):
        each = by_position("monotonic_cst", dict(given), inputs)
        given = [each.get(i, 0) for i in range(len(inputs))]
    is_list = pd.api.types.is_list_like(given) and len(given) == len(inputs)
    if not is_list or not all(isinstance(v, Real) and v in (-1, 0, 1) for v in given):
        raise ValueError(
            f"monotonic_cst needs 1 (rising), -1 (falling) or 0 (free) for each of the "
            f"{len(inputs)} inputs, or a dict of those by input, not {given!r}."
        )
    return tuple(map(int, given)) if any(given) else None
