"""Each export is run by its real consumer."""

import datetime
import runpy
import sys
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import polars
import pytest
from click.testing import CliRunner

import manyfit as mf
from consumers import CONSUMERS, pasted, recalculated, run_octave_code
from manyfit.cli import main
from manyfit.formats.workbook.steps import check_value
from manyfit.model.fences import UNTRIED, fences
from manyfit.model.model import as_model
from models import KINDS, NEW, analysed, fitted, recipes
from support import lm, plant, process, refusal, run


def expected(model, table, coverage):
    ends = model.predict_interval(table, coverage) if coverage else ()
    return np.column_stack([model.predict(table), *ends])


def check(model, table, path, coverage, **options):
    mf.export(model, path, coverage=coverage, **options)
    wanted = expected(model, table, coverage)
    found = CONSUMERS[path.suffix](path, table, 3 if coverage else 1).reshape(wanted.shape)
    size = np.nanmax(np.abs(wanted), axis=0)
    np.testing.assert_allclose(found / size, wanted / size, rtol=1e-9, atol=1e-12)


def raw_rows():
    table = recipes()[analysed().inputs][:12].copy()
    table.loc[0, "catalyst"], table.loc[1, "resin"] = "never seen", np.nan
    return table


@pytest.mark.parametrize("suffix", CONSUMERS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_gives_the_prediction_and_its_interval(tmp_path, kind, suffix):
    model = as_model(fitted(kind))
    check(model, NEW, tmp_path / f"dryer{suffix}", 0.8 if model.has_intervals else None)


@pytest.mark.parametrize("suffix", [".c", ".py", ".m", ".onnx"])
def test_without_intervals_it_keeps_its_first_form(tmp_path, suffix):
    check(fitted("bounded"), NEW, tmp_path / f"dryer{suffix}", None)


@pytest.mark.parametrize("suffix", [".c", ".py", ".m", ".onnx", ".xlsx"])
def test_it_takes_levels_gaps_and_codes(tmp_path, suffix):
    model, table = analysed().model, raw_rows()
    assert model.calibration.noise[0].columns
    assert np.isnan(model.predict(table)).any(axis=1).tolist() == [True] + [False] * 11
    check(model, table, tmp_path / f"paint{suffix}", 0.9)


def test_encoded_it_takes_the_features(tmp_path):
    model, table = analysed().model, raw_rows()[1:]
    mf.export(model, path := tmp_path / "m.onnx", encoded=True)
    found = CONSUMERS[".onnx"](path, pd.DataFrame(model.schema.encode(table)), 1)
    np.testing.assert_allclose(found, model.predict(table), rtol=1e-9, atol=1e-12)


def test_a_level_that_is_a_number_keeps_it(tmp_path):
    model, table = analysed().model, raw_rows()[1:].dropna().query("`cure (°C)` > 0")
    mf.export(model, path := tmp_path / "m.txt")
    text = path.read_text(encoding="utf-8")
    assert '"line": 2 for "2", 3 for "3"' in text
    numbers = {level: k for k, level in enumerate(model.schema.levels["catalyst"], 1)}
    typed = table.assign(catalyst=table["catalyst"].map(numbers))
    np.testing.assert_allclose(CONSUMERS[".txt"](path, typed, 1), model.predict(table), atol=1e-9)


def test_python_goes_by_names(tmp_path):
    model, table = analysed().model, raw_rows()[2:]
    mf.export(model, tmp_path / "m.py")
    predict, wanted = runpy.run_path(tmp_path / "m.py")["predict"], model.predict(table)
    turned = table.iloc[:, ::-1].rename(columns=str.upper).assign(other=1)
    for form in (
        turned,
        turned.convert_dtypes(),
        turned.to_dict("list"),
        turned.to_dict("records"),
        turned.to_records(index=False),
        polars.from_pandas(turned),
        table.assign(line=table["line"].astype(float)),
        table.to_numpy().tolist(),
    ):
        np.testing.assert_allclose(predict(form), wanted, atol=1e-9)
    np.testing.assert_allclose(predict(turned.iloc[0]), wanted[:1], atol=1e-9)
    with pytest.raises(ValueError, match="are needed"):
        predict(table.rename(columns={"resin": "binder"}))


def test_matlab_goes_by_names(tmp_path):
    table = plant().rename(columns={"heat": "heat in"})
    model = lm().fit(table.drop(columns="y"), table["y"])
    mf.export(model, tmp_path / "f.m")
    code = """s = struct('air', [0.3; 0], 'heatIn', [0.2; 0], 'feed', [0.1; 0]);
fprintf('%.17g ', f(s));
try, f(rmfield(s, 'air')); catch, fprintf('7'); end"""
    rows = pd.DataFrame([[0.1, 0.2, 0.3], [0, 0, 0]], columns=table.columns[:3])
    np.testing.assert_allclose(run_octave_code(tmp_path, code), [*model.predict(rows), 7])


@pytest.mark.parametrize("suffix", CONSUMERS)
def test_it_carries_its_verdict_error_and_date(tmp_path, suffix):
    model = replace(analysed().model, verdicts={"wear": "Do not use: a test."}, errors=(1, 0.1234))
    with pytest.warns(UserWarning, match="wear: Do not use"):
        mf.export(model, path := tmp_path / f"m{suffix}")
    is_book = suffix == ".xlsx"
    content = zipfile.ZipFile(path).read("xl/sharedStrings.xml") if is_book else path.read_bytes()
    for words in ("Do not use: a test.", "0.123 (RMSE)", str(datetime.date.today())):
        assert words.encode() in content


@pytest.mark.usefixtures("scratch")
def test_the_commands_repeat_a_refusal():
    plant(20).assign(y=np.random.default_rng(1).normal(size=20)).to_csv("d.csv", index=False)
    assert "Do not use" in run("fit", "d.csv", "--target", "y", "--out", "m")
    assert "y: Do not use" in CliRunner().invoke(main, ["predict", "m", "d.csv"]).stderr
    assert "y: Do not use" in CliRunner().invoke(main, ["export", "m", "m.c"]).stderr
    assert "would hide" in refusal("export", "m", "size.m")


@pytest.mark.parametrize("kind", ["logistic", "relu", "compact"])
def test_one_network_loads_in_omlt(tmp_path, kind):
    import onnx
    from omlt.io import load_onnx_neural_network

    is_compact = kind == "compact"
    model = (
        mf.compact(mf.analyze(plant(), "y", target_bounds=(-2, 2))) if is_compact else fitted(kind)
    )
    x = plant().iloc[:3, :3] if is_compact else NEW
    mf.export(model, tmp_path / "m.onnx")
    first, *layers = load_onnx_neural_network(onnx.load(tmp_path / "m.onnx")).layers
    assert first.input_size == [3]
    for row, wanted in zip(x.to_numpy(), model.predict(x), strict=True):
        for layer in layers:
            row = layer.eval_single_layer(row)
        np.testing.assert_allclose(row, wanted, rtol=1e-9)


def calculator(book):
    """Each row that has a name, by that."""
    return {row[0]: row[1:6] for row in book["Calculator"].values if row[0]}


def test_the_calculator_stores_its_values_and_keeps_text_as_text(tmp_path):
    mf.export(model := analysed().model, path := tmp_path / "m.xlsx")
    live, stored = (openpyxl.load_workbook(path, data_only=only) for only in (False, True))
    assert {c.data_type for row in live["Levels"].iter_rows() for c in row if c.value} == {"s"}
    assert len(live["Calculator"].data_validations.dataValidation) == 2
    rows, (again,) = calculator(stored), recalculated((path, {}))
    typed = pd.DataFrame([{name: rows[name][0] for name in analysed().inputs}])
    assert typed[["resin", "filler", "solvent"]].sum(axis=1)[0] == pytest.approx(100)
    for o, name in enumerate(model.schema.output_names):
        wanted = expected(model, typed, 0.9)[0, o::2]
        for found in (rows[name], calculator(again)[name]):
            assert (found[0], *found[2:]) == pytest.approx((*wanted, "OK"))
    made_up = [row[0] for row in list(stored["Self-test"].values)[-3:]]
    assert not np.isin(made_up, recipes()["resin"]).any()


def test_the_workbook_says_what_is_wrong_with_a_row(tmp_path):
    mf.export(analysed(), path := tmp_path / "m.xlsx")
    fine = {"resin": 42, "catalyst": "CO", "filler": 33, "solvent": 25, "line": 3}
    fine |= {"cure (°C)": 140, "coats": 2}
    cases = {
        "OK": {},
        "broken mixture: it needs resin + filler + solvent = 100": {"resin": 60},
        "outside the data: coats": {"coats": 9},
        "untried combination: catalyst=Co with line=3": {"catalyst": "Co"},
        "a gap was filled": {"cure (°C)": -999},
        "missing input: coats needs a number": {"coats": "two"},
        "missing input: an unknown level": {"catalyst": "Pd"},
    }
    table = pd.DataFrame([fine | change for change in cases.values()])
    assert pasted(path, "Many rows", table)[1].iloc[:, -1].tolist() == list(cases)


def test_the_calculator_flags_blank_and_far_inputs(tmp_path):
    mf.export(fitted("logistic"), path := tmp_path / "m.xlsx")
    at = openpyxl.load_workbook(path).defined_names["input_2"].attr_text.rpartition("$")[2]
    books = recalculated(*((path, {("Calculator", int(at), 2): v}) for v in (None, "n/a", 9, 0)))
    rows = list(map(calculator, books))
    assert [each[NEW.columns[1]][4] for each in rows] == ["needs a number"] * 2 + [
        "outside the data",
        "OK",
    ]
    assert [each["@cmd|x"][0] for each in rows[:2]] == ["missing input"] * 2
    assert rows[2]["@cmd|x"][4].startswith("outside the data")


@pytest.mark.parametrize("inputs", [2, 4, 7])
def test_the_fences_catch_most_empty_corners_and_nothing_inside(inputs):
    X, y = process(200, inputs)
    X[:, 1:] = 0.7 * X[:, :1] + 0.3 * X[:, 1:]
    model = lm().fit(X, y).model_
    new = np.random.default_rng(1).uniform(X.min(axis=0), X.max(axis=0), (500, inputs))
    limits, outside = fences(model), model.outside_data(new)
    flagged = np.array([check_value(limits, model.domain.ball, row) == UNTRIED for row in new])
    assert not (flagged & ~outside).any()
    assert flagged[outside].mean() > 0.75


@pytest.mark.parametrize(
    ("name", "message"),
    [("m.docx", "suffix"), ("my model.m", "valid one")]
    + [(name, "would hide") for name in ("size.m", "case.m", "tanh.m", "strcmp.m", "numpy.py")],
)
def test_a_bad_name_is_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        mf.export(fitted("network"), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["y", "weights", "model"])
def test_a_matlab_function_may_share_a_variables_name(tmp_path, name):
    check(as_model(fitted("network")), NEW, tmp_path / f"{name}.m", None)


def test_a_missing_extra_gets_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        mf.export(fitted("network"), tmp_path / "m.onnx")
