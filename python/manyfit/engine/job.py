"""A job is the runs of one architecture on one dataset. It makes batches of them on demand."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyfit.arrays import HELD_OUT, TRAIN, VALIDATION, Floats, Ints, Roles
from manyfit.backends.batch import NEGATIVE, POSITIVE, SOLVERS, Batch, Options, encode
from manyfit.data.dataset import Dataset
from manyfit.data.splits import Folds, draw_validation
from manyfit.data.streams import Purpose, uniforms
from manyfit.engine.scaling import Scaled
from manyfit.engine.settings import Settings
from manyfit.engine.signs import weight_signs
from manyfit.engine.space import RAW, Space
from manyfit.engine.starts import draw_starts
from manyfit.model.ensemble import Stack
from manyfit.model.network import Network, count_weights, layers_of

MOST_WEIGHTS = {"lm": 100_000, "bayes": 100_000, "sgd": 5_000_000, "adam": 5_000_000}
MOST_EQUATIONS = 10_000  # A system of this size takes about 2 GB.
MOST_KEPT_WEIGHTS = 250_000_000  # 2 GB
_SHARE_ROWS_PER_WEIGHT, _FEWEST_SHARE_ROWS = 1.5, 256
_FREE_PRIOR = 1e3
_MOST_WEIGHT_RATIO = 1e6
_CHUNK_NUMBERS = 4_000_000  # of starts and splits, drawn at one time


class Evidence(NamedTuple):
    """How bayes tunes its decay. See `Options` for the formulas."""

    first_decay: float = 0.05
    start: int = 5
    every: int = 3
    prior_count: float = 0.5
    input_prior: float = 0.125
    prior: float = 0.125
    caution: float = 1.4
    down: float = 1 / 3
    up: float = 5.0
    per_input: bool = True
    groups: tuple[int, ...] = ()  # Without `per_input`, a further decay starts at these inputs.


@dataclass(frozen=True, eq=False)
class Job:
    """Run k depends only on the data, the settings, the seed and k."""

    data: Dataset
    scaled: Scaled
    settings: Settings
    seed: int
    folds: Folds | None = None  # Run k holds out fold k % len(folds).
    evidence: Evidence = Evidence()  # noqa: RUF009 (immutable)
    only: range | None = None  # other runs than the first n_restarts
    history_epochs: int = 0
    space: Space = RAW  # `scaled` is in it, and `data` is raw

    def __post_init__(self) -> None:
        settings, init = self.settings, self.settings.init
        if self.n_weights > (most := MOST_WEIGHTS[settings.solver]):
            way_out = " or solver='adam'" if most < MOST_WEIGHTS["adam"] else ""
            raise ValueError(
                f"A {'-'.join(map(str, self.sizes))} network has {self.n_weights:,} weights, and "
                f"solver={settings.solver!r} takes at most {most:,}. Use fewer units{way_out}."
            )
        if (
            settings.solver in ("lm", "bayes")
            and self._equations(self.data.y.size) > MOST_EQUATIONS
        ):
            raise ValueError(
                f"{self.n_weights:,} weights on {self.data.y.size:,} values are too many for "
                f"solver={settings.solver!r}: one of the two must be at most {MOST_EQUATIONS:,}, "
                "and under monotonic_cst the weights. Use fewer units or solver='adam'."
            )
        if settings.combine == "average" and self.n_weights * len(self) > MOST_KEPT_WEIGHTS:
            raise ValueError(
                f"Averaging {len(self):,} networks of {self.n_weights:,} weights would keep over "
                f"{MOST_KEPT_WEIGHTS:,} numbers. Lower n_restarts, or use combine='best'."
            )
        ends = self.data.x.shape[1], self.data.y.shape[1]
        if isinstance(init, Network) and (init.sizes[0], init.sizes[-1]) != ends:
            raise ValueError(
                f"init={init!r} does not suit data with {ends[0]} inputs and {ends[1]} outputs."
            )

    def __len__(self) -> int:
        return len(self.runs)

    @property
    def runs(self) -> range:
        return self.only or range(self.settings.n_restarts)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.scaled.x.shape[1], *self.settings.hidden_layer_sizes, self.scaled.y.shape[1]

    @cached_property
    def n_weights(self) -> int:
        return count_weights(self.sizes)

    @cached_property
    def _training_rows(self) -> int:
        return int(np.count_nonzero(self.data.role == TRAIN))

    def _equations(self, values: int) -> int:
        return self.n_weights if self.settings.monotonic_cst else min(self.n_weights, values)

    @property
    def _pass_products(self) -> int:
        """The multiply-adds for the errors and the gradient, roughly."""
        return self._training_rows * (4 * self.n_weights + 40 * sum(self.sizes[1:]))

    @cached_property
    def epoch_products(self) -> float:
        """The multiply-adds in one epoch of one run, roughly, with the curvature from all rows."""
        p, rows, products = self.n_weights, self._training_rows, self._pass_products + 1e4
        if self.settings.solver in ("lm", "bayes"):
            n = self._equations(rows * self.sizes[-1])
            products += n**3 / 2 + (n * n * sum(self.sizes) if n < p else rows * p * p / 2)
        return float(products)

    @cached_property
    def _is_single(self) -> bool:
        """Beside very heavy rows, single precision would round the others away."""
        weight = self.data.weight
        middle = np.partition(weight, len(weight) // 2)[len(weight) // 2]
        return self.settings.precision == "auto" and bool(
            weight.max() <= _MOST_WEIGHT_RATIO * middle
        )

    @property
    def curvature_rows(self) -> int:
        """Enough to pin down the weights, and no fewer than cost twice the gradient, since shares
        take a second pass. A linear model takes all rows, and so is exact after a few steps."""
        if not self._is_single or len(self.sizes) == 2:
            return 0
        p = self.n_weights
        return int(
            max(_SHARE_ROWS_PER_WEIGHT * p, _FEWEST_SHARE_ROWS, 4 * self._pass_products / p**2)
        )

    @property
    def run_products(self) -> float:
        """Those in a typical run."""
        settings = self.settings
        epochs = 5 * settings.n_iter_no_change if settings.early_stopping else settings.max_iter
        return self.epoch_products * (1 + min(epochs, settings.max_iter))

    @property
    def chunk_limits(self) -> tuple[int, int]:
        """How many runs fill the widest SIMD lanes, and the most to draw at one time."""
        if self.settings.solver in ("lm", "bayes"):
            in_lanes = self.epoch_products < 5e6
        else:
            in_lanes = min(self.settings.batch_size, len(self.data.x)) < 64
        numbers = self.n_weights + len(self.data.x)
        lanes = 16 if self._is_single else 8
        return lanes if in_lanes else 1, max(1, _CHUNK_NUMBERS // numbers)

    def batch(self, runs: range) -> Batch:
        settings, scaled = self.settings, self.scaled
        draws = uniforms(self.seed, Purpose.STARTS, runs, self.n_weights + 1)
        starts = self._starts(runs, draws[:, 1:])
        allowed = np.zeros(0, np.int8)
        if (signs := self._signs) is not None:
            # A drawn weight is turned round. A given one is only cut off, to stay near the given.
            turned = 0 if isinstance(settings.init, Network) else -starts
            starts = np.where(signs * starts < 0, turned, starts)
            allowed = (POSITIVE * (signs >= 0) + NEGATIVE * (signs <= 0)).astype(np.int8)
        sizes, activations = encode(self.sizes, settings.activations)
        return Batch(
            sizes,
            activations,
            self._options,
            scaled.x,
            scaled.y,
            scaled.weight,
            np.array(scaled.targets.scale),
            *self._decay,
            allowed,
            *self._roles(runs),
            starts,
            (draws[:, 0] * 2.0**53).astype(np.uint64),
        )

    def stack(self, weights: Floats) -> Stack:
        return self.space.raw(self.scaled.to_raw(weights, self.sizes, self.settings.activations))

    def _starts(self, runs: range, draws: Floats) -> Floats:
        settings, scaled = self.settings, self.scaled
        if isinstance(settings.init, Network):
            starts = scaled.from_raw(settings.init)[None]
        else:
            shape = self.sizes, settings.activations
            starts = draw_starts(settings.init, draws, *shape, scaled.input_range)
        if not scaled.targets.varies.all():  # Zero weights fit a constant target exactly.
            layers_of(starts, self.sizes)[-1][..., ~scaled.targets.varies] = 0
        return starts

    def _roles(self, runs: range) -> tuple[Roles, Ints]:
        data, settings = self.data, self.settings
        if self.folds is not None:
            return data.roles(self.folds.held, HELD_OUT), np.array(runs) % len(self.folds)
        roles = data.role[None].copy()
        if settings.early_stopping and not (data.role == VALIDATION).any():
            # Runs that compete must share a split, or the easiest split would win.
            own = runs if settings.combine == "average" else range(1)
            fraction = settings.validation_fraction
            aside = draw_validation(data.training_units(), fraction, data.ordered, self.seed, own)
            roles = data.roles(data.sparing(aside), VALIDATION)
        return roles, np.arange(len(runs)) % len(roles)

    @cached_property
    def _signs(self) -> Ints | None:
        if self.settings.monotonic_cst is None:
            return None
        inputs = np.array(self.settings.monotonic_cst)[self.scaled.inputs.varies]
        return weight_signs(self.sizes, inputs, np.sign(self.scaled.targets.scale))

    @cached_property
    def _decay(self) -> tuple[Floats, Floats, Ints]:
        """Per fan: the decay, and for bayes its prior and its group."""
        fans = np.array(self.sizes[:-1]) + 1
        is_bias = np.zeros(fans.sum(), bool)
        is_bias[fans.cumsum() - 1] = True
        # Each input is a group, then each layer's biases and each later layer's other weights.
        opens_group = is_bias.copy()
        opens_group[1:] |= is_bias[:-1]
        opens_group[: fans[0] if self.evidence.per_input else 1] = True
        opens_group[list(self.evidence.groups)] = True
        prior = np.full(len(is_bias), self.evidence.prior, float)
        prior[: fans[0] - 1] = self.evidence.input_prior
        if self.folds is not None:
            # Targets are centred on all rows, so decay on the last bias would leak a fold's values.
            prior[-1] = _FREE_PRIOR
        if self.settings.solver == "bayes":
            decay = np.full(len(is_bias), self.evidence.first_decay)
        else:
            decay = self.settings.alpha * ~is_bias
        return decay, prior, opens_group.cumsum() - 1

    @cached_property
    def _options(self) -> Options:
        settings, evidence = self.settings, self.evidence
        down, up = (evidence.down, evidence.up) if settings.solver == "bayes" else (0.1, 10.0)
        return Options(
            solver=SOLVERS.index(settings.solver),
            max_iter=settings.max_iter,
            patience=settings.n_iter_no_change,
            batch_size=settings.batch_size,
            early_stopping=settings.early_stopping,
            tol=settings.tol,
            gradient_tol=settings.gradient_tol,
            loss_goal=settings.loss_goal,
            damping=settings.damping,
            damping_down=down,
            damping_up=up,
            learning_rate=settings.learning_rate_init,
            momentum=settings.momentum,
            evidence_start=evidence.start,
            evidence_every=evidence.every,
            prior_count=evidence.prior_count,
            noise_caution=evidence.caution,
            single=self._is_single,
            curvature_rows=self.curvature_rows,
        )
