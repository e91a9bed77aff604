"""Ready-made trainers. They are slow enough that a few starts give a steady time per epoch."""

import warnings

import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.neural_network import MLPRegressor

from manyfit.model.network import layers_of
from peers.numpy_loop import Model
from workloads import SGD_RATE


def _only(solver, workload, starts):
    if workload.solver != solver:
        pytest.skip(f"this peer has no {workload.solver}")
    return starts[: max(1, len(starts) // 16)]


def scipy(workload, x, y, starts):
    """MINPACK, or where it refuses more weights than residuals, the trust-region method."""
    starts, model = _only("lm", workload, starts), Model(workload.sizes, x, y, workload.logistic)
    method = "lm" if y.size >= starts.shape[1] else "trf"

    def jacobian(w):
        model.residuals(w)
        return -model.differentiate().T

    def fit(w):
        options = {"method": method, "max_nfev": workload.epochs + 10, "x_scale": 1.0}
        found = least_squares(model.residuals, w, jacobian, **options)
        return found.njev, 2 * found.cost / y.size

    return lambda: np.transpose([fit(w) for w in starts])


def scikit_learn(workload, x, y, starts):
    """MLPRegressor takes no starting weights, so it draws its own."""
    options = {"learning_rate_init": SGD_RATE, "momentum": 0, "alpha": 0, "shuffle": False}
    options |= {"max_iter": workload.epochs, "n_iter_no_change": workload.epochs}

    def fit(seed):
        model = MLPRegressor(activation="tanh", solver="sgd", random_state=seed, **options)
        with warnings.catch_warnings(action="ignore"):
            model.set_params(hidden_layer_sizes=workload.sizes[1:-1]).fit(x, y[:, 0])
        return model.n_iter_, 2 * model.loss_

    seeds = range(len(_only("sgd", workload, starts)))
    return lambda: np.transpose([fit(seed) for seed in seeds])


def torch_levenberg(sizes, x, y, w, epochs, logistic=False, validation=None):
    """One run of torch-levenberg-marquardt. `validation` is (x, y), for early stopping."""
    torch = pytest.importorskip("torch")
    package = pytest.importorskip("torch_levenberg_marquardt")
    torch.set_num_threads(1)
    net = torch.nn.Sequential()
    for layer in layers_of(w, sizes):
        net.append(torch.nn.Linear(len(layer) - 1, layer.shape[1], dtype=torch.float64))
        net[-1].load_state_dict(
            {"weight": torch.tensor(layer[:-1].T), "bias": torch.tensor(layer[-1])}
        )
        net.append(torch.nn.Sigmoid() if logistic else torch.nn.Tanh())
    net = net if logistic else net[:-1]
    # It divides J'J by the number of rows, so this is trainlm's first damping.
    damping = package.damping.StandardDampingStrategy(starting_value=1e-3 / len(x))
    trainer = package.training.LevenbergMarquardtModule(
        net, damping_strategy=damping, solve_method="cholesky"
    )
    x, y, *held = map(torch.tensor, (x, y, *(validation or ())))
    best, kept, failures = np.inf, np.nan, 0
    with torch.no_grad():
        for epoch in range(1, epochs + 1):
            _, loss, ended, _ = trainer.training_step(x, y)
            error = float((net(held[0]) - held[1]).square().sum()) if held else -epoch
            best, kept, failures = (error, loss, 0) if error < best else (best, kept, failures + 1)
            if ended or failures == 6 or loss < 1e-16:
                break
    return epoch, float(kept)


def torch(workload, x, y, starts):
    starts, shape = _only("lm", workload, starts), workload.sizes
    torch_levenberg(shape, x, y, starts[0], 1, workload.logistic)  # first-call costs
    return lambda: np.transpose(
        [torch_levenberg(shape, x, y, w, workload.epochs, workload.logistic) for w in starts]
    )
