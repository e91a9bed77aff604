"""A dynamic model's step functions, each run by its real consumer."""

import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import manyfit as mf
from models import NAMES
from test_exports import output_of, program

ROWS = 45


@cache
def case(kind):
    """A model, and new rows with gaps in the inputs and in the outputs."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=(200, 3))
    y = lfilter([0.3], [1, -0.7], np.tanh(u[:, :2]), axis=0) + 0.05 * rng.normal(size=(200, 2))
    U, y = pd.DataFrame(u * [1, 50, 1] + [0, 1e3, 0], columns=NAMES), y * [1, 9] + 20
    params = {"n_restarts": 1, "random_state": 0}
    if kind == "no inputs":
        U, y, net = U[[]], y[:, :1], mf.NetNarx(2, hidden_units=0, **params)
    else:
        net = mf.NetNarx(3, 2, 3, delay=4, target_bounds={0: (19.8, None)}, **params)
    model = net.fit(U if U.size else None, y).model_
    rule = np.vstack([model.function.rule[:3], rng.uniform(0.2, 0.9, (4, y.shape[1]))])
    U, y = U[:ROWS].mask(rng.random(U[:ROWS].shape) < 0.1), y[:ROWS]
    y[rng.random(y.shape) < 0.2], y[25:35] = np.nan, np.nan
    return replace(model, function=replace(model.function, rule=rule)), U.to_numpy(float), y


def literal(rows, nan, form="{{{}}}", joint=", "):
    lines = (", ".join(map(repr, [*row, 0.0])).replace("nan", nan) for row in rows.tolist())
    return joint.join(map(form.format, lines))


def run_c(folder, u, known):
    (folder / "main.c").write_text(f"""#include <math.h>
#include <stdio.h>
void sensor_reset(void);
void sensor_step(const double *u, const double *known, double *y);
int main(void) {{
  double u[][{u.shape[1] + 1}] = {{{literal(u, "NAN")}}}, y[2];
  double known[][{known.shape[1] + 1}] = {{{literal(known, "NAN")}}};
  for (int n = 0; n < {2 * ROWS}; ++n) {{
    if (n == {ROWS}) sensor_reset();
    sensor_step(u[n % {ROWS}], known[n % {ROWS}], y);
    for (int o = 0; o < {known.shape[1]}; ++o) printf("%.17g ", y[o]);
  }}
}}
""")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"]
    output_of(folder, program("cc"), *strict, "main.c", "sensor.c", "-lm", "-o", "main")
    return output_of(folder, "./main")


def run_python(folder, u, known):
    code = f"""import sensor; from numpy import nan, ravel
for each in sensor.Sensor(), sensor.Sensor():
    for u, known in zip({u.tolist()}, {known.tolist()}):
        print(*ravel(each.step(dict(zip(sensor.INPUT_NAMES, u)), known)))"""
    return output_of(folder, sys.executable, "-c", code)


def run_octave(folder, u, known):
    u, known = (literal(rows, "NaN", "{}", "; ") for rows in (u, known))
    step = "fprintf('%.17g ', sensor(u(n, 1:end - 1), k(n, 1:end - 1)))"
    code = f"u = [{u}]; k = [{known}]; for r = 1:2, for n = 1:{ROWS}, {step}; end; sensor(); end"
    return output_of(folder, program("octave-cli"), "--norc", "--eval", code)


@pytest.mark.parametrize("kind", ["two outputs", "no inputs"])
@pytest.mark.parametrize(("suffix", "run"), [("c", run_c), ("py", run_python), ("m", run_octave)])
def test_it_gives_the_models_predictions(tmp_path, kind, suffix, run):
    model, u, y = case(kind)
    mf.export(model, tmp_path / f"sensor.{suffix}")
    known = pd.DataFrame(y).shift(model.function.delay).to_numpy()
    found = np.array(run(tmp_path, u, known).split(), float)
    np.testing.assert_allclose(found, np.tile(model.predict(u, y=y).ravel(), 2), rtol=1e-9)
