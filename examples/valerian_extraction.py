"""Supercritical extraction of valerian: grow a layer, then hold out a time or a whole condition.

python examples/valerian_extraction.py [FILE.csv]   The last column is the target.
The paper's data are not public: any file is a stand-in.
"""

import manyfit as mf
import simulated

table = simulated.table_or(simulated.extractor)
X, y = table.iloc[:, :-1], table.iloc[:, -1]
subset = mf.split_rows(len(y), (70, 20, 10), random_state=0)

net = mf.NetRegressor(solver="lm", n_restarts=100, combine="best", random_state=0)
grown = mf.grow(net, X, y, goal=0.1 * y.std(), share=0.5, subset=subset)
print(grown.steps[["hidden_layer_sizes", "n_weights", "rmse", "test_q2"]])
print("Goal reached:", grown.reached)
parity = mf.plots.PredictionDisplay.from_estimator(grown.model, X, y, subset)
parity.figure_.savefig("valerian_parity.png")

for column in X.columns[X.nunique().between(2, 12)]:
    found = mf.hold_out(grown.model, X, y, by=column).droplevel("output")
    print(f"\nEach {column} held out:", found[["kind", "rows", "rmse", "r2"]], sep="\n")
