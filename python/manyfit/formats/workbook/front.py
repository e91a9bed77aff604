"""What the sheets that people see have in common: the heading, cells to type in, and answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_range, xl_range_abs, xl_rowcol_to_cell

from manyfit.arrays import Floats
from manyfit.formats.ports import Feature, Port, Ports
from manyfit.model.model import REFUSAL, Model
from manyfit.words import decimals

_HEAD = {"bold": True, "bottom": 1, "text_wrap": True, "valign": "bottom"}
_BOX = {"border": 1, "border_color": "#bfbfbf"}


def cell(sheet: Any, row: int, column: int) -> str:
    return f"'{sheet.name}'!{xl_rowcol_to_cell(row, column)}"


def area(sheet: Any, row: int, column: int, rows: int, columns: int = 1, fixed: bool = True) -> str:
    corners = row, column, row + rows - 1, column + columns - 1
    return f"'{sheet.name}'!{(xl_range_abs if fixed else xl_range)(*corners)}"


def labelled(port: Port) -> str:
    return f"{port.name} ({port.unit})" if port.unit and port.unit not in port.name else port.name


def typical_row(model: Model, ports: Ports) -> list[Any]:
    """Round means, in which a mixture keeps its sum, and the most usual levels."""
    features = model.schema.features
    x = np.zeros(len(features)) if model.rows is None else model.rows.x.mean(axis=0)
    share = x.copy()
    for f, column in enumerate(features):
        if column.low is not None and column.high is not None:
            places = 0 if column.kind == "whole" else decimals((column.high - column.low) / 10)
            nearest = column.low if x[f] < (column.low + column.high) / 2 else column.high
            x[f] = nearest if column.kind == "two-valued" else round(x[f], places)
            x[f] = np.clip(x[f], column.low, column.high)
    for factors, total, _ in zip(*model.schema.relation_matrix, strict=True):
        f = int(np.abs(factors * x).argmax())
        x[f] = float(f"{x[f] + (total - factors @ x) / (factors[f] or 1):.12g}")
    row = []
    for i, port in enumerate(ports.inputs):
        own = [f for f, feature in enumerate(ports.features) if feature.input == i]
        row.append(list(port.levels)[share[own].argmax()] if port.levels else float(x[own[0]]))
    return row


class Front:
    """Make it after the sheets that come first."""

    def __init__(self, book: Any, ports: Ports) -> None:
        self.book, self.ports, self.style = book, ports, book.add_format
        self.head, self.right = self.style(_HEAD), self.style(_HEAD | {"align": "right"})
        entry = _BOX | {"bg_color": "#fff2cc", "align": "right"}
        self._entries = self.style(entry), self.style(entry | {"num_format": "@"})
        self.check = self.style({"indent": 1, "align": "left"})
        self._lists = book.add_worksheet("Levels") if ports.has_levels else None
        for i, port in enumerate(ports.inputs):
            for row, text in enumerate([port.name, *port.levels] if port.levels else []):
                self._lists.write_string(row, i, text, None if row else self.head)  # type: ignore[union-attr]

    def heading(self, sheet: Any, title: str, advice: str, widths: Sequence[int]) -> int:
        """Sizes the columns, too. Returns the first free row."""
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        sheet.write_string(0, 0, title, self.style({"bold": True, "font_size": 16}))
        last = max(1, int(np.searchsorted(np.cumsum(widths), 110).clip(0, len(widths) - 1)))
        for row, line in enumerate([*self.ports.worth, f"{advice} {self.ports.stamp}"], 1):
            look = {"bold": True, "font_color": "#c00000"} if REFUSAL in line else {}
            look |= {"font_color": "#595959"} if row > len(self.ports.worth) else {}
            style = self.style(look | {"text_wrap": True, "valign": "top"})
            sheet.merge_range(row, 0, row, last, "", style)
            sheet.write_string(row, 0, line, style)
            sheet.set_row(row, 15 * (1 + int(0.9 * len(line) / sum(widths[: last + 1]))))
        return row + 2

    def titles(self, sheet: Any, row: int, texts: Sequence[str], numbers: Sequence[int]) -> None:
        """Those over `numbers` go to the right."""
        for column, text in enumerate(texts):
            indented = self.style(_HEAD | {"indent": 1, "align": "left"}) if column else self.head
            sheet.write_string(row, column, text, self.right if column in numbers else indented)

    def entries(self, sheet: Any, row: int, column: int, i: int, values: Sequence[Any]) -> None:
        """Cells for input i, downwards. None is blank. A text input gets a list to pick from."""
        port = self.ports.inputs[i]
        for at, value in enumerate(values, row):
            write = sheet.write_string if isinstance(value, str) else sheet.write
            write(at, column, value, self._entries[bool(port.levels)])
        if port.levels:
            rule = {"validate": "list", "source": "=" + self.levels_of(i)}
            sheet.data_validation(row, column, at, column, rule)

    def levels_of(self, i: int) -> str:
        return area(self._lists, 1, i, len(self.ports.inputs[i].levels))

    def answer(self, output: int, is_bold: bool = False) -> Any:
        """The style of a prediction, with the digits that its error gives meaning to."""
        places = decimals(self.ports.resolution[output])
        form = "0.0000E+00" if not -6 < places < 8 else ("0." + "0" * places).rstrip(".")
        look = {"bg_color": "#ddebf7", "num_format": form, "bold": is_bold, "align": "right"}
        return self.style(_BOX | look)

    def redden(self, sheet: Any, row: int, column: int, rows: int) -> None:
        rule = {"type": "cell", "criteria": "!=", "value": '"OK"'}
        red = self.style({"font_color": "#c00000", "bold": True})
        sheet.conditional_format(row, column, row + rows - 1, column, rule | {"format": red})

    def is_gap(self, typed: str) -> str:
        return f"""OR(TRIM({typed})=""{"".join(f",{typed}={c!r}" for c in self.ports.codes)})"""

    def value(self, feature: Feature, typed: str, for_a_gap: str) -> str:
        """The formula of a feature. It gives "" for text in place of a number."""
        if np.isnan(feature.level):
            return f'IF({self.is_gap(typed)},{for_a_gap},IF(ISNUMBER({typed}),{typed},""))'
        levels = self.ports.inputs[feature.input].levels
        k = list(levels.values()).index(feature.level)
        pair = [
            f'IF(TRIM({typed})="","(blank)",TRIM({typed}))',
            cell(self._lists, k + 1, feature.input),
        ]
        if len({text.upper() for text in levels}) == len(levels):
            pair = [f"UPPER({each})" for each in pair]
        return f"1*EXACT({','.join(pair)})"

    def numbered(self, row: Sequence[Any]) -> Floats:
        """The features of a row as it is typed."""
        raw = [port.levels.get(v, v) for port, v in zip(self.ports.inputs, row, strict=True)]
        return np.asarray(self.ports.encode(np.array([raw], float))[0])
