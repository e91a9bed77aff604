"""A margin for the flattery of a search.

Intervals hold for settings like the training rows. A search seeks out those where the model errs in
the wanted direction, and has the more room for that the more inputs it may move.
"""

from collections.abc import Iterable

import numpy as np

from manyfit.arrays import Floats
from manyfit.model.forecast import Forecast
from manyfit.model.model import Model
from manyfit.study.planning.opinion import Opinion

# Along d directions a search could gain sqrt(d) standard deviations at most (Scheffé 1953). It has
# other aims too, and in simulations gained about this share of that.
_EXPLOITED = 0.5


class Caution:
    """A Gaussian process gives a second opinion on each of these outputs. `freedom` counts the
    directions in which the settings can move."""

    def __init__(self, model: Model, outputs: Iterable[int], freedom: int) -> None:
        self._opinions = {o: Opinion.of(model, o) for o in outputs}
        errors = model.last_stage.held_out_scores["rmse"]
        # Where the model is the more precise, the process has that much less to say. An error in
        # logs does not compare with the model's.
        self._say = {
            o: 1 if ruler.knee.any() else min(1, errors[o] / (smooth.error + 1e-300))
            for o, (smooth, ruler) in self._opinions.items()
        }
        # With one direction, the limit alone decides the settings.
        self._deviations = _EXPLOITED * np.sqrt(max(freedom - 1, 0))

    def chance(self, x: Floats, forecast: Forecast, low: Floats, high: Floats) -> Floats:
        """(rows, cases, outputs), if the truth lies off the prediction to the worse side."""
        mean = forecast.mean.mean(axis=1)
        ends, widening = np.zeros((2, *mean.shape)), np.ones(mean.shape)
        for o, (smooth, ruler) in self._opinions.items():
            deviation, say = smooth.deviation(x), self._say[o]
            widening[:, o] = np.maximum(
                np.hypot(deviation, smooth.noise) / smooth.expected_error, 1
            )
            if self._deviations:
                own, margin = ruler.even(mean[:, o]), say * self._deviations * deviation
                doubt = say**2 * smooth.share * (smooth.mean(x) - own)
                moves = np.array([np.minimum(doubt, 0) - margin, np.maximum(doubt, 0) + margin])
                ends[..., o] = ruler.raw(own + moves) - mean[:, o]
        below, above = (width * widening[:, None] for width in (forecast.below, forecast.above))
        shifted = forecast._replace(mean=forecast.mean + ends[:, :, None], below=below, above=above)
        return np.asarray(shifted.chance(low, high).min(axis=0))
