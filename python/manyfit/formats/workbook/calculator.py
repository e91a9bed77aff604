"""The sheets of a model without memory: one case, many rows, and a self-test."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyfit.formats.ports import Ports
from manyfit.formats.workbook.front import Front, area, cell, labelled, typical_row
from manyfit.formats.workbook.steps import MISSING, Case, Steps
from manyfit.model.fences import fences
from manyfit.model.model import Model
from manyfit.model.program import Program
from manyfit.words import listing, percent, rounded

_MOST_CELLS, _FEWEST_ROWS, _MOST_ROWS = 50_000, 20, 200  # More would be slow to open.
_TESTS = np.array([0.311, -0.433, 0.577])  # standard deviations from the means


def add_calculator(book: Any, model: Model, ports: Ports) -> None:
    one, many, tests = map(book.add_worksheet, ("Calculator", "Many rows", "Self-test"))
    front, row = Front(book, ports), typical_row(model, ports)
    ball = None if model.rows is None else model.domain.ball
    steps = Steps(front, Program.of(model, ports.coverage), fences(model), ball)
    title = f"Calculator for {listing(model.schema.output_names, 4)}"
    _one_case(front, one, title, steps, row)
    _self_test(front, tests, model, steps)
    _many_rows(front, many, title, steps, row)


def _ends(ports: Ports) -> list[str]:
    return [f"{percent(ports.coverage)} {end}" for end in ("low", "high")] if ports.coverage else []


def _shown(case: Case, part: int, output: int) -> str:
    return f'IF({case.is_missing},"{MISSING * (not part)}",{case.cells[part][output]})'


def _check(front: Front, case: Case, typed: Sequence[str]) -> str:
    """A filled gap is said whatever else is."""
    pairs = zip(typed, front.ports.inputs, strict=True)
    if not (gaps := [front.is_gap(at) for at, port in pairs if port.fill is not None]):
        return case.check
    is_filled = (
        f"COUNTBLANK({typed[0]}:{typed[-1].partition('!')[2]})>0"
        if len(gaps) > 60
        else f"OR({','.join(gaps)})"
    )
    rest = f'IF({case.check}="OK","","; "&{case.check})'
    return f'IF(AND({is_filled},NOT({case.is_missing})),"a gap was filled"&{rest},{case.check})'


def _one_case(front: Front, sheet: Any, title: str, steps: Steps, row: list[Any]) -> None:
    ports, book = front.ports, front.book
    longest = max(len(port.name) for port in ports.inputs + ports.outputs)
    level = max((len(text) for port in ports.inputs for text in port.levels), default=0)
    widths = [min(max(longest + 2, 14), 50), min(max(level + 4, 14), 40), 10, 13, 13, 52]
    top = front.heading(sheet, title, "Type in the yellow cells.", widths)
    first = top + len(ports.outputs) + 3
    typed = [cell(sheet, first + i, 1) for i in range(len(row))]
    case = steps.add(typed, row)
    front.titles(
        sheet, top, ["Prediction", "Value", "Unit", *(_ends(ports) or ["", ""]), "Check"], (1, 3, 4)
    )
    for o, port in enumerate(ports.outputs):
        at = top + 1 + o
        sheet.write_string(at, 0, port.name)
        sheet.write_string(at, 2, port.unit, front.check)
        for part, column in enumerate((1, 3, 4)[: len(case.cells)]):
            style = front.answer(o, not part)
            sheet.write_formula(
                at, column, "=" + _shown(case, part, o), style, case.values[part, o]
            )
        sheet.write_formula(at, 5, "=" + _check(front, case, typed), front.check, case.words)
        book.define_name(f"output_{o + 1}", "=" + area(sheet, at, 1, 1))
    heads = ["Input", "Value", "Unit", "Lowest seen", "Highest seen", "Check"]
    front.titles(sheet, first - 1, heads, (1, 3, 4))
    for i, port in enumerate(ports.inputs):
        at, n, check = first + i, first + i + 1, '"OK"'
        sheet.write_string(at, 0, port.name)
        sheet.write_string(at, 2, port.unit, front.check)
        sheet.write_string(at, 6, port.note)
        front.entries(sheet, at, 1, i, [row[i]])
        if port.levels:
            own = [f for f, feature in enumerate(ports.features) if feature.input == i]
            flags = area(steps.sheet, 1 + own[0], 0, len(own))
            check = f'IF(SUM({flags})=1,"OK","pick one from the list")'
        else:
            if port.limits:
                sheet.write_row(
                    at,
                    3,
                    [
                        float(rounded(end, np.ptp(port.limits) / 1e3 or abs(end) / 1e3))
                        for end in port.limits
                    ],
                )
                low, high = port.limits
                check = f'IF(OR(B{n}<{low!r},B{n}>{high!r}),"outside the data","OK")'
            gap = "needs a number" if port.fill is None else f"a gap: {port.fill:.6g} is used"
            check = (
                f'IF({front.is_gap(f"B{n}")},"{gap}",IF(ISNUMBER(B{n}),{check},"needs a number"))'
            )
        sheet.write_formula(at, 5, f"={check}", front.check, "OK")
        book.define_name(f"input_{i + 1}", "=" + area(sheet, at, 1, 1))
    front.redden(sheet, top + 1, 5, len(ports.outputs))
    front.redden(sheet, first, 5, len(row))
    words = "The check finds empty corners of the data, but not a hole among them."
    sheet.write_string(first + len(row) + 1, 0, words, front.style({"font_color": "#595959"}))
    sheet.set_selection(first, 1, first, 1)


def _many_rows(front: Front, sheet: Any, title: str, steps: Steps, row: list[Any]) -> None:
    ports, inputs = front.ports, len(row)
    count = int(np.clip(_MOST_CELLS // steps.cells_per_case, _FEWEST_ROWS, _MOST_ROWS))
    heads = list(map(labelled, ports.inputs))
    heads += [text for port in ports.outputs for text in (labelled(port), *_ends(ports))]
    advice = f"Paste up to {count} rows, as values, with the columns in this order."
    widths = [min(max(len(text) + 2, 10), 24) for text in heads] + [52]
    top = front.heading(sheet, title, advice, widths)
    front.titles(sheet, top, [*heads, "Check"], range(len(heads)))
    styles = [[front.answer(o, not part) for part in range(3)] for o in range(len(ports.outputs))]
    for i, value in enumerate(row):
        front.entries(sheet, top + 1, i, i, [value] + [None] * (count - 1))
    for at in range(top + 1, top + 1 + count):
        typed, is_blank = [cell(sheet, at, i) for i in range(inputs)], at > top + 1
        case = steps.add(typed, row, is_blank)
        answers = [
            (_shown(case, part, o), own[part], case.values[part, o])
            for o, own in enumerate(styles)
            for part in range(len(case.cells))
        ]
        answers.append((_check(front, case, typed), front.check, case.words))
        is_empty = f"COUNTA({area(sheet, at, 0, 1, inputs, fixed=False)})=0"
        for column, (formula, style, value) in enumerate(answers, inputs):
            sheet.write_formula(
                at, column, f'=IF({is_empty},"",{formula})', style, "" if is_blank else value
            )
    front.redden(sheet, top + 1, len(heads), count)
    sheet.freeze_panes(top + 1, 0)


def _self_test(front: Front, sheet: Any, model: Model, steps: Steps) -> None:
    """A row per case: inputs, then per output manyfit's value, this workbook's, and a verdict."""
    ports, inputs = front.ports, len(front.ports.inputs)
    heads = list(map(labelled, ports.inputs))
    heads += [f"{p.name}: {part}" for p in ports.outputs for part in ("manyfit", "here", "check")]
    advice = (
        "These rows are made up. Each check shows that this spreadsheet computes what manyfit does."
    )
    top = front.heading(sheet, "Self-test", advice, [16] * len(heads))
    front.titles(sheet, top, heads, range(len(heads)))
    x = (
        np.array([[-1.0], [1.0]]) * np.ones(len(ports.features))
        if model.rows is None
        else model.rows.x
    )
    right = front.style({"align": "right"})
    for k, distance in enumerate(_TESTS):
        made = x.mean(axis=0) + distance * x.std(axis=0) * np.cos(np.arange(x.shape[1]) * (k + 1))
        numbers = {
            each.input: value for each, value in zip(ports.features, made.tolist(), strict=True)
        }
        row: list[Any] = [
            list(port.levels)[k % len(port.levels)] if port.levels else numbers[i]
            for i, port in enumerate(ports.inputs)
        ]
        at = top + 1 + k
        for i, value in enumerate(row):
            (sheet.write_string if isinstance(value, str) else sheet.write)(at, i, value, right)
        case = steps.add([cell(sheet, at, i) for i in range(inputs)], row)
        for o, expected in enumerate(model.mean(front.numbered(row)[None])[0].tolist()):
            column, size = (
                inputs + 3 * o,
                np.abs([expected, *(ports.outputs[o].limits or ())]).max(),
            )
            sheet.write_number(at, column, expected)
            sheet.write_formula(at, column + 1, "=" + case.cells[0][o], None, case.values[0, o])
            miss = f"ABS({cell(sheet, at, column)}-{cell(sheet, at, column + 1)})"
            sheet.write_formula(
                at, column + 2, f'=IF({miss}<={1e-9 * size:.3E},"OK","FAILED")', right, "OK"
            )
