"""A value is set aside only where the rows at like settings contradict it."""

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from support import SAVED, process, rmse, run

CASES = SAVED.parent / "cases"


def default(**params):
    return mf.NetRegressor(random_state=0, **params)


def test_replicates_that_agree_stay_and_one_that_does_not_goes():
    table = pd.read_csv(CASES / "best_corner.csv")
    X, y = table[["a", "b", "c"]], table["y"].copy()
    model = default().fit(X, y)
    assert model.set_aside_.empty
    assert model.predict(X)[2] > 68
    assert mf.optimize(model).settings.tolist() == pytest.approx([1, -1, 1], abs=0.05)
    y[[2, 51]] = 51.0
    with pytest.warns(UserWarning, match="y = 76.87 in row 60"):
        assert default().fit(X, y).discounted_rows_.tolist() == [60]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("where", ["anywhere", "at one end"])
def test_rare_losses_keep_their_mean(where, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((120, 3))
    lost = rng.random(120) < 0.08 if where == "anywhere" else X[:, 0] > 0.94
    y = lost * rng.uniform(5, 15, 120) + (where != "anywhere") * X[:, 1]
    assert default().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("seed", [0, 1, 4, 5])
def test_a_narrow_peak_stays(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((50, 1))
    y = 10 * np.exp(-(((X[:, 0] - X[7]) / 0.02) ** 2)) + X[:, 0] + rng.normal(0, 0.1, 50)
    assert default().fit(X, y).predict(X)[7] > 8


@pytest.mark.parametrize("value", [60, 250])
def test_a_lone_extreme_stays(value):
    X = process(40, 2)[0]
    X[0] = 4
    y = 20 + X[:, 0] + process(40, noise=0.2)[1] / 5
    y[0] = value
    assert default().fit(X, y).predict(X)[0] > 0.7 * value


@pytest.mark.parametrize("slip", [10, 0.1, 1000, "code"])
@pytest.mark.parametrize(("rows", "inputs"), [(10, 1), (24, 2), (100, 8)])
def test_slips_do_no_harm(rows, inputs, slip):
    X, y = process(rows + 500, inputs)
    y, at = 50 + (10 if rows > 10 else 3) * y, np.arange(3, rows, 23)
    wrong = y[:rows].copy()
    wrong[at] = -999 if slip == "code" else wrong[at] * slip
    with pytest.warns(UserWarning, match="Set aside"):
        model = default().fit(X[:rows], wrong)
    assert model.discounted_rows_.tolist() == at.tolist()
    clean = default().fit(X[:rows], y[:rows])
    assert rmse(y[rows:], model.predict(X[rows:])) < 1.5 * rmse(y[rows:], clean.predict(X[rows:]))
    assert default(outliers="keep").fit(X[:rows], wrong).set_aside_.empty
    assert model.replay(model.runs_.index[-1]).discounted_rows_.tolist() == at.tolist()


@pytest.mark.parametrize("words", [[], ["--outliers", "keep"]])
def test_the_search_keeps_away_from_a_runaway(words, scratch):
    shown = run("fit", CASES / "runaway.csv", "--target", "yield,pressure", "--out", "m", *words)
    assert ("pressure = 9.287 in row 21" in " ".join(shown.split())) != bool(words)
    assert ("mend them" in " ".join(shown.split())) != bool(words)
    assert ("--outliers=keep" in shown) != bool(words)
    best = mf.optimize(mf.load("m"), {"yield": "max", "pressure": (0, 4)})
    assert best.window.loc[["temp", "conc"], "high"].min() < 0.83
    assert best.predicted.loc["yield", "prediction"] > 77


@pytest.mark.parametrize("params", [{"solver": "bayes"}, {"solver": "lm", "alpha": 0.05}])
def test_pruning_keeps_the_decay(params, backend):
    ratios = []
    for seed in range(3):
        X, y = process(1040, 4, noise=0.1, seed=seed)
        net = mf.NetRegressor(
            (8,), combine="best", early_stopping=False, backend=backend, random_state=0, **params
        )
        pruning = mf.prune(net.fit(X[:40], y[:40]))
        ratios.append(
            rmse(y[40:], pruning.network.predict(X[40:])) / rmse(y[40:], net.predict(X[40:]))
        )
        assert pruning.steps["n_weights"][pruning.best_step] < 49
    assert np.mean(ratios) < 1.05


@pytest.mark.parametrize(("rows", "seed"), [(30, 8), (15, 12)])
def test_the_top_of_a_power_law_stands(rows, seed):
    rng = np.random.default_rng(seed)
    X = 10 ** rng.uniform(-1, 1, (rows, 3))
    y = (X ** [1, -0.8, 0.5]).prod(axis=1) * (1 + 0.03 * rng.normal(size=rows))
    assert mf.NetRegressor(random_state=0).fit(X, y).set_aside_.empty
