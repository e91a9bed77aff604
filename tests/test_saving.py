import contextlib
import json
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import manyfit as mf
from models import KINDS, NEW, X, Y, fitted
from support import lm


def through_a_file(model, folder):
    mf.save(model, folder / "model.json")
    return mf.load(folder / "model.json")


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_the_same_model(tmp_path, kind):
    model = fitted(kind)
    loaded = through_a_file(model, tmp_path)
    methods = {"network": ["predict"], "linear cascade": ["predict", "outside_data"]}
    for method in methods.get(kind, ["predict", "predict_interval", "outside_data"]):
        np.testing.assert_array_equal(getattr(loaded, method)(NEW), getattr(model, method)(NEW))
    for name in ("runs_", "summary_", "history_"):
        if hasattr(model, name):
            pd.testing.assert_frame_equal(
                getattr(loaded, name), getattr(model, name), check_exact=True
            )
    for name in ("seed_", "units_", "resolved_params_", "oof_prediction_", "discounted_rows_"):
        np.testing.assert_equal(getattr(loaded, name, None), getattr(model, name, None))
    assert repr(loaded) == repr(model)
    text = (tmp_path / "model.json").read_text()
    through_a_file(loaded, tmp_path)
    assert (tmp_path / "model.json").read_text() == text


@pytest.mark.parametrize("baseline", [mf.PCR, mf.TunedSVR])
def test_a_baseline_is_saved_with_its_column_names(tmp_path, baseline):
    table, y = pd.DataFrame(np.asarray(X)).add_prefix("x"), np.reshape(Y, (len(X), -1))[:, 0]
    model = baseline().fit(table, y)
    loaded = through_a_file(model, tmp_path)
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(table.iloc[:, ::-1])


def test_settings_that_are_code_leave_their_name(tmp_path):
    sweep = mf.NetSweep(lm(), {"alpha": np.array([0, 0.1])}, cv=KFold(2), select=lambda table: 0)
    loaded = through_a_file(sweep.fit(X, Y), tmp_path)
    assert loaded.cv == "<KFold, which was not saved>"
    np.testing.assert_array_equal(loaded.predict(X), sweep.predict(X))
    with pytest.raises(ValueError, match="which a loaded"):
        loaded.replay(0)


def test_a_generator_as_random_state(tmp_path):
    model = lm(random_state=np.random.default_rng(0)).fit(X, Y)
    assert through_a_file(model, tmp_path).seed_ == model.seed_


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    mf.save(fitted("network"), tmp_path / "m.json")

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        mf.save(fitted("default"), tmp_path / "m.json")
    with pytest.raises(NotFittedError):
        mf.save(lm(), tmp_path / "m.json")
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]
    assert mf.load(tmp_path / "m.json") == fitted("network")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: "\x80\x04pickle", "not a manyfit model"),
        (lambda text: "[" * 100_000, "not a manyfit model"),
        (lambda text: '{"weights": []}', "JSON, but not a manyfit model"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "version 4.*upgrade"),
        (lambda text: text.replace('"logistic"', '"os.system"'), "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, damage, message):
    mf.save(fitted("logistic"), path := tmp_path / "m.json")
    path.write_text(damage(path.read_text()), encoding="latin-1")
    with pytest.raises(ValueError, match=message):
        mf.load(path)


JUNK = st.sampled_from([None, -1, 0, 10**400, 1e308, "", "x", [], [[]], [None], {}, {"a": 1}, True])


@settings(max_examples=400)
@given(kind=st.sampled_from(["logistic", "sweep", "cascade"]), junk=JUNK, data=st.data())
@pytest.mark.filterwarnings("ignore")
def test_any_damage_gives_a_model_or_our_error(tmp_path_factory, kind, junk, data):
    path = tmp_path_factory.getbasetemp() / f"{kind}.json"
    if not path.exists():
        mf.save(fitted(kind), path)
    holder = document = json.loads(path.read_text())
    key = data.draw(st.sampled_from(["model", "estimator"]))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 5)):
        holder = holder[key]
        key = data.draw(
            st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder)))
        )
    holder[key] = junk
    (damaged := path.with_suffix(".damaged")).write_text(json.dumps(document))
    with contextlib.suppress(ValueError):
        assert len(mf.load(damaged).predict(NEW)) == len(NEW)
