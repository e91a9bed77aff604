"""Files from engineers are read right, or refused by cause."""

import datetime
import io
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
from support import COATING, SAVED, lm, plant, refusal, run

CASES = SAVED.parent / "cases"
pytestmark = pytest.mark.usefixtures("scratch")


def read(name, **options):
    return mf.read_table(CASES / name, **options)


def read_text(text, **options):
    Path("t.csv").write_text(text, encoding="utf-8")
    return mf.read_table("t.csv", **options)


def fit(data, target="y", **options):
    return mf.analyze(data, target, estimator=lm(), **options)


def predicted(file, model="m"):
    return pd.read_csv(io.StringIO(run("predict", model, file))).filter(like="predicted").iloc[:, 0]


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


@pytest.mark.parametrize(
    ("name", "target"), [("samples_named_sd", "moisture"), ("total_reflux", "y")]
)
def test_predict_keeps_rows_that_are_named_like_totals(name, target):
    fit(CASES / f"{name}.csv", target, out="m")
    assert predicted(CASES / f"{name}.csv").count() == 40


def test_a_total_needs_its_values_and_is_reported():
    rows = "kind,a,b\nx,1,10\ny,2,30\nx,6,20\ny,3,20\n"
    assert len(read_text(rows + "Total,5,7\nMax,2,11\n")) == 6
    table = read_text(rows + "Total,12,80\nmean,3,20\nSD,2.2,8.2\n")
    assert (len(table), table.attrs["notes"]) == (4, ["Left out as totals or notes: rows 6, 7, 8."])


@pytest.mark.parametrize(
    "levels", [["Y", "N"], ["Min", "Average", "Max"], ["Normal", "Total reflux"]]
)
def test_a_level_that_sounds_like_a_summary_loses_no_row(levels):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.integers(1, 6, (60, 1 + seed % 2))).add_prefix("x")
        assert len(read_text(table.assign(mode=rng.choice(levels, 60)).to_csv(index=False))) == 60


def test_means_under_each_set_of_replicates():
    rows = []
    for heat, values in enumerate(np.random.default_rng(0).normal(10, 1, (8, 3)).round(2)):
        rows += [("rep", heat, value) for value in values]
        rows += [("Mean", heat, values.mean().round(3)), ("SD", heat, values.std(ddof=1).round(3))]
    table = read_text(pd.DataFrame(rows, columns=["kind", "heat", "y"]).to_csv(index=False))
    assert table["kind"].tolist() == ["rep"] * 24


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


@pytest.mark.parametrize(
    "name", ["newest_first_from_midnight.xlsx", "newest_first_compact_stamp.csv"]
)
def test_a_log_that_runs_backwards_is_put_in_order(name):
    table = read(name)
    backwards, forwards = fit(CASES / name, lags=1, out="m"), fit(table[::-1], lags=1)
    pd.testing.assert_frame_equal(backwards.scores, forwards.scores)
    expected = forwards.model.predict(table[::-1])[::-1]
    np.testing.assert_allclose(predicted(CASES / name), expected)
    assert np.isnan(expected[-1])
    lagged = mf.Lags(1, [table.columns[1]]).fit_transform(table)
    assert lagged.iloc[0, -1] == table.iloc[1, 1]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S+00:00", "%Y/%m/%d %H:%M", "%Y%m%d %H:%M:%S"),
        *(
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%Y %H:%M:%S",
            "%d.%m.%y %H:%M",
            "%y/%m/%d %H:%M",
        ),
        *("%d-%b-%Y %H:%M:%S", "%d-%b-%y %H:%M", "%b %d, %Y %H:%M", "%Y年%m月%d日 %H:%M"),
        *("%d%b%Y:%H:%M:%S", "%d%b%Y %H:%M", "%d. %B %Y %H:%M"),
    ],
)
def test_timestamps_in_every_spelling(form):
    times = pd.date_range("2024-02-27", periods=30, freq="7h")
    table = pd.DataFrame({"when": times.strftime(form), "a": range(30)})
    assert (
        read_text(table.to_csv(index=False))["when"].dt.tz_localize(None).tolist() == times.tolist()
    )


def test_a_long_log_has_the_same_times():
    times = pd.date_range("2024-02-01", periods=30_000, freq="min")
    table = pd.DataFrame({"when": times.strftime("%d.%m.%Y %H:%M"), "a": 1.5, "b": 2})
    rows = table.to_csv(index=False).replace(" 00:00", "").split("\n", 1)
    assert (read_text("\n".join([rows[0], ",-,-", rows[1]]))["when"] == times).all()


def test_a_date_and_a_time_of_day_are_one_clock():
    times = pd.date_range("2024-02-27", periods=80, freq="h")[::-1]
    table = plant().assign(date=times.strftime("%d/%m/%Y"), time=times.strftime("%H:%M"))
    table.to_csv("t.csv", index=False)
    analysis = fit("t.csv")
    assert analysis.left_out == dict.fromkeys(("date", "time"), "a timestamp")
    assert analysis.judgements[0].held_out["row"].iloc[-1] == 2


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


def test_tags_with_their_own_times_never_count_early():
    times = pd.date_range("2024-03-05 10:00", periods=20, freq="min")
    parts = [
        pd.DataFrame(
            {
                "tag": f"T{k}",
                "time": times + pd.Timedelta(seconds=7 * k),
                "value": range(20),
                "quality": "Good",
            }
        )
        for k in range(3)
    ]
    long = pd.concat(parts, ignore_index=True)
    long.loc[3, "quality"] = "Bad"
    wide = read_text(long.to_csv(index=False)).set_index("time")
    assert wide.loc[times[5]].tolist() == [5, 4, 4]
    assert np.isnan(wide.loc[times[3], "T0"])


def test_lab_results_join_by_time_and_never_from_the_future():
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-20", periods=3000, freq="min")
    log = pd.DataFrame({"time": times, "feed": rng.normal(size=3000), "air": rng.normal(size=3000)})
    samples = times[100::60] + pd.Timedelta(seconds=20)
    means, others = np.transpose(
        [log[["feed", "air"]][k - 39 : k - 9].mean() for k in range(100, 3000, 60)]
    )
    lab = pd.DataFrame(
        {"sampled": samples, "y": 5 * means + 3 * others, "ash": rng.normal(size=49)}
    )
    log[::-1].to_csv("log.csv", index=False)
    lab.to_excel("lab.xlsx", index=False)
    words = ["fit", "log.csv", "--lab", "lab.xlsx", "--target", "y", "--out", "m", "--json"]
    assert "--window" in refusal(*words)
    assert "its unit" in refusal(*words, "--window", "30")
    facts = json.loads(run(*words, "--window", "30min", "--dead-time", "10min"))
    assert (facts["inputs"], facts["left_out"]["ash"]) == (["feed", "air"], "a lab result")
    np.testing.assert_allclose(np.sort(mf.load_model("m").rows.x[:, 0]), np.sort(means))
    found = predicted("log.csv").to_numpy()[::-1]
    np.testing.assert_allclose(found[100::60], lab["y"], atol=0.01)
    assert np.isnan(found[:10]).all()


def test_a_lab_joins_by_its_sampling_time_in_the_logs_zone():
    log = plant().drop(columns="y").assign(time=pd.date_range("2024-01-20", periods=80, freq="h"))
    lab = pd.DataFrame({"reported": log["time"] + pd.Timedelta("3h"), "sampled": log["time"]})
    lab["y"] = plant()["y"]
    assert fit(log, lab=lab, window="1h").model.training.x.sum() == pytest.approx(
        log.iloc[:, :3].sum(axis=None)
    )
    with pytest.raises(ValueError, match="time zone"):
        fit(log.assign(time=log["time"].dt.tz_localize("CET")), lab=lab, window="1h")


def test_a_long_table_with_dates_times_and_states():
    rows = [
        f"{tag},2024-03-0{day},08:0{k},{value}"
        for tag, value in (("TI1", 60), ("P1", "Running"))
        for day in (5, 6)
        for k in range(3)
    ]
    wide = read_text("\n".join(["Tag,Date,Time,Value", *rows]))
    assert wide.iloc[-1].tolist() == [pd.Timestamp("2024-03-06 08:02"), 60, "Running"]
    assert len(wide) == 6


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


@pytest.mark.parametrize(
    ("above", "below"),
    [("Total,12,80\n", ""), ("", "Total,12,21.7\n"), ("", "RSD %,72,40.8\nn,4,4\n")],
)
def test_other_summaries(above, below):
    assert len(read_text(f"kind,a,b\n{above}x,1,10\ny,2,30\nx,6,20\ny,3,20\n{below}")) == 4


def test_clock_times_that_run_backwards_are_put_in_order():
    times = pd.date_range("2024-01-01 20:00", periods=80, freq="5min").strftime("%H:%M:%S")
    plant().assign(time=times)[::-1].to_csv("t.csv", index=False)
    assert fit("t.csv", lags=1).scores.equals(fit(plant(), lags=1).scores)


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


def with_footer(*footer, named=True):
    """24 measured rows, then (label, function of the table) for each further row."""
    table = (plant()[:24] * [10, 70, 1, 8] + [75, 290, 3, 43]).round(2)
    rows = {f"S{k}": row for k, row in table.iterrows()} | {k: f(table).round(3) for k, f in footer}
    return pd.DataFrame(rows).T.rename_axis("sample").to_csv(index=named)


MEAN, SD = ("Mean", pd.DataFrame.mean), ("SD", pd.DataFrame.std)


@pytest.mark.parametrize(
    "footer",
    [
        [MEAN, ("Std Error", pd.DataFrame.sem)],
        [MEAN, ("Varianz", pd.DataFrame.var)],
        [("Moyenne", pd.DataFrame.mean)],
        [("Total", pd.DataFrame.mean)],
        [("Average", lambda t: t.mean().where(t.columns != "air", t.sum()))],
        [
            ("Min", pd.DataFrame.min),
            ("Max", pd.DataFrame.max),
            ("Range", lambda t: t.max() - t.min()),
        ],
        [
            MEAN,
            SD,
            ("UCL", lambda t: t.mean() + 3 * t.std()),
            ("LCL", lambda t: t.mean() - 3 * t.std()),
        ],
    ],
    ids=lambda footer: footer[-1][0],
)
def test_figures_under_a_table_are_no_rows_whatever_their_label(footer):
    assert len(read_text(with_footer(*footer))) == 24


def test_figures_without_any_label():
    assert len(read_text(with_footer(MEAN, SD, named=False))) == 24


def test_a_spreadsheets_own_subtotals():
    rows = "A,60,40 A,70,45 A_Total,130,85 B,65,42 B,80,51 B_Total,145,93 Grand_Total,275,178"
    table = read_text("line,temp,y\n" + rows.replace(" ", "\n").replace("_", " "))
    assert table["y"].tolist() == [40, 45, 42, 51]


@pytest.mark.parametrize(
    "rows",
    [
        "1,60,100,51.2,1.5,9 2,80,100,58.4,1.7,8 3,60,300,55.1,1.4,7  4,75,250,60.2,, 5,65,150,,,",
        "1,60,1,2,1,51 1,80,1,2,1,55 1,60,3,2,1,54 1,80,3,2,1,59 ,70,2,2,1,58 ,70,2,2,1,",
        "R1,1,2,8,82,85 R2,1,8,7,65,93 R3,1,4,9,86,80 Total_reflux,3,8,8,90,96",
    ],
    ids=["awaiting results", "centre points", "a sum by chance"],
)
def test_real_last_rows_stay(rows):
    table = read_text("a,b,c,d,e,y\n" + rows.replace(" ", "\n").replace("_", " "))
    assert len(table) == len(rows.split())


def test_no_row_of_a_random_table_is_taken_for_a_summary():
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape, digits = (rng.integers(4, 30), rng.integers(2, 5)), rng.integers(3)
        values = rng.normal(rng.choice([0, 1, 50], shape[1]), rng.choice([1, 5], shape[1]), shape)
        table = pd.DataFrame(values.round(digits)).add_prefix("x")
        assert len(read_text(table.to_csv(index=False))) == len(table)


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


@pytest.mark.parametrize(
    "spell", [lambda d: d.strftime("%d-%b"), lambda d: d.to_julian_date() - 1721058.5]
)
def test_days_without_a_year_and_datenums_order_a_log(spell):
    table = plant().assign(time=spell(pd.date_range("2023-12-01", periods=80)))
    table["y"] = table["feed"].shift().fillna(0)
    model = fit(table[::-1].reset_index(drop=True), lags=1).model
    np.testing.assert_allclose(model.predict(table[::-1])[::-1][1:], table["y"][1:], atol=0.02)
