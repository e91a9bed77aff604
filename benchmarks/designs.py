"""The default model on simulated designed experiments, beside least squares' full quadratic.

python benchmarks/designs.py [--seeds 20]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations, product

import numpy as np
import pandas as pd
from sklearn.preprocessing import PolynomialFeatures

import manyfit as mf

TARGETS = {"quadratic": 1.25, "saturating": 0.7, "S-shaped": 0.7, "exponential": 0.7}


def composite(factors, centres):
    corners, axes = list(product([-1, 1], repeat=factors)), 2 ** (factors / 4) * np.eye(factors)
    return np.vstack([corners, axes, -axes, np.zeros((centres, factors))])


def box_behnken(factors, centres):
    pairs = product(combinations(np.eye(factors), 2), product([-1, 1], repeat=2))
    return np.vstack([*(np.dot(s, pair) for pair, s in pairs), np.zeros((centres, factors))])


DESIGNS = {
    **{f"composite, {k} factors": composite(k, n) for k, n in ((2, 5), (3, 6), (4, 6), (5, 8))},
    **{f"Box-Behnken, {k} factors": box_behnken(k, n) for k, n in ((3, 3), (4, 3), (5, 6))},
    "three levels, 3 factors": np.array(list(product([-1.0, 0, 1], repeat=3))),
}


def trial(case):
    """Both errors against the truth, inside the cube. The noise is 2 to 15% of the signal."""
    name, truth, seed = case
    design, rng = DESIGNS[name], np.random.default_rng([2027, seed])
    runs, factors = design.shape
    z = np.vstack([rng.permutation(design), rng.uniform(-1, 1, (500, factors))])
    terms, slopes = PolynomialFeatures().fit_transform(z), rng.uniform(0.3, 1, factors)
    y = {
        "quadratic": 60 + 3 * terms @ rng.normal(size=terms.shape[1]),
        "saturating": 90 * (1 - np.exp(-0.7 * np.exp(z * slopes))).prod(axis=1) ** (2 / factors),
        "S-shaped": 100 / (1 + np.exp(-0.7 - z @ slopes * 3 / np.sqrt(factors))),
        "exponential": 10 * np.exp(z @ slopes * 1.6 / np.sqrt(factors)),
    }[truth]
    measured = y[:runs] + rng.uniform(0.02, 0.15) * y[runs:].std() * rng.normal(size=runs)
    x = (z + rng.uniform(3, 9, factors)) * rng.uniform(1, 20, factors)
    ours = mf.NetRegressor(random_state=seed, n_jobs=1).fit(x[:runs], measured).predict(x[runs:])
    theirs = terms[runs:] @ np.linalg.lstsq(terms[:runs], measured)[0]
    return [np.sqrt(np.mean((each - y[runs:]) ** 2)) for each in (ours, theirs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    cases = list(product(DESIGNS, TARGETS, range(parser.parse_args().seeds)))
    with ProcessPoolExecutor() as pool:
        errors = pd.DataFrame(pool.map(trial, cases), pd.MultiIndex.from_tuples(cases))
    means = errors.groupby(level=[0, 1], sort=False).mean()
    print(f"Mean true RMSE over the quadratic's. Targets: {TARGETS}")
    print((means[0] / means[1]).unstack(sort=False).round(2).to_string())


if __name__ == "__main__":
    main()
