"""Runs an export in the program that it is for.

Each `run_` takes the file and a table of raw columns, and gives (rows, results): each output's
prediction, then any low ends, and then any high ends.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
from contextlib import closing
from itertools import starmap

import numpy as np
import openpyxl
import pandas as pd
import pytest

STRICT_C = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1"]


def program(name):
    if not (path := shutil.which(name)):
        assert "MANYFIT_REQUIRE_CONSUMERS" not in os.environ, f"{name} is not installed"
        pytest.skip(f"{name} is not installed")
    return path


def output_of(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


def cells_of(table):
    """With None for a gap."""
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def is_text(table):
    return [not pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]


def c_rows(table, name):
    def literal(i, cell):
        if is_text(table)[i]:
            text = "".join(f"\\{byte:03o}" for byte in (cell or "").encode())
            return f'{name}_level({i}, "{text}")'
        return "NAN" if cell is None else repr(cell)

    rows = (", ".join([*starmap(literal, enumerate(row)), "0"]) for row in cells_of(table))
    return f"[][{table.shape[1] + 1}] = {{{', '.join(f'{{{row}}}' for row in rows)}}}"


def run_c_main(path, body):
    head = f'#include <stdio.h>\n#include "{path.name}"\n'
    (path.parent / "main.c").write_text(f"{head}int main(void) {{\n{body}\n}}\n")
    output_of(path.parent, program("cc"), *STRICT_C, "main.c", "-lm", "-o", "main")
    return np.array(output_of(path.parent, "./main").split(), float)


def run_c(path, table, parts):
    call = "predict(x[n], y)" if parts == 1 else "interval(x[n], y, y + OUTPUTS, y + 2 * OUTPUTS)"
    return run_c_main(
        path,
        f"""double x{c_rows(table, path.stem)}, y[3 * OUTPUTS];
for (int n = 0; n < {len(table)}; ++n) {{
  {path.stem}_{call};
  for (int o = 0; o < {parts} * OUTPUTS; ++o) printf("%.17g ", y[o]);
}}""",
    )


def run_python(path, table, parts):
    assert "manyfit" not in re.findall(r"^(?:import|from) (\w+)", path.read_text(), re.MULTILINE)
    module = runpy.run_path(path)
    ends = module["predict_interval"](table) if parts > 1 else ()
    return np.column_stack([module["predict"](table), *ends])


def matlab_rows(table):
    def literal(cell):
        is_number = not isinstance(cell, str)
        return repr(cell).replace("None", "NaN") if is_number else f"char({list(cell.encode())})"

    rows = "; ".join(", ".join(map(literal, row)) for row in cells_of(table))
    return f"{{{rows}}}" if any(is_text(table)) else f"[{rows}]"


def run_octave_code(folder, code):
    (folder / "main.m").write_text(code)
    return np.array(output_of(folder, program("octave-cli"), "--norc", "main.m").split(), float)


def run_octave(path, table, parts):
    code = f"[r{{1:{parts}}}] = {path.stem}({matlab_rows(table)}); fprintf('%.17g ', [r{{:}}].')"
    return run_octave_code(path.parent, code)


def run_onnx(path, table, parts):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    assert len(json.loads(session.get_modelmeta().custom_metadata_map["inputs"])) == table.shape[1]
    if not any(is_text(table)):
        return np.hstack(session.run(None, {"X": np.ascontiguousarray(table, float)}))
    feeds = {
        name: table[name].fillna("").to_numpy(object) if text else table[name].to_numpy(float)
        for name, text in zip(table, is_text(table), strict=True)
    }
    return np.hstack(session.run(None, feeds))


def run_equations(path, table, parts):
    values = {f"x{i}": column for i, column in enumerate(table.to_numpy(float).T, 1)}
    values |= {"tanh": np.tanh, "asinh": np.arcsinh, "exp": np.exp, "sqrt": np.sqrt}
    text = path.read_text(encoding="utf-8")
    for name, meaning in re.findall(r"^(\w+)\(z\) is (.*)\.$", text, re.MULTILINE):
        values[name] = eval(f"lambda z: {meaning}", {"exp": np.exp, "max": np.maximum})
    with np.errstate(over="ignore"):
        exec(text.split("\n\n")[-1], values)
    names = [
        k for word in ("y", "low", "high") for k in sorted(values) if re.fullmatch(word + r"\d", k)
    ]
    return np.transpose([values[name] for name in names])


def recalculated(*books):
    """Each is (path, {(sheet, row, column): value}). openpyxl saves no stored values."""
    folder = books[0][0].parent
    for k, (path, typed) in enumerate(books):
        book = openpyxl.load_workbook(path)
        for (sheet, row, column), value in typed.items():
            (cell := book[sheet].cell(row, column)).value = value
            cell.data_type = "s" if isinstance(value, str) else "n"
        book.save(folder / f"case{k}.xlsx")
    names = [f"case{k}.xlsx" for k in range(len(books))]
    profile = f"-env:UserInstallation={(folder.parent / 'office').as_uri()}"
    options = "--headless", "--convert-to", "xlsx", "--outdir", "done"
    output_of(folder, program("soffice"), profile, *options, *names)
    return [openpyxl.load_workbook(folder / "done" / name, data_only=True) for name in names]


def pasted(path, sheet, table, column=1):
    """The workbook with this table under the sheet's headings, and those rows of it."""
    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        first = list(book[sheet].iter_rows(max_row=20, values_only=True))
    top = next(k for k, row in enumerate(first, 2) if "Check" in row)
    typed = {
        (sheet, top + n, column + i): cell
        for n, row in enumerate(cells_of(table))
        for i, cell in enumerate(row)
    }
    (book,) = recalculated((path, typed))
    rows = list(book[sheet].values)[top - 1 : top - 1 + len(table)]
    return book, pd.DataFrame(rows).iloc[:, column - 1 + table.shape[1] :]


def as_results(answers, parts):
    """From each output's prediction, low and high, and then a check."""
    values = answers.iloc[:, :-1].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    return np.hstack([values[:, part::parts] for part in range(parts)])


def run_libreoffice(path, table, parts):
    book, answers = pasted(path, "Many rows", table)
    assert {row[-1] for row in list(book["Self-test"].values)[-3:]} == {"OK"}
    return as_results(answers, parts)


CONSUMERS = {
    ".c": run_c,
    ".py": run_python,
    ".m": run_octave,
    ".onnx": run_onnx,
    ".txt": run_equations,
    ".xlsx": run_libreoffice,
}
