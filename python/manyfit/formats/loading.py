"""Finds the model in a file or a result folder."""

import os
from pathlib import Path
from typing import Any

from manyfit.model.model import Model, as_model
from manyfit.model.network import Network
from manyfit.model.stored import read_model

MOST_BYTES = 2**30


def open_model(path: str | os.PathLike[str]) -> tuple[Path, Model | Network, Any]:
    """The file, its model, and the JSON of the estimator that made it, if any."""
    path = Path(path, "model.json") if Path(path).is_dir() else Path(path)
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(f"{path} has {size:,} bytes, and a model may have {MOST_BYTES:,}.")
    if path.suffix.lower() == ".mat":
        from manyfit.formats.matlab import read_network

        return path, read_network(path), None
    return path, *read_model(path)


def load_model(path: str | os.PathLike[str]) -> Model:
    """The `Model` in a saved file, a result folder or a MATLAB workspace, without its estimator.

    It does not import scikit-learn, so it starts faster than `load`.

    Parameters
    ----------
    path : path
        A saved file, a result folder, or a MATLAB workspace with one network.
    """
    return as_model(open_model(path)[1])
