// One run's bookkeeping, the same for every solver: epochs, the best weights, when to stop,
// results.
#pragma once

#include <limits>

#include "solve/evaluator.hpp"

namespace manyfit {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

class Monitor {
 public:
  Monitor(const Batch& batch, const Results& results, Evaluator& evaluator)
      : batch_(batch), results_(results), evaluator_(evaluator), sse_(batch.shape.outputs) {}

  // Returns the starting weights.
  Eigen::Map<const Vector> begin(Index run, std::shared_ptr<const Split> split) {
    run_ = run, split_ = std::move(split);
    epoch_ = -1, best_epoch_ = 0, failures_ = 0, best_error_ = kInfinity;
    validates_ = batch_.options.early_stopping && (*split_)[kValidation].count() > 0;
    best_ =
        Eigen::Map<const Vector>(batch_.starts + run * batch_.shape.weights, batch_.shape.weights);
    return {best_.data(), best_.size()};
  }

  bool live() const { return run_ >= 0; }
  Index run() const { return run_; }
  Index epoch() const { return epoch_; }
  const Rows& training() const { return (*split_)[kTrain]; }

  // Whether observe() reads the weights.
  bool watches_weights() const { return validates_ || results_.history_epochs > 0; }

  // Counts an epoch, the starting point being epoch 0, and says whether to stop at it.
  Stop observe(const Vector& w, const Vector& training_sse, double damping) {
    const Options& options = batch_.options;
    ++epoch_;
    if (epoch_ < results_.history_epochs) {
      const Index width = kRoles * batch_.shape.outputs + 1;
      double* entry = results_.history + (run_ * results_.history_epochs + epoch_) * width;
      score(w, entry);
      entry[width - 1] = damping;
    }
    const double error = training_sse.sum() / training().weight.sum();
    if (epoch_ == 0) explosion_ = kExplosion * std::max(error, 1.0);
    if (!std::isfinite(error) || error > explosion_) return Stop::kDiverged;

    if (validates_) {
      evaluator_.errors((*split_)[kValidation], w.data(), sse_);
      if (const double validation = sse_.sum(); validation < best_error_) {
        best_error_ = validation, best_epoch_ = epoch_, best_ = w, failures_ = 0;
      } else if (validation != best_error_) {
        ++failures_;
      }
    }
    if (options.loss_goal > 0 && in_target_units(training_sse) <= options.loss_goal) {
      return Stop::kGoal;
    }
    if (failures_ >= options.patience) return Stop::kValidation;
    return epoch_ >= options.max_iter ? Stop::kMaxIter : Stop::kNone;
  }

  // Writes the results and frees the slot. `w` becomes the kept weights: with early stopping, the
  // best. training() stays valid, for the solver's own results.
  void finish(Stop stop, Vector& w) {
    if (validates_) w = best_;
    Eigen::Map<Vector>(results_.weights + run_ * w.size(), w.size()) = w;
    score(w, results_.errors + run_ * kRoles * batch_.shape.outputs);
    results_.stop[run_] = static_cast<int>(stop);
    results_.epochs[run_] = epoch_;
    results_.best_epoch[run_] = validates_ ? best_epoch_ : epoch_;
    double objective = 0;
    for (int o = 0; o < batch_.shape.outputs; ++o) objective += sse_[o];
    batch_.shape.for_each_fan([&](int fan, Index first, int count) {
      objective += batch_.decay[fan] * w.segment(first, count).squaredNorm();
    });
    results_.objective[run_] = objective / training().weight.sum();
    run_ = -1;
  }

 private:
  // An error this many times the first has diverged, though it may take many epochs to overflow.
  static constexpr double kExplosion = 1e6;

  // Mean squared errors by role and output, NaN without rows. Leaves the training rows' in sse_.
  void score(const Vector& w, double* errors) {
    for (int role = kRoles - 1; role >= 0; --role) {
      const Rows& rows = (*split_)[role];
      evaluator_.errors(rows, w.data(), sse_);
      Eigen::Map<Vector>(errors + role * sse_.size(), sse_.size()) =
          sse_.cwiseQuotient(rows.weight);
    }
  }

  double in_target_units(const Vector& sse) const {
    double sum = 0, outputs = 0;
    for (int o = 0; o < sse.size(); ++o) {
      if (training().weight[o] <= 0) continue;
      sum += batch_.y_scale[o] * batch_.y_scale[o] * sse[o] / training().weight[o];
      ++outputs;
    }
    return sum / outputs;
  }

  const Batch& batch_;
  const Results& results_;
  Evaluator& evaluator_;
  std::shared_ptr<const Split> split_;
  Index run_ = -1, epoch_ = 0, best_epoch_ = 0, failures_ = 0;
  bool validates_ = false;
  double best_error_ = 0, explosion_ = 0;
  Vector best_, sse_;
};

}  // namespace manyfit
