"""Sweeps that are interrupted, spread over processes, or too large."""

import pickle
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest

import manyfit as mf
from manyfit.engine import checkpoint
from support import ROOT, lm, process

X, Y = process(300)


def sweep(estimator=None, **params):
    grid = {"hidden_layer_sizes": [(2,), (5,), (8,)]}
    return mf.NetSweep(estimator or lm(n_restarts=40), grid, **params)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.runs_, expected.runs_, check_exact=True)
    pd.testing.assert_frame_equal(found.summary_, expected.summary_, check_exact=True)
    assert found.best_estimator_.networks_ == expected.best_estimator_.networks_


@pytest.mark.parametrize("estimator", [lm(n_restarts=40), lm(n_restarts=40, combine="best")])
def test_a_sweep_resumes_on_other_threads(tmp_path, trained, estimator):
    expected, whole = sweep(estimator).fit(X, Y), trained["runs"]
    trained.update(runs=0, limit=21)
    broken = sweep(estimator, checkpoint=tmp_path / "c.sqlite")
    with pytest.raises(KeyboardInterrupt):
        broken.set_params(estimator__n_jobs=3).fit(X, Y)
    trained.update(runs=0, limit=np.inf)
    assert_same(broken.set_params(estimator__n_jobs=1).fit(X, Y), expected)
    assert 0 < trained["runs"] < 0.8 * whole
    trained["runs"] = 0
    assert_same(broken.fit(X, Y), expected)
    assert trained["runs"] == 15  # the quick look for drift


def test_a_blend_resumes_and_an_open_seed_is_remembered(tmp_path, trained):
    search = mf.NetSweep(mf.NetRegressor(), {"max_iter": [5, 8]}, cv=2, checkpoint=tmp_path / "c")
    trained["limit"] = 30
    with pytest.raises(KeyboardInterrupt):
        search.fit(X[:50], Y[:50])
    trained["limit"] = np.inf
    search.fit(X[:50], Y[:50])
    expected = mf.NetSweep(mf.NetRegressor(random_state=search.seed_), search.param_grid, cv=2)
    assert_same(search, expected.fit(X[:50], Y[:50]))


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, Y + (np.arange(300) == 7) * 1e-9, "data"),
        ({"cv": 3}, Y, "split"),
        ({"estimator__alpha": 0.1}, Y, "settings"),
        ({"estimator__random_state": 1}, Y, "seed"),
        ({"estimator__backend": "numba"}, Y, "backend"),
    ],
)
def test_another_sweep_is_refused(tmp_path, params, y, message):
    search = sweep(lm(backend="cpp"), checkpoint=tmp_path / "c").fit(X, Y)
    with pytest.raises(ValueError, match=f"differs in its.*{message}"):
        search.set_params(**params).fit(X, y)


def test_a_second_writer_and_foreign_files_are_refused(tmp_path):
    with checkpoint.opened(tmp_path / "c"), pytest.raises(ValueError, match="Another sweep"):
        sweep(checkpoint=tmp_path / "c").fit(X, Y)
    (tmp_path / "notes").write_text("my notes")
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE t (a)")
    for name in ("notes", "other"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(ValueError, match="not a manyfit checkpoint"):
            sweep(checkpoint=tmp_path / name).fit(X, Y)
        assert (tmp_path / name).read_bytes() == before


def in_a_process(code, *arguments):
    setup = f"import sys; sys.path[:0] = [{str(ROOT / 'tests')!r}]\nfrom test_bulk import *\n"
    return subprocess.Popen(
        [sys.executable, "-c", setup + code, *arguments], stderr=subprocess.PIPE, text=True
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_loses_nothing(tmp_path):
    code = """import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
sweep(checkpoint=sys.argv[1]).fit(X, Y)"""
    assert "the same call will resume" in in_a_process(code, tmp_path / "c").communicate()[1]
    assert_same(sweep(checkpoint=tmp_path / "c").fit(X, Y), sweep().fit(X, Y))


def test_kill_9_loses_nothing(tmp_path):
    long, log = lm(n_restarts=600), tmp_path / "c-wal"
    with in_a_process(
        "sweep(lm(n_restarts=600), checkpoint=sys.argv[1]).fit(X, Y)", tmp_path / "c"
    ) as child:
        while child.poll() is None and not (log.exists() and log.stat().st_size > 300_000):
            time.sleep(0.002)
        child.kill()
    assert child.returncode != 0
    assert_same(sweep(long, checkpoint=tmp_path / "c").fit(X, Y), sweep(long).fit(X, Y))


def test_a_process_pool_gives_the_local_result():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        found = sweep(executor=pool).fit(X, Y)
    assert_same(pickle.loads(pickle.dumps(found)), sweep().fit(X, Y))


@pytest.mark.filterwarnings("ignore")
def test_dask_gives_the_local_result_though_a_worker_is_killed():
    import os
    import signal

    distributed = pytest.importorskip("distributed")
    long, options = lm(n_restarts=600), {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster.scheduler_address) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        victim = min(client.run(os.getpid).values())
        fitting = thread.submit(sweep(long, executor=client.get_executor()).fit, X, Y)
        while cluster.scheduler.n_tasks < 10:
            time.sleep(0.005)
        assert not fitting.done()
        os.kill(victim, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)
        assert_same(fitting.result(120), sweep(long).fit(X, Y))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_limits_refuse_before_allocating(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2**31)
    code = """import resource, pathlib
lm().fit(X, Y), mf.load, mf.read_table
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for call in [
    lambda: lm((1000, 1000)).fit(X, Y),
    lambda: lm((110, 110)).fit(*process(20_000)),
    lambda: lm((10**5, 10**5), solver="adam").fit(X, Y),
    lambda: lm(n_restarts=10**9).fit(X, Y),
    lambda: lm((50,), n_restarts=10**7).fit(X, Y),
    lambda: sweep(lm(n_restarts=10**6)).fit(X, Y),
    lambda: mf.NetSweep(lm(), {"alpha": range(10**5), "max_iter": range(10**5)}).fit(X, Y),
    lambda: mf.load(sys.argv[1]),
    lambda: mf.read_table(sys.argv[1]),
]:
    with pytest.raises(ValueError, match=r"\\d,\\d\\d\\d"):
        call()
"""
    assert in_a_process(code, tmp_path / "huge.json").communicate()[1] == ""
