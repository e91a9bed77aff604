"""Builds and calls eigen_loop.cpp."""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

FOR_AVX2 = "-march=x86-64-v3"


@cache
def _train(target, real):
    if not (eigency := find_spec("eigency")):
        pytest.skip("eigency, which holds Eigen's headers, is not installed")
    headers = Path(eigency.submodule_search_locations[0]) / "eigen"
    flags = ["-std=c++17", "-O3", "-DNDEBUG", "-shared", "-fPIC", "-w", target, f"-I{headers}"]
    flags.append(f"-DREAL={real}")
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".cpp"), f"{folder}/loop.so"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
        train = ctypes.CDLL(library).train
    array, count = np.ctypeslib.ndpointer(flags="C"), ctypes.c_ssize_t
    train.argtypes = [array, count, ctypes.c_bool, array, array, count, array, count, count, array]
    return train


def prepare(workload, x, y, starts, target="-march=native", real="double"):
    if workload.solver != "lm":
        pytest.skip(f"this peer has no {workload.solver}")
    train, sizes, out = _train(target, real), np.array(workload.sizes), np.zeros((2, len(starts)))
    x, y, starts = (values.astype(real[0]) for values in (x, y, starts))
    problem = sizes, len(sizes) - 1, workload.logistic, x, y, len(x)

    def run():
        train(*problem, starts, len(starts), workload.epochs, out)
        return out

    return run
