"""Small neural networks for process data, trained from thousands of starts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use: scikit-learn takes a second to import, and a `Model` needs none of it.
_NAMES = {
    "analysis.analyze": ["analyze"],
    "analysis.result": ["Analysis"],
    "data.schema": ["Schema"],
    "data.splits": ["split_rows"],
    "estimators.baselines": ["PCR", "TunedSVR"],
    "estimators.cascade": ["Cascade"],
    "estimators.lags": ["Lags"],
    "estimators.regressor": ["NetRegressor"],
    "estimators.rivals": ["compare"],
    "estimators.saved": ["load", "save"],
    "estimators.sweep": ["NetSweep"],
    "estimators.table": ["TableModel"],
    "estimators.topology": ["grow", "limit_weights", "topology_grid"],
    "formats.exported": ["export"],
    "formats.loading": ["load_model"],
    "model.model": ["Model"],
    "model.network": ["Network"],
    "recipes.prune": ["prune"],
    "study.effects": ["effect_curves", "importance", "surface"],
    "study.least_squares": ["least_squares"],
    "study.optimum": ["optimize"],
    "study.scenarios": ["hold_out"],
    "study.scoring": ["scores"],
    "study.screening": ["extreme_rows", "partial_correlations"],
    "tables.read": ["read_table"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:
    from manyfit.analysis.analyze import analyze as analyze
    from manyfit.analysis.result import Analysis as Analysis
    from manyfit.data.schema import Schema as Schema
    from manyfit.data.splits import split_rows as split_rows
    from manyfit.estimators.baselines import PCR as PCR
    from manyfit.estimators.baselines import TunedSVR as TunedSVR
    from manyfit.estimators.cascade import Cascade as Cascade
    from manyfit.estimators.lags import Lags as Lags
    from manyfit.estimators.regressor import NetRegressor as NetRegressor
    from manyfit.estimators.rivals import compare as compare
    from manyfit.estimators.saved import load as load
    from manyfit.estimators.saved import save as save
    from manyfit.estimators.sweep import NetSweep as NetSweep
    from manyfit.estimators.table import TableModel as TableModel
    from manyfit.estimators.topology import grow as grow
    from manyfit.estimators.topology import limit_weights as limit_weights
    from manyfit.estimators.topology import topology_grid as topology_grid
    from manyfit.formats.exported import export as export
    from manyfit.formats.loading import load_model as load_model
    from manyfit.model.model import Model as Model
    from manyfit.model.network import Network as Network
    from manyfit.recipes.prune import prune as prune
    from manyfit.study.effects import effect_curves as effect_curves
    from manyfit.study.effects import importance as importance
    from manyfit.study.effects import surface as surface
    from manyfit.study.least_squares import least_squares as least_squares
    from manyfit.study.optimum import optimize as optimize
    from manyfit.study.scenarios import hold_out as hold_out
    from manyfit.study.scoring import scores as scores
    from manyfit.study.screening import extreme_rows as extreme_rows
    from manyfit.study.screening import partial_correlations as partial_correlations
    from manyfit.tables.read import read_table as read_table
else:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("manyfit.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'manyfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"manyfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "plots"]
