"""A program as C, Python or MATLAB source, or as equations. Users' text goes only into comments."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from manyfit.arrays import Floats
from manyfit.formats.activations import FORMULAS, MEANINGS
from manyfit.model.program import Program

_TITLE = "A model trained by manyfit. Inputs and outputs are in raw units."


def wrapped(values: Floats, joint: str = "\n") -> str:
    lines = textwrap.wrap(", ".join(map(repr, values.ravel().tolist())), 92, break_on_hyphens=False)
    return joint.join(f"    {line}" for line in lines)


def comment(mark: str, lines: Iterable[str]) -> str:
    return "\n".join(f"{mark} {line}".rstrip() for line in lines)


def _tables(program: Program) -> tuple[Floats, Floats]:
    """A row per step (source, inputs, at, units, activation), and all weights, each bias last."""
    codes = list(FORMULAS)
    steps = [
        (s.source, len(s.reads), s.at, len(s.writes), codes.index(s.activation))
        for s in program.steps
    ]
    blocks = [np.vstack([step.weights, step.bias]).ravel() for step in program.steps]
    return np.array(steps), np.concatenate(blocks)


def c_name(stem: str) -> str:
    return re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"[^A-Za-z0-9]", "_", stem))


def to_c(program: Program, stem: str) -> str:
    name = f"{c_name(stem)}_predict"
    steps, weights = _tables(program)
    rows = ",\n".join(f"    {{{', '.join(map(str, step))}}}" for step in steps)
    inputs, outputs = len(program.inputs), len(program.outputs)
    cases = "\n".join(f"    case {k}: return {f.c};" for k, f in enumerate(FORMULAS.values()) if k)
    return f"""/*
{comment(" *", [_TITLE, "", *program.legend("x[{}]", "y[{}]")])}
 */
#include <math.h>

void {name}(const double x[{inputs}], double y[{outputs}]);

/* Each step fills `units` values from `inputs` earlier ones. */
static const struct {{ long source, inputs, at, units, activation; }} steps[{len(steps)}] = {{
{rows}
}};

/* Per step, an inputs x units matrix by rows, then the biases. */
static const double weights[{len(weights)}] = {{
{wrapped(weights)}
}};

static double activate(long kind, double z) {{
  switch (kind) {{
{cases}
    default: return z;
  }}
}}

void {name}(const double x[{inputs}], double y[{outputs}]) {{
  double v[{program.size}] = {{0}};
  const double *w = weights;
  long s, i, j;
  for (i = 0; i < {inputs}; ++i) v[i] = x[i];
  for (s = 0; s < {len(steps)}; ++s) {{
    const long inputs = steps[s].inputs, units = steps[s].units;
    for (j = 0; j < units; ++j) {{
      double z = w[inputs * units + j];
      for (i = 0; i < inputs; ++i) z += v[steps[s].source + i] * w[i * units + j];
      v[steps[s].at + j] = activate(steps[s].activation, z);
    }}
    w += (inputs + 1) * units;
  }}
  for (j = 0; j < {outputs}; ++j) y[j] = v[{program.result.start} + j];
}}
"""


def to_python(program: Program, stem: str) -> str:
    steps, weights = _tables(program)
    inputs, result = len(program.inputs), program.result
    picked = result.start if len(result) == 1 else f"{result.start}:{result.stop}"
    shape = "len(X)" if len(result) == 1 else f"(len(X), {len(result)})"
    return f'''{comment("#", [_TITLE, "", *program.legend("X[:, {}]", "output {}")])}
import numpy as np

INPUTS = {[q.name for q in program.inputs]!a}
OUTPUTS = {[q.name for q in program.outputs]!a}
ACTIVATIONS = [{", ".join(f"lambda z: {f.python}" for f in FORMULAS.values())}]

# Each step (source, inputs, at, units, activation) fills `units` values from `inputs` earlier ones.
STEPS = np.reshape([
{wrapped(steps)}
], (-1, 5))

# Per step, an inputs x units matrix by rows, then the biases.
WEIGHTS = np.array([
{wrapped(weights)}
])


def predict(X):
    """X has a row per case. A table with named columns is matched by name."""
    if set(INPUTS) <= set(getattr(X, "columns", [])):
        X = X[INPUTS]
    X = np.atleast_2d(np.asarray(X, dtype=float))
    if X.ndim != 2 or X.shape[1] != {inputs}:
        raise ValueError(f"X must have shape (rows, {inputs}), not {{X.shape}}.")
    y = np.empty({shape})
    for row in range(0, len(X), 1024):
        v, first = np.pad(X[row : row + 1024], ((0, 0), (0, {program.size - inputs}))), 0
        for source, inputs, at, units, activation in STEPS:
            w = WEIGHTS[first : first + (inputs + 1) * units].reshape(-1, units)
            z = v[:, source : source + inputs] @ w[:-1] + w[-1]
            v[:, at : at + units] = ACTIVATIONS[activation](z)
            first += w.size
        y[row : row + 1024] = v[:, {picked}]
    return y
'''


def check_matlab_name(stem: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", stem):
        raise ValueError(
            f"MATLAB calls a function by its file's name, and {stem!r} is no valid one. "
            "Use a letter, then letters, digits or underscores."
        )


def to_matlab(program: Program, stem: str) -> str:
    check_matlab_name(stem)
    steps, weights = _tables(program)
    inputs, result, joint = len(program.inputs), program.result, " ...\n"
    handles = ", ".join(f"@(z) {formulas.matlab}" for formulas in FORMULAS.values())
    return f"""function y = {stem}(X)
{comment("%", [_TITLE, "X has a row per case.", "", *program.legend("X(:, {})", "y(:, {})", 1)])}

% Each step (source, inputs, at, units, activation) fills `units` values from `inputs` earlier ones.
steps = reshape([ ...
{wrapped(steps, joint)}], 5, []);

% Per step, an inputs x units matrix by rows, then the biases.
weights = [ ...
{wrapped(weights, joint)}];

activations = {{{handles}}};
if size(X, 2) ~= {inputs}
    error('X must have {inputs} columns, not %d.', size(X, 2));
end
v = [double(X), zeros(size(X, 1), {program.size - inputs})];
first = 0;
for step = steps
    w = reshape(weights(first + (1:(step(2) + 1) * step(4))), step(4), []).';
    z = [v(:, step(1) + (1:step(2))), ones(size(X, 1), 1)] * w;
    v(:, step(3) + (1:step(4))) = activations{{step(5) + 1}}(z);
    first = first + numel(w);
end
y = v(:, {result.start + 1}:{result.stop});
end
"""


def to_equations(program: Program, stem: str) -> str:
    inputs = len(program.inputs)
    names = {i: f"x{i + 1}" for i in range(inputs)}
    names |= {i: f"y{o}" for o, i in enumerate(program.result, 1)}
    named = (("x", program.inputs), ("y", program.outputs))
    lines = [_TITLE, ""]
    for letter, part in named:
        for i, (name, unit, limits, note) in enumerate(part, 1):
            words = [
                name,
                unit and f"in {unit}",
                limits and "({:.6g} to {:.6g})".format(*limits),
                note,
            ]
            lines.append(f"{letter}{i}: " + " ".join(" ".join(w for w in words if w).split()))
    lines += ["", MEANINGS, ""]
    hidden = 0
    for step in program.steps:
        for at, weights, bias in zip(
            step.writes, step.weights.T.tolist(), step.bias.tolist(), strict=True
        ):
            if at not in names:
                names[at] = f"h{(hidden := hidden + 1)}"
            pairs = zip(weights, step.reads, strict=True)
            z = repr(bias) + "".join(f" {'+-'[w < 0]} {abs(w)!r}*{names[i]}" for w, i in pairs if w)
            lines.append(
                f"{names[at]} = {z if step.activation == 'identity' else f'{step.activation}({z})'}"
            )
    return "\n".join(lines) + "\n"
