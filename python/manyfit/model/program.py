"""A model's arithmetic, described once for every export format to render.

All values lie in one vector. The features come first, and each step fills a stretch of it from
earlier values: v[at : at + units] = activation(v[reads] @ weights + bias).
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.backends.activations import ACTIVATIONS
from manyfit.model.functions import Chain
from manyfit.model.model import Model
from manyfit.model.network import Network
from manyfit.model.noise import Noise

_FUNCTIONS = {name: each.value for name, each in ACTIVATIONS.items()}
_FUNCTIONS |= {"exp": np.exp, "sqrt": np.sqrt}


class Step(NamedTuple):
    reads: Ints
    at: int
    weights: Floats  # (reads, units)
    bias: Floats
    activation: str

    @property
    def writes(self) -> Ints:
        return self.at + np.arange(len(self.bias))

    @property
    def block(self) -> Floats:
        return np.vstack([self.weights, self.bias])


@dataclass
class Program:
    size: int
    steps: list[Step] = field(default_factory=list)
    # The places of the predictions and, if it has intervals, of their low ends and their high ends
    results: list[Ints] = field(default_factory=list)

    @classmethod
    def of(cls, model: Model, coverage: float | None = None) -> Program:
        program = cls(len(model.schema.features))
        program.results = _compiled(program, model, np.arange(program.size), coverage)
        return program

    @property
    def n_weights(self) -> int:
        return sum(step.weights.size + step.bias.size for step in self.steps)

    @property
    def is_chain(self) -> bool:
        """Whether each step reads the one before, as the layers of one network do."""
        return all(np.array_equal(a.writes, b.reads) for a, b in pairwise(self.steps))

    def evaluate(self, x: Floats) -> Floats:
        """Every value, (rows, size)."""
        v = np.pad(x, ((0, 0), (0, self.size - x.shape[1])))
        for step in self.steps:
            z = v[:, step.reads] @ step.weights + step.bias
            v[:, step.writes] = _FUNCTIONS[step.activation](z)
        return v

    def reserve(self, rows: int, count: int) -> Ints:
        """Places side by side, which a spreadsheet can then read as one range."""
        self.size += rows * count
        return np.arange(self.size - rows * count, self.size).reshape(rows, count)

    def add(
        self,
        reads: Ints,
        weights: Floats,
        bias: Floats | float = 0.0,
        activation: str = "identity",
        to: Ints | None = None,
    ) -> Ints:
        """Returns the places that the step fills."""
        to = self.reserve(1, weights.shape[1])[0] if to is None else to
        self.steps.append(Step(reads, int(to[0]), weights, bias + np.zeros(len(to)), activation))
        return to


def _compiled(program: Program, model: Model, x: Ints, coverage: float | None) -> list[Ints]:
    if isinstance(chain := model.function, Chain):
        (inner,) = _compiled(program, chain.first, x[list(chain.drivers)], None)
        return _compiled(program, chain.second, np.r_[x, inner][list(chain.reads)], coverage)
    ensemble, bounds = model.ensemble, model.ensemble.bounds
    each = _networks(program, list(ensemble), x)
    mean = middle = _mean(program, each, ensemble.network_shares, bounds)
    if coverage is None:
        return [mean]
    calibration, eye = model.calibration, np.eye(len(mean))
    if calibration.committee:
        ensemble = calibration.committee
        each = _networks(program, list(ensemble), x)
        middle = _mean(program, each, ensemble.network_shares, ensemble.bounds)
    # As in `Calibration`: width^2 = (floor * the noise's size)^2 + the networks' variance
    squares = program.reserve(len(each) if len(each) > 1 else 0, len(mean))
    for own, to in zip(each, squares, strict=False):
        pair = np.r_[_within(program, own, ensemble.bounds), middle]
        program.add(pair, np.vstack([eye, -eye]), 0.0, "square", to)
    parts = program.reserve(1 + bool(len(squares)), len(mean))
    if len(squares):
        shares, usual = _diagonals(ensemble.network_shares), calibration.usual_variance
        program.add(squares.ravel(), shares, -usual, "relu", parts[1])
    for o, floor in enumerate(np.nan_to_num(calibration.floor, nan=1)):
        noise = calibration.noise[o] if calibration.noise else None
        _squared_noise(program, noise, floor, np.r_[x, mean[o]], parts[0, [o]])
    width = program.add(parts.ravel(), _diagonals(np.ones(parts.shape)), 0.0, "sqrt")
    factors = np.minimum(model.tails.factors(np.array([coverage]))[0], 1e150)
    lean = np.exp([noise.skew for noise in calibration.noise] or [0.0])
    ends = (
        program.add(np.r_[mean, width], np.vstack([eye, eye * reach]))
        for reach in (-factors / lean, factors * lean)
    )
    return [mean, *(_within(program, end, bounds) for end in ends)]


def _diagonals(factors: Floats) -> Floats:
    """The weights that sum rows of values, each output by itself."""
    return np.vstack([np.diag(row) for row in factors])


def _networks(program: Program, networks: list[Network], x: Ints) -> Ints:
    """The places of each one's outputs, in raw units."""
    ends = program.reserve(len(networks), networks[0].sizes[-1])
    for network, to in zip(networks, ends, strict=True):
        layers = list(zip(network.coefs, network.intercepts, network.activations, strict=True))
        scale, offset, reads = network.output_scale, network.output_offset, x
        weights, bias = layers.pop()[:2] if layers[-1][2] == "identity" else (np.eye(len(to)), 0)
        for layer in layers:
            reads = program.add(reads, *layer)
        program.add(reads, weights * scale, bias * scale + offset, to=to)
    return ends


def _mean(program: Program, each: Ints, shares: Floats, bounds: Floats | None) -> Ints:
    is_alone = shares.shape[0] == 1 and (shares == 1).all()
    mean = each[0] if is_alone else program.add(each.ravel(), _diagonals(shares))
    return _within(program, mean, bounds)


def _within(program: Program, y: Ints, bounds: Floats | None) -> Ints:
    """relu(y) - relu(-y) + relu(low - y) - relu(y - high) is y to the last bit between the bounds,
    and is two plain layers. At a bound of 0, two of its terms cancel."""
    if bounds is None:
        return y
    terms = [
        (o, slope, shift, sign)
        for o, (low, high) in enumerate(bounds.T.tolist())
        for slope, shift, sign, is_needed in (
            (1, 0, 1, high != 0),
            (-1, 0, -1, low != 0),
            (-1, low, 1, -np.inf < low != 0),
            (1, -high, -1, np.inf > high != 0),
        )
        if is_needed
    ]
    output, slope, shift, sign = np.array(terms, float).T
    own = np.eye(len(y))[:, output.astype(int)]
    return program.add(program.add(y, own * slope, shift, "relu"), (own * sign).T)


def _squared_noise(
    program: Program, noise: Noise | None, floor: float, columns: Ints, to: Ints
) -> None:
    """Each curve falls back from its last height, by the share of each rise that is still ahead."""
    level, ahead, weights = np.log(floor), columns[-1:], np.zeros((1, 1))
    if noise and noise.columns:
        curve, k = np.nonzero(np.diff(noise.knots) > 0)
        gaps, rises = np.diff(noise.knots)[curve, k], np.diff(noise.heights)[curve, k]
        own = np.eye(len(noise.columns))[:, curve] / gaps
        done = program.add(columns[list(noise.columns)], own, -noise.knots[curve, k] / gaps, "relu")
        ahead, weights = program.add(done, -np.eye(len(done)), 1.0, "relu"), -rises[:, None]
        level += noise.heights[:, -1].sum()
    program.add(ahead, 2 * weights, 2 * level, "exp", to)
