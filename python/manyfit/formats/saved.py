"""Fitted models as versioned JSON. docs/saving.md describes the format."""

import copy
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import check_is_fitted

import manyfit
from manyfit.backends.batch import ROLES, TRAIN
from manyfit.base import Regressor
from manyfit.formats import files
from manyfit.formats.plain import (
    array_to_json,
    ensemble_from_json,
    ensemble_to_json,
    floats,
    from_json,
    network_to_json,
    table_from_json,
    table_to_json,
    to_json,
)
from manyfit.network import Network
from manyfit.regressor import NetRegressor
from manyfit.study.baselines import PCR, TunedSVR
from manyfit.study.cascade import Cascade
from manyfit.study.table_model import TableModel
from manyfit.sweep import NetSweep
from manyfit.tables.encoding import Encoding
from manyfit.tables.lags import Lags
from manyfit.training.calibration import Calibration
from manyfit.training.dataset import Dataset
from manyfit.training.fit import Fit
from manyfit.training.holdout import HeldOut

VERSION = 1
MOST_BYTES = 2**30

# Models whose fitted attributes are all arrays or plain values.
_PLAIN = (PCR, TunedSVR, LinearRegression)
_CLASSES = {c.__name__: c for c in (NetRegressor, NetSweep, Cascade, TableModel, Lags, *_PLAIN)}
# Fitted attributes that are plain values, and those that are fitted models.
_VALUES = {
    "NetRegressor": ("resolved_params_", "n_iter_", "best_epoch_", "seed_", "backend_"),
    "NetSweep": ("best_index_", "best_params_", "seed_", "backend_"),
    "Cascade": ("drivers_", "direct_"),
}
_PARTS = {"NetRegressor": (), "NetSweep": ("best_estimator_",), "Cascade": ("first_", "second_")}
_LAGS = ("shifts_", "targets_", "group_")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, or a `Network`. The file holds the model's training rows too."""
    header = {"format": "manyfit", "version": VERSION, "written_by": manyfit.__version__}
    files.write(path, json.dumps(header | {"model": _encode(model)}, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, the model in a result folder, or a MATLAB network as a `Network`."""
    path = Path(path, "model.json") if Path(path).is_dir() else Path(path)
    if (size := path.stat().st_size) > MOST_BYTES:
        raise ValueError(f"{path} has {size:,} bytes, and a model may have {MOST_BYTES:,}.")
    if path.suffix.lower() == ".mat":
        from manyfit.formats.matlab import read_network

        return read_network(path)
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short, or is not a manyfit model: {error}") from error
    if not isinstance(document, dict) or document.get("format") != "manyfit":
        raise ValueError(f"{path} is JSON, but not a manyfit model.")
    if (version := document.get("version")) != VERSION:
        raise ValueError(
            f"{path} has format version {version!r}, and this manyfit reads version {VERSION}. "
            "If the file is newer, upgrade manyfit."
        )
    try:
        model = _decode(document["model"])
        if isinstance(model, Regressor):  # Parts that do not fit together fail here, not in use.
            model._predict(model._training.x[:1])
        return model
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _kind(model: Any) -> str:
    if type(model) not in _CLASSES.values():
        raise ValueError(f"Only a Network or one of {list(_CLASSES)} can be saved, not {model!r}.")
    return type(model).__name__


def _settings_to_json(model: Any) -> dict[str, Any]:
    kind, params = _kind(model), model.get_params(deep=False)
    params |= {name: None for name in ("checkpoint", "executor") if name in params}
    inner = {name: value for name, value in params.items() if isinstance(value, BaseEstimator)}
    return {
        "kind": kind,
        "settings": {name: to_json(value) for name, value in params.items() if name not in inner},
        "estimators": {name: _settings_to_json(value) for name, value in inner.items()},
    }


def _unfitted(saved: Any) -> Any:
    params = {name: from_json(value) for name, value in saved["settings"].items()}
    inner = {name: _unfitted(value) for name, value in saved["estimators"].items()}
    return _CLASSES[saved["kind"]](**params, **inner)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode(model: Any) -> dict[str, Any]:
    if isinstance(model, Network):
        return {"kind": "Network", "network": network_to_json(model)}
    saved = _settings_to_json(model)
    if isinstance(model, _PLAIN):
        check_is_fitted(model)
        fitted = {name: value for name, value in vars(model).items() if _is_fitted_name(name)}
        return saved | {"fitted": {name: to_json(value) for name, value in fitted.items()}}
    if isinstance(model, TableModel):
        return saved | _preparation_to_json(model)
    saved |= _columns_to_json(model)
    saved |= {name: to_json(getattr(model, name)) for name in _VALUES[saved["kind"]]}
    saved |= {name: _encode(getattr(model, name)) for name in _PARTS[saved["kind"]]}
    if isinstance(model, Cascade):
        return saved | {"rows": _rows_to_json(model._data)}
    if isinstance(model, NetSweep):
        return saved | {
            "summary": table_to_json(model.summary_),
            "runs": table_to_json(model.runs_),
        }
    return saved | _fit_to_json(model)


def _decode(saved: Any) -> Any:
    if saved["kind"] == "Network":
        return Network(**saved["network"])
    model = _unfitted(saved)
    if isinstance(model, _PLAIN):
        for name in filter(_is_fitted_name, saved["fitted"]):
            value, kind = from_json(saved["fitted"][name]), object if "names" in name else float
            setattr(model, name, np.array(value, kind) if isinstance(value, list) else value)
        return model
    if isinstance(model, TableModel):
        return _prepared_from_json(model, saved)
    _columns_from_json(model, saved)
    vars(model).update({name: from_json(saved[name]) for name in _VALUES[saved["kind"]]})
    vars(model).update({name: _decode(saved[name]) for name in _PARTS[saved["kind"]]})
    if isinstance(model, Cascade):
        model._data = _rows_from_json(saved["rows"], model)
    elif isinstance(model, NetSweep):
        model.summary_, model.runs_ = (table_from_json(saved[n]) for n in ("summary", "runs"))
    else:
        _fit_from_json(model, saved)
    return model


def _preparation_to_json(model: TableModel) -> dict[str, Any]:
    """A sweep's runs are left to runs.csv: the model is its winner."""
    return {
        "estimator_": _encode(model._core),
        "columns": model.inputs_,
        "lags": model.lags_ and {name: getattr(model.lags_, name) for name in _LAGS},
        "fills": model.encoding_.fills_,
        "levels": model.encoding_.levels_,
        "row_numbers": model.row_numbers_.tolist(),
        "verdicts": model.verdicts_,
        "source": model.source_,
    }


def _prepared_from_json(model: TableModel, saved: Any) -> TableModel:
    model._adopt(_decode(saved["estimator_"]), np.array(saved["row_numbers"], np.int64))
    model.inputs_, model.lags_ = list(saved["columns"]), copy.copy(model.lags)
    if model.lags_:
        for name in _LAGS:
            setattr(model.lags_, name, saved["lags"][name])
    model.encoding_ = Encoding()
    model.encoding_.fills_, model.encoding_.levels_ = dict(saved["fills"]), dict(saved["levels"])
    if model.encoding_.get_feature_names_out() != model._input_names:
        raise ValueError("the preparation does not give the model's inputs")
    model.verdicts_, model.source_ = dict(saved["verdicts"]), saved["source"]
    return model


def _columns_to_json(model: Regressor) -> dict[str, Any]:
    rows, inputs = model._training, model._input_names

    def described(names: list[str], values: Any) -> list[dict[str, Any]]:
        ranges = np.column_stack([np.nanmin(values, axis=0), np.nanmax(values, axis=0)]).tolist()
        units = map(model.units_.get, names)
        return [
            {"name": n, "unit": u, "range": r} for n, u, r in zip(names, units, ranges, strict=True)
        ]

    return {
        "inputs": described(inputs, rows.x),
        "outputs": described(model._output_names, rows.y),
        "n_features_in": model.n_features_in_,
        "feature_names_in": to_json(getattr(model, "feature_names_in_", None)),
        "named_outputs": model.target_names_ is not None,
        "flat_output": model._flat,
    }


def _columns_from_json(model: Regressor, saved: Any) -> None:
    model.n_features_in_, model.n_outputs_ = int(saved["n_features_in"]), len(saved["outputs"])
    if (names := saved["feature_names_in"]) is not None:
        model.feature_names_in_ = np.array(list(map(str, names)), object).reshape(
            model.n_features_in_
        )
    outputs = [str(column["name"]) for column in saved["outputs"]]
    model.target_names_ = outputs if saved["named_outputs"] else None
    columns = saved["inputs"] + saved["outputs"]
    model.units_ = {column["name"]: str(column["unit"]) for column in columns if column["unit"]}
    model._flat, model._cache = bool(saved["flat_output"]), {}


def _rows_to_json(data: Dataset) -> dict[str, Any]:
    return {k: array_to_json(v) if isinstance(v, np.ndarray) else v for k, v in vars(data).items()}


def _rows_from_json(saved: Any, model: Regressor) -> Dataset:
    rows, place = len(saved["x"]), floats(saved["place"], len(saved["place"]))
    x, weight = floats(saved["x"], rows, model.n_features_in_), floats(saved["weight"], rows)
    role, group = floats(saved["role"], rows), saved["group"] and floats(saved["group"], rows)
    checks = (
        np.isfinite(x),
        weight > 0,
        np.isin(role, range(len(ROLES))),
        np.isin(place, range(-1, rows)),
    )
    if not all(check.all() for check in checks) or TRAIN not in role:
        raise ValueError("the rows hold impossible values")
    y = floats(saved["y"], rows, model.n_outputs_)
    codes = None if group is None else np.unique(group, return_inverse=True)[1]
    ordered = bool(saved["ordered"])
    return Dataset(x, y, weight, role.astype(np.int8), codes, ordered, place.astype(np.int64))


def _fit_to_json(model: NetRegressor) -> dict[str, Any]:
    found = model._calibration
    calibration = {
        "held_out_mean": array_to_json(found.held.mean),
        "held_out_variance": array_to_json(found.held.variance),
        "discounted": [] if found.discounted is None else np.argwhere(found.discounted).tolist(),
        "committee": found.committee and ensemble_to_json(found.committee),
        "usual_variance": np.broadcast_to(found.usual_variance, model.n_outputs_).tolist(),
    }
    return {
        "ensemble": ensemble_to_json(model._ensemble),
        "rows": _rows_to_json(found.data),
        "calibration": calibration,
        "runs": table_to_json(model.runs_),
        "history": table_to_json(model.history_) if len(model._ensemble) == 1 else None,
    }


def _fit_from_json(model: NetRegressor, saved: Any) -> None:
    data, found = _rows_from_json(saved["rows"], model), saved["calibration"]
    ends = model.n_features_in_, model.n_outputs_
    discounted = np.zeros(data.y.shape, bool)
    for row, output in found["discounted"]:
        discounted[row, output] = True
    calibration = Calibration(
        data,
        HeldOut._make(floats(found[f"held_out_{part}"], *data.y.shape) for part in HeldOut._fields),
        discounted,
        None if found["committee"] is None else ensemble_from_json(found["committee"], *ends),
        floats(found["usual_variance"], model.n_outputs_),
    )
    ensemble = ensemble_from_json(saved["ensemble"], *ends)
    model._fit = Fit(data, model._settings(), model.seed_, (), ensemble, calibration)
    try:
        model._scheduler()
    except ValueError:  # This machine lacks the backend that trained.
        model.backend, model.n_jobs = "auto", None
    model._cache["runs"] = table_from_json(saved["runs"])
    if saved["history"] is not None:
        model._cache["history"] = table_from_json(saved["history"]).rename_axis("epoch")
