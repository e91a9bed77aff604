// The two register-tiled products that carry nearly all the arithmetic.
#pragma once

#include <algorithm>
#include <utility>

#include "simd/pack.hpp"

namespace manyfit::MANYFIT_PRECISION {

// A tile of kTileRows x kTileCols sums, with its operands, just fills the vector registers:
// 32 with AVX-512, otherwise at least 16.
constexpr int kTileRows = 3;
constexpr int kTileCols = sizeof(Pack) == 64 ? 8 : 4;

// Calls body(min(n, Max)) with the size as a compile-time constant, so edges need no padding.
template <int Max, class Body>
MANYFIT_INLINE void with_size(Index n, Body&& body) {
  if constexpr (Max > 1) {
    if (n < Max) return with_size<Max - 1>(n, body);
  }
  body(std::integral_constant<int, Max>{});
}

template <class Body, int... I>
MANYFIT_INLINE void repeat(Body&& body, std::integer_sequence<int, I...>) {
  (body(I), ...);
}

// Calls body(0) to body(N - 1). Unlike an unrolled loop, this makes the indices constants early
// enough for the compiler to keep whole arrays in registers.
template <int N, class Body>
MANYFIT_INLINE void repeat(Body&& body) {
  repeat(body, std::make_integer_sequence<int, N>{});
}

template <int R, int C>
struct Tile {
  Pack at[R][C];

  // Calls visit(entry, r, c).
  template <class Visit>
  MANYFIT_INLINE void each(Visit&& visit) {
    repeat<R * C>([&](int i) { visit(at[i / C][i % C], i / C, i % C); });
  }

  MANYFIT_INLINE void clear() {
    each([](Pack& entry, int, int) { entry = splat(0.0); });
  }

  // at[r][c] += Sign * left(r) * right(c)
  template <int Sign = 1, class Left, class Right>
  MANYFIT_INLINE void add_outer(Left&& left, Right&& right) {
    const auto add = [](Pack& entry, Pack a, Pack b) {
      entry = Sign > 0 ? add_product(entry, a, b) : sub_product(entry, a, b);
    };
    // The shorter side waits in registers while the longer streams past.
    constexpr int kShort = std::min(R, C), kLong = std::max(R, C);
    Pack held[kShort];
    repeat<kShort>([&](int i) { held[i] = in_register(R <= C ? left(i) : right(i)); });
    repeat<kLong>([&](int j) {
      const Pack passing = in_register(R <= C ? right(j) : left(j));
      repeat<kShort>([&](int i) { add(R <= C ? at[i][j] : at[j][i], held[i], passing); });
    });
  }
};

// The sums over rows of left(r, n) * right(c, n), still spread over the lanes.
// Do not bind the result to a const variable: GCC would then keep the whole tile in memory.
template <int R, int C, class Left, class Right>
MANYFIT_INLINE Tile<R, C> dot_tile(Left&& left, Right&& right, int packs) {
  Tile<R, C> tile;
  tile.clear();
  int n = 0;
  do {
    tile.add_outer([&](int r) { return left(r, n); }, [&](int c) { return right(c, n); });
  } while (++n < packs);
  return tile;
}

// out[i] += the total of sum(i), for i < N.
// With T = Real, zeros are added to up to kLanes - 1 more places: leave room at the end.
template <int N, class T, class Sum>
MANYFIT_INLINE void add_totals(Sum&& sum, T* out) {
  repeat<ceil_div(N, kSpan<T>)>([&](int group) {
    const int first = group * kSpan<T>;
    Native square[kLanes];
    repeat<kSpan<T>>([&](int i) { square[i] = (first + i < N ? sum(first + i) : splat(0.0)).v; });
    store(out + first, load(out + first) + Pack{kSpan<T> > 1 ? totals(square) : square[0]});
  });
}

// out[r * stride + c] += the sum over rows of left[r] * right[c]. See add_totals for room.
template <class T>
MANYFIT_KERNEL void add_dots(const Pack* const* left, int lefts, const Pack* const* right,
                             int rights, int packs, T* out, Index stride) {
  for (int c0 = 0; c0 < rights; c0 += kTileCols) {
    with_size<kTileCols>(rights - c0, [&](auto cols) {
      for (int r0 = 0; r0 < lefts; r0 += kTileRows) {
        with_size<kTileRows>(lefts - r0, [&](auto rows) {
          constexpr int R = decltype(rows)::value, C = decltype(cols)::value;
          auto tile = dot_tile<R, C>([&](int r, int n) { return left[r0 + r][n]; },
                                     [&](int c, int n) { return right[c0 + c][n]; }, packs);
          repeat<R>([&](int r) {
            add_totals<C>([&](int c) { return tile.at[r][c]; }, out + (r0 + r) * stride + c0);
          });
        });
      }
    });
  }
}

}  // namespace manyfit::MANYFIT_PRECISION
