"""The matrices of a MATLAB workspace, as one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyfit.data.names import matches
from manyfit.words import listing


def variables_in(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat  # SciPy is slow to import.

    try:
        workspace = loadmat(path, struct_as_record=False)
    except NotImplementedError:
        raise ValueError("It is a v7.3 file. In MATLAB, save it with '-v7'.") from None
    except Exception as error:  # SciPy raises a different kind for each kind of damage.
        raise ValueError(
            f"It is not a readable MATLAB file ({error}). Save it with '-v7'."
        ) from error
    return {name: value for name, value in workspace.items() if not name.startswith("__")}


def is_network(value: Any) -> bool:
    is_one = isinstance(value, np.ndarray) and value.size == 1
    return is_one and all(hasattr(value.flat[0], name) for name in ("IW", "LW", "layerConnect"))


def workspace_table(
    path: Path, chosen: str | None, wanted: Sequence[str], for_model: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Matrices may have a row or a column per case. `chosen` lists variables, with commas.

    The way round that gives the `wanted` columns is taken."""
    variables = variables_in(path)
    matrices = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray)
        and value.dtype.kind in "biuf"
        and value.ndim == 2
        and value.size > 1
    }
    if chosen is not None:
        names = [name.strip() for name in chosen.split(",")]
        if unknown := [name for name in names if name not in matrices]:
            raise ValueError(f"There is no matrix {unknown[0]!r}. There are {list(matrices)}.")
        matrices = {name: matrices[name] for name in names}
    if not matrices:
        what = "a trained network" if any(map(is_network, variables.values())) else list(variables)
        raise ValueError(f"It holds {what}, and no matrix of numbers. Save tables with writetable.")
    sizes = {size for value in matrices.values() for size in value.shape if size > 1 or for_model}
    ways = {size: _columns(matrices, size) for size in sizes}
    fitting = [
        s for s, way in ways.items() if all(matches(w, [c[1] for c in way], False) for w in wanted)
    ]
    used = {size: {name for name, *_ in ways[size]} for size in fitting or sizes}
    cases = max(used, key=lambda size: (len(used[size]), size))
    own = used[cases]
    is_clear = len(fitting) == 1 and wanted and (for_model or len(own) > 1)
    is_doubtful = len(own) <= max(1, len(matrices) / 2) or any(
        len(names) > 1 and names & own and names - own for names in used.values()
    )
    if len(own) < len(matrices) and (chosen is not None or (is_doubtful and not is_clear)):
        shapes = listing([f"{name} is {v.shape[0]} × {v.shape[1]}" for name, v in matrices.items()])
        raise ValueError(f"Its matrices differ in size: {shapes}. Name those to use (`sheet=x,t`).")
    if for_model and all(matrices[name].shape == (cases, cases) for name in own):
        raise ValueError("In a square matrix, the cases could be rows or columns. Add a case.")
    columns = {column: values for _, column, values in ways[cases]}
    if len(columns) < len(ways[cases]):
        raise ValueError(f"Two of {sorted(own)} give columns of one name. Pick some (`sheet=x,t`).")
    others = [name for name in variables if name not in own]
    notes = [f"Variables that were left out: {listing(others)}."] * bool(others and not chosen)
    return pd.DataFrame(columns, dtype=np.float64), notes


def _columns(matrices: dict[str, Any], cases: int) -> list[tuple[str, str, Any]]:
    """(variable, column's name, values) of the matrices that have so many rows or columns."""
    own = {name: value for name, value in matrices.items() if cases in value.shape}
    # A square matrix lies as the others do, and MATLAB's networks take a column per case.
    by_row = sum((v.shape[0] == cases) - (v.shape[1] == cases) for v in own.values()) > 0
    found = []
    for name, value in own.items():
        is_by_row = value.shape[1] != cases or (value.shape[0] == cases and by_row)
        series = value.T if is_by_row else value
        found += [
            (name, f"{name}{k}" if len(series) > 1 else name, v) for k, v in enumerate(series, 1)
        ]
    return found
