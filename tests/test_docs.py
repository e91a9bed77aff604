"""The manual's examples, and the example scripts, run."""

import re
import runpy
import shlex
import shutil
import sys

import matplotlib
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

import manyfit as mf
from manyfit.cli import main
from manyfit.recipes.plan import RECIPES
from support import ROOT, SAVED, lm, process

matplotlib.use("agg")

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = (SAVED / "examples-0.1.0.txt").read_text(encoding="utf-8").split("\n## ")[1:]


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def run_examples(text):
    names = {}
    for language, code in re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            done = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
            assert done.exit_code == 0, done.output
    return names


@pytest.mark.parametrize("text", RELEASED, ids=lambda text: text.split()[0])
def test_a_page_of_an_earlier_release(text):
    run_examples(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page):
    run_examples(text := page.read_text(encoding="utf-8"))
    for link in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_recipe_in_the_architecture_page_serves_sweeps_intervals_and_replay(monkeypatch):
    page, calls = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), []
    recipe, (X, y) = run_examples(page)["patient"], process()
    monkeypatch.setitem(RECIPES, "patient", lambda *given: calls.append(1) or recipe(*given))
    monkeypatch.setattr("manyfit.engine.settings._design", lambda given: "patient")
    sweep = mf.NetSweep(lm(), {"hidden_layer_sizes": [2, 3]}, checkpoint="c").fit(X, y)
    assert len(calls) == 2 * 5 + 1
    sweep.predict_interval(X)
    assert len(calls) == 2 * 5 + 1 + 5
    longest = sweep.runs_["epochs"].idxmax()
    assert sweep.replay(longest).n_iter_ == sweep.runs_["epochs"].max() > 5


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*_*.py")), ids=lambda p: p.stem)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(script)
    assert ("SIMULATED" in capsys.readouterr().out) == ("coating" not in script.name)
    assert list(tmp_path.glob("*.png"))
