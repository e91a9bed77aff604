"""The targets, and the table and chart that set the measured times beside them."""

import cpuinfo
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from manyfit import backends

LM = ["W1", "W2", "W3", "W4", "W5", "W6"]
OURS = "manyfit"  # the backend that "auto" picks
CHARTED = {
    OURS: OURS,
    "eigen": "Hand-tuned C++ on Eigen",
    "numpy": "Hand-tuned NumPy",
    "scipy": "SciPy least_squares",
}

# (tasks, contestant, peer, the least ratio of speeds, as a geometric mean over the tasks)
TARGETS = [
    (LM, OURS, "eigen", 5.2),
    (["W7"], OURS, "numpy", 3),
    (["W7"], OURS, "scikit-learn", 100),
    (LM, "cpp-avx2", "eigen-avx2", 3.8),
    (LM, "numba", "numpy", 1.5),
    ([f"closed loop N{k}" for k in (1, 2, 3)], OURS, "numba and blas", 3),
    (["sweep"], OURS, "numpy", 6),
    (["sweep"], OURS, "torch", 100),
    (["sweep"], "two threads", OURS, 1.9),
    (["one large fit"], "two threads", OURS, 1.7),
    (["predict a million rows"], OURS, "numpy", 2),
    (["predict one row"], OURS, "scikit-learn", 1),
]


def _markdown(table):
    lines = [[table.index.name, *table.columns], ["---"] * (table.shape[1] + 1)]
    lines += [[label, *row] for label, row in table.iterrows()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _figures(table):
    rounded = table.map(lambda v: f"{float(f'{v:.3g}'):,g}", na_action="ignore")
    return _markdown(rounded.dropna(how="all").fillna(""))


def _verdicts(seconds):
    rows = {}
    for tasks, contestant, peer, target in TARGETS:
        pair = seconds.reindex(index=[contestant, peer], columns=tasks)
        if pair.notna().all(axis=None):
            ratio = np.exp(np.log(pair.loc[peer] / pair.loc[contestant]).mean())
            label = tasks[0] if len(tasks) == 1 else f"{tasks[0]} to {tasks[-1]}"
            verdict = "met" if ratio >= target else "missed"
            rows[f"{label}: {contestant} against {peer}"] = f"{ratio:.2f}×", f"{target}×", verdict
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["Speed", "Target", ""])
    return _markdown(table.rename_axis("Comparison"))


def _relative(per_epoch):
    """Each time as a multiple of the workload's best, with the fastest trainers first."""
    relative = per_epoch / per_epoch.min()
    return relative.loc[np.log(relative).mean(axis=1).sort_values().index]


def chart(per_epoch, cpu, path):
    """A bar for each of `CHARTED` that was timed on all of W1 to W6."""
    times = per_epoch.reindex(index=list(CHARTED), columns=LM).dropna().rename(index=CHARTED)
    ratios = np.exp(np.log(times / times.iloc[0]).mean(axis=1)).sort_values(ascending=False)
    figure = Figure(figsize=(7.5, 2.5), layout="constrained")
    ax = figure.subplots()
    colours = ["#0072b2" if name == OURS else "#b0b0b0" for name in ratios.index]
    ax.bar_label(ax.barh(ratios.index, ratios, color=colours), fmt="{:.2g}×", padding=4)
    ax.set_title("Time for one step of training (shorter is faster)", loc="left")
    ax.set_xlabel(
        f"Geometric mean of six networks, on one core of {cpu}", color="#555555", loc="left"
    )
    ax.set_xticks([])
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


def write(figures, folder):
    """`figures` lists (task, contestant, seconds). Returns the text of speed.md."""
    listed = pd.DataFrame(figures, columns=["task", "Trainer", "seconds"])
    seconds = listed.pivot_table("seconds", "Trainer", "task", sort=False)
    per_epoch = seconds.filter(regex=r"^W\d").dropna(how="all")
    per_epoch = per_epoch.loc[_relative(per_epoch).index]
    others = seconds.drop(columns=per_epoch.columns)
    if (fastest := backends.load().name) in seconds.index:
        seconds.loc[OURS, per_epoch.columns] = seconds.loc[fastest, per_epoch.columns]
    cpu = cpuinfo.get_cpu_info().get("brand_raw", "unknown CPU")
    text = (
        f"\nCPU: {cpu}\n\nMicroseconds per epoch per network:\n\n{_figures(per_epoch * 1e6)}\n"
        f"Milliseconds:\n\n{_figures(others * 1e3)}\n{_verdicts(seconds)}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "speed.md").write_text(text, encoding="utf-8")
    if OURS in seconds.index and not per_epoch.empty:
        chart(seconds, cpu, folder / "speed.png")
    return text
