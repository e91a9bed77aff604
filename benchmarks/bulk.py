"""Sweeps at scale, on simulated data of the coconut protocol's shape.

python benchmarks/bulk.py million | kills | dask | growth
"""

import argparse
import hashlib
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import manyfit as mf
from workloads import Workload


def timed_sweep(units, restarts, rows=159, params=None, **options):
    x, y = Workload("", (9, 1), rows, 1).data()
    net = mf.NetRegressor(solver="lm", n_restarts=restarts, random_state=0, **params or {})
    subset, start = mf.split_rows(rows, (50, 25, 25), random_state=0), time.perf_counter()
    sweep = mf.NetSweep(net, mf.topology_grid(units), **options).fit(x, y, subset=subset)
    return sweep, time.perf_counter() - start


def million(folder):
    sweep, seconds = timed_sweep(range(1, 11), 100_000, checkpoint=folder / "c")
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{len(sweep.runs_):,} trainings: {seconds:.1f} s, peak memory {memory:.0f} MB, ", end="")
    print(f"checkpoint {(folder / 'c').stat().st_size / 2**20:.0f} MB")


def kills(folder):
    """Kills `manyfit sweep` 20 times, at random moments after it has opened its checkpoint."""
    x, y = Workload("", (9, 1), 159, 1).data()
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(folder / "data.csv", index=False)
    words = f"sweep {folder}/data.csv --target y --hidden 1-15 --restarts 8000 --split 80/40/39"
    command = [sys.executable, "-m", "manyfit", *words.split(), "--json", "--out"]
    rng, log, killed = np.random.default_rng(0), folder / "broken" / "checkpoint.sqlite-wal", 0
    while killed < 20:
        before = log.stat().st_mtime_ns if log.exists() else 0
        with subprocess.Popen([*command, folder / "broken"], stdout=subprocess.DEVNULL) as child:
            while child.poll() is None and (not log.exists() or log.stat().st_mtime_ns == before):
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.5))
            assert child.poll() is None, "the sweep ended before it could be killed"
            child.kill()
        killed += 1
    for name in ("broken", "whole"):
        start = time.perf_counter()
        subprocess.run([*command, folder / name], stdout=subprocess.DEVNULL, check=True)
        content = b"".join((folder / name / f).read_bytes() for f in ("runs.csv", "model.json"))
        digest = hashlib.sha256(content).hexdigest()[:16]
        print(f"{name}: the last call took {time.perf_counter() - start:.1f} s; results {digest}")


def dask(folder):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        executor = client.get_executor()
        timed_sweep(range(1, 9), 8, executor=executor)  # The workers import manyfit.
        # LocalCluster sets OMP_NUM_THREADS=1 in this process, so the threads are named.
        local = timed_sweep(range(1, 16), 5000, params={"n_jobs": 2})
        remote = timed_sweep(range(1, 16), 5000, executor=executor)
        equal = local[0].runs_.equals(remote[0].runs_)
        print(f"Local {local[1]:.2f} s, Dask {remote[1]:.2f} s, equal: {equal}")
        # Chunks with no work in them. This process holds both manyfit's scheduler and Dask's.
        start, cpu = time.perf_counter(), time.process_time()
        timed_sweep([1] * 300, 1, params={"max_iter": 1}, executor=executor)
        wall, cpu = (time.perf_counter() - start) / 300, (time.process_time() - cpu) / 300
        print(f"Per chunk: {1e3 * wall:.1f} ms, of which {1e3 * cpu:.1f} ms in the schedulers")


def growth(folder):
    fixed = {"early_stopping": False, "max_iter": 20, "tol": 0, "gradient_tol": 0}
    for rows, restarts in ((2000, 100), (20_000, 100), (2000, 1000)):
        _, seconds = timed_sweep([4, 8], restarts, rows, fixed)
        print(f"{rows} rows, {restarts} restarts: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["million", "kills", "dask", "growth"])
    with tempfile.TemporaryDirectory() as scratch:
        globals()[parser.parse_args().what](Path(scratch))
