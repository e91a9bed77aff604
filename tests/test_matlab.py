import numpy as np
import pytest
from scipy.io import loadmat, savemat

import manyfit as mf
from consumers import run_octave_code
from support import run

RNG = np.random.default_rng(0)
W, B, V, C = (RNG.normal(size=shape) for shape in [(4, 2), (4, 1), (1, 4), (1, 1)])


def cell(*rows):
    cells = np.empty((len(rows), len(rows[0])), object)
    for place in np.ndindex(cells.shape):
        cells[place] = rows[place[0]][place[1]]
    return cells


def workspace(transfer="tansig", delays=0, process="mapminmax", **changes):
    """A 3-4-1 network whose second input was constant, laid out as MATLAB saves one."""
    link, nothing = {"weightFcn": "dotprod", "delays": delays}, np.zeros((0, 0))
    scaling = {"gain": [[0.1], [2.0]], "xoffset": [[5.0], [-1.0]], "ymin": -1, "no_change": 0}
    inputs = {"size": 3, "processFcns": cell(["removeconstantrows", process])}
    inputs["processSettings"] = cell([{"keep": [1, 3], "no_change": 0}, scaling])
    outputs = {"size": 1, "processFcns": cell(["mapstd"])}
    outputs["processSettings"] = cell([{"gain": 0.25, "xoffset": 70.0, "ymean": 0}])
    layers = [[{"transferFcn": name, "netInputFcn": "netsum"}] for name in (transfer, "purelin")]
    net = {
        "numInputs": 1,
        "numLayers": 2,
        "biasConnect": [[1], [1]],
        "inputConnect": [[1], [0]],
        "layerConnect": [[0, 0], [1, 0]],
        "outputConnect": [[0, 1]],
        "inputs": cell([inputs]),
        "outputs": cell([nothing, outputs]),
        "layers": cell(*layers),
        "inputWeights": cell([link], [nothing]),
        "layerWeights": cell([nothing, nothing], [link, nothing]),
        "IW": cell([W], [nothing]),
        "LW": cell([nothing, nothing], [V, nothing]),
        "b": cell([B], [C]),
    }
    return {"net": net | changes, "x": np.ones((3, 5))}


def test_hidden_scaling_and_dropped_inputs_are_folded_in(tmp_path):
    savemat(tmp_path / "w.mat", workspace())
    X = RNG.normal(5, 3, (9, 3))
    scaled = (X[:, [0, 2]] - [5, -1]) * [0.1, 2] - 1
    expected = (V @ np.tanh(W @ scaled.T + B) + C)[0] / 0.25 + 70
    np.testing.assert_allclose(mf.load(tmp_path / "w.mat").predict(X), expected, rtol=1e-13)


def test_a_network_of_2011_has_only_the_ends_of_its_ranges(tmp_path):
    old = workspace()
    ends = {"xmin": [[5.0], [-1.0]], "xmax": [[25.0], [0.0]], "ymin": -1, "ymax": 1}
    inputs = {"size": 3, "processFcns": cell(["fixunknowns", "removeconstantrows", "mapminmax"])}
    inputs["processSettings"] = cell([{"unknown": np.zeros((1, 0))}, {"keep": [1, 3]}, ends])
    old["net"]["inputs"] = cell([inputs])
    savemat(tmp_path / "old.mat", old)
    savemat(tmp_path / "new.mat", workspace())
    assert mf.load(tmp_path / "old.mat") == mf.load(tmp_path / "new.mat")
    inputs["processSettings"][0, 0] = {"unknown": 2}
    savemat(tmp_path / "old.mat", old)
    with pytest.raises(ValueError, match="fixunknowns"):
        mf.load(tmp_path / "old.mat")


def test_a_workspace_that_octave_saved_gives_octaves_outputs(tmp_path):
    savemat(tmp_path / "given.mat", workspace())
    code = """load given.mat; x = [1 9 4; 0 0 0; -2 0.5 3]; s = net.inputs{1}.processSettings{2};
scaled = (x([1 3], :) - s.xoffset) .* s.gain - 1;
z = net.LW{2, 1} * tanh(net.IW{1} * scaled + net.b{1}) + net.b{2};
save -v7 w.mat net; fprintf('%.17g ', x, z / 0.25 + 70)"""
    *X, y = run_octave_code(tmp_path, code).reshape(4, 3)
    np.testing.assert_allclose(mf.load(tmp_path / "w.mat").predict(X), y, rtol=1e-13)
    assert "network: " in run("info", tmp_path / "w.mat")


def test_a_real_workspace_gives_matlabs_outputs(outside_data):
    path = outside_data / "matlab" / "fitnet_workspace.mat"
    saved = loadmat(path)
    np.testing.assert_allclose(
        mf.load(path).predict(saved["x"].T), saved["y"][0], rtol=0, atol=1e-10
    )


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (workspace(transfer="radbas"), "transfer function radbas"),
        (workspace(delays=[1, 2]), "delays"),
        (workspace(process="processpca"), "processpca"),
        (workspace(inputConnect=[[1], [1]]), "inputConnect"),
        (workspace(numInputs=2), "numInputs"),
        (workspace(numInputs=2, delays=[1, 2]), "narxnet"),
        (workspace(layerConnect=[[0, 1], [1, 0]], delays=[1, 2]), "narxnet"),
        (workspace(b=cell([B])), "incomplete"),
        ({"x": 1}, r"has 0 among \['x'\]"),
        (workspace() | {"other": workspace()["net"]}, r"has 2 among \['net', 'other'\]"),
    ],
)
def test_what_cannot_be_represented_is_named(tmp_path, variables, message):
    savemat(tmp_path / "w.mat", variables)
    with pytest.raises(ValueError, match=message):
        mf.load(tmp_path / "w.mat")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"text", "not a readable"), (b"MATLAB 7.3".ljust(124) + b"\0\2IM", "-v7")],
)
def test_other_files(tmp_path, content, message):
    (tmp_path / "w.mat").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        mf.load(tmp_path / "w.mat")
