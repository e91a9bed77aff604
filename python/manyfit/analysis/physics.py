"""The bounds and directions of a table's model: those stated, and the bounds that its values
show."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from manyfit.analysis.intake import Intake
from manyfit.arrays import Floats
from manyfit.data.columns import stated_units
from manyfit.data.names import find_column, find_columns
from manyfit.engine.constraints import Bounds, Directions
from manyfit.model.model import Model

# These are matched against the words of a name and its unit, in lower case.
_PERCENT = re.compile(r"(^| )(%|pct|percent|percentage)( (w w|v v|wt|vol|mol))?$|^(%|pct|percent) ")
_SHARE = re.compile(
    r"(^| )(yield|conversion|purity|recovery|selectivity|efficiency|removal|fraction)$"
)
_MAY_PASS_100 = re.compile(
    r"elong|strain|swell|excess|growth|increase|change|gain|expan|absor|uptake|dry|assay|load| db"
)
_NO_TRUE_ZERO = re.compile(
    r"\b(temp|temperature|dew ?point|celsius|fahrenheit|(?<!% )dba?|t[gm]?(?= )|tg)\b"
    r"|\b(potential|zeta|gauge|barg|psig|kpag|log|log10|ln|change|delta|offset|deviation)\b"
    r"|(°|\b(deg ?|o)?)[cf]$"
)


def inferred_bounds(
    name: str, unit: str, values: Floats, is_fraction: bool
) -> tuple[float | None, float | None]:
    """The values must keep to a bound. A top also needs them to pile up at it, or a name for it."""
    text = unicodedata.normalize("NFKC", name if unit in name else f"{name} {unit}").lower()
    words = " ".join(re.findall(r"%|[°\w]+", text.replace("_", " ")))
    if _NO_TRUE_ZERO.search(words) and len(words) > 1:
        return None, None
    is_percent = bool(_PERCENT.search(words))
    top = 1.0 if values.max() <= 1 and (is_fraction or not is_percent) else 100.0
    # A length or a mass has no natural top, and may be rounded to 100 or 1 by chance.
    has_dimension = unit not in ("", "-") and not is_percent
    piles_up = np.count_nonzero(values == top) >= max(2, 0.02 * len(values)) and not has_dimension
    is_share = bool(_SHARE.search(words)) and values.max() > 0.8 * top
    is_named = (is_fraction or is_percent or is_share) and not _MAY_PASS_100.search(words)
    has_top = is_named or piles_up or set(values) == {0, 1}
    if values.min() < 0:  # A reading just under 0 leaves a percentage's top as it is.
        has_top = bool(is_named and values.min() > -0.05 * top)
    return None if values.min() < 0 else 0.0, top if has_top and values.max() <= top else None


def bounds_of(intake: Intake, stated: Bounds) -> tuple[Bounds, list[str]]:
    """For the estimator, and the targets whose bounds were inferred."""
    if stated is not None and not isinstance(stated, Mapping):
        return stated, []
    table, units = intake.reading.table, stated_units(intake.reading.table)
    found: dict[Any, Any] = {
        find_column(str(n), intake.targets): v for n, v in (stated or {}).items()
    }
    for name in (inferred := [name for name in intake.targets if name not in found]):
        values, is_fraction = (
            table[name].dropna().to_numpy(float),
            name in table.attrs.get("fractions", ()),
        )
        found[name] = inferred_bounds(name, units.get(name, ""), values, is_fraction)
    return found, inferred


def directions_of(intake: Intake, stated: Directions) -> Directions:
    """With the inputs' full names."""
    if not isinstance(stated, Mapping):
        return stated
    found: dict[str, int] = {}
    for names, sign in stated.items():
        for name in find_columns([str(names)], intake.inputs):
            if found.setdefault(name, sign) != sign:
                raise ValueError(f"The targets cannot both rise and fall with {name!r}.")
    return found


def notes_on_physics(model: Model, inferred: list[str], directions: Directions) -> list[str]:
    notes = []
    for is_inferred in (True, False):
        words = [
            f"{name} {_range_in_words(*pair)}"
            for name, pair in model.bounds.items()
            if (name in inferred) == is_inferred
        ]
        why = ', as the values suggest. If that is wrong, give `target_bounds="none"` or your own'
        notes += [f"Predictions keep {'; '.join(words)}{why * is_inferred}."] * bool(words)
    for name, values in zip(model.schema.output_names, model.training.y.T, strict=True):
        low, high = np.array(model.bounds.get(name, (None, None)), float)
        if past := int(model.training.copies @ ((values < low) | (values > high))):
            notes.append(f"{name} was measured outside its bounds in {past} of the rows.")
    if directions is not None and not isinstance(directions, Mapping):
        directions = dict(zip(model.schema.feature_names, directions, strict=True))
    for sign, verb in ((1, "falls"), (-1, "rises")):
        if names := [str(name) for name, own in (directions or {}).items() if own == sign]:
            notes.append(f"No prediction {verb} with a rise in {' or '.join(names)}.")
    return notes


def _range_in_words(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"at or below {high:g}" if low is None else f"at or above {low:g}"
    return f"between {low:g} and {high:g}"
