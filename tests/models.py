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


LEVELS = ["Co", "CO", "=2+2", '</script><b>"ü"\'*/', None]


@cache
def recipes():
    """A table as a lab keeps it: a mixture, text, gaps, a code for no value, and growing noise."""
    rng = np.random.default_rng(0)
    parts = (100 * rng.dirichlet([5, 4, 3], 120)).round(1)
    parts[:, 2] = 100 - parts[:, :2].sum(axis=1)
    table = pd.DataFrame(parts, columns=["resin", "filler", "solvent"])
    table.insert(1, "catalyst", rng.choice(np.array(LEVELS, object), 120))
    table["line"] = np.where(table["catalyst"] == "Co", "2", rng.choice(["2", "3"], 120))
    table["cure (°C)"], table["coats"] = rng.uniform(110, 170, 120).round(), rng.integers(1, 5, 120)
    heat, lift = (table["cure (°C)"] - 110) / 60, 3 * (table["catalyst"] == "CO")
    table["<b>gloss</b>"] = (
        table["resin"] + 9 * heat**2 + lift + (0.2 + 3 * heat) * rng.normal(size=120)
    )
    table["wear"] = np.maximum(table["filler"] / 9 - table["coats"] + 0.1 * rng.normal(size=120), 0)
    table.loc[[3, 9], "cure (°C)"] = np.nan, -999
    return table


@cache
def analysed():
    targets = ["<b>gloss</b>", "wear"]
    return mf.analyze(recipes(), targets, text="line", missing=-999, independent=True)
