import pickle

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import manyfit as mf
from support import lm, process

matplotlib.use("agg")

GRID = {"hidden_layer_sizes": [(2,), (4,)]}
NAMES = ["feed", "speed", "heat"]


@parametrize_with_checks(
    [
        mf.NetRegressor(),
        mf.NetRegressor((4,), n_restarts=2),
        mf.NetRegressor(solver="lm", n_restarts=3),
        mf.NetRegressor(solver="lm", n_restarts=3, combine="best", backend="numba"),
        mf.NetRegressor(solver="sgd", n_restarts=2),
        mf.NetRegressor(solver="adam", n_restarts=2, max_iter=200),
        mf.NetSweep(lm(), GRID),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [lm(), mf.NetSweep(lm(), GRID)], ids=["net", "sweep"])
class TestInScikitLearn:
    def test_pipelines_and_cross_validation(self, estimator):
        X, y = process(120)
        logged = TransformedTargetRegressor(estimator, func=np.log, inverse_func=np.exp)
        scores = cross_val_score(make_pipeline(StandardScaler(), logged), X, np.exp(y), cv=3)
        assert scores.min() > 0.8

    def test_groups_are_routed_by_default(self, estimator):
        X, y = process()
        groups, cv = np.arange(60) // 5, GroupKFold(2)
        with sklearn.config_context(enable_metadata_routing=True):
            found = cross_validate(
                estimator, X, y, cv=cv, params={"groups": groups}, return_estimator=True
            )
        train, _ = next(cv.split(X, y, groups))
        expected = sklearn.clone(estimator).fit(X[train], y[train], groups=groups[train])
        np.testing.assert_array_equal(found["estimator"][0].predict(X), expected.predict(X))

    @pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
    def test_frames(self, estimator, library):
        X, y = process(outputs=2)
        y[::5, 0] = np.nan
        expected = sklearn.clone(estimator).fit(X, y)
        table = library.DataFrame(dict(zip([*NAMES, "a", "b"], np.c_[X, y].T, strict=True)))
        model = sklearn.clone(estimator).fit(table[NAMES], table[["a", "b"]])
        assert model.feature_names_in_.tolist() == NAMES
        np.testing.assert_array_equal(model.predict(table[NAMES]), expected.predict(X))
        assert model.score(table[NAMES], table[["a", "b"]]) > 0.7
        with pytest.raises(ValueError, match="same order"):
            model.predict(table[NAMES[::-1]])

    def test_inspection(self, estimator):
        X = pd.DataFrame(process()[0], columns=NAMES)
        y = 3 * X["heat"] + X["feed"]
        model = sklearn.clone(estimator).fit(X, y)
        importance = permutation_importance(model, X, y, random_state=0).importances_mean
        assert importance.argsort().tolist() == [1, 0, 2]
        (curve,) = PartialDependenceDisplay.from_estimator(model, X, ["heat"]).pd_results
        slope = np.polyfit(curve["grid_values"][0], curve["average"][0], 1)[0]
        assert slope == pytest.approx(3, abs=0.05)
        matplotlib.pyplot.close("all")


def test_grid_search_in_worker_processes():
    X, y = process()
    serial, parallel = (GridSearchCV(lm(), GRID, n_jobs=n).fit(X, y).cv_results_ for n in (1, 2))
    np.testing.assert_array_equal(serial["mean_test_score"], parallel["mean_test_score"])


def test_a_pickled_model_predicts_on_another_backend(backend):
    X, y = process()
    model = lm(combine="best", backend="numba").fit(X, y)
    copy = pickle.loads(pickle.dumps(model)).set_params(backend=backend)
    np.testing.assert_allclose(copy.predict(X), model.predict(X), atol=1e-13)
    pd.testing.assert_frame_equal(copy.history_, model.history_, check_exact=True)
