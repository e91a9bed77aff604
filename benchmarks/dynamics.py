"""The default dynamic model on public records and on simulated processes.

python benchmarks/dynamics.py [--data FOLDER] [--suite records] [--seed 0]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import manyfit as mf


def steps(rng, rows, hold, inputs=1):
    return np.repeat(rng.uniform(-1, 1, (rows // hold + 1, inputs)), hold, axis=0)[:rows]


def late_valve(rng, rows):
    """A valve that saturates, a dead time of 12 rows, and a lag."""
    u = steps(rng, rows, 15)
    return u, lfilter(np.r_[np.zeros(12), 0.1], [1, -0.9], np.tanh(2 * u[:, 0])), 0.03


def rectified(rng, rows):
    """A resonance, seen by a sensor that knows no sign."""
    u = steps(rng, rows, 5) + 0.3
    return (
        u,
        np.abs(lfilter([0, 0.03, 0.03], np.poly([0.85, 0.8 + 0.4j, 0.8 - 0.4j]).real, u[:, 0])),
        0.03,
    )


def stiff_spring(rng, rows):
    u, y = lfilter([0.5], [1, -0.5], rng.normal(size=(rows, 1)), axis=0), np.zeros(rows)
    for t in range(2, rows):
        y[t] = 1.45 * y[t - 1] - 0.92 * y[t - 2] - 0.05 * y[t - 1] ** 3 + 0.25 * u[t - 1, 0]
    return u, y, 0.005


def two_tanks(rng, rows):
    """The upper one overflows."""
    u, y, upper, lower = 0.55 + 0.45 * steps(rng, rows, 35), np.zeros(rows), 0.5, 0.5
    for t in range(rows):
        upper = min(1, upper + 0.06 * u[t, 0] - 0.04 * upper**0.5)
        y[t] = lower = lower + 0.04 * upper**0.5 - 0.045 * lower**0.5
    return u, y, 0.004


def reactor(rng, rows):
    """Three inputs, one of them idle, and a disturbance that nobody measures."""
    u, y = steps(rng, rows, 12, 3), np.zeros(rows)
    upset = lfilter([0.004], [1, -0.98], rng.normal(size=rows))
    for t in range(1, rows):
        y[t] = (
            y[t - 1]
            + 0.15 * (1 + 0.5 * u[t - 1, 0]) * (1 - y[t - 1])
            - 0.15 * np.exp(u[t - 1, 1]) * y[t - 1]
        )
    return u, y + upset, 0.005


def noisy_line(rng, rows):
    u = steps(rng, rows, 8, 2)
    return u, lfilter([0, 0.2], [1, -0.8], u @ [1, -0.5]), 0.2


def kicked(rng, rows):
    """The noise drives it, and the input is weak."""
    u = steps(rng, rows, 4)
    return u, lfilter([1], [1, -1.5, 0.7], 0.1 * u[:, 0] + 0.1 * rng.normal(size=rows)), 0.0


PROCESSES = [late_valve, rectified, stiff_spring, two_tanks, reactor, noisy_line, kicked]


def rmse(y, predicted):
    return np.sqrt(np.nanmean((np.asarray(y) - predicted) ** 2, axis=0))


def started(y, rows=50):
    known = np.array(y, float)
    known[rows:] = np.nan
    return known


def timed_fit(*data, **params):
    start = time.perf_counter()
    return mf.NetNarx(**params).fit(*data), time.perf_counter() - start


def regimes(model, u, y, first):
    """On the rows from `first`: the RMSE and the coverage with the analyser on, sparse and off."""
    row, found = np.arange(len(y)), {}
    for name, known in {"on": row >= 0, "every 20th": row % 20 == 0, "off": row < 0}.items():
        given = np.where(known | (row < first), y, np.nan)
        low, high = (end[first:] for end in model.predict_interval(u, given))
        found[name] = rmse(y[first:], model.predict(u, given)[first:])
        found[f"{name}: covered"] = np.mean((low <= y[first:]) & (y[first:] <= high))
    return found


def simulated(seed, sizes=(400, 1500)):
    found = {}
    for process in PROCESSES:
        for rows in sizes:
            rng = np.random.default_rng([seed, rows])
            u, true, noise = process(rng, rows + 2000)
            y = true + noise * rng.normal(size=len(u))
            model, seconds = timed_fit(u[:rows], y[:rows], random_state=seed)
            line = mf.NetNarx(hidden_units=0).fit(u[:rows], y[:rows])
            found[process.__name__, rows] = regimes(model, u, y, rows) | {
                "promised off": model.oof_simulation_rmse_,
                "linear off": regimes(line, u, y, rows)["off"],
                "noise": noise,
                "seconds": seconds,
            }
    return pd.DataFrame(found).T


def records(folder, seed):
    """Free simulations, by each record's published protocol."""
    found = {}

    def score(name, model, test, target, start=50, scale=1):
        predicted = model[0].predict(test[["u"]], started(test["y"], start))
        found[name] = scale * rmse(test["y"][start:], predicted[start:]), target, model[1]

    box = pd.read_csv(folder / "dynamic/silverbox.csv")
    model = timed_fit(box[["u"]][40650:105712], box["y"][40650:105712], random_state=seed)
    score("Silverbox multisine, mV", model, box[105712:127400], 0.23, scale=1e3)
    score("Silverbox arrow, mV", model, box[100:40575], 0.5, scale=1e3)
    tanks, drives = (pd.read_csv(folder / f"dynamic/{name}.csv") for name in ("tanks", "drives"))
    train = tanks.query("part == 'train'")
    score(
        "tanks",
        timed_fit(train[["u"]], train["y"], random_state=seed),
        tanks.query("part == 'test'"),
        0.36,
    )
    train = drives.query("part == 'train'")
    model = timed_fit(train[["u"]], train["y"], train["record"], random_state=seed)
    for record, test in drives.query("part == 'test'").groupby("record"):
        score(f"drives {record}", model, test, 0.12, start=10)
    # These have no protocol. The last quarter is the test, and the linear model the target.
    for path, inputs in (("dynamic/winding.csv", 5), ("tables/daisy_dryer.csv", 3)):
        table = pd.read_csv(folder / path).drop(columns="step", errors="ignore")
        u, y, cut = table.iloc[:, :inputs], table.iloc[:, inputs:], len(table) * 3 // 4
        fits = [timed_fit(u[:cut], y[:cut], hidden_units=h, random_state=seed) for h in ("auto", 0)]
        ours, line = (rmse(y[cut:], model.predict(u, started(y, cut))[cut:]) for model, _ in fits)
        for name, *errors in zip(y, ours, line, strict=True):
            found[f"{Path(path).stem}, {name}"] = *errors, fits[0][1]
    return pd.DataFrame(found, ["RMSE", "target", "seconds"]).T


def debutanizer(folder, seed):
    table, found = pd.read_csv(folder / "tables/debutanizer.csv"), {}
    u, y = table.drop(columns="butane").to_numpy(), table["butane"].to_numpy()
    for share in (0.5, 0.75):
        cut = int(share * len(y))
        model, seconds = timed_fit(u[:cut], y[:cut], delay=8, random_state=seed)
        last = rmse(y[cut:], y[cut - 8 : -8])
        found[f"from row {cut}"] = regimes(model, u, y, cut) | {
            "last value": last,
            "seconds": seconds,
        }
    return pd.DataFrame(found).T


def main():
    suites = {
        "simulated": lambda _, seed: simulated(seed),
        "records": records,
        "debutanizer": debutanizer,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--suite", action="append", choices=suites)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for suite in args.suite or suites:
        if suite != "simulated" and not args.data:
            print(f"Skipped {suite}: no --data folder was given.")
            continue
        table = suites[suite](args.data, args.seed).to_string(float_format="{:.3g}".format)
        print(f"\n== {suite}\n{table}", flush=True)


if __name__ == "__main__":
    main()
