"""Runs the manual's examples. As a script, it also rewrites their printed output and pictures.

python docs/pages.py [PAGE ...]

A text block or an image of the folder `images` that directly follows an example is its result.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
from click.testing import CliRunner
from matplotlib import pyplot

from manyfit.cli import main

matplotlib.use("agg")

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"(?P<example>```(?P<language>python|console)\n(?P<code>.*?)```)"
    r"(?P<text>\n\n```text\n.*?```)?(?P<image>\n\n!\[[^]]*]\((?P<file>images/[^)]+)\))?",
    re.DOTALL,
)


def printed_by(example, names):
    if example["language"] == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example["code"], names)
        return printed.getvalue()
    results = [
        CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
        for line in example["code"].splitlines()
    ]
    assert not any(each.exit_code for each in results), [each.output for each in results]
    return "".join(each.stdout for each in results)


def run_examples(text):
    """Returns the names that they defined."""
    names = {}
    for example in EXAMPLE.finditer(text):
        printed_by(example, names)
    return names


def photograph(path):
    """The profiler of the last report that was written."""
    from playwright.sync_api import sync_playwright

    report = max(Path.cwd().glob("*/report.html"), key=lambda each: each.stat().st_mtime)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(report.as_uri())
        page.locator("#profiler").screenshot(path=path)


def refreshed(text):
    names = {}

    def result(example):
        lines = printed_by(example, names).strip("\n").splitlines()
        if example["file"] and example["language"] == "console":
            photograph(ROOT / "docs" / example["file"])
        elif example["file"]:
            pyplot.savefig(ROOT / "docs" / example["file"], dpi=90)
        pyplot.close("all")
        printed = f"\n\n```text\n{'\n'.join(map(str.rstrip, lines))}\n```" * bool(example["text"])
        return example["example"] + printed + (example["image"] or "")

    return EXAMPLE.sub(result, text)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            shutil.copytree(ROOT / "examples", "examples")
            page.write_text(refreshed(page.read_text(encoding="utf-8")), encoding="utf-8")
