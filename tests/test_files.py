"""Files from engineers are read right, or refused by cause."""

import datetime
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from scipy.io import savemat

import manyfit as mf
from reading import CASES, fit, predicted, read, read_text
from support import COATING, plant, refusal, run

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.mark.parametrize(
    ("name", "shape"),
    {
        "samples_named_sd.csv": (40, 3),
        "total_reflux.csv": (40, 4),
        "mean_under_target.xlsx": (12, 4),
        "numeric_header.txt": (40, 3),
        "hidden_sheet.xlsx": (30, 3),
        "table.parquet": (40, 3),
        "data_workspace.mat": (40, 3),
        "long_tags.csv": (20, 4),
    }.items(),
)
def test_the_shape(name, shape):
    assert read(name).shape == shape


def test_a_row_with_no_input_never_trains():
    table = plant()
    table.iloc[5, :3] = np.nan
    assert "Not used, no input: row 5." in fit(table).notes


def test_lines_between_the_names_and_the_data():
    table = read("two_headers_station.txt")
    assert (len(table), table["Air"].min(), table["Air"].max()) == (10, 21.0, 24.6)
    assert any("row 6" in note for note in table.attrs["notes"])


def test_the_decimal_mark_comes_from_the_whole_column():
    assert read("late_decimal_comma.csv")["flow"].iloc[-3] == 1.25
    late = "a\tb\n" + "0\t0\n" * 400 + "1.250\t3\n"
    assert read_text(late + "2,5\t4\n")["a"].tolist()[-2:] == [1250, 2.5]
    with pytest.raises(ValueError, match="'1,250' could be"):
        read_text(late.replace("1.250", "1,250"))


def test_a_models_ranges_settle_a_doubtful_mark():
    table = plant().assign(feed=lambda t: 1500 + 400 * t["feed"])
    model = fit(table, out="m").model
    Path("new.csv").write_text('feed,heat,air\n"1,250",0,0\n')
    assert predicted("new.csv").item() == pytest.approx(model.predict([[1250, 0, 0]]).item())


@pytest.mark.parametrize(
    ("mark", "largest", "expected"), [(",", 2000, 1.25), (".", 2000, 1250), (".", 100, 1.25)]
)
def test_the_training_files_mark_settles_what_the_ranges_do_not(mark, largest, expected):
    table = plant().assign(feed=lambda t: largest * t["feed"].rank(pct=True))
    table.to_csv("t.txt", sep="\t", decimal=mark, index=False)
    model = fit("t.txt", out="m").model
    assert mf.load_model("m").schema.decimal == mark
    Path("new.txt").write_text("feed\theat\tair\n1,250\t0\t0\n")
    assert predicted("new.txt").item() == pytest.approx(model.predict([[expected, 0, 0]]).item())


def test_german_months_and_minutes_with_seconds():
    rows = [
        "28. Feb 2024;01:30,0",
        "05. Mrz 2024;02:15,5",
        "1. Mai 2024;0:36,0",
        "9. Dez. 2024;3:00,0",
    ]
    table = read_text("\n".join(["Tag;Dauer", *rows]))
    assert table["Tag"].dt.month.tolist() == [2, 3, 5, 12]
    assert (table["Dauer"] * 3600).tolist() == pytest.approx([90, 135.5, 36, 180])


@pytest.mark.parametrize("names", ["A (m²),y", "T [°C],rho [g/cm³],d [µm]", "Ø (mm),Trübung"])
def test_western_names_with_few_letters_to_go_by(names):
    table = pd.DataFrame(np.arange(200.0)[:, None] * [1.37] * np.ones(names.count(",") + 1))
    table.to_csv("t.csv", header=names.split(","), index=False, encoding="cp1252")
    assert ",".join(mf.read_table("t.csv").columns) == names


def test_percentages_have_one_scale():
    pd.testing.assert_frame_equal(read("percent_mixed.xlsx"), read("percent_train.xlsx"))
    assert read_text("a,b\n72,1\n75%,2\n70,3\n")["a"].tolist() == [72, 75, 70]
    table = read("percent_train.xlsx")
    for trained in (table, table.assign(solids=100 * table["solids"])):
        mf.analyze(trained, "viscosity", out="m", force=True)
        np.testing.assert_allclose(predicted(CASES / "percent_new.csv"), [191, 123, 243], rtol=0.03)
        new = pd.read_csv(CASES / "percent_new.csv")
        np.testing.assert_allclose(mf.load("m").predict(new), predicted(CASES / "percent_new.csv"))
    for small in (table["solids"] * 3, table["solids"] / 10):  # under 1.5%, on either scale
        model = fit(table.assign(solids=small), "viscosity").model
        shown = small if small.max() > 0.1 else 100 * small
        found = model.predict(table.assign(solids=shown.map("{:.4f}%".format)))
        np.testing.assert_allclose(found, model.predict(table.assign(solids=small)))
    signed = fit(table.assign(solids=table["solids"].map("{:.0%}".format)), "viscosity")
    with pytest.raises(ValueError, match="trained in percent"):
        signed.model.predict(table.assign(solids=29))


def test_numbers_with_a_unit_or_a_note():
    assert read("duration.xlsx")["hold time"].agg(["min", "max"]).tolist() == [0.5, 48]
    assert "hold time" in fit(CASES / "duration.xlsx", "hardness").inputs
    assert read("plus_minus.csv")["strength"][0] == 431.6
    money, limits = read("currency.csv"), read("detection_limit.csv")
    assert (money["cost"][1], money.attrs["units"]) == (1037, {"cost": "$"})
    assert limits.loc[2, ["copper", "chloride"]].tolist() == [0.005, 2.5]
    assert "'<0.01'" in limits.attrs["notes"][0]
    table = read_text('a,b,c\n≥90%,"$1,200.50",1:30\n85%,($3.25),26:15\n')
    assert table.to_numpy().tolist() == [[0.9, 1200.5, 1.5], [0.85, -3.25, 26.25]]
    with pytest.raises(ValueError, match="row 4 has '2 g'"):
        read_text("a,b\n1 kg,1\n3 kg,2\n2 g,3\n")


@pytest.mark.parametrize(
    ("name", "columns"),
    {
        "names_gbk.csv": ["温度", "压力", "收率"],
        "names_cp1251.csv": ["Температура", "Давление", "Выход"],
        "names_shift_jis.csv": ["温度（℃）", "圧力", "収率"],  # noqa: RUF001
        "merged_group_header.xlsx": [
            "Feed",
            "Inlet Temp",
            "Inlet Flow",
            "Outlet Temp",
            "Outlet Flow",
        ],
        "long_tags.csv": ["TimeString", "TT101", "PT102", "AT103"],
        "data_workspace.mat": ["x1", "x2", "t"],
    }.items(),
)
def test_the_names(name, columns):
    assert read(name).columns.tolist() == columns


def test_an_encoding_can_be_given_and_is_shown():
    Path("t.csv").write_bytes("čas,y\n1,2\n3,4\n".encode("cp1250"))
    assert mf.read_table("t.csv", encoding="cp1250").columns[0] == "čas"
    assert (
        json.loads(run("info", "t.csv", "--encoding", "cp1250", "--json"))["encoding"] == "cp1250"
    )
    assert "1251" in run("info", CASES / "names_cp1251.csv")
    for name in ("utf-8", "morse"):
        assert "--encoding" in refusal("info", "t.csv", "--encoding", name)


def test_text_stays_as_typed():
    grades = fit(CASES / "grades.csv", text="grade").model.schema.levels["grade"]
    assert grades == ("007", "1.1", "1.10", "2E3")
    table = plant().assign(gas=["Co", "CO"] * 39 + ["co ", "N2"])
    assert fit(table).model.schema.levels["gas"] == ("CO", "Co", "N2")


def test_other_workbooks():
    pd.testing.assert_frame_equal(read("coating.ods"), mf.read_table(COATING))
    assert read("hidden_sheet.xlsx", sheet="lookup").columns.tolist() == ["k", "v"]
    book, chart = openpyxl.load_workbook(CASES / "percent_train.xlsx"), BarChart()
    chart.add_data(Reference(book.active, 1, 1, 1, 5))
    book.create_chartsheet().add_chart(chart)
    book.save("chart.xlsx")
    assert mf.read_table("chart.xlsx").shape == (24, 3)
    Path("text.xls").write_text("a\tb\n1\t2\n")
    assert mf.read_table("text.xls").shape == (1, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x09\x04\x06\x00" + bytes(60), "Excel 4"),
        (b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"), "password"),
        (b"<html><table><tr><td>1</td></tr></table>", "web page"),
        (b"PK\x03\x04 cut short", "damaged"),
    ],
)
def test_a_workbook_that_cannot_be_read_says_why(content, cause):
    Path("t.xls").write_bytes(content)
    assert cause in refusal("info", "t.xls")


def test_a_workspace_either_way_round():
    x, t = plant().to_numpy()[:, :3], plant()[["y"]].to_numpy()
    for variables in ({"x": x, "t": t}, {"x": x.T, "t": t.T}, {"x": x.T, "t": t}):
        savemat("w.mat", variables | {"note": "dryer"})
        np.testing.assert_array_equal(mf.read_table("w.mat"), plant())
    savemat("w.mat", {"x": x, "t": t, "x_test": x[:9], "t_test": t[:9]})
    assert "--sheet=x,t" in refusal("info", "w.mat")
    assert mf.read_table("w.mat", sheet="x_test,t_test").shape == (9, 4)


def test_variables_in_rows_are_named():
    message = refusal("fit", CASES / "variables_in_rows.csv", "--target", "yield", "--out", "m")
    assert "'yield' is row 5, not a column" in message


@pytest.mark.parametrize("name", ["minitab_layout.csv", "design_expert_layout.csv"])
def test_a_designs_bookkeeping_is_no_input(name):
    table = read(name).assign(Blocks=[1, 2] * 10)
    assert [name.split(":")[-1][:4] for name in fit(table, "yield").inputs] == [
        "Temp",
        "Time",
        "pH",
    ]


def test_a_name_alone_drops_no_column():
    rng = np.random.default_rng(0)
    columns = {"charge": rng.choice([5, 10, 20], 40), "NO": rng.permutation(400)[:40]}
    columns |= {"step height": np.sort(rng.random(40)), "temperature": np.arange(20, 60)}
    analysis = fit(pd.DataFrame(columns).assign(y=rng.random(40), No=range(1, 41)))
    assert (analysis.inputs, analysis.left_out) == (list(columns), {"No": "a row number"})


def test_output_survives_a_code_page_and_escapes():
    plant().rename(columns={"feed": "ΔT", "air": "a\x1b[2Jir"}).to_csv("t.csv", index=False)
    fit("t.csv", out="m")
    for words in (["info", "t.csv"], ["predict", "m", "t.csv"]):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        shown = subprocess.check_output([sys.executable, "-m", "manyfit", *words], env=environment)
        assert "ΔT" in shown.decode()
        assert b"\x1b" not in shown


def test_cells_that_are_spelt_unlike_the_rest():
    grades = read_text("steel,y\n304,1\n304L,2\n316,3\n316L,4\n")["steel"]
    assert grades.tolist() == ["304", "304L", "316", "316L"]
    assert read_text("cost,y\n$ 5,1\n$ -,2\n$ 3-,3\n")["cost"].tolist() == [5, 0, -3]
    for text, cell in {
        "TBD,3\n2,4\n5,7\n": "TBD",
        "1:02:10,3\n45:10,4\n1:10:00,7\n": "45:10",
    }.items():
        with pytest.raises(ValueError, match=f"has '{cell}'"):
            read_text("a,y\n" + text)


def write_long(table, path):
    long = table.drop(columns="kind").melt("time", var_name="tag")
    long.sort_values("time", kind="stable").to_csv(path, index=False)


FORMS = {
    "t.csv": lambda t, path: t.to_csv(path, index=False),
    "german.csv": lambda t, path: t.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y %H:%M"
    ),
    "unicode.txt": lambda t, path: t.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "t.xlsx": lambda t, path: t.to_excel(path, index=False, startrow=2, startcol=1),
    "t.ods": lambda t, path: t.to_excel(path, index=False),
    "t.parquet": lambda t, path: t.set_index("time").to_parquet(path),
    "t.mat": lambda t, path: savemat(path, {name: t[name].to_numpy() for name in "abc"}),
    "long.csv": write_long,
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("form", FORMS)
def test_a_random_table_reads_back_equal(form, seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(3, 60)
    start = datetime.datetime(2024, 1, 13) + datetime.timedelta(hours=int(rng.integers(100)))
    table = pd.DataFrame({"time": pd.date_range(start, periods=rows, freq="90min", unit="us")})
    table["kind"] = rng.choice(["Pt", "None", "Größe 2", "=a"][: 3 + ("csv" in form)], rows)
    for name in "abc":
        values = (rng.normal(size=rows) * 10.0 ** rng.integers(-2, 5)).round(rng.integers(2, 6))
        table[name] = np.where(rng.random(rows) < 0.1 * (name == "b"), np.nan, values)
    FORMS[form](table, form)
    found = mf.read_table(form)
    assert len(found.columns) == {"t.mat": 3, "long.csv": 4}.get(form, 5)
    pd.testing.assert_frame_equal(found, table[found.columns], check_exact=True)


def test_a_design_programs_own_columns():
    levels = np.indices((3, 3, 3)).reshape(3, -1).T[np.random.default_rng(0).permutation(27)] + 1
    table = pd.DataFrame(10.0 * levels, columns=list("ABC"))
    fits, residuals = table["A"] / 10, np.random.default_rng(1).normal(size=27)
    extra = {"Pattern": levels @ [100, 10, 1], "Random Block": np.arange(27) // 9 + 1}
    table = table.assign(**extra, y=fits + residuals, FITS1=fits, RESI1=residuals)
    assert fit(table).model.schema.sources == list("ABC")


@pytest.mark.parametrize(
    ("typed", "new", "cause"),
    [("0:{:02.0f}:30", "03:30", "60 times off"), ("0.{:.0f}%", "0.5", "trained in percent")],
)
def test_a_scale_that_only_fits_by_a_factor_is_refused(typed, new, cause):
    table = plant().assign(feed=lambda t: (1 + 8 * t["feed"].rank(pct=True)).map(typed.format))
    table.to_csv("t.csv", index=False)
    fit("t.csv", out="m")
    Path("new.csv").write_text(f"feed,heat,air\n{new},0,0\n")
    assert cause in refusal("predict", "m", "new.csv")


def test_merged_cells_and_long_durations_in_ods():
    table = read("merged_down.ods")  # saved by LibreOffice
    assert table["temp"].tolist() == np.repeat([60, 70, 80], 3).tolist()
    assert table["hold"].tolist() == pytest.approx(np.arange(20.5, 29))


def test_the_wanted_columns_say_which_way_matrices_lie():
    x, t = plant().to_numpy()[:40, :3], plant().to_numpy()[:40, 3:]
    savemat("t.mat", {"X": x, "T": t, "mu": x.mean(axis=0), "sg": x.std(axis=0)})
    with pytest.raises(ValueError, match="differ in size"):
        mf.read_table("t.mat")
    model = fit("t.mat", "T", out="m").model
    for new in (x[:1], x[:2], x[:2].T, x[:5].T):
        savemat("new.mat", {"X": new})
        cases = new if new.shape[1] == 3 else new.T
        np.testing.assert_allclose(predicted("new.mat"), model.predict(cases))
    savemat("new.mat", {"X": x[:3]})
    assert "square" in refusal("predict", "m", "new.mat")
    savemat("t.mat", {"x": x, "x1": t})
    assert "one name" in refusal("info", "t.mat")
    Path("t.mat").write_text("# Created by Octave 7.3.0\n# name: x\n1 2\n3 4\n5 6\n")
    with pytest.raises(ValueError, match="-v7"):
        mf.read_table("t.mat")
