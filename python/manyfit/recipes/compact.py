"""One small network that mimics a model where there are data (Bucila, Caruana and Niculescu-Mizil
2006). It learns the model's own predictions, at made-up rows among the real ones."""

import warnings
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from manyfit import backends
from manyfit.arrays import Floats
from manyfit.backends import Backend
from manyfit.backends.threads import one_blas_thread
from manyfit.data.dataset import Dataset
from manyfit.data.streams import RandomState, resolve_seed, sample_rows
from manyfit.engine.job import MOST_EQUATIONS, Job
from manyfit.engine.scaling import Scaled
from manyfit.engine.scheduler import Scheduler, Task, together
from manyfit.engine.settings import BAYES
from manyfit.engine.space import RAW, Space
from manyfit.model.calibration import Calibration
from manyfit.model.ensemble import Ensemble, Stack, within
from manyfit.model.functions import Chain
from manyfit.model.metrics import weighted_mean
from manyfit.model.model import REFUSAL, Model, as_model
from manyfit.model.network import Network, count_weights, layers_of
from manyfit.options import check_int
from manyfit.progress import working

_SHARE, _FEWEST_WEIGHTS, _MOST_WEIGHTS, _FIRST_WEIGHTS = 10, 60, 800, 40
# A miss of this times the root of the weights, in units of the model's own error, is not worth
# doubling them for. It adds 0.5% to the error at 50 weights, and 4% at 400.
_CLOSE = 0.014
_NOTICEABLE = 0.15  # a loss to warn of
_ROWS_PER_WEIGHT, _FEWEST_ROWS, _CHECK_ROWS = 8, 1000, 2000
_MOST_ANCHORS, _NEIGHBOURS = 4000, 12
_RUNG = 4.0
_EPOCHS, _DECAY = 50, 1e-3


class _Pupil(NamedTuple):
    ensemble: Ensemble
    trained: Network  # its layers after those of the space
    miss: float  # of the worst output, over the model's own error


@working("Making it compact")
def compact(model: Any, max_weights: int | None = None, *, random_state: RandomState = 0) -> Model:
    """One small network of tanh units that predicts nearly as the model does, inside the data.

    It grows until it adds only a few percent to the error, or reaches the limit. Its `note` says
    what was lost, and its `rmse` and intervals include that. Bounds and `monotonic_cst` still hold.

    Parameters
    ----------
    model : a fitted estimator or a Model, without memory
    max_weights : int, optional
        By default a tenth of the model's, but at most 800, and at least 60 or four units.
    random_state : int
    """
    whole, seed = as_model(model), resolve_seed(random_state)
    if not whole.rests_in_its_rows:
        raise ValueError("A dynamic model cannot be made compact. Fit one with fewer hidden_units.")
    front = _front_sizes(_space(whole), len(whole.schema.features))
    fewest = max(_FEWEST_WEIGHTS, count_weights((*front, 4, len(whole.schema.outputs))))
    most = max(min(_weights_of(whole) // _SHARE, _MOST_WEIGHTS), fewest)
    most = most if max_weights is None else check_int("max_weights", max_weights, 1, MOST_EQUATIONS)
    if (
        isinstance(whole.function, Ensemble)
        and len(whole.function) == 1
        and _weights_of(whole) <= most
    ):
        return whole
    backend = backends.load(whole.backend, whole.n_jobs)
    with one_blas_thread():
        lesson = _Lesson(whole, seed, backend)
        return _as_model(whole, Scheduler(backend).one(_sweep(lesson, most)), lesson)


def _weights_of(model: Model) -> int:
    if isinstance(function := model.function, Chain):
        return _weights_of(function.first) + _weights_of(function.second)
    if isinstance(function, Ensemble):
        return sum(stack.weights.size for stack in function.stacks)
    return model.training.x.size


class _Lesson:
    """Made-up rows, and what the model says of them."""

    def __init__(self, model: Model, seed: int, backend: Backend) -> None:
        from scipy.spatial import KDTree

        self.model, self.bounds = model, getattr(model.last_stage.function, "bounds", None)
        self._rng, self._seed, self._backend = np.random.default_rng(seed), seed, backend
        self._ruler, self.space = model.schema.ruler, _space(model)
        x, spread = self._ruler.even(model.training.x), np.nanstd(model.training.y, axis=0)
        error = np.where(np.isnan(model.rmse), spread / 30, model.rmse)
        self._error, self._spread = np.fmax(error, 1e-6 * spread) + 1e-150, x.std(axis=0)
        self._ends = model.training.x.min(axis=0), model.training.x.max(axis=0)
        self._anchors = np.unique(x[sample_rows(len(x), _MOST_ANCHORS)], axis=0)
        scaled = self._anchors / np.where(np.ptp(x, axis=0) > 0, self._spread, np.inf)
        ranks = list(range(1, min(_NEIGHBOURS, len(scaled)) + 1))
        gaps, self._near = KDTree(scaled).query(scaled, ranks)
        self._gaps = gaps[:, :4].max(axis=1, keepdims=True) / np.sqrt(x.shape[1])
        self._check = self.rows(_CHECK_ROWS)
        self._expected, self._allowed = model.mean(self._check), self._errors(self._check)

    def rows(self, size: int) -> Floats:
        """Each lies among a real row and its neighbours, as a new real row would."""
        rng, x = self._rng, self._anchors
        own = np.resize(rng.permutation(len(x)), size)
        shape = size, x.shape[1]
        one, two = x[self._near[own, rng.integers(self._near.shape[1], size=(2, size))]]
        # Some only mix the neighbours' values, since a plant or a design uses few.
        mixed = np.choose(rng.integers(3, size=shape), [x[own], one, two])
        made = x[own] + sum(rng.uniform(-0.25, 0.75, (size, 1)) * (v - x[own]) for v in (one, two))
        made += self._gaps[own] * self._spread * rng.normal(size=shape)
        made = np.where(rng.random((size, 1)) < 0.5, mixed, made)
        for flags in self.model.schema.flags.values():
            other = np.where(rng.random(size) < 0.3, rng.integers(len(x), size=size), own)
            made[:, flags] = x[other][:, flags]
        return np.asarray(np.clip(self._ruler.raw(made), *self._ends))

    def _errors(self, x: Floats) -> Floats:
        """The model's own, (rows, outputs). Where it is more precise than usual, so is the
        pupil."""
        low, high = self.model.interval(x, 0.68)
        return np.asarray(np.fmax(np.fmin((high - low) / 2, self._error), self._error / 30))

    def pupil(self, hidden: tuple[int, ...], before: _Pupil | None) -> Task[_Pupil]:
        weights = count_weights((self._check.shape[1], *hidden, len(self._error)))
        x = self.rows(max(_FEWEST_ROWS, _ROWS_PER_WEIGHT * weights))
        smooth = self.model
        if isinstance(smooth.function, Ensemble):  # The bounds then cut both off alike.
            smooth = replace(smooth, function=replace(smooth.function, bounds=None))
        data = self.space.of(
            Dataset.listed(x, smooth.mean(x), None, None, None, False), self._backend
        )
        scaled = Scaled.of(data, "standard", "identity")
        weight = np.square(scaled.targets.scale / self._errors(x))
        settings = replace(
            BAYES,
            hidden_layer_sizes=hidden,
            activation=("tanh",) * len(hidden),
            solver="lm",
            n_restarts=1,
            max_iter=_EPOCHS,
            alpha=_DECAY,
            init="nguyen-widrow",
            monotonic_cst=self.model.directions,
        )
        scaled = replace(scaled, weight=weight / weight.mean())
        job = Job(data, scaled, settings, self._seed)
        if before:
            job = replace(job, settings=replace(job.settings, init=_grown(job, before)))
        (runs,) = yield [job]
        ensemble = Ensemble.of(self.space.raw(runs.stack()), self.bounds)
        misses = (ensemble.predict(self._check, self._backend) - self._expected) / self._allowed
        return _Pupil(
            ensemble, next(iter(runs.stack())), float(np.sqrt(np.mean(misses**2, axis=0)).max())
        )


def _space(model: Model) -> Space:
    """An input that spans decades first passes a ladder of tanh units, whose sum is like its log.
    The others then each pass one that is nearly straight."""
    x, (low, knee) = model.training.x, model.schema.ruler
    if not knee.any():
        return RAW
    units, owner = [], []
    for i, (middle, span) in enumerate(zip(x.mean(axis=0), np.ptp(x, axis=0), strict=True)):
        rungs = int(np.log(span / knee[i]) / np.log(_RUNG)) + 3 if knee[i] else 1
        for scale in knee[i] * _RUNG ** np.arange(rungs) if knee[i] else [4 * span or 1]:
            units.append(np.r_[np.eye(len(low))[i], -(low[i] if knee[i] else middle)] / scale)
            owner.append(i)
    sums = np.vstack([np.eye(len(low))[owner], 0 * low])
    return Space(Stack.layered([np.transpose(units), sums], ("tanh", "identity")))


def _front_sizes(space: Space, inputs: int) -> tuple[int, ...]:
    return space.front.sizes[:-1] if space.front else (inputs,)


def _grown(job: Job, before: _Pupil) -> Network:
    """The smaller network, with new units that do nothing yet."""
    old, new = before.trained, job.batch(range(1)).starts
    known = layers_of(job.scaled.from_raw(old), (job.sizes[0], *old.sizes[1:]))
    for block, own in zip(layers_of(new[0], job.sizes), known, strict=True):
        kept = block[:, : own.shape[1]]
        kept *= 1e-3
        kept[: len(own) - 1], kept[-1] = own[:-1], own[-1]
    return next(iter(job.stack(new)))


def _shapes(inputs: tuple[int, ...], outputs: int, most: int) -> list[tuple[int, ...]]:
    """The largest of one hidden layer, and of two, that have at most so many weights."""
    found = []
    for shares in ((1.0,), (1.0, 0.7)):
        each = (tuple(round(share * units) for share in shares) for units in count(len(shares)))
        found += list(takewhile(lambda h: count_weights((*inputs, *h, outputs)) <= most, each))[-1:]
    return found


def _sweep(lesson: _Lesson, most: int) -> Task[Ensemble]:
    """The size doubles until a network is close enough."""
    schema, best, tried = lesson.model.schema, None, set[tuple[int, ...]]()
    latest = dict[int, _Pupil]()
    ends = _front_sizes(lesson.space, len(schema.features)), len(schema.outputs)
    for halvings in range(int(np.log2(max(most / _FIRST_WEIGHTS, 1))), -1, -1):
        shapes = [shape for shape in _shapes(*ends, most >> halvings) if shape not in tried]
        tried.update(shapes)
        pupils = yield from together([lesson.pupil(s, latest.get(len(s))) for s in shapes])
        latest |= dict(zip(map(len, shapes), pupils, strict=True))
        best = min([*pupils, *filter(None, [best])], key=lambda each: each.miss, default=None)
        if best and best.miss < _CLOSE * np.sqrt(most >> halvings):
            break
    if best is None:
        raise ValueError(
            f"The smallest network has {count_weights((*ends[0], 1, ends[1]))} weights."
        )
    return best.ensemble


def _rms(values: Floats) -> Floats:
    return np.sqrt(weighted_mean(values**2, np.ones(len(values))))


def _as_model(whole: Model, ensemble: Ensemble, lesson: _Lesson) -> Model:
    """Its held-out predictions are the model's, plus its own misses: those at made-up rows, or if
    it is worse those at the real rows, where what it smooths away is detail that the data show."""
    small, rows = replace(whole, function=ensemble, errors=None, origin=None), whole.training
    made, real = (
        small.mean(x) - whole.mean(x) for x in (lesson.rows(max(_CHECK_ROWS, len(rows.x))), rows.x)
    )
    miss, before = np.maximum(_rms(made), _rms(real)), whole.rmse
    after = np.hypot(before, miss)
    calibrator: Calibration | str = "The model that it mimics had none of its own."
    if whole.has_intervals and not isinstance(whole.function, Chain):
        own = whole.calibration
        errors, made = rows.y - own.mean, made[: len(real)]
        misses = np.where(_rms(errors - real) > _rms(errors - made), real, made)
        after = np.fmax(after, before * _rms(errors - misses) / (_rms(errors) + 1e-150))
        mean, variance = within(own.mean + misses, lesson.bounds), 0 * own.variance
        calibrator = replace(own, mean=mean, variance=variance, committee=None, usual_variance=0.0)
    verdicts, notes, spread = {}, [], np.nanstd(rows.y, axis=0)
    for o, name in enumerate(whole.schema.output_names):
        loss = after[o] / max(before[o], 1e-150) - 1
        words = f"{name} misses the full model's by {miss[o]:.2g} (RMS)"
        notes.append(
            words + f", which adds about {max(loss, 0.01):.0%} to its error" * bool(loss == loss)
        )
        if name in whole.verdicts:
            verdicts[name] = _verdict(whole.verdicts[name], 1 - (after[o] / spread[o]) ** 2)
        if loss > _NOTICEABLE:
            warnings.warn(
                f"The compact network's {notes[-1]}. Try more `max_weights=`.", stacklevel=4
            )
    note = f"This is a compact network of {_weights_of(small):,} weights, in place of "
    note += f"{_weights_of(whole):,}. Its {'. Its '.join(notes)}."
    rmse = None if np.isnan(after).any() else tuple(after.tolist())
    return replace(small, calibrator=calibrator, verdicts=verdicts, errors=rmse, note=note)


def _verdict(whole: str, explained: float) -> str:
    """It is never better than the full model's, whose reasons for doubt still hold."""
    share = f"it explains about {min(explained, 0.99):.0%} of the variance."
    if whole.startswith(REFUSAL):
        return whole
    if not explained > 0.1:
        return f"{REFUSAL}: it is too small to follow the full model."
    if whole.startswith("Useful"):
        return f"{'Useful' if explained > 0.5 else 'Weak'}: {share}"
    return f"Weak: {share} The full model was weak too."
