"""Straight limits around the data, for an export that may not hold the rows themselves."""

from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats
from manyfit.data.streams import Purpose, uniforms
from manyfit.model.model import Model

UNTRIED = "untried combination: no data near these settings"
_PROBES, _MOST_CUTS, _MOST_PAIRS = 400, 80, 2000


class Fence(NamedTuple):
    """A row is past it if factors @ features > limit."""

    factors: Floats
    limit: float
    words: str


def fences(model: Model) -> list[Fence]:
    """The gravest first: relations, ranges, pairs of levels, and empty corners."""
    schema, found = model.schema, []
    for relation, factors, total, leeway in zip(
        schema.relations, *schema.relation_matrix, strict=True
    ):
        words = f"broken {'mixture' if relation.is_mixture else 'relation'}: it needs {relation}"
        found += [Fence(side * factors, side * total + leeway, words) for side in (1, -1)]
    eye, names = np.eye(len(schema.features)), schema.feature_names
    for own, column in zip(eye, schema.features, strict=True):
        if not column.levels and column.low is not None and column.high is not None:
            words = f"outside the data: {column.name}"
            found += [Fence(own, column.high, words), Fence(-own, -column.low, words)]
    if model.rows is None:
        return found
    pairs = [
        Fence(eye[i] + eye[j], 1.5, f"untried combination: {names[i]} with {names[j]}")
        for i, j in model.domain.untried_pairs[:_MOST_PAIRS].tolist()
    ]
    return found + pairs + _cuts(model)


def _cuts(model: Model) -> list[Fence]:
    """Planes that touch the `Domain`, so that all beyond them is `outside_data`. Each cuts off the
    most random settings that the earlier ones left. They cannot enclose a hole."""
    x, centre, schema = model.training.x, model.domain.ball[0], model.schema
    draws = uniforms(0, Purpose.SAMPLE, range(_PROBES), x.shape[1])
    probes = x.min(axis=0) + np.ptp(x, axis=0) * draws
    for own in schema.flags.values():
        probes[:, own] = draws[:, own] == draws[:, own].max(axis=1, keepdims=True)
    factors, totals, _ = schema.relation_matrix
    probes -= (probes @ factors.T - totals) @ np.linalg.pinv(factors).T + centre
    normals, limits = [], []
    for ruler, _, columns, matrix, points in model.domain.views:
        if ruler.knee.any():  # Its planes are curved in the user's units.
            continue
        placed = probes[:, columns] @ matrix
        towards = placed
        for step in range(12):  # Frank and Wolfe's way to the nearest point of the rows' hull
            towards = towards + (placed - points[(towards @ points.T).argmax(axis=1)] - towards) / (
                step + 3
            )
        towards /= np.linalg.norm(towards, axis=1, keepdims=True) + 1e-300
        normals.append(towards @ matrix.T @ np.eye(x.shape[1])[columns])
        limits.append((towards @ points.T).max(axis=1) + 1)
    normal, limit, found = np.vstack(normals), np.concatenate(limits), list[Fence]()
    is_cut = normal @ probes.T > limit[:, None]
    while is_cut.any() and len(found) < _MOST_CUTS:
        best = int(is_cut.sum(axis=1).argmax())
        found.append(Fence(normal[best], limit[best] + normal[best] @ centre, UNTRIED))
        is_cut &= ~is_cut[best]
    return found
