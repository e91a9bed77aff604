"""Totals and means in a file are no rows of data, and real rows are never taken for them."""

import numpy as np
import pandas as pd
import pytest

from reading import CASES, fit, predicted, read_text
from support import plant

pytestmark = pytest.mark.usefixtures("scratch")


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


@pytest.mark.parametrize(
    ("above", "below"),
    [("Total,12,80\n", ""), ("", "Total,12,21.7\n"), ("", "RSD %,72,40.8\nn,4,4\n")],
)
def test_other_summaries(above, below):
    assert len(read_text(f"kind,a,b\n{above}x,1,10\ny,2,30\nx,6,20\ny,3,20\n{below}")) == 4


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
