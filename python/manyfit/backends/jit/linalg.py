"""Products and Cholesky's factorisation, as loops that the compiler vectorises.

BLAS would start threads of its own, and its bits would depend on them. Inner loops go by indices,
since each view of an array costs an atomic count of references.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.extending import register_jitable

from manyfit.arrays import Floats, Ints


def _compiled[F: Callable[..., Any]](inline: bool, *licence: str) -> Callable[[F], F]:
    options = {"forceinline": inline, "error_model": "numpy", "fastmath": {"contract", *licence}}
    return cast(Callable[[F], F], register_jitable(**options))


kernel = _compiled(False)
inner = _compiled(True)  # Inlining everything would treble the time to compile.
summing = _compiled(True, "reassoc")  # To vectorise a sum changes its order.


@kernel
def zeros(count: int, length: int) -> Floats:
    """Lines that start on a cache line, if their length is a multiple of 8."""
    flat = np.zeros(count * length + 8)
    first = np.int64(flat.ctypes.data) // 8 * 7 % 8
    return flat[first : first + count * length].reshape(count, length)


@inner
def copy(values: Floats, to: Floats) -> None:
    """`to[:] = values` takes seconds to compile."""
    for i in range(len(values)):
        to[i] = values[i]


@summing
def dot(u: Floats, v: Floats) -> float:
    total = 0.0
    for n in range(len(u)):
        total += u[n] * v[n]
    return total


@inner
def add_lines(lines: Floats, to: int, first: int, factors: Floats, start: int) -> None:
    """lines[to, start:] += factors @ lines[first:, start:], four lines at a time."""
    places = range(np.uint64(start), np.uint64(lines.shape[1]))  # Unsigned, they need no check.
    fours = len(factors) // 4 * 4
    for k in range(0, fours, 4):
        i, a, b, c, d = first + k, factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for n in places:
            lines[to, n] += (
                a * lines[i, n] + b * lines[i + 1, n] + c * lines[i + 2, n] + d * lines[i + 3, n]
            )
    for k in range(fours, len(factors)):
        a = factors[k]
        for n in places:
            lines[to, n] += a * lines[first + k, n]


@summing
def add_dots(left: Floats, right: Floats, out: Floats, upper: bool) -> None:
    """out += left @ right.T, by tiles of 4 by 4; with `upper`, at least from the diagonal on."""
    for i in range(0, len(left), 4):
        a, b, c, d = _four(i, len(left))
        for j in range(i if upper else 0, len(right), 4):
            p, q, r, s = _four(j, len(right))
            top = second = third = bottom = (0.0, 0.0, 0.0, 0.0)
            for n in range(left.shape[1]):
                column = right[p, n], right[q, n], right[r, n], right[s, n]
                top = _add_products(top, left[a, n], column)
                second = _add_products(second, left[b, n], column)
                third = _add_products(third, left[c, n], column)
                bottom = _add_products(bottom, left[d, n], column)
            _add_four(out, i, j, top)
            _add_four(out, i + 1, j, second)
            _add_four(out, i + 2, j, third)
            _add_four(out, i + 3, j, bottom)


@inner
def _four(first: int, count: int) -> tuple[int, int, int, int]:
    """A ragged tile repeats its last line."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


Four = tuple[float, float, float, float]


@summing
def _add_products(sums: Four, a: float, b: Four) -> Four:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@inner
def _add_four(out: Floats, i: int, j: int, sums: Four) -> None:
    for k in range(4):
        if i < len(out) and j + k < out.shape[1]:
            out[i, j + k] += sums[k]


@kernel
def factor(matrix: Floats, ridge: Floats, right: Floats, cancel: Ints) -> Floats:
    """[U | Z], where U'U = matrix + diag(ridge) and U'Z = right. It reads the upper triangle.

    A matrix that is not positive definite gives NaN.
    """
    size, columns = right.shape
    a, above = zeros(size, (size + columns + 7) // 8 * 8), np.zeros(size)
    for j in range(size):
        if cancel[0]:
            break
        for n in range(np.uint64(j), np.uint64(size)):
            a[j, n] = matrix[j, n]
        for c in range(columns):
            a[j, size + c] = right[j, c]
        a[j, j] += ridge[j]
        for k in range(j):
            above[k] = -a[k, j]
        add_lines(a, j, 0, above[:j], j // 8 * 8)  # Whole vectors are faster.
        scale = 1 / math.sqrt(a[j, j])
        for n in range(np.uint64(j // 8 * 8), np.uint64(a.shape[1])):
            a[j, n] *= scale
    return a


@summing
def solve(matrix: Floats, ridge: Floats, right: Floats, cancel: Ints) -> Floats:
    size = len(right)
    a, x = factor(matrix, ridge, right.reshape(size, 1), cancel), np.zeros(size)
    for i in range(size - 1, -1, -1):
        known = 0.0
        for k in range(np.uint64(i + 1), np.uint64(size)):
            known += a[i, k] * x[k]
        x[i] = (a[i, size] - known) / a[i, i]
    return x


@kernel
def quadratics(matrix: Floats, ridge: Floats, right: Floats, cancel: Ints) -> tuple[Floats, float]:
    """The diagonal of right' inverse(A) right, and log det A, for A = matrix + diag(ridge)."""
    size, columns = right.shape
    a, found, log_determinant = factor(matrix, ridge, right, cancel), np.zeros(columns), 0.0
    for i in range(size):
        log_determinant += 2 * math.log(a[i, i])
        for c in range(columns):
            found[c] += a[i, size + c] ** 2
    return found, log_determinant
