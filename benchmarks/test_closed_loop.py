"""An epoch on a simulation, beside a plain loop in Numba and BLAS."""

from dataclasses import replace

import numpy as np
import pytest

from dynamics import stiff_spring
from manyfit import backends
from manyfit.data.records import Records
from manyfit.engine.lagged import Lagged
from manyfit.engine.loops import LoopJob
from manyfit.engine.scaling import Columns
from manyfit.engine.settings import BAYES
from peers import closed_loop

EPOCHS = 15
SHAPES = {"N1": (1000, 3, 4), "N2": (1000, 4, 8), "N3": (20_000, 4, 8)}  # rows, lags, units


def batch_of(name):
    """NetNarx never trains one job alone, so this times the kernel's own entry."""
    rows, lags, hidden = SHAPES[name]
    rng, ones = np.random.default_rng(0), np.ones(rows)
    u, y, noise = stiff_spring(rng, rows)
    y = (y + noise * rng.normal(size=rows))[:, None]
    scales = (Columns.fit(each.T, ones, "standard") for each in (u, y))
    lagged = Lagged(Records.of(u, y, u[0], None), np.arange(rows), *scales, lags, lags)
    starts = rng.normal(0, 0.05, (4, (2 * lags + 2) * (hidden + 1) + hidden))
    settings = replace(BAYES, solver="lm", max_iter=EPOCHS, tol=0, gradient_tol=0)
    return LoopJob.of(lagged, hidden, 0, 1, starts, None, settings).batch(range(4))


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("trainer", ["manyfit", "numba and blas"])
def test_closed_loop(measure, name, trainer):
    batch = batch_of(name)

    def ours():
        return backends.load().train(batch).errors[:, 0, 0]

    def peer():
        return [closed_loop.levenberg(batch, w, EPOCHS) for w in batch.starts]

    errors = measure(f"closed loop {name}", trainer, ours if trainer == "manyfit" else peer)
    assert np.median(errors) == pytest.approx(np.median(peer()), rel=0.5)
