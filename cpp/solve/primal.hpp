// The damped step from an equation per weight: (J'J + decay + mu I) d = J'e - decay w.
#pragma once

#include <utility>

#include "solve/moments.hpp"

namespace manyfit::MANYFIT_PRECISION {

// A system is kept as its distinct sums, then its damped diagonal, then its right-hand side. In
// lanes, the factorisation spreads those of all runs at once. Alone, a system is packed once for
// all its trials.
template <class T, class Sums>
class SystemOfSums {
 public:
  // What the runs of one call share.
  struct Workspace {
    Sums moments;
    Sources places, diagonal_at, gradient_at;
    Vector sums, gradient, packed;

    Workspace(const Shape& shape, Index size, int members)
        : moments(shape, members),
          places(moments.take_sources()),
          sums(kInLanes ? 0 : moments.size()),
          gradient(moments.gradient_size()),
          packed(kInLanes ? packed_size(size) : 0) {
      const auto moved = [&](Index at, Index to) {
        return kInLanes ? std::exchange(places[at], static_cast<std::int32_t>(to)) : places[at];
      };
      for (Index i = 0, first = moments.size(); i < size; ++i) {
        diagonal_at.push_back(moved(packed_at(i, i), first + i));
        gradient_at.push_back(moved(packed_at(size, i), first + round_up(size, kLanes) + i));
      }
    }
    const Sources* sources() const { return kInLanes ? &places : nullptr; }
    Index values() const {
      if (!kInLanes) return static_cast<Index>(places.size());
      return moments.size() + 2 * round_up(diagonal_at.size(), kLanes);
    }

    const Real* pack(const Vector& from, Vector& to) const {
      const Index count = to.size();
      MANYFIT_UNROLL
      for (Index i = 0; i < count; ++i) to[i] = from[places[i]];
      return to.data();
    }
  };

  SystemOfSums(const Shape& shape, Index size, Workspace& work)
      : shape_(shape),
        work_(work),
        system_(Vector::Zero(work.values())),
        diagonal_(size),
        gradient_(size) {}

  // Where the rows come in shares, J'J is a running mean over one share per `turn`, from 0.
  // J'e always takes all rows.
  void linearise(Evaluator& evaluator, const Rows& rows, const Vector& w, const Doubles& precision,
                 Index turn) {
    const auto sum = [&](const Rows& own, [[maybe_unused]] bool all, Vector& sums) {
      if constexpr (std::is_same_v<Sums, LoopSums>) {
        evaluator.simulator->sum(own, w.data(), precision, sums);
      } else {
        evaluator.team.sum(own.blocks(), sums, [&](int member, Index b, Real* into) {
          const Factors factors =
              evaluator.factors(member, own, b, w.data(), precision, &own == &rows);
          work_.moments.add(member, factors, all, into);
        });
      }
    };
    const bool shared = turn != kAllRows;
    Vector& sums = kInLanes ? system_ : shared ? mean_ : work_.sums;
    if (shared) {
      work_.sums.resize(kInLanes ? system_.size() : work_.moments.size());
      sum(rows.shares[turn % rows.shares.size()], true, work_.sums);
      if (turn == 0) sums = work_.sums;
      sums += kFresh * (work_.sums - sums);
      sum(rows, false, work_.gradient);
      sums.head(1 + shape_.weights) = work_.gradient.head(1 + shape_.weights);
    } else {
      sum(rows, true, sums);
    }
    if (!kInLanes) work_.pack(sums, system_);
    for (Index i = 0; i < shape_.weights; ++i) {
      diagonal_[i] = sums[work_.diagonal_at[i]];
      gradient_[i] = sums[work_.gradient_at[i]];
    }
  }

  // J'e
  const Vector& gradient() const { return gradient_; }

  const Real* damped(const Vector& w, const Vector& decay, Real mu) {
    const Index size = shape_.weights, first = work_.moments.size();
    const auto diagonal = diagonal_.array() + decay.array() + mu;
    const auto right_side = gradient_ - decay.cwiseProduct(w);
    if constexpr (kInLanes) {
      system_.segment(first, size) = diagonal;
      system_.segment(first + round_up(size, kLanes), size) = right_side;
    } else {
      for (Index i = 0; i < size; ++i) {
        system_[packed_at(i, i)] = diagonal[i], system_[packed_at(size, i)] = right_side[i];
      }
    }
    return system_.data();
  }

  // trial = w + d, given the solution of damped().
  void step(const Real* solution, const Vector& w, Vector& trial) const {
    trial = w + Eigen::Map<const Vector>(solution, w.size());
  }

  // Fills `determined` with each fan's sum of 1 - decay_i * inverse(J'J + decay)_ii.
  // Returns log det(J'J + decay) - log det(decay).
  double effective_parameters(const Vector& w, const Vector& decay, Inverse& inverse,
                              Doubles& determined) {
    const Index size = shape_.weights;
    damped(w, decay, 0);
    double log_ratio = inverse.of(kInLanes ? work_.pack(system_, work_.packed) : system_.data());
    const Eigen::Map<const Matrix> root(inverse.w.data(), column_stride(size), size);
    variance_.setZero(root.rows());
    for (Index k = 0; k < size; ++k) {
      const Index rows = round_up(k + 1, kLanes);
      variance_.head(rows) += root.col(k).head(rows).cwiseAbs2();
    }
    shape_.for_each_fan([&](int fan, Index first, int count) {
      determined[fan] = count - decay[first] * variance_.segment(first, count).sum();
      log_ratio -= count * std::log(decay[first]);
    });
    return log_ratio;
  }

 private:
  static constexpr bool kInLanes = kNetworks<T> > 1;
  // The newest share's part in the running mean. Stale curvature does more harm than noisy.
  static constexpr Real kFresh = 0.6;

  const Shape& shape_;
  Workspace& work_;
  Vector system_, diagonal_, gradient_, variance_, mean_;
};

template <class T>
using PrimalSystem = SystemOfSums<T, Moments>;
template <class T>
using LoopSystem = SystemOfSums<T, LoopSums>;

}  // namespace manyfit::MANYFIT_PRECISION
