"""How long the report's profiler takes to follow a control, in headless Chromium.

python benchmarks/profiler.py --data FOLDER
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import manyfit as mf

MOVES = """() => [...document.querySelectorAll("input[type=range]")].flatMap((each) =>
  [0.2, 0.8, 0.4].map((share) => {
    const start = performance.now();
    each.value = Number(each.min) + share * (each.max - each.min);
    each.dispatchEvent(new Event("input"));
    document.body.offsetHeight;  // waits for the layout
    return performance.now() - start;
  }))"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    report = mf.analyze(parser.parse_args().data / "tables/concrete.csv", "strength").report()
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(report)
        times = page.evaluate(MOVES)
    print(f"Median {np.median(times):.0f} ms, longest {max(times):.0f} ms; the target is 50.")


if __name__ == "__main__":
    main()
