"""How often noise gets a good verdict, and whether errors and intervals are as stated.

python benchmarks/honesty.py [--seeds 100] [--suite null] [--rows 30]

Every process is simulated, and goes through `analyze` with default settings.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import manyfit as mf

NEW_UNITS = 300
TARGETS = """Targets
  null    passed <= 0.10 and useful <= 0.02, for each process
  power   passed >= 0.90
  signal  ratio from 0.9 to 1.3, and covered >= 0.85"""


# A process gives (table, noise of variance 1) for `rows` rows, then more rows from new units.


def per_row(rng, rows):
    return frame(rng.normal(size=(rows + NEW_UNITS, 3))), rng.normal(size=rows + NEW_UNITS)


def per_setting(rng, rows, jitter=0.0):
    unit = units(rng, rows, rng.integers(2, 4 + (rows > 12) * 2), shuffled=rng.random() < 0.5)
    x = rng.normal(size=(unit.max() + 1, 3))[unit] + jitter * rng.normal(size=(len(unit), 3))
    return frame(x), shared(rng, unit)


def per_near_setting(rng, rows):
    return per_setting(rng, rows, jitter=0.03)


def per_unnamed_run(rng, rows):
    unit = units(rng, rows, 3 if rows <= 12 else rng.integers(5, 9), shuffled=False)
    age = pd.Series(unit).groupby(unit).cumcount().to_numpy() % (unit == 0).sum()
    time = (age - age[:rows].mean()) / age[:rows].std()
    new = unit > unit[rows - 1]
    time[new] = rng.choice(time[:rows], new.sum())
    x = np.c_[rng.normal(size=(unit.max() + 1, 2))[unit], time]
    return frame(x), shared(rng, unit), unit


def per_run(rng, rows):
    table, noise, unit = per_unnamed_run(rng, rows)
    return table.assign(batch=unit), noise


def in_time(rng, rows):
    """The new rows are the next quarter, in each of many futures."""
    memory, ahead = rng.choice([0.8, 0.9, 0.98]), max(3, rows // 4)
    step = np.sqrt(1 - memory**2)

    def going_on(last, count):
        shocks = rng.normal(size=(count, 4))
        return lfilter([step], [1, -memory], shocks, axis=0, zi=memory * last[None])[0]

    past = going_on(rng.normal(size=4), rows)
    series = np.vstack([past, *(going_on(past[-1], ahead) for _ in range(20))])
    return frame(series[:, :3]), series[:, 3]


def in_stamped_time(rng, rows):
    table, noise = in_time(rng, rows)
    return table.assign(date=pd.date_range("2024", periods=len(table), freq="h")), noise


def frame(x):
    return pd.DataFrame(x, columns=["a", "b", "c"])


def units(rng, rows, size, shuffled):
    unit = np.arange(rows) // size
    return np.r_[rng.permutation(unit) if shuffled else unit, unit[-1] + 1 + np.arange(NEW_UNITS)]


def shared(rng, unit):
    return 0.97 * rng.normal(size=unit.max() + 1)[unit] + 0.24 * rng.normal(size=len(unit))


PROCESSES = {
    process.__name__: process
    for process in (
        *(per_row, per_setting, per_near_setting, per_run, per_unnamed_run),
        *(in_time, in_stamped_time),
    )
}


def signal(table):
    """Its variance is about 4, so R² is 0.8."""
    a, b, c = table[["a", "b", "c"]].to_numpy().T
    return 2.05 * np.tanh(a) + 1.2 * b + 0.9 * c + 0.4 * np.tanh(a * b)


def by_analysis(name, table, y, rows, seed):
    found = mf.analyze(table[:rows].assign(y=y[:rows]), "y", seed=seed, jobs=1)
    return found.model, found.judgements[0].rmse["this model"], found.judgements[0].grade


def by_estimator(name, table, y, rows, seed, weight):
    net, x = mf.NetRegressor(random_state=seed, n_jobs=1), table[["a", "b", "c"]][:rows]
    if name == "warm start":
        net.set_params(hidden_layer_sizes=8, solver="lm", combine="best")
        start = net.set_params(early_stopping=seed % 2 == 0, max_iter=30).fit(x, y[:rows])
        net.set_params(init=start.networks_[0], early_stopping="auto", max_iter="auto")
    return net.fit(x, y[:rows], weight).model_, net.oof_rmse_, None


def trial(case):
    suite, name, rows, seed = case
    rng, weight = np.random.default_rng([seed, rows]), None
    table, noise, *_ = PROCESSES.get(name.removeprefix("estimator: "), per_row)(rng, rows)
    if name == "weights":  # Two instruments, each weighted by 1 / variance.
        scale = rng.choice([0.3, 1.4], len(noise))
        noise, weight = noise * scale, scale[:rows] ** -2
    y = noise + (signal(table) if suite != "null" else 0)
    with warnings.catch_warnings(action="ignore"):
        if name in PROCESSES:
            model, reported, grade = by_analysis(name, table, y, rows, seed)
        else:
            model, reported, grade = by_estimator(name, table, y, rows, seed, weight)
        new = table[["a", "b", "c"]][rows:]
        low, high = model.predict_interval(new)
        true = np.sqrt(np.mean((y[rows:] - model.predict(new)) ** 2))
    return {
        "passed": grade not in ("do not use", None),
        "useful": grade == "useful",
        "ratio": reported / true,
        "covered": np.mean((low <= y[rows:]) & (y[rows:] <= high)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--suite", action="append", choices=["null", "power", "signal"])
    parser.add_argument("--process", action="append")
    parser.add_argument("--rows", action="append", type=int)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    alone = ["weights", "warm start", "estimator: per_unnamed_run", "estimator: in_time"]
    suites = {
        "null": (PROCESSES, [12, 30, 100, 300], {"passed": "mean", "useful": "mean"}),
        "power": (PROCESSES, [30], {"passed": "mean", "useful": "mean"}),
        "signal": (
            [*PROCESSES, *alone],
            [12, 30, 100, 300],
            {"ratio": "median", "covered": "mean"},
        ),
    }
    print(TARGETS)
    for suite in args.suite or suites:
        names, sizes, figures = suites[suite]
        cases = list(product([suite], args.process or names, args.rows or sizes, seeds))
        with ProcessPoolExecutor() as pool:
            found = pd.DataFrame(pool.map(trial, cases, chunksize=5))
        found[["suite", "process", "rows", "seed"]] = pd.DataFrame(cases)
        table = found.pivot_table(
            list(figures), "process", "rows", figures, margins=True, sort=False
        )
        print(f"\n== {suite}\n{table.astype(float).round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
