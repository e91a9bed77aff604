"""Tiryaki et al. (2016): a 2-8-2 logistic network against a linear one, holding two outputs.

python examples/cement_blending.py [FILE.csv]   The last two columns are the targets.
The paper's data are not public: any file is a stand-in. Rows are in time order.
"""

import manyfit as mf
import simulated

table = simulated.table_or(simulated.blender).head(655)
X, y = table.iloc[:, :-2], table.iloc[:, -2:]
subset = mf.split_rows(len(y), (455 / 655, 200 / 655), ordered=True)

shared = {
    "solver": "lm",
    "max_iter": 500,
    "scaling": (0.1, 0.9),
    "ordered": True,
    "random_state": 0,
}
linear = mf.NetRegressor((), n_restarts=1, early_stopping=False, **shared)
net = mf.NetRegressor((8,), "logistic", output_activation="logistic", combine="best", **shared)
for name, model in {"ADALINE": linear, "network": net}.items():
    found = mf.scores(y, model.fit(X, y, subset=subset).predict(X), subset)
    print(name, found.loc["test", ["rmse", "max_error", "q2"]], sep="\n")

mf.plots.HistoryDisplay.from_estimator(net).figure_.savefig("cement_epochs.png")
samples = mf.plots.PredictionDisplay.from_estimator(net, X, y, subset, kind="samples")
samples.figure_.savefig("cement_samples.png")

best = mf.optimize(net, y.median().to_dict())
print("To hold both outputs at their medians:", best.settings, best.predicted, sep="\n")
