"""Pictures and tables, and the templates that show them."""

import base64
import io
import warnings
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from manyfit.plots.display import Display
from manyfit.words import short


class Picture(NamedTuple):
    title: str
    caption: str
    figure: Figure

    @classmethod
    def of(cls, display: Display, title: str, caption: str) -> Picture:
        display.plot(display.axes_on(figure := Figure()))
        return cls(title, caption, figure)

    def saved(self, kind: str, dpi: int) -> bytes:
        content = io.BytesIO()
        options: Any = {"pil_kwargs": {"compress_level": 3}} if kind == "png" else {}
        with warnings.catch_warnings(action="ignore"):  # The font may lack a letter of a name.
            if engine := self.figure.get_layout_engine():  # Otherwise each saving draws it twice.
                engine.execute(self.figure)
                self.figure.set_layout_engine(None)
            self.figure.savefig(content, format=kind, dpi=dpi, **options)
        return content.getvalue()

    @property
    def png(self) -> str:
        return base64.b64encode(self.saved("png", 100)).decode()


def cells(table: pd.DataFrame, digits: int | None = 4) -> list[list[str]]:
    """As text, with the headings first. Without `digits`, numbers stay as they are."""

    def text(value: Any) -> str:
        if isinstance(value, float) and (digits is None or value.is_integer()):
            value = f"{value:.10g}".replace("nan", "")
        return (
            ""
            if pd.isna(value)
            else short(value, digits or 0)
            if isinstance(value, float)
            else str(value)
        )

    return [
        list(map(str, table.columns)),
        *([*map(text, row)] for row in table.itertuples(index=False)),
    ]


def templates() -> jinja2.Environment:
    """They escape all that they are given."""
    return jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
