"""manyfit info"""

from pathlib import Path
from typing import Any

import click

from manyfit import __version__
from manyfit.cli import options, printing


@click.command()
@click.argument("file", type=options.FILE, required=False)
@options.reading
@options.as_json
def info(file: Path | None, as_json: bool, **given: Any) -> None:
    """Show what is read from FILE or, without one, how training would run.

    \b
    Examples:
      manyfit info
      manyfit info data.xlsx --sheet Trials
    """
    facts = _machine() if file is None else _table(file, given)
    if as_json:
        return printing.as_json(facts)
    if file is None:
        return printing.echo("\n".join(f"{k.replace('_', ' ')}: {v}" for k, v in facts.items()))
    import pandas as pd

    where = f"rows {facts['first_row']} to {facts['last_row']} of {facts['source']}"
    printing.labelled([("Read", f"{facts['rows']} rows, from {where}")])
    printing.labelled(("Note", note) for note in facts["notes"])
    printing.table(pd.DataFrame(facts["columns"]))


def _machine() -> dict[str, Any]:
    from manyfit import backends
    from manyfit.backends.threads import count_threads

    backend = backends.load().name
    return {
        "version": __version__,
        "backend": backend,
        "instruction_set": backend.partition("-")[2] or "compiled for this CPU",
        "usable_instruction_sets": ", ".join(backends.instruction_sets()) or "none built",
        "threads": count_threads(None),
    }


def _table(file: Path, given: dict[str, Any]) -> dict[str, Any]:
    from manyfit.analysis.inputs import unfit_as_input
    from manyfit.data.names import is_numeric
    from manyfit.tables.read import read

    reading = read(file, **given)
    columns = []
    for name, column in reading.table.items():
        numeric = is_numeric(column)
        figures = column.agg(["min", "mean", "max"]).to_dict() if numeric else {}
        columns.append(
            {"name": name, "unit": reading.table.attrs["units"].get(name, "")}
            | {"type": "number" if numeric else "text", "empty": int(column.isna().sum())}
            | figures
            | {"no_input_because": unfit_as_input(str(name), column) or ""}
        )
    return {
        "source": reading.source,
        "rows": len(reading.table),
        "first_row": int(reading.rows[0]),
        "last_row": int(reading.rows[-1]),
        "notes": [
            printing.as_flags(note)
            for note in (*reading.notes, *reading.faults.values(), *reading.doubts.values())
        ],
        "columns": columns,
    }
