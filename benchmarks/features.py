"""Seconds for each public feature on a simulated table: at a usual size, and with ten times the
rows, the inputs and the outputs. Also the longest that Ctrl-C would have had to wait.

python benchmarks/features.py [--only WORDS] [--rows 500]
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache

import matplotlib
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import manyfit as mf

matplotlib.use("agg")


def command(words):
    return lambda: subprocess.run(
        [sys.executable, "-m", "manyfit", *words.split()],
        capture_output=True,
        check="check" not in words,
    )


def simulated(rows, inputs, outputs):
    rng = np.random.default_rng(11)
    x = rng.uniform(0, 1, (2 * rows, inputs))
    a, b = 3 * (x - 0.5) @ rng.normal(size=(2, inputs, outputs)) / np.sqrt(inputs)
    y = np.tanh(2 * a) + a * b / 2 + 0.1 * rng.normal(size=a.shape)
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y"))
    return table[:rows], table[rows:]


def features(rows, inputs, outputs):
    table, new = simulated(rows, inputs, outputs)
    X, y, later = table.filter(like="x"), table.filter(like="y"), new.filter(like="x")
    log = X.join(y.apply(lambda values: lfilter([0.3], [1, -0.7], values)))
    for name, content in {"data": table, "new": new, "log": log}.items():
        content.to_csv(f"{name}.csv", index=False)
    targets = f"--target {','.join(y)} --force"
    net = mf.NetRegressor((6,), solver="lm", n_restarts=8, combine="best", random_state=0)
    model = cache(lambda: mf.NetRegressor(random_state=0).fit(X, y))
    narx = cache(lambda: mf.NetNarx(random_state=0).fit(X, log[y.columns]))
    analysis = cache(lambda: mf.analyze("data.csv", list(y)))
    goals = {"y0": "max"} | dict.fromkeys(y.columns[1:3], (-0.5, 0.5))
    yield "command: info", command("info data.csv")
    yield "command: fit", command(f"fit data.csv {targets} --out m")
    yield "command: sweep", command(f"sweep data.csv {targets} --restarts 8 --out s")
    yield "command: fit --delay", command(f"fit log.csv {targets} --delay 2 --out d")
    yield "command: predict", command("predict m new.csv")
    yield "command: check", command("check m new.csv")
    yield "command: suggest", command("suggest m --maximize y0 -n 8")
    yield "command: optimize", command("optimize m --maximize y0 --report")
    yield "command: export", command("export m m.xlsx --force")
    yield "read_table", lambda: mf.read_table("data.csv")
    yield "fit: default", model
    yield "analyze", analysis
    yield "report", lambda: analysis().report()
    yield "save", lambda: mf.save(model(), "model.json")
    yield "load", lambda: mf.load("model.json")
    for suffix in (".xlsx", ".c", ".py", ".m", ".onnx", ".txt"):
        yield f"export {suffix}", lambda s=suffix: mf.export(model(), "f" + s, coverage=0.9)
    yield "compact", lambda: mf.compact(model())
    for method in ("predict", "predict_interval", "outside_data", "predict_table"):
        yield method, lambda method=method: getattr(model(), method)(later)
    yield "check", lambda: mf.check(model(), new)
    yield "effect_curves", lambda: mf.effect_curves(model())
    yield "importance", lambda: mf.importance(model())
    yield "surface", lambda: mf.surface(model(), 0, 1)
    yield "optimize", lambda: mf.optimize(model(), goals)
    yield "trade_off", lambda: mf.trade_off(model(), {"y0": "max", "x0 + x1": "min"})
    yield "suggest", lambda: mf.suggest(model(), goals, 8)
    yield "suggest, without goals", lambda: mf.suggest(model(), n=8)
    yield "fit: lm", lambda: net.fit(X, y)
    yield "fit: adam", lambda: mf.NetRegressor(solver="adam", max_iter=200).fit(X, y)
    yield "NetSweep", lambda: mf.NetSweep(net, mf.topology_grid(range(1, 9))).fit(X, y)
    yield "NetNarx", narx
    yield "NetNarx: intervals", lambda: narx().predict_interval(later)
    yield "step_response", lambda: mf.step_response(narx())
    yield "prune", lambda: mf.prune(net.fit(X, y))
    yield "grow", lambda: mf.grow(net, X, y, goal=0, max_units=6)
    yield "hold_out", lambda: mf.hold_out(net, X, y, X["x0"].between(0.4, 0.6), [True])
    yield "Cascade", lambda: mf.Cascade("x0", net).fit(X, y)
    yield "compare, without the default", lambda: mf.compare(X, y, {"manyfit": None})
    yield "screening", lambda: (mf.partial_correlations(X), mf.extreme_rows(X))
    yield "Lags", lambda: mf.Lags(10).fit_transform(X)


def timed(run):
    """The seconds, and the longest time in which Python could not handle a signal."""
    moments = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    run()
    signal.setitimer(signal.ITIMER_REAL, 0)
    moments.append(time.perf_counter())
    return moments[-1] - moments[0], np.diff(moments).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression")
    parser.add_argument("--rows", type=int, default=500)
    args, seconds, waits = parser.parse_args(), {}, {}
    warnings.simplefilter("ignore")
    sizes = {"usual": (1, 6, 1), "rows": (10, 6, 1), "inputs": (1, 60, 1), "outputs": (1, 6, 10)}
    for size, (factor, *shape) in sizes.items():
        chosen = (
            each for each in features(factor * args.rows, *shape) if re.search(args.only, each[0])
        )
        found = pd.DataFrame({name: timed(run) for name, run in chosen})
        seconds[size], waits[size] = found.loc[0], found.loc[1]
    print(pd.DataFrame(seconds).assign(ctrl_c=pd.DataFrame(waits).max(axis=1)).round(2).to_string())
    for shape in ((10**6, 9), (20, 2000)) if re.search(args.only, "read_table") else ():
        table = pd.DataFrame(np.random.default_rng(0).random(shape).round(6))
        table.add_prefix("x").to_csv("table.csv", index=False)
        peer, own = (
            min(timed(lambda read=read: read("table.csv"))[0] for _ in range(3))
            for read in (pd.read_csv, mf.read_table)
        )
        print(f"Reading {shape}: {own:.3f} s, {own / peer:.1f}× pandas")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
