"""Plots in scikit-learn's Display style. A display holds its arrays; `plot(ax)` draws them."""

from manyfit.plots.data import HistogramDisplay
from manyfit.plots.effects import ContourDisplay, EffectDisplay
from manyfit.plots.errors import PredictionDisplay, ResidualDisplay
from manyfit.plots.specifications import SpecificationDisplay
from manyfit.plots.steps import StepDisplay
from manyfit.plots.training import ArchitectureDisplay, HistoryDisplay

__all__ = [
    "ArchitectureDisplay",
    "ContourDisplay",
    "EffectDisplay",
    "HistogramDisplay",
    "HistoryDisplay",
    "PredictionDisplay",
    "ResidualDisplay",
    "SpecificationDisplay",
    "StepDisplay",
]
