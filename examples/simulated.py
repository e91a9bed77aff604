"""Simulated processes for the examples. None of this is measured data."""

import sys

import numpy as np
import pandas as pd

ORDERED = "--ordered" in sys.argv  # The file's rows are in time order.


def table_or(simulate):
    """The CSV named on the command line, or else a simulated table."""
    if files := [word for word in sys.argv[1:] if word != "--ordered"]:
        return pd.read_csv(files[0])
    print(f"No file given: using SIMULATED data ({simulate.__name__}).")
    return simulate(np.random.default_rng(0))


def dryer(rng, rows=300):
    """`outlet` is measured in the process and cannot be set."""
    ranges = {"inlet": (150, 220), "feed": (20, 60), "air": (5, 9), "solids": (30, 50)}
    table = pd.DataFrame({name: rng.uniform(*ends, rows) for name, ends in ranges.items()})
    table["outlet"] = table.eval("0.7 * inlet - 5 * feed / air") + rng.normal(0, 1, rows)
    table["moisture"] = table.eval("30 * exp(-outlet / 50) + 60 / solids") + rng.normal(
        0, 0.1, rows
    )
    return table


def blender(rng, rows=655):
    table = pd.DataFrame({"limestone": rng.uniform(70, 85, rows), "iron": rng.uniform(1, 4, rows)})
    table["lime"] = table.eval("95 + 12 * tanh((limestone - 78) / 6) - iron") + rng.normal(
        0, 0.3, rows
    )
    table["silica"] = table.eval("(100 - limestone) / (6 + iron)") + rng.normal(0, 0.02, rows)
    return table


def extractor(rng):
    runs = [(p, t) for p in (15, 22, 29, 36) for t in (37, 49, 61)]
    rows = [(p, t, minutes) for p, t in runs for minutes in range(5, 45, 5)]
    table = pd.DataFrame(rows, columns=["pressure", "temperature", "time"])
    curve = table.eval("(1 - exp(-time * pressure / 400)) * (1 - (temperature - 45) ** 2 / 2000)")
    return table.assign(**{"yield": curve + rng.normal(0, 0.01, len(table))})


def spray_dryer(rng, rows=160):
    """data/dryer.csv. Drying ends abruptly when the air is saturated, as no quadratic does."""
    ranges = {"inlet": (150, 220), "feed": (20, 60), "air": (5, 9), "solids": (30, 50)}
    table = pd.DataFrame({name: rng.uniform(*ends, rows) for name, ends in ranges.items()}).round(1)
    load = table.eval("feed * (100 - solids) / (air * (inlet - 70))")
    moisture = (
        2 + 300 / table["inlet"] * (1 - table["solids"] / 60) + 9 / (1 + np.exp(2.4 * (4.2 - load)))
    )
    energy = table.eval("(air * (inlet - 20) + 3 * air**2) / (feed * solids) * 5")
    table["moisture"] = (moisture + rng.normal(0, 0.12, rows)).round(2)
    table["energy"] = (energy * rng.normal(1, 0.015, rows)).round(2)
    units = ["°C", "kg/h", "m³/min", "%", "%", "MJ/kg"]
    return table.rename(
        columns={name: f"{name} ({unit})" for name, unit in zip(table, units, strict=True)}
    )
