"""An estimator's parameters, checked, with every "auto" resolved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends.activations import TRAINABLE
from manyfit.backends.batch import SOLVERS
from manyfit.data.schema import Schema
from manyfit.engine.constraints import check_bounds, check_directions
from manyfit.engine.scaling import Method
from manyfit.model.network import Network
from manyfit.options import check_bool, check_choice, check_float, check_int, is_auto

MOST_RUNS = 10_000_000

_DESCENT = {
    "n_restarts": 8,
    "early_stopping": True,
    "n_iter_no_change": 50,
    "max_iter": 2000,
    "tol": 1e-6,
    "init": "glorot",
}
_AUTO: dict[str, dict[str, Any]] = {
    "lm": {
        "n_restarts": 16,
        "early_stopping": True,
        "n_iter_no_change": 6,
        "max_iter": 1000,
        "tol": 1e-9,
        "init": "nguyen-widrow",
    },
    "bayes": {
        "n_restarts": 8,
        "early_stopping": False,
        "n_iter_no_change": 6,
        "max_iter": 200,
        "tol": 1e-5,
        "damping": 5e-3,
        "init": "glorot",
    },
    "sgd": _DESCENT,
    "adam": _DESCENT,
}
_AUTO_FOR_ALL = {
    "hidden_layer_sizes": (10,),
    "damping": 1e-3,
    "learning_rate_init": 0.01,
    "batch_size": 200,
}


@dataclass(frozen=True)
class Settings:
    """Checkpoints know a sweep by this repr, so a new field must stay out of it. `Sweep.identity`
    adds it where it differs from what earlier releases implied."""

    hidden_layer_sizes: tuple[int, ...]
    activation: tuple[str, ...]  # one per hidden layer
    output_activation: str
    solver: str
    n_restarts: int
    combine: str
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    max_iter: int
    tol: float
    gradient_tol: float
    loss_goal: float
    alpha: float
    damping: float
    learning_rate_init: float
    momentum: float
    batch_size: int
    scaling: Method
    init: str | Network
    design: str  # "given", or for bayes "sized" by the data, or the default "blend"
    outliers: str = field(default="auto", repr=False)
    precision: str = field(default="auto", repr=False)
    target_bounds: tuple[tuple[float, float], ...] | None = field(default=None, repr=False)
    monotonic_cst: tuple[int, ...] | None = field(default=None, repr=False)  # per input

    @property
    def activations(self) -> tuple[str, ...]:
        return (*self.activation, self.output_activation)

    @property
    def bounds(self) -> Floats | None:
        """(2, outputs)"""
        return None if self.target_bounds is None else np.array(self.target_bounds).T.copy()


def resolve(given: Mapping[str, Any], names: Schema, y: Floats) -> Settings:
    """`y` is (rows, outputs)."""
    solver = check_choice("solver", given["solver"], SOLVERS)
    auto = _AUTO_FOR_ALL | _AUTO[solver]
    p: dict[str, Any] = {name: auto.get(name, v) if is_auto(v) else v for name, v in given.items()}
    if isinstance(p["init"], Network):
        p |= _from_network(given)
    else:
        check_choice("init", given["init"], ("auto", "nguyen-widrow", "glorot"), " or a Network")
    hidden = hidden_sizes(p["hidden_layer_sizes"])
    return Settings(
        hidden_layer_sizes=hidden,
        activation=_activations(p["activation"], len(hidden)),
        output_activation=check_choice("output_activation", p["output_activation"], TRAINABLE),
        solver=solver,
        n_restarts=check_int("n_restarts", p["n_restarts"], 1, MOST_RUNS),
        combine=check_choice("combine", p["combine"], ("average", "best")),
        early_stopping=check_bool("early_stopping", p["early_stopping"]),
        validation_fraction=check_float("validation_fraction", p["validation_fraction"], True, 1),
        n_iter_no_change=check_int("n_iter_no_change", p["n_iter_no_change"], 1),
        max_iter=check_int("max_iter", p["max_iter"], 0),
        tol=check_float("tol", p["tol"], below=1),
        gradient_tol=check_float("gradient_tol", p["gradient_tol"]),
        loss_goal=check_float("loss_goal", p["loss_goal"]),
        alpha=check_float("alpha", p["alpha"]),
        damping=check_float("damping", p["damping"], True),
        learning_rate_init=check_float("learning_rate_init", p["learning_rate_init"], True),
        momentum=check_float("momentum", p["momentum"], below=1),
        batch_size=check_int("batch_size", p["batch_size"], 1),
        scaling=_scaling(p["scaling"]),
        init=p["init"],
        design=_design(given),
        outliers=check_choice("outliers", p["outliers"], ("auto", "keep")),
        precision=check_choice("precision", p["precision"], ("auto", "double")),
        target_bounds=check_bounds(given["target_bounds"], names.output_names, y),
        monotonic_cst=check_directions(given["monotonic_cst"], names.feature_names),
    )


def _design(given: Mapping[str, Any]) -> str:
    is_open = is_auto(given["hidden_layer_sizes"]) and isinstance(given["activation"], str)
    if given["solver"] != "bayes" or not is_open or isinstance(given["init"], Network):
        return "given"
    return "blend" if is_auto(given["n_restarts"]) and given["combine"] == "average" else "sized"


def _is_list(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or np.ndim(value) == 1


def hidden_sizes(value: Any) -> tuple[int, ...]:
    sizes = value if _is_list(value) else (value,)
    return tuple(check_int("Each of hidden_layer_sizes", size, 1) for size in sizes)


def _activations(value: Any, layers: int) -> tuple[str, ...]:
    if not _is_list(value):
        return (check_choice("activation", value, TRAINABLE),) * layers
    if len(value) != layers:
        raise ValueError(
            f"activation names {len(value)} layers, but hidden_layer_sizes has {layers}. "
            "Give one name for all, or one per hidden layer."
        )
    return tuple(check_choice("activation", name, TRAINABLE) for name in value)


def _scaling(value: Any) -> Method:
    if value is None or (isinstance(value, str) and value in ("auto", "standard")):
        return value
    is_pair = _is_list(value) and len(value) == 2 and all(isinstance(v, Real) for v in value)
    if is_pair and -math.inf < value[0] < value[1] < math.inf:
        return float(value[0]), float(value[1])
    raise ValueError(
        f"scaling must be 'auto', 'standard', None or a range such as (-1, 1), not {value!r}."
    )


def _from_network(given: Mapping[str, Any]) -> dict[str, Any]:
    """A starting network brings its architecture. Parameters may repeat it, not contradict it."""
    network: Network = given["init"]
    if fixed := sorted(set(network.activations) - set(TRAINABLE)):
        raise ValueError(f"init={network!r} cannot be trained: it has {' and '.join(fixed)} units.")
    hidden, names = network.sizes[1:-1], network.activations
    implied = {
        "hidden_layer_sizes": hidden,
        "activation": names[:-1],
        "output_activation": names[-1],
        "n_restarts": 1,
    }
    stated = {name: given[name] for name in implied if not is_auto(given[name])}
    if "hidden_layer_sizes" in stated:
        stated["hidden_layer_sizes"] = hidden_sizes(stated["hidden_layer_sizes"])
    stated["activation"] = _activations(given["activation"], len(hidden))
    defaults = {"activation": ("tanh",) * len(hidden), "output_activation": "identity"}
    for name, value in stated.items():
        if value not in (implied[name], defaults.get(name)):
            raise ValueError(
                f"init={network!r} means {name}={implied[name]!r}, not {given[name]!r}."
            )
    if not network.output_scale.all():
        raise ValueError("init has an output_scale of 0, so its output could never change.")
    return implied


# For a quick model that no user has set up.
BAYES = Settings(
    **_AUTO_FOR_ALL | _AUTO["bayes"],  # type: ignore[arg-type]
    activation=("tanh",),
    output_activation="identity",
    solver="bayes",
    combine="average",
    validation_fraction=0.15,
    gradient_tol=1e-7,
    loss_goal=0.0,
    alpha=0.0,
    momentum=0.9,
    scaling="auto",
    design="given",
)
