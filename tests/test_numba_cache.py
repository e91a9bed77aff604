"""Numba's kernels on disk, in a copy of the package that the tests may change."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import manyfit as mf

SCRIPT = """
import numpy as np
from manyfit.backends import jit
out = np.zeros((1, 1, 1))
jit.predict(np.array([1, 1]), np.array([1]), np.array([[[1.0, 0]]]), np.array([[0.5]]), out)
print(out.item(), sum(jit.compiled("predict").stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(Path(mf.__file__).parent, tmp_path / "manyfit", ignore=ignored)

    def in_the_copy(**variables):
        """With -S, Python skips an editable install. Returns tanh(0.5) and the cache's hits."""
        path = os.pathsep.join([str(tmp_path), sysconfig.get_path("purelib")])
        variables = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": ""} | variables
        printed = subprocess.check_output([sys.executable, "-S", "-c", SCRIPT], env=variables)
        return [float(word) for word in printed.split()]

    return in_the_copy


def test_a_change_to_any_kernel_is_noticed(run, tmp_path):
    assert run() == pytest.approx([np.tanh(0.5), 0])
    assert run() == pytest.approx([np.tanh(0.5), 1])
    source = tmp_path / "manyfit" / "backends" / "jit" / "network.py"
    source.write_text(source.read_text().replace("return top / bottom", "return -top / bottom"))
    assert run() == pytest.approx([-np.tanh(0.5), 0])


def test_it_runs_where_no_cache_can_be_written(run, tmp_path):
    (tmp_path / "manyfit" / "backends" / "jit" / "__pycache__").write_text("not a folder")
    nowhere = str(tmp_path / "manyfit" / "__init__.py")
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), nowhere)
    assert run(**homeless) == pytest.approx([np.tanh(0.5), 0])
