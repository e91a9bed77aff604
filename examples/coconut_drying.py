"""Assidjo et al. (2008): 1 to 15 units, 1000 restarts each, then a second layer.

python examples/coconut_drying.py [FILE.csv] [--ordered]   The last column is the target.
The paper's data are not public: any file is a stand-in.
"""

import manyfit as mf
import simulated

table = simulated.table_or(simulated.dryer).head(159)
X, y = table.iloc[:, :-1], table.iloc[:, -1]
subset = mf.split_rows(len(y), (0.5, 0.25, 0.25), ordered=simulated.ORDERED, random_state=0)
rows = (subset == "train").sum()

net = mf.NetRegressor(solver="lm", n_restarts=1000, max_iter=500, combine="best", scaling=(-1, 1))
net.set_params(random_state=0)
sweep = mf.NetSweep(net, mf.topology_grid(range(1, 16)), specification=y.quantile([0.1, 0.9]))
summary = sweep.fit(X, y, subset=subset).summary_.set_index("hidden_layer_sizes")
print(summary[["df", "bic", "validation_rmse", "test_slope", "test_intercept", "test_r"]])
print(summary[["anova_f", "anova_f_limit", "anova_p"]].iloc[0])

grid = mf.topology_grid(range(1, 6), depths=(1, 2), mix_widths=True)
sweep.set_params(param_grid=mf.limit_weights(grid, X.shape[1], rows)).fit(X, y, subset=subset)
print("With df > 0 and up to two layers:", sweep.best_params_)
print(mf.scores(y, sweep.predict(X), subset, specification=sweep.specification).T)

pruned = mf.prune(sweep.best_estimator_)
print("Before and after pruning:", pruned.steps.loc[[0, pruned.best_step]], sep="\n")
mf.plots.ResidualDisplay.from_estimator(sweep, X, y, subset).figure_.savefig(
    "coconut_residuals.png"
)
