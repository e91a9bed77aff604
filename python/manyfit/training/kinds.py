"""The kinds of member in the default model, sized by the data.

The constants come from cross-validation on the tables of benchmarks/accuracy.py and on subsamples
of them. No single kind is safe everywhere: docs/methods.md says what each is for.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Roles
from manyfit.backends.batch import TRAIN
from manyfit.training.dataset import Dataset
from manyfit.training.job import Evidence, Job
from manyfit.training.scaling import Scaled
from manyfit.training.settings import Settings

# On a long and wide table the first layer narrows to about this many weights, since an epoch costs
# rows * weights^2.
_FIRST_LAYER_WEIGHTS = 500


class Kind(NamedTuple):
    depth: int
    activation: str
    evidence: Evidence

    def hidden_layer_sizes(self, scaled: Scaled, data: Dataset) -> tuple[int, ...]:
        values = np.count_nonzero(scaled.weight[data.role == TRAIN])
        width = float(np.clip(8 * (values / 100) ** 0.38, 8, 32))
        first = width if self.depth == 1 else 0.8 * width
        if values > _FIRST_LAYER_WEIGHTS:
            first = min(first, max(4, _FIRST_LAYER_WEIGHTS / (scaled.x.shape[1] + 1)))
        return (round(first), round(max(6, 0.45 * width)))[: self.depth]

    def settings(self, base: Settings, scaled: Scaled, data: Dataset) -> Settings:
        """An activation other than the default is the user's choice, and holds for every kind."""
        activation = self.activation if base.activation[0] == "tanh" else base.activation[0]
        hidden = self.hidden_layer_sizes(scaled, data)
        return replace(base, hidden_layer_sizes=hidden, activation=(activation,) * self.depth)

    def job(
        self, base: Settings, scaled: Scaled, data: Dataset, seed: int, folds: Roles | None
    ) -> Job:
        return Job(data, scaled, self.settings(base, scaled, data), seed, folds, self.evidence)


RIDGE = Kind(0, "identity", Evidence(per_input=False, input_prior=1e-3, prior=1e-3, caution=1.0))
SPARSE_LINEAR = Kind(0, "identity", Evidence(input_prior=1e-3))
SHALLOW = Kind(1, "logistic", Evidence())
KINKED = Kind(1, "relu", Evidence())
DEEP = Kind(2, "tanh", Evidence(per_input=False, input_prior=0.25, prior=0.5))
DEEP_SMOOTH = Kind(2, "logistic", Evidence(prior=1))

KINDS = (RIDGE, SPARSE_LINEAR, SHALLOW, KINKED, DEEP, DEEP_SMOOTH)
