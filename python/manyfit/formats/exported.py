"""Models for other programs to run."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from manyfit import files
from manyfit.formats import code, stepping
from manyfit.formats.onnx_graph import to_onnx
from manyfit.formats.workbook import to_workbook
from manyfit.model.dynamic import DynamicModel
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
_STEPPERS = {".c": stepping.to_c, ".py": stepping.to_python, ".m": stepping.to_matlab}


def export(model: Any, path: str | os.PathLike[str]) -> None:
    """Write the model's prediction, scaling included, in the format that the suffix names."""
    path = Path(path)
    if (suffix := path.suffix.lower()) not in _RENDERERS:
        raise ValueError(f"The suffix of {path.name} must be one of {list(_RENDERERS)}.")
    model = as_model(model)
    model.check_not_its_data(path)
    if not isinstance(model, DynamicModel):
        return files.write(path, _RENDERERS[suffix](program_of(model), path.stem))
    if suffix not in _STEPPERS:
        raise ValueError(
            f"A dynamic model keeps a state, so it can only be one of {list(_STEPPERS)}."
        )
    return files.write(path, _STEPPERS[suffix](model, path.stem))
