"""Each activation as the exports write it."""

from typing import NamedTuple


class Formulas(NamedTuple):
    c: str
    python: str
    matlab: str
    excel: str
    onnx: str


FORMULAS = {
    "identity": Formulas("z", "z", "z", "{}", "Identity"),
    "tanh": Formulas("tanh(z)", "np.tanh(z)", "tanh(z)", "TANH({})", "Tanh"),
    "logistic": Formulas(
        "(1 + tanh(z / 2)) / 2",
        "(1 + np.tanh(z / 2)) / 2",
        "(1 + tanh(z / 2)) / 2",
        "(1+TANH(({})/2))/2",
        "Sigmoid",
    ),
    "relu": Formulas("z < 0 ? 0 : z", "np.maximum(z, 0)", "z .* (z > 0)", "MAX({},0)", "Relu"),
    "asinh": Formulas("asinh(z)", "np.arcsinh(z)", "asinh(z)", "ASINH({})", "Asinh"),
    "reciprocal": Formulas("1 / z", "1 / z", "1 ./ z", "1/({})", "Reciprocal"),
    "square": Formulas("z * z", "z * z", "z .* z", "({})^2", "Square"),
}
# For the equations, of those that a reader may not know.
MEANINGS = (
    "logistic(z) is 1 / (1 + exp(-z)), relu(z) is max(z, 0), reciprocal(z) is 1 / z, "
    "and square(z) is z * z."
)
