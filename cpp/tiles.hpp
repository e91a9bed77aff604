// The two register-tiled products that carry nearly all the arithmetic.
#pragma once

#include <algorithm>

#include "pack.hpp"

namespace manyfit {

// A tile of kTileRows x kTileCols sums, with its operands, just fills the vector registers:
// 32 with AVX-512, otherwise at least 16.
constexpr int kTileRows = 3;
constexpr int kTileCols = kLanes == 8 ? 8 : 4;

// Calls body(min(n, Max)) with the size as a compile-time constant, so edges need no padding.
template <int Max, class Body>
MANYFIT_INLINE void with_size(Index n, Body&& body) {
  if constexpr (Max > 1) {
    if (n < Max) return with_size<Max - 1>(n, body);
  }
  body(std::integral_constant<int, Max>{});
}

template <int R, int C>
struct Tile {
  Pack at[R][C];

  // Calls visit(entry, r, c).
  template <class Visit>
  MANYFIT_INLINE void each(Visit&& visit) {
    MANYFIT_UNROLL
    for (int r = 0; r < R; ++r) {
      MANYFIT_UNROLL
      for (int c = 0; c < C; ++c) visit(at[r][c], r, c);
    }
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
    MANYFIT_UNROLL
    for (int i = 0; i < kShort; ++i) held[i] = in_register(R <= C ? left(i) : right(i));
    MANYFIT_UNROLL
    for (int j = 0; j < kLong; ++j) {
      const Pack passing = in_register(R <= C ? right(j) : left(j));
      MANYFIT_UNROLL
      for (int i = 0; i < kShort; ++i) add(R <= C ? at[i][j] : at[j][i], held[i], passing);
    }
  }
};

// out[r * stride + c] += the sum over rows of left[r][n] * right(c, n).
// With T = double, zeros are added up to kLanes - 1 places past each row: leave room at the end.
template <int R, int C, class T, class Right>
MANYFIT_INLINE void dot_tile(const Pack* const* left, Right&& right, int packs, T* out,
                             Index stride) {
  const Pack* lines[R];
  std::copy_n(left, R, lines);
  Tile<R, C> tile;
  tile.clear();
  int n = 0;
  do {
    tile.add_outer([&](int r) { return lines[r][n]; }, [&](int c) { return right(c, n); });
  } while (++n < packs);
  if constexpr (std::is_same_v<T, Pack>) {
    tile.each([&](Pack sum, int r, int c) { out[r * stride + c] = out[r * stride + c] + sum; });
  } else {
    MANYFIT_UNROLL
    for (int r = 0; r < R; ++r) {
      MANYFIT_UNROLL
      for (int c = 0; c < C; c += kLanes) {
        Pack square[kLanes];
        MANYFIT_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = c + i < C ? tile.at[r][c + i] : splat(0.0);
        store(out + r * stride + c, load(out + r * stride + c) + totals(square));
      }
    }
  }
}

// dot_tile over any number of left lines.
template <int C, class T, class Right>
MANYFIT_INLINE void dot_strip(const Pack* const* left, int lefts, Right&& right, int packs, T* out,
                              Index stride) {
  for (int r = 0; r < lefts; r += kTileRows) {
    with_size<kTileRows>(lefts - r, [&](auto rows) {
      dot_tile<decltype(rows)::value, C>(left + r, right, packs, out + r * stride, stride);
    });
  }
}

// And of right lines.
template <class T>
void add_dots(const Pack* const* left, int lefts, const Pack* const* right, int rights, int packs,
              T* out, Index stride) {
  for (int first = 0; first < rights; first += kTileCols) {
    with_size<kTileCols>(rights - first, [&](auto cols) {
      const auto line = [&](int c, int n) { return right[first + c][n]; };
      dot_strip<decltype(cols)::value>(left, lefts, line, packs, out + first, stride);
    });
  }
}

}  // namespace manyfit
