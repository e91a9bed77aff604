"""Effect curves and contours. Where there are no data, they are grey."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from manyfit.data.names import NameOrNumber, position
from manyfit.data.streams import sample_rows
from manyfit.plots.display import BLUE, GREY, RED, Display, scale_of, wrapped
from manyfit.study.effects import Effects, Surface, effect_curves, surface

_MOST_POINTS = 2000


@dataclass(eq=False)
class EffectDisplay(Display):
    """A panel for each of the `most` steepest inputs, on one scale.

    Parameters
    ----------
    effects : the result of effect_curves
    output : name or number
    most : int
    """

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
        """Draw one `output` on `ax`. The other arguments are those of `effect_curves`."""
        return cls(effect_curves(model, base, **options), output).plot(ax)

    @property
    def n_panels(self) -> int:
        return min(
            self.most, len({self._input(name) for name in self.effects.curves["input"].unique()})
        )

    def _input(self, feature: str) -> str:
        """A text input has a feature for each level."""
        texts = self.effects.levels.items()
        return next((k for k, levels in texts if feature in [f"{k}={v}" for v in levels]), feature)

    def _draw(self, axes: list[Axes]) -> None:
        curves = self.effects.curves
        outputs = curves["output"].unique().tolist()
        output = outputs[position(self.output, outputs, "output")]
        curves = curves[curves["output"] == output]
        names = dict.fromkeys(map(self._input, self.effects.ranking.loc[output].index))
        for ax, name in zip(axes, names, strict=False):
            (self._by_level if name in self.effects.levels else self._curve)(ax, name, curves)
            ax.set_xlabel(wrapped(name))
            ax.locator_params("y", nbins=4)
            if ax is not axes[0]:
                ax.sharey(axes[0])
        axes[0].set_ylabel(wrapped(output, 26))
        axes[0].autoscale(axis="y")

    def _curve(self, ax: Axes, name: str, curves: pd.DataFrame) -> None:
        curve = curves[curves["input"] == name]
        inside = curve.assign(**curve[["prediction", "low", "high"]].mask(curve["outside"]))
        ax.plot(curve["value"], curve["prediction"], color=GREY, ls="--", lw=1)
        ax.plot(inside["value"], inside["prediction"], ".-", color=BLUE, ms=3)
        ax.fill_between(
            inside["value"], inside["low"], inside["high"], color=BLUE, alpha=0.15, lw=0
        )
        ax.axvline(self.effects.base[name], color=GREY, ls=":", lw=1)
        ax.locator_params("x", nbins=4)
        if (scale := scale_of(curve["value"]))["value"] != "linear":
            ax.set_xscale(**scale)

    def _by_level(self, ax: Axes, name: str, curves: pd.DataFrame) -> None:
        levels = self.effects.levels[name]
        flags, at = [f"{name}={level}" for level in levels], np.arange(len(levels))
        found = curves[curves["value"] == 1].set_index("input").loc[flags]
        colours = np.where(found["outside"], GREY, BLUE)
        ax.vlines(at, found["low"], found["high"], colours.tolist(), lw=7, alpha=0.2)
        ax.scatter(at, found["prediction"], c=colours, s=20)
        ax.axvline(int(self.effects.base[flags].argmax()), color=GREY, ls=":", lw=1)
        some, is_long = slice(None, None, -(-len(at) // 12)), sum(map(len, levels)) > 22
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if is_long else {}
        ax.set_xticks(at[some], [wrapped(level, 16) for level in levels[some]], **slant)
        ax.set_xlim(-0.5, len(at) - 0.5)


@dataclass(eq=False)
class ContourDisplay(Display):
    """The prediction over two inputs, with the training rows and the base condition on it.

    Parameters
    ----------
    surface : the result of surface
    output : name or number
    """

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
        """Draw one `output` on `ax`. The other arguments are those of `surface`."""
        return cls(surface(model, x, y, base, **options), output).plot(ax)

    def _draw(self, axes: list[Axes]) -> None:
        (ax,), found = axes, self.surface
        outputs = list(found.predicted)
        output = outputs[position(self.output, outputs, "output")]
        ax.set_xscale(**scale_of(found.x))
        ax.set_yscale(**scale_of(found.y))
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
