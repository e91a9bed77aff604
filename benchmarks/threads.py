"""How the time falls with the threads, on simulated data.

python benchmarks/threads.py [--threads 1 2 4 8 16]

The serial share is Karp and Flatt's: the one that Amdahl's law needs to explain the gain. The last
job only calls the kernels, so it shows what the machine itself gives.
"""

import argparse
import time
from functools import partial

import pandas as pd
from joblib import cpu_count

import manyfit as mf
from workloads import WORKLOADS, Workload


def sweep(restarts, threads):
    """The coconut protocol."""
    fixed = {"solver": "lm", "max_iter": 500, "combine": "best", "random_state": 0}
    net = mf.NetRegressor(**fixed, n_restarts=restarts, n_jobs=threads)
    subset = mf.split_rows(159, (80, 40, 39), random_state=0)
    search = mf.NetSweep(net, mf.topology_grid(range(1, 16)))
    return partial(search.fit, *Workload("", (9, 1), 159, 1).data(), subset=subset)


def default(rows, threads):
    net = mf.NetRegressor(n_jobs=threads, random_state=0)
    return partial(net.fit, *Workload("", (8, 1), rows, 1).data())


def kernels(threads):
    net = WORKLOADS[2].estimator(n_restarts=512, max_iter=60, n_jobs=threads)
    return partial(net.fit, *WORKLOADS[2].data())


JOBS = {
    "sweep, 1000 restarts": partial(sweep, 1000),
    "sweep, 5000 restarts": partial(sweep, 5000),
    **{f"default, {rows} rows": partial(default, rows) for rows in (100, 1000, 7000)},
    "one architecture": kernels,
}


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= cpu_count()]
    parser.add_argument("--threads", type=int, nargs="+", default=usual)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    records = [
        (name, threads, seconds(job(threads)))
        for name, job in JOBS.items()
        for threads in sorted({1, *args.threads}) * args.rounds
    ]
    times = pd.DataFrame(records).pivot_table(2, 0, 1, "min", sort=False).rename_axis(None)
    gains, most = times.rdiv(times[1], axis=0), times.columns.max()
    gains["serial share"] = (most / gains[most] - 1) / max(most - 1, 1)
    print(f"Seconds\n{times.round(3)}\n\nTimes as fast\n{gains.round(3)}")


if __name__ == "__main__":
    main()
