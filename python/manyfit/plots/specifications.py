"""Where all specifications hold."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from manyfit.data.names import NameOrNumber
from manyfit.plots.display import BLUE, ORANGE, RED, Display, scale_of, wrapped
from manyfit.words import percent

if TYPE_CHECKING:
    from manyfit.study.planning.optimum import Optimum
    from manyfit.study.planning.overlay import Overlay

_MET, _EXCLUDED = "#9adbc5", "#dddddd"


@dataclass(eq=False)
class SpecificationDisplay(Display):
    """Over two settings, with the others at their best: each limit as a line, and in green the
    settings that meet all of them. A goal without limits has thin contours.

    Parameters
    ----------
    overlay : Overlay
        The grid, which `from_optimum` computes.
    """

    overlay: Overlay

    @classmethod
    def from_optimum(
        cls,
        best: Optimum,
        x: NameOrNumber | None = None,
        y: NameOrNumber | None = None,
        *,
        ax: Any = None,
    ) -> Self:
        """Draw the result of `optimize` on `ax`. By default x and y are those that matter most."""
        from manyfit.study.planning.overlay import overlay

        return cls(overlay(best, x, y)).plot(ax)

    def axes_on(self, figure: Any) -> list[Axes]:
        axes = super().axes_on(figure)
        figure.set_size_inches(8.4, 4.6 if self.overlay.y.name is not None else 2.2)
        return axes

    def _draw(self, axes: list[Axes]) -> None:
        (ax,), found = axes, self.overlay
        grid, keys = (found.x, found.y), list[Any]()
        ax.set_xscale(**scale_of(found.x))
        ax.set_yscale(**scale_of(found.y))
        if found.margin is not None:
            if found.margin.max() > 0:
                ax.contourf(*grid, found.margin, levels=[0, found.margin.max() + 1], colors=_MET)
            sure = f", with {percent(found.confidence)} confidence" if found.confidence else ""
            keys.append(Patch(color=_MET, label=wrapped(f"All ranges are met{sure}", 28)))
        ax.contourf(*grid, found.excluded * 1.0, levels=[0.5, 1.5], colors=_EXCLUDED)
        keys.append(Patch(color=_EXCLUDED, label="No data, or not allowed"))
        colours = cycle((BLUE, RED, "#cc79a7", ORANGE, "#56b4e9", "black"))
        for (name, values), colour in zip(found.predicted.items(), colours, strict=False):
            limits, shown = found.limits[name], np.ma.masked_array(values, found.excluded)
            width = 1.8 if limits else 0.7
            if shown.count() and np.ptp(shown) > 1e-9 * np.abs(shown).max():
                style: dict[str, Any] = {"colors": colour, "linewidths": width, "linestyles": "-"}
                ax.clabel(
                    ax.contour(*grid, shown, levels=limits or 6, **style), fmt="%g", fontsize=8
                )
            keys.append(Line2D([], [], color=colour, lw=width, label=wrapped(f" {name}", 28)))
        keys += ax.plot(*found.best, "k*", ms=13, label="The settings", clip_on=False, zorder=5)
        ax.set(xlabel=wrapped(found.x.name, 50), ylabel=wrapped(found.y.name or "", 45))
        ax.yaxis.set_visible(found.y.name is not None)
        ax.legend(
            handles=keys,
            fontsize="small",
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            frameon=False,
        )
