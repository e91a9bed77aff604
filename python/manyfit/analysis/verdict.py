"""One target's errors on unseen rows, and what they allow one to say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from manyfit.arrays import Bools
from manyfit.data.columns import Column
from manyfit.data.units import Units, independent
from manyfit.model.metrics import chance_of_gain, rmse_range, score_table
from manyfit.study.quadratic import LackOfFit

COVERAGE = 0.9
MODEL, LINEAR, MEAN, LAST = "this model", "a linear model", "the mean", "the last known value"
QUADRATIC = "a quadratic"
_FEWEST_VALUES, _FEWEST_UNITS = 5, 3
_LIKELY, _SURE = 0.05, 0.01  # the most that luck may explain: of any gain, and of a useful one
_WORTHWHILE = 0.95  # of a rival's RMSE


@dataclass(frozen=True, eq=False)
class Judgement:
    """Of one target."""

    target: str
    unit: str
    grade: str  # "do not use", "rough" or "useful"
    verdict: str
    rmse: dict[str, float]  # by model
    rmse_range: tuple[float, float]  # where this model's true RMSE is likely (90%) to lie
    r2: float
    independent: str  # how many independent units the errors come from, such as "7 settings"
    half_width: float  # of a typical interval
    covered: float | None  # the share of test rows inside theirs
    held_out: pd.DataFrame  # row, observed, predicted, run
    lack_of_fit: LackOfFit | None  # of the quadratic
    simulated: dict[str, float] | None = None  # of a dynamic model: RMSEs in a free simulation


def judge(
    target: Column,
    unseen: pd.DataFrame,
    scored: Bools,
    units: Units,
    has_past: bool,
    misfit: LackOfFit | None,
) -> Judgement:
    """`unseen` has a row for each value that was predicted unseen: its id, "observed", each model's
    prediction, the interval, and whether it is a "test" row or was "set_aside". All of them tell
    skill from luck, and the `scored` ones give the scores."""
    guesses = unseen[[name for name in (MODEL, LINEAR, QUADRATIC, MEAN, LAST) if name in unseen]]
    y = unseen["observed"].to_numpy()
    errors = {name: y - values.to_numpy() for name, values in guesses.items()}
    scores = score_table(
        np.tile(y[scored, None], guesses.shape[1]),
        guesses[scored].to_numpy(),
        np.ones(scored.sum()),
    )
    rmse, r2 = dict(zip(guesses, scores["rmse"].tolist(), strict=True)), float(scores["r2"][0])
    unit = independent(errors[MODEL], unseen["run"].to_numpy(), units.ordered)
    own_unit = np.unique(unit[scored], return_inverse=True)[1]
    # A few test rows may all be easy ones, so the range also covers that of all unseen rows.
    ends = *rmse_range(errors[MODEL][scored], own_unit), *rmse_range(errors[MODEL], unit)
    count, luck = int(unit.max()) + 1, chance_of_gain(errors[MODEL], errors[MEAN], unit)
    if scored.sum() < _FEWEST_VALUES or count < _FEWEST_UNITS:
        what = f"{scored.sum()} values" if scored.sum() < _FEWEST_VALUES else units.counted(count)
        grade, verdict = "do not use", f"Do not use: too few unseen to judge it by ({what})."
    else:
        beats_line = chance_of_gain(errors[MODEL], errors[LINEAR], unit) < _LIKELY
        grade, verdict = _verdict(rmse, r2, luck, beats_line, has_past, units.counted(count))
    if (sound := scored & ~unseen["set_aside"].to_numpy()).any() and sound.sum() < scored.sum():
        error = np.sqrt(np.mean(errors[MODEL][sound] ** 2))
        verdict += f" Without the values that were set aside, its error is {error:.3g}."
        verdict += " If they are wrong, mend them and fit again."
    tested, covered = unseen[unseen["test"]], None
    if len(tested):
        covered = float(tested["observed"].between(tested["low"], tested["high"]).mean())
        if covered < COVERAGE - max(0.1, 1 / np.sqrt(len(tested))):
            verdict += f" Its interval held only {covered:.0%} of the test rows."
    columns = ["row", "observed", MODEL, *["run"] * (units.kind != "rows")]
    return Judgement(
        target.name,
        target.unit,
        grade,
        verdict,
        rmse,
        (min(ends), max(ends)),
        r2,
        units.counted(int(own_unit.max()) + 1),
        float((unseen["high"] - unseen["low"])[scored].median() / 2),
        covered,
        unseen.loc[scored, columns].rename(columns={MODEL: "predicted"}),
        misfit,
    )


def _verdict(
    rmse: dict[str, float], r2: float, luck: float, beats_line: bool, has_past: bool, evidence: str
) -> tuple[str, str]:
    if rmse[MODEL] > _WORTHWHILE * rmse[MEAN] or not r2 > 0:
        return "do not use", "Do not use: on unseen rows it does no clear good over their mean."
    if luck > _LIKELY:
        return "do not use", f"Do not use: on {evidence}, its gain over the mean may be luck."
    if has_past and rmse[MODEL] > _WORTHWHILE * rmse[LAST]:
        return "do not use", "Do not use: the last known value is as good."
    if beats_line and rmse[MODEL] < _WORTHWHILE * rmse[LINEAR]:
        more = (
            f" Its error is {min(1 - rmse[MODEL] / rmse[LINEAR], 0.99):.0%} below a linear model's."
        )
    elif rmse[LINEAR] < _WORTHWHILE**2 * rmse[MODEL]:
        more = " A simple linear model does better still."
    else:
        more = " A simple linear relation describes these data about as well."
    if (curved := rmse.get(QUADRATIC, np.inf)) < _WORTHWHILE * rmse[LINEAR]:
        if curved < _WORTHWHILE**2 * rmse[MODEL]:
            more += " A quadratic does better still."
        elif rmse[MODEL] > _WORTHWHILE**2 * curved:
            more += " A quadratic does about as well."
    if rmse.get(LAST, np.inf) < rmse[MODEL]:
        more += " The last known value does better: if you will have it, add `delay=`."
    share = f"{min(r2, 0.999):.{int(r2 > 0.99)}%} of the variance"
    if r2 < 0.5:
        return "rough", f"Weak: it explains only {share}, so it is a rough guide.{more}"
    if luck > _SURE:
        return "rough", f"Weak: it explains {share}, but {evidence} are too few to be sure.{more}"
    return "useful", f"Useful: it explains {share}.{more}"
