"""A job whose runs are closed loops."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manyfit.arrays import Bools, Floats, Ints
from manyfit.backends.batch import Batch
from manyfit.data.splits import Folds
from manyfit.engine.job import Evidence, Job
from manyfit.engine.lagged import Lagged
from manyfit.engine.settings import Settings

_STEP_PRODUCTS = 4000  # What a step in time costs for being serial, as so many multiply-adds.
_WEAK_PRIOR = 10.0


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopJob(Job):
    """Run k starts from `starts[k]`, and holds out fold k % len(folds)."""

    lags: int
    source: Ints  # see `Lagged`
    restart: Bools  # per row
    starts: Floats

    @classmethod
    def of(
        cls,
        lagged: Lagged,
        hidden: int,
        horizon: int,
        redundancy: float,
        starts: Floats,
        folds: Folds | None,
        settings: Settings,
    ) -> LoopJob:
        """A simulation starts afresh from measured outputs every `horizon` rows, or with 0 only
        with its record. So many successive errors as `redundancy` count as one."""
        layers = int(hidden > 0)
        settings = replace(
            settings,
            hidden_layer_sizes=(hidden,) * layers,
            activation=("tanh",) * layers,
            n_restarts=len(starts),
        )
        return cls(
            lagged.data,
            replace(lagged.scaled, weight=lagged.scaled.weight / redundancy),
            settings,
            0,
            folds,
            Evidence(first_decay=1e-2, start=2),
            lags=lagged.lags,
            source=lagged.source,
            restart=lagged.restarts(horizon),
            starts=starts,
        )

    @cached_property
    def n_weights(self) -> int:
        return int(self.starts.shape[1])

    @cached_property
    def epoch_products(self) -> float:
        p, values = self.n_weights, np.count_nonzero(self.scaled.weight)
        carried = p * self.lags * self.sizes[-1] ** 2
        return float(len(self.restart) * (_STEP_PRODUCTS + 4 * carried) + (values + p) * p * p / 2)

    @property
    def curvature_rows(self) -> int:
        return 0

    @property
    def chunk_limits(self) -> tuple[int, int]:
        return 1, len(self)

    def batch(self, runs: range) -> Batch:
        return super().batch(runs)._replace(lags=self.lags, restart=self.restart.astype(np.int8))

    def _equations(self, values: int) -> int:
        return self.n_weights

    def _starts(self, runs: range, draws: Floats) -> Floats:
        return self.starts[runs.start : runs.stop]

    @cached_property
    def _decay(self) -> tuple[Floats, Floats, Ints]:
        """In each path, the lags of one column share a decay. The linear path's is weak."""
        path = np.r_[self.source, self.source.max() + 1]
        hidden = sum(self.settings.hidden_layer_sizes)
        bent = np.r_[path + len(path), np.full(hidden, 2 * len(path))][: hidden and None]
        group = np.unique(np.r_[bent, path], return_inverse=True)[1]
        prior = np.r_[np.full(len(bent), self.evidence.prior), np.full(len(path), _WEAK_PRIOR)]
        return np.full(len(group), self.evidence.first_decay), prior, group
