"""Predictions against measurements."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from manyfit.arrays import AnyArray, Bools, Floats
from manyfit.data.checks import as_floats, names_of, one_per_row, targets_frame
from manyfit.data.names import NameOrNumber, position
from manyfit.model import metrics
from manyfit.model.model import Model, as_model
from manyfit.options import check_choice
from manyfit.plots.display import BLUE, GREY, SUBSET_COLOURS, Display, wrapped


@dataclass(eq=False)
class _ErrorDisplay(Display):
    observed: Floats
    predicted: Floats
    subset: AnyArray | None = None
    name: str = "y"

    @classmethod
    def from_predictions(
        cls,
        y: ArrayLike,
        predicted: ArrayLike,
        subset: ArrayLike | None = None,
        *,
        output: NameOrNumber = 0,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw one `output` of y and `predicted` on `ax`. `options` go to the display."""
        predicted = as_floats(predicted, "predicted")
        rows = len(predicted)
        targets = targets_frame(y, rows)
        if predicted.size != targets.size:
            raise ValueError(f"y has shape {targets.shape}, but predicted {predicted.shape}.")
        o = position(output, list(targets.columns), "output")
        labels = None if subset is None else one_per_row(subset, rows, "subset")
        values = targets.to_numpy()[:, o], predicted.reshape(rows, -1)[:, o]
        return cls(*values, labels, targets.columns[o], **options).plot(ax)

    @classmethod
    def from_estimator(
        cls, model: Any, X: ArrayLike, y: ArrayLike, subset: ArrayLike | None = None, **options: Any
    ) -> Self:
        """As `from_predictions`, with the model's predictions for X."""
        model = model if hasattr(model, "predict") else as_model(model)
        predicted, names = model.predict(X), names_of(y) or []
        outputs = getattr(model, "model_", model)
        outputs = outputs.schema.output_names if isinstance(outputs, Model) else []
        if len(outputs) > 1 and names and set(names) <= set(outputs):
            predicted = predicted[:, [outputs.index(name) for name in names]]
        return cls.from_predictions(y, predicted, subset, **options)

    def _parts(self) -> Iterator[tuple[str, Bools, dict[str, Any]]]:
        """Each subset's name, its rows that have both values, and how to draw them."""
        known = ~np.isnan(self.observed + self.predicted)
        style = {"s": 18 if len(known) < 500 else 5, "alpha": 0.7, "lw": 0, "rasterized": True}
        labels = np.full(len(known), "") if self.subset is None else self.subset
        for name in sorted(set(labels[known]), key=lambda n: [*SUBSET_COLOURS, n].index(n)):
            yield name, known & (labels == name), style | {"color": SUBSET_COLOURS.get(name, BLUE)}


@dataclass(eq=False)
class PredictionDisplay(_ErrorDisplay):
    """Predicted against observed or, with kind="samples", both by row.

    Parameters
    ----------
    observed, predicted : arrays
    subset : array, optional
        Each row's label, which gives its colour.
    name : str
        Of the output.
    kind : "parity" or "samples"
    """

    kind: str = "parity"

    def _draw(self, axes: list[Axes]) -> None:
        (ax,) = axes
        parity = check_choice("kind", self.kind, ("parity", "samples")) == "parity"
        across = self.observed if parity else np.arange(len(self.observed))
        if parity:
            ends = [f([self.observed, self.predicted]) for f in (np.nanmin, np.nanmax)]
            ax.plot(ends, ends, color=GREY, lw=1)
            ax.set(xlabel=wrapped(f"Observed {self.name}", 55), ylabel="Predicted")
        else:
            ax.plot(self.observed, color=GREY, lw=0.8, label="observed")
            ax.set(xlabel="Row", ylabel=wrapped(self.name, 45))
        for name, rows, style in self._parts():
            pair = self.observed[rows, None], self.predicted[rows, None]
            found = metrics.score_table(*pair, np.ones(rows.sum()))
            label = f"{name or 'predicted'}: R² = {found['r2'][0]:.3f}, r = {found['r'][0]:.3f}"
            ax.scatter(across[rows], self.predicted[rows], label=label, zorder=2, **style)
        ax.legend(fontsize="small", loc="upper left" if parity else "best")


@dataclass(eq=False)
class ResidualDisplay(_ErrorDisplay):
    """Observed minus predicted, by the prediction or `along` another value, and a histogram.

    Parameters
    ----------
    observed, predicted : arrays
    subset : array, optional
        Each row's label, which gives its colour.
    name : str
        Of the output.
    along, along_name
        Values for the horizontal axis, and its label.
    """

    along: AnyArray | None = None
    along_name: str = "Predicted"

    @property
    def n_panels(self) -> int:
        return 2

    def _draw(self, axes: list[Axes]) -> None:
        scatter, histogram = axes
        residuals, parts = self.observed - self.predicted, list(self._parts())
        across = self.predicted if self.along is None else np.asarray(self.along)
        for name, rows, style in parts:
            scatter.scatter(across[rows], residuals[rows], label=name, **style)
        scatter.axhline(0, color=GREY, lw=1)
        scatter.set(xlabel=wrapped(self.along_name), ylabel=wrapped(f"Residual of {self.name}"))
        values, colours = zip(
            *((residuals[r], style["color"]) for _, r, style in parts), strict=True
        )
        histogram.hist(values, bins=20, stacked=True, color=colours)
        histogram.set(xlabel="Observed − predicted", ylabel="Rows")
        if self.subset is not None:
            scatter.legend(fontsize="small")
