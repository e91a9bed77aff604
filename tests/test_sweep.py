import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_predict

import manyfit as mf
from manyfit.arrays import HELD_OUT, TRAIN
from support import COATING, lm, process, rmse

GRID = {"hidden_layer_sizes": [(), (2,), (4,)]}


@pytest.mark.parametrize("combine", ["best", "average"])
def test_a_candidate_is_the_estimator_fitted_alone(backend, combine):
    X, y = process()
    subset = mf.split_rows(60, random_state=0)
    estimator = lm(combine=combine, backend=backend)
    sweep = mf.NetSweep(estimator, GRID).fit(X, y, subset=subset)
    for c, hidden in enumerate(GRID["hidden_layer_sizes"]):
        alone = clone(estimator).set_params(hidden_layer_sizes=hidden).fit(X, y, subset=subset)
        runs = sweep.runs_[sweep.runs_["candidate"] == c].reset_index(drop=True)
        pd.testing.assert_frame_equal(runs[alone.runs_.columns], alone.runs_, check_exact=True)
        for name in ("train", "validation", "test"):
            error = rmse(y[subset == name], alone.predict(X[subset == name])) ** 2
            assert sweep.summary_.loc[c, f"{name}_mse"] == pytest.approx(error)
        if c == sweep.best_index_:
            np.testing.assert_array_equal(sweep.predict(X), alone.predict(X))
    assert sweep.best_index_ == sweep.summary_["validation_mse"].idxmin()
    assert sweep.summary_.loc[sweep.best_index_, "rank"] == 1


@pytest.mark.parametrize("cv", [KFold(3), GroupKFold(4)])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_folds_match_scikit_learns_and_the_winner_is_refitted(cv):
    X, y = process()
    groups = np.arange(60) // 5
    sweep = mf.NetSweep(lm(), GRID, cv=cv).fit(X, y, groups=groups)
    best = lm(**{"hidden": sweep.best_params_["hidden_layer_sizes"]})
    predicted = cross_val_predict(best, X, y, cv=cv, groups=groups, params={"groups": groups})
    assert sweep.summary_["held_out_mse"].min() == pytest.approx(rmse(y, predicted) ** 2)
    assert sweep.best_estimator_.networks_ == best.fit(X, y, groups=groups).networks_
    assert len(sweep.runs_) == 3 * 4 * cv.n_splits


def test_rows_that_a_splitter_leaves_out_are_not_used():
    X, y = process()
    cv = list(TimeSeriesSplit(3).split(X))[:1]
    expected = mf.NetSweep(lm(), GRID, cv=cv).fit(X, y).summary_
    y[30:] = 1e3
    pd.testing.assert_frame_equal(mf.NetSweep(lm(), GRID, cv=cv).fit(X, y).summary_, expected)


@pytest.mark.parametrize("ordered", [False, True])
def test_default_folds_respect_groups_and_order(ordered):
    groups = np.arange(60) // 6
    sweep = mf.NetSweep(lm(ordered=ordered), GRID).fit(*process(), groups=groups)
    roles = np.array([fold.role[fold.place] for fold in sweep._sweep.folds])
    assert ((roles == HELD_OUT).sum(axis=0) == 1).all()
    for role in roles:
        assert not set(groups[role == TRAIN]) & set(groups[role == HELD_OUT])
        assert not ordered or np.ptp(np.flatnonzero(role == HELD_OUT)) == 11


@pytest.mark.parametrize("fractions", [(0.6, 0.2, 0.2), (0.8, 0.2)])
def test_test_rows_change_no_choice(fractions):
    X, y = process()
    subset = mf.split_rows(60, fractions, random_state=0)
    before = mf.NetSweep(lm(), GRID).fit(X, y, subset=subset)
    X[subset == "test"], y[subset == "test"] = 50, 50
    after = mf.NetSweep(lm(), GRID).fit(X, y, subset=subset)
    assert after.summary_["error"].tolist() == before.summary_["error"].tolist()
    assert after.best_estimator_.networks_ == before.best_estimator_.networks_


def test_a_thousand_restarts_find_nothing_in_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 5)), rng.normal(size=100)
    sweep = mf.NetSweep(lm(n_restarts=1000, combine="best"), {"hidden_layer_sizes": [2, 5]})
    assert 1 - sweep.fit(X, y).summary_["held_out_mse"].min() / y.var() < 0.05


def test_select():
    X, y = process()
    subset = mf.split_rows(60, random_state=0)
    by_bic = mf.NetSweep(lm(), GRID, select="bic").fit(X, y, subset=subset)
    summary = by_bic.summary_
    expected = 42 * np.log(summary["train_mse"]) + summary["n_weights"] * np.log(42)
    np.testing.assert_allclose(summary["bic"], expected)
    assert by_bic.best_index_ == expected.idxmin()

    def smallest(table):
        assert not table.columns.str.contains("test").any()
        return table["n_weights"].idxmin()

    chosen = mf.NetSweep(lm(), GRID, select=smallest).fit(X, y, subset=subset)
    assert chosen.best_estimator_.networks_ == lm(()).fit(X, y, subset=subset).networks_


def test_any_run_replays():
    sweep = mf.NetSweep(lm(), GRID, cv=2).fit(*process())
    for row in (0, 7, 8, 23):
        again = sweep.replay(row)
        assert again.runs_.loc[0, "held_out_mse"] == sweep.runs_.loc[row, "held_out_mse"]
        assert again.hidden_layer_sizes == sweep.runs_.loc[row, "hidden_layer_sizes"]


def test_a_run_of_a_blend_replays():
    sweep = mf.NetSweep(mf.NetRegressor(max_iter=10), {"hidden_layer_sizes": ["auto", 2]}, cv=2)
    runs = sweep.fit(*process()).runs_
    row = runs.index[runs["in_model"]][-1]
    assert sweep.replay(row).runs_.loc[0, "train_mse"] == runs.loc[row, "train_mse"]


def test_a_diverged_candidate_ranks_last():
    sweep = mf.NetSweep(lm(solver="sgd"), {"learning_rate_init": [1e3, 0.01]})
    with pytest.warns(ConvergenceWarning, match="20 of 40 runs diverged"):
        sweep.fit(*process())
    assert sweep.summary_["rank"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="diverged in every run"):
        sweep.set_params(param_grid={"learning_rate_init": [1e3]}).fit(*process())


def test_a_grid_over_depth_width_and_activation():
    table = pd.read_csv(COATING, index_col="run")
    grid = {
        "hidden_layer_sizes": [(w,) * depth for depth in (1, 10) for w in (1, 10)],
        "activation": ["logistic", "tanh", "relu"],
    }
    sweep = mf.NetSweep(lm(solver="sgd", early_stopping=False), grid)
    subset = mf.split_rows(29, (21, 8, 0), random_state=0)
    sweep.fit(table.iloc[:, :-1], table["coating_pct"], subset=subset)
    assert sweep.runs_.groupby(list(grid)).size().tolist() == [4] * 12
    assert sweep.summary_["error"].notna().all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"param_grid": {"hidden": [1]}}, "param_grid.*'hidden'"),
        ({"param_grid": {"ordered": [True]}}, "share ordered"),
        ({"param_grid": {"alpha": [0, -1]}}, "alpha"),
        ({"param_grid": {"alpha": range(1000), "max_iter": range(1000)}}, "1,000,000 candidates"),
        ({"estimator": lm(n_restarts=10**7)}, "150,000,000 trainings"),
        ({"estimator": "net"}, "must be a NetRegressor"),
        ({"select": "aic"}, "select"),
        ({"select": lambda summary: 99}, "index of summary_"),
        ({"cv": 1}, "cv"),
    ],
)
def test_bad_requests(params, message):
    with pytest.raises(ValueError, match=message):
        mf.NetSweep(lm(), GRID).set_params(**params).fit(*process())
