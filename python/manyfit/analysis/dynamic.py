"""Judges a dynamic model beside a linear one and the last known value."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from manyfit.analysis.intake import Intake
from manyfit.analysis.verdict import COVERAGE, LAST, LINEAR, MEAN, MODEL, Judgement, judge
from manyfit.arrays import Floats
from manyfit.data.units import Units
from manyfit.estimators.table import TableModel
from manyfit.model.calibration import FEWEST_LATEST
from manyfit.model.dynamic import DynamicModel
from manyfit.study.steps import doubts_in_time


def assess_in_time(fitted: TableModel, intake: Intake) -> tuple[list[Judgement], str]:
    """A judgement per target, and the split in words."""
    table, model = intake.reading.table, fitted.model_
    rival = clone(fitted).set_params(
        estimator__hidden_units=0, estimator__verbose=False, estimator__checkpoint=None
    )
    line = rival.fit(table, table[intake.targets]).model_
    assert isinstance(model, DynamicModel)
    assert model.calibration.folds is not None
    rows, records, folds = model.training, model.records(table), model.calibration.folds
    kept, delay = records.measured.any(axis=1), model.function.delay
    others = folds.predict(lambda _, held: np.nanmean(rows.y[~held], axis=0), len(intake.targets))
    if model.discounted is not None:
        sound = np.ones(records.y.shape, bool)
        sound[kept] = ~model.discounted
        records = records.knowing(sound)
    last = records.last_known(delay)[kept]
    # Where a simulation starts from, and so what it must improve on
    begun = folds.predict(
        lambda _, held: pd.DataFrame(last[held]).bfill().to_numpy()[0], last.shape[1]
    )
    doubts = doubts_in_time(model)
    low, high = (end[records.place[kept]] for end in model.awaited(table).interval(COVERAGE))
    # Where each fold can hold whole records, those are the independent units.
    by_record = len(records.first) > len(folds)
    units = Units("runs") if by_record else Units(ordered=True)
    run = records.record[kept] if by_record else np.arange(kept.sum())
    judgements = []
    for o, column in enumerate(model.schema.outputs):
        own = {"row": intake.reading.rows[records.place[kept]], "run": run}
        unseen = pd.DataFrame(
            own | {"observed": rows.y[:, o], "low": low[:, o], "high": high[:, o]}
        )
        guesses = {
            MODEL: model.calibration.mean,
            LINEAR: line.calibration.mean,
            MEAN: others,
            LAST: last,
        }
        unseen = unseen.assign(**{name: values[:, o] for name, values in guesses.items()})
        unseen = unseen.assign(test=False, set_aside=False).dropna()
        if not len(unseen):
            raise ValueError(f"No held-out row has a value of {column.name!r} to judge it by.")
        errors = (unseen["observed"] - unseen[MODEL]) ** 2
        # Only the last stretch was predicted from its past alone, as new rows will be.
        latest = folds.held[-1, unseen.index]
        scored = latest | (
            not (latest.sum() >= FEWEST_LATEST and errors[latest].mean() > errors.mean())
        )
        free = {MODEL: model.simulated, LINEAR: line.simulated, MEAN: others, LAST: begun}
        simulated = {
            name: _rmse(unseen["observed"], values[unseen.index, o])
            for name, values in free.items()
        }
        found = judge(column, unseen, scored, units, True, None)
        found = _with_simulation(found, simulated) if model.schema.inputs else found
        own_doubts = (f" {text}" for text in doubts if text.startswith(f"{column.name} follows"))
        judgements.append(replace(found, verdict=found.verdict + "".join(own_doubts)))
    words = (
        "Each quarter of the time was predicted by models that never saw it, from values "
        f"{delay} row{'s' * (delay > 1)} old, and simulated with none. The last quarter alone "
        "gives the error if it is the worst. The saved model was then trained on all."
    )
    return judgements, words


def _rmse(observed: pd.Series, predicted: Floats) -> float:
    return float(np.sqrt(np.nanmean((observed.to_numpy() - predicted) ** 2)))


def _with_simulation(found: Judgement, simulated: dict[str, float]) -> Judgement:
    share = 1 - (simulated[MODEL] / np.fmin(simulated[MEAN], simulated[LAST])) ** 2
    words = f" Without measurements it explains {min(share, 0.999):.{int(share > 0.99)}%}."
    if share < 0.5:
        words = " It needs the measurements: do not trust its simulation, steps or steady state."
    return replace(
        found, simulated=simulated, verdict=found.verdict + words * (found.grade != "do not use")
    )
