"""Model files: versioned JSON. docs/saving.md describes the format."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manyfit import __version__, backends, files
from manyfit.model import version1
from manyfit.model.calibration import Calibration
from manyfit.model.dynamic import DynamicModel
from manyfit.model.ensemble import Ensemble
from manyfit.model.functions import Chain
from manyfit.model.model import Model
from manyfit.model.network import Network
from manyfit.model.plain import from_json, to_json

VERSION = 3


def model_text(model: Model | Network, estimator: Any = None) -> str:
    """`estimator` is the JSON of what made the model. Using the model does not need it."""
    header = {"format": "manyfit", "version": VERSION, "written_by": __version__}
    stored = to_json(model.settled() if isinstance(model, Model) else model)
    return json.dumps(header | {"model": stored, "estimator": estimator}, allow_nan=False) + "\n"


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    files.write(path, model_text(model))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong in building values from a file means that the file is damaged."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def read_model(path: Path) -> tuple[Model | Network, Any]:
    """The model, and the JSON of its estimator if it has one, from a file of any version."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut short, or is not a manyfit model: {error}") from error
    if not isinstance(document, dict) or document.get("format") != "manyfit":
        raise ValueError(f"{path} is JSON, but not a manyfit model.")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {version!r}, and this manyfit reads up to {VERSION}. "
            "If the file is newer, upgrade manyfit."
        )
    with reading(path):
        if version == 1:
            model, estimator = version1.upgrade(document["model"])
        else:
            model, estimator = from_json(document["model"]), document["estimator"]
        return model if isinstance(model, Network) else _checked(model), estimator


def _checked(model: Model) -> Model:
    """Parts that do not fit together fail here, not in use."""
    schema, function, rows, found = model.schema, model.function, model.rows, model.calibrator
    features, outputs = len(schema.features), len(schema.outputs)
    holds = [isinstance(name, str) for name in (*schema.sources, *schema.output_names)]
    if isinstance(function, Chain):
        function = replace(
            function, first=_checked(function.first), second=_checked(function.second)
        )
    for ensemble in (function, getattr(found, "committee", None)):
        if isinstance(ensemble, Ensemble):
            holds += [ensemble.shares.shape == (len(ensemble.stacks), outputs)]
            holds += [np.allclose(ensemble.shares.sum(axis=0), 1)]
            if (bounds := ensemble.bounds) is not None:
                holds += [bounds.shape == (2, outputs), bool((bounds[0] < bounds[1]).all())]
            for stack in ensemble.stacks:
                holds += [(stack.sizes[0], stack.sizes[-1]) == (features, outputs), len(stack) > 0]
                holds += [bool(np.isfinite(stack.weights).all())]
    if rows is not None:
        count = len(rows.weight)
        holds += [rows.x.shape == (count, features), rows.y.shape == (count, outputs)]
        holds += [bool(np.isfinite(rows.x).all()), bool((rows.weight > 0).all())]
        holds += [rows.place.shape == rows.ids.shape, set(rows.place) - {-1} == set(range(count))]
        if isinstance(found, Calibration):
            holds += [found.mean.shape == found.variance.shape == found.unit.shape == rows.y.shape]
            holds += [found.count.shape == (count,), bool((found.count > 0).all())]
            holds += [len(found.noise) in (0, outputs)]
            for noise, predicted in zip(found.noise, np.nan_to_num(found.mean.T), strict=False):
                holds += [bool(np.isfinite(noise.size(rows.x, predicted) + noise.skew).all())]
    if isinstance(model, DynamicModel):
        narx, widths = model.function, model.horizons.widths
        holds += [
            narx.blocks[2].shape[1] == narx.lags * outputs + (narx.input_lags + 1) * features + 1
        ]
        holds += [
            narx.rule.shape == (7, outputs),
            widths.shape == (2, len(model.horizons.ages), outputs),
        ]
        holds += [bool(np.isfinite(each).all()) for each in (narx.weights, narx.rule, widths)]
        holds += [min(narx.lags, narx.delay, len(narx.weights)) > 0, 0 <= narx.warm_up <= 10**6]
    if not all(holds):
        raise ValueError("its parts do not fit together")
    model = replace(model, function=function)
    if not backends.is_usable(model.backend):
        model = replace(model, backend="auto", n_jobs=None)
    model.function.predict(np.zeros((1, features)), backends.load(model.backend))
    return model
