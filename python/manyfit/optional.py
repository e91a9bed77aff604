"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType


def need(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {package}. Install it with: pip install {package}"
        ) from error
