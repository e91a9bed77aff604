"""What a model can compute other than an ensemble of networks.

Like `Ensemble`, each maps features to `predict`, (rows, outputs), and to `slopes`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.data.names import numbered

if TYPE_CHECKING:
    from manyfit.model.model import Model


@dataclass(frozen=True, eq=False)
class Chain:
    """Two models in series. The first one's prediction follows the features as one more column."""

    first: Model
    drivers: tuple[int, ...]  # the columns that the first reads
    second: Model
    reads: tuple[int, ...]  # and the second

    @classmethod
    def of(cls, first: Model, drivers: list[int], second: Model, reads: list[int]) -> Chain:
        """The stages were fitted on arrays of these columns, and may not read them all."""

        def used(stage: Model, columns: list[int]) -> tuple[int, ...]:
            names = numbered("x", len(columns))
            return tuple(columns[names.index(name)] for name in stage.schema.feature_names)

        return cls(first, used(first, drivers), second, used(second, reads))

    def second_inputs(self, x: Floats) -> Floats:
        return np.column_stack([x, self.first.mean(x[:, self.drivers])])[:, self.reads]

    def predict(self, x: Floats, backend: Backend) -> Floats:
        return self.second.mean(self.second_inputs(x))

    def slopes(self, x: Floats) -> Floats:
        every = np.eye(x.shape[1] + 1)
        outer = self.second.function.slopes(self.second_inputs(x)) @ every[self.reads, :]
        inner = self.first.function.slopes(x[:, self.drivers]) @ every[self.drivers, :-1]
        return outer[..., :-1] + outer[..., -1:] * inner


@dataclass(frozen=True, eq=False)
class RadialBasis:
    """intercept + the sum over centres of coef * exp(-gamma * |(x - centre) / scale|^2)"""

    centres: Floats
    scale: Floats
    gamma: float
    coefs: Floats
    intercept: float

    def predict(self, x: Floats, backend: Backend) -> Floats:
        parts = np.array_split(x, 1 + len(x) // 1000)  # to bound the memory
        return np.vstack(
            [self._terms(p).sum(axis=1, keepdims=True) + self.intercept for p in parts]
        )

    def slopes(self, x: Floats) -> Floats:
        terms = self._terms(x)
        towards = terms @ self.centres - terms.sum(axis=1, keepdims=True) * x
        return np.asarray(2 * self.gamma * towards / self.scale**2)[:, None]

    def _terms(self, x: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        distances = cdist(x / self.scale, self.centres / self.scale, "sqeuclidean")
        return np.asarray(self.coefs * np.exp(-self.gamma * distances))


@dataclass(frozen=True, eq=False)
class Foreign:
    """Another library's regressor, as a stage of a cascade. It can only predict."""

    regressor: Any

    def predict(self, x: Floats, backend: Backend) -> Floats:
        return np.reshape(self.regressor.predict(x), (len(x), -1))

    def slopes(self, x: Floats) -> Floats:
        raise ValueError(f"{type(self.regressor).__name__} gives no gradients.")
