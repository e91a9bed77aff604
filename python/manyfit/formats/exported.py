"""Models for other programs to run."""

import os
import warnings
from pathlib import Path
from typing import Any

from manyfit import files
from manyfit.formats.ports import Ports
from manyfit.model.dynamic import DynamicModel
from manyfit.model.model import Model, as_model
from manyfit.model.program import Program
from manyfit.options import check_bool, check_float
from manyfit.progress import working

_SUFFIXES, _STATELESS = (".xlsx", ".c", ".py", ".m", ".onnx", ".txt"), (".onnx", ".txt")
_COVERAGE = 0.9


@working("Exporting")
def export(
    model: Any,
    path: str | os.PathLike[str],
    *,
    coverage: float | None = None,
    encoded: bool = False,
) -> None:
    """Write the model for another program. It takes the raw columns, and gives `predict`'s values.

    Parameters
    ----------
    model : a fitted estimator, a Model or a Network
    path : path
        Its suffix names the format: .xlsx, .c, .py, .m, .onnx or .txt.
    coverage : float, optional
        Adds intervals that hold this share of new measurements. A workbook and a dynamic model's
        export always have them, by default for 0.9.
    encoded : bool
        The inputs are the model's features: numbers without gaps, and a 0 or 1 for each level.
    """
    path = Path(path)
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise ValueError(f"The suffix of {path.name} must be one of {list(_SUFFIXES)}.")
    model = as_model(model)
    model.check_not_its_data(path)
    is_dynamic = isinstance(model, DynamicModel)
    if is_dynamic and suffix in _STATELESS:
        raise ValueError(f"A dynamic model keeps a state, which a {suffix} file cannot.")
    if coverage is not None:
        coverage = check_float("coverage", coverage, True, below=1)
    elif is_dynamic or (suffix == ".xlsx" and model.has_intervals):
        coverage = _COVERAGE
    ports = Ports.of(model, coverage, check_bool("encoded", encoded))
    files.write(path, _content(model, ports, path.stem, suffix))
    for words in model.refusals:
        warnings.warn(words, stacklevel=3)


def _content(model: Model, ports: Ports, stem: str, suffix: str) -> str | bytes:
    """Each format imports only its own libraries."""
    if suffix == ".xlsx":
        from manyfit.formats.workbook import to_workbook

        return to_workbook(model, ports)
    if suffix == ".onnx":
        from manyfit.formats.onnx_graph import to_onnx

        return to_onnx(Program.of(model, ports.coverage), ports)
    if suffix == ".txt":
        from manyfit.formats.equations import to_equations

        return to_equations(Program.of(model, ports.coverage), ports)
    from manyfit.formats.code import to_code, to_step_function

    if isinstance(model, DynamicModel):
        return to_step_function(model, ports, stem, suffix)
    return to_code(Program.of(model, ports.coverage), ports, stem, suffix)
