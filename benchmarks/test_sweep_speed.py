"""The coconut-drying protocol on a stand-in: 159 rows, 1 to 15 units, 1000 restarts each."""

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from peers import libraries, numpy_loop
from workloads import starts_of

UNITS, RESTARTS, EPOCHS = range(1, 16), 1000, 500
SUBSET = mf.split_rows(159, (80, 40, 39), random_state=0)


@pytest.fixture
def table(data_folder):
    """Scaled here, so that the peers get the very same problem."""
    rows = pd.read_csv(data_folder / "tables" / "gas_turbine_2015.csv", nrows=159)
    training = rows[SUBSET == "train"]
    rows = 2 * (rows - training.min()) / (training.max() - training.min()) - 1
    return rows.drop(columns=["co", "nox"]).to_numpy(), rows[["nox"]].to_numpy()


def estimator(**params):
    fixed = {"solver": "lm", "max_iter": EPOCHS, "combine": "best", "scaling": None}
    return mf.NetRegressor(**fixed, random_state=0, **params)


def sweep(x, y, **params):
    grid = {"hidden_layer_sizes": [(units,) for units in UNITS]}
    return mf.NetSweep(estimator(**params), grid).fit(x, y, subset=SUBSET)


@pytest.mark.parametrize(("label", "threads"), [("manyfit", 1), ("two threads", 2)])
def test_manyfit(measure, table, label, threads):
    found = measure("sweep", label, lambda: sweep(*table, n_restarts=RESTARTS, n_jobs=threads))
    assert len(found.runs_) == len(UNITS) * RESTARTS


@pytest.mark.parametrize(("peer", "restarts"), [("numpy", RESTARTS), ("torch", 20)])
def test_peer(measure, table, peer, restarts):
    """torch would take minutes, so its time is that of a sample, scaled up."""
    x, y = table
    train, validation = ((x[name == SUBSET], y[name == SUBSET]) for name in ("train", "validation"))
    starts = {
        (9, units, 1): starts_of(
            estimator(hidden_layer_sizes=units, n_restarts=restarts), x, y, subset=SUBSET
        )
        for units in UNITS
    }

    def runs(sizes):
        if peer == "torch":
            options = {"epochs": EPOCHS, "validation": validation}
            return [libraries.torch_levenberg(sizes, *train, w, **options) for w in starts[sizes]]
        model, held = (numpy_loop.Model(sizes, *rows) for rows in (train, validation))
        return [numpy_loop.levenberg(model, w, EPOCHS, held) for w in starts[sizes]]

    def run():
        return np.concatenate([runs(sizes) for sizes in starts])

    found = measure("sweep", peer, run, lambda _: restarts / RESTARTS, rounds=1)
    expected = sweep(x, y, n_restarts=restarts).runs_["train_mse"].median()
    assert np.median(found[:, 1]) == pytest.approx(expected, rel=0.3)
