"""The matrices of a MATLAB workspace, as one table."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from manyfit.words import listing


def variables_in(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat  # SciPy is slow to import.

    try:
        workspace = loadmat(path, struct_as_record=False)
    except NotImplementedError:
        raise ValueError("It is a v7.3 file. In MATLAB, save it with '-v7'.") from None
    except Exception as error:  # SciPy raises a different kind for each kind of damage.
        raise ValueError(f"It is not a readable MATLAB file: {error}") from error
    return {name: value for name, value in workspace.items() if not name.startswith("__")}


def is_network(value: Any) -> bool:
    is_one = isinstance(value, np.ndarray) and value.size == 1
    return is_one and all(hasattr(value.flat[0], name) for name in ("IW", "LW", "layerConnect"))


def workspace_table(path: Path, chosen: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Matrices may have a row or a column per case. `chosen` lists variables, with commas."""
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
    sizes = Counter(size for value in matrices.values() for size in set(value.shape) - {1})
    cases = max(sizes, key=lambda size: (sizes[size], size))
    own = {name: value for name, value in matrices.items() if cases in value.shape}
    if len(own) < len(matrices) and (
        chosen is not None or len(own) == 1 or sizes[cases] <= len(matrices) / 2
    ):
        shapes = listing([f"{name} is {v.shape[0]} × {v.shape[1]}" for name, v in matrices.items()])
        raise ValueError(f"Its matrices differ in size: {shapes}. Name those to use (`sheet=x,t`).")
    columns: dict[str, Any] = {}
    for name, value in own.items():
        # A square matrix lies as the others do, and MATLAB's networks take a column per case.
        by_row = sum(v.shape[0] == cases for v in own.values()) > sum(
            v.shape[1] == cases for v in own.values()
        )
        series = (
            value.T if value.shape[1] != cases or (value.shape[0] == cases and by_row) else value
        )
        columns |= {f"{name}{k}" if len(series) > 1 else name: v for k, v in enumerate(series, 1)}
    others = [name for name in variables if name not in own]
    notes = [f"Variables that were left out: {listing(others)}."] * bool(others and not chosen)
    return pd.DataFrame(columns, dtype=np.float64), notes
