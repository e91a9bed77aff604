"""A program as an ONNX graph in double precision: X (rows, inputs) to y (rows, outputs)."""

import json
from typing import Any

from manyfit.formats.activations import FORMULAS
from manyfit.model.program import Program
from manyfit.optional import need

# Runtimes lag behind the onnx package, whose default versions they reject.
_OPSET, _IR_VERSION = 17, 8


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
            onnx.numpy_helper.from_array, (step.weights, step.bias), (f"w{k}", f"b{k}")
        )
        if len(parts) > 1:
            nodes.append(node("Concat", parts, [f"a{k}"], axis=1))
        nodes += [
            node("MatMul", [parts[0] if len(parts) == 1 else f"a{k}", f"w{k}"], [f"p{k}"]),
            node("Add", [f"p{k}", f"b{k}"], [f"z{k}"]),
            node(FORMULAS[step.activation].onnx, [f"z{k}"], [name]),
        ]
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
