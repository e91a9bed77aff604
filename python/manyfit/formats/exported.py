"""Models for other programs to run."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from manyfit import files
from manyfit.formats import code
from manyfit.formats.onnx_graph import to_onnx
from manyfit.formats.workbook import to_workbook
from manyfit.model.model import as_model
from manyfit.model.program import Program, program_of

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
    model = as_model(model)
    model.check_not_its_data(path)
    files.write(path, _RENDERERS[path.suffix.lower()](program_of(model), path.stem))
