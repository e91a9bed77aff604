"""One fitted model of each kind, with column names that try to break out of their text."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import manyfit as mf
from manyfit.backends.activations import ACTIVATIONS
from support import lm, process, random_network

NAMES = ["=1+1", "*/ T (°C) /* ??/", "a\n\"'''; %{ \\"]
_X, _Y = process(outputs=2)
X = pd.DataFrame(_X * [50, 1, 0.01] + [1e5, 0, 0], columns=NAMES)
Y = pd.DataFrame(_Y * [1e-4, 20] + [1e-3, 100], columns=["@cmd|x", "<b>yield</b>"])
X.attrs["units"] = {NAMES[1]: "=K*/"}
NEW = pd.concat([X[:3], X.mean() + 4 * (X[3:6] - X.mean())])  # inside the data, and outside

_MAKERS = {
    "default": lambda: mf.NetRegressor(random_state=0).fit(X, Y.iloc[:, 0]),
    "logistic": lambda: lm(activation="logistic", output_activation="logistic", combine="best").fit(
        X, Y
    ),
    "relu": lambda: lm((4, 3), activation="relu", n_restarts=1).fit(
        X, Y.iloc[:, 1], groups=np.arange(60) // 5
    ),
    "bounded": lambda: lm(target_bounds={0: (None, 1e-3), 1: (90, 110.1)}).fit(X, Y),
    "logs": lambda: mf.NetRegressor(random_state=0).fit(
        X.mul(np.exp(X / X.std() - X.mean() / X.std())).abs(), np.exp(Y.iloc[:, 1] / 9)
    ),
    "bounded cascade": lambda: mf.Cascade("inner", lm(target_bounds=(None, 105))).fit(
        X.assign(inner=Y.iloc[:, 1]), Y.iloc[:, 0]
    ),
    "sweep": lambda: mf.NetSweep(lm(), {"hidden_layer_sizes": [(), (2,)]}).fit(X, Y),
    "cascade": lambda: mf.Cascade("inner", lm(), drivers=NAMES[1:], direct=NAMES[:1]).fit(
        X.assign(inner=Y.iloc[:, 1]), Y.iloc[:, 0]
    ),
    "linear cascade": lambda: mf.Cascade("inner", LinearRegression()).fit(
        X.assign(inner=Y.iloc[:, 1]), Y
    ),
    "network": lambda: random_network(
        (3, *[2] * len(ACTIVATIONS)), list(ACTIVATIONS), output_scale=[2, 3]
    ),
}
KINDS = list(_MAKERS)


@cache
def fitted(kind):
    return _MAKERS[kind]()
