"""The report, in a real browser."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import manyfit as mf
from consumers import program, run_equations
from manyfit.study.planning.overlay import overlay
from models import LEVELS, analysed
from support import plant, refusal, rmse, run

READ = """() => ({
  inputs: [...document.querySelectorAll("[data-input]")].map((each) => Number(each.dataset.value)),
  outputs: [...document.querySelectorAll("output")]
    .map(({ dataset: d }) => [d.value, d.low, d.high]),
  outside: document.getElementById("flag").dataset.outside === "true",
})"""
SET = "(each, value) => { each.value = value; each.dispatchEvent(new Event('input')); }"


@pytest.fixture
def analysis():
    return analysed()


@pytest.fixture
def page(tmp_path, analysis):
    (path := tmp_path / "report.html").write_text(analysis.report(), encoding="utf-8")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program("chromium"))
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        page.on(
            "request", lambda each: each.url.startswith(("file", "data")) or faults.append(each)
        )
        page.goto(path.as_uri())
        yield page
    assert not faults


def test_each_control_gives_the_prediction_and_keeps_the_mixture(page):
    model, rng, flags = analysed().model, np.random.default_rng(0), set()
    columns = model.schema.inputs
    for i in list(range(len(columns))) * 6:
        own = columns[i]
        value = (
            rng.integers(len(own.levels))
            if own.levels
            else own.low + (own.high - own.low) * rng.beta(0.3, 0.3)
        )
        page.locator(f'[data-input="{i}"]').evaluate(SET, float(value))
        shown = page.evaluate(READ)
        assert shown["inputs"][i] == pytest.approx(value, abs=0.5 * (own.kind == "whole") + 1e-9)
        row = {
            c.name: c.levels[v] if c.levels else v
            for c, v in zip(columns, shown["inputs"], strict=True)
        }
        assert row["resin"] + row["filler"] + row["solvent"] == pytest.approx(100)
        wanted = model.predict_table(pd.DataFrame([row])).iloc[0]
        found = np.ravel(shown["outputs"]).astype(float)
        np.testing.assert_allclose(found, wanted.iloc[:6].astype(float), atol=1e-9)
        assert shown["outside"] == wanted["outside_data"]
        flags.add(shown["outside"])
    assert flags == {True, False}


class TestDecades:
    @pytest.fixture
    def analysis(self):
        """Two doses in a fixed ratio, and a gap of three decades."""
        rng = np.random.default_rng(0)
        logs = np.r_[rng.uniform(-3, -1, 70), rng.uniform(2, 4, 30)]
        logs = logs[:, None] + rng.normal(0, 0.15, (100, 2))
        table = pd.DataFrame(10**logs, columns=["a", "b"])
        return mf.analyze(table.assign(y=logs @ [1.2, -1] + rng.normal(0, 0.02, 100)), "y")

    def test_the_flag_follows_them(self, page, analysis):
        flags = []
        for row in [(0.01, 0.01), (0.002, 0.08), (1, 1), (1000, 1000)]:
            for i, value in enumerate(row):
                page.locator("#cards input[type=number]").nth(i).evaluate(SET, value)
            flags.append(page.evaluate(READ)["outside"])
            assert (
                flags[-1] == analysis.model.outside_data(pd.DataFrame([row], columns=["a", "b"]))[0]
            )
        assert flags == [False, True, True, False]


def test_users_text_stays_text(page):
    assert LEVELS[3] in page.locator("option").all_text_contents()
    assert "<b>gloss</b>" in page.inner_text("#readout")
    assert (page.locator("b").count(), page.locator("script").count()) == (0, 2)
    assert page.evaluate("[...document.images].every((each) => each.naturalWidth > 0)")


def test_several_outputs_are_one_table():
    text, scores = str(analysed()), analysed().scores
    (row,) = re.findall(r"^ *wear +(\S+) +(\S+) ", text, re.MULTILINE)
    assert list(map(float, row)) == pytest.approx(scores.loc["wear", ["r2", "rmse"]].tolist(), 0.05)
    assert "Rivals" not in text


def test_effects_go_by_level_and_keep_a_mixture():
    effects, model = mf.effect_curves(analysed(), coverage=None), analysed().model
    base = model.schema.decode(effects.base.to_numpy()[None])
    panels = mf.plots.EffectDisplay(effects)
    axes = {ax.get_xlabel(): ax for ax in panels.plot(panels.axes_on(Figure())).ax_}
    wanted = [model.predict(base.assign(line=level))[0, 0] for level in "23"]
    np.testing.assert_allclose(axes["line"].collections[1].get_offsets()[:, 1], wanted)
    resin, predicted = axes["resin"].lines[0].get_xydata()[3]
    rest = base[["filler", "solvent"]] * (100 - resin) / (100 - base["resin"][0])
    assert predicted == pytest.approx(model.predict(base.assign(resin=resin, **rest))[0, 0])


def test_the_green_settings_meet_the_specifications():
    model = mf.analyze(plant(150), "y").model
    best = mf.optimize(model, (0.2, 0.7), constraints="feed + heat <= 0.8")
    found = overlay(best, "feed", "heat")
    feed, heat = (each.ravel() for each in np.meshgrid(found.x, found.y))
    rows = pd.DataFrame({"feed": feed, "heat": heat, "air": best.settings["air"]})
    predicted, is_green = model.predict(rows), ((found.margin > 0) & ~found.excluded).ravel()
    assert 0.25 < predicted[is_green].min() < predicted[is_green].max() < 0.65
    assert (feed + heat)[is_green].max() <= 0.8
    assert not model.outside_data(rows[is_green]).any()


@pytest.mark.usefixtures("scratch")
def test_settings_are_added_once():
    analysed().save("m", settings=mf.optimize(analysed(), {"wear": "min", 0: (50, None)}))
    run("optimize", "m", "--target", "wear=:1", "--report")
    page = Path("m/report.html").read_text(encoding="utf-8")
    assert (page.count("Recommended settings"), page.count("Wanted: wear of 1 or less")) == (1, 1)
    assert "<b>" not in page
    assert "result folder" in refusal("optimize", "m/model.json", "--minimize", "wear", "--report")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("combine", ["best", "average"])
def test_a_sweep_leaves_what_a_paper_needs(combine):
    (table := plant()).to_csv("d.csv", index=False)
    words = "d.csv", "--target", "y", "--out", "m", "--force"
    run(
        "sweep",
        *words,
        "--hidden",
        "2-3",
        "--restarts",
        5,
        "--split",
        "60/20/20",
        "--combine",
        combine,
    )
    assert len(pd.read_csv("m/paper/architectures.csv")) == 2
    assert len(list(Path("m/paper").glob("*.svg"))) == len(list(Path("m/paper").glob("*.png"))) == 3
    values = dict(table.items()) | {"bias": 1}
    for (_, kind, unit), own in pd.read_csv("m/paper/weights.csv").groupby(
        ["layer", "activation", "unit"]
    ):
        z = sum(
            values[name] * weight for name, weight in zip(own["from"], own["weight"], strict=True)
        )
        values[unit] = np.tanh(z) if kind == "tanh" else z
    written = run_equations(Path("m/paper/equations.txt"), table.iloc[:, :3], 1)[:, 0]
    np.testing.assert_allclose(values["y"], written)
    assert (rmse(written, mf.load("m").predict(table)) < 1e-9) == (combine == "best")
    mf.analyze("d.csv", "y", estimator=mf.NetRegressor((1,)), out="m", force=True)
    assert not Path("m/paper").exists()
