"""Work that shares rows among the core's own threads. `make sanitize` runs it under
ThreadSanitizer."""

import numpy as np
import pytest

import manyfit as mf
from manyfit.engine.runs import Runs
from support import process


@pytest.fixture
def team(monkeypatch):
    """Sets how many threads each training has, however small it is."""
    train = Runs.train

    def of(threads):
        def shared(job, runs, backend, _, cancel):
            return train(job, runs, backend, threads, cancel)

        monkeypatch.setattr(Runs, "train", shared)

    return of


@pytest.mark.parametrize("precision", ["auto", "double"])
@pytest.mark.parametrize("solver", ["lm", "bayes", "adam", "narx"])
def test_a_team_gives_the_bits_of_one_thread(team, native, solver, precision):
    (X, y), found = process(7000, 2, 2), []
    params = {"n_restarts": 1, "precision": precision, "backend": native, "random_state": 0}
    for threads in (1, 4):
        team(threads)
        if solver == "narx":
            model = mf.NetNarx(1, 0, 0, **params)
        else:
            model = mf.NetRegressor((4,), solver=solver, max_iter=7, batch_size=7000, **params)
        found.append(model.fit(X, y).predict(X[:50]))
    np.testing.assert_array_equal(*found)
