"""A model as a spreadsheet: live formulas, no macros.

Each formula is stored with its value, for readers that do not recalculate.
"""

import io

import xlsxwriter

from manyfit.formats.ports import Ports
from manyfit.formats.workbook.calculator import add_calculator
from manyfit.formats.workbook.simulation import add_simulation
from manyfit.model.dynamic import DynamicModel
from manyfit.model.model import Model


def to_workbook(model: Model, ports: Ports) -> bytes:
    content = io.BytesIO()
    # Names and levels are users' text.
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(content, options) as book:
        book.set_properties({"title": ports.title, "comments": ports.stamp})
        if isinstance(model, DynamicModel):
            add_simulation(book, model, ports)
        else:
            add_calculator(book, model, ports)
    return content.getvalue()
