"""Error by epoch, and by architecture."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator

from manyfit.engine.settings import hidden_sizes
from manyfit.options import check_choice
from manyfit.plots.display import GREY, RED, SUBSET_COLOURS, Display


def _records(estimator: Any, table: str, best: str) -> tuple[pd.DataFrame, int]:
    if hasattr(estimator, "judgements"):  # an analysis
        estimator = estimator.estimator
    estimator = getattr(estimator, "estimator_", estimator)  # in a TableModel
    try:
        return getattr(estimator, table), getattr(estimator, best)
    except AttributeError as error:
        raise ValueError(f"This plot needs a fitted estimator with {table}. {error}") from None


@dataclass(eq=False)
class HistoryDisplay(Display):
    """Each subset's error by epoch, with the kept epoch marked.

    Parameters
    ----------
    history, best_epoch
        A single network's `history_` and `best_epoch_`.
    """

    history: pd.DataFrame
    best_epoch: int

    @classmethod
    def from_estimator(cls, model: Any, ax: Axes | None = None) -> Self:
        """Draw a fitted `model` of one network on `ax`."""
        return cls(*_records(model, "history_", "best_epoch_")).plot(ax)

    def _draw(self, axes: list[Axes]) -> None:
        (ax,) = axes
        for subset in ("train", "validation", "test"):
            if (errors := self.history[f"{subset}_mse"]).notna().any():
                ax.plot(errors.where(errors > 0), color=SUBSET_COLOURS[subset], label=subset)
        ax.axvline(self.best_epoch, color=GREY, ls=":", label=f"kept: epoch {self.best_epoch}")
        ax.set(xlabel="Epoch", ylabel="Mean squared error", yscale="log")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
        ax.legend()


@dataclass(eq=False)
class ArchitectureDisplay(Display):
    """RMSE by architecture, as lines or as a heat map.

    The heat map has the two widths of two-layer networks on its axes, or else width and depth.
    Where candidates differ in other ways too, each architecture shows its best.

    Parameters
    ----------
    summary, best_index
        A sweep's `summary_` and `best_index_`.
    kind : "line" or "heat"
    """

    summary: pd.DataFrame
    best_index: int
    kind: str = "line"

    @classmethod
    def from_estimator(cls, sweep: Any, kind: str = "line", ax: Axes | None = None) -> Self:
        """Draw a fitted `sweep` on `ax`, as that `kind`."""
        return cls(*_records(sweep, "summary_", "best_index_"), kind).plot(ax)

    def _draw(self, axes: list[Axes]) -> None:
        if "hidden_layer_sizes" not in self.summary:
            raise ValueError("The sweep's grid does not vary hidden_layer_sizes.")
        table = self.summary.assign(hidden=self.summary["hidden_layer_sizes"].map(hidden_sizes))
        chosen = table.loc[self.best_index, "hidden"]
        table = table.sort_values("rank").drop_duplicates("hidden").sort_index()
        ranking = "held_out" if table["held_out_mse"].notna().any() else "validation"
        draw = (
            self._lines
            if check_choice("kind", self.kind, ("line", "heat")) == "line"
            else self._heat
        )
        draw(axes[0], table, ranking, chosen)

    def _lines(self, ax: Axes, table: pd.DataFrame, ranking: str, chosen: Any) -> None:
        at = np.arange(len(table))
        for subset, colour in SUBSET_COLOURS.items():
            if (errors := np.sqrt(table[f"{subset}_mse"])).notna().any():
                ax.plot(at, errors, ".-", color=colour, label=subset.replace("_", " "))
        limits = ax.get_ylim()
        mean, sd = (table[f"{ranking}_run_rmse_{part}"] for part in ("mean", "sd"))
        band: dict[str, Any] = {"color": SUBSET_COLOURS[ranking], "alpha": 0.15, "lw": 0}
        ax.fill_between(at, mean - sd, mean + sd, label="single runs, mean ± SD", **band)
        ax.set_ylim(max(0, limits[0]), max(limits[1], min((mean + sd).max(), 2 * limits[1])))
        ax.axvline(table["hidden"].tolist().index(chosen), color=GREY, ls=":", label="chosen")
        labels = ["×".join(map(str, hidden)) or "0" for hidden in table["hidden"]]
        some = slice(None, None, -(-len(at) // 20))
        ax.set_xticks(at[some], labels[some], rotation=90 if max(map(len, labels)) > 2 else 0)
        pooled = ", pooled over the outputs" * bool(table.columns.str.endswith("]").any())
        ax.set(xlabel="Hidden units", ylabel=f"RMSE{pooled}")
        ax.legend(fontsize="small")

    def _heat(self, ax: Axes, table: pd.DataFrame, ranking: str, chosen: Any) -> None:
        two_layers = all(len(hidden) == 2 for hidden in table["hidden"])

        def cell(hidden: tuple[int, ...]) -> tuple[int, int]:
            return (hidden[1], hidden[0]) if two_layers else (len(hidden), max(hidden, default=0))

        cells = pd.MultiIndex.from_tuples(map(cell, table["hidden"]))
        errors = np.sqrt(table[f"{ranking}_mse"]).set_axis(cells)
        grid = errors.groupby(level=[0, 1]).min().unstack()
        image = ax.imshow(grid, origin="lower", cmap="viridis_r", aspect="auto")
        ax.figure.colorbar(image, ax=ax, label=f"RMSE, {ranking.replace('_', ' ')}")
        row, column = cell(chosen)
        ax.plot(grid.columns.get_loc(column), grid.index.get_loc(row), "*", color=RED, ms=14)
        ax.set_xticks(range(grid.shape[1]), grid.columns)
        ax.set_yticks(range(grid.shape[0]), grid.index)
        names = ("Units, first layer", "Units, second layer") if two_layers else ("Units", "Layers")
        ax.set(xlabel=names[0], ylabel=names[1])
