"""What `analyze` returns, and the result folder."""

import html
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from manyfit import __version__, files
from manyfit.analysis.folder import PAPER, claimed
from manyfit.analysis.intake import Intake
from manyfit.analysis.structure import Structure
from manyfit.analysis.summary import as_text, lines, notes_on, ranking, score_table
from manyfit.analysis.verdict import COVERAGE, MODEL, Judgement
from manyfit.estimators.saved import saved_text
from manyfit.estimators.sweep import NetSweep
from manyfit.estimators.table import TableModel
from manyfit.model.model import Model
from manyfit.progress import working

if TYPE_CHECKING:
    from manyfit.analysis.report.paper import Paper
    from manyfit.study.planning.optimum import Optimum


class Caller(NamedTuple):
    """How to repeat the call, and how a message names an option to whoever made it."""

    command: str
    reword: Callable[[str], str] = str


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """A fitted model with what it is worth. Print it, or show it in a notebook.

    Attributes
    ----------
    model : Model
    verdicts : dict of target to text
    scores : DataFrame
        A row per target, on unseen rows: the grade, R², the RMSE with its range, and the rivals'.
    judgements : list
        Per target, those figures and `held_out`, each unseen row with its prediction.
    split : str
        Which rows were unseen, and why.
    inputs, left_out, notes
        The columns that are inputs, why others are not, and what was done to the table.
    estimator : TableModel
    """

    estimator: TableModel
    intake: Intake
    structure: Structure
    judgements: list[Judgement]
    split: str
    caller: Caller
    paths: list[Path]  # of the data

    @property
    def model(self) -> Model:
        return self.estimator.model_

    @property
    def verdicts(self) -> dict[str, str]:
        return dict(self.model.verdicts)

    @property
    def scores(self) -> pd.DataFrame:
        rows = {
            j.target: {"grade": j.grade, "unit": j.unit, "r2": j.r2, "rmse": j.rmse[MODEL]}
            | dict(zip(("rmse_low", "rmse_high"), j.rmse_range, strict=True))
            | {f"rmse of {name}": error for name, error in j.rmse.items() if name != MODEL}
            | {f"simulation of {name}": error for name, error in (j.simulated or {}).items()}
            | {"half_width": j.half_width, "covered": np.nan if j.covered is None else j.covered}
            for j in self.judgements
        }
        return pd.DataFrame.from_dict(rows, "index").rename_axis("target")

    @property
    def inputs(self) -> list[str]:
        return self.intake.inputs

    @property
    def left_out(self) -> dict[str, str]:
        return self.intake.left_out

    @property
    def notes(self) -> list[str]:
        return notes_on(self.estimator, self.intake)

    def facts(self) -> dict[str, Any]:
        """Plain values, verdicts first: what the commands print as JSON."""
        trained, reword = self.estimator.estimator_, self.caller.reword
        fields = (
            "target",
            "unit",
            "grade",
            "verdict",
            "rmse",
            "rmse_range",
            "r2",
            "independent",
            "half_width",
            "covered",
            "simulated",
        )
        return {
            "targets": [
                {name: getattr(j, name) for name in fields}
                | {"verdict": reword(j.verdict)}
                | {"lack_of_fit": j.lack_of_fit and j.lack_of_fit._asdict()}
                | {"bounds": self.model.bounds.get(j.target)}
                for j in self.judgements
            ],
            "split": reword(self.split),
            "source": self.intake.reading.source,
            "rows_read": len(self.intake.reading.table),
            "rows_used": int(self.estimator.used_.sum()),
            "inputs": self.inputs,
            "left_out": self.left_out,
            "notes": list(map(reword, self.notes)),
            "set_aside": self.model.set_aside.reset_index().to_dict("records"),
            "ranking": ranking(trained) if isinstance(trained, NetSweep) else [],
            "coverage": COVERAGE,
            "command": self.caller.command,
            "seed": trained.seed_,
            "backend": trained.backend_,
            "version": __version__,
        }

    def report(self, settings: Optimum | None = None) -> str:
        """The page that `save` writes as report.html, with any `settings` from `optimize`."""
        return self._page(self._paper(), settings)

    def _paper(self) -> Paper | None:
        from manyfit.analysis.report.paper import Paper  # Matplotlib is slow to import.

        trained = self.estimator.estimator_
        return Paper.of(trained, self.model) if isinstance(trained, NetSweep) else None

    def _page(self, paper: Paper | None, settings: Optimum | None) -> str:
        from manyfit.analysis.report.page import render

        if settings is None:
            return render(self, paper)
        from manyfit.analysis.report.settings import with_settings

        if settings.problem.model.function is not self.model.function:
            raise ValueError("Those settings were found with another model.")
        return with_settings(render(self, paper), settings, self.caller.reword)

    def save(
        self, folder: str | os.PathLike[str], force: bool = False, settings: Optimum | None = None
    ) -> None:
        """Write model.json, runs.csv and report.html, and for a sweep the folder `paper`. Only
        `force` replaces an earlier result. `settings` from `optimize` go into the report."""
        with claimed(folder := Path(folder), force, *self.paths):
            self.write(folder, settings)

    @working("Writing the report")
    def write(self, folder: Path, settings: Optimum | None = None) -> None:
        """For a caller that has `claimed` the folder. All files change, or none."""
        paper, runs = self._paper(), self.estimator.estimator_.runs_
        contents = {
            "model.json": saved_text(self.estimator).encode(),
            "report.html": self._page(paper, settings).encode(),
        }
        if paper:
            contents |= {f"paper/{name}": each for name, each in paper.files().items()}
            (folder / "paper").mkdir(exist_ok=True)
        writers: dict[Path, Any] = {
            folder / name: methodcaller("write", each) for name, each in contents.items()
        }
        writers[folder / "runs.csv"] = partial(runs.to_csv, index=False)
        files.write_all(writers)
        for name in set(PAPER) - set(contents):  # They were of the model that is now gone.
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            (folder / "paper").rmdir()

    def __repr__(self) -> str:
        return as_text(self.facts())

    def _repr_html_(self) -> str:
        rows = (
            f'<tr><th>{heading}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for heading, text in lines(self.facts())
        )
        scores = score_table(self.facts())
        return (
            "" if scores is None else scores.to_html(index=False)
        ) + f"<table>{''.join(rows)}</table>"
