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
    facts = _machine() if file is None else _network(file, given) or _table(file, given)
    if as_json:
        return printing.as_json(facts)
    if "columns" not in facts:
        return printing.echo("\n".join(f"{k.replace('_', ' ')}: {v}" for k, v in facts.items()))
    import pandas as pd

    where = f"rows {facts['first_row']} to {facts['last_row']} of {facts['source']}"
    printing.labelled([("Read", f"{facts['rows']} rows, from {where}")])
    printing.labelled([("Encoding", facts["encoding"])] if facts["encoding"] else [])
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


def _network(file: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Of a MATLAB workspace with a trained network, unless its data are asked for."""
    if file.suffix.lower() != ".mat" or given["sheet"]:
        return {}
    from manyfit.formats.matlab import read_network
    from manyfit.tables.workspace import is_network, variables_in

    if not any(map(is_network, (variables := variables_in(file)).values())):
        return {}
    network = read_network(file)
    return {
        "source": file.name,
        "network": "-".join(map(str, network.sizes)),
        "activations": ", ".join(network.activations),
        "weights": network.n_weights,
        "variables": ", ".join(variables),
    }


def _table(file: Path, given: dict[str, Any]) -> dict[str, Any]:
    import pandas as pd

    from manyfit.analysis.inputs import unfit_inputs
    from manyfit.data.names import is_numeric
    from manyfit.tables.read import read

    reading = read(file, **given)
    columns, unfit = [], unfit_inputs(reading.table)
    for name, column in pd.DataFrame(reading.table).items():
        numeric = is_numeric(column)
        figures = (
            {"min": column.min(), "mean": column.mean(), "max": column.max()} if numeric else {}
        )
        columns.append(
            {"name": name, "unit": reading.table.attrs["units"].get(name, "")}
            | {
                "type": "number" if numeric else "time" if column.dtype.kind == "M" else "text",
                "empty": int(column.isna().sum()),
            }
            | figures
            | {"no_input_because": unfit.get(name, "")}
        )
    return {
        "source": reading.source,
        "encoding": reading.encoding,
        "rows": len(reading.table),
        "first_row": int(reading.rows[0]),
        "last_row": int(reading.rows[-1]),
        "notes": [
            printing.as_flags(note)
            for note in (*reading.notes, *reading.faults.values(), *reading.doubts.values())
        ],
        "columns": columns,
    }
