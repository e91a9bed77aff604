"""A model as C, Python or MATLAB source, from the templates beside this file.

Users' text goes in only through `comment` and the filters that write a literal.
"""

import re
import sys
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

import jinja2
import numpy as np

from manyfit.formats.activations import FORMULAS
from manyfit.formats.ports import Ports
from manyfit.model.dynamic import DynamicModel
from manyfit.model.narx import trimmed
from manyfit.model.program import Program

_NAN = {".c": "NAN", ".py": "np.nan", ".m": "NaN"}
_MATLAB_WORDS = """
    break case catch classdef continue do else elseif end for function global if otherwise parfor
    persistent return spmd switch try until while
    all any cell char disp find isempty length log max mean min ndims numel ones plot size sum zeros
"""


def to_code(program: Program, ports: Ports, stem: str, suffix: str) -> str:
    used = [name for name in FORMULAS if name in {step.activation for step in program.steps}]
    return _rendered(
        "predict",
        stem,
        suffix,
        ports=ports,
        size=program.size,
        steps=[(len(s.reads), s.at, len(s.bias), used.index(s.activation)) for s in program.steps],
        reads=np.concatenate([step.reads for step in program.steps]),
        weights=np.concatenate([step.block.ravel() for step in program.steps]),
        results=np.concatenate(program.results),
        formulas=[FORMULAS[name] for name in used],
    )


def to_step_function(model: DynamicModel, ports: Ports, stem: str, suffix: str) -> str:
    """It follows the rule of `Course`. It holds `lags + delay` states and `input_lags + delay` rows
    of inputs, the latest first, and simulates the rows since the last known one anew at each call.
    """
    narx, horizons = model.function, model.horizons

    factors = horizons.tails.factors(np.array([ports.coverage]))
    sizes = {
        "LAGS": narx.lags,
        "INPUT_LAGS": narx.input_lags,
        "HIDDEN": narx.hidden,
        "MEMBERS": len(narx.weights),
        "TRIMMED": trimmed(len(narx.weights)),
        "DELAY": narx.delay,
        "WARM_UP": narx.warm_up,
        "AGES": len(horizons.ages),
        "EARLY": len(horizons.opening),
    }
    return _rendered(
        "step",
        stem,
        suffix,
        ports=ports,
        sizes=sizes,
        usual=[*(column.fill for column in model.schema.features), 0.0],
        rule=np.vstack([narx.rule, narx.finite_bounds, horizons.usual_variance, factors]),
        weights=narx.weights,
        log_ages=np.log(horizons.ages),
        widths=horizons.widths,
        opening=horizons.opening,
    )


def _rendered(kind: str, stem: str, suffix: str, **values: Any) -> str:
    name = re.sub(r"^(?![A-Za-z])", "model_", re.sub(r"[^A-Za-z0-9]", "_", stem))
    text = _templates(suffix).get_template(f"{kind}{suffix}.jinja").render(values, name=name)
    if suffix == ".m":
        _check_matlab_name(stem, text)
    if suffix == ".py" and stem in {"numpy", *sys.stdlib_module_names}:
        raise ValueError(f"{stem}.py would hide Python's own module {stem}. Choose another name.")
    return text


def _check_matlab_name(stem: str, text: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", stem):
        raise ValueError(
            f"MATLAB calls a function by its file's name, and {stem!r} is no valid one. "
            "Use a letter, then letters, digits or underscores."
        )
    body = re.sub(r"%.*|(?<![\w.)])'[^']*'", "", text.partition("\n")[2])
    is_called = re.search(rf"(?<![\w.]){stem}\b", body) and not re.search(
        rf"(?<![\w.]){stem}\b(, \w+)*\]? = |function .*\(.*\b{stem}\b", body
    )
    if is_called or stem in _MATLAB_WORDS.split():
        raise ValueError(f"{stem}.m would hide MATLAB's own {stem}. Choose another name.")


def _comment(lines: Iterable[str], mark: str) -> str:
    """Printable ASCII that can end or continue no comment, and declare no encoding."""

    def escaped(found: re.Match[str]) -> str:
        return f"\\u{ord(found[0]):04x}"

    unsafe = r"[^ -~]|(?<=/)\*|\*(?=/)|(?<=\?)\?|(?<=coding)[:=]|^[{}]"
    safe = (re.sub(unsafe, escaped, line) for line in lines)
    parts = (p for line in safe for p in textwrap.wrap(line, 96, subsequent_indent="  ") or [""])
    return "\n".join(f"{mark} {part}".rstrip(" \\") for part in parts)


def _c_text(text: str) -> str:
    escaped = re.sub(rb'[^ -~]|["?\\]', lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _matlab_text(text: str) -> str:
    if text.isascii() and text.isprintable() and "'" not in text:
        return f"'{text}'"
    return f"native2unicode(uint8({list(text.encode())}), 'UTF-8')"


@cache
def _templates(suffix: str) -> jinja2.Environment:
    def numbers(values: Any) -> str:
        text = ", ".join(map(repr, np.ravel(values).tolist())).replace("nan", _NAN[suffix])
        lines = re.findall(r"\S.{0,91}(?:,|$)", text)
        return (" ...\n" if suffix == ".m" else "\n").join(f"    {line}" for line in lines)

    found = jinja2.Environment(
        loader=jinja2.PackageLoader("manyfit.formats"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    literal = {".c": _c_text, ".py": ascii, ".m": _matlab_text}[suffix]
    found.filters |= {"numbers": numbers, "comment": _comment, "literal": literal}
    return found
