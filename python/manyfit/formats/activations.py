"""Each activation as the exports write it."""

from typing import NamedTuple


class Formulas(NamedTuple):
    c: str
    python: str
    matlab: str
    excel: str  # It must work on a whole range.
    onnx: str
    javascript: str


FORMULAS = {
    "identity": Formulas("z", "z", "z", "{0}", "", "z"),
    "tanh": Formulas("tanh(z)", "np.tanh(z)", "tanh(z)", "TANH({0})", "Tanh", "Math.tanh(z)"),
    "logistic": Formulas(
        "(1 + tanh(z / 2)) / 2",
        "(1 + np.tanh(z / 2)) / 2",
        "(1 + tanh(z / 2)) / 2",
        "(1+TANH(({0})/2))/2",
        "Sigmoid",
        "1 / (1 + Math.exp(-z))",
    ),
    "relu": Formulas(
        "z < 0 ? 0 : z",
        "np.maximum(z, 0)",
        "z .* (z > 0)",
        "({0}>0)*({0})",
        "Relu",
        "Math.max(z, 0)",
    ),
    "asinh": Formulas(
        "asinh(z)", "np.arcsinh(z)", "asinh(z)", "ASINH({0})", "Asinh", "Math.asinh(z)"
    ),
    "reciprocal": Formulas("1 / z", "1 / z", "1 ./ z", "1/({0})", "Reciprocal", "1 / z"),
    "square": Formulas("z * z", "z * z", "z .* z", "({0})^2", "Square", "z * z"),
    "exp": Formulas("exp(z)", "np.exp(z)", "exp(z)", "EXP({0})", "Exp", "Math.exp(z)"),
    "sqrt": Formulas("sqrt(z)", "np.sqrt(z)", "sqrt(z)", "SQRT({0})", "Sqrt", "Math.sqrt(z)"),
}
# For the equations, of those that a reader may not know.
MEANINGS = {
    "logistic": "1 / (1 + exp(-z))",
    "relu": "max(z, 0)",
    "reciprocal": "1 / z",
    "square": "z * z",
}
