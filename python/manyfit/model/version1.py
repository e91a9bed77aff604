"""Reads model files of version 1, which stored estimators inside each other and no Model."""

from dataclasses import replace
from typing import Any

import numpy as np

from manyfit.arrays import TRAIN
from manyfit.data.columns import Column, missing_codes
from manyfit.data.dataset import Dataset
from manyfit.data.names import numbered
from manyfit.data.schema import Schema
from manyfit.data.sequence import lagged_name
from manyfit.data.splits import units_of
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble, Stack
from manyfit.model.functions import Chain, RadialBasis
from manyfit.model.metrics import weighted_mean
from manyfit.model.model import Model, bare_schema, linear_model
from manyfit.model.network import Network
from manyfit.model.plain import from_json, to_json

_VALUES = (
    *("resolved_params_", "n_iter_", "best_epoch_", "seed_", "backend_"),
    *("best_index_", "best_params_", "drivers_", "direct_"),
)


def upgrade(saved: Any) -> tuple[Model | Network, Any]:
    """The model, and its estimator's JSON as it is written today."""
    if saved["kind"] == "Network":
        return Network(**saved["network"]), None
    return _model(saved), _estimator(saved)


def _estimator(saved: Any) -> Any:
    fitted = {name: saved[name] for name in _VALUES if name in saved}
    for name, value in saved.get("fitted", {}).items():
        is_array = isinstance(value, list) and "names" not in name
        fitted[name] = to_json(np.array(from_json(value), float)) if is_array else value
    for name in ("n_features_in", "feature_names_in"):
        fitted |= {f"{name}_": saved[name]} if saved.get(name) else {}
    for name, index in (("runs", None), ("summary", None), ("history", "epoch")):
        if saved.get(name):
            fitted[f"{name}_"] = {"table": {"index": index, "columns": saved[name]}}
    for name in ("best_estimator_", "estimator_", "first_", "second_"):
        fitted |= {name: _estimator(saved[name])} if name in saved else {}
    if saved["kind"] == "TableModel":
        lags = saved["estimators"].get("lags")
        own = lags and _estimator(lags)["estimator"] | {
            "fitted": saved["lags"] | {"present_": saved["columns"]}
        }
        fitted |= {"inputs_": saved["columns"], "lags_": own and {"estimator": own}}
    inner = {name: _estimator(each) for name, each in saved["estimators"].items()}
    return {
        "estimator": {
            "kind": saved["kind"],
            "settings": saved["settings"] | inner,
            "fitted": fitted,
        }
    }


def _model(saved: Any) -> Model:
    match saved["kind"]:
        case "NetRegressor":
            return _networks(saved)
        case "NetSweep":
            return _networks(saved["best_estimator_"])
        case "TableModel":
            return _table_model(saved)
        case "Cascade":
            return _cascade(saved)
    return _baseline({name: from_json(value) for name, value in saved["fitted"].items()})


def _schema(saved: Any, rows: Dataset) -> Schema:
    inputs, outputs = (
        tuple(Column(each["name"], each["unit"] or "") for each in saved[part])
        for part in ("inputs", "outputs")
    )
    named = saved["feature_names_in"] is not None, saved["named_outputs"]
    return Schema(inputs, outputs, *named, saved["flat_output"]).described(rows.x, rows.y)


def _rows(saved: Any) -> Dataset:
    x, y, weight = (np.array(saved[name], float) for name in ("x", "y", "weight"))
    role, place = np.array(saved["role"], np.int8), np.array(saved["place"], np.int64)
    group = saved["group"] and np.array(saved["group"], np.int64)
    ids, kind = np.arange(len(place)), "rows" if group is None else "runs"
    return Dataset(x, y, weight, role, group, saved["ordered"], place, ids, kind)


def _ensemble(groups: Any) -> Ensemble:
    stacks = (Stack.of(*(Network(**each) for each in group["networks"])) for group in groups)
    return Ensemble(tuple(stacks), np.array([group["share"] for group in groups], float))


def _networks(saved: Any) -> Model:
    data, found = _rows(saved["rows"]), saved["calibration"]
    rows, own = data.having(TRAIN), data.role == TRAIN
    mean, variance = (np.array(found[f"held_out_{part}"], float) for part in ("mean", "variance"))
    # That release counted rows by their weights, and no stretch of time as one unit.
    unit = np.zeros(rows.y.shape, np.int64)
    for o, known in enumerate(~np.isnan(rows.y - mean[own]).T):
        unit[known, o] = units_of(None if rows.group is None else rows.group[known], known.sum())
    calibration = Calibration(
        mean[own],
        variance[own],
        unit,
        floor=np.maximum(weighted_mean(np.abs(data.y - mean), data.weight), 1e-150),
        count=rows.weight,
        time=np.arange(len(unit)) if rows.ordered else None,
        folds=None,
        committee=found["committee"] and _ensemble(found["committee"]),
        usual_variance=np.array(found["usual_variance"], float),
    )
    discounted = np.zeros(data.y.shape, bool)
    for row, output in found["discounted"]:
        discounted[row, output] = True
    threads = {name: saved["settings"][name] for name in ("backend", "n_jobs")}
    ensemble = _ensemble(saved["ensemble"])
    return Model(_schema(saved, rows), ensemble, rows, calibration, discounted[own], **threads)


def _table_model(saved: Any) -> Model:
    model, lags = _model(saved["estimator_"]), saved["lags"] or {}
    numeric = {c.name: c._replace(fill=saved["fills"].get(c.name)) for c in model.schema.inputs}
    for source, lag in lags.get("shifts_", []):
        name, bridged = lagged_name(source, lag), source in lags["targets_"]
        unit = next(
            (c.unit for c in (*numeric.values(), *model.schema.outputs) if c.name == source), ""
        )
        numeric[name] = numeric[name]._replace(unit=unit, source=source, lag=lag, bridged=bridged)
    text = [Column(name, kind="levels", levels=tuple(own)) for name, own in saved["levels"].items()]
    # The file gives the numeric columns in the networks' order. The text goes back among them.
    inputs = [numeric[name] for name in saved["fills"]]
    for column in text:
        inputs.insert([*saved["columns"], column.name].index(column.name), column)
    schema = replace(
        model.schema,
        inputs=tuple(inputs),
        from_table=True,
        missing=missing_codes(from_json(saved["settings"]["missing"])),
        run=lags.get("group_"),
        relations=tuple(r for r in model.schema.relations if set(r.names) <= set(saved["fills"])),
    )
    if schema.feature_names != model.schema.feature_names:
        raise ValueError("the preparation does not give the model's inputs")
    rows = replace(model.training, ids=np.array(saved["row_numbers"], np.int64))
    return replace(
        model, schema=schema, rows=rows, verdicts=saved["verdicts"], source=saved["source"]
    )


def _cascade(saved: Any) -> Model:
    data, names = _rows(saved["rows"]), [each["name"] for each in saved["inputs"]]
    every = saved["feature_names_in"] or numbered("x", saved["n_features_in"])
    rows = replace(data, x=data.x[:, [every.index(name) for name in names]])
    drivers, direct = ([names.index(n) for n in saved[part]] for part in ("drivers_", "direct_"))
    chain = Chain.of(
        _model(saved["first_"]), drivers, _model(saved["second_"]), [*direct, len(names)]
    )
    return Model(_schema(saved, rows), chain, rows)


def _baseline(fitted: dict[str, Any]) -> Model:
    """These files have no rows, and no name for the target."""
    if "coef_" in fitted:
        return linear_model(fitted)
    schema = bare_schema(fitted, ())
    centres = np.reshape(fitted["support_vectors_"], (-1, len(schema.inputs)))
    scale, coefs = np.array(fitted["scale_"]), np.array(fitted["dual_coef_"])
    gamma, intercept = fitted["best_params_"]["gamma"], fitted["intercept_"][0]
    return Model(schema, RadialBasis(centres, scale, gamma, coefs, intercept))
