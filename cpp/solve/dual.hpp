// The same step from an equation per residual, for networks with more weights than residuals.
//
// With C = mu / (decay + mu) and u = (1 - C) w, solve (J C J' + mu I) z = e + J u; then
// d = C J'z - u. J is never formed: J C J' is the sum over layers of (Delta Delta') .* (A C A'),
// where A holds the layer's inputs and a one, and Delta its deltas.
#pragma once

#include "linalg/cholesky.hpp"
#include "solve/evaluator.hpp"

namespace manyfit::MANYFIT_PRECISION {

// Each output's residuals start on a whole Pack; the gaps are equations that weigh nothing.
inline Index dual_equations(const Shape& shape, Index rows) {
  return (shape.outputs - 1) * round_up(rows, kLanes) + rows;
}

template <class T>
class DualSystem {
 public:
  // What the runs of one call share.
  struct Workspace {
    Matrix scaled;  // A C, or a layer's deltas times a vector
    Vector column, sums;
    Buffer<Pack> quadratic;
    std::vector<const Pack*> left, right;
    Index packed;
    Workspace(const Shape& shape, Index size, int)
        : scaled(column_stride(size), std::max(shape.fans, shape.widest)),
          column(column_stride(size)),
          sums(shape.weights + kLanes),
          quadratic(shape.fans),
          left(shape.widest + 1),
          right(shape.widest),
          packed(packed_size(size)) {}
    const Sources* sources() const { return nullptr; }
    Index values() const { return packed; }
  };

  // `size` may exceed a run's own number of equations. The rest are zero and change no bit.
  DualSystem(const Shape& shape, Index size, Workspace& work)
      : shape_(shape),
        work_(work),
        size_(size),
        stride_(column_stride(size)),
        inputs_(Matrix::Zero(stride_, shape.fans)),
        deltas_(Matrix::Zero(stride_, shape.units)),
        residuals_(Vector::Zero(stride_)),
        system_(Vector::Zero(packed_size(size))),
        diagonal_(size),
        share_(shape.weights) {}

  void linearise(Evaluator& evaluator, const Rows& rows, const Vector& w, const Doubles& precision,
                 Index) {
    if (rows.packs() * shape_.outputs != packs_) {
      packs_ = static_cast<int>(rows.packs() * shape_.outputs);
      inputs_.setZero(), deltas_.setZero(), residuals_.setZero();
    }
    for (Index b = 0; b < rows.blocks(); ++b) {
      const Factors factors = evaluator.factors(0, rows, b, w.data(), precision);
      for (int o = 0; o < shape_.outputs; ++o) {
        keep(factors, o, (o * rows.packs() + rows.first_pack(b)) * kLanes);
      }
    }
    undecayed_ready_ = false;
  }

  // J'e
  Eigen::VectorBlock<Vector> gradient() { return transposed_times(residuals_); }

  const Real* damped(const Vector& w, const Vector& decay, Real mu) {
    work_.column = residuals_;
    if (decay.maxCoeff() == 0) {
      // C is 1 whatever mu is, so a retry reuses the matrix.
      if (!undecayed_ready_) share_.setOnes(), form();
      undecayed_ready_ = true;
    } else {
      share_ = mu / (decay.array() + mu);
      form();
      work_.sums.head(w.size()) = w.array() * (1 - share_.array());
      add_times(work_.sums, work_.column);
    }
    return with_ridge(mu, work_.column);
  }

  // trial = w + d, given the solution of damped().
  void step(const Real* solution, const Vector& w, Vector& trial) {
    work_.column.setZero();
    std::copy_n(solution, size_, work_.column.data());
    trial = share_.array() * (w + transposed_times(work_.column)).array();
  }

  // As in PrimalSystem. With C = 1 / decay and G = inverse(J C J' + I), a fan's sum is
  // C a'(G .* Delta Delta')a, where a is its column of A.
  MANYFIT_KERNEL double effective_parameters(const Vector&, const Vector& decay, Inverse& inverse,
                                             Doubles& determined) {
    share_ = decay.cwiseInverse();
    form();
    const double log_determinant = inverse.of(with_ridge(1, residuals_));
    std::fill_n(work_.quadratic.data(), shape_.fans, splat(0.0));
    for_each_tile([&](auto tile, Index i, Index j) {
      outer(tile, inverse.w.data(), inverse.w.data(), i, j, i, size_);
      // A tile under the diagonal's strip stands for its mirror image too.
      auto g = tile;
      g.each([&](Pack& entry, int r, int) {
        if (i + r * kLanes >= round_up(j + 1, kStrip)) entry = entry + entry;
      });
      for (const Layer& layer : shape_.layers) {
        delta_outer(tile, layer, i, j);
        tile.each([&](Pack& entry, int r, int c) { entry = entry * g.at[r][c]; });
        for (int fan = layer.first_fan; fan <= layer.first_fan + layer.inputs; ++fan) {
          add_quadratic(tile, &inputs_(i, fan), &inputs_(j, fan), work_.quadratic[fan]);
        }
      }
    });
    shape_.for_each_fan([&](int fan, Index first, int) {
      determined[fan] = share_[first] * total<Real>(work_.quadratic[fan]);
    });
    return log_determinant;
  }

 private:
  void keep(const Factors& factors, int output, Index at) {
    const auto copy = [&](const Line& line, Real* to) {
      for (int n = 0; n < factors.packs; ++n) store(to + n * kLanes, line.at[n]);
    };
    for (const Layer& layer : shape_.layers) {
      const Line* in = inputs_of(layer, factors.x, factors.units);
      for (int i = 0; i <= layer.inputs; ++i) {
        copy(i < layer.inputs ? in[i] : ones(), &inputs_(at, layer.first_fan + i));
      }
    }
    const Line* deltas = factors.deltas + Index{output} * (shape_.units + 1);
    copy(deltas[shape_.units], &residuals_[at]);
    const int hidden = shape_.last().first_unit;
    for (int j = 0; j < hidden; ++j) copy(deltas[j], &deltas_(at, j));
    copy(deltas[hidden + output], &deltas_(at, hidden + output));
  }

  // Calls visit(a tile of the right size, i, j) over the lower triangle.
  template <class Visit>
  void for_each_tile(Visit&& visit) const {
    for (Index j = 0; j < size_; j += kTileCols) {
      for (Index i = j / kStrip * kStrip; i < size_; i += kTileRows * kLanes) {
        with_size<kTileRows>(ceil_div(size_ - i, kLanes), [&](auto rows) {
          visit(Tile<decltype(rows)::value, kTileCols>{}, i, j);
        });
      }
    }
  }

  // tile = the part at (i, j) of U V', over columns first to last - 1
  template <int R>
  MANYFIT_INLINE void outer(Tile<R, kTileCols>& tile, const Real* u, const Real* v, Index i,
                            Index j, Index first, Index last) const {
    tile.clear();
    for (Index k = first * stride_; k < last * stride_; k += stride_) {
      tile.add_outer([&](int r) { return load(u + k + i + r * kLanes); },
                     [&](int c) { return splat(v[k + j + c]); });
    }
  }

  template <int R>
  MANYFIT_INLINE void delta_outer(Tile<R, kTileCols>& tile, const Layer& layer, Index i,
                                  Index j) const {
    outer(tile, deltas_.data(), deltas_.data(), i, j, layer.first_unit,
          layer.first_unit + layer.units);
  }

  // sum += u' tile v, still spread over the lanes
  template <int R>
  static MANYFIT_INLINE void add_quadratic(const Tile<R, kTileCols>& tile, const Real* u,
                                           const Real* v, Pack& sum) {
    MANYFIT_UNROLL
    for (int r = 0; r < R; ++r) {
      Pack row = tile.at[r][0] * splat(v[0]);
      MANYFIT_UNROLL
      for (int c = 1; c < kTileCols; ++c) row = add_product(row, tile.at[r][c], splat(v[c]));
      sum = add_product(sum, row, load(u + r * kLanes));
    }
  }

  // system = J C J'
  MANYFIT_KERNEL void form() {
    shape_.for_each_fan([&](int fan, Index first, int) {
      work_.scaled.col(fan) = share_[first] * inputs_.col(fan);
    });
    for_each_tile([&](auto tile, Index i, Index j) {
      decltype(tile) sum{}, deltas;
      for (const Layer& layer : shape_.layers) {
        delta_outer(deltas, layer, i, j);
        outer(tile, work_.scaled.data(), inputs_.data(), i, j, layer.first_fan,
              layer.first_fan + layer.inputs + 1);
        sum.each([&](Pack& entry, int r, int c) {
          entry = add_product(entry, tile.at[r][c], deltas.at[r][c]);
        });
      }
      sum.each([&](Pack entry, int r, int c) {
        store(&system_[packed_at(i + r * kLanes, j)] + c * kStrip, entry);
      });
    });
    for (Index i = 0; i < size_; ++i) diagonal_[i] = system_[packed_at(i, i)];
  }

  const Real* with_ridge(Real ridge, const Vector& right_side) {
    for (Index i = 0; i < size_; ++i) {
      system_[packed_at(i, i)] = diagonal_[i] + ridge;
      system_[packed_at(size_, i)] = right_side[i];
    }
    return system_.data();
  }

  // J'v
  Eigen::VectorBlock<Vector> transposed_times(const Vector& v) {
    const auto packs_of = [](const Real* column) { return reinterpret_cast<const Pack*>(column); };
    work_.sums.setZero();
    for (const Layer& layer : shape_.layers) {
      for (int i = 0; i <= layer.inputs; ++i) {
        work_.left[i] = packs_of(&inputs_(0, layer.first_fan + i));
      }
      for (int j = 0; j < layer.units; ++j) {
        work_.scaled.col(j) = deltas_.col(layer.first_unit + j).cwiseProduct(v);
        work_.right[j] = packs_of(&work_.scaled(0, j));
      }
      add_dots(work_.left.data(), layer.inputs + 1, work_.right.data(), layer.units, packs_,
               &work_.sums[layer.first_weight], layer.units);
    }
    return work_.sums.head(shape_.weights);
  }

  // out += J u
  MANYFIT_KERNEL void add_times(const Vector& u, Vector& out) const {
    for (Index n = 0; n < packs_; n += kTileCols) {
      with_size<kTileCols>(packs_ - n, [&](auto packs) {
        for (const Layer& layer : shape_.layers) {
          for (int j = 0; j < layer.units; ++j) {
            Tile<1, decltype(packs)::value> sum{};
            for (Index i = 0; i <= layer.inputs; ++i) {
              const Real* a = &inputs_(n * kLanes, layer.first_fan + i);
              sum.add_outer([&](int) { return splat(u[layer.first_weight + i * layer.units + j]); },
                            [&](int c) { return load(a + c * kLanes); });
            }
            sum.each([&](Pack entry, int, int c) {
              const Index at = (n + c) * kLanes;
              const Pack delta = load(&deltas_(at, layer.first_unit + j));
              store(&out[at], add_product(load(&out[at]), entry, delta));
            });
          }
        }
      });
    }
  }

  const Shape& shape_;
  Workspace& work_;
  Index size_, stride_;
  int packs_ = 0;
  Matrix inputs_, deltas_;  // a row per equation; a column per fan, and per unit
  Vector residuals_, system_, diagonal_;
  Vector share_;  // C, per weight
  bool undecayed_ready_ = false;
};

}  // namespace manyfit::MANYFIT_PRECISION
