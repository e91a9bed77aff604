"""A program as equations, for a paper."""

import numpy as np

from manyfit.formats.activations import MEANINGS
from manyfit.formats.ports import Ports
from manyfit.model.program import Program


def to_equations(program: Program, ports: Ports) -> str:
    heading = [" ".join(line.split()) for line in ports.heading("x{}", "y{}", 1)]
    return (
        "\n".join([*heading, "", *meanings(program, ports), "", *equations(program, ports)]) + "\n"
    )


def meanings(program: Program, ports: Ports) -> list[str]:
    used = {step.activation for step in program.steps}
    flags = ["(x1 == 2) is 1 if that holds, and otherwise 0."] * ports.has_levels
    return flags + [f"{name}(z) is {text}." for name, text in MEANINGS.items() if name in used]


def equations(program: Program, ports: Ports, digits: int | None = None) -> list[str]:
    """One for each unit. By default the numbers have all their digits."""
    names = {
        f: f"x{i + 1}" if np.isnan(level) else f"(x{i + 1} == {level:.15g})"
        for f, (i, level, _) in enumerate(ports.features)
    }
    for word, places in zip(("y", "low", "high"), program.results, strict=False):
        names |= {at: f"{word}{o}" for o, at in enumerate(places.tolist(), 1)}
    lines, hidden, form = [], 0, f".{digits}g" if digits else ""
    for step in program.steps:
        reads = step.reads.tolist()
        for at, (*weights, bias) in zip(step.writes.tolist(), step.block.T.tolist(), strict=True):
            if at not in names:
                names[at] = f"h{(hidden := hidden + 1)}"
            pairs = zip(weights, reads, strict=True)
            z = f"{bias:{form}}"
            z += "".join(f" {'+-'[w < 0]} {abs(w):{form}}*{names[i]}" for w, i in pairs if w)
            z = z if step.activation == "identity" else f"{step.activation}({z})"
            lines.append(f"{names[at]} = {z}")
    return lines
