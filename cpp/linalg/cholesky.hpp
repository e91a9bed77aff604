// Cholesky factorisation of one system (T = double) or of one system per lane (T = Pack).
#pragma once

#include <vector>

#include "linalg/control.hpp"
#include "linalg/tiles.hpp"

namespace manyfit {

// A symmetric system of `size` equations is stored as its lower triangle, in strips of kStrip rows,
// each strip column by column. Row `size` is the right-hand side, so that factoring also does the
// forward substitution. Rows after it are zero.
constexpr int kStrip = kTileCols;

constexpr Index packed_at(Index row, Index col) {
  const Index within = row & (kStrip - 1), first = row - within;
  return (first * (first + kStrip) >> 1) + col * kStrip + within;
}
constexpr Index packed_size(Index size) { return packed_at(round_up(size + 1, kStrip), 0); }

// Columns that hold a value per equation lie this far apart: an odd number of strips, which
// staggers them over cache sets.
constexpr Index column_stride(Index size) { return (ceil_div(size + 1, kStrip) | 1) * kStrip; }

// A system may come with its distinct values only. Packed place i is then values[sources[i]].
using Sources = std::vector<std::int32_t>;

// A matrix that is not positive definite gives NaN, which the caller treats as a failed step.
template <class T>
class Cholesky {
 public:
  // Columns are factored kCols at a time, left-looking, in tiles of kRows Packs.
  static constexpr int kCols = std::is_same_v<T, Pack> ? 4 : kStrip;
  static constexpr int kRows = kTileRows * kTileCols / kCols;

  // Systems come packed or, with `sources`, as `values` numbers, a whole number of Packs.
  Cholesky(Index size, const Control& control, const Sources* sources, Index values)
      : size_(size),
        values_(values),
        sources_(sources ? sources->data() : nullptr),
        control_(control),
        factor_(packed_size(size)),
        interleaved_(sources && kNetworks<T> > 1 ? values : 0),
        inverse_pivot_(round_up(size + 1, kStrip)),
        solution_(round_up(size + 1, kStrip)),
        by_network_(kNetworks<T> * column_stride(size)) {}

  // `systems` has a packed system for each network of a T.
  MANYFIT_KERNEL void factor(const double* const* systems) {
    const T* values = interleave(systems);
    for (Index j = 0; j < size_; j += kCols) {
      control_.poll();
      factor_rows<kCols / kSpan<T>, true>(values, j, j);
      factor_diagonal(j);
      for (Index i = j + kCols; i <= size_; i += kRows * kSpan<T>) {
        with_size<kRows>(ceil_div(size_ + 1 - i, kSpan<T>), [&](auto rows) {
          factor_rows<decltype(rows)::value, false>(values, i, j);
        });
      }
    }
  }

  // Back substitution.
  MANYFIT_KERNEL void solve() {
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
    if constexpr (std::is_same_v<T, Pack>) {
      for (Index i = 0; i < size_; i += kLanes) {
        transpose(x + i);
        for (int k = 0; k < kLanes; ++k)
          store(&by_network_[k * column_stride(size_) + i], x[i + k]);
      }
    }
  }

  const double* solution(int network) const {
    return kNetworks<T> > 1 ? &by_network_[network * column_stride(size_)] : doubles(&solution_[0]);
  }

  // Writes W = inverse(L)', so that the matrix's inverse is W W'. Column k starts at
  // w + k * column_stride(size). W is upper triangular: pass zeros, and they stay.
  MANYFIT_KERNEL void invert(double* w) const {
    const Index stride = column_stride(size_);
    for (Index i = 0; i < size_; i += kRows * kLanes) {
      control_.poll();
      with_size<kRows>(ceil_div(size_ - i, kLanes), [&](auto rows) {
        const Index first = i / kCols * kCols;
        for (Index j = first; j < size_; j += kCols) {
          double* out = w + j * stride + i;
          Tile<decltype(rows)::value, kCols> tile;
          tile.each(
              [&](Pack& entry, int r, int c) { entry = one_in_lane(j + c - i - r * kLanes); });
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

  // Returns the values of the systems as one array of T.
  const T* interleave(const double* const* systems) {
    if constexpr (std::is_same_v<T, Pack>) {
      Pack* to = sources_ ? interleaved_.data() : factor_.data();
      const double* from[kLanes];
      std::copy_n(systems, kLanes, from);
      for (Index i = 0, end = values_; i < end; i += kLanes) {
        Pack square[kLanes];
        MANYFIT_UNROLL
        for (int k = 0; k < kLanes; ++k) square[k] = load(from[k] + i);
        transpose(square);
        MANYFIT_UNROLL
        for (int k = 0; k < kLanes; ++k) to[i + k] = square[k];
      }
      return to;
    } else {
      return systems[0];
    }
  }

  // Takes the columns before j out of the tile at (i, j) and, below the diagonal, finishes it.
  template <int R, bool OnDiagonal>
  MANYFIT_INLINE void factor_rows(const T* values, Index i, Index j) {
    T* rows[R];
    MANYFIT_UNROLL
    for (int r = 0; r < R; ++r) rows[r] = at(i + r * kSpan<T>, 0);
    const T* pivots = at(j, 0);
    Tile<R, kCols> tile;
    const auto place = [&](int r, int c) { return rows[r] - factor_.data() + (j + c) * kStrip; };
    if (kNetworks<T> > 1 && sources_) {
      tile.each([&](Pack& entry, int r, int c) { entry = load(values + sources_[place(r, c)]); });
    } else {
      tile.each([&](Pack& entry, int r, int c) { entry = load(values + place(r, c)); });
    }
    for (Index k = 0; k < j * kStrip; k += kStrip) {
      tile.template add_outer<-1>([&](int r) { return load(rows[r] + k); },
                                  [&](int c) { return splat(pivots[k + c]); });
    }
    if constexpr (!OnDiagonal) divide(tile, j);
    // What is not stored is not computed either: the compiler drops the part above the diagonal.
    tile.each([&](Pack entry, int r, int c) {
      if (!OnDiagonal || (r + 1) * kSpan<T> > c) store(rows[r] + (j + c) * kStrip, entry);
    });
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
  MANYFIT_INLINE void factor_diagonal(Index j) {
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

  Index size_, values_;
  const std::int32_t* sources_;
  const Control& control_;
  Buffer<T> factor_, interleaved_, inverse_pivot_, solution_;
  Buffer<double> by_network_;
};

// Room for measuring how well the data determine the weights.
struct Inverse {
  Cholesky<double> cholesky;
  Vector w;

  Inverse(Index size, const Control& control)
      : cholesky(size, control, nullptr, packed_size(size)),
        w(Vector::Zero(column_stride(size) * round_up(size, kStrip))) {}

  // Returns the log-determinant.
  double of(const double* system) {
    cholesky.factor(&system);
    cholesky.invert(w.data());
    return cholesky.log_determinant();
  }
};

}  // namespace manyfit
