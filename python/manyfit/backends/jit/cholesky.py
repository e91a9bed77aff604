"""Cholesky factorisation of one system. A matrix that is not positive definite gives NaN."""

import math

from manyfit.arrays import Floats, Ints
from manyfit.backends.jit.pack import (
    LANES,
    YES,
    add_product,
    kernel,
    load,
    mul,
    splat,
    store,
)
from manyfit.backends.jit.passes import dot
from manyfit.backends.jit.tiles import fill, mix


@kernel
def factor(a: Floats, size: int, invert: bool, cancel: Ints) -> float:
    """Turns [A | b] into [U | y], where A = U'U and U'y = b. Returns log det A.

    With `invert`, the columns after those become inverse(U'), whose Gram matrix is inverse(A).
    """
    log_determinant = 0.0
    if invert:
        for i in range(size):
            fill(a[i, size + 1 :], 0.0)
            a[i, size + 1 + i] = 1
    for first in range(0, size, 4):
        if cancel[0]:
            break
        last = min(first + 4, size)
        start, stop = first // LANES * LANES, size + 1 + (last if invert else 0)
        mix(a[:first, first:last], a, a[first:last], start, stop, YES)
        for j in range(first, last):
            if invert:
                log_determinant += math.log(a[j, j])
            scale = splat(1 / math.sqrt(a[j, j]))
            for at in range(start, stop, LANES):
                store(a[j], at, mul(scale, load(a[j], at)))
            for later in range(j + 1, last):
                ratio = splat(-a[j, later])
                for at in range(start, stop, LANES):
                    store(a[later], at, add_product(load(a[later], at), ratio, load(a[j], at)))
    return log_determinant


@kernel
def solve(a: Floats, size: int, x: Floats) -> None:
    """Back substitution, after `factor`."""
    fill(x, 0.0)
    for i in range(size - 1, -1, -1):
        row, whole = a[i], (i // LANES + 1) * LANES
        rest = row[size] - dot(row[whole:], x[whole:], size - whole)
        for k in range(min(whole, size) - 1, i, -1):
            rest -= row[k] * x[k]
        x[i] = rest / row[i]


@kernel
def damp(matrix: Floats, size: int, a: Floats) -> None:
    """Copies the upper triangle, and clears what earlier systems left beside it."""
    for i in range(size):
        for at in range(i // LANES * LANES, size, LANES):
            store(a[i], at, load(matrix[i], at))
        store(a[i], size, splat(0.0))
