"""Each export is run by its real consumer."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import pytest

import manyfit as mf
from models import KINDS, NAMES, NEW, fitted

ROWS = NEW.to_numpy()


def program(name):
    if not shutil.which(name):
        assert "MANYFIT_REQUIRE_CONSUMERS" not in os.environ, f"{name} is not installed"
        pytest.skip(f"{name} is not installed")
    return name


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_c(path, outputs):
    rows = ", ".join("{" + ", ".join(map(repr, row)) + "}" for row in ROWS.tolist())
    (path.parent / "main.c").write_text(f"""#include <stdio.h>
void dryer_predict(const double *x, double *y);
int main(void) {{
  double x[][3] = {{{rows}}}, y[2];
  for (int n = 0; n < {len(ROWS)}; ++n) {{
    dryer_predict(x[n], y);
    for (int o = 0; o < {outputs}; ++o) printf("%.17g ", y[o]);
  }}
}}
""")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    output_of(path.parent, program("cc"), *strict, "main.c", path.name, "-lm", "-o", "main")
    return output_of(path.parent, "./main").split()


def run_python(path, outputs):
    code = f"import sys, dryer; print(dryer.predict({ROWS.tolist()}).tolist())"
    return json.loads(
        output_of(path.parent, sys.executable, "-c", code + "; assert 'manyfit' not in sys.modules")
    )


def run_octave(path, outputs):
    rows = "; ".join(", ".join(map(repr, row)) for row in ROWS.tolist())
    code = f"fprintf('%.17g ', dryer([{rows}]).')"
    return output_of(path.parent, program("octave-cli"), "--norc", "--eval", code).split()


def run_onnx(path, outputs):
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    assert [q["name"] for q in json.loads(session.get_modelmeta().custom_metadata_map["inputs"])][
        1
    ] in (NAMES[1], "x1")
    return session.run(["y"], {"X": np.ascontiguousarray(ROWS)})[0]


def run_equations(path, outputs):
    equations = path.read_text(encoding="utf-8").split("\n\n")[-1]
    values = {f"x{i}": column for i, column in enumerate(ROWS.T, 1)}
    values |= {
        "tanh": np.tanh,
        "logistic": lambda z: 1 / (1 + np.exp(-z)),
        "relu": lambda z: z.clip(0),
        "asinh": np.arcsinh,
        "reciprocal": np.reciprocal,
        "square": np.square,
    }
    exec(equations, values)
    return np.transpose([values[f"y{o + 1}"] for o in range(outputs)])


def recalculated(path, cases):
    """The workbook with each case typed in. openpyxl drops the stored values as it saves."""
    for k, case in enumerate(cases):
        book = openpyxl.load_workbook(path)
        for i, value in enumerate(case):
            book["Calculator"][f"B{4 + i}"] = value
        book.save(path.with_name(f"case{k}.xlsx"))
    names = [f"case{k}.xlsx" for k in range(len(cases))]
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    output_of(
        path.parent,
        program("soffice"),
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        "done",
        *names,
    )
    return [openpyxl.load_workbook(path.parent / "done" / name, data_only=True) for name in names]


def run_libreoffice(path, outputs):
    books = recalculated(path, ROWS.tolist())
    assert {row[5] for row in list(books[-1]["Self-test"].values)[1:]} == {"OK"}
    return [[book["Calculator"][f"B{9 + o}"].value for o in range(outputs)] for book in books]


CONSUMERS = {
    ".c": run_c,
    ".py": run_python,
    ".m": run_octave,
    ".onnx": run_onnx,
    ".txt": run_equations,
    ".xlsx": run_libreoffice,
}


@pytest.mark.parametrize("suffix", CONSUMERS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_gives_the_prediction(tmp_path, kind, suffix):
    model, path = fitted(kind), tmp_path / f"dryer{suffix}"
    expected = model.predict(NEW).reshape(len(NEW), -1)
    mf.export(model, path)
    found = np.array(CONSUMERS[suffix](path, expected.shape[1]), float).reshape(expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_calculator_stores_its_values_and_keeps_text_as_text(tmp_path):
    mf.export(fitted("logistic"), tmp_path / "m.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "m.xlsx")["Calculator"]
    assert [(sheet[at].value, sheet[at].data_type) for at in ("A4", "C5")] == [
        ("=1+1", "s"),
        ("=K*/", "s"),
    ]
    stored = openpyxl.load_workbook(tmp_path / "m.xlsx", data_only=True)["Calculator"]
    typed = NEW[:1].copy()
    typed.iloc[0] = [stored[f"B{row}"].value for row in (4, 5, 6)]
    assert [stored["B9"].value, stored["B10"].value] == pytest.approx(
        fitted("logistic").predict(typed)[0]
    )


def test_the_calculator_flags_blank_and_far_inputs(tmp_path):
    mf.export(fitted("logistic"), tmp_path / "m.xlsx")
    cases = [[1e5, None, 0], [1e5, "n/a", 0], [1e5, 9, 0], [1e5, 0, 0]]
    blank, text, far, fine = (
        book["Calculator"] for book in recalculated(tmp_path / "m.xlsx", cases)
    )
    assert [s["B9"].value for s in (blank, text)] == ["missing input"] * 2
    assert [s["F5"].value for s in (blank, far, fine)] == [
        "needs a number",
        "outside the data",
        "OK",
    ]
    assert [s["F9"].value for s in (blank, far, fine)] == ["check the inputs"] * 2 + ["OK"]


@pytest.mark.parametrize(("name", "message"), [("m.docx", "suffix"), ("my model.m", "valid one")])
def test_a_bad_name_is_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        mf.export(fitted("network"), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gets_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        mf.export(fitted("network"), tmp_path / "m.onnx")
