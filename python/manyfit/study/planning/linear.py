"""Sums of inputs, and comparisons of such sums, from text. The text is parsed and never run."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from manyfit.arrays import Floats

_MOST_CHARACTERS = 5000
_WORD = re.compile(
    r"`(?P<quoted>[^`]+)`|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<sign>[<>=]=?|[-+*/()])|(?P<other>\S)"
)
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "×": "*", "−": "-", "–": "-", "·": "*"})
_STRICT = 1e-5  # of the difference's range: by how much < and > must hold
_FORM = (
    "Write a sum of numbers times inputs, such as 0.6*cement + 2*slag, with a decimal point, and "
    "put a name with spaces or signs in backticks."
)


class Parser:
    """A sum is a row of factors, one per feature, followed by a constant.

    `find` gives a name's position, and `low` and `high` are the features' ranges.
    """

    def __init__(self, find: Callable[[str], int], low: Floats, high: Floats) -> None:
        self._find, self._low, self._high = find, low, high
        self._one = np.eye(1, len(low) + 1, len(low))[0]

    def sum(self, text: str) -> Floats:
        with _naming(text):
            return _usable(self._sum(self._tree(text)))

    def comparison(self, text: str) -> list[tuple[Floats, bool]]:
        """Sums that must be at most 0, each with whether it must be exactly 0."""
        with _naming(text):
            if not isinstance(tree := self._tree(text), ast.Compare):
                raise ValueError("A constraint needs <=, >= or =.")
            found, sides = [], map(self._ratio, [tree.left, *tree.comparators])
            for sign, ((a, b), (c, d)) in zip(tree.ops, pairwise(sides), strict=True):
                row = _usable(_product(a, d) - _product(c, b))  # from a / b and c / d
                row = -row if isinstance(sign, ast.Gt | ast.GtE) else row
                if isinstance(sign, ast.Gt | ast.Lt):
                    row[-1] += _STRICT * (np.abs(row[:-1]) @ (self._high - self._low) or 1)
                found.append((row, isinstance(sign, ast.Eq)))
            return found

    def _tree(self, text: str) -> ast.expr:
        """Python's parser sees only numbers, signs, and x0, x1 and so on for the names."""
        if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
            raise ValueError(f"It must be text of at most {_MOST_CHARACTERS:,} characters.")
        parts = re.split("(`[^`]+`)", text)
        parts[::2] = [part.translate(_SPELLINGS) for part in parts[::2]]
        words = list(_WORD.finditer("".join(parts)))
        if any(word["other"] for word in words):
            raise SyntaxError

        def spelt(name: Callable[[str], str]) -> str:
            return " ".join(
                repr(min(float(w[0]), 1e308))
                if w["number"]
                else {"=": "=="}.get(w[0], w[0])
                if w["sign"]
                else name(w["quoted"] or w["name"])
                for w in words
            )

        ast.parse(spelt(lambda _: "x"), mode="eval")  # A wrong form is the likelier cause.
        return ast.parse(spelt(lambda name: f"x{self._find(name)}"), mode="eval").body

    def _ratio(self, node: ast.expr) -> tuple[Floats, Floats]:
        """One side of a comparison may be divided by a sum that is never negative."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            below = self._sum(node.right)
            if below[:-1].any():
                if np.minimum(below[:-1] * self._low, below[:-1] * self._high).sum() < -below[-1]:
                    raise ValueError("Its divisor can be negative. Multiply it out.")
                return self._sum(node.left), below
        return self._sum(node), self._one

    def _sum(self, node: ast.expr) -> Floats:
        match node:
            case ast.Constant(value=float(number)):
                return np.asarray(number * self._one)
            case ast.Name(id=name):
                return np.eye(1, len(self._one), int(name[1:])).ravel()
            case ast.UnaryOp(op=sign, operand=operand):
                return self._sum(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._sum(left) + self._sum(right)
            case ast.BinOp(left=left, op=ast.Sub(), right=right):
                return self._sum(left) - self._sum(right)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return _product(self._sum(left), self._sum(right))
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                if (below := self._sum(right))[:-1].any():
                    raise ValueError("It divides by an input, so it is not linear.")
                return np.asarray(self._sum(left) / below[-1])
        raise SyntaxError


def _product(a: Floats, b: Floats) -> Floats:
    if a[:-1].any() and b[:-1].any():
        raise ValueError("It multiplies inputs together, so it is not linear.")
    return np.asarray(a * b[-1] if a[:-1].any() else b * a[-1])


def _usable(row: Floats) -> Floats:
    if not (np.abs(row) < 1e150).all():
        raise ValueError("It divides by 0, or a number is too large.")
    if not row[:-1].any():
        raise ValueError("It depends on no input.")
    return row


@contextmanager
def _naming(text: str) -> Iterator[None]:
    shown = repr(text) if len(repr(text)) < 200 else f"{repr(text)[:60]}...'"
    try:
        with np.errstate(all="ignore"):
            yield
    except SyntaxError, RecursionError, MemoryError:
        raise ValueError(f"{shown} cannot be read. {_FORM}") from None
    except ValueError as error:
        raise ValueError(f"In {shown}: {error}") from None
