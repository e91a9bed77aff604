"""Step responses of a dynamic model."""

from dataclasses import dataclass
from typing import Any, Self

from matplotlib.axes import Axes

from manyfit.plots.display import BLUE, GREY, Display, wrapped
from manyfit.study.steps import Steps, step_response


@dataclass(eq=False)
class StepDisplay(Display):
    """A panel for each input: how one output changes after a step in it, all on one scale.

    Parameters
    ----------
    steps : the result of step_response
    output : str
    most : int
        Panels, for the largest effects.
    """

    steps: Steps
    output: str
    most: int = 12

    @classmethod
    def from_estimator(
        cls, model: Any, output: str | None = None, *, ax: Any = None, **options: Any
    ) -> Self:
        """`options` are those of `step_response`."""
        steps = step_response(model, **options)
        return cls(steps, output or steps.gains.index[0][0]).plot(ax)

    @property
    def n_panels(self) -> int:
        return min(self.most, len(self.steps.gains.loc[self.output]))

    def _draw(self, axes: list[Axes]) -> None:
        curves = self.steps.responses[self.output]
        for ax, name in zip(axes, curves.abs().max().nlargest(self.most).index, strict=True):
            ax.axhline(0, color=GREY, linewidth=0.8)
            ax.plot(curves[name], color=BLUE)
            size = self.steps.gains.loc[(self.output, name), "step"]
            ax.set(title=wrapped(f"{name} {size:+.3g}"), xlabel="Rows since the step")
            if ax is not axes[0]:
                ax.sharey(axes[0])
        axes[0].set_ylabel(wrapped(f"Change in {self.output}"))
