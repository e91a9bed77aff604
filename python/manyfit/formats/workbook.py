"""A program as a spreadsheet calculator: live formulas, no macros.

Each formula is stored with its value, for readers that do not recalculate.
"""

import io
from typing import Any

import numpy as np
import xlsxwriter

from manyfit.arrays import Floats
from manyfit.formats.activations import FORMULAS
from manyfit.model.program import Program, Quantity

_MOST_ROWS = 1_048_576  # of a sheet
_FIRST_INPUT = 4  # row of the calculator, from 1
_CASES = "ABCD"  # columns of the steps: the user's inputs, then the self-tests


def to_workbook(program: Program, stem: str) -> bytes:
    if (count := sum(s.weights.size + s.bias.size for s in program.steps)) >= _MOST_ROWS:
        raise ValueError(f"{count:,} weights do not fit in a sheet. Use fewer restarts.")
    values = program.evaluate(program.examples[[0, 0, 1, 2]])
    content = io.BytesIO()
    # Column names are users' text.
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(content, options) as book:
        _calculator(book, program, values[0])
        _self_test(book, program, values[1:])
        _steps(book, program, values)
    return content.getvalue()


def _write_texts(sheet: Any, row: int, texts: list[str], style: Any = None) -> None:
    for column, text in enumerate(texts):
        if text:
            sheet.write_string(row - 1, column, text, style)


def _describe(sheet: Any, row: int, quantity: Quantity) -> None:
    _write_texts(sheet, row, [quantity.name, "", quantity.unit, "", "", "", quantity.note])
    sheet.write_row(f"D{row}", quantity.limits or [])


def _calculator(book: Any, program: Program, values: Floats) -> None:
    sheet, bold = book.add_worksheet("Calculator"), book.add_format({"bold": True, "bottom": 1})
    entry = book.add_format({"bg_color": "#fff2cc", "border": 1})
    answer = book.add_format({"bg_color": "#ddebf7", "border": 1, "bold": True})
    longest = max(len(quantity.name) for quantity in program.inputs + program.outputs)
    for columns, width in (("A:A", int(np.clip(longest + 2, 14, 60))), ("B:E", 13), ("F:G", 32)):
        sheet.set_column(columns, width)
    sheet.write("A1", "Type the inputs in the yellow cells.")
    heads = ["Value", "Unit", "Lowest seen", "Highest seen", "Check"]
    _write_texts(sheet, _FIRST_INPUT - 1, ["Input", *heads], bold)
    for i, quantity in enumerate(program.inputs):
        row = _FIRST_INPUT + i
        _describe(sheet, row, quantity)
        sheet.write_number(f"B{row}", values[i], entry)
        check = f'IF(OR(B{row}<D{row},B{row}>E{row}),"outside the data","OK")'
        check = check if quantity.limits else '"OK"'
        sheet.write_formula(
            f"F{row}", f'=IF(ISNUMBER(B{row}),{check},"needs a number")', None, "OK"
        )
        book.define_name(f"input_{i + 1}", f"=Calculator!$B${row}")

    count, last = len(program.inputs), _FIRST_INPUT + len(program.inputs) - 1
    complete = f"COUNT(B{_FIRST_INPUT}:B{last})={count}"
    fine = f'COUNTIF(F{_FIRST_INPUT}:F{last},"OK")={count}'
    _write_texts(sheet, last + 2, ["Prediction", *heads], bold)
    for o, (quantity, at) in enumerate(zip(program.outputs, program.result, strict=True)):
        row = last + 3 + o
        _describe(sheet, row, quantity)
        formula = f'=IF({complete},Steps!A{at + 2},"missing input")'
        sheet.write_formula(f"B{row}", formula, answer, values[at])
        sheet.write_formula(f"F{row}", f'=IF({fine},"OK","check the inputs")', None, "OK")
        book.define_name(f"output_{o + 1}", f"=Calculator!$B${row}")
    flagged = f'=AND(F{_FIRST_INPUT}<>"",F{_FIRST_INPUT}<>"OK",F{_FIRST_INPUT}<>"Check")'
    red = book.add_format({"font_color": "#c00000", "bold": True})
    sheet.conditional_format(
        f"F{_FIRST_INPUT}:F{row}", {"type": "formula", "criteria": flagged, "format": red}
    )
    sheet.write(
        f"A{row + 2}", "Each input is checked alone. An untried combination can still pass."
    )


def _self_test(book: Any, program: Program, values: Floats) -> None:
    """A row per case: inputs, then per output manyfit's value, this workbook's, and a verdict."""
    sheet, inputs = book.add_worksheet("Self-test"), len(program.inputs)
    heads = [f"{q.name}: {part}" for q in program.outputs for part in ("manyfit", "here", "check")]
    _write_texts(
        sheet, 1, [q.name for q in program.inputs] + heads, book.add_format({"bold": True})
    )
    sheet.set_column(0, inputs + len(heads), 18)
    cell = xlsxwriter.utility.xl_rowcol_to_cell
    for row, (case, v) in enumerate(zip(_CASES[1:], values, strict=True), 1):
        sheet.write_row(row, 0, v[:inputs])
        for o, at in enumerate(program.result):
            column, limit = inputs + 3 * o, 1e-9 * np.abs(values[:, at]).max()
            sheet.write_number(row, column, v[at])
            sheet.write_formula(row, column + 1, f"=Steps!{case}{at + 2}", None, v[at])
            formula = (
                f'=IF(ABS({cell(row, column)}-{cell(row, column + 1)})<={limit:.3E},"OK","FAILED")'
            )
            sheet.write_formula(row, column + 2, formula, None, "OK")


def _steps(book: Any, program: Program, values: Floats) -> None:
    """Value i is in row i + 2. A unit's weights, then its bias, run down the sheet of weights."""
    sheet, weights = book.add_worksheet("Steps"), book.add_worksheet("Weights")
    sheet.write_row("A1", ["Calculator", "Self-test 1", "Self-test 2", "Self-test 3"])
    for i in range(len(program.inputs)):
        typed = f"Calculator!B{_FIRST_INPUT + i}"
        tests = [
            f"='Self-test'!{xlsxwriter.utility.xl_rowcol_to_cell(row, i)}" for row in (1, 2, 3)
        ]
        for c, formula in enumerate([f"=IF(ISNUMBER({typed}),{typed},NA())", *tests]):
            sheet.write_formula(i + 1, c, formula, None, values[c, i])
    first = 1
    for step in program.steps:
        for at, column in zip(step.writes, np.vstack([step.weights, step.bias]).T, strict=True):
            weights.write_column(first - 1, 0, column)
            bias = first + len(step.reads)
            for c, case in enumerate(_CASES):
                reads = f"{case}{step.source + 2}:{case}{step.reads.stop + 1}"
                z = f"SUMPRODUCT({reads},Weights!A{first}:A{bias - 1})+Weights!A{bias}"
                sheet.write_formula(
                    at + 1, c, "=" + FORMULAS[step.activation].excel.format(z), None, values[c, at]
                )
            first = bias + 1
