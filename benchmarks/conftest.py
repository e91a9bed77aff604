"""Options of the benchmark command, and the report that it writes."""

from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

import report

FIGURES = []


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the folder of public tables")
    parser.addoption("--report", type=Path, default="build/benchmarks", help="where to write")


@pytest.fixture
def data_folder(request):
    return request.config.getoption("--data") or pytest.skip("no --data folder was given")


@pytest.fixture
def measure(benchmark):
    """measure(task, contestant, run) times run() on one BLAS thread, and files its best time.

    `count` turns the result into the amount of work that the time is to be divided by.
    """

    def timed(task, contestant, run, count=lambda result: 1, rounds=None):
        benchmark.group = task
        with threadpool_limits(1):
            result = benchmark.pedantic(run, rounds=rounds) if rounds else benchmark(run)
        if benchmark.stats:
            FIGURES.append((task, contestant, benchmark.stats.stats.min / count(result)))
        return result

    return timed


def pytest_terminal_summary(terminalreporter, config):
    if FIGURES:
        terminalreporter.write(report.write(FIGURES, config.getoption("--report")))
