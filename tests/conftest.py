import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from manyfit import backends

settings.register_profile(
    "quick",
    max_examples=40,
    suppress_health_check=list(HealthCheck),
    derandomize=True,
    deadline=None,
    database=None,
)
settings.load_profile("quick")

NATIVE = [f"cpp-{isa}" for isa in backends.instruction_sets()]


@pytest.fixture(scope="session", params=[*NATIVE, "numba"])
def backend(request):
    """Every backend and instruction set that this machine can run."""
    return request.param


@pytest.fixture(scope="session")
def outside_data():
    """Other people's data, which the project does not hold: see docs/benchmarks.md."""
    if "MANYFIT_DATA" not in os.environ:
        pytest.skip("MANYFIT_DATA does not name a data folder")
    return Path(os.environ["MANYFIT_DATA"])
