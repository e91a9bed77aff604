"""The manual's examples, and the example scripts, run."""

import annotationlib
import inspect
import re
import runpy
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import manyfit as mf
from manyfit.recipes.plan import RECIPES
from pages import PAGES, run_examples
from simulated import spray_dryer
from support import ROOT, SAVED, lm, process

RELEASED = (SAVED / "examples-0.1.0.txt").read_text(encoding="utf-8").split("\n## ")[1:]


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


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


def test_the_simulated_table_is_what_its_script_makes():
    table = pd.read_csv("examples/data/dryer.csv")
    pd.testing.assert_frame_equal(table, spray_dryer(np.random.default_rng(0)))


PUBLIC = {name: getattr(mf, name) for name in mf.__all__ if name != "plots"}
PUBLIC |= {f"plots.{name}": getattr(mf.plots, name) for name in mf.plots.__all__}
RESULTS = ("Analysis", "DynamicModel", "Model", "Schema")  # which no user constructs


@pytest.mark.parametrize("name", PUBLIC)
def test_the_reference_has_each_public_name_with_its_parameters(name):
    assert f" manyfit.{name}\n" in (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    heading = "Attributes" if name in RESULTS else "Parameters"
    listed = PUBLIC[name].__doc__.partition(heading)[2]
    signature = inspect.signature(PUBLIC[name], annotation_format=annotationlib.Format.STRING)
    parameters = () if name in RESULTS else signature.parameters
    assert listed
    assert [each for each in parameters if not re.search(rf"\b{each}\b", listed)] == []


def test_every_column_of_the_results_is_defined():
    X, y = process()
    subset = mf.split_rows(60, random_state=0)
    sweep = mf.NetSweep(lm(solver="bayes"), {"alpha": [0, 1]}, cv=2, specification=(0, 1))
    sweep.fit(X, y, subset=subset)
    columns = {*sweep.runs_, *sweep.summary_, *mf.NetRegressor().fit(X, y).runs_} - {"alpha"}
    columns |= {*mf.NetNarx(1, 1, 0).fit(X, y).runs_}
    defined = re.findall(r"`(\w+)`", (ROOT / "docs" / "results.md").read_text(encoding="utf-8"))
    names = {re.sub(r"^(train|validation|test|held_out)_", "", name) for name in columns}
    assert names <= set(defined)
