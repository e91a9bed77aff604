"""Values as strict JSON, and back. Decoding builds only data: it runs and imports nothing."""

import math
from typing import Any

import numpy as np
import pandas as pd

from manyfit.arrays import AnyArray, Floats
from manyfit.network import Ensemble, Network, Stack


def array_to_json(values: AnyArray) -> Any:
    """Nested lists. Python writes the shortest digits that give a float's bits back."""
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return values.tolist()
    listed = values.astype(object)
    listed[np.isnan(values)] = None
    listed[np.isinf(values)] = values[np.isinf(values)].astype(str)
    return listed.tolist()


def floats(listed: Any, *shape: int) -> Floats:
    values = np.array(listed, dtype=np.float64)
    if values.shape != shape:
        raise ValueError(f"an array has shape {values.shape}, not {shape}")
    return values


def network_to_json(network: Network) -> dict[str, Any]:
    return {
        "activations": list(network.activations),
        "coefs": [w.tolist() for w in network.coefs],
        "intercepts": [b.tolist() for b in network.intercepts],
        "output_scale": network.output_scale.tolist(),
        "output_offset": network.output_offset.tolist(),
    }


def ensemble_to_json(ensemble: Ensemble) -> list[dict[str, Any]]:
    return [
        {"share": share.tolist(), "networks": list(map(network_to_json, stack))}
        for stack, share in zip(ensemble.stacks, ensemble.shares, strict=True)
    ]


def ensemble_from_json(groups: Any, inputs: int, outputs: int) -> Ensemble:
    stacks = [Stack.of(*(Network(**fields) for fields in group["networks"])) for group in groups]
    if not stacks or any((s.sizes[0], s.sizes[-1]) != (inputs, outputs) for s in stacks):
        raise ValueError(f"the networks do not have {inputs} inputs and {outputs} outputs")
    shares = floats([group["share"] for group in groups], len(stacks), outputs)
    if not np.allclose(shares.sum(axis=0), 1):
        raise ValueError("the shares do not sum to 1")
    return Ensemble(tuple(stacks), shares)


def to_json(value: Any) -> Any:
    """A parameter's value. What is code, such as a splitter or a function, leaves only its name."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range):
        return list(map(to_json, value))
    if isinstance(value, tuple):
        return {"tuple": list(map(to_json, value))}
    if isinstance(value, dict):
        return {"dict": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, pd.Series):
        return value.tolist()
    if isinstance(value, Network):
        return {"network": network_to_json(value)}
    return {"not_saved": getattr(value, "__name__", type(value).__name__)}


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(from_json, value))
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(from_json(content))
        case "dict":
            return dict(from_json(content))
        case "network":
            return Network(**content)
        case "not_saved":
            return f"<{content}, which was not saved>"
    raise ValueError(f"unknown value {tag!r}")


def table_to_json(table: pd.DataFrame) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, column in table.items():
        values = column.to_numpy()
        if values.dtype.kind in "fib":
            columns[str(name)] = {"type": values.dtype.kind, "values": array_to_json(values)}
            continue
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        codes, levels = (
            (column.cat.codes, column.cat.categories) if is_category else pd.factorize(values)
        )
        kind = "category" if is_category else "coded"
        columns[str(name)] = {
            "type": kind,
            "levels": to_json(list(levels)),
            "values": codes.tolist(),
        }
    return columns


def table_from_json(columns: Any) -> pd.DataFrame:
    table: dict[str, Any] = {}
    for name, column in columns.items():
        kind, values = column["type"], column["values"]
        if kind == "category":
            table[name] = pd.Categorical.from_codes(values, column["levels"])
        elif kind == "coded":
            levels = [*from_json(column["levels"]), None]
            table[name] = [levels[code] for code in values]
        else:
            table[name] = np.array(values, {"f": np.float64, "i": np.int64, "b": np.bool_}[kind])
    return pd.DataFrame(table)
