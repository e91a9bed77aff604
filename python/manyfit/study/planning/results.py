"""Inputs that look like results of the others, which nobody could set."""

import numpy as np
from scipy.special import betainc

from manyfit.arrays import Bools, Floats
from manyfit.data.streams import sample_rows
from manyfit.model.model import Model

_EXPLAINED, _LUCK, _FEWEST_SPARE_ROWS, _MOST_INPUTS = 0.5, 1e-3, 6, 100


def likely_results(model: Model, is_free: Bools) -> dict[str, float]:
    """Free inputs whose values hardly repeat, as measurements do, and which follow from the other
    inputs; each with the share of its variance that those explain."""
    schema, x = model.schema, np.unique(model.training.x, axis=0)
    x = x[sample_rows(len(x), 1000)]
    if x.shape[1] > _MOST_INPUTS:
        return {}
    related = schema.relation_matrix[0].any(axis=0)
    suspects = [i for i in np.flatnonzero(is_free & ~related).tolist() if _looks_measured(x[:, i])]
    z = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    terms, owner = z, np.arange(z.shape[1])
    if len(x) > 3 * z.shape[1] + _FEWEST_SPARE_ROWS:
        terms, owner = np.hstack([z, z * z - (z * z).mean(axis=0)]), np.tile(owner, 2)
    products, found = terms.T @ terms / len(x), dict[int, float]()

    def explained(i: int) -> float:
        """Adjusted R², by lines and parabolas."""
        own = ~np.isin(owner, [i, *found]) & (products.diagonal() > 1e-9)
        spare = len(x) - 1 - own.sum()
        if spare < _FEWEST_SPARE_ROWS or not own.any():
            return 0.0
        factors = np.linalg.solve(
            products[own][:, own] + 1e-9 * np.eye(own.sum()), products[own, i]
        )
        left = np.clip(1 - factors @ products[own, i], 0, 1)
        is_clear = betainc(spare / 2, own.sum() / 2, left) < _LUCK  # the F-test
        return float(1 - left * (len(x) - 1) / spare) * bool(is_clear)

    while suspects and (scores := np.array(list(map(explained, suspects)))).max() > _EXPLAINED:
        found[suspects.pop(int(scores.argmax()))] = float(scores.max())
    return {schema.feature_names[i]: share for i, share in found.items()}


def _looks_measured(values: Floats) -> bool:
    """Whether there are many different values, and they repeat little more than rounding would
    make them."""
    distinct = np.unique(values)
    if len(distinct) <= min(len(values) / 2, 25):
        return False
    possible = 3 * values.std() / np.quantile(np.diff(distinct), 0.05)
    return bool(len(distinct) > -0.7 * possible * np.expm1(-len(values) / possible))
