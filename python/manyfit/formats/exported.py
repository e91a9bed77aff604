"""Models for other programs to run."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from manyfit.formats import code, files
from manyfit.formats.onnx_graph import to_onnx
from manyfit.formats.program import Program, describe
from manyfit.formats.workbook import to_workbook

_RENDERERS: dict[str, Callable[[Program, str], str | bytes]] = {
    ".xlsx": to_workbook,
    ".c": code.to_c,
    ".py": code.to_python,
    ".m": code.to_matlab,
    ".onnx": to_onnx,
    ".txt": code.to_equations,
}


def export(model: Any, path: str | os.PathLike[str]) -> None:
    """Write the model's prediction, scaling included, in the format that the suffix names."""
    path = Path(path)
    if path.suffix.lower() not in _RENDERERS:
        raise ValueError(f"The suffix of {path.name} must be one of {list(_RENDERERS)}.")
    files.write(path, _RENDERERS[path.suffix.lower()](describe(model), path.stem))
