"""`suggest`, and fitting again with what it led to."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import manyfit as mf
from support import CASES, lm, plant, refusal, run

pytestmark = pytest.mark.usefixtures("scratch")


def peak(X):
    return np.exp(-(((X - [0.8, 0.25]) / 0.3) ** 2).sum(axis=1)).rename("y")


def fitted(X):
    return mf.NetRegressor(random_state=0).fit(X, peak(X))


def square(rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((rows, 2)), columns=["a", "b"])


def test_a_few_rounds_find_a_peak_beyond_the_first_rows():
    X = square(8) * [0.6, 1]
    for _ in range(4):
        new = mf.suggest(fitted(X), "max", 3, bounds={"a": (0, 1), "b": (0, 1)})
        assert list(new) == ["a", "b", "y"]
        assert new["y"].isna().all()
        assert pdist(new[["a", "b"]]).min() > 0.1
        X = pd.concat([X, new[["a", "b"]]], ignore_index=True)
    assert peak(X).max() > 0.95


def test_without_a_goal_they_fill_the_gap():
    X = square(150)
    new = mf.suggest(fitted(X[(X < 0.5).any(axis=1)]), n=3)
    assert (new[["a", "b"]] > 0.5).all(axis=None)


def test_candidates_keep_their_labels_and_the_constraints():
    X, pool = square(30), square(200, seed=1).rename(lambda k: f"c{k}").assign(y=1, shelf="x")
    new = mf.suggest(
        fitted(X), "max", 5, candidates=pd.concat([pool, pool]), constraints="a <= 0.7"
    )
    pd.testing.assert_frame_equal(new.drop(columns="y"), pool.loc[new.index].drop(columns="y"))
    assert new.index.is_unique
    assert new["y"].isna().all()
    assert new["a"].between(0.5, 0.7).all()
    assert mf.suggest(fitted(X), "max", 1, candidates=pd.concat([X, pool[:1]])).index == ["c0"]
    with pytest.raises(ValueError, match="No candidate"):
        mf.suggest(fitted(X), "max", candidates=pool, fixed={"a": 0.5})


def test_no_experiment_is_given_twice():
    with pytest.warns(UserWarning, match="Only 4 different"):
        new = mf.suggest(fitted(square(20)), "max", 6, allowed={"a": [0, 1], "b": [0.2, 0.4]})
    assert not new.duplicated().any()


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_the_table_is_filled_in_and_fitted_with_the_first(name):
    first, targets = CASES / "paint.csv", ("--target", "adhesion,gloss,cost")
    run("fit", first, *targets, "--out", "m")
    run(
        "suggest",
        "m",
        "--maximize",
        "adhesion",
        "--constraint",
        "resin <= 2*filler",
        "-n",
        5,
        "--out",
        name,
    )
    new = mf.read_table(name) if name.endswith("csv") else pd.read_excel(name, engine="openpyxl")
    assert (new[["resin", "solvent", "filler"]].sum(axis=1) == 100).all()
    assert (new["resin"] <= 2 * new["filler"]).all()
    assert (new["coats"] % 1 == 0).all()
    new[["adhesion", "gloss", "cost"]] = mf.load("m").predict(new)
    new.to_csv("done.csv", index=False)
    run("fit", first, "done.csv", *targets, "--out", "m", "--force")
    model = mf.load_model("m")
    assert model.training.ids.tolist() == list(range(2, 47))
    assert model.schema.sources == list(new)[:6]
    assert "own data" in refusal("suggest", "m", "--out", "done.csv", "--force")
    assert len(pd.read_csv(io.StringIO(run("suggest", "m")))) == 4


def test_several_files_give_the_model_of_one():
    table = plant(40).assign(
        kind=["A", "B", "A", "B", "A", "B", "A", "B", "1", "2"] * 3 + ["1", "2"] * 5,
        run=range(1, 41),
    )
    table.to_csv("all.csv", index=False)
    table[:30].to_csv("old.csv", index=False)
    later = table[30:].assign(run=range(1, 11)).iloc[:, ::-1].rename(columns=str.upper)
    later.to_csv("new.csv", sep=";", decimal=",", index=False)
    one, two = (
        mf.analyze(data, "y", estimator=lm()) for data in ("all.csv", ["old.csv", "new.csv"])
    )
    assert (two.inputs, two.split) == (one.inputs, one.split)
    np.testing.assert_array_equal(two.model.predict(table), one.model.predict(table))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="air"), "new.csv has no column 'air'"),
        (lambda t: t.assign(speed=t["air"] ** 2), "old.csv has no column 'speed'"),
        (lambda t: t.assign(air=["on", "off"] * 5), "In new.csv: 'air' holds text"),
        (lambda t: t.assign(feed=[f"{k} t/h" for k in range(10)]), "is in t/h"),
    ],
)
def test_files_that_disagree_are_refused(change, message):
    table = plant(40).assign(feed=[f"{k * 7 % 40} kg/h" for k in range(40)])
    table[:30].to_csv("old.csv", index=False)
    change(table[30:]).to_csv("new.csv", index=False)
    assert message in refusal("fit", "old.csv", "new.csv", "--target", "y", "--out", "m")


def test_rows_that_two_files_share_count_once():
    table = plant(40)
    assert len(mf.analyze([table[:30], table], "y", estimator=lm()).model.training.ids) == 40


def test_a_useless_model_says_so():
    analysis = mf.analyze(square(30).assign(y=np.random.default_rng(5).random(30)), "y")
    with pytest.warns(UserWarning, match="Do not use"):
        mf.suggest(analysis, "max")
