"""Shortcuts for the tests that read files."""

import io
from pathlib import Path

import pandas as pd

import manyfit as mf
from support import SAVED, lm, run

CASES = SAVED.parent / "cases"


def read(name, **options):
    return mf.read_table(CASES / name, **options)


def read_text(text, **options):
    Path("t.csv").write_text(text, encoding="utf-8")
    return mf.read_table("t.csv", **options)


def fit(data, target="y", **options):
    return mf.analyze(data, target, estimator=lm(), **options)


def predicted(file, model="m"):
    return pd.read_csv(io.StringIO(run("predict", model, file))).filter(like="predicted").iloc[:, 0]
