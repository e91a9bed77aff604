"""Seconds for each public feature, on a small and a large simulated table with 8 inputs.

python benchmarks/features.py [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
import time

import matplotlib
import numpy as np
import pandas as pd

import manyfit as mf
from workloads import Workload

matplotlib.use("agg")


def command(words):
    subprocess.run(
        [sys.executable, "-m", "manyfit", *words.split()], capture_output=True, check=True
    )


def features(rows):
    x, y = Workload("", (8, 1), rows, 1).data()
    X, y = pd.DataFrame(x).add_prefix("x"), pd.Series(y[:, 0], name="y")
    X.assign(y=y).to_csv("data.csv", index=False)
    net = mf.NetRegressor((6,), solver="lm", n_restarts=8, combine="best", random_state=0)
    sweep, out = mf.NetSweep(net, mf.topology_grid(range(1, 9))), f"m{rows}"
    yield "--help", lambda: command("--help")
    yield "command: info", lambda: command("info data.csv")
    yield "command: fit", lambda: command(f"fit data.csv --target y --out {out}")
    yield "command: sweep", lambda: command(f"sweep data.csv --target y --restarts 8 --out s{rows}")
    yield "command: predict", lambda: command(f"predict {out} data.csv")
    yield "command: suggest", lambda: command(f"suggest {out} --maximize y -n 8")
    yield "command: optimize", lambda: command(f"optimize {out} --maximize y")
    yield "command: export", lambda: command(f"export {out} {out}.xlsx")
    yield "read_table", lambda: mf.read_table("data.csv")
    yield "load", lambda: mf.load(out)
    model = mf.load(out).estimator_
    yield "save", lambda: mf.save(model, "model.json")
    for suffix in (".xlsx", ".c", ".onnx", ".txt"):
        yield f"export {suffix}", lambda suffix=suffix: mf.export(model, "model" + suffix)
    for method in ("predict", "predict_interval", "outside_data"):
        yield method, lambda method=method: getattr(model, method)(X + 0.01)
    yield "check", lambda: mf.check(model, X, y + 0.01)
    for function in (mf.effect_curves, mf.importance, mf.optimize, mf.suggest):
        yield function.__name__, lambda function=function: function(model)
    yield "surface", lambda: mf.surface(model, 0, 1)
    yield "plot: effects", lambda: mf.plots.EffectDisplay.from_estimator(model).figure_.savefig("a")
    yield "fit: lm", lambda: net.fit(X, y)
    yield "fit: adam", lambda: mf.NetRegressor(solver="adam", max_iter=200).fit(X, y)
    yield "NetSweep", lambda: sweep.fit(X, y)
    yield "prune", lambda: mf.prune(net)
    yield "grow", lambda: mf.grow(net, X, y, goal=0, max_units=6)
    yield "hold_out", lambda: mf.hold_out(net, X, y, np.arange(rows) % 3)
    yield "Cascade", lambda: mf.Cascade("x0", net).fit(X, y)
    yield "compare, without the default", lambda: mf.compare(X, y, {"manyfit": None})
    yield "screening", lambda: (mf.partial_correlations(X), mf.extreme_rows(X))
    yield "Lags", lambda: mf.Lags(10).fit_transform(X)


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sizes = list(map(int, sys.argv[1:])) or [300, 10_000]
        times = {rows: {name: seconds(run) for name, run in features(rows)} for rows in sizes}
        print(pd.DataFrame(times).round(3))
        for shape, target in {(10**6, 9): 2, (20, 2000): 10}.items():
            table = pd.DataFrame(np.random.default_rng(0).random(shape).round(6))
            table.add_prefix("x").to_csv("table.csv", index=False)
            peer, own = (
                min(seconds(lambda read=read: read("table.csv")) for _ in range(5))
                for read in (pd.read_csv, mf.read_table)
            )
            print(f"Reading {shape}: {own:.3f} s, {own / peer:.1f}× pandas (target {target}×)")
