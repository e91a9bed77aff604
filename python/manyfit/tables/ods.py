"""The merged cells of an ods sheet, which calamine does not report."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def ods_merges(path: Path, sheet: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and last (row, column) of each, from 0."""
    with zipfile.ZipFile(path) as book:
        content = book.read("content.xml") if "content.xml" in book.namelist() else b""
    if b"number-rows-spanned" not in content:
        return

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    for table in ElementTree.fromstring(content).iter(f"{_TABLE}table"):
        top = 0
        for row in table.iter(f"{_TABLE}table-row") if table.get(f"{_TABLE}name") == sheet else ():
            left = 0
            for cell in row:
                if (height := count(cell, "rows-spanned")) > 1:
                    yield (top, left), (top + height - 1, left + count(cell, "columns-spanned") - 1)
                left += count(cell, "columns-repeated")
            top += count(row, "rows-repeated")
