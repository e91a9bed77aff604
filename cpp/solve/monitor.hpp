// One run's bookkeeping, the same for every solver: epochs, the best weights, when to stop,
// results.
#pragma once

#include <limits>

#include "kernels.hpp"
#include "solve/evaluator.hpp"
#include "solve/split.hpp"

namespace manyfit::MANYFIT_PRECISION {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr double kEpsilon = std::numeric_limits<Real>::epsilon();

// Single precision adds to `unfinished`, and double carries on from it.
struct Call {
  const Batch& batch;
  const Results& results;
  const Control& control;
  Unfinished& unfinished;

  // Only a history makes single precision look at more than the training and validation rows.
  int roles() const { return kSingle && !results.history_epochs ? kValidation + 1 : kRoles; }
};

class Monitor {
 public:
  Monitor(const Call& call, Evaluator& evaluator)
      : batch_(call.batch),
        results_(call.results),
        unfinished_(call.unfinished),
        evaluator_(evaluator),
        sse_(batch_.shape.outputs) {}

  // Sets the starting weights. Returns what the solver gave to hand_over(), if it did.
  const double* begin(Index run, std::shared_ptr<const Split> split, Vector& w) {
    run_ = run, split_ = std::move(split);
    epoch_ = -1, best_epoch_ = 0, failures_ = 0, best_error_ = explosion_ = kInfinity;
    validates_ = batch_.options.early_stopping && (*split_)[kValidation].count() > 0;
    w = best_ = weights_at(batch_.starts + run * batch_.shape.weights);
    const auto found = unfinished_.find(run);
    if (kSingle || found == unfinished_.end() || found->second.epoch == 0) return nullptr;

    // The last epoch is observed again, and must not count as a second failure.
    const Progress& progress = found->second;
    epoch_ = progress.epoch - 1, best_epoch_ = progress.best_epoch;
    failures_ = std::max<Index>(progress.failures - 1, 0);
    w = weights_at(progress.weights.data());
    if (best_epoch_ > 0) best_ = weights_at(progress.best.data());
    if (validates_) best_error_ = validation_error(best_);
    return progress.solver.data();
  }

  // Frees the slot, and leaves the run to double precision.
  void hand_over(const Vector& w, std::vector<double> solver) {
    unfinished_[run_] = {epoch_,
                         best_epoch_,
                         failures_,
                         {w.begin(), w.end()},
                         {best_.begin(), best_.end()},
                         std::move(solver)};
    run_ = -1;
  }

  // Whether the residuals are down to half of a Real's digits.
  bool is_nearly_exact(const Doubles& training_sse) const {
    return training_sse.sum() < kEpsilon * training().squares;
  }

  bool live() const { return run_ >= 0; }
  Index run() const { return run_; }
  Index epoch() const { return epoch_; }
  const Rows& training() const { return (*split_)[kTrain]; }

  // Whether observe() reads the weights.
  bool watches_weights() const { return validates_ || results_.history_epochs > 0; }

  // Counts an epoch, the starting point being epoch 0, and says whether to stop at it.
  Stop observe(const Vector& w, const Doubles& training_sse, double damping) {
    const Options& options = batch_.options;
    ++epoch_;
    if (epoch_ < results_.history_epochs) {
      const Index width = kRoles * batch_.shape.outputs + 1;
      double* entry = results_.history + (run_ * results_.history_epochs + epoch_) * width;
      score(w, entry);
      entry[width - 1] = damping;
    }
    const double error = training_sse.sum() / training().weight.sum();
    if (explosion_ == kInfinity) explosion_ = kExplosion * std::max(error, 1.0);
    if (!std::isfinite(error) || error > explosion_) return Stop::kDiverged;

    if (validates_) {
      if (const double validation = validation_error(w); validation < best_error_) {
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
    if (kSingle && stop == Stop::kDiverged) {  // Perhaps it only overflowed: double starts afresh.
      epoch_ = 0;
      return hand_over({}, {});
    }
    if (validates_) w = best_;
    results_.stop[run_] = static_cast<int>(stop);
    results_.epochs[run_] = epoch_;
    results_.best_epoch[run_] = validates_ ? best_epoch_ : epoch_;
    kept_weights() = w.cast<double>();
    // A start that was never improved comes back as it was given, not rounded.
    if (results_.best_epoch[run_] == 0) {
      std::copy_n(batch_.starts + run_ * w.size(), w.size(), kept_weights().data());
    }
    if (!kSingle) report(w);
    run_ = -1;
  }

  // Takes back the run that was just finished, to hand it over after all.
  void reopen(Index run) { run_ = run; }

  // Scores a run that single precision has finished.
  void report(Index run, std::shared_ptr<const Split> split) {
    run_ = run, split_ = std::move(split);
    report(best_ = kept_weights().cast<Real>());
  }

 private:
  // An error this many times the first has diverged, though it may take many epochs to overflow.
  static constexpr double kExplosion = 1e6;

  Eigen::Map<Doubles> kept_weights() const {
    return {results_.weights + run_ * batch_.shape.weights, batch_.shape.weights};
  }
  Vector weights_at(const double* first) const {
    return Eigen::Map<const Doubles>(first, batch_.shape.weights).cast<Real>();
  }

  double validation_error(const Vector& w) {
    evaluator_.errors((*split_)[kValidation], w.data(), sse_);
    return sse_.sum();
  }

  void report(const Vector& w) {
    score(w, results_.errors + run_ * kRoles * batch_.shape.outputs);
    if (batch_.options.solver == Solver::kBayes) return;  // It has the evidence instead.
    double objective = 0;
    for (int o = 0; o < batch_.shape.outputs; ++o) objective += sse_[o];
    batch_.shape.for_each_fan([&](int fan, Index first, int count) {
      objective += batch_.decay[fan] * w.segment(first, count).squaredNorm();
    });
    results_.objective[run_] = objective / training().weight.sum();
  }

  // Mean squared errors by role and output, NaN without rows. Leaves the training rows' in sse_.
  void score(const Vector& w, double* errors) {
    for (int role = kRoles - 1; role >= 0; --role) {
      const Rows& rows = (*split_)[role];
      evaluator_.errors(rows, w.data(), sse_);
      Eigen::Map<Doubles>(errors + role * sse_.size(), sse_.size()) =
          sse_.cwiseQuotient(rows.weight);
    }
  }

  double in_target_units(const Doubles& sse) const {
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
  Unfinished& unfinished_;
  Evaluator& evaluator_;
  std::shared_ptr<const Split> split_;
  Index run_ = -1, epoch_ = 0, best_epoch_ = 0, failures_ = 0;
  bool validates_ = false;
  double best_error_ = 0, explosion_ = 0;
  Vector best_;
  Doubles sse_;
};

}  // namespace manyfit::MANYFIT_PRECISION
