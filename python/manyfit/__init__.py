"""Small neural networks for process data, trained from thousands of starts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manyfit.network import Network
    from manyfit.regressor import NetRegressor
    from manyfit.sweep import NetSweep
    from manyfit.training.splits import split_rows

__all__ = ["NetRegressor", "NetSweep", "Network", "split_rows"]

# Names load on first use: scikit-learn takes a second to import, and `manyfit --help` needs none.
_HOMES = {
    "NetRegressor": "regressor",
    "NetSweep": "sweep",
    "Network": "network",
    "split_rows": "training.splits",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("manyfit")
    if name not in _HOMES:
        raise AttributeError(f"module 'manyfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"manyfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
