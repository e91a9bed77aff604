"""What profiler.js needs: the exports' own program, the inputs' ranges, and where there are
data."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import numpy as np

from manyfit.analysis.verdict import COVERAGE
from manyfit.arrays import AnyArray
from manyfit.formats.activations import FORMULAS
from manyfit.model.model import Model
from manyfit.model.program import Program
from manyfit.study.effects import Effects
from manyfit.words import decimals

_MOST_WEIGHTS, _MOST_CURVES = 2_000_000, 24


def _packed(values: AnyArray, kind: str = "<f8") -> str:
    return base64.b64encode(np.ascontiguousarray(values, kind).tobytes()).decode()


def _inputs(model: Model, effects: Effects) -> list[dict[str, Any]]:
    """In the table's order. Only the steepest get curves, so that the page keeps up."""
    schema = model.schema
    slopes = effects.ranking["steepest"].abs()
    slopes = (slopes / slopes.groupby("output").transform("max")).groupby("input").max()
    steepest = {
        c.name: slopes.reindex([schema.feature_names[f] for f in schema.positions(c.name)]).max()
        for c in schema.inputs
    }
    drawn = sorted((k for k, v in steepest.items() if v == v), key=lambda k: -steepest[k])[
        :_MOST_CURVES
    ]
    return [
        {"name": c.name, "unit": c.unit * (c.unit not in c.name), "low": c.low, "high": c.high}
        | {"kind": "real" if c.name in schema.related else c.kind, "levels": c.levels}
        | {"features": schema.positions(c.name), "drawn": c.name in drawn}
        | {"knee": schema.ruler.knee[schema.positions(c.name)[0]]}
        for c in schema.inputs
    ]


def profiler(model: Model, effects: Effects) -> dict[str, Any] | None:
    if sum(stack.weights.size for stack in model.ensemble.stacks) > _MOST_WEIGHTS:
        return None
    program = Program.of(model, COVERAGE if model.has_intervals else None)
    schema, domain = model.schema, model.domain
    relations = zip(schema.relations, *schema.relation_matrix, strict=True)
    data = {
        "size": program.size,
        "steps": [
            [s.reads.tolist(), s.at, _packed(s.block.T), s.activation] for s in program.steps
        ],
        "results": np.array(program.results).tolist(),
        "inputs": _inputs(model, effects),
        "outputs": [
            {
                "name": c.name,
                "unit": c.unit * (c.unit not in c.name),
                "low": c.low,
                "high": c.high,
                "decimals": decimals(e),
            }
            for c, e in zip(schema.outputs, model.resolution.tolist(), strict=True)
        ],
        "names": schema.feature_names,
        "base": effects.base.tolist(),
        "relations": [
            {
                "factors": factors.tolist(),
                "total": total,
                "leeway": leeway,
                "mixture": each.is_mixture,
            }
            for each, factors, total, leeway in relations
        ],
        "box": domain.box.tolist(),
        "holes": domain.holes,
        "ball": [part.tolist() for part in domain.ball],
        "views": [
            [
                [
                    {"f": f, "low": ruler.low[f], "knee": ruler.knee[f], "centre": centre[f]}
                    for f in own.tolist()
                ],
                _packed(matrix.T),
                _packed(points, "<f4"),
            ]
            for ruler, centre, own, matrix, points in domain.views
        ],
        "untried": domain.untried_pairs.tolist(),
    }
    functions = ", ".join(f"{name}: (z) => {each.javascript}" for name, each in FORMULAS.items())
    script = f"const ACTIVATIONS = {{{functions}}};\n"
    script += files(__package__).joinpath("profiler.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    keeps = f", except as needed to keep {' and '.join(map(str, schema.relations))}"
    return {
        "data": data,
        "script": script,
        "digest": digest,
        "keeps": keeps * bool(schema.relations),
    }
