"""The core against odd shapes, extreme values and wrong arguments. `make sanitize` runs these."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manyfit import backends
from manyfit.backends.activations import ACTIVATIONS, TRAINABLE
from manyfit.backends.batch import SOLVERS, STOPS, Batch, Options, Results
from manyfit.model.ensemble import Stack
from manyfit.model.network import count_weights
from support import random_course

NATIVE = [backends.load(f"cpp-{isa}") for isa in backends.instruction_sets()]
pytestmark = pytest.mark.parametrize("core", NATIVE, ids=lambda backend: backend.name)

EXTREMES = st.sampled_from([0, 1e-320, 1e-150, 1e150, -1e308, np.inf, np.nan])


@st.composite
def batches(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    hidden = rng.integers(1, rng.choice([4, 14]), rng.integers(0, 4))
    sizes = np.array([rng.integers(0, 10), *hidden, rng.choice([1, 1, 2, 3, 5])])
    lags = int(sizes[0] // sizes[-1] * (len(hidden) < 2) * (rng.random() < 0.4))
    weights, fans, outputs = count_weights(sizes), int((sizes[:-1] + 1).sum()), sizes[-1]
    activations = rng.integers(len(TRAINABLE), size=len(sizes) - 1)
    if lags:  # a closed loop
        activations = np.array([1] * len(hidden) + [0])
        weights, fans = weights + len(hidden) * sizes[0] * outputs, fans + len(hidden) * sizes[0]
    rows = rng.choice([1, 2, 7, 8, 9, 24, 47, 49, 96, 130, 257, 2100 if weights < 60 else 33])
    runs = rng.choice([0, 1, 2, 3, 8, 9, 17] if rows < 200 else [1, 3])
    roles = rng.choice(4, (3, rows), p=[0.7, 0.1, 0.1, 0.1]).astype(np.int8)
    roles[:, 0] = 0
    steps = int(rng.choice([1, 5, 48, 64, 10**9]))
    options = Options(
        int(rng.integers(2 if lags else len(SOLVERS))), 3, 2, steps, bool(rng.integers(2)),
        1e-6, 1e-9, 1e-9, 1e-3, 0.1, 10.0, 0.01, 0.9, 1, 1, 0.5, 1.0,
        bool(rng.integers(2)), int(rng.choice([0, 16, 300])) * (not lags),
    )  # fmt: skip
    return Batch(
        sizes,
        activations,
        options,
        rng.normal(size=(rows, sizes[0])),
        rng.normal(size=(rows, outputs)),
        rng.choice([0.5, 1, 2], (rows, outputs)),
        np.ones(outputs),
        np.full(fans, 0.1 if SOLVERS[options.solver] == "bayes" else rng.choice([0, 0.1])),
        np.ones(fans),
        rng.integers(fans, size=fans),
        rng.integers(4, size=rng.choice([0, 0, weights])).astype(np.int8),
        roles,
        rng.integers(3, size=runs),
        rng.normal(size=(runs, weights)) / 3,
        rng.integers(2**63, size=runs).astype(np.uint64),
        lags,
        (rng.random(rows * (lags > 0)) < 0.05).astype(np.int8),
    )


@settings(max_examples=150)
@given(batch=batches(), threads=st.sampled_from([1, 3]))
def test_a_run_in_any_batch_equals_the_run_alone(core, batch, threads):
    together = core.train(batch, threads, history_epochs=2)
    for run in range(len(batch.starts))[-2:]:
        own = {name: getattr(batch, name)[run : run + 1] for name in ("split", "starts", "keys")}
        alone = core.train(batch._replace(**own), history_epochs=2)
        for found, expected in zip(alone, together, strict=True):
            np.testing.assert_array_equal(found[0], expected[run])


@settings(max_examples=150)
@given(
    batch=batches(),
    name=st.sampled_from(["x", "y", "weight", "decay", "prior", "starts"]),
    value=EXTREMES,
)
def test_extreme_values_end_with_a_reason(core, batch, name, value):
    getattr(batch, name).flat[::3] = value
    results = core.train(batch)
    assert np.isin(results.stop, range(len(STOPS))).all()
    if len(batch.starts) and not batch.lags:
        names = tuple(list(ACTIVATIONS)[code] for code in batch.activations)
        stack = Stack(tuple(batch.sizes), names, results.weights, batch.y_scale, batch.y_scale)
        with np.errstate(all="ignore"):
            assert stack.predict(batch.x, core).shape == batch.y.shape


SPOILERS = [
    lambda a: None,
    lambda a: a[:-1],
    lambda a: a[::-1],
    lambda a: a[None],
    lambda a: np.zeros(a.shape, np.float32),
    lambda a: np.concatenate([a, a], axis=-1),
    lambda a: np.full_like(a, 127),
    lambda a: (-a - 1).astype(a.dtype),
    np.zeros_like,
    lambda a: np.broadcast_to(a, a.shape),  # read-only
    lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),  # unaligned
]


@settings(max_examples=400)
@given(batch=batches(), spoil=st.sampled_from(SPOILERS), data=st.data())
def test_no_argument_crashes_the_interpreter(core, batch, spoil, data):
    results = Results.empty(batch, 2)
    name = data.draw(st.sampled_from([*Batch._fields, *Results._fields, *Options._fields]))
    if name in ("options", "max_iter"):
        batch = batch._replace(options=None)
    elif name in Options._fields:
        value = data.draw(st.sampled_from([None, "1", -1, 0, 2**63 - 1, 2**70, np.nan, np.inf]))
        batch = batch._replace(options=batch.options._replace(**{name: value}))
    elif name == "lags":
        batch = batch._replace(lags=data.draw(st.sampled_from([None, -1, 0, 1, 2**40, 2**70])))
    elif name in Batch._fields:
        batch = batch._replace(**{name: spoil(getattr(batch, name))})
    else:
        results = results._replace(**{name: spoil(getattr(results, name))})
    errors = ValueError, RuntimeError, AttributeError
    with contextlib.suppress(*errors):
        assert core.kernels.train(batch, results, 1, np.zeros(1, np.int64)) is None
    with pytest.raises(errors):
        core.kernels.predict(
            batch.sizes, batch.activations, np.ones((1, 2, 5)), batch.x, np.empty((2, 2))
        )


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32), spoil=st.sampled_from([np.copy, *SPOILERS]), data=st.data())
def test_no_course_crashes_the_interpreter(core, seed, spoil, data):
    course, weights = random_course(seed)
    out, name = np.empty(course.y.shape), data.draw(st.sampled_from(course._fields))
    value = getattr(course, name)
    value = spoil(value) if np.ndim(value) else data.draw(st.sampled_from([-1, 0, 3, 2**62]))
    with contextlib.suppress(ValueError, RuntimeError):
        assert core.kernels.follow(course._replace(**{name: value}), weights, out) is None
