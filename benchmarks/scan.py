"""Looks for cliffs: random shapes, each as a share of the machine's peak and beside the NumPy loop.

python benchmarks/scan.py [--points 200] [--seed 0] [--out build/benchmarks/scan.csv]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from manyfit.model.network import count_weights
from peers import numpy_loop
from workloads import Workload, starts_of

EPOCHS, MOST_PRODUCTS = 12, 2e10  # per point; a larger one gets fewer epochs or is drawn again


def best_time(run, seconds=0.1):
    times = []
    while sum(times) < seconds:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_products_per_second():
    square = np.ones((1500, 1500))
    return len(square) ** 3 / best_time(lambda: square @ square, 1)[0]


def products_per_epoch(sizes, rows, solver):
    """The multiply-adds that this method cannot avoid, with two trials per epoch."""
    p, n = count_weights(sizes), rows * sizes[-1]
    fans, units = np.array(sizes[:-1]) + 1, np.array(sizes[1:])
    passes = rows * (3 * p + 2 * 16 * units[:-1].sum())  # tanh takes 16 operations
    factorisations = 2 if solver == "lm" else 2 + 2 / 3
    if n < p:
        forms = 1 if solver == "lm" else 2 + 2 / 3
        return passes + factorisations * n**3 / 6 + forms * n * n / 2 * (fans.sum() + units.sum())
    pairs = np.append(units[:-1] * (units[:-1] + 1) / 2, units[-1])
    gram = pairs @ (fans * (fans + 1) / 2) + (p * p - np.square(fans * units).sum()) / 2
    return passes + factorisations * p**3 / 6 + rows * gram


def draw(rng):
    def between(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    while True:
        hidden = [between(1, 40) for _ in range(rng.integers(1, 4))]
        sizes, rows = (between(2, 40), *hidden, int(rng.integers(1, 5))), between(20, 20_000)
        solver, restarts = str(rng.choice(["lm", "bayes"])), int(rng.choice([1, 8, 1000]))
        epochs = min(EPOCHS, MOST_PRODUCTS // (restarts * products_per_epoch(sizes, rows, solver)))
        if epochs >= 6:
            return Workload("", sizes, rows, restarts, solver=solver, epochs=int(epochs))


def measure(workload, peak):
    """NumPy runs lm at every point, which is less work than bayes."""
    x, y = workload.data()
    model = workload.estimator()
    seconds = best_time(lambda: model.fit(x, y))[0] / model.runs_["epochs"].sum()
    starts = starts_of(workload.estimator(n_restarts=1), x, y)
    peer = numpy_loop.Model(workload.sizes, x, y)
    peer_seconds, (epochs, _) = best_time(
        lambda: numpy_loop.levenberg(peer, starts[0], workload.epochs), 0.03
    )
    products = products_per_epoch(workload.sizes, workload.rows, workload.solver)
    return {
        "network": "-".join(map(str, workload.sizes)),
        **{name: getattr(workload, name) for name in ("rows", "solver", "restarts")},
        "us_per_epoch": 1e6 * seconds,
        "share_of_peak": products / seconds / peak,
        "times_numpy": peer_seconds / max(epochs, 1) / seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default="build/benchmarks/scan.csv")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    with threadpool_limits(1):
        peak = peak_products_per_second()
        table = pd.DataFrame([measure(draw(rng), peak) for _ in range(args.points)])
    args.out.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(args.out, index=False)
    print(f"Peak, from a large matrix product: {2e-9 * peak:.0f} GFLOP/s")
    ratios = ["share_of_peak", "times_numpy"]
    print(table.groupby(["solver", "restarts"])[ratios].agg(["min", "median", "max"]).round(2))
    for ratio in ratios:
        print(f"\nLowest {ratio}, with 8 restarts or more:")
        print(table[table["restarts"] > 1].nsmallest(8, ratio).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
