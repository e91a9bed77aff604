"""`compact` beside the default model that it mimics, on tables that did not tune it.

python benchmarks/compact.py --data FOLDER [--splits 5]
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import manyfit as mf
import tables

NAMES = ("concrete", "yacht", "airfoil")


def measured(x, y, groups, new_x, new_y):
    start = time.perf_counter()
    whole = mf.NetRegressor(random_state=0).fit(x, y).model_
    middle = time.perf_counter()
    small = mf.compact(whole)
    found = {"fit, s": middle - start, "compact, s": time.perf_counter() - middle}
    for name, model in (("full", whole), ("compact", small)):
        low, high = model.predict_interval(new_x)
        found[f"{name}: weights"] = sum(stack.weights.size for stack in model.ensemble.stacks)
        found[f"{name}: RMSE"] = np.sqrt(np.mean((model.predict(new_x) - new_y) ** 2))
        found[f"{name}: covered"] = np.mean((low <= new_y) & (new_y <= high))
    return found | {"stated ratio": small.rmse[0] / whole.rmse[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    cases = {c.name: c for suite in (tables.arena, tables.published) for c in suite(args.data)}
    found = {}
    for name in NAMES:
        parts = islice(cases[name].parts(), args.splits)
        found[name] = pd.DataFrame([measured(*part) for part in parts]).mean()
        found[name]["ratio"] = found[name]["compact: RMSE"] / found[name]["full: RMSE"]
    print(pd.DataFrame(found).to_string(float_format="{:.4g}".format))


if __name__ == "__main__":
    main()
