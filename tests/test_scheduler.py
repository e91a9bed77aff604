import _thread
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest

from manyfit import backends
from manyfit.backends.threads import count_threads
from support import lm, process

CASES = {
    "primal": {},
    "dual": {"hidden": (14,), "alpha": 0.01},
    "both systems": {"hidden": (10,)},
    "large": {"hidden": (12, 8), "early_stopping": False, "max_iter": 5},
    "bayes": {"solver": "bayes", "hidden": (14,), "early_stopping": True},
    "sgd": {"solver": "sgd"},
    "adam": {"solver": "adam", "batch_size": 16},
    "ordered": {"ordered": True},
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_depends_on_neither_threads_nor_other_runs(backend, case):
    X, y = process()
    groups = np.arange(60) ** 2 // 250  # so that the runs differ in their numbers of rows
    one, many, few, single = (
        lm(**CASES[case], backend=backend, n_jobs=jobs, n_restarts=runs).fit(X, y, groups=groups)
        for jobs, runs in [(1, 100), (8, 100), (1, 10), (1, 1)]
    )
    assert one.networks_ == many.networks_
    assert one.networks_[:10] == few.networks_
    assert one.networks_[:1] == single.networks_
    pd.testing.assert_frame_equal(one.runs_, many.runs_, check_exact=True)


def test_a_thousand_restarts_leave_the_first_ten_unchanged():
    few, many = (lm(n_restarts=n, combine="best").fit(*process()).runs_ for n in (10, 1000))
    pd.testing.assert_frame_equal(few, many[:10], check_exact=True)


@pytest.mark.parametrize("solver", ["lm", "bayes", "adam"])
def test_threads_that_share_one_run_change_no_bit(backend, solver):
    X, y = process(40_000, 6)
    params = {"solver": solver, "n_restarts": 1, "max_iter": 3, "batch_size": 10**6}
    one, five = (lm((16,), n_jobs=n, backend=backend, **params).fit(X, y) for n in (1, 5))
    assert one.networks_ == five.networks_
    np.testing.assert_array_equal(one.predict(X), five.predict(X))


@pytest.mark.parametrize("solver", ["lm", "adam"])
def test_ctrl_c_ends_an_endless_fit(backend, solver):
    X, y = process(5000, noise=1)
    off = {"early_stopping": False, "tol": 0, "gradient_tol": 0}
    model = lm((40, 30), solver=solver, backend=backend, n_restarts=1, max_iter=0, **off).fit(X, y)
    threads = threading.active_count()
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_iter=10**9, n_restarts=100).fit(X, y)
    timer.join()
    assert threading.active_count() == threads


def test_python_runs_while_a_fit_trains(backend):
    X, y = process(3000, noise=1)
    model = lm((30,), n_restarts=1, early_stopping=False, max_iter=1, backend=backend).fit(X, y)
    ticks = 0
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(model.set_params(max_iter=200, tol=0).fit, X, y)
        while not fitting.done():
            time.sleep(0.001)
            ticks += 1
    assert ticks > 20


def fit_networks(seed=0):
    return lm(n_restarts=200, n_jobs=2, random_state=seed).fit(*process()).networks_


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_fit():
    expected = fit_networks()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_networks).get(60) == expected


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_networks, range(4))) == list(map(fit_networks, range(4)))


def test_all_cores_unless_inside_another_pool(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert count_threads(None) == count_threads(-1) == cores
    inside = joblib.Parallel(2)(joblib.delayed(count_threads)(None) for _ in range(2))
    assert inside == [max(1, cores // 2)] * 2


def test_progress_is_shown_on_request(capsys, monkeypatch):
    monkeypatch.setattr("manyfit.progress._PATIENCE", 0)
    monkeypatch.setattr("manyfit.progress._LOG_EVERY", 1e-3)
    lm(verbose=True, n_restarts=1200).fit(*process())
    assert "/1,200" in capsys.readouterr().err


@pytest.mark.skipif(not backends.instruction_sets(), reason="the C++ core was not built")
def test_the_instruction_set_can_be_overridden(monkeypatch):
    monkeypatch.setenv("MANYFIT_ISA", "baseline")
    assert lm().fit(*process()).backend_ == "cpp-baseline"
    monkeypatch.setenv("MANYFIT_ISA", "sve")
    with pytest.raises(ValueError, match=r"MANYFIT_ISA.*'sve'"):
        lm().fit(*process())


def run_python(code):
    setup = "import sys, manyfit as mf\nX, y = [[0.], [1], [2], [4]], [0, 1, 4, 9]\n"
    return subprocess.run([sys.executable, "-c", setup + code], capture_output=True, text=True)


@pytest.mark.skipif(not backends.instruction_sets(), reason="the C++ core was not built")
def test_unused_libraries_are_not_imported():
    code = """
mf.NetRegressor().fit(X, y).predict(X)
print({"numba", "matplotlib", "onnx", "xlsxwriter", "distributed"} & set(sys.modules))"""
    assert run_python(code).stdout == "set()\n"


def test_without_the_core_numba_takes_over_and_says_so_once():
    code = """
sys.modules["manyfit.backends._cpu"] = None
for solver in ("lm", "bayes"):
    print(mf.NetRegressor((2,), solver=solver).fit(X, y).backend_)"""
    done = run_python(code)
    assert done.stdout.split() == ["numba", "numba"]
    assert done.stderr.count("C++ core was not built") == 1


def test_numba_compiles_once_for_all_architectures():
    from manyfit.backends import jit

    for hidden, outputs in [((), 1), ((3,), 2), ((4, 3, 2), 1)]:
        for solver in ("lm", "bayes"):
            lm(hidden, solver=solver, backend="numba").fit(*process(outputs=outputs))
    assert len(jit.compiled("by_levenberg").signatures) == 1
