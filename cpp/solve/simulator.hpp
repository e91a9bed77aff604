// A closed loop on a set of rows: its squared errors, J'J and J'e.
//
// The Jacobian is carried forward in time: J[t] = df/dw + sum_k df/dy[t - k] J[t - k]. Only a block
// of its rows exists at once, with the lanes along the weights.
#pragma once

#include "linalg/cholesky.hpp"
#include "net/loop.hpp"
#include "solve/rows.hpp"

namespace manyfit::MANYFIT_PRECISION {

// Where `Simulator::sum` puts [J e]'[J e]: after one Pack of zeros, its lower triangle by columns.
class LoopSums {
 public:
  explicit LoopSums(const Shape& shape, int = 1)
      : weights_(shape.weights), stride_(round_up(weights_ + 1, kStrip)) {}

  Index stride() const { return stride_; }
  Index at(Index row, Index col) const { return kLanes + col * stride_ + row; }
  Index size() const { return at(0, stride_); }
  Index gradient_size() const { return 0; }

  Sources take_sources() const {
    Sources found(packed_size(weights_), 0);
    for (Index j = 0; j < weights_; ++j) {
      for (Index i = j; i <= weights_; ++i)
        found[packed_at(i, j)] = static_cast<std::int32_t>(at(i, j));
    }
    return found;
  }

 private:
  Index weights_, stride_;
};

class Simulator {
 public:
  Simulator(const Batch& batch, const Control& control)
      : batch_(batch),
        control_(control),
        loop_(batch.shape),
        layout_(batch.shape),
        outputs_(loop_.outputs),
        fed_(loop_.fed),
        stride_(layout_.stride()),
        pitch_(stride_ + kLanes),
        states_(kBlock * outputs_ + fed_),
        slopes_(kBlock * outputs_ * fed_),
        jacobian_((kBlock * outputs_ + fed_) * pitch_),
        weighted_(kBlock * outputs_ * stride_),
        deltas_(loop_.hidden_packs) {}

  MANYFIT_KERNEL void errors(const Rows& rows, const Real* w, Doubles& sse) {
    sse.setZero();
    simulate(
        rows, w,
        [&](Index row, Index at, int) {
          for (Index o = 0; o < outputs_; ++o) {
            const double e = batch_.y[row * outputs_ + o] - states_[at + o];
            sse[o] += batch_.weight[row * outputs_ + o] * e * e;
          }
        },
        [](const Index*, Index) {});
  }

  // Output o's rows weigh precision[o] times more.
  MANYFIT_KERNEL void sum(const Rows& rows, const Real* w, const Doubles& precision, Vector& sums) {
    sums.setZero();
    int known[kBlock];
    simulate(
        rows, w,
        [&](Index row, Index at, int carried) {
          differentiate(row, at, known[at / outputs_] = carried);
        },
        [&](const Index* block, Index count) {
          Index kept = 0;
          for (Index n = 0; n < count; ++n) {
            const Index at = (kBlock - 1 - n) * outputs_;
            for (Index o = 0; o < outputs_; ++o) {
              const Index cell = block[n] * outputs_ + o;
              const auto root = static_cast<Real>(std::sqrt(precision[o] * batch_.weight[cell]));
              Real* line = &weighted_[kept * stride_];
              carry(at, o, known[at / outputs_], root, line);
              line[batch_.shape.weights] =
                  root * static_cast<Real>(batch_.y[cell] - states_[at + o]);
              kept += root > 0;
            }
          }
          add_products(kept, sums.data());
          std::copy_backward(&jacobian_[0], &jacobian_[fed_ * pitch_],
                             &jacobian_[(kBlock * outputs_ + fed_) * pitch_]);
        });
  }

 private:
  static constexpr Index kBlock = 48;  // rows

  // Calls each(row, its place in states_, how many of its fed inputs are simulated) after a step,
  // and done(rows, count) after a block. Time runs downwards, so that a row's past follows it.
  template <class Each, class Done>
  MANYFIT_INLINE void simulate(const Rows& rows, const Real* w, Each&& each, Done&& done) {
    loop_.set_weights(w);
    int carried = 0;
    for (Index first = 0, before = -2; first < rows.count(); first += kBlock) {
      control_.poll();
      const Index count = std::min(kBlock, rows.count() - first), *block = &rows.index[first];
      for (Index n = 0; n < count; before = block[n++]) {
        const Index row = block[n], at = (kBlock - 1 - n) * outputs_;
        const double* x = batch_.x + row * loop_.inputs;
        carried =
            row == before + 1 && !batch_.restart[row] ? std::min(carried + outputs_, fed_) : 0;
        if (!carried) std::copy_n(x, fed_, start_.data());
        Real* past = &states_[at + outputs_];
        if (carried < fed_) past = with_measured(past, carried);
        past_ = past;
        loop_.step(past, x + fed_, &states_[at]);
        each(row, at, carried);
      }
      done(block, count);
      std::copy_backward(&states_[0], &states_[fed_], &states_[kBlock * outputs_ + fed_]);
    }
  }

  // Soon after a restart, the older fed inputs are still those that the restart's row was given.
  Real* with_measured(const Real* simulated, int carried) {
    std::copy_n(simulated, carried, mixed_.data());
    std::copy_n(start_.data(), fed_ - carried, mixed_.data() + carried);
    return mixed_.data();
  }

  // df/dw and df/dy of the step just taken, for each output.
  MANYFIT_INLINE void differentiate(Index row, Index at, int carried) {
    const Index hidden = loop_.hidden, inputs = loop_.inputs, packs = loop_.hidden_packs;
    const double* x = batch_.x + row * inputs;
    const auto each_input = [&](auto&& visit) {
      for (Index i = 0; i < fed_; ++i) visit(i, past_[i]);
      for (Index i = fed_; i < inputs; ++i) visit(i, static_cast<Real>(x[i]));
      visit(inputs, Real{1});
    };
    for (int o = 0; o < outputs_; ++o) {
      Real *line = &jacobian_[(at + o) * pitch_], *last = line + (inputs + 1) * hidden;
      for (int p = 0; p < packs; ++p) deltas_[p] = loop_.deltas(o, p);
      // A Pack may overhang its fan, into places that are written later.
      each_input([&](Index i, Real value) {
        for (int p = 0; p < packs; ++p)
          store(line + i * hidden + p * kLanes, splat(value) * deltas_[p]);
      });
      for (Real* rest = last; rest < line + stride_; rest += kLanes) store(rest, splat(0.0));
      for (int j = 0; j < hidden; ++j) last[j * outputs_ + o] = loop_.unit(j);
      each_input([&](Index i, Real value) { last[(hidden + i) * outputs_ + o] = value; });
      for (int k = 0; k < carried; ++k)
        slopes_[(at + o) * fed_ + k] = loop_.slope(o, k, deltas_.data());
    }
  }

  // Completes an output's row of J, and writes it times `root` to `weighted`.
  MANYFIT_INLINE void carry(Index at, Index output, int carried, Real root, Real* weighted) {
    Real* line = &jacobian_[(at + output) * pitch_];
    const Real *past = &jacobian_[(at + outputs_) * pitch_],
               *slopes = &slopes_[(at + output) * fed_];
    for (Index i = 0; i < stride_; i += kTogether * kLanes) {
      with_size<kTogether>((stride_ - i) / kLanes, [&](auto size) {
        Tile<decltype(size)::value, 1> tile;
        tile.each([&](Pack& entry, int r, int) { entry = load(line + i + r * kLanes); });
        for (int k = carried - 1; k >= 0; --k) {
          tile.add_outer([&](int r) { return load(past + k * pitch_ + i + r * kLanes); },
                         [&](int) { return splat(slopes[k]); });
        }
        tile.each([&](Pack entry, int r, int) {
          store(line + i + r * kLanes, entry);
          store(weighted + i + r * kLanes, splat(root) * entry);
        });
      });
    }
  }

  MANYFIT_KERNEL void add_products(Index count, Real* sums) const {
    for (Index j = 0; count && j < batch_.shape.weights; j += kTileCols) {
      for (Index i = j / kLanes * kLanes; i < stride_; i += kTileRows * kLanes) {
        with_size<kTileRows>((stride_ - i) / kLanes, [&](auto rows) {
          auto tile = dot_tile<decltype(rows)::value, kTileCols>(
              [&](int r, int n) { return load(&weighted_[n * stride_ + i + r * kLanes]); },
              [&](int c, int n) { return splat(weighted_[n * stride_ + j + c]); },
              static_cast<int>(count));
          tile.each([&](Pack entry, int r, int c) {
            Real* to = sums + layout_.at(i + r * kLanes, j + c);
            store(to, load(to) + entry);
          });
        });
      }
    }
  }

  static constexpr int kTogether = 4;  // Packs, whose sums do not wait for each other

  const Batch& batch_;
  const Control& control_;
  Loop loop_;
  LoopSums layout_;
  const int outputs_, fed_;
  const Index stride_, pitch_;  // Rows of J have a spare Pack, for those that overhang.
  Buffer<Real> states_, slopes_, jacobian_, weighted_;
  Buffer<Pack> deltas_;
  Vector start_ = Vector(fed_), mixed_ = Vector(fed_);
  const Real* past_ = nullptr;  // the fed inputs of the step just taken
};

}  // namespace manyfit::MANYFIT_PRECISION
