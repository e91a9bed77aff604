"""A program as an ONNX graph in double precision."""

import json
from typing import Any

import numpy as np

from manyfit.arrays import Ints
from manyfit.formats.activations import FORMULAS
from manyfit.formats.ports import Ports
from manyfit.model.program import Program
from manyfit.optional import need

# Runtimes lag behind the onnx package, whose default versions they reject.
_OPSET, _ML_OPSET, _IR_VERSION = 17, 2, 8


class _Graph:
    def __init__(self, taken: set[str]) -> None:
        self.onnx, self.nodes, self.constants = need("onnx", "onnx"), list[Any](), list[Any]()
        self._prefix = "_" * max(len(name) - len(name.lstrip("_")) + 1 for name in taken)
        self._places = dict[int, tuple[str, int, int]]()  # tensor, column, and the tensor's width

    def node(self, operator: str, *given: Any, **attributes: Any) -> str:
        """Returns its output's name. What is given is a name or a constant. OMLT needs nodes to
        have names."""
        name, reads = f"{self._prefix}{len(self.nodes)}", []
        for k, each in enumerate(given):
            reads.append(each if isinstance(each, str) else f"{name}_{k}")
            if not isinstance(each, str):
                self.constants.append(self.onnx.numpy_helper.from_array(np.array(each), reads[-1]))
        make = self.onnx.helper.make_node
        self.nodes.append(make(operator, reads, [name], f"{name}_{operator}", **attributes))
        return name

    def hold(self, tensor: str, places: Ints) -> None:
        self._places |= {at: (tensor, k, len(places)) for k, at in enumerate(places.tolist())}

    def read(self, places: Ints) -> str:
        found = [self._places[at] for at in places.tolist()]
        widths = {tensor: width for tensor, _, width in found}
        first = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
        whole = self.node("Concat", *widths, axis=1) if len(widths) > 1 else found[0][0]
        columns = [first[tensor] + column for tensor, column, _ in found]
        is_whole = columns == list(range(sum(widths.values())))
        return whole if is_whole else self.node("Gather", whole, columns, axis=1)

    def activate(self, name: str, z: str) -> str:
        node = self.node
        match FORMULAS[name].onnx:
            case "":
                return z
            case "Square":  # ONNX has none.
                return node("Mul", z, z)
            case "Asinh":  # onnxruntime has it in single precision only.
                root = node("Sqrt", node("Add", node("Mul", z, z), 1.0))
                return node("Mul", node("Sign", z), node("Log", node("Add", node("Abs", z), root)))
            case operator:
                return node(operator, z)

    def port(self, name: str, kind: str, *shape: int) -> Any:
        code = getattr(self.onnx.TensorProto, kind)
        return self.onnx.helper.make_tensor_value_info(name, code, ["rows", *shape])


def _features(graph: _Graph, ports: Ports, names: list[str], fills: bool) -> str:
    node, x = graph.node, "X"
    if ports.has_levels:
        numbers, flags = [], []
        for name, port in zip(names, ports.inputs, strict=True):
            if not (count := len(port.levels)):
                numbers.append(node("Unsqueeze", name, [1]))
                continue
            keys = {text: k for k, text in enumerate(port.levels)}
            keys = ({"": keys["(blank)"]} if "(blank)" in keys else {}) | keys
            table = {"keys_strings": list(keys), "values_int64s": list(keys.values())}
            code = node("LabelEncoder", name, domain="ai.onnx.ml", default_int64=count, **table)
            flags.append(node("Gather", np.vstack([np.eye(count), np.full(count, np.nan)]), code))
        x = node("Concat", *numbers, *flags, axis=1)
    if not fills:
        return x
    fill, is_number = np.array(ports.features)[:, 2], np.isnan(np.array(ports.features)[:, 1])
    gaps = node("Not", node("Equal", x, x))
    for gap in ports.codes:
        gaps = node("Or", gaps, node("Equal", x, np.where(is_number, gap, np.nan)))
    return node("Where", gaps, fill, x)


def to_onnx(program: Program, ports: Ports) -> bytes:
    """One network of numbers is written as its layers alone, which is all that OMLT reads."""
    results = ["y", "low", "high"][: len(program.results)]
    names = [port.name + "_" * (port.name in results) for port in ports.inputs]
    graph = _Graph({*names, "X"})
    fills = any(port.fill is not None for port in ports.inputs)
    if program.is_chain and not (ports.has_levels or ports.codes):
        fills, ports = False, ports.without_fills()
    graph.hold(_features(graph, ports, names, fills), np.arange(len(ports.features)))
    for step in program.steps:
        z = graph.node("Add", graph.node("MatMul", graph.read(step.reads), step.weights), step.bias)
        graph.hold(graph.activate(step.activation, z), step.writes)
    ends = dict(zip(map(graph.read, program.results), results, strict=True))
    for node in graph.nodes:
        for tensors in (node.input, node.output):
            tensors[:] = [ends.get(name, name) for name in tensors]
    inputs = [graph.port("X", "DOUBLE", len(names))]
    if ports.has_levels:
        kinds = ("STRING" if port.levels else "DOUBLE" for port in ports.inputs)
        inputs = list(map(graph.port, names, kinds, strict=True))
    outputs, helper = (
        [graph.port(name, "DOUBLE", len(ports.outputs)) for name in results],
        graph.onnx.helper,
    )
    opsets = [("", _OPSET)] + [("ai.onnx.ml", _ML_OPSET)] * ports.has_levels
    model = helper.make_model(
        helper.make_graph(graph.nodes, "model", inputs, outputs, graph.constants),
        producer_name="manyfit",
        doc_string="\n".join(ports.heading("input {}", "output {}", levels=False)),
        opset_imports=[helper.make_opsetid(*each) for each in opsets],
        ir_version=_IR_VERSION,
    )
    columns = {"inputs": ports.inputs, "outputs": ports.outputs}
    facts = {key: json.dumps([port._asdict() for port in part]) for key, part in columns.items()}
    helper.set_model_props(model, facts | {"verdict": "\n".join([*ports.worth, ports.stamp])})
    return bytes(model.SerializeToString())
