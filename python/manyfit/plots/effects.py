"""Effect curves and contours. Where there are no data, they are grey."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from manyfit.data.names import NameOrNumber, position
from manyfit.data.streams import sample_rows
from manyfit.plots.display import BLUE, GREY, RED, Display, wrapped
from manyfit.study.effects import Effects, Surface, effect_curves, surface

_MOST_POINTS = 2000


@dataclass(eq=False)
class EffectDisplay(Display):
    """A panel for each of the `most` steepest inputs, on one scale."""

    effects: Effects
    output: NameOrNumber = 0
    most: int = 12

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        base: Any = None,
        *,
        output: NameOrNumber = 0,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        return cls(effect_curves(model, base, **options), output).plot(ax)

    @property
    def n_panels(self) -> int:
        return min(self.most, self.effects.curves["input"].nunique())

    def _draw(self, axes: list[Axes]) -> None:
        curves = self.effects.curves
        outputs = curves["output"].unique().tolist()
        output = outputs[position(self.output, outputs, "output")]
        for ax, name in zip(axes, self.effects.ranking.loc[output].index, strict=False):
            curve = curves[(curves["output"] == output) & (curves["input"] == name)]
            inside = curve.assign(**curve[["prediction", "low", "high"]].mask(curve["outside"]))
            ax.plot(curve["value"], curve["prediction"], color=GREY, ls="--", lw=1)
            ax.plot(inside["value"], inside["prediction"], ".-", color=BLUE, ms=3)
            ax.fill_between(
                inside["value"], inside["low"], inside["high"], color=BLUE, alpha=0.15, lw=0
            )
            ax.axvline(self.effects.base[name], color=GREY, ls=":", lw=1)
            ax.set_xlabel(wrapped(name))
            ax.locator_params(nbins=4)
            if ax is not axes[0]:
                ax.sharey(axes[0])
        axes[0].set_ylabel(wrapped(output, 26))
        axes[0].autoscale()


@dataclass(eq=False)
class ContourDisplay(Display):
    """The prediction over two inputs, with the training rows and the base condition on it."""

    surface: Surface
    output: NameOrNumber = 0

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        x: NameOrNumber,
        y: NameOrNumber,
        base: Any = None,
        *,
        output: NameOrNumber = 0,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        return cls(surface(model, x, y, base, **options), output).plot(ax)

    def _draw(self, axes: list[Axes]) -> None:
        (ax,), found = axes, self.surface
        outputs = list(found.predicted)
        output = outputs[position(self.output, outputs, "output")]
        filled = ax.contourf(found.x, found.y, found.predicted[output], levels=12, cmap="viridis")
        ax.figure.colorbar(filled, ax=ax, label=wrapped(output, 45))
        veil = found.outside.astype(np.float64)
        ax.contourf(found.x, found.y, veil, levels=[0.5, 1.5], colors="#d9d9d9", alpha=0.85)
        rows = found.data[sample_rows(len(found.data), _MOST_POINTS)]
        size = 14 if len(rows) < 500 else 3
        ax.scatter(
            rows[:, 0],
            rows[:, 1],
            s=size,
            c="white",
            edgecolors="black",
            lw=0.4,
            clip_on=False,
            zorder=3,
        )
        ax.plot(*found.base[[found.x.name, found.y.name]], "+", color=RED, ms=13, mew=2, zorder=4)
        ax.set(xlabel=wrapped(found.x.name, 50), ylabel=wrapped(found.y.name, 45))
        ax.set_title("Grey: no data near these settings", fontsize="small", color=GREY, loc="right")
