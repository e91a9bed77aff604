"""NetNarx, and the commands on dynamic models."""

import io
import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.base import clone

import manyfit as mf
from support import CASES, lm, refusal, rmse, run

pytestmark = pytest.mark.usefixtures("scratch")
NOISE = 0.02


def heater(rows, seed=0):
    """The valve saturates, and acts two rows late. At rest, y = tanh(valve) - feed / 2."""
    rng = np.random.default_rng(seed)
    U = pd.DataFrame(
        np.repeat(rng.uniform(-2, 2, (rows // 8 + 1, 2)), 8, 0)[:rows], columns=["valve", "feed"]
    )
    y = lfilter([0, 0, 0.2], [1, -0.8], np.tanh(U["valve"])) - lfilter([0.1], [1, -0.8], U["feed"])
    return U, pd.Series(y + NOISE * rng.normal(size=rows), name="y")


@cache
def fitted(delay=1):
    return mf.NetNarx(delay=delay, random_state=0).fit(*heater(500))


def test_a_free_simulation_reaches_the_noise_where_a_line_cannot():
    (U, y), line = heater(400, 1), mf.NetNarx(hidden_units=0).fit(*heater(500))
    assert (
        rmse(y[40:], fitted().predict(U)[40:])
        < 1.5 * NOISE
        < rmse(y[40:], line.predict(U)[40:]) / 2
    )
    assert NOISE < fitted().oof_simulation_rmse_ < 2.5 * NOISE


@pytest.mark.parametrize("delay", [1, 4])
def test_no_prediction_uses_a_later_row_or_another_record(delay):
    (U, y), record = heater(120, 1), np.arange(120) % 3
    before, own = fitted(delay).predict(U, y, record), np.flatnonzero(record == 1)
    np.testing.assert_array_equal(before[own], fitted(delay).predict(U.iloc[own], y[own]))
    U.loc[own[21:]], y[own[21 - delay :]] = 1.5, 3
    after = fitted(delay).predict(U, y, record)
    assert np.flatnonzero(after != before).tolist() == own[21:].tolist()


def upset(rows, seed):
    U, y = heater(rows, seed)
    return U, y + lfilter([0.03], [1, -0.98], np.random.default_rng(seed).normal(size=rows))


def test_intervals_widen_with_the_age_of_the_last_value_and_hold():
    model, (U, y), row = (
        mf.NetNarx(random_state=0).fit(*upset(600, 0)),
        upset(2000, 1),
        np.arange(2000),
    )
    widths, errors = [], []
    for known in (row >= 0, row % 20 == 0, row < 20):
        low, high = model.predict_interval(U, y.where(known))
        assert 0.8 < y.between(low, high).mean() < 0.995
        widths.append(high - low)
        errors.append(rmse(y[20:], model.predict(U, y.where(known))[20:]))
    assert errors[0] < 0.6 * errors[1] < 0.5 * errors[2]
    assert widths[2][21] < 0.6 * widths[2][40]
    assert widths[1][101::20].mean() < 0.7 * widths[1][119::20].mean()


def test_a_lab_value_in_every_tenth_row_trains_it():
    (U, y), (U_new, y_new) = heater(1500), heater(300, 1)
    model = mf.NetNarx(random_state=0).fit(U, y.where(y.index % 10 == 0))
    assert rmse(y_new[40:], model.predict(U_new)[40:]) < 3 * NOISE


def test_a_series_with_no_inputs():
    y = [0.3]
    for _ in range(399):
        y.append(3.8 * y[-1] * (1 - y[-1]))
    model = mf.NetNarx(random_state=0).fit(None, y[:300])
    assert rmse(y[310:], model.predict(None, y[300:])[10:]) < 0.005


def test_batches_begin_as_they_always_do():
    heat, time = np.repeat(np.linspace(1, 2, 9), 30), np.tile(np.arange(30), 9)
    water = 100 * np.exp(-0.05 * heat * time)
    model = mf.NetNarx(random_state=0).fit(heat, water, groups=heat)
    np.testing.assert_allclose(
        model.predict(np.full(30, 1.55)), 100 * np.exp(-0.0775 * time[:30]), atol=2
    )


def test_steps_and_the_steady_state_are_the_true_ones():
    found = mf.step_response(fitted(), {"valve": 1, "feed": -1}, base={"valve": 0, "feed": 0.5})
    np.testing.assert_allclose(found.gains["gain"], [np.tanh(1), -0.5], atol=0.03)
    assert found.gains[["dead_time", "rise_time"]].to_numpy().tolist() == [[2, 6], [0, 4]]
    assert found.responses["y", "feed"][0] == pytest.approx(0.1, abs=0.01)
    best = mf.optimize(fitted(), {"y": 0.3}, fixed={"feed": 0.4})
    assert best.settings["valve"] == pytest.approx(np.arctanh(0.5), abs=0.05)
    held = pd.DataFrame([best.settings] * 5)
    np.testing.assert_allclose(fitted().predict(held), best.predicted["prediction"]["y"], atol=1e-6)
    np.testing.assert_allclose(
        fitted().model_.input_gradient(held[:1])[0, 0], [0.75, -0.5], atol=0.08
    )


def test_threads_and_a_checkpoint_change_no_bit(trained):
    model = mf.NetNarx(2, 2, 3, n_restarts=2, n_jobs=1, random_state=0)
    expected = clone(model).fit(*heater(150)).model_.function.weights
    whole, trained["runs"], trained["limit"] = trained["runs"], 0, 5
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint="c").fit(*heater(150))
    trained["runs"], trained["limit"] = 0, np.inf
    found = model.set_params(n_jobs=3).fit(*heater(150)).model_.function.weights
    np.testing.assert_array_equal(found, expected)
    assert trained["runs"] < whole


def test_saving_and_pickling():
    U, y = heater(50, 1)
    mf.save(fitted(4), "m.json")
    for model in (mf.load("m.json"), pickle.loads(pickle.dumps(fitted(4)))):
        pd.testing.assert_frame_equal(model.predict_table(U, y), fitted(4).predict_table(U, y))
        pd.testing.assert_frame_equal(model.members_, fitted(4).members_)


def test_check_finds_a_change_in_the_gain():
    U, y = heater(200, 1)
    assert mf.check(fitted(4), U, y).holds
    assert not mf.check(fitted(4), U, 1.3 * y).holds


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda U, y: mf.NetNarx().fit(U[:9], y[:9]), "needs 12 values"),
        (lambda U, y: mf.NetNarx().fit(U[:9], y), "a row for each"),
        (lambda U, y: mf.NetNarx(delay=0).fit(U, y), "delay must be"),
        (lambda U, y: fitted().predict(U, y[:9]), "one row for each"),
        (lambda U, y: fitted().predict(None, y), "Give the inputs"),
        (lambda U, y: mf.export(fitted(), "m.onnx"), "keeps a state"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*heater(40))


def test_a_stopped_analyser_is_simulated():
    words = "--target", "y", "--lags", 4, "--delay", 3, "--out", "m", "--json"
    facts = json.loads(run("fit", CASES / "analyser_train.csv", *words))["targets"][0]
    assert facts["rmse"]["this model"] < 0.04 < 1 < facts["rmse"]["the last known value"]
    assert facts["simulated"]["this model"] < 0.04
    found = pd.read_csv(io.StringIO(run("predict", "m", CASES / "analyser_stopped.csv")))[13:]
    assert found["true_y"].between(found["y low"], found["y high"]).mean() > 0.85
    assert (found["y high"] - found["y low"]).max() < 0.2
    assert found["y age"].tolist() == list(range(4, 21))
    assert "Steady-state gain" in Path("m/report.html").read_text(encoding="utf-8")


def test_a_table_of_the_target_alone():
    run(
        "fit",
        CASES / "target_only_series.csv",
        "--target",
        "level",
        "--lags",
        4,
        "--delay",
        1,
        "--out",
        "m",
    )
    table, model = mf.read_table(CASES / "target_only_series.csv"), mf.load("m")
    assert model.verdicts_["level"].startswith("Useful")
    np.testing.assert_array_equal(model.predict(table[::-1]), model.predict(table)[::-1])
    assert "no inputs" in refusal("optimize", "m", "--maximize", "level")


def test_a_model_of_plain_lags_says_when_it_holds_a_stale_value():
    U, y = heater(60)
    model = mf.TableModel(lm(), lags=mf.Lags(1, targets=["y"], delay=2)).fit(U.assign(y=y), y)
    stopped = U.assign(y=y[:50])
    assert model.predict_table(stopped)["note"][[51, 52, 59]].str.contains("stale by").tolist() == [
        False,
        True,
        True,
    ]
    with pytest.warns(UserWarning, match="for up to 8 rows"):
        model.predict(stopped)


def test_short_batches_are_scored_as_they_are_predicted():
    def batches(seed):
        rng = np.random.default_rng(seed)
        u = rng.normal(size=(60, 12))
        y = (
            5 * 0.7 ** np.arange(12)
            + lfilter([0, 0.6], [1, -0.7], u)
            + 0.04 * rng.normal(size=u.shape)
        )
        return u.ravel(), y.ravel(), np.arange(720) // 12

    model, (u, y, batch) = mf.NetNarx(random_state=0).fit(*batches(0)), batches(1)
    assert rmse(y, model.predict(u, groups=batch)) < 1.3 * model.oof_simulation_rmse_ < 0.1
    low, high = model.predict_interval(u, y, groups=batch)
    assert ((low < y) & (y < high))[1::12].mean() > 0.8


def test_a_controller_in_the_data_is_suspected():
    rng, y, valve = np.random.default_rng(0), np.zeros(400), np.zeros(400)
    for t in range(1, 400):
        y[t] = 0.9 * y[t - 1] + 0.2 * valve[t - 1] + 0.1 * rng.normal()
        valve[t] = valve[t - 1] - 0.8 * y[t] + 0.7 * y[t - 1]
    model = mf.NetNarx(hidden_units=0).fit(valve, y)
    assert "learnt the controller" in mf.optimize(model).warnings[0]
    assert not mf.step_response(fitted()).warnings


def test_a_tank_has_no_steady_state_and_a_slow_lag_has():
    u = np.repeat(np.random.default_rng(0).normal(size=100), 20)
    noise = np.random.default_rng(1).normal(0, 0.01, 2000)
    tank, slow = (
        mf.NetNarx(1, 1, 0).fit(u, lfilter([0, 0.05], [1, -a], u) + noise) for a in (1, 0.995)
    )
    assert mf.step_response(slow).gains["gain"].item() == pytest.approx(10, rel=0.02)
    with pytest.raises(ValueError, match="no steady state"):
        mf.optimize(tank)


def test_failed_readings_are_set_aside():
    U, y = heater(300)
    faulty = y.mask(y.index.isin([40, 41, 200]), -999)
    with pytest.warns(UserWarning, match="y = -999 in row 40"):
        model = mf.NetNarx(hidden_units=0).fit(U, faulty)
    gaps = faulty.where(faulty > -999)
    np.testing.assert_array_equal(
        model.predict(U, faulty), mf.NetNarx(hidden_units=0).fit(U, gaps).predict(U, gaps)
    )
    assert model.outside_data(U.mask(U.index.to_series() >= 280, axis=0))[[289, 290]].tolist() == [
        False,
        True,
    ]


def test_another_spacing_is_refused():
    U, y = heater(200)
    table = U.assign(y=y, time=pd.date_range("2026-01-01", periods=200, freq="min"))
    model = mf.analyze(table, "y", estimator=mf.NetNarx(hidden_units=0)).model
    with pytest.raises(ValueError, match="300 s apart"):
        model.predict(table[::5])


@pytest.mark.parametrize("seed", range(4))
def test_thirty_lab_values_give_a_sane_model(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.normal(size=(50, 2)), 30, axis=0)
    y = lfilter([0, 0.1], [1, -0.9], u @ [2, 1]) + 0.1 * rng.normal(size=1500)
    model = mf.NetNarx(delay=5, random_state=0).fit(u, np.where(np.arange(1500) % 50, np.nan, y))
    np.testing.assert_allclose(mf.step_response(model).gains["gain"], [2, 1], atol=0.2)
    assert model.oof_rmse_ < 0.4


def test_members_that_would_run_away_on_new_inputs_are_left_out():
    rng = np.random.default_rng([0, 400])
    u, y = np.repeat(rng.uniform(-1, 1, (201, 3)), 12, axis=0)[:2400], np.zeros(2400)
    upset = lfilter([0.004], [1, -0.98], rng.normal(size=2400))
    for t, (feed, heat, _) in enumerate(u[:-1]):
        y[t + 1] = y[t] + 0.15 * ((1 + feed / 2) * (1 - y[t]) - np.exp(heat) * y[t])
    y += upset + 0.005 * rng.normal(size=2400)
    assert rmse(y, mf.NetNarx(random_state=0).fit(u[:400], y[:400]).predict(u)) < 0.05
