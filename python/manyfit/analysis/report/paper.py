"""What a paper needs of a sweep: tables and figures, for the report and as files."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from manyfit import plots
from manyfit.analysis.report.parts import Picture, cells
from manyfit.analysis.summary import ranking, ranking_table
from manyfit.arrays import ROLES, TRAIN
from manyfit.data.dataset import Dataset
from manyfit.estimators.sweep import NetSweep
from manyfit.formats.equations import equations, meanings, to_equations
from manyfit.formats.ports import Ports
from manyfit.model.ensemble import Ensemble
from manyfit.model.model import Model
from manyfit.model.network import Network
from manyfit.model.program import Program
from manyfit.recipes.fit import fit_behind
from manyfit.words import inert, short

_MOST_RANKS, _MOST_SHOWN_WEIGHTS, _DIGITS = 40, 600, 6


@dataclass(frozen=True, eq=False)
class Paper:
    table: pd.DataFrame  # of the architectures
    pictures: dict[str, Picture]
    single: Model  # the winner's best network
    words: str  # which that is

    @classmethod
    def of(cls, sweep: NetSweep, model: Model) -> Paper:
        winner, rows = sweep.best_estimator_, fit_behind(model, "A sweep's report").data
        count, runs = len(model.ensemble), winner.runs_
        if "in_model" in runs:
            runs = runs[runs["in_model"]]
        merit = runs["validation_mse"].fillna(runs["train_mse"]).fillna(np.inf)
        best = winner.replay(int(merit.idxmin())) if count > 1 else winner
        single = replace(
            model, function=Ensemble.of(best.model_.ensemble.stacks[0], model.ensemble.bounds)
        )
        words = "The saved model is this network."
        if count > 1:
            single = replace(
                single, verdicts={}, errors=None, calibrator="It is one of an average."
            )
            words = (
                f"The saved model averages {count} networks, and the verdict is on that average. "
                f"This is the best one of them alone. Its RMSE is {_errors(single, rows)}."
            )
        words += " Its weights act on raw values."
        words += " The equations then cut the result off at its bounds." * bool(model.bounds)
        pictures = {}
        if "hidden_layer_sizes" in sweep.summary_:
            display = plots.ArchitectureDisplay(sweep.summary_, sweep.best_index_)
            pictures["architectures"] = Picture.of(display, "Error by architecture", "")
        history = plots.HistoryDisplay(best.history_, best.best_epoch_)
        pictures["training"] = Picture.of(history, "Training curve", "Of the network below.")
        pictures["parity"] = Picture(
            "Predicted against observed, by subset", "Of the saved model.", _parity(model, rows)
        )
        return cls(ranking_table(ranking(sweep)), pictures, single, words)

    @property
    def ranking(self) -> list[list[str]]:
        shown = self.table[:_MOST_RANKS].rename(columns=_heading)
        return cells(shown)

    @property
    def _network(self) -> Network:
        return next(iter(self.single.ensemble))

    @property
    def _program(self) -> Program:
        return Program.of(self.single)

    def _weights(self) -> list[pd.DataFrame]:
        """A table per layer, with a row per unit. They act on raw values."""
        schema, free = self.single.schema, replace(self.single.ensemble, bounds=None)
        steps = Program.of(replace(self.single, function=free)).steps
        names, found, first = schema.feature_names, [], 1
        for step in steps:
            units = [f"h{k}" for k in range(first, first + len(step.bias))]
            units = schema.output_names if step is steps[-1] else units
            found.append(
                pd.DataFrame(step.block.T, pd.Index(units, name=step.activation), [*names, "bias"])
            )
            names, first = units, first + len(units)
        return found

    @property
    def layers(self) -> list[list[list[str]]]:
        tables = self._weights() if self._network.n_weights <= _MOST_SHOWN_WEIGHTS else []
        return [cells(table.reset_index(allow_duplicates=True), _DIGITS) for table in tables]

    @property
    def equation(self) -> str:
        if self._network.n_weights > _MOST_SHOWN_WEIGHTS:
            return ""
        program, ports = self._program, Ports.of(self.single)
        legend = ports.legend("x{}", "y{}", 1) + meanings(program, ports)
        return "\n".join([*legend, "", *equations(program, ports, _DIGITS)])

    def files(self) -> dict[str, bytes]:
        """By their names in `PAPER`."""
        found = {
            f"{name}.{kind}": picture.saved(kind, 300)
            for name, picture in self.pictures.items()
            for kind in ("png", "svg")
        }
        weights = [
            (layer, table.index.name, unit, source, value)
            for layer, table in enumerate(self._weights(), 1)
            for unit, row in table.iterrows()
            for source, value in row.items()
        ]
        columns = ["layer", "activation", "unit", "from", "weight"]
        for name, table in (
            ("architectures", self.table),
            ("weights", pd.DataFrame(weights, columns=columns)),
        ):
            found[f"{name}.csv"] = inert(table).to_csv(index=False).encode("utf-8-sig")
        text = f"{self.words}\n{to_equations(self._program, Ports.of(self.single))}"
        return found | {"equations.txt": text.encode()}


def _heading(name: str) -> str:
    kind, _, output = name.removesuffix("]").partition("[")
    words = "BIC" if kind == "bic" else kind.removesuffix("_rmse").replace("_", " ").capitalize()
    return f"{words}: {output}" if output else words


def _errors(model: Model, rows: Dataset) -> str:
    squares = pd.DataFrame((rows.y - model.mean(rows.x)) ** 2).groupby(rows.role).mean()
    return "; ".join(
        f"{', '.join(map(short, np.sqrt(own)))} on the {ROLES[role]} rows"
        for role, own in zip(squares.index, squares.to_numpy(), strict=True)
    )


def _parity(model: Model, rows: Dataset) -> Figure:
    """A row of panels per output. Without other subsets, the held-out folds stand beside
    training."""
    predicted = model.mean(rows.x)
    subsets: dict[str, Any] = {
        ROLES[role]: (rows.y[rows.role == role], predicted[rows.role == role])
        for role in np.unique(rows.role)
    }
    if (rows.role == TRAIN).all() and model.has_intervals:
        subsets["held_out"] = model.training.y, model.calibration.mean
    names = model.schema.output_names
    figure = Figure((3.3 * len(subsets), 3.2 * len(names)), layout="constrained")
    panels = figure.subplots(len(names), len(subsets), sharex="row", sharey="row", squeeze=False)
    for o, name in enumerate(names):
        for ax, (subset, (y, found)) in zip(panels[o], subsets.items(), strict=True):
            if np.isfinite(y[:, o] + found[:, o]).any():
                plots.PredictionDisplay(y[:, o], found[:, o], np.full(len(y), subset), name).plot(
                    ax
                )
    return figure
