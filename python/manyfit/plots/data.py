"""The data themselves."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from manyfit.data.checks import inputs_frame
from manyfit.plots.display import BLUE, Display, wrapped


@dataclass(eq=False)
class HistogramDisplay(Display):
    """A histogram of each column.

    Parameters
    ----------
    table : DataFrame
    bins : int
    """

    table: pd.DataFrame
    bins: int = 20

    @classmethod
    def from_data(cls, table: ArrayLike, bins: int = 20, ax: Any = None) -> Self:
        """Draw any `table` of numbers on `ax`, with so many `bins`."""
        return cls(inputs_frame(table), bins).plot(ax)

    @property
    def n_panels(self) -> int:
        return len(self.table.columns)

    def _draw(self, axes: list[Axes]) -> None:
        for ax, (name, values) in zip(axes, self.table.items(), strict=True):
            ax.hist(values, self.bins, color=BLUE)
            ax.set(xlabel=wrapped(name), ylabel="Rows")
            ax.locator_params(nbins=4)
