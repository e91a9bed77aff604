"""Outputs and Jacobians of given networks, as in cpp/net/predict.hpp."""

from manyfit.arrays import Floats
from manyfit.backends.jit.pack import kernel
from manyfit.backends.jit.passes import forward, output_deltas, outputs_of
from manyfit.backends.jit.primal import jacobian_lines
from manyfit.backends.jit.tiles import fill
from manyfit.backends.jit.workspace import BLOCK, Pass


@kernel
def _stage(p: Pass, x: Floats) -> None:
    for i in range(x.shape[1]):
        for n in range(len(x)):
            p.values[i, n] = x[n, i]


def predict(p: Pass, weights: Floats, x: Floats, out: Floats) -> None:
    outputs, sums = outputs_of(p.values, p.layers[-1]), p.residuals
    for first in range(0, len(x), BLOCK):
        rows = min(BLOCK, len(x) - first)
        _stage(p, x[first : first + rows])
        for group in range(len(weights)):
            for line in sums:
                fill(line[:rows], 0.0)
            for w in weights[group]:
                forward(p, w, rows)
                for o in range(len(sums)):
                    for n in range(rows):
                        sums[o, n] += outputs[o, n]
            for o in range(len(sums)):
                for n in range(rows):
                    out[group, first + n, o] = sums[o, n] / weights.shape[1]


def jacobian(p: Pass, w: Floats, x: Floats, lines: Floats, out: Floats) -> None:
    for first in range(0, len(x), BLOCK):
        rows = min(BLOCK, len(x) - first)
        _stage(p, x[first : first + rows])
        forward(p, w, rows)
        for o in range(out.shape[1]):
            fill(p.root_weight[o], 1.0)
            output_deltas(p, o, 1.0, w, rows)
            jacobian_lines(p, rows, lines)
            for n in range(rows):
                for i in range(len(w)):
                    out[first + n, o, i] = lines[i, n]
