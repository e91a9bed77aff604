"""Public tables for the accuracy benchmark, from a folder that docs/benchmarks.md describes."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold

TIME_SERIES = ("gas_turbine_2015", "debutanizer", "daisy_dryer")
# No constant of the default was chosen on these. Keep it so.
UNSEEN = (
    *("alkox", "benzylation", "colors_bob", "crossed_barrel", "fullerenes", "p3ht"),
    *("silver_particles", "snar", "suzuki"),
)


@dataclass(frozen=True)
class Case:
    name: str
    x: np.ndarray  # may have gaps
    y: np.ndarray
    splits: list  # of (training rows, test rows)
    groups: np.ndarray | None = None

    def parts(self):
        """(x, y, groups, test x, test y) per split. Gaps get the training rows' median."""
        for train, test in self.splits:
            x = np.where(np.isnan(self.x), np.nanmedian(self.x[train], axis=0), self.x)
            groups = None if self.groups is None else self.groups[train]
            yield x[train], self.y[train], groups, x[test], self.y[test]


def _tables(folder: Path):
    for file, entry in json.loads((folder / "catalog.json").read_text())["tables"].items():
        table = pd.read_csv(folder / "tables" / file)
        yield Path(file).stem, entry, table, table[entry["inputs"]].to_numpy(float)


def published(folder: Path):
    """The 20 standard 90/10 splits of Hernández-Lobato and Adams (2015)."""
    test_rows = json.loads((folder / "uci_splits.json").read_text())["test_rows"]
    for name, entry, table, x in _tables(folder):
        if name in test_rows:
            splits = [(np.setdiff1d(np.arange(len(x)), t), np.array(t)) for t in test_rows[name]]
            yield Case(name, x, table[entry["targets"][0]].to_numpy(float), splits)


def arena(folder: Path):
    """Split 0 of three of TabArena's tables."""
    for name, splits in json.loads((folder / "arena/splits.json").read_text())["test_rows"].items():
        values, test = (
            pd.read_csv(folder / f"arena/{name}.csv").to_numpy(float),
            np.array(splits[0]),
        )
        yield Case(
            name, values[:, :-1], values[:, -1], [(np.setdiff1d(range(len(values)), test), test)]
        )


def cross_validated(folder: Path, unseen: bool, seed=0):
    """Five folds of each target of the other tables. Whole runs are held out, if there are any."""
    skipped = {*json.loads((folder / "uci_splits.json").read_text())["test_rows"], *TIME_SERIES}
    for name, entry, table, x in _tables(folder):
        if name in skipped or (name in UNSEEN) != unseen:
            continue
        groups = table[entry["group_column"]].to_numpy() if "group_column" in entry else None
        folds = (KFold if groups is None else GroupKFold)(5, shuffle=True, random_state=seed)
        splits = list(folds.split(x, groups=groups))
        for target in entry["targets"]:
            label = f"{name}:{target}" if len(entry["targets"]) > 1 else name
            yield Case(label, x, table[target].to_numpy(float), splits, groups)
