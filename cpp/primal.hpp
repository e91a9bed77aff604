// The damped step from an equation per weight: (J'J + decay + mu I) d = J'e - decay w.
#pragma once

#include "moments.hpp"

namespace manyfit {

class PrimalSystem {
 public:
  // What the runs of one call share.
  struct Workspace {
    Moments moments;
    Vector sums;
    Workspace(const Shape& shape, Index, int members)
        : moments(shape, members), sums(moments.size()) {}
  };

  PrimalSystem(const Shape& shape, Index size, Workspace& work)
      : shape_(shape), work_(work), system_(packed_size(size)), diagonal_(size), gradient_(size) {}

  void linearise(Evaluator& evaluator, const Rows& rows, const Vector& w, const Vector& precision) {
    evaluator.team.sum(rows.blocks(), work_.sums, [&](int member, Index b, double* into) {
      work_.moments.add(member, evaluator.factors(member, rows, b, w.data(), precision), into);
    });
    work_.moments.assemble(work_.sums, system_);
    for (Index i = 0; i < shape_.weights; ++i) {
      diagonal_[i] = system_[packed_at(i, i)];
      gradient_[i] = system_[packed_at(shape_.weights, i)];
    }
  }

  // J'e
  const Vector& gradient() const { return gradient_; }

  const double* damped(const Vector& w, const Vector& decay, double mu) {
    for (Index i = 0; i < shape_.weights; ++i) {
      system_[packed_at(i, i)] = diagonal_[i] + decay[i] + mu;
      system_[packed_at(shape_.weights, i)] = gradient_[i] - decay[i] * w[i];
    }
    return system_.data();
  }

  // trial = w + d, given the solution of damped() at every stride-th place.
  void step(const double* solution, int stride, const Vector& w, Vector& trial) const {
    for (Index i = 0; i < shape_.weights; ++i) trial[i] = w[i] + solution[i * stride];
  }

  // Fills `determined` with each fan's sum of 1 - decay_i * inverse(J'J + decay)_ii.
  // Returns log det(J'J + decay) - log det(decay).
  double determine(const Vector& w, const Vector& decay, Inverse& inverse, Vector& determined) {
    const Index size = shape_.weights;
    const double log_determinant = inverse.of(damped(w, decay, 0));
    const Eigen::Map<const Eigen::MatrixXd> root(inverse.w.data(), column_stride(size), size);
    variance_.setZero(size);
    for (Index k = 0; k < size; ++k) variance_.head(k + 1) += root.col(k).head(k + 1).cwiseAbs2();
    shape_.for_each_fan([&](int fan, Index first, int count) {
      determined[fan] = count - decay[first] * variance_.segment(first, count).sum();
    });
    return log_determinant - decay.array().log().sum();
  }

 private:
  const Shape& shape_;
  Workspace& work_;
  Vector system_, diagonal_, gradient_, variance_;
};

}  // namespace manyfit
