"""What the displays share."""

import math
import textwrap
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#8c8c8c"
SUBSET_COLOURS = {"train": BLUE, "validation": GREEN, "test": RED, "held_out": ORANGE}


class Display:
    """After `plot`, `figure_` and `ax_` hold what was drawn on."""

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, which is a list of `n_panels` axes if there are several."""
        axes = self._new_axes() if ax is None else list(np.ravel(ax))
        if len(axes) != self.n_panels:
            raise ValueError(f"This display needs {self.n_panels} axes, not {len(axes)}.")
        self._draw(axes)
        self.ax_: Any = axes[0] if len(axes) == 1 else axes
        self.figure_ = axes[0].figure
        return self

    @property
    def n_panels(self) -> int:
        return 1

    def axes_on(self, figure: Any) -> list[Axes]:
        """Sizes a figure for this display, and adds its panels."""
        count = self.n_panels
        columns = math.ceil(count / math.ceil(count / 4))
        rows = math.ceil(count / columns)
        width, height = (5.6, 4.2) if count == 1 else (4.2, 3.4) if count == 2 else (2.9, 2.5)
        figure.set_size_inches(columns * width, rows * height)
        figure.set_layout_engine("constrained")
        return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]

    def _new_axes(self) -> list[Axes]:
        from matplotlib import pyplot

        return self.axes_on(pyplot.figure())

    def _draw(self, axes: list[Axes]) -> None:
        raise NotImplementedError


def wrapped(name: object, width: int = 32) -> str:
    """A column's name as a label. It is the user's text: a pair of dollar signs is no formula."""
    return textwrap.fill(str(name), width, max_lines=3, placeholder="…").replace("$", r"\$")


def scale_of(grid: Any) -> dict[str, Any]:
    """Keywords for `set_xscale`: logarithmic, where the grid of an input spans decades."""
    values = np.asarray(grid)
    if np.ptp(steps := np.diff(values)) <= steps.mean():
        return {"value": "linear"}
    if values[0] > 0:
        return {"value": "log"}
    # 0 gets the room of a decade or two, so that its label clears the next.
    least = 10 ** np.floor(np.log10(np.abs(values[values != 0]).min()))
    return {
        "value": "symlog",
        "linthresh": least,
        "linscale": max(1, np.log10(np.ptp(values) / least) / 4),
    }
