"""A program as formulas: a column for each case, and a row for each value that is kept."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xlsxwriter.utility import xl_col_to_name

from manyfit.arrays import Floats
from manyfit.formats.activations import FORMULAS
from manyfit.formats.workbook.front import Front, area
from manyfit.model.fences import UNTRIED, Fence
from manyfit.model.program import Program, Step

MISSING = "missing input"
_MOST_WEIGHTS, _MOST_COLUMNS = 1_000_000, 16_000
_CASE = "\0"  # in a formula: the letter of its column


class Case(NamedTuple):
    check: str  # its cell
    words: str  # and what that holds
    cells: list[list[str]]  # the predictions, and any low ends and high ends
    values: Floats

    @property
    def is_missing(self) -> str:
        return f'LEFT({self.check},{len(MISSING)})="{MISSING}"'


class Blocks:
    """Matrices on one sheet, each under the last."""

    def __init__(self, sheet: Any) -> None:
        self.sheet, self._row = sheet, 0

    def put(self, matrix: Floats) -> int:
        """Returns its first row."""
        for row, values in enumerate(matrix.tolist(), self._row):
            for column, value in enumerate(values):
                self.sheet.write_number(row, column, value)
        self._row += len(matrix)
        return self._row - len(matrix)

    def whole(self, matrix: Floats) -> str:
        return area(self.sheet, self.put(matrix), 0, *matrix.shape)


def _down(first: int, count: int) -> str:
    return f"{_CASE}{first + 1}:{_CASE}{first + count}"


def check_formula(blocks: Blocks, fences: list[Fence], ball: Any, x: str) -> str:
    """The words of the first fence that the column of features `x` is past, or else "OK"."""
    fine = '"OK"'
    if ball is not None:
        centre, scale = (blocks.whole(each[:, None]) for each in ball)
        fine = f'IF(SUM((({x}-{centre})*{scale})^2)>1,"{UNTRIED}",{fine})'
    if not fences:
        return fine
    first = blocks.put(np.array([[*each.factors, each.limit] for each in fences]))
    count, width = len(fences), len(fences[0].factors)
    for row, each in enumerate(fences, first):
        blocks.sheet.write_string(row, width + 1, each.words)
    limits, words = (area(blocks.sheet, first, width + k, count) for k in (0, 1))
    past = f"1*(MMULT({area(blocks.sheet, first, 0, count, width)},{x})>{limits})"
    return f"IFERROR(INDEX({words},MATCH(1,{past},0)),{fine})"


def check_value(fences: list[Fence], ball: Any, x: Floats) -> str:
    is_far = ball is not None and np.linalg.norm((x - ball[0]) * ball[1]) > 1
    past = (each.words for each in fences if each.factors @ x > each.limit)
    return next(past, UNTRIED if is_far else "OK")


class Steps:
    """Each case has its check, then its features as typed, and then the program's values, whose
    features stand in for any that are missing so that no cell shows an error."""

    def __init__(self, front: Front, program: Program, fences: list[Fence], ball: Any) -> None:
        widest = max(len(step.reads) for step in program.steps)
        if program.n_weights > _MOST_WEIGHTS or widest > _MOST_COLUMNS:
            raise ValueError(
                f"{program.n_weights:,} weights do not fit in a workbook. Export a compact model."
            )
        self.sheet, self._front, self._program = front.book.add_worksheet("Steps"), front, program
        self._blocks, self._fences = Blocks(front.book.add_worksheet("Weights")), (fences, ball)
        self._count = count = len(front.ports.features)
        # A step that only one other reads, and all of it, needs no cells of its own.
        runs = [self._runs(step) for step in program.steps]
        reads = Counter(np.concatenate([s.reads for s in program.steps] + program.results).tolist())
        wanted = {(run.start, len(run)) for own in runs for run in own}
        inline = {
            step.at
            for step in program.steps
            if (step.at, len(step.bias)) in wanted
            and all(reads[at] == 1 for at in step.writes.tolist())
            and step.activation != "relu"  # Its formula names its sum twice.
        }
        hidden = {at for s in program.steps if s.at in inline for at in s.writes.tolist()}
        kept = [at for at in range(program.size) if at not in hidden]
        self._rows = {at: row for row, at in enumerate(kept, 1 + count)}
        self._formulas, inner = list[tuple[Step, str]](), dict[int, str]()
        for step, own in zip(program.steps, runs, strict=True):
            first, units, at, terms = self._blocks.put(step.block.T), len(step.bias), 0, []
            for run in own:
                values = inner.get(run.start) or _down(self._rows[run.start], len(run))
                terms.append(
                    f"MMULT({area(self._blocks.sheet, first, at, units, len(run))},{values})"
                )
                at += len(run)
            z = "+".join([*terms, area(self._blocks.sheet, first, at, units)])
            if step.at in inline:
                inner[step.at] = FORMULAS[step.activation].excel.format(z)
            else:
                self._formulas.append((step, FORMULAS[step.activation].excel.format(z)))
        self._check = check_formula(self._blocks, fences, ball, _down(1, count))
        first = self._blocks.put(np.zeros((count, 0)))
        for row, feature in enumerate(front.ports.features, first):
            self._blocks.sheet.write_string(row, 0, front.ports.inputs[feature.input].name)
        names, where = area(self._blocks.sheet, first, 0, count), f"1*ISNUMBER({_down(1, count)})"
        why = f'IFERROR(INDEX({names},MATCH(0,{where},0))&" needs a number","an unknown level")'
        self._missing, self._cases = f'"{MISSING}: "&{why}', 0

    @staticmethod
    def _runs(step: Step) -> list[range]:
        parts = np.split(step.reads, np.flatnonzero(np.diff(step.reads) != 1) + 1)
        return [range(part[0], part[-1] + 1) for part in parts]

    @property
    def cells_per_case(self) -> int:
        return len(self._rows) + self._count

    def add(self, typed: Sequence[str], row: Sequence[Any], is_blank: bool = False) -> Case:
        """`typed` are the cells of the inputs, which now hold this row or are all blank."""
        front, sheet, column, count = self._front, self.sheet, self._cases, self._count
        letter, x = xl_col_to_name(column), front.numbered(row)
        values, shown = self._program.evaluate(x[None])[0].tolist(), x.tolist()
        self._cases += 1
        for f, feature in enumerate(front.ports.features):
            fill = "" if np.isnan(feature.fill) else feature.fill
            formula = front.value(feature, typed[feature.input], '""' if fill == "" else repr(fill))
            stored = shown[f] if not is_blank else fill if np.isnan(feature.level) else 0
            sheet.write_formula(1 + f, column, f"={formula}", None, stored)
            safe = f"=IF(ISNUMBER({letter}{2 + f}),{letter}{2 + f},{shown[f]!r})"
            sheet.write_formula(1 + count + f, column, safe, None, shown[f])
        for step, formula in self._formulas:
            first, last = self._rows[step.at], self._rows[step.at] + len(step.bias) - 1
            text = "{=" + formula.replace(_CASE, letter) + "}"
            sheet.write_array_formula(first, column, last, column, text, None, values[step.at])
            for k in range(1, len(step.bias)):
                sheet.write_number(first + k, column, values[step.at + k])
        flags = sum(not np.isnan(each.level) for each in front.ports.features)
        texts = sum(bool(port.levels) for port in front.ports.inputs)
        is_whole = f"COUNT({_down(1, count)})={count}"
        if flags:
            is_whole = f"AND({is_whole},SUM({_down(1 + count - flags, flags)})={texts})"
        check = f"{{=IF({is_whole},{self._check},{self._missing})}}".replace(_CASE, letter)
        words = MISSING if is_blank else check_value(*self._fences, x)
        sheet.write_array_formula(0, column, 0, column, check, None, words)
        cells = [
            [f"Steps!{letter}{self._rows[at] + 1}" for at in own] for own in self._program.results
        ]
        return Case(f"Steps!{letter}1", words, cells, np.array(values)[self._program.results])
