"""Reads a table and picks its columns."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd


def read_table(path: str | Path) -> pd.DataFrame:
    """A comma-separated file with a header line."""
    return pd.read_csv(path, index_col=False, float_precision="round_trip")


def find_columns(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    for name in names:
        if name not in table.columns:
            raise ValueError(f"There is no column {name!r}. The file has {list(table.columns)}.")
    return list(names)
