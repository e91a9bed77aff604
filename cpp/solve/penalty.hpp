// The objective, sum_o precision_o * SSE_o + sum_i decay_i * w_i^2, and the tuning of its
// coefficients by the evidence (MacKay 1992; Foresee and Hagan 1997).
#pragma once

#include "solve/rows.hpp"

namespace manyfit::MANYFIT_PRECISION {

class Penalty {
 public:
  Vector decay;        // per weight
  Doubles precision;   // per output, relative: the geometric mean is 1
  Doubles determined;  // per fan: how many of its weights the data determine

  explicit Penalty(const Batch& batch)
      : decay(batch.shape.weights),
        precision(batch.shape.outputs),
        determined(batch.shape.fans),
        batch_(batch),
        count_(batch.shape.fans),
        size_(batch.shape.fans) {}

  void reset() {
    batch_.shape.for_each_fan([&](int fan, Index first, int count) {
      decay.segment(first, count).setConstant(batch_.decay[fan]);
    });
    precision.setOnes();
    determined.setZero();
  }

  void save(std::vector<double>& to) const {
    to.insert(to.end(), decay.begin(), decay.end());
    to.insert(to.end(), precision.begin(), precision.end());
    to.insert(to.end(), determined.begin(), determined.end());
  }

  void restore(const double* from) {
    reset();  // A fixed decay comes back unrounded.
    if (batch_.options.solver != Solver::kBayes) return;
    std::copy_n(from, decay.size(), decay.data());
    std::copy_n(from += decay.size(), precision.size(), precision.data());
    std::copy_n(from + precision.size(), determined.size(), determined.data());
  }

  double objective(const Doubles& sse, const Vector& w) const {
    return precision.dot(sse) + decay.dot(w.cwiseAbs2());
  }

  // An output's noise variance: SSE / (rows - caution * its share of the determined weights).
  double noise(const Rows& rows, const Doubles& sse, Index o) const {
    const double spent = batch_.options.noise_caution * determined.sum() / rows.observed.sum();
    return std::max(sse[o] / std::max(rows.observed[o] * (1 - spent), 1.0), kLeastNoise);
  }

  void tune_precision(const Rows& rows, const Doubles& sse) {
    const double common = common_noise(rows, sse);
    for (Index o = 0; o < sse.size(); ++o) {
      precision[o] = std::clamp(common / noise(rows, sse, o), 1 / kMostPrecision, kMostPrecision);
    }
  }

  // A group's decay is noise * (determined + prior_count) / (|w|^2 + prior). The two constants are
  // a weak hyperprior that keeps a group from collapsing for good.
  void tune_decay(const Rows& rows, const Doubles& sse, const Vector& w) {
    count_.setZero(), size_.setZero();
    batch_.shape.for_each_fan([&](int fan, Index first, int count) {
      count_[batch_.group[fan]] += std::max(determined[fan], 0.0);
      size_[batch_.group[fan]] += w.segment(first, count).squaredNorm();
    });
    const double common = common_noise(rows, sse);
    batch_.shape.for_each_fan([&](int fan, Index first, int count) {
      const Index group = batch_.group[fan];
      decay.segment(first, count)
          .setConstant(common * (count_[group] + batch_.options.prior_count) /
                       (size_[group] + batch_.prior[fan]));
    });
  }

  // Minus the log evidence per residual, up to a constant, with the noise scale integrated out.
  double neg_log_evidence(const Rows& rows, const Doubles& sse, const Vector& w,
                          double log_determinant) const {
    const double n = rows.observed.sum();
    const double log_precision = rows.observed.dot(precision.array().log().matrix());
    const double fit = std::max(objective(sse, w) / n, kLeastNoise);
    return 0.5 * (std::log(fit) + (log_determinant - log_precision) / n);
  }

 private:
  // An exact fit would send the decay to zero, and one exact output would silence the others.
  static constexpr double kLeastNoise = 1e-12, kMostPrecision = 1e3;

  double common_noise(const Rows& rows, const Doubles& sse) const {
    double sum = 0;
    for (Index o = 0; o < sse.size(); ++o) sum += rows.observed[o] * std::log(noise(rows, sse, o));
    return std::exp(sum / rows.observed.sum());
  }

  const Batch& batch_;
  Doubles count_, size_;  // per group
};

}  // namespace manyfit::MANYFIT_PRECISION
