import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import manyfit as mf
from manyfit import plots
from support import lm, process

matplotlib.use("agg")

X = pd.DataFrame(process()[0], columns=["cost $\\bad{ $", "T (°C)", "feed"])
Y = pd.Series(process()[1], name="$_$")
SUBSET = mf.split_rows(60, random_state=0)
MODEL = lm(combine="best").fit(X, Y, subset=SUBSET)


@pytest.fixture(autouse=True)
def _every_figure_renders():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=40)
    pyplot.close("all")


def test_history():
    ax = plots.HistoryDisplay.from_estimator(MODEL).ax_
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), MODEL.history_["validation_mse"])
    assert ax.lines[-1].get_xdata()[0] == MODEL.history_["validation_mse"].idxmin()


@pytest.mark.parametrize("kind", ["parity", "samples"])
def test_predictions(kind):
    ax = plots.PredictionDisplay.from_estimator(MODEL, X, Y, SUBSET, kind=kind).ax_
    drawn = ax.collections[2].get_offsets()[:, 1]
    np.testing.assert_array_equal(drawn, MODEL.predict(X)[SUBSET == "test"])


def test_residuals():
    scatter, histogram = plots.ResidualDisplay.from_estimator(MODEL, X, Y).ax_
    np.testing.assert_array_equal(scatter.collections[0].get_offsets()[:, 1], Y - MODEL.predict(X))
    assert sum(bar.get_height() for bar in histogram.patches) == 60


def test_histograms():
    assert [
        ax.get_xlabel().replace("\\$", "$") for ax in plots.HistogramDisplay.from_data(X).ax_
    ] == list(X.columns)


def test_architectures():
    sweep = mf.NetSweep(lm(), mf.topology_grid([1, 2, 4], [2], mix_widths=True)).fit(X, Y)
    errors = sweep.summary_["held_out_rmse"].to_numpy()
    line, heat = (plots.ArchitectureDisplay.from_estimator(sweep, k).ax_ for k in ("line", "heat"))
    np.testing.assert_allclose(line.lines[1].get_ydata(), errors)
    np.testing.assert_allclose(heat.images[0].get_array(), errors.reshape(3, 3).T)


def test_effects_and_contours():
    display = plots.EffectDisplay.from_estimator(MODEL)
    assert [ax.get_xlabel().replace("\\$", "$") for ax in display.ax_] == list(
        display.effects.ranking.loc["$_$"].index
    )
    _, ax = pyplot.subplots()
    assert plots.ContourDisplay.from_estimator(MODEL, 0, "feed", ax=ax).ax_ is ax
    assert len(ax.collections[-1].get_offsets()) == 42
