"""A second opinion on one of a model's outputs."""

from typing import NamedTuple

import numpy as np

from manyfit.data.ruler import Ruler
from manyfit.model.model import Model
from manyfit.study.planning.smooth import Smooth


class Opinion(NamedTuple):
    smooth: Smooth  # of the output's values on the ruler
    ruler: Ruler

    @classmethod
    def of(cls, model: Model, output: int) -> Opinion:
        """An output that spans decades is taken by its log, if that makes its values likelier."""
        x, y = model.training.x, model.training.y[:, output]
        if model.discounted is not None:
            y = np.where(model.discounted[:, output], np.nan, y)
        ruler = Ruler.through(*np.nanquantile(y, [[0], [0.5], [1]]))
        plain = cls(Smooth(x, y, model.schema.ruler), ruler._replace(knee=np.zeros(1)))
        if not ruler.knee.any():
            return plain
        bent = cls(Smooth(x, ruler.even(y), model.schema.ruler), ruler)
        jacobian = np.exp(np.nanmean(np.log(ruler.stretch(y))))
        return bent if bent.smooth.error * jacobian < plain.smooth.error else plain
