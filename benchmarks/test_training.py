"""Time per epoch of each workload, through the public `fit`, beside each peer."""

from functools import cache, partial

import numpy as np
import pytest

from manyfit import backends
from peers import eigen_loop, jax_loop, libraries, numpy_loop
from workloads import WORKLOADS, starts_of

BACKENDS = [*(f"cpp-{isa}" for isa in backends.instruction_sets()), "numba"]
DOUBLE = "cpp-double"  # the widest instruction set with precision="double"
PEERS = {
    "eigen": eigen_loop.prepare,
    "eigen-float": partial(eigen_loop.prepare, real="float"),
    "eigen-avx2": partial(eigen_loop.prepare, target=eigen_loop.FOR_AVX2),
    "numpy": numpy_loop.prepare,
    "jax": jax_loop.prepare,
    "scipy": libraries.scipy,
    "scikit-learn": libraries.scikit_learn,
    "torch": libraries.torch,
}


@cache
def reference_errors(workload):
    return workload.estimator().fit(*workload.data()).runs_["train_mse"].to_numpy()


@pytest.mark.parametrize("contestant", [*BACKENDS, DOUBLE, *PEERS])
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_epoch(measure, workload, contestant):
    x, y = workload.data()
    if contestant == "eigen-avx2" and "cpp-avx2" not in BACKENDS:
        pytest.skip("this CPU has no AVX2")
    if contestant in PEERS:
        run = PEERS[contestant](workload, x, y, starts_of(workload.estimator(), x, y))
        _, errors = measure(workload.name, contestant, run, lambda result: result[0].sum())
    else:
        own = {"precision": "double"} if contestant == DOUBLE else {"backend": contestant}
        fit = partial(workload.estimator(**own).fit, x, y)
        fit()  # Numba loads its kernels
        model = measure(workload.name, contestant, fit, lambda m: m.runs_["epochs"].sum())
        errors = model.runs_["train_mse"]
    # No epoch may be cheap by being worse. Below the floor both have fitted exactly.
    floor, expected = 1e-9, np.median(reference_errors(workload)[: len(errors)])
    assert 1 / 3 < (np.median(errors) + floor) / (expected + floor) < 3
