"""The final errors of 1000 restarts of each workload, under "auto" beside "double".

python benchmarks/precision.py
"""

import numpy as np
from scipy.stats import ks_2samp

from workloads import WORKLOADS

EXACT = 1e-14  # Below this MSE, both have fitted exactly.

for workload in WORKLOADS:
    fits = (
        workload.estimator(precision=p, n_restarts=1000, n_jobs=None) for p in ("auto", "double")
    )
    auto, double = (np.maximum(m.fit(*workload.data()).runs_["train_mse"], EXACT) for m in fits)
    ratios = np.quantile(auto, [0.1, 0.5, 0.9]) / np.quantile(double, [0.1, 0.5, 0.9])
    chance = ks_2samp(auto, double, method="asymp").pvalue
    print(
        f"{workload.name}: 10%, 50% and 90% quantiles {ratios.round(3)} of double's; p {chance:.2g}"
    )
