"""Times in a file: their spellings, their order, and joining by them."""

import json

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from reading import CASES, fit, predicted, read, read_text
from support import plant, refusal, run

pytestmark = pytest.mark.usefixtures("scratch")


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


def test_clock_times_that_run_backwards_are_put_in_order():
    times = pd.date_range("2024-01-01 20:00", periods=80, freq="5min").strftime("%H:%M:%S")
    plant().assign(time=times)[::-1].to_csv("t.csv", index=False)
    assert fit("t.csv", lags=1).scores.equals(fit(plant(), lags=1).scores)


@pytest.mark.parametrize(
    "spell", [lambda d: d.strftime("%d-%b"), lambda d: d.to_julian_date() - 1721058.5]
)
def test_days_without_a_year_and_datenums_order_a_log(spell):
    table = plant().assign(time=spell(pd.date_range("2023-12-01", periods=80)))
    table["y"] = table["feed"].shift().fillna(0)
    model = fit(table[::-1].reset_index(drop=True), lags=1).model
    np.testing.assert_allclose(model.predict(table[::-1])[::-1][1:], table["y"][1:], atol=0.02)
