"""The kinds of member in the default model, sized by the data.

The constants come from cross-validation on the tables of benchmarks/accuracy.py and on subsamples
of them. No single kind is safe everywhere: docs/methods.md says what each is for.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyfit.arrays import TRAIN, Floats
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.job import Evidence, Job
from manyfit.engine.runs import HeldOut
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Task
from manyfit.engine.settings import Settings
from manyfit.engine.space import RAW, Space
from manyfit.recipes.spaces import Terms, quadratic_terms, step_terms

# On a long and wide table the first layer narrows to about this many weights, since an epoch costs
# rows * weights^2.
_FIRST_LAYER_WEIGHTS = 500
_WIDTH_BY_DEPTH = (0.0, 1.0, 0.75)


class Kind(NamedTuple):
    depth: int
    activation: str
    evidence: Evidence
    trial_effort: float = 0  # its share of the whole fit's, though every fold gets a member
    most_epochs: int = 200
    most_values: float = np.inf
    plainness: float = 0.0  # on raw values; see `stacking_weights`
    terms: Callable[[Floats], Terms] | None = None  # what it takes in place of the inputs

    def settings(self, base: Settings, scaled: Scaled, data: Dataset) -> Settings:
        """An activation other than the default is the user's choice, and holds for every kind."""
        values = count_values(scaled, data)
        width = round(_WIDTH_BY_DEPTH[self.depth] * np.clip(8 * (values / 100) ** 0.38, 8, 25))
        first = width
        if values > _FIRST_LAYER_WEIGHTS:
            first = min(width, max(4, _FIRST_LAYER_WEIGHTS // (scaled.x.shape[1] + 1)))
        activation = self.activation if base.activation[0] == "tanh" else base.activation[0]
        hidden = (first, width)[: self.depth]
        return replace(base, hidden_layer_sizes=hidden, activation=(activation,) * self.depth)

    def job(self, base: Settings, scaled: Scaled, data: Dataset, seed: int, space: Space) -> Job:
        # On few rows, long training only lets the evidence talk itself into the noise.
        epochs = min(base.max_iter, self.most_epochs, max(70, count_values(scaled, data) // 4))
        settings = replace(self.settings(base, scaled, data), max_iter=epochs)
        return Job(data, scaled, settings, seed, evidence=self.evidence, space=space)


def is_free(settings: Settings) -> bool:
    """Whether the user has left the form of the networks, and the units of their loss, to
    manyfit."""
    return settings.activations == ("tanh", "identity") and not settings.loss_goal


def count_values(scaled: Scaled, data: Dataset) -> int:
    """Measured targets in distinct training rows."""
    return int(np.count_nonzero(scaled.weight[data.role == TRAIN]))


RIDGE = Kind(
    0,
    "identity",
    Evidence(per_input=False, input_prior=1e-3, prior=1e-3, caution=1.0),
    plainness=1.0,
)
SPARSE_LINEAR = Kind(0, "identity", Evidence(input_prior=1e-3), plainness=1.0)
QUADRATIC = RIDGE._replace(plainness=0.4, terms=quadratic_terms)
ADDITIVE = Kind(0, "identity", Evidence(per_input=False, input_prior=1e-3), terms=step_terms)
SHALLOW = Kind(1, "logistic", Evidence(), 0.06, 120)
# On a longer table the deeper kinds find the kinks themselves.
KINKED = Kind(1, "relu", Evidence(), 0.03, 70, most_values=400)
SMOOTH = Kind(2, "logistic", Evidence(prior=1), 0.1, 100)
DENSE = Kind(2, "tanh", Evidence(per_input=False), 0.35)
# Its decay is never tuned. One such network overfits, so it takes several to show their worth.
LOOSE = Kind(2, "tanh", Evidence(first_decay=0.03, start=2**30), 0.15, 40)

KINDS = (RIDGE, SPARSE_LINEAR, ADDITIVE, QUADRATIC, SHALLOW, KINKED, SMOOTH, DENSE, LOOSE)


def pilot(
    data: Dataset, settings: Settings, seed: int, folds: Folds, backend: Backend, space: Space = RAW
) -> Task[HeldOut]:
    """A quick look: for each output a linear model or a small network, the better one."""
    scaled = Scaled.of(space.of(data, backend), settings.scaling, settings.output_activation)
    jobs = []
    for kind, members in ((SPARSE_LINEAR, 1), (SHALLOW, 2)):
        own = kind.settings(settings, scaled, data)
        hidden = tuple(min(units, 8) for units in own.hidden_layer_sizes)
        own = replace(own, hidden_layer_sizes=hidden, n_restarts=members * len(folds), max_iter=40)
        jobs.append(Job(data, scaled, own, seed, folds, kind.evidence, space=space))
    line, net = [runs.held_out(backend) for runs in (yield jobs)]
    errors = [np.nansum(np.abs(data.having(TRAIN).y - held.mean), axis=0) for held in (line, net)]
    return HeldOut(*np.where(errors[0] <= errors[1], line, net))
