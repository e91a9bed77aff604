"""A trained fitnet or feedforwardnet from a .mat workspace, with its hidden scaling folded in."""

from pathlib import Path
from typing import Any

import numpy as np

from manyfit.arrays import Floats, Ints
from manyfit.model.network import Network
from manyfit.tables.workspace import is_network, variables_in

_ACTIVATIONS = {"tansig": "tanh", "logsig": "logistic", "purelin": "identity", "poslin": "relu"}


class _UnsupportedError(Exception):
    pass


def read_network(path: Path) -> Network:
    try:
        workspace = variables_in(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    nets = {name: value.flat[0] for name, value in workspace.items() if is_network(value)}
    if len(nets) != 1:
        variables = list(nets) or list(workspace)
        raise ValueError(
            f"{path} must hold one network, but has {len(nets)} among {variables}. "
            "In MATLAB: save(file, 'net', '-v7')"
        )
    try:
        return _convert(*nets.values())
    except _UnsupportedError as error:
        raise ValueError(f"manyfit cannot represent the network in {path}: {error}.") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The network in {path} is incomplete: {error}") from error


def _one(cell: Any) -> Any:
    return cell.flat[0]


def _numbers(values: Any) -> Floats:
    return np.asarray(values, dtype=np.float64).ravel()


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise _UnsupportedError(otherwise)


def _convert(net: Any) -> Network:
    depth = int(_one(net.numLayers))
    # An open narxnet takes its outputs as a second input, and a closed one feeds them to layer 1.
    delays = [_numbers(_one(link).delays) for link in net.inputWeights.flat if np.size(link)]
    is_open = _one(net.numInputs) == 2 and any(own.any() for own in delays)
    _require(
        not (is_open or (depth > 1 and net.layerConnect[0, -1])),
        "it is a narxnet. Fit a NetNarx to the same data instead, or use `delay=`",
    )
    _require(_one(net.numInputs) == 1, "it has several input sources (numInputs)")
    chain = {
        "inputConnect": np.eye(depth, 1),
        "layerConnect": np.eye(depth, k=-1),
        "outputConnect": np.eye(1, depth, depth - 1),
    }
    for name, expected in chain.items():
        found = getattr(net, name)
        _require(np.array_equal(found, expected), f"it has skip or feedback connections ({name})")
    coefs, intercepts, activations = [], [], []
    for l in range(depth):
        layer = _one(net.layers[l, 0])
        link = _one(net.layerWeights[l, l - 1] if l else net.inputWeights[0, 0])
        transfer = str(_one(layer.transferFcn))
        _require(transfer in _ACTIVATIONS, f"layer {l + 1} uses the transfer function {transfer}")
        for name, usual in ((_one(link.weightFcn), "dotprod"), (_one(layer.netInputFcn), "netsum")):
            _require(name == usual, f"layer {l + 1} uses {name}")
        _require(_numbers(link.delays).tolist() == [0], f"layer {l + 1} has delays")
        coefs.append(np.array(net.LW[l, l - 1] if l else net.IW[0, 0], dtype=np.float64).T)
        _require(coefs[-1].size, "it has not been trained")
        has_bias = net.biasConnect[l, 0]
        intercepts.append(_numbers(net.b[l, 0]) if has_bias else np.zeros(coefs[-1].shape[1]))
        activations.append(_ACTIVATIONS[transfer])

    source, sink = _one(net.inputs[0, 0]), _one(net.outputs[0, depth - 1])
    kept, gain, shift = _processing(source)
    intercepts[0] = intercepts[0] + shift @ coefs[0]
    raw = np.zeros((int(_one(source.size)), coefs[0].shape[1]))
    raw[kept] = gain[:, None] * coefs[0]
    kept, gain, shift = _processing(sink)
    _require(len(kept) == _one(sink.size), "removeconstantrows dropped a constant target")
    return Network([raw, *coefs[1:]], intercepts, activations, 1 / gain, -shift / gain)


def _processing(port: Any) -> tuple[Ints, Floats, Floats]:
    """The port's processing functions together: processed = raw[kept] * gain + shift."""
    size = int(_one(port.size))
    kept, gain, shift = np.arange(size), np.ones(size), np.zeros(size)
    for function, cell in zip(port.processFcns.flat, port.processSettings.flat, strict=True):
        name, settings = str(_one(function)), _one(cell)
        if _numbers(getattr(settings, "no_change", 0)).any():
            continue
        if name == "removeconstantrows":
            keep = _numbers(settings.keep).astype(np.int64) - 1
            kept, gain, shift = kept[keep], gain[keep], shift[keep]
            continue
        if name == "fixunknowns":  # It adds a row for each input that had gaps.
            has_gaps = np.size(getattr(settings, "unknown", ()))
            _require(not has_gaps, "fixunknowns has marked gaps in its inputs")
            continue
        _require(name in ("mapminmax", "mapstd"), f"it uses the processing function {name}")
        origin, factor, level = _line(name, settings)
        gain, shift = gain * factor, (shift - origin) * factor + level
    return kept, gain, shift


def _line(name: str, settings: Any) -> tuple[Floats, Floats, Floats]:
    """processed = (raw - origin) * factor + level. Older files hold only the data's own figures."""
    level = _numbers(settings.ymin if name == "mapminmax" else settings.ymean)
    if hasattr(settings, "gain"):
        return _numbers(settings.xoffset), _numbers(settings.gain), level
    if name == "mapminmax":
        origin = _numbers(settings.xmin)
        before, after = _numbers(settings.xmax) - origin, _numbers(settings.ymax) - level
    else:
        origin, before, after = map(_numbers, (settings.xmean, settings.xstd, settings.ystd))
    _require(before.all(), f"its {name} meets a constant row")
    return origin, after / before, level
