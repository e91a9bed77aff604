"""Random numbers that depend only on the seed, their purpose and the run's number."""

from enum import IntEnum
from functools import lru_cache
from numbers import Integral

import numpy as np

from manyfit.arrays import Floats, Ints

RandomState = int | np.random.RandomState | np.random.Generator | None


class Purpose(IntEnum):
    STARTS = 0
    VALIDATION = 1
    FOLDS = 2
    SUBSET = 3
    SAMPLE = 4
    CENTRES = 5


def resolve_seed(random_state: RandomState) -> int:
    """The seed itself, or a draw. None draws from NumPy's global state, as in scikit-learn."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    if isinstance(random_state, Integral) and 0 <= random_state < 2**64:
        return int(random_state)
    raise ValueError(
        "random_state must be None, a whole number from 0 to 2**64 - 1 or a NumPy generator, "
        f"not {random_state!r}."
    )


def uniforms(seed: int, purpose: Purpose, runs: range, count: int) -> Floats:
    """(runs, count) draws from [0, 1). Philox jumps straight to the first run's place."""
    blocks = -(-count // 4)  # One step of the counter gives four numbers.
    bits = np.random.Philox(key=seed + (purpose << 64), counter=runs.start * blocks)
    return np.random.Generator(bits).random((len(runs), 4 * blocks))[:, :count]


def sample_rows(rows: int, most: int) -> Ints:
    """Up to `most` positions, in order and always the same. A stride would alias with a design."""
    if rows <= most:
        return np.arange(rows)
    return _sample(rows, most).copy()


@lru_cache(16)  # A small fit asks for the same few each time, and would feel the cost.
def _sample(rows: int, most: int) -> Ints:
    return np.sort(np.argpartition(uniforms(0, Purpose.SAMPLE, range(1), rows)[0], most)[:most])
