"""Finds the arithmetic: the C++ core for this CPU, or Numba where that was not built."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from manyfit.arrays import Ints
from manyfit.backends.batch import Batch, Results

INSTRUCTION_SETS = ("avx512", "avx2", "baseline")  # widest first
NAMES = ("auto", "cpp", "numba", *(f"cpp-{isa}" for isa in INSTRUCTION_SETS))


@dataclass(frozen=True)
class Backend:
    """Kernels that release the GIL. It pickles by name."""

    name: str
    n_jobs: int | None = None

    @property
    def kernels(self) -> ModuleType:
        return _kernels(self.name)

    def prepare(self, example: Callable[[], Batch]) -> None:
        """Compiles now, where Ctrl-C is heard, what a worker thread would compile on first use."""
        if self.name == "numba":
            self.train(example(), cancel=np.ones(1, np.int64))

    def train(
        self, batch: Batch, threads: int = 1, cancel: Ints | None = None, history_epochs: int = 0
    ) -> Results:
        """Trains every run. Setting `cancel[0]` ends the call early, with useless results."""
        results = Results.empty(batch, history_epochs)
        cancel = np.zeros(1, np.int64) if cancel is None else cancel
        self.kernels.train(batch, results, threads, cancel)
        return results


@cache
def _kernels(name: str) -> ModuleType:
    module = "jit" if name == "numba" else f"_core_{name.removeprefix('cpp-')}"
    return import_module(f"{__name__}.{module}")


@cache
def instruction_sets() -> tuple[str, ...]:
    """Those that were built and that this CPU can run, widest first."""
    if find_spec(f"{__name__}._cpu") is None:
        return ()
    runnable = import_module(f"{__name__}._cpu").runnable()
    return tuple(isa for isa in runnable if find_spec(f"{__name__}._core_{isa}"))


@cache
def _fall_back() -> str:
    warnings.warn(
        "manyfit's C++ core was not built, so it runs on Numba, which is slower and compiles on "
        "first use. For the core, install a C++17 compiler and reinstall manyfit.",
        stacklevel=2,
    )
    return "numba"


def load(name: str = "auto", n_jobs: int | None = None) -> Backend:
    """The backend of that name. MANYFIT_ISA overrides the instruction set of "auto" and "cpp"."""
    if name not in NAMES:
        raise ValueError(f"backend must be one of {list(NAMES)}, not {name!r}.")
    if name == "numba":
        return Backend(name, n_jobs)
    usable = instruction_sets()
    if not usable:
        if name == "auto":
            return Backend(_fall_back(), n_jobs)
        raise ValueError(
            f"backend={name!r} needs the C++ core, which was not built. Install a C++17 compiler "
            "and reinstall manyfit, or use backend='numba'."
        )
    isa = name.partition("-")[2] or os.environ.get("MANYFIT_ISA") or usable[0]
    if isa not in usable:
        asker = f"backend={name!r}" if "-" in name else "MANYFIT_ISA"
        raise ValueError(
            f"{asker} asks for the instruction set {isa!r}, but this machine runs {list(usable)}."
        )
    return Backend(f"cpp-{isa}", n_jobs)


def is_usable(name: str) -> bool:
    """A file may name a backend that this machine lacks."""
    try:
        load(name)
    except ValueError:
        return False
    return True
