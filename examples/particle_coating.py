"""Kimura et al.: least squares, PCR, SVR and deep networks on 29 coating runs.

python examples/particle_coating.py [FILE.csv]   The last column is the target.
Without a file it uses the paper's own table.
"""

import sys
from pathlib import Path

import pandas as pd

import manyfit as mf

path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "data" / "coating.csv"
table = pd.read_csv(path).drop(columns="run", errors="ignore")
X, y = table.iloc[:, :-1], table.iloc[:, -1]
shares = (21 / 29, 8 / 29)

sgd = mf.NetRegressor(solver="sgd", max_iter=1500, early_stopping=False, tol=0, random_state=0)
grid = mf.topology_grid(range(1, 11), range(1, 11), ("logistic", "tanh", "relu"))
sweep = mf.NetSweep(sgd, grid).fit(X, y, subset=mf.split_rows(len(y), shares, random_state=0))
columns = ["hidden_layer_sizes", "activation", "train_r2", "held_out_q2", "test_q2"]
print(sweep.summary_.sort_values("rank")[columns].head())

# One split of 8 rows says little, so show the spread over several.
models = {f"PCR {count}": mf.PCR(count) for count in range(1, min(5, X.shape[1]) + 1)}
comparison = mf.compare(X, y, models, splits=10, fractions=shares, random_state=0)
print(comparison.summary[["rmse", "rmse_sd", "q2", "q2_min", "q2_max"]].round(2))
print(comparison.least_squares[y.name].coefficients.round(3))

effects = mf.plots.EffectDisplay.from_estimator(mf.NetRegressor(random_state=0).fit(X, y))
effects.figure_.savefig("coating_effects.png")
print(effects.effects.ranking)
