"""Saving an estimator beside its Model, and restoring it. Only the restoring needs scikit-learn."""

import os
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from manyfit import backends, files
from manyfit.formats.loading import open_model
from manyfit.model.functions import Chain
from manyfit.model.model import Model, as_model, linear_model
from manyfit.model.network import Network
from manyfit.model.plain import from_json, to_json
from manyfit.model.stored import model_text, reading
from manyfit.options import check_choice, check_int

_OURS = ("NetRegressor", "NetSweep", "Cascade", "TableModel", "Lags", "PCR", "TunedSVR", "NetNarx")
_KINDS = (*_OURS, "LinearRegression")
_ALWAYS = ("n_features_in_", "feature_names_in_")
_OF_A_LINE = ("coef_", "intercept_", "rank_", "singular_")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, a `Model` or a `Network`. The file holds the training rows too.

    Parameters
    ----------
    model : a fitted estimator, a Model or a Network
    path : path
        Of a JSON file.
    """
    files.write(path, saved_text(model))


def saved_text(model: Any) -> str:
    if isinstance(model, Network):
        return model_text(model)
    if type(model).__name__ not in _KINDS:
        return model_text(as_model(model))
    if hasattr(model, "coef_") and not hasattr(model, "model_"):  # a LinearRegression
        return model_text(linear_model(vars(model)), _to_json(model))
    return model_text(as_model(model), _to_json(model))


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote: an estimator, a `Model` or a `Network`.

    A result folder gives a `TableModel`, and a MATLAB workspace a `Network`. For just the model,
    see `load_model`.

    Parameters
    ----------
    path : path
        A saved file, a result folder, or a MATLAB workspace with one network.
    """
    file, model, saved = open_model(path)
    if saved is None:
        return model
    with reading(file):
        return _with_model(_from_json(saved), as_model(model))


def _class(kind: str) -> Any:
    home = import_module("sklearn.linear_model" if kind == "LinearRegression" else "manyfit")
    return getattr(home, check_choice("kind", kind, _KINDS))


def _attributes(estimator: Any) -> tuple[str, ...]:
    return *_ALWAYS, *getattr(estimator, "saved_attributes", _OF_A_LINE)


def _to_json(value: Any, fitted: bool = True) -> Any:
    """What is code, such as a splitter or a function, leaves only its name."""
    kind = type(value).__name__
    if kind not in _KINDS or type(value) is not _class(kind):
        return {"not_saved": getattr(value, "__name__", kind)}
    settings = value.get_params(deep=False)
    settings |= {name: None for name in ("checkpoint", "executor") if name in settings}
    found = {
        name: getattr(value, name) for name in _attributes(value) if fitted and hasattr(value, name)
    }
    if inner := found.get("estimator_"):  # A table's sweep leaves its runs to runs.csv.
        found["estimator_"] = getattr(inner, "best_estimator_", inner)
    return {
        "estimator": {
            "kind": kind,
            "settings": {
                name: to_json(v, partial(_to_json, fitted=False)) for name, v in settings.items()
            },
            "fitted": {name: to_json(v, _to_json) for name, v in found.items()},
        }
    }


def _from_json(saved: Any) -> Any:
    if "not_saved" in saved:
        return f"<{saved['not_saved']}, which was not saved>"
    settings, fitted = (
        {name: from_json(value, _from_json) for name, value in saved["estimator"][part].items()}
        for part in ("settings", "fitted")
    )
    if saved["estimator"]["kind"] == "NetRegressor":  # A file without it was trained in double.
        settings.setdefault("precision", "double")
    estimator = _class(saved["estimator"]["kind"])(**settings)
    if "n_features_in_" in fitted:
        count = check_int("n_features_in_", fitted["n_features_in_"], 0, 10**6)
    if "feature_names_in_" in fitted:
        names = list(map(str, fitted["feature_names_in_"]))
        fitted["feature_names_in_"] = np.array(names, object).reshape(count)
    vars(estimator).update({k: v for k, v in fitted.items() if k in _attributes(estimator)})
    return estimator


def _with_model(estimator: Any, model: Model) -> Any:
    """A file holds the model once. The estimators inside get their parts of it."""
    if type(estimator).__name__ == "LinearRegression":
        return estimator
    estimator.model_ = model
    if not model.schema.from_table and estimator.n_features_in_ < len(model.schema.inputs):
        raise ValueError("the estimator does not have the model's inputs")
    if not backends.is_usable(getattr(estimator, "backend", "auto")):
        estimator.set_params(backend="auto", n_jobs=None)
    if "best_estimator_" in (parts := estimator.saved_attributes):
        _with_model(estimator.best_estimator_, model)
    elif "estimator_" in parts:
        features = tuple(c._replace(source="", lag=0, levels=()) for c in model.schema.features)
        schema = replace(model.schema, inputs=features, from_table=False, missing=(), run=None)
        rows = replace(model.training, ids=np.arange(len(model.training.ids)))
        _with_model(estimator.estimator_, replace(model, schema=schema, rows=rows))
    elif isinstance(model.function, Chain):
        _with_model(estimator.first_, model.function.first)
        _with_model(estimator.second_, model.function.second)
    return estimator
