"""A dynamic model as a step function in C, Python or MATLAB, which keeps its own state.

Each follows the rule of `Course`. It holds `lags + delay` states and `input_lags + delay` rows of
inputs, the latest first, and simulates the rows since the last known one anew at each call.
"""

from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats
from manyfit.formats.code import c_name, check_matlab_name, comment, wrapped
from manyfit.model.dynamic import DynamicModel
from manyfit.model.narx import trimmed
from manyfit.model.program import quantities

_TITLE = "A dynamic model trained by manyfit. Inputs and outputs are in raw units."


class _Parts(NamedTuple):
    """The sizes and the numbers that every language needs."""

    sizes: dict[str, int]
    tables: dict[str, Floats]
    legend: list[str]


def _parts(model: DynamicModel, u: str, y: str, first: int) -> _Parts:
    narx, schema = model.function, model.schema
    sizes = {
        "INPUTS": len(schema.features),
        "OUTPUTS": narx.outputs,
        "LAGS": narx.lags,
        "INPUT_LAGS": narx.input_lags,
        "HIDDEN": narx.hidden,
        "MEMBERS": len(narx.weights),
        "TRIMMED": trimmed(len(narx.weights)),
        "DELAY": narx.delay,
        "WARM_UP": narx.warm_up,
    }
    bounds = np.tile([[-np.inf], [np.inf]], narx.outputs) if narx.bounds is None else narx.bounds
    tables = {
        "FILL": np.array([*(column.fill for column in schema.features), 0], float),
        "RULE": np.vstack([narx.rule, np.clip(bounds, -1e300, 1e300)]),
        "WEIGHTS": narx.weights,
    }
    inputs = [
        q._replace(note=f"1 if {c.source} is {c.levels[0]}, else 0" if c.levels else "")
        for q, c in zip(quantities(schema.features), schema.features, strict=True)
    ]
    named = (u, inputs), (y, quantities(schema.outputs))
    legend = [
        _TITLE,
        "Call it once for each row, in order. Give the inputs of this row, and the outputs that "
        "have",
        f"just become known: those of {narx.delay} row{'s' * (narx.delay > 1)} before. Pass NaN "
        f"for any that is missing.",
        "",
        *(f"{form.format(i)} = {q}" for form, part in named for i, q in enumerate(part, first)),
    ]
    return _Parts(sizes, tables, legend)


def to_c(model: DynamicModel, stem: str) -> str:
    sizes, tables, legend = _parts(model, "u[{}]", "known[{0}] and y[{0}]", 0)
    name = c_name(stem)
    legend += ["", f"Call {name}_reset before a record's first row."]
    constants = ", ".join(f"{key} = {value}" for key, value in sizes.items())
    return f"""/*
{comment(" *", legend)}
 */
#include <math.h>
#include <string.h>

void {name}_reset(void);
void {name}_step(const double *u, const double *known, double *y);

enum {{ {constants} }};
enum {{ FED = LAGS * OUTPUTS, COLUMNS = FED + (INPUT_LAGS + 1) * INPUTS + 1 }};
enum {{ START, LOW, HIGH, GAIN, DENSE_TRUST, SPARSE_TRUST, MEMORY, LEAST, MOST }};

static const double FILL[] = {{
{wrapped(tables["FILL"])}
}};
static const double RULE[] = {{
{wrapped(tables["RULE"])}
}};
/* Per member: COLUMNS x HIDDEN, HIDDEN x OUTPUTS, then COLUMNS x OUTPUTS, each by rows. */
static const double WEIGHTS[] = {{
{wrapped(tables["WEIGHTS"])}
}};

/* Histories have the latest row first. */
static struct {{
  double inputs[INPUT_LAGS + DELAY][INPUTS + 1], measured[LAGS][OUTPUTS];
  double states[MEMBERS][LAGS + DELAY][OUTPUTS], offsets[MEMBERS][OUTPUTS];
  long rows, count[OUTPUTS], streak[OUTPUTS];
}} s;

static double rule(int line, int o) {{ return RULE[line * OUTPUTS + o]; }}
static double within(double v, double low, double high) {{ return v < low ? low : v > high ? high :
v; }}

/* Computes a member's state `back` rows ago. */
static void advance(int m, int back) {{
  const double *w = WEIGHTS + m * (COLUMNS * (HIDDEN + OUTPUTS) + HIDDEN * OUTPUTS);
  double v[HIDDEN + COLUMNS], *x = v + HIDDEN;
  int i, j, k, n = FED;
  memcpy(x, s.states[m][back + 1], FED * sizeof *x);
  for (k = INPUT_LAGS; k >= 0; k--)
    for (i = 0; i < INPUTS; ++i) x[n++] = s.inputs[back + k][i];
  x[n] = 1;
  for (j = 0; j < HIDDEN; ++j) {{
    double z = 0;
    for (i = 0; i < COLUMNS; ++i) z += x[i] * w[i * HIDDEN + j];
    v[j] = tanh(z);
  }}
  for (j = 0; j < OUTPUTS; ++j) {{
    double z = 0;
    for (i = 0; i < HIDDEN + COLUMNS; ++i) z += v[i] * w[COLUMNS * HIDDEN + i * OUTPUTS + j];
    s.states[m][back][j] = within(z, rule(LOW, j), rule(HIGH, j));
  }}
}}

static void age(int m) {{
  memmove(s.states[m][1], s.states[m][0], (LAGS + DELAY - 1) * sizeof s.states[m][0]);
}}

static void correct(int o, double value) {{
  int k, m, dense, starts;
  for (m = 0; m < MEMBERS; ++m) s.offsets[m][o] *= rule(MEMORY, o);
  if (!(value >= rule(LOW, o) && value <= rule(HIGH, o))) {{
    s.streak[o] = 0;
    return;
  }}
  for (k = LAGS - 1; k >= 0; k--) s.measured[k][o] = k && s.count[o] ? s.measured[k - 1][o] : value;
  if (!s.count[o]) s.streak[o] = LAGS;
  s.count[o] += s.count[o] <= LAGS, s.streak[o] += s.streak[o] <= LAGS;
  dense = s.streak[o] > LAGS, starts = dense && s.count[o] <= LAGS;
  for (m = 0; m < MEMBERS; ++m) {{
    double *offset = &s.offsets[m][o];
    if (!starts) *offset += rule(dense ? DENSE_TRUST : SPARSE_TRUST, o) * (value - *offset -
    s.states[m][DELAY][o]); for (k = 0; dense && k < LAGS; ++k) {{
      double *state = &s.states[m][DELAY + k][o];
      *state += (starts ? 1 : rule(GAIN, o)) * (s.measured[k][o] - *offset - *state);
    }}
  }}
}}

void {name}_reset(void) {{ memset(&s, 0, sizeof s); }}

void {name}_step(const double *u, const double *known, double *y) {{
  int i, k, m, o;
  for (i = 0; i < INPUTS; ++i) {{
    const double value = isfinite(u[i]) ? u[i] : s.rows ? s.inputs[0][i] : FILL[i];
    for (k = INPUT_LAGS + DELAY - 1; k >= 0; k--) s.inputs[k][i] = k && s.rows ? s.inputs[k - 1][i]
    : value;
  }}
  for (m = 0; m < MEMBERS; ++m) {{
    for (k = 0; !s.rows && k < LAGS + DELAY; ++k)
      for (o = 0; o < OUTPUTS; ++o) s.states[m][k][o] = rule(START, o);
    for (k = 0; !s.rows && k < WARM_UP; ++k) age(m), advance(m, 0);
    if (s.rows) age(m);
  }}
  for (o = 0; s.rows >= DELAY && o < OUTPUTS; ++o) correct(o, known[o]);
  for (m = 0; s.rows && m < MEMBERS; ++m)
    for (k = s.rows >= DELAY ? DELAY - 1 : 0; k >= 0; k--) advance(m, k);
  s.rows += s.rows < DELAY;
  for (o = 0; o < OUTPUTS; ++o) {{ /* the mean of the middle members */
    double ranked[MEMBERS], sum = 0;
    for (m = 0; m < MEMBERS; ++m) {{
      const double value = s.states[m][0][o] + pow(rule(MEMORY, o), DELAY) * s.offsets[m][o];
      for (k = m; k && ranked[k - 1] > value; k--) ranked[k] = ranked[k - 1];
      ranked[k] = value;
    }}
    for (m = TRIMMED; m < MEMBERS - TRIMMED; ++m) sum += ranked[m];
    y[o] = within(sum / (MEMBERS - 2 * TRIMMED), rule(LEAST, o), rule(MOST, o));
  }}
}}
"""


def to_python(model: DynamicModel, stem: str) -> str:
    sizes, tables, legend = _parts(model, "u[{}]", "known[{0}] and output {0}", 0)
    constants = "\n".join(f"{key} = {value}" for key, value in sizes.items())
    return f'''{comment("#", legend)}
import numpy as np

INPUT_NAMES = {model.schema.feature_names!a}
OUTPUT_NAMES = {model.schema.output_names!a}
{constants}

FILL = np.array([
{wrapped(tables["FILL"])}
])[:INPUTS]
START, LOW, HIGH, GAIN, DENSE_TRUST, SPARSE_TRUST, MEMORY, LEAST, MOST = np.reshape([
{wrapped(tables["RULE"])}
], (-1, OUTPUTS))
WEIGHTS = np.reshape([
{wrapped(tables["WEIGHTS"])}
], (MEMBERS, -1))
COLUMNS = LAGS * OUTPUTS + (INPUT_LAGS + 1) * INPUTS + 1
FIRST = WEIGHTS[:, : COLUMNS * HIDDEN].reshape(MEMBERS, COLUMNS, HIDDEN)
LAST = WEIGHTS[:, COLUMNS * HIDDEN :].reshape(MEMBERS, HIDDEN + COLUMNS, OUTPUTS)


class Sensor:
    """Make a new one for each record. Histories have the latest row first."""

    def __init__(self):
        self.rows, self.inputs = 0, np.tile(FILL, (INPUT_LAGS + DELAY, 1))
        self.states = np.tile(START, (MEMBERS, LAGS + DELAY, 1))
        self.measured, self.offsets = np.zeros((LAGS, OUTPUTS)), np.zeros((MEMBERS, OUTPUTS))
        self.count, self.streak = np.zeros((2, OUTPUTS), int)

    def step(self, u=(), known=None):
        """This row's outputs. `u` and `known` are lists, or dicts by name."""
        u = np.where(np.isfinite(u := _listed(u, INPUT_NAMES)), u, self.inputs[0])
        known = _listed([np.nan] * OUTPUTS if known is None else known, OUTPUT_NAMES)
        self.inputs[1:], self.inputs[0] = self.inputs[:-1] if self.rows else u, u
        for _ in range(0 if self.rows else WARM_UP):
            self.states = np.roll(self.states, 1, axis=1)
            self._advance(0)
        self.states = np.roll(self.states, min(self.rows, 1), axis=1)
        for o in range(OUTPUTS if self.rows >= DELAY else 0):
            self._correct(o, known[o])
        for back in reversed(range(DELAY if self.rows >= DELAY else min(self.rows, 1))):
            self._advance(back)
        self.rows += 1
        ranked = np.sort(self.states[:, 0] + MEMORY**DELAY * self.offsets, axis=0)
        y = np.clip(ranked[TRIMMED : MEMBERS - TRIMMED].mean(axis=0), LEAST, MOST)
        return float(y[0]) if OUTPUTS == 1 else y

    def _advance(self, back):
        given = np.append(self.inputs[back : back + INPUT_LAGS + 1][::-1], 1)
        fed = self.states[:, back + 1 : back + 1 + LAGS].reshape(MEMBERS, -1)
        x = np.hstack([fed, np.tile(given, (MEMBERS, 1))])[:, None]
        self.states[:, back] = np.clip((np.dstack([np.tanh(x @ FIRST), x]) @ LAST)[:, 0], LOW, HIGH)

    def _correct(self, o, value):
        offsets, states = self.offsets[:, o], self.states[:, DELAY:, o]
        offsets *= MEMORY[o]
        if not LOW[o] <= value <= HIGH[o]:
            self.streak[o] = 0
            return
        self.measured[:, o] = np.append(value, self.measured[:-1, o]) if self.count[o] else value
        self.streak[o] = (self.streak[o] if self.count[o] else LAGS) + 1
        self.count[o] += 1
        dense = self.streak[o] > LAGS
        starts = dense and self.count[o] <= LAGS
        trust = 0 if starts else (DENSE_TRUST if dense else SPARSE_TRUST)[o]
        offsets += trust * (value - offsets - states[:, 0])
        if dense:
            states += (1 if starts else GAIN[o]) * (self.measured[:, o] - offsets[:, None] - states)


def _listed(values, names):
    values = [values[name] for name in names] if hasattr(values, "keys") else values
    return np.array(values, float).reshape(len(names))
'''


def to_matlab(model: DynamicModel, stem: str) -> str:
    check_matlab_name(stem)
    sizes, tables, legend = _parts(model, "u({})", "known({0}) and y({0})", 1)
    legend += ["", f"{stem}() with no arguments starts a new record."]
    constants, joint = " ".join(f"s.{key} = {value};" for key, value in sizes.items()), " ...\n"
    return f"""function y = {stem}(u, known)
{comment("%", legend)}

persistent s
if nargin == 0 || isempty(s)
    s = new_record();
end
if nargin == 0
    return
end
if nargin < 2
    known = nan(1, s.OUTPUTS);
end
u = reshape(double(u), 1, s.INPUTS);
u(~isfinite(u)) = s.inputs(1, ~isfinite(u));
if s.rows == 0
    s.inputs = repmat(u, size(s.inputs, 1), 1);
    for k = 1:s.WARM_UP
        s.states = circshift(s.states, 1, 1);
        s = advance(s, 0);
    end
end
s.inputs = [u; s.inputs(1:end - 1, :)];
s.states = circshift(s.states, min(s.rows, 1), 1);
late = s.rows >= s.DELAY;
for o = 1:s.OUTPUTS * late
    s = correct(s, o, known(o));
end
for back = max(s.DELAY * late, s.rows > 0) - 1:-1:0
    s = advance(s, back);
end
s.rows = s.rows + 1;
ranked = sort(reshape(s.states(1, :, :), s.OUTPUTS, []) + s.rule(7, :).' .^ s.DELAY .* s.offsets,
2); y = min(max(mean(ranked(:, s.TRIMMED + 1:end - s.TRIMMED), 2).', s.rule(8, :)), s.rule(9, :));
end

function s = advance(s, back)
given = s.inputs(back + (s.INPUT_LAGS + 1:-1:1), :).';
for m = 1:s.MEMBERS
    fed = s.states(back + 1 + (1:s.LAGS), :, m).';
    x = [fed(:); given(:); 1];
    cut = numel(x) * s.HIDDEN;
    units = tanh(reshape(s.weights(1:cut, m), s.HIDDEN, numel(x)) * x);
    y = reshape(s.weights(cut + 1:end, m), s.OUTPUTS, []) * [units; x];
    s.states(back + 1, :, m) = min(max(y.', s.rule(2, :)), s.rule(3, :));
end
end

function s = correct(s, o, value)
s.offsets(o, :) = s.offsets(o, :) * s.rule(7, o);
if ~(value >= s.rule(2, o) && value <= s.rule(3, o))
    s.streak(o) = 0;
    return
end
if s.count(o) == 0
    s.measured(:, o) = value;
    s.streak(o) = s.LAGS;
end
s.measured(:, o) = [value; s.measured(1:end - 1, o)];
s.count(o) = s.count(o) + 1;
s.streak(o) = s.streak(o) + 1;
dense = s.streak(o) > s.LAGS;
starts = dense && s.count(o) <= s.LAGS;
states = reshape(s.states(s.DELAY + 1:end, o, :), s.LAGS, []);
s.offsets(o, :) = s.offsets(o, :) + ~starts * s.rule(6 - dense, o) * (value - s.offsets(o, :) -
states(1, :)); states = states + max(starts, dense * s.rule(4, o)) * (s.measured(:, o) -
s.offsets(o, :) - states); s.states(s.DELAY + 1:end, o, :) = reshape(states, s.LAGS, 1, []); end

function s = new_record()
% Histories have the latest row first.
{constants}
fill = [ ...
{wrapped(tables["FILL"], joint)}];
% Start; a state's low and high end; gain; trust if dense, and if not; memory; least and most
s.rule = reshape([ ...
{wrapped(tables["RULE"], joint)}], s.OUTPUTS, []).';
s.weights = reshape([ ...
{wrapped(tables["WEIGHTS"], joint)}], [], s.MEMBERS);
s.rows = 0;
s.inputs = repmat(fill(1:s.INPUTS), s.INPUT_LAGS + s.DELAY, 1);
s.states = repmat(s.rule(1, :), [s.LAGS + s.DELAY, 1, s.MEMBERS]);
s.measured = zeros(s.LAGS, s.OUTPUTS);
s.offsets = zeros(s.OUTPUTS, s.MEMBERS);
s.count = zeros(1, s.OUTPUTS);
s.streak = s.count;
end
"""
