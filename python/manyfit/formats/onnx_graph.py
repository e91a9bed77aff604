"""A program as an ONNX graph in double precision: X (rows, inputs) to y (rows, outputs)."""

import json
from typing import Any

import numpy as np

from manyfit.formats.activations import FORMULAS
from manyfit.model.program import Program
from manyfit.optional import need

# Runtimes lag behind the onnx package, whose default versions they reject.
_OPSET, _IR_VERSION = 17, 8


def _operations(activation: str, z: str, a: str) -> list[tuple[str, ...]]:
    """(operator, inputs, output) from z to a."""
    if (operator := FORMULAS[activation].onnx) == "Square":  # ONNX has none.
        return [("Mul", z, z, a)]
    if operator != "Asinh":  # onnxruntime has it in single precision only.
        return [(operator, z, a)]
    size, sign, square, inner, root, total, log = (f"{z}_{part}" for part in range(7))
    return [
        ("Abs", z, size),
        ("Sign", z, sign),
        ("Mul", z, z, square),
        ("Add", square, "one", inner),
        ("Sqrt", inner, root),
        ("Add", size, root, total),
        ("Log", total, log),
        ("Mul", sign, log, a),
    ]


def to_onnx(program: Program, stem: str) -> bytes:
    onnx = need("onnx", "onnx")
    helper, node = onnx.helper, onnx.helper.make_node
    tensors = {0: ("X", len(program.inputs))}  # names and widths, by their first place
    nodes, constants = list[Any](), list[Any]()
    for k, step in enumerate(program.steps):
        parts, at = [], step.source
        while at < step.reads.stop:
            parts.append(tensors[at][0])
            at += tensors[at][1]
        name = "y" if step is program.steps[-1] else f"v{k}"
        tensors[step.at] = name, len(step.writes)
        constants += map(
            onnx.numpy_helper.from_array,
            (step.weights, step.bias),
            (f"w{k}", f"b{k}"),
            strict=True,
        )
        if len(parts) > 1:
            nodes.append(node("Concat", parts, [f"a{k}"], axis=1))
        nodes += [
            node("MatMul", [parts[0] if len(parts) == 1 else f"a{k}", f"w{k}"], [f"p{k}"]),
            node("Add", [f"p{k}", f"b{k}"], [f"z{k}"]),
            *(
                node(op, reads, [to])
                for op, *reads, to in _operations(step.activation, f"z{k}", name)
            ),
        ]
    if any("one" in each.input for each in nodes):
        constants.append(onnx.numpy_helper.from_array(np.ones(1), "one"))
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["rows", len(part)])]
        for name, part in (("X", program.inputs), ("y", program.outputs))
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "model", *ends, constants),
        producer_name="manyfit",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    columns = {"inputs": program.inputs, "outputs": program.outputs}
    helper.set_model_props(
        model, {k: json.dumps([q._asdict() for q in v]) for k, v in columns.items()}
    )
    return bytes(model.SerializeToString())
