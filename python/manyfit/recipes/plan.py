"""From settings to the task that fits them."""

from dataclasses import replace

from manyfit.arrays import VALIDATION
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.engine.job import Job
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.model.network import Network
from manyfit.recipes.blend import blend
from manyfit.recipes.fit import Fit, train
from manyfit.recipes.kinds import SMOOTH


def restarts(data: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    """One architecture from many starts."""
    scaled = Scaled.of(data, settings.scaling, settings.output_activation)
    if settings.design == "sized":
        sizes = SMOOTH.settings(settings, scaled, data).hidden_layer_sizes
        activation = settings.activation * len(sizes)
        settings = replace(
            settings, hidden_layer_sizes=sizes, activation=activation, design="given"
        )
    # Only the inputs can tell a network which rows are related, so early stopping asks no more.
    splits = settings.early_stopping and VALIDATION not in data.role
    job = Job(data.with_units() if splits else data, scaled, settings, seed)
    if isinstance(settings.init, Network) and settings.output_activation != "identity":
        job = replace(job, scaled=scaled.with_output_of(settings.init, data.y))
    return replace((yield from train(job)), data=data)


RECIPES = {"given": restarts, "sized": restarts, "blend": blend}  # by `Settings.design`


def plan(data: Dataset, settings: Settings, seed: int, backend: Backend) -> Task[Fit]:
    return RECIPES[settings.design](data, settings, seed, backend)
