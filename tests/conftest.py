import math
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from manyfit import backends
from manyfit.engine.runs import Runs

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


@pytest.fixture(scope="session", params=NATIVE)
def native(request):
    """For a comparison with Numba."""
    return request.param


@pytest.fixture(scope="session")
def outside_data():
    """Other people's data, which the project does not hold: see docs/benchmarks.md."""
    if "MANYFIT_DATA" not in os.environ:
        pytest.skip("MANYFIT_DATA does not name a data folder")
    return Path(os.environ["MANYFIT_DATA"])


@pytest.fixture
def trained(monkeypatch):
    """Counts the runs that are trained, and interrupts once `limit` chunks have been."""
    state, train = {"runs": 0, "limit": math.inf}, Runs.train

    def counting(job, runs, *rest):
        if state["limit"] <= 0:
            raise KeyboardInterrupt
        state.update(runs=state["runs"] + len(runs), limit=state["limit"] - 1)
        return train(job, runs, *rest)

    monkeypatch.setattr(Runs, "train", counting)
    return state


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
