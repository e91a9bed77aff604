"""A dynamic model's exports, each run by its real consumer."""

import runpy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import manyfit as mf
from consumers import as_results, c_rows, matlab_rows, pasted, run_c_main, run_octave_code
from models import NAMES

ROWS = 45


@cache
def case(kind):
    """A model, and new rows with gaps in the inputs and in the outputs."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=(200, 3))
    y = lfilter([0.3], [1, -0.7], np.tanh(u[:, :2]), axis=0) + 0.05 * rng.normal(size=(200, 2))
    U = pd.DataFrame(u * [1, 50, 1] + [0, 1e3, 0], columns=NAMES)
    y, params = (
        pd.DataFrame(y * [1, 9] + 20, columns=["a", "b"]),
        {"n_restarts": 1, "random_state": 0},
    )
    if kind == "no inputs":
        U, y = U[[]], y[["a"]]
        model = mf.NetNarx(2, hidden_units=0, **params).fit(None, y).model_
    else:
        U.insert(1, "grade", np.where(u[:, 1] > 0, "ü'1", "B"))
        net = mf.NetNarx(3, 2, 3, delay=4, target_bounds={0: (19.8, None)}, **params)
        model = mf.TableModel(net).fit(U, y).model_
    rule = np.vstack([model.function.rule[:3], rng.uniform(0.2, 0.9, (4, y.shape[1]))])
    U, y = U[:ROWS].mask(rng.random(U[:ROWS].shape) < 0.1), y[:ROWS]
    y = y.mask((rng.random(y.shape) < 0.2) | (np.arange(ROWS)[:, None] // 10 == 3))
    return replace(model, function=replace(model.function, rule=rule)), U, y


def run_c(path, u, known):
    return run_c_main(
        path,
        f"""double u{c_rows(u, "sensor")}, known{c_rows(known, "")}, y[3 * OUTPUTS];
for (int n = 0; n < {2 * ROWS}; ++n) {{
  if (n == {ROWS}) sensor_reset();
  sensor_step(u[n % {ROWS}], known[n % {ROWS}], y);
  sensor_interval(y + OUTPUTS, y + 2 * OUTPUTS);
  for (int o = 0; o < 3 * OUTPUTS; ++o) printf("%.17g ", y[o]);
}}""",
    )


def run_python(path, u, known):
    make = runpy.run_path(path)["Sensor"]
    return [
        [sensor.step(u.iloc[n].to_dict(), known.iloc[n].tolist()), *sensor.interval]
        for sensor in (make(), make())
        for n in range(ROWS)
    ]


def run_octave(path, u, known):
    rows = matlab_rows(u) if u.size else f"zeros({ROWS}, 0)"
    step = "[y, low, high] = sensor(u(n, :), k(n, :)); fprintf('%.17g ', y, low, high)"
    loop = f"for r = 1:2, for n = 1:{ROWS}, {step}; end; sensor(); end"
    return run_octave_code(path.parent, f"u = {rows}; k = {matlab_rows(known)}; {loop}")


@pytest.mark.parametrize("kind", ["two outputs", "no inputs"])
@pytest.mark.parametrize(("suffix", "run"), [("c", run_c), ("py", run_python), ("m", run_octave)])
def test_a_step_function_gives_the_predictions_and_intervals(tmp_path, kind, suffix, run):
    model, u, y = case(kind)
    mf.export(model, path := tmp_path / f"sensor.{suffix}", coverage=0.8)
    given = u if u.size else None
    wanted = np.column_stack([model.predict(given, y=y), *model.predict_interval(given, 0.8, y=y)])
    found = np.ravel(run(path, u, y.shift(model.function.delay)))
    np.testing.assert_allclose(found, np.tile(wanted.ravel(), 2), rtol=1e-9)


def test_the_workbook_simulates(tmp_path):
    model, u, _ = case("two outputs")
    mf.export(model, path := tmp_path / "m.xlsx")
    found = as_results(pasted(path, "Simulation", u, 2)[1], 3)
    wanted = np.hstack([model.predict(u), *model.predict_interval(u)])
    np.testing.assert_allclose(found, wanted, rtol=1e-9)
