"""The two register-tiled products. A ragged tile repeats its last row in place of padding."""

from manyfit.arrays import Floats
from manyfit.backends.jit.pack import LANES, Pack, add_product, kernel, load, splat, store, total

STEP = 2 * LANES  # `mix` works in whole steps, so lines have that much room to spare

Quad = tuple[Pack, Pack, Pack, Pack]


@kernel
def _add_products(sums: Quad, a: Pack, b: Quad) -> Quad:
    return (
        add_product(sums[0], a, b[0]),
        add_product(sums[1], a, b[1]),
        add_product(sums[2], a, b[2]),
        add_product(sums[3], a, b[3]),
    )


@kernel
def _loads(lines: Floats, four: tuple[int, int, int, int], at: int) -> Quad:
    a, b, c, d = four
    return load(lines[a], at), load(lines[b], at), load(lines[c], at), load(lines[d], at)


@kernel
def _four(first: int, count: int) -> tuple[int, int, int, int]:
    first, last = max(first, 0), max(count - 1, 0)  # which spares the tests for negative indices
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@kernel
def mix(w: Floats, lines: Floats, out: Floats, start: int, stop: int, subtract: bool) -> None:
    """out[j] = the sum over i of w[i, j] * lines[i], at places start to stop; or out[j] -= that."""
    zero, sign = splat(0.0), splat(-1.0 if subtract else 1.0)
    for first in range(0, w.shape[1], 4):
        j = _four(first, w.shape[1])
        for at in range(start, stop, STEP):
            low = high = old_low = old_high = (zero, zero, zero, zero)
            for i in range(w.shape[0]):
                v = splat(w[i, j[0]]), splat(w[i, j[1]]), splat(w[i, j[2]]), splat(w[i, j[3]])
                low = _add_products(low, load(lines[i], at), v)
                high = _add_products(high, load(lines[i], at + LANES), v)
            if subtract:
                old_low, old_high = _loads(out, j, at), _loads(out, j, at + LANES)
            low, high = _add_products(old_low, sign, low), _add_products(old_high, sign, high)
            for r in range(4):
                store(out[j[r]], at, low[r])
                store(out[j[r]], at + LANES, high[r])


@kernel
def add_dots(left: Floats, right: Floats, rows: int, out: Floats, upper: bool) -> None:
    """out[r, c] += left[r] . right[c] over whole Packs; with `upper`, at least where c >= r."""
    zero = splat(0.0)
    for first_r in range(0, len(left), 3):
        r = _four(first_r, len(left))
        for first_c in range(first_r if upper else 0, len(right), 4):
            c = _four(first_c, len(right))
            top = middle = bottom = (zero, zero, zero, zero)
            for at in range(0, rows, LANES):
                columns = _loads(right, c, at)
                top = _add_products(top, load(left[r[0]], at), columns)
                middle = _add_products(middle, load(left[r[1]], at), columns)
                bottom = _add_products(bottom, load(left[r[2]], at), columns)
            for k in range(4):
                if first_c + k < len(right):
                    out[r[0], c[k]] += total(top[k])
                    if r[1] > r[0]:
                        out[r[1], c[k]] += total(middle[k])
                    if r[2] > r[1]:
                        out[r[2], c[k]] += total(bottom[k])


@kernel
def fill(values: Floats, value: float) -> None:
    for i in range(len(values)):
        values[i] = value


@kernel
def copy(values: Floats, to: Floats) -> None:
    for i in range(len(values)):
        to[i] = values[i]


@kernel
def sum_of(values: Floats) -> float:
    result = 0.0
    for value in values:
        result += value
    return result
