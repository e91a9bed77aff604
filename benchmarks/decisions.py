"""Whether `optimize`, `suggest` and `check` can be acted on, and how long they take.

python benchmarks/decisions.py [--data FOLDER] [--suite confidence] [--seeds 100]
"""

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

import manyfit as mf

POOL_TARGETS = {"crossed_barrel": 70, "silver_particles": 18, "p3ht": 21}


class Plant:
    """A random process of 2 to 8 inputs and one or two outputs. Some have a mixture, a whole
    number, a text input, or noise that grows with an input."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng([seed, 17])
        self.inputs = [f"x{i}" for i in range(rng.integers(2, 9))]
        self.outputs = ["y", "z"][: 1 + (rng.random() < 0.3)]
        self.rows = int(np.exp(rng.uniform(np.log(max(20, 4 * len(self.inputs))), np.log(300))))
        self.has_mixture = len(self.inputs) > 3 and rng.random() < 0.3
        self.has_whole, self.has_text, self.is_uneven = rng.random(3) < 0.3
        shape = (4, len(self.inputs), len(self.outputs))
        self.factors = (
            rng.normal(size=shape) * rng.uniform(0.2, 1.5, shape[1:]) / len(self.inputs) ** 0.5
        )
        self.factors[:, 3:] *= rng.random() < 0.6  # Often only the first three inputs matter.
        self.bend, self.offsets = rng.uniform(0, 1), rng.normal(0, 0.3, (3, len(self.outputs)))
        self.spread = self.truth(self.settings(2000)).std(axis=0)
        self.noise = rng.uniform(0.03, 0.3) * self.spread

    def settings(self, rows):
        x = pd.DataFrame(self.rng.uniform(0, 10, (rows, len(self.inputs))), columns=self.inputs)
        if self.has_mixture:
            x.iloc[:, :3] = 15 * self.rng.dirichlet([3, 3, 3], rows)
        if self.has_whole:
            x.iloc[:, -1] = x.iloc[:, -1].round()
        return x.assign(kind=self.rng.choice(list("ABC"), rows)) if self.has_text else x

    def truth(self, x):
        a, b, c, d = (x[self.inputs].to_numpy(float) / 5 - 1) @ self.factors
        y = a + self.bend * (np.sin(2 * b) + c * d - a * a / 2)
        return y + self.offsets[[ord(k) - ord("A") for k in x["kind"]]] if self.has_text else y

    def deviation(self, x):
        return self.noise * (0.4 + 0.12 * x[["x0"]].to_numpy(float) if self.is_uneven else 1)

    def measured(self, rows):
        x = self.settings(rows)
        y = self.truth(x) + self.deviation(x) * self.rng.normal(size=(rows, len(self.outputs)))
        return x, pd.DataFrame(y, columns=self.outputs)

    def fitted(self):
        x, y = self.measured(self.rows)
        return mf.TableModel(mf.NetRegressor(random_state=0, n_jobs=1)).fit(x, y), x, y


def confidence(seed):
    """The cheapest settings that meet a one-sided or two-sided range, under a constraint."""
    plant = Plant(seed)
    (model, _, y), rng = plant.fitted(), plant.rng
    low = y.quantile(rng.uniform(0.6, 0.98) / len(plant.outputs) ** 0.5).to_numpy()
    high = low + rng.uniform(1, 2) * plant.spread if rng.random() < 0.3 else low + np.inf
    goals = dict(zip(plant.outputs, zip(low, high, strict=True), strict=True))
    cost = " + ".join(f"{rng.uniform(0.1, 1):.2f}*{name}" for name in plant.inputs)
    best = mf.optimize(model, goals | {cost: "min"}, constraints="x0 + 2*x1 <= 22")
    at = best.settings.to_frame().T
    true, deviation = plant.truth(at), plant.deviation(at)
    x = best.settings[plant.inputs].to_numpy(float)
    is_broken = x[0] + 2 * x[1] > 22 + 1e-9 or (plant.has_whole and x[-1] % 1)
    is_offered = best.predicted["goal_met"].all() and best.chance >= 0.9
    return (
        {
            "offered": is_offered,
            "broke a constraint": bool(
                is_broken or (plant.has_mixture and abs(x[:3].sum() - 15) > 1e-9)
            ),
        }
        | {
            "chance given": best.chance,
            "true chance": (
                ndtr((high - true) / deviation) - ndtr((low - true) / deviation)
            ).prod(),
            "true mean within": ((low <= true) & (true <= high)).all(),
        }
        | (
            {}
            if is_offered
            else dict.fromkeys(["chance given", "true chance", "true mean within"], np.nan)
        )
    )


def drift(seed):
    """Alarms on new rows of the same process, and of one that has changed."""
    plant = Plant(seed)
    model, found = plant.fitted()[0], {}
    error = model.model_.held_out_scores["rmse"]
    for rows in (5, 15, 50, 1000):
        x, y = plant.measured(rows)
        changes = {
            "none": 0,
            "a shift of 2 RMSE": 2 * error,
            "added noise of 2 RMSE": 2 * error * plant.rng.normal(size=y.shape),
        }
        for name, change in changes.items():
            found[name, rows] = not mf.check(model, x, y + change).holds
    return found


def pool(x, y, seed):
    """From 5 rows at random, one at a time: the experiments until half of the best 5% are found."""
    best = y.nlargest(int(np.ceil(len(y) / 20))).index
    done = list(np.random.default_rng(seed).permutation(len(y))[:5])
    while 2 * best.isin(done).sum() < len(best):
        net = mf.NetRegressor(random_state=seed, n_jobs=1).fit(x.loc[done], y[done])
        done.append(mf.suggest(net, "max", 1, candidates=x.drop(done)).index[0])
    return len(done)


def pools(folder, each):
    tables = json.loads((folder / "catalog.json").read_text())["tables"]
    for name, target in POOL_TARGETS.items():
        entry, table = tables[f"{name}.csv"], pd.read_csv(folder / "tables" / f"{name}.csv")
        y = table[entry["targets"][0]] * (1 if entry["pool_goal"] == "max" else -1)
        counts = each(partial(pool, table[entry["inputs"]], y))
        print(f"{name}: median {np.median(counts):g} (target {target}) of {counts}", flush=True)


def timing():
    """300 rows, 20 numbers and three text inputs of six levels."""
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.uniform(0, 10, (300, 20))).add_prefix("x")
    a, b, c = rng.normal(size=(3, 20)) @ (x.to_numpy() / 5 - 1).T / 4
    levels = rng.integers(6, size=(3, 300))
    y = a + np.sin(b) + b * c + rng.normal(size=6)[levels].sum(axis=0) / 3 + rng.normal(0, 0.1, 300)
    x = x.assign(**{f"text{k}": np.array(list("ABCDEF"))[own] for k, own in enumerate(levels)})
    model = mf.TableModel(mf.NetRegressor(random_state=0))
    cheapest = {"y": (np.median(y), None), " + ".join(x.columns[:20]): "min"}
    calls = {
        "the default fit": lambda: model.fit(x, pd.Series(y, name="y")),
        "optimize: the most": lambda: mf.optimize(model),
        "optimize: the cheapest within a range": lambda: mf.optimize(model, cheapest),
        "suggest 8: for the most": lambda: mf.suggest(model, "max", 8),
        "suggest 8: with no goal": lambda: mf.suggest(model, n=8),
    }
    seconds = {name: [] for name in calls}
    for name, call in [*calls.items()] * 3:
        start = time.perf_counter()
        call()
        seconds[name].append(time.perf_counter() - start)
    print(pd.DataFrame(seconds).min().round(3).to_string())


def main():
    suites = ["confidence", "drift", "pools", "timing"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--suite", action="append", choices=suites)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()

    def each(trial, count=args.seeds):
        with ProcessPoolExecutor(initializer=partial(warnings.simplefilter, "ignore")) as workers:
            return list(workers.map(trial, range(args.first_seed, args.first_seed + count)))

    for suite in args.suite or suites:
        print(f"\n== {suite}")
        if suite == "confidence":
            print(pd.DataFrame(each(confidence)).astype(float).mean().round(3).to_string())
        elif suite == "drift":
            alarms = pd.concat(map(pd.Series, each(drift)), axis=1).mean(axis=1)
            print("Alarms, by the change and the new rows", alarms.unstack(sort=False), sep="\n")
        elif suite == "timing":
            timing()
        elif args.data:
            pools(args.data, partial(each, count=10))
        else:
            print("Skipped: no --data folder was given.")


if __name__ == "__main__":
    main()
