// Cholesky factorisation of one system (T = Real) or of one system per lane (T = Pack).
#pragma once

#include <vector>

#include "control.hpp"
#include "linalg/tiles.hpp"

namespace manyfit::MANYFIT_PRECISION {

// A symmetric system of `size` equations is stored as its lower triangle, in strips of kStrip rows,
// each strip column by column. Row `size` is the right-hand side, so that factoring also does the
// forward substitution. Rows after it are zero.
constexpr int kStrip = std::max(kTileCols, kLanes);

constexpr Index packed_at(Index row, Index col, Index strip = kStrip) {
  const Index within = row & (strip - 1), first = row - within;
  return (first * (first + strip) >> 1) + col * strip + within;
}
constexpr Index packed_size(Index size, Index strip = kStrip) {
  return packed_at(round_up(size + 1, strip), 0, strip);
}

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
  static constexpr int kCols = std::is_same_v<T, Pack> ? 4 : kTileCols;
  static constexpr int kRows = kTileRows * kTileCols / kCols;
  // The factor's strips. Those rows are factored with a diagonal block, which a Pack may overhang.
  // Taller strips of Packs would crowd into a few cache sets.
  static constexpr int kBand = std::max(kCols, kSpan<T>);

  // Systems come packed or, with `sources`, as `values` numbers, a whole number of Packs.
  Cholesky(Index size, const Control& control, const Sources* sources, Index values)
      : size_(size),
        values_(values),
        sources_(sources ? sources->data() : nullptr),
        control_(control),
        factor_(packed_size(size, kBand)),
        interleaved_(sources && kNetworks<T> > 1 ? values : 0),
        inverse_pivot_(round_up(size + 1, kStrip)),
        solution_(round_up(size + 1, kStrip)),
        by_network_(kNetworks<T> * column_stride(size)) {}

  // `systems` has a packed system for each network of a T.
  MANYFIT_KERNEL void factor(const Real* const* systems) {
    const T* values = interleave(systems);
    for (Index j = 0; j < size_; j += kCols) {
      control_.poll();
      const Index top = j / kBand * kBand;
      factor_rows<kBand / kSpan<T>, true>(values, top, j);
      factor_diagonal(top, j);
      for (Index i = top + kBand; i <= size_; i += kRows * kSpan<T>) {
        with_size<kRows>(ceil_div(size_ + 1 - i, kSpan<T>), [&](auto rows) {
          factor_rows<decltype(rows)::value, false>(values, i, j);
        });
      }
    }
  }

  // Back substitution.
  MANYFIT_KERNEL void solve() {
    T* x = solution_.data();
    std::fill(x, x + round_up(size_ + 1, kStrip), constant<T>(0));
    for (Index j = round_up(size_, kCols) - kCols; j >= 0; j -= kCols) {
      Tile<1, kCols> known;
      known.clear();
      for (Index i = (j + kCols) / kBand * kBand; i < size_; i += kSpan<T>) {
        const T* row = at(i, j);
        known.add_outer([&](int) { return load(x + i); },
                        [&](int c) { return load(row + c * kBand); });
      }
      T rest[kCols];
      const T *y = at(size_, j), *block = at(j, j);
      known.each([&](Pack sum, int, int c) { rest[c] = y[c * kBand] - total<T>(sum); });
      MANYFIT_UNROLL
      for (int c = kCols - 1; c >= 0; --c) {
        if (j + c >= size_) continue;
        const T value = x[j + c] = rest[c] * inverse_pivot_[j + c];
        MANYFIT_UNROLL
        for (int k = 0; k < c; ++k) rest[k] = sub_product(rest[k], block[k * kBand + c], value);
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

  const Real* solution(int network) const {
    return kNetworks<T> > 1 ? &by_network_[network * column_stride(size_)] : reals(&solution_[0]);
  }

  // Writes W = inverse(L)', so that the matrix's inverse is W W'. Column k starts at
  // w + k * column_stride(size). W is upper triangular: pass zeros, and they stay.
  MANYFIT_KERNEL void invert(Real* w) const {
    const Index stride = column_stride(size_);
    for (Index i = 0; i < size_; i += kRows * kLanes) {
      control_.poll();
      with_size<kRows>(ceil_div(size_ - i, kLanes), [&](auto rows) {
        const Index first = i / kCols * kCols;
        for (Index j = first; j < size_; j += kCols) {
          Real* out = w + j * stride + i;
          Tile<decltype(rows)::value, kCols> tile;
          tile.each(
              [&](Pack& entry, int r, int c) { entry = one_in_lane(j + c - i - r * kLanes); });
          const Real* pivots = at(j, 0);
          for (Index k = first; k < j; ++k) {
            tile.template add_outer<-1>(
                [&](int r) { return load(w + k * stride + i + r * kLanes); },
                [&](int c) { return splat(pivots[k * kBand + c]); });
          }
          divide(tile, j);
          tile.each([&](Pack entry, int r, int c) { store(out + c * stride + r * kLanes, entry); });
        }
      });
    }
  }

  double log_determinant() const {
    double sum = 0;  // in order, so that a system's padding changes no bit
    for (Index i = 0; i < size_; ++i) sum += std::log(inverse_pivot_[i]);
    return -2 * sum;
  }

 private:
  T* at(Index row, Index col) const { return &factor_[packed_at(row, col, kBand)]; }

  // Returns the values of the systems as one array of T.
  const T* interleave(const Real* const* systems) {
    if constexpr (std::is_same_v<T, Pack>) {
      const Real* from[kLanes];
      std::copy_n(systems, kLanes, from);
      const auto spread_from = [&](Index place, auto&& put) {
        Pack square[kLanes];
        repeat<kLanes>([&](int k) { square[k] = load(from[k] + place); });
        transpose(square);
        repeat<kLanes>([&](int k) { put(k, square[k]); });
      };
      if (Pack* to = interleaved_.data(); sources_) {
        for (Index i = 0, end = values_; i < end; i += kLanes) {
          spread_from(i, [&](int k, Pack value) { to[i + k] = value; });
        }
        return to;
      }
      const Index end = round_up(size_ + 1, kBand);
      for (Index i = 0; i < end; i += kLanes) {
        Pack* rows[kLanes];
        Index width[kLanes];
        for (int k = 0; k < kLanes; ++k) {
          rows[k] = at(std::min(i + k, end - 1), 0);
          width[k] = i + k < end ? round_up(i + k + 1, kBand) : 0;
        }
        for (Index j = 0, last = std::min(end, round_up(i + kLanes, kBand)); j < last; ++j) {
          spread_from(packed_at(i, j), [&](int k, Pack value) {
            if (j < width[k / kBand * kBand])
              rows[k / kBand * kBand][j * kBand + k % kBand] = value;
          });
        }
      }
      return factor_.data();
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
    if (kNetworks<T> > 1 && sources_) {
      const std::int32_t* sources[R];
      repeat<R>([&](int r) { sources[r] = sources_ + packed_at(i + r, j); });
      tile.each([&](Pack& entry, int r, int c) { entry = load(values + sources[r][c * kStrip]); });
    } else {
      tile.each([&](Pack& entry, int r, int c) {
        entry = load(values + (rows[r] - factor_.data()) + (j + c) * kBand);
      });
    }
    for (Index k = 0; k < j * kBand; k += kBand) {
      tile.template add_outer<-1>([&](int r) { return load(rows[r] + k); },
                                  [&](int c) { return splat(pivots[k + c]); });
    }
    if constexpr (!OnDiagonal) divide(tile, j);
    // What is not stored is not computed either: the compiler drops the part above the diagonal.
    tile.each([&](Pack entry, int r, int c) {
      if (!OnDiagonal || (r + 1) * kSpan<T> > c) store(rows[r] + (j + c) * kBand, entry);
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
        const Pack l = splat(block[c * kBand + later]);
        MANYFIT_UNROLL
        for (int r = 0; r < R; ++r) {
          tile.at[r][later] = sub_product(tile.at[r][later], tile.at[r][c], l);
        }
      }
    }
  }

  // Eliminates by the pivot itself, which keeps the square roots off the serial chain.
  MANYFIT_INLINE void factor_diagonal(Index top, Index j) {
    T* band = at(top, j);
    Tile<kBand / kSpan<T>, kCols> tile;
    tile.each([&](Pack& entry, int r, int c) { entry = load(band + c * kBand + r * kSpan<T>); });
    repeat<kCols>([&](int c) {
      // Calls visit(r) for the Packs that reach a column's diagonal, or lie below it.
      const auto from = [](int column, auto&& visit) {
        repeat<kBand / kSpan<T>>([&](int r) {
          if ((r + 1) * kSpan<T> > column) visit(r);
        });
      };
      const auto entry = [&](int row) {
        return spread<T>(tile.at[row / kSpan<T>][c], (j - top + row) % kSpan<T>);
      };
      const Pack reciprocal = splat(1.0) / entry(c);
      repeat<kCols>([&](int later) {
        if (later <= c) return;
        const Pack ratio = entry(later) * reciprocal;
        from(later, [&](int r) {
          tile.at[r][later] = sub_product(tile.at[r][later], tile.at[r][c], ratio);
        });
      });
      const Pack scale = splat(inverse_pivot_[j + c] = root(first_row<T>(reciprocal)));
      from(c, [&](int r) {
        // Back substitution reads a tall Pack whole, so nothing may be left above the diagonal.
        const Pack done = tile.at[r][c] * scale;
        store(band + c * kBand + r * kSpan<T>, kBand > kCols ? from_lane(j - top + c, done) : done);
      });
    });
  }

  Index size_, values_;
  const std::int32_t* sources_;
  const Control& control_;
  Buffer<T> factor_, interleaved_, inverse_pivot_, solution_;
  Buffer<Real> by_network_;
};

// Room for measuring how well the data determine the weights.
struct Inverse {
  Cholesky<Real> cholesky;
  Vector w;

  Inverse(Index size, const Control& control)
      : cholesky(size, control, nullptr, packed_size(size)),
        w(Vector::Zero(column_stride(size) * round_up(size, kStrip))) {}

  // Returns the log-determinant.
  double of(const Real* system) {
    cholesky.factor(&system);
    cholesky.invert(w.data());
    return cholesky.log_determinant();
  }
};

}  // namespace manyfit::MANYFIT_PRECISION
