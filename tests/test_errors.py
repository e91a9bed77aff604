"""Bad input gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

from support import lm, process, random_network

X, Y = process()


def changed(values, place, value):
    values = np.array(values, dtype=object if isinstance(value, str) else float)
    values[place] = value
    return values


def frame(values):
    return pd.DataFrame(values, columns=["feed", "speed", "heat"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": changed(X, (7, 1), np.nan)}, "NaN in 1 of its cells, first in row 7 of column 1"),
        ({"X": frame(changed(X, (7, 1), np.inf))}, "infinity.*row 7 of column 'speed'"),
        ({"X": frame(changed(X, (7, 2), "Bad"))}, "'heat' of X is not numeric: row 7 holds 'Bad'"),
        ({"X": changed(X, (7, 1), 1e308)}, "beyond 1e150"),
        ({"X": X[:, 0]}, "2D array"),
        ({"y": changed(Y, 3, np.nan)}, "y contains NaN.*row 3"),
        ({"y": np.c_[Y, changed(Y, 3, -np.inf)]}, "y contains infinity"),
        ({"y": np.c_[Y, Y * np.nan]}, "Target 1 is NaN in every training row"),
        ({"y": Y[1:]}, "60 rows and 59"),
        ({"sample_weight": changed(Y**2, 4, -1)}, "sample_weight.*row 4"),
        ({"sample_weight": np.ones(59)}, "sample_weight needs one value for each of 60 rows"),
        ({"groups": np.zeros(60)}, "only one group"),
        ({"subset": ["train"] * 59 + ["val"]}, "row 59 has 'val'"),
        ({"subset": ["test"] * 60}, "No row is left to train on"),
    ],
)
def test_bad_data(arguments, message):
    with pytest.raises(ValueError, match=message):
        lm().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    "params",
    [
        {"solver": "lbfgs"},
        {"activation": "sigmoid"},
        {"activation": ["tanh", "tanh"]},
        {"output_activation": "softmax"},
        {"output_activation": "logistic", "scaling": "standard"},
        {"hidden_layer_sizes": (3, 0)},
        {"hidden_layer_sizes": "wide"},
        {"n_restarts": 2.5},
        {"n_restarts": 10**12},
        {"combine": "median"},
        {"early_stopping": "yes"},
        {"validation_fraction": 1},
        {"max_iter": -1},
        {"tol": np.nan},
        {"alpha": -1},
        {"damping": 0},
        {"momentum": 1},
        {"batch_size": 0},
        {"scaling": (1, -1)},
        {"init": "zeros"},
        {"init": random_network((3, 5, 1), ["tanh", "identity"])},
        {"init": random_network((2, 3, 1), ["tanh", "identity"]), "n_restarts": 1},
        {"backend": "gpu"},
        {"n_jobs": 0},
        {"random_state": "seed"},
        {"ordered": "no"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        lm().set_params(**params).fit(X, Y)


def test_predict_checks_its_input():
    model = lm().fit(X, Y)
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        model.predict(X[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X * np.nan)
