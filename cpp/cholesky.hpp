// Cholesky factorisation of one system (T = double) or of one system per lane (T = Pack).
#pragma once

#include <cstring>

#include "batch.hpp"
#include "tiles.hpp"

namespace manyfit {

// A symmetric system of `size` equations is stored as its lower triangle, in strips of kStrip rows,
// each strip column by column. Row `size` is the right-hand side, so that factoring also does the
// forward substitution. Rows after it are zero.
constexpr int kStrip = kTileCols;

constexpr Index packed_at(Index row, Index col) {
  const Index strip = row / kStrip;
  return kStrip * (kStrip * strip * (strip + 1) / 2 + col) + row % kStrip;
}
constexpr Index packed_size(Index size) { return packed_at(round_up(size + 1, kStrip), 0); }

// Columns that hold a value per equation lie this far apart: an odd number of strips, which
// staggers them over cache sets.
constexpr Index column_stride(Index size) { return (ceil_div(size + 1, kStrip) | 1) * kStrip; }

// A matrix that is not positive definite gives NaN, which the caller treats as a failed step.
template <class T>
class Cholesky {
 public:
  // Columns are factored kCols at a time, left-looking, in tiles of kRows Packs.
  static constexpr int kCols = std::is_same_v<T, Pack> ? 4 : kStrip;
  static constexpr int kRows = kTileRows * kTileCols / kCols;

  Cholesky(Index size, const Control& control)
      : size_(size),
        control_(control),
        factor_(packed_size(size)),
        inverse_pivot_(round_up(size + 1, kStrip)),
        solution_(round_up(size + 1, kStrip)) {}

  // `systems` has a packed system for each network of a T.
  void factor(const double* const* systems) {
    interleave(systems);
    for (Index j = 0; j < size_; j += kCols) {
      control_.poll();
      factor_rows<kCols / kSpan<T>, true>(j, j);
      factor_diagonal(j);
      for (Index i = j + kCols; i <= size_; i += kRows * kSpan<T>) {
        with_size<kRows>(ceil_div(size_ + 1 - i, kSpan<T>),
                         [&](auto rows) { factor_rows<decltype(rows)::value, false>(i, j); });
      }
    }
  }

  // Back substitution. Entry i of network k's solution is at [i * kNetworks<T> + k].
  const double* solve() {
    T* x = solution_.data();
    std::fill(x + size_, x + round_up(size_ + 1, kStrip), constant<T>(0));
    for (Index j = round_up(size_, kCols) - kCols; j >= 0; j -= kCols) {
      Tile<1, kCols> known;
      known.clear();
      for (Index i = j + kCols; i < size_; i += kSpan<T>) {
        const T* row = at(i, j);
        known.add_outer([&](int) { return load(x + i); },
                        [&](int c) { return load(row + c * kStrip); });
      }
      T rest[kCols];
      const T *y = at(size_, j), *block = at(j, j);
      known.each([&](Pack sum, int, int c) { rest[c] = y[c * kStrip] - total<T>(sum); });
      MANYFIT_UNROLL
      for (int c = kCols - 1; c >= 0; --c) {
        if (j + c >= size_) continue;
        const T value = x[j + c] = rest[c] * inverse_pivot_[j + c];
        MANYFIT_UNROLL
        for (int k = 0; k < c; ++k) rest[k] = sub_product(rest[k], block[k * kStrip + c], value);
      }
    }
    return doubles(x);
  }

  // Writes W = inverse(L)', so that the matrix's inverse is W W'. Column k starts at
  // w + k * column_stride(size). W is upper triangular: pass zeros, and they stay.
  void invert(double* w) const {
    const Index stride = column_stride(size_);
    for (Index i = 0; i < size_; i += kRows * kLanes) {
      control_.poll();
      with_size<kRows>(ceil_div(size_ - i, kLanes), [&](auto rows) {
        const Index first = i / kCols * kCols;
        for (Index j = first; j < size_; j += kCols) {
          double* out = w + j * stride + i;
          Tile<decltype(rows)::value, kCols> tile;
          tile.each([&](Pack& entry, int r, int c) {
            const Pack row{ei::plset<Native>(static_cast<double>(i + r * kLanes))};
            entry = {
                ei::pand(ei::pcmp_eq(row.v, splat(static_cast<double>(j + c)).v), splat(1.0).v)};
          });
          const double* pivots = at(j, 0);
          for (Index k = first; k < j; ++k) {
            tile.template add_outer<-1>(
                [&](int r) { return load(w + k * stride + i + r * kLanes); },
                [&](int c) { return splat(pivots[k * kStrip + c]); });
          }
          divide(tile, j);
          tile.each([&](Pack entry, int r, int c) { store(out + c * stride + r * kLanes, entry); });
        }
      });
    }
  }

  double log_determinant() const {
    return -2 * Eigen::Map<const Eigen::ArrayXd>(inverse_pivot_.data(), size_).log().sum();
  }

 private:
  T* at(Index row, Index col) const { return &factor_[packed_at(row, col)]; }

  void interleave(const double* const* systems) {
    const Index count = packed_size(size_);
    if constexpr (std::is_same_v<T, Pack>) {
      for (Index i = 0; i < count; i += kLanes) {
        Pack square[kLanes];
        MANYFIT_UNROLL
        for (int k = 0; k < kLanes; ++k) square[k] = load(systems[k] + i);
        transpose(square);
        MANYFIT_UNROLL
        for (int k = 0; k < kLanes; ++k) factor_[i + k] = square[k];
      }
    } else {
      std::memcpy(factor_.data(), systems[0], count * sizeof(double));
    }
  }

  // Takes the columns before j out of the tile at (i, j) and, below the diagonal, finishes it.
  template <int R, bool OnDiagonal>
  void factor_rows(Index i, Index j) {
    T* rows[R];
    MANYFIT_UNROLL
    for (int r = 0; r < R; ++r) rows[r] = at(i + r * kSpan<T>, 0);
    const T* pivots = at(j, 0);
    Tile<R, kCols> tile;
    tile.each([&](Pack& entry, int r, int c) { entry = load(rows[r] + (j + c) * kStrip); });
    for (Index k = 0; k < j * kStrip; k += kStrip) {
      tile.template add_outer<-1>([&](int r) { return load(rows[r] + k); },
                                  [&](int c) { return splat(pivots[k + c]); });
    }
    if constexpr (!OnDiagonal) divide(tile, j);
    tile.each([&](Pack entry, int r, int c) { store(rows[r] + (j + c) * kStrip, entry); });
  }

  // tile <- tile * inverse(the diagonal block of L at j)'
  template <int R>
  MANYFIT_INLINE void divide(Tile<R, kCols>& tile, Index j) const {
    const T* block = at(j, j);
    MANYFIT_UNROLL
    for (int c = 0; c < kCols; ++c) {
      MANYFIT_UNROLL
      for (int r = 0; r < R; ++r) tile.at[r][c] = tile.at[r][c] * splat(inverse_pivot_[j + c]);
      MANYFIT_UNROLL
      for (int later = c + 1; later < kCols; ++later) {
        const Pack l = splat(block[c * kStrip + later]);
        MANYFIT_UNROLL
        for (int r = 0; r < R; ++r) {
          tile.at[r][later] = sub_product(tile.at[r][later], tile.at[r][c], l);
        }
      }
    }
  }

  // Eliminates by the pivot itself, which keeps the square roots off the serial chain.
  void factor_diagonal(Index j) {
    T* block = at(j, j);
    MANYFIT_UNROLL
    for (int c = 0; c < kCols; ++c) {
      T* column = block + c * kStrip;
      const T reciprocal = constant<T>(1) / column[c];
      MANYFIT_UNROLL
      for (int later = c + 1; later < kCols; ++later) {
        const T ratio = column[later] * reciprocal;
        MANYFIT_UNROLL
        for (int r = later; r < kCols; ++r) {
          block[later * kStrip + r] = sub_product(block[later * kStrip + r], column[r], ratio);
        }
      }
      const T scale = inverse_pivot_[j + c] = root(reciprocal);
      MANYFIT_UNROLL
      for (int r = c + 1; r < kCols; ++r) column[r] = column[r] * scale;
    }
  }

  Index size_;
  const Control& control_;
  Buffer<T> factor_, inverse_pivot_, solution_;
};

// Room for measuring how well the data determine the weights.
struct Inverse {
  Cholesky<double> cholesky;
  Vector w;

  Inverse(Index size, const Control& control)
      : cholesky(size, control), w(Vector::Zero(column_stride(size) * round_up(size, kStrip))) {}

  // Returns the log-determinant.
  double of(const double* system) {
    cholesky.factor(&system);
    cholesky.invert(w.data());
    return cholesky.log_determinant();
  }
};

}  // namespace manyfit
