"""This checkout beside release 0.1.0, taking turns, through the public interfaces.

python benchmarks/released.py PYTHON [--data FOLDER] [--suite epochs]

PYTHON is an interpreter that has 0.1.0. Each release runs in a process of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import manyfit as mf
from manyfit import backends
from workloads import WORKLOADS, Workload

COATING = Path(__file__).parent.parent / "examples" / "data" / "coating.csv"
DEFAULT_TARGETS = {100: 1.5, 1000: 2.5, 7000: 6}


def drawn_shapes(count=12, seed=2027):
    """Shapes that no kernel was tuned on."""
    rng = np.random.default_rng(seed)
    for k in range(count):
        hidden = rng.integers(3, 17, rng.choice([1, 1, 2])).tolist()
        sizes = (int(rng.integers(2, 16)), *hidden, int(rng.choice([1, 1, 2, 3])))
        rows = int(np.exp(rng.uniform(np.log(30), np.log(3000))))
        solver = ("lm", "bayes", "lm", "adam")[k % 4]
        name = f"{'-'.join(map(str, sizes))} {solver}, {rows} rows"
        restarts = 16 if rows > 300 else 64
        yield Workload(name, sizes, rows, restarts, solver=solver, epochs=100 if k % 4 == 3 else 30)


SHAPES = [*WORKLOADS, *drawn_shapes()]


def timed(fit):
    start = time.perf_counter()
    return fit(), time.perf_counter() - start


def epoch(shape, backend):
    model, seconds = timed(
        partial(SHAPES[shape].estimator(backend=backend).fit, *SHAPES[shape].data())
    )
    return seconds / model.runs_["epochs"].sum(), model.runs_["train_mse"].median()


def sweep(folder, backend):
    """The coconut protocol."""
    rows = pd.read_csv(Path(folder, "tables", "gas_turbine_2015.csv"), nrows=159)
    fixed = {"solver": "lm", "n_restarts": 1000, "max_iter": 500, "combine": "best"}
    net = mf.NetRegressor(**fixed, backend=backend, n_jobs=1, random_state=0)
    search = mf.NetSweep(net, mf.topology_grid(range(1, 16)))
    subset = mf.split_rows(159, (80, 40, 39), random_state=0)
    x, y = rows.drop(columns=["co", "nox"]).to_numpy(), rows["nox"].to_numpy()
    seconds = timed(lambda: search.fit(x, y, subset=subset))[1]
    return seconds, search.runs_["validation_mse"].median()


def default(folder, table, rows, backend):
    values = pd.read_csv(Path(folder, "tables", f"{table}.csv")).to_numpy()
    net = mf.NetRegressor(backend=backend, random_state=0)
    seconds = timed(lambda: net.fit(values[:rows, :-1], values[:rows, -1]))[1]
    return seconds, np.sqrt(np.mean((net.predict(values[7000:, :-1]) - values[7000:, -1]) ** 2))


def command(line):
    words = [sys.executable, "-m", "manyfit", *line.format(COATING).split()]
    return timed(lambda: subprocess.run(words, capture_output=True, check=True))[1], np.nan


def memory(folder, job):
    """Megabytes that the job adds to a fresh process's peak, in place of seconds."""
    code = f"import released as r; a = r.peak(); r.{job}; print(r.peak() - a)"
    words = [sys.executable, "-c", code.replace("FOLDER", repr(folder))]
    return float(subprocess.check_output(words, cwd=Path(__file__).parent)), np.nan


def peak():
    mf.NetRegressor(n_jobs=1).fit(*WORKLOADS[4].data())
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def serve():
    mf.NetRegressor().fit(*WORKLOADS[0].data())  # for the imports
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)


def compare(servers, rounds, *call):
    """The best times, their ratio, and the ratio of the errors."""
    answers = []
    for server in servers * rounds:
        print(json.dumps(call), file=server.stdin, flush=True)
        answers.append(json.loads(server.stdout.readline()))
    (old, old_error), (new, new_error) = np.reshape(answers, (rounds, 2, 2)).min(axis=0)
    return {"0.1.0, s": old, "now, s": new, "speed": old / new, "error": new_error / old_error}


def show(title, rows):
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)
    return table


def run(suite, against, folder, backend):
    if suite == "epochs":
        rows = {w.name: against(7, "epoch", k, backend) for k, w in enumerate(SHAPES)}
        speeds = show(f"An epoch on {backend} (target 1.7, and none under 1.3)", rows)["speed"]
        for name, own in (("W1 to W7", speeds[:7]), ("Drawn shapes", speeds[7:])):
            print(f"{name}: {np.exp(np.log(own).mean()):.2f}, least {own.min():.2f}")
    elif suite == "sweep":
        show(f"The sweep on {backend} (target 1.6)", {"": against(3, "sweep", folder, backend)})
    elif suite == "default":
        rows = {
            f"{table}, {count}": against(
                max(1, 5 - count // 500), "default", folder, table, count, backend
            )
            | {"target": target}
            for table in ("kin8nm", "power_plant")
            for count, target in DEFAULT_TARGETS.items()
        }
        show(f"The default fit on {backend}", rows)
    elif suite == "memory":
        jobs = [f"default(FOLDER, 'kin8nm', {rows}, 'cpp')" for rows in (1000, 7000)]
        rows = {job: against(1, "memory", folder, job) for job in (*jobs, "sweep(FOLDER, 'cpp')")}
        show(
            "Added memory, MB",
            {job: {"0.1.0": r["0.1.0, s"], "now": r["now, s"]} for job, r in rows.items()},
        )
    else:
        against(1, "command", "fit {} --target coating_pct --out m")
        lines = [
            "predict m {}",
            "info {}",
            *(f"export m m.{s} --force" for s in ("c", "xlsx", "onnx")),
        ]
        show("Commands (target 2.5)", {line: against(5, "command", line) for line in lines})


def main():
    suites = ["epochs", "sweep", "default", "memory", "commands"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--suite", action="append", choices=suites)
    parser.add_argument("--isa", action="append", choices=backends.instruction_sets())
    args = parser.parse_args()
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        servers = [
            stack.enter_context(
                subprocess.Popen(
                    [python, Path(__file__).resolve(), "serve"],
                    cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                    **pipes,
                )
            )
            for python in (args.python.absolute(), sys.executable)
        ]
        for suite in args.suite or suites:
            if suite in ("sweep", "default", "memory") and not args.data:
                print(f"Skipped {suite}: no --data folder was given.")
                continue
            sets = args.isa or backends.instruction_sets()
            for isa in sets[:1] if suite in ("memory", "commands") else sets:
                run(
                    suite,
                    partial(compare, servers),
                    str(args.data and args.data.resolve()),
                    f"cpp-{isa}",
                )


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
