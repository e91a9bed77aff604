"""The default model's radial-basis members, one for each output."""

from dataclasses import dataclass

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends import Backend
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds
from manyfit.engine.runs import HeldOut, mean_where
from manyfit.engine.scaling import Columns, Scaled
from manyfit.engine.settings import Settings
from manyfit.engine.space import Space
from manyfit.model.ensemble import Stack
from manyfit.model.network import layers_of
from manyfit.recipes.kinds import is_free
from manyfit.recipes.process import Process
from manyfit.recipes.spaces import MOST_INPUTS

_MOST_ROWS = 1200  # The time grows with their cube.


def suits(rows: Dataset, settings: Settings) -> bool:
    """No sign of its weights would make it monotonic."""
    is_small = len(rows.x) <= _MOST_ROWS and rows.x.shape[1] <= MOST_INPUTS
    varies = Columns.fit(rows.x.T, rows.weight, None).varies.any()
    return bool(is_small and varies and is_free(settings) and not settings.monotonic_cst)


@dataclass(frozen=True, eq=False)
class Radial:
    """Tried on folds. To `Stacking` it looks like `Runs`."""

    rows: Dataset
    space: Space
    scaled: Scaled
    folds: Folds
    predicted: Floats  # (folds, rows, outputs), raw
    tunings: tuple[Floats, ...]  # per output

    @classmethod
    def tried(cls, rows: Dataset, space: Space, folds: Folds, backend: Backend) -> Radial:
        scaled = Scaled.of(space.of(rows, backend), "standard", "identity")
        each = [_process(scaled, o).without_folds(folds.held) for o in range(rows.y.shape[1])]
        found, tunings = zip(*each, strict=True)
        changed = np.stack(found, axis=-1) * scaled.targets.scale + scaled.targets.offset
        changed += space.shift(changed, rows.y, scaled.weight * ~folds.held[..., None])
        return cls(rows, space, scaled, folds, space.targets(changed), tunings)

    @property
    def per_fold(self) -> int:
        return 1

    def held_out(self, backend: Backend) -> HeldOut:
        mean = mean_where(self.predicted, self.folds.held[..., None])
        return HeldOut(mean, 0 * mean)

    def fitted(self, rows: Ints, backend: Backend) -> Floats:
        return mean_where(self.predicted[:, rows], ~self.folds.held[:, rows, None])

    def stack(self, output: int, seed: int, backend: Backend) -> Stack:
        """Fitted to all the rows. Its other outputs are constant."""
        scaled, process = self.scaled, _process(self.scaled, output)
        process = process.take(process.weight > 0)
        blocks = process.layers(process.tuned(self.tunings[output]), seed)
        blocks[-1] = blocks[-1] * np.eye(len(self.tunings))[output]
        own = Stack.layered(blocks, ("square", "reciprocal", "identity"))
        changed = own.predict(scaled.x, backend) * scaled.targets.scale + scaled.targets.offset
        shift = self.space.shift(changed, self.rows.y, scaled.weight)[0] / scaled.targets.scale
        layers_of(own.weights, own.sizes)[-1][:, -1] += shift
        return self.space.raw(scaled.to_raw(own.weights, own.sizes, own.activations))


def _process(scaled: Scaled, output: int) -> Process:
    return Process(scaled.x, scaled.y[:, output], scaled.weight[:, output])
