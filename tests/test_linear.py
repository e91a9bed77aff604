"""Sums and constraints as text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manyfit.data.names import position
from manyfit.study.planning.linear import Parser

NAMES = ["water", "yield", "fly ash (kg/m³)", "Ü_2"]
PARSER = Parser(lambda name: position(name, NAMES), np.array([1.0, -1, 0, 0]), np.full(4, 9.0))
TERMS = {"water": 2.0, "yield": -3.0, "`fly ash (kg/m³)`": 0.5, "Ü_2": 7.0}
NUMBERS = st.sampled_from(["2", "007", ".5", "1e-2", "3."]).map(lambda t: (t, float(t)))
SUMS = st.recursive(
    st.sampled_from(list(TERMS.items())),
    lambda inner: st.one_of(
        st.builds(lambda a, b: (f"{a[0]} + {b[0]}", a[1] + b[1]), inner, inner | NUMBERS),
        st.builds(lambda a, b: (f"{a[0]}-({b[0]})", a[1] - b[1]), inner | NUMBERS, inner),
        st.builds(lambda a, b: (f"{a[0]}*({b[0]})", a[1] * b[1]), NUMBERS, inner),
        st.builds(lambda a, b: (f"-({a[0]}) / {b[0]}", -a[1] / b[1]), inner, NUMBERS),
    ),
)


@given(SUMS)
def test_a_sum_has_the_value_of_its_text(case):
    row = PARSER.sum(f"{case[0]} + 1e3*water")
    assert row @ [*TERMS.values(), 1] == pytest.approx(case[1] + 2e3)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("water <= 0.6*yield", [([1, -0.6, 0, 0, 0], False)]),
        ("yield / water ≥ 2", [([2, -1, 0, 0, 0], False)]),
        ("water + Ü_2 = 4", [([1, 0, 0, 1, -4], True)]),
        ("1 <= water <= 3", [([-1, 0, 0, 0, 1], False), ([1, 0, 0, 0, -3], False)]),
    ],
)
def test_comparisons(text, rows):
    assert [(row.tolist(), equal) for row, equal in PARSER.comparison(text)] == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("water", "needs <="),
        ("water * yield <= 3", "not linear"),
        ("water / yield <= 3", "can be negative"),
        ("water / 0 <= 3", "divides by 0"),
        ("water - water <= 3", "no input"),
        ("slag <= 3", "no input 'slag'"),
        ("fly ash <= 3", "backticks"),
        ("0,6*water <= 3", "decimal point"),
        ("2 water <= 3", "cannot be read"),
        ("water ** 2 <= 3", "cannot be read"),
        ("water(yield) <= 3", "cannot be read"),
        ("open('made', 'w') <= water", "cannot be read"),
        ("(" * 900 + "water" + ")" * 900 + "<= 3", "cannot be read"),
        ("water+" * 1000 + "1 <= 3", "at most 5,000"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_not_linear_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        PARSER.comparison(text)
