"""Test error against time: the default beside boosting and CatBoost, each at several efforts.

python benchmarks/frontier.py --data FOLDER
"""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingRegressor

import manyfit as mf

TABLES, ROWS = ("kin8nm", "power_plant"), (100, 1000, 7000)


def contestants(rows):
    """(name, estimator), the quickest of each name first."""
    for epochs in (10, 30, "auto"):
        yield "manyfit", mf.NetRegressor(max_iter=epochs, random_state=0)
    leaf = int(np.clip(rows // 20, 2, 20))
    for trees in (30, 100, 1000):
        yield "boosting", HistGradientBoostingRegressor(max_iter=trees, min_samples_leaf=leaf)
    if find_spec("catboost"):
        from catboost import CatBoostRegressor

        for trees in (100, 1000, 5000):
            yield (
                "CatBoost",
                CatBoostRegressor(iterations=trees, verbose=0, allow_writing_files=False),
            )


def measure(folder):
    for table in TABLES:
        values = pd.read_csv(folder / "tables" / f"{table}.csv").to_numpy()
        x, y = values[:, :-1], values[:, -1]
        for rows in ROWS:
            for name, model in contestants(rows):
                start = time.perf_counter()
                model.fit(x[:rows], y[:rows])
                seconds = time.perf_counter() - start
                rmse = np.sqrt(np.mean((model.predict(x[ROWS[-1] :]) - y[ROWS[-1] :]) ** 2))
                yield {
                    "table": table,
                    "rows": rows,
                    "model": name,
                    "seconds": seconds,
                    "rmse": rmse,
                }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--chart", type=Path, default="build/benchmarks/frontier.png")
    args = parser.parse_args()
    for _, model in contestants(50):  # for the imports
        model.fit(np.eye(50)[:, :3], np.arange(50.0))
    found = pd.DataFrame(measure(args.data))
    print(found.to_string(index=False, float_format="{:.3g}".format))
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axes = figure.subplots(len(TABLES), len(ROWS)).flat
    for ax, ((table, rows), own) in zip(axes, found.groupby(["table", "rows"]), strict=True):
        for name, line in own.groupby("model", sort=False):
            ax.plot(line["seconds"], line["rmse"], "o-", label=name)
        ax.set(xscale="log", xlabel="Seconds", ylabel="Test RMSE", title=f"{table}, {rows} rows")
    figure.axes[0].legend()
    args.chart.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.chart, dpi=90)


if __name__ == "__main__":
    main()
