"""Files as people save them give the clean file's table, or a message that names the cause."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import manyfit as mf
from manyfit.data.names import find_column, find_columns
from manyfit.tables.read import read

NAMES = ["catalyst", "T (°C)", "speed", "yield"]
ROWS = [
    ["Pt", 20.5, 1200, 0.25],
    ["None", -3.25, 980, 0.5],
    ["Pt", 41.0, 1500, None],
    ["Ni", 35.75, 2100, 0.875],
    ["Ni", 28.0, 1750, 0.625],
    ["None", 12.5, 1010, 0.125],
]
CLEAN = pd.DataFrame(ROWS, columns=NAMES).astype({"speed": float})
TOTAL = ["Total", 134.5, 8540, 2.375]


def text(rows=(NAMES, *ROWS), separator=",", decimal=".", blank="", end="\n"):
    def cell(value):
        return blank if value is None else str(value).replace(".", decimal)

    return "".join(separator.join(map(cell, row)) + end for row in rows)


def with_cell(value, row=3, column=1):
    rows = [list(each) for each in ROWS]
    rows[row][column] = value
    return text([NAMES, *rows])


SAVED = {
    "plain": text().encode(),
    "byte order mark": text().encode("utf-8-sig"),
    "Windows": text(separator=";", decimal=",", end="\r\n").encode("cp1252"),
    "Unicode text": text(separator="\t", decimal=",", end="\r\n").encode("utf-16"),
    "old Mac": text(end="\r").encode(),
    "Excel's hint": ("sep=|\n" + text(separator="|")).encode(),
    "spaces around": text(separator=" , ").encode(),
    "quoted decimal commas": ('"' + text(separator='","', decimal=",", end='"\n"'))[:-1].encode(),
    "thousands": text(separator=";", decimal=",").replace(";1200", ";1.200").encode(),
    "minus sign": text().replace("-3", "−3").encode(),
    "units in cells": re.sub(r",(\d{3,4}),", r",\1 rpm,", text()).encode(),
    "titles": ("Dryer trials, 2024\nOperator: night shift\n\n" + text()).encode(),
    "title just above": ("Dryer trials,,,\n" + text()).encode(),
    "units row": text([NAMES, ["", "°C", "rpm", "-"], *ROWS]).encode(),
    "empty rows and columns": text(
        [[None, *r, None] for r in [NAMES, [], *ROWS[:2], [], *ROWS[2:], []]]
    ).encode(),
    "total": text([NAMES, *ROWS, TOTAL]).encode(),
    "unlabelled total": text([NAMES, *ROWS, [None, *TOTAL[1:]]]).encode(),
    "subtotal": text([NAMES, *ROWS[:2], ["Subtotal", 17.25, 2180, 0.75], *ROWS[2:]]).encode(),
    "mean": text([NAMES, *ROWS, [], ["Mean", 22.4, 1423, 0.48]]).encode(),
    "notes below": (text() + "\nChecked by the lab\nSee the logbook, page 4\n").encode(),
    "header again": text([NAMES, *ROWS[:3], NAMES, *ROWS[3:]]).encode(),
    **{mark: text(blank=mark).encode() for mark in ("#N/A", "Bad", "n/a", "-", "I/O Timeout")},
}


def assert_clean(table):
    pd.testing.assert_frame_equal(table, CLEAN, check_exact=True)


@pytest.mark.parametrize("how", SAVED)
def test_text_files(tmp_path, how):
    (path := tmp_path / "t.csv").write_bytes(SAVED[how])
    assert_clean(mf.read_table(path))


def test_whitespace_with_names_in_a_sentence(tmp_path):
    (path := tmp_path / "t.txt").write_text(
        "The column data (a,b,y).\n\n  1.0e-001  2 3\n  4 NA  6\n 7 8 9\n"
    )
    expected = pd.DataFrame({"a": [0.1, 4, 7], "b": [2, np.nan, 8], "y": [3.0, 6, 9]})
    pd.testing.assert_frame_equal(mf.read_table(path), expected)


def test_utf_8_is_never_taken_for_a_code_page(tmp_path):
    (path := tmp_path / "t.csv").write_text("T (°C),Δp\n" + "−2.25,−1\n" * 5, encoding="utf-8")
    assert mf.read_table(path).iloc[0].to_dict() == {"T (°C)": -2.25, "Δp": -1}


def test_names_that_are_numbers(tmp_path):
    (path := tmp_path / "t.csv").write_text("1100,1102,1104,fat\n1,2,3,4\n2,3,4,5\n3,4,5,7\n")
    assert mf.read_table(path).columns.tolist() == ["1100", "1102", "1104", "fat"]


def test_rows_still_to_be_measured_are_kept(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b,y,z\n1,5,3,4\n3,9,4,5\n2,7,5,7\n1,5,,\n2,7,,\n")
    assert len(mf.read_table(path)) == 5


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Trials")
    for row in [["Dryer trials"], [], NAMES, ["", "°C", "rpm", "-"], *ROWS, TOTAL]:
        sheet.append([None, *row])
    sheet["H4"], sheet["E7"], sheet["C6"] = "Checked by the lab", "#N/A", " -3.25"
    book.save(path := tmp_path / "t.xlsx")
    assert_clean(table := mf.read_table(path))
    assert table.attrs["units"]["speed"] == "rpm"
    assert read(path).rows.tolist() == [5, 6, 7, 8, 9, 10]
    for row in (["a", "b"], [1, 2], [3, 4]):
        book["Sheet"].append(row)
    book.save(path)
    with pytest.raises(ValueError, match=r"Sheets \['Sheet', 'Trials'\]"):
        mf.read_table(path)
    assert_clean(mf.read_table(path, sheet=" trials"))
    assert_clean(read(path, wanted=["yield"]).table)


def test_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Trials"], ["heat", "y"], [None, "%"], [50, 1], [None, 2], [60, 3], [None, 4]):
        book.active.append(row)
    for cells in ("A1:B1", "A2:A3", "A4:A5", "A6:A7"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "t.xlsx")
    assert mf.read_table(path).to_dict("list") == {"heat": [50, 50, 60, 60], "y": [1, 2, 3, 4]}


def test_a_missing_code(tmp_path):
    (path := tmp_path / "t.csv").write_text(text(blank="-999.0"), encoding="utf-8")
    assert_clean(mf.read_table(path, missing=-999))
    with pytest.warns(UserWarning, match="'yield' has -999.*missing"):
        mf.read_table(path)


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (with_cell("35 approx"), r"'T \(°C\)'.*row 5 has '35 approx'", {"missing": "35 approx"}),
        (with_cell("low", 0), "row 2 has 'low'", {"text": ["T (°C)"]}),
        (with_cell("inf"), "infinite in row 5", None),
        ("a\tb\n1,200\t3\n4,500\t6\n", "'1,200' could be", {"decimal": ","}),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "more numbers than the header", None),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,5,9\n", "Row 4 has more numbers", None),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", "Row 3 has too few", None),
        ("a,b\n1,2\n3,4\n\nb,a\n5,6\n7,8\n", "Row 5 starts a table", None),
        ("a,b\n", "No table", None),
        ("", "No table", None),
        ("\0\1\2" * 9, "binary|not text", None),
    ],
)
def test_doubt_gets_a_message(tmp_path, content, message, option):
    (path := tmp_path / "t.csv").write_text(content, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        mf.read_table(path)
    assert option is None or len(mf.read_table(path, **option)) > 1


PIECES = [
    *',;\t "\n\n\r',
    "1",
    "2.5",
    "3,5",
    "-",
    "e9",
    "a",
    "Total",
    "#N/A",
    "°",
    "(x,y)",
    "\ufeff",
]


@settings(max_examples=500)
@given(
    st.one_of(
        st.binary(max_size=60),
        st.lists(st.sampled_from(PIECES), max_size=60).map("".join).map(str.encode),
    ),
    st.sampled_from([".csv"] * 9 + [".xlsx"]),
)
def test_any_file_gives_a_table_or_our_error(tmp_path_factory, content, suffix):
    (path := tmp_path_factory.getbasetemp() / f"any{suffix}").write_bytes(content)
    try:
        outcome = "read" * (len(mf.read_table(path)) > 0)
    except (ValueError, UserWarning) as error:
        outcome = str(error)
    assert re.match(rf"read$|{re.escape(str(path))}: (It|No table|The mark|Row|Column)", outcome)


@given(
    values=st.lists(
        st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3), min_size=1, max_size=12
    ),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
)
@pytest.mark.filterwarnings("ignore:.*far from its other values")
def test_numbers_come_back_exactly(tmp_path_factory, values, dialect):
    rows = [["a", "b", "c"], [0.5, 1.25, 3.0], *values]
    (path := tmp_path_factory.getbasetemp() / "exact.txt").write_text(text(rows, *dialect))
    np.testing.assert_array_equal(mf.read_table(path), rows[1:])


def test_columns_are_found_as_people_name_them():
    columns = ["Feed rate (kg/h)", "Yield (%)", "Predicted yield", "T, inlet", "T outlet"]
    assert find_column(" feed  RATE ", columns) == columns[0]
    assert find_columns(["yield,outlet", "T, inlet"], columns) == [columns[k] for k in (1, 4, 3)]
    with pytest.raises(ValueError, match="could be any"):
        find_column("t", columns)
    with pytest.raises(ValueError, match="no column 'speed'"):
        find_column("speed", columns)


def test_lags_never_cross_runs_or_look_ahead():
    table = pd.DataFrame(
        {"run": [*"aaaabbb"], "u": np.arange(7.0), "y": [10, np.nan, 12, 13, 14, 15, 16]}
    )
    found = mf.Lags(1, targets=["y"], delay=2, group="run").fit_transform(table)
    nan = np.nan
    expected = {
        "u": table["u"],
        "u[t-1]": [nan, 0, 1, 2, nan, 4, 5],
        "y[t-2]": [nan, nan, 10, 10, nan, nan, 14],
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected))


def test_real_files(outside_data):
    import json

    for name, entry in json.loads((outside_data / "catalog.json").read_text())["as-saved"].items():
        table = read(outside_data / "as-saved" / name, sheet=entry["parse"].get("sheet")).table
        table = table.iloc[:, : len(entry["columns"])]
        assert table.columns.tolist() == [" ".join(column.split()) for column in entry["columns"]]
        assert len(table) == entry["rows"]
        if "Date" in table:
            table["Date"] = table["Date"].dt.strftime("%d/%m/%Y")
        assert table.iloc[[0, -1]].to_numpy().tolist() == [entry["first_row"], entry["last_row"]]
