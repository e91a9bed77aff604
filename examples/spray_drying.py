"""Neshat et al. (2011): screening, a grid over layers, and the PC-ANN cascade.

python examples/spray_drying.py [FILE.csv] [--ordered]
The last column is the target, and the one before it is measured in the process.
The paper's data are not public: any file is a stand-in.
"""

from sklearn.linear_model import LinearRegression

import manyfit as mf
import simulated

table = simulated.table_or(simulated.dryer)
table = table.iloc[:: max(1, len(table) // 300)].head(300).reset_index(drop=True)
X, y, in_process = table.iloc[:, :-1], table.iloc[:, -1], table.columns[-2]
subset = mf.split_rows(len(y), (80, 10, 10), ordered=simulated.ORDERED, random_state=0)
training, test = table[subset == "train"], subset == "test"
mf.plots.HistogramDisplay.from_data(training).figure_.savefig("spray_histograms.png")
print(
    mf.extreme_rows(training, limit=5).head(), mf.partial_correlations(training, y.name), sep="\n"
)

net = mf.NetRegressor(solver="lm", n_restarts=10, max_iter=200, random_state=0)
grid = mf.topology_grid((3, 6, 9), (1, 2, 3), ("tanh", "logistic"), mix_activations=True)
best = mf.NetSweep(net, grid).fit(X, y, subset=subset).best_estimator_
print("Best layers:", best.hidden_layer_sizes, best.activation)
widths = mf.NetSweep(net, mf.topology_grid(range(2, 11), [2], mix_widths=True)).fit(
    X, y, subset=subset
)
mf.plots.ArchitectureDisplay.from_estimator(widths, "heat").figure_.savefig("spray_widths.png")

for name, stage in {"two-stage regression": LinearRegression(), "PC-ANN": best}.items():
    cascade = mf.Cascade(in_process, stage, random_state=0).fit(X, y, subset=subset)
    found = mf.scores(y[test], cascade.predict(X[test].drop(columns=in_process)))
    print(name, found[["mre", "rmse", "r2"]].iloc[0].round(3).to_dict())
print(mf.least_squares(training[cascade.drivers_], training[in_process]))

first, second = mf.effect_curves(cascade).ranking.loc[y.name].index[:2]
contours = mf.plots.ContourDisplay.from_estimator(cascade, first, second, extend=0.2)
contours.figure_.savefig("spray_scenarios.png")
print("For the median response:", mf.optimize(cascade, y.median()).settings, sep="\n")
