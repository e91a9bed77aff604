"""Values as strict JSON, and back. Decoding builds only data: it runs and imports nothing.

What JSON has no word for is an object with one key, which names its type: {"tuple": [1, 2]}.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import AnyArray
from manyfit.data.columns import Column
from manyfit.data.dataset import Dataset
from manyfit.data.relations import Relation
from manyfit.data.schema import Schema
from manyfit.data.splits import Folds
from manyfit.model.calibration import Calibration
from manyfit.model.dynamic import DynamicModel
from manyfit.model.ensemble import Ensemble, Stack
from manyfit.model.functions import Chain, RadialBasis
from manyfit.model.horizons import Horizons
from manyfit.model.model import Model
from manyfit.model.narx import Narx
from manyfit.model.network import Network
from manyfit.model.noise import Noise

# Stored by their fields. Changing those needs a new format version.
_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        *(Model, Schema, Column, Relation, Dataset, Folds, Calibration, Noise),
        *(Ensemble, Stack, Network, Chain, RadialBasis),
        *(DynamicModel, Narx, Horizons),
    )
}
_TYPES = {"f": np.float64, "i": np.int64, "b": np.bool_}

Other = Callable[[Any], Any]


def _refuse(value: Any) -> Any:
    raise ValueError(f"{getattr(value, 'regressor', value)!r} cannot be part of a model file.")


def _listed(values: AnyArray) -> Any:
    """Nested lists. Python writes the shortest digits that give a float's bits back."""
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return values.tolist()
    listed = values.astype(object)
    listed[np.isnan(values)] = None
    listed[np.isinf(values)] = values[np.isinf(values)].astype(str)
    return listed.tolist()


def to_json(value: Any, other: Other = _refuse) -> Any:
    """`other` gives the JSON of a value that is no data."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fib":
        return {"array": {"type": value.dtype.kind, "shape": value.shape, "values": _listed(value)}}
    if isinstance(value, np.generic | np.ndarray | pd.Series):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if type(value) in _RECORDS.values():
        names = getattr(value, "_fields", None) or [each.name for each in fields(value)]
        return {type(value).__name__: {n: to_json(getattr(value, n), other) for n in names}}
    if isinstance(value, list | range | tuple):
        items = [to_json(item, other) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, Mapping):
        return {"dict": [to_json(list(pair), other) for pair in value.items()]}
    if isinstance(value, pd.DataFrame):
        return {"table": {"index": value.index.name, "columns": _table_to_json(value, other)}}
    return other(value)


def from_json(value: Any, other: Other = _refuse) -> Any:
    if isinstance(value, list):
        return [from_json(item, other) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "float":
            return float(content)
        case "tuple" | "dict":
            return (tuple if tag == "tuple" else dict)(from_json(content, other))
        case "array":
            return np.array(content["values"], _TYPES[content["type"]]).reshape(content["shape"])
        case "table":
            return _table_from_json(content["columns"], other).rename_axis(content["index"])
        case "network":  # as version 1 wrote it
            return Network(**content)
        case _ if tag in _RECORDS:
            return _RECORDS[tag](**{name: from_json(v, other) for name, v in content.items()})
    return other(value)


def _table_to_json(table: pd.DataFrame, other: Other) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, column in table.items():
        values = column.to_numpy()
        if values.dtype.kind in "fib":
            columns[str(name)] = {"type": values.dtype.kind, "values": _listed(values)}
            continue
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        codes, levels = (
            (column.cat.codes, column.cat.categories) if is_category else pd.factorize(values)
        )
        kind = "category" if is_category else "coded"
        columns[str(name)] = {
            "type": kind,
            "levels": to_json(list(levels), other),
            "values": codes.tolist(),
        }
    return columns


def _table_from_json(columns: Any, other: Other) -> pd.DataFrame:
    table: dict[str, Any] = {}
    for name, column in columns.items():
        kind, values = column["type"], column["values"]
        if kind == "category":
            table[name] = pd.Categorical.from_codes(values, column["levels"])
        elif kind == "coded":
            levels = [*from_json(column["levels"], other), None]
            table[name] = [levels[code] for code in values]
        else:
            table[name] = np.array(values, _TYPES[kind])
    return pd.DataFrame(table)
