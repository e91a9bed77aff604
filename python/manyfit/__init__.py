"""Small neural networks for process data, trained from thousands of starts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from manyfit.formats.exported import export
    from manyfit.formats.saved import load, save
    from manyfit.network import Network
    from manyfit.regressor import NetRegressor
    from manyfit.study.baselines import PCR, TunedSVR, least_squares
    from manyfit.study.cascade import Cascade
    from manyfit.study.comparison import compare
    from manyfit.study.effects import effect_curves, importance, surface
    from manyfit.study.optimum import optimize
    from manyfit.study.pruning import prune
    from manyfit.study.scenarios import hold_out
    from manyfit.study.scoring import scores
    from manyfit.study.screening import extreme_rows, partial_correlations
    from manyfit.study.table_model import TableModel
    from manyfit.study.topology import grow, limit_weights, topology_grid
    from manyfit.sweep import NetSweep
    from manyfit.tables.lags import Lags
    from manyfit.tables.read import read_table
    from manyfit.training.splits import split_rows

__all__ = [
    "PCR",
    "Cascade",
    "Lags",
    "NetRegressor",
    "NetSweep",
    "Network",
    "TableModel",
    "TunedSVR",
    "compare",
    "effect_curves",
    "export",
    "extreme_rows",
    "grow",
    "hold_out",
    "importance",
    "least_squares",
    "limit_weights",
    "load",
    "optimize",
    "partial_correlations",
    "prune",
    "read_table",
    "save",
    "scores",
    "split_rows",
    "surface",
    "topology_grid",
]

# Names load on first use: scikit-learn takes a second to import, and `manyfit --help` needs none.
_HOMES = {
    "Lags": "tables.lags",
    "TableModel": "study.table_model",
    "Cascade": "study.cascade",
    "NetRegressor": "regressor",
    "NetSweep": "sweep",
    "Network": "network",
    "PCR": "study.baselines",
    "TunedSVR": "study.baselines",
    "compare": "study.comparison",
    "effect_curves": "study.effects",
    "export": "formats.exported",
    "extreme_rows": "study.screening",
    "grow": "study.topology",
    "hold_out": "study.scenarios",
    "importance": "study.effects",
    "least_squares": "study.baselines",
    "limit_weights": "study.topology",
    "load": "formats.saved",
    "optimize": "study.optimum",
    "partial_correlations": "study.screening",
    "prune": "study.pruning",
    "read_table": "tables.read",
    "save": "formats.saved",
    "scores": "study.scoring",
    "split_rows": "training.splits",
    "surface": "study.effects",
    "topology_grid": "study.topology",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("manyfit.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'manyfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"manyfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
