"""The default model beside five rivals: error, time and the coverage of its 90% intervals.

python benchmarks/accuracy.py [--data FOLDER] [--suite unseen] [--no-rivals]
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import manyfit as mf
import pitfalls
import tables

TARGETS = {
    "published": {
        "yacht": 0.35,
        "kin8nm": 0.064,
        "energy": 0.35,
        "concrete": 4.2,
        "power_plant": 3.85,
    },
    "arena": {"airfoil": 0.97, "concrete": 4.10, "fish_toxicity": 0.90},
}
SUITES = {
    "unseen": partial(tables.cross_validated, unseen=True),
    "tuning": partial(tables.cross_validated, unseen=False),
    "arena": tables.arena,
    "published": tables.published,
}
MOST_GP_ROWS = 1300  # Its time grows with the cube of the rows.


def rivals(rows, inputs):
    """Each with the settings that a careful user would give it for a small table."""
    smooth = kernels.ConstantKernel() * kernels.RBF(np.full(inputs, np.sqrt(inputs)), (1e-2, 1e3))
    models = {
        "mean": DummyRegressor(),
        "ridge": RidgeCV(np.logspace(-4, 4, 33)),
        "mlp": MLPRegressor(solver="lbfgs" if rows < 2000 else "adam", alpha=0.1, max_iter=1000),
        "boosting": HistGradientBoostingRegressor(
            max_iter=300, min_samples_leaf=int(np.clip(rows // 20, 2, 20))
        ),
        "extra trees": ExtraTreesRegressor(300, n_jobs=-1),
    }
    if rows <= MOST_GP_ROWS:
        models["gp"] = GaussianProcessRegressor(smooth + kernels.WhiteKernel(0.1, (1e-8, 10)))
    for name, model in models.items():
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        scaled = make_pipeline(StandardScaler(), model)
        yield name, TransformedTargetRegressor(scaled, transformer=StandardScaler())


def compare(name, parts, with_rivals):
    """A record per split and model."""
    for split, (x, y, groups, test_x, test_y) in enumerate(parts):
        ours = mf.NetRegressor(random_state=split)
        for label, model in [("manyfit", ours), *(rivals(*x.shape) if with_rivals else [])]:
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                model.fit(x, y, **({"groups": groups} if model is ours else {}))
            record = {"table": name, "model": label, "seconds": time.perf_counter() - start}
            record |= {"rows": len(test_y), "sse": np.square(test_y - model.predict(test_x)).sum()}
            if model is ours:
                low, high = ours.predict_interval(test_x)
                record["covered"] = np.sum((low <= test_y) & (test_y <= high))
            yield record


def summarise(records, pooled, targets):
    """The RMSE over all test rows, or as published tables give it, the mean over the splits."""
    by_model = records.assign(rmse=np.sqrt(records["sse"] / records["rows"])).groupby(
        ["table", "model"], sort=False
    )
    sums, means = by_model.sum(), by_model.mean()
    rmse = (np.sqrt(sums["sse"] / sums["rows"]) if pooled else means["rmse"]).unstack(sort=False)
    if len(rmse.columns) > 1:
        rmse["best rival"] = rmse.drop(columns="manyfit").min(axis=1)
    ours = sums.xs("manyfit", level="model")
    extra = {"coverage": ours["covered"] / ours["rows"], "target": pd.Series(targets, dtype=float)}
    print(rmse.assign(**extra).dropna(axis=1, how="all").to_string(float_format="{:.4g}".format))
    relative = np.exp(np.log(rmse.div(rmse["manyfit"], axis=0)).mean())
    print("\nRMSE as a multiple of manyfit's, geometric mean:", relative.round(2).to_dict())
    print(f"Pooled coverage: {ours['covered'].sum() / ours['rows'].sum():.3f}\n\nSeconds per fit:")
    print(means["seconds"].unstack(sort=False).round(2).to_string(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--suite", action="append", choices=["pitfalls", *SUITES])
    parser.add_argument("--table", action="append", help="only these tables")
    parser.add_argument("--no-rivals", action="store_true")
    args = parser.parse_args()
    for suite in args.suite or ["pitfalls", *SUITES]:
        print(f"\n== {suite}")
        if suite == "pitfalls":
            cases = {case.__name__: pitfalls.parts(case) for case in pitfalls.CASES}
        elif args.data:
            cases = {case.name: case.parts() for case in SUITES[suite](args.data)}
        else:
            print("Skipped: no --data folder was given.")
            continue
        chosen = [name for name in cases if name in (args.table or cases)]
        records = [r for name in chosen for r in compare(name, cases[name], not args.no_rivals)]
        if records:
            summarise(pd.DataFrame(records), suite != "published", TARGETS.get(suite, {}))


if __name__ == "__main__":
    main()
