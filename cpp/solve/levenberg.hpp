// Levenberg-Marquardt on a queue of runs.
//
// Each lane of a T holds a run. A round factors all their systems at once, then tries each run's
// step on its own rows. A run that accepts is linearised again, one that rejects keeps its system,
// and one that stops hands its lane to the next, so no lane ever waits for another.
#pragma once

#include <optional>

#include "linalg/cholesky.hpp"
#include "solve/monitor.hpp"
#include "solve/penalty.hpp"

namespace manyfit {

template <class T, template <class> class SystemOf>
class Levenberg {
  using System = SystemOf<T>;

 public:
  Levenberg(const Batch& batch, const Results& results, const Control& control, Index size,
            Index rows)
      : batch_(batch),
        options_(batch.options),
        results_(results),
        splits_(batch),
        evaluator_(batch.shape, control, rows),
        workspace_(batch.shape, size, control.threads),
        cholesky_(size, control, workspace_.sources(), workspace_.values()),
        size_(size),
        trial_(batch.shape.weights),
        trial_sse_(batch.shape.outputs),
        determined_(batch.shape.fans) {
    if (options_.solver == Solver::kBayes) inverse_.emplace(size, control);
  }

  void train(const std::vector<Index>& runs) {
    const int lanes = static_cast<int>(std::min<std::size_t>(kNetworks<T>, runs.size()));
    std::vector<Slot> slots;
    slots.reserve(lanes);
    for (int k = 0; k < lanes; ++k) {
      slots.push_back({Monitor(batch_, results_, evaluator_),
                       Penalty(batch_),
                       System(batch_.shape, size_, workspace_),
                       {},
                       trial_sse_});
    }
    for (auto next = runs.begin();;) {
      const double *systems[kNetworks<T>] = {}, *any = nullptr;
      for (int k = 0; k < lanes; ++k) {
        Slot& slot = slots[k];
        while (!slot.monitor.live() && next != runs.end()) begin(slot, *next++);
        if (!slot.monitor.live()) continue;
        any = systems[k] = slot.system.damped(slot.w, slot.penalty.decay, slot.mu);
      }
      if (!any) return;
      for (const double*& system : systems) system = system ? system : any;
      cholesky_.factor(systems);
      cholesky_.solve();
      for (int k = 0; k < lanes; ++k) {
        if (slots[k].monitor.live()) try_step(slots[k], cholesky_.solution(k));
      }
    }
  }

 private:
  static constexpr double kLeastDamping = 1e-20, kMostDamping = 1e10;  // as in trainlm

  struct Slot {
    Monitor monitor;
    Penalty penalty;
    System system;
    Vector w, sse;
    double mu = 0, objective = 0;
  };

  void begin(Slot& slot, Index run) {
    slot.w = slot.monitor.begin(run, splits_.of(run));
    slot.penalty.reset();
    slot.mu = options_.damping;
    evaluator_.errors(slot.monitor.training(), slot.w.data(), slot.sse, true);
    end_epoch(slot, false);
  }

  // A step stands only if the objective strictly falls. A retry is no epoch.
  void try_step(Slot& slot, const double* solution) {
    slot.system.step(solution, slot.w, trial_);
    // Saturated units make the system singular. That is routine: damp harder and try again.
    if (std::isfinite(trial_.sum())) {
      evaluator_.errors(slot.monitor.training(), trial_.data(), trial_sse_, true);
      const double gain = slot.objective - slot.penalty.objective(trial_sse_, trial_);
      if (gain > 0) {
        slot.w.swap(trial_), slot.sse.swap(trial_sse_);
        slot.mu = std::max(slot.mu * options_.damping_down, kLeastDamping);
        // With the evidence, only the first step under a new decay shows whether it has settled.
        const bool telling = !inverse_ || tunes_at(slot.monitor.epoch());
        return end_epoch(slot, telling && gain < options_.tol * slot.objective);
      }
    }
    slot.mu *= options_.damping_up;
    if (slot.mu > kMostDamping) finish(slot, Stop::kDamping);
  }

  void end_epoch(Slot& slot, bool converged) {
    const Stop stop = slot.monitor.observe(slot.w, slot.sse, slot.mu);
    if (stop != Stop::kNone) return finish(slot, stop);
    if (converged) return finish(slot, Stop::kConverged);

    const Rows& rows = slot.monitor.training();
    Penalty& penalty = slot.penalty;
    const bool tunes = tunes_at(slot.monitor.epoch());
    if (tunes) penalty.tune_precision(rows, slot.sse);
    slot.system.linearise(evaluator_, rows, slot.w, penalty.precision);
    if (tunes && std::isfinite(effective_parameters(slot)))
      penalty.tune_decay(rows, slot.sse, slot.w);
    slot.objective = penalty.objective(slot.sse, slot.w);

    const double gradient = 2 *
                            (slot.system.gradient() - penalty.decay.cwiseProduct(slot.w)).norm() /
                            rows.weight.sum();
    if (!std::isfinite(gradient)) return finish(slot, Stop::kDiverged);
    const bool warming_up = inverse_ && slot.monitor.epoch() < options_.evidence_start;
    if (gradient < options_.gradient_tol && !warming_up) finish(slot, Stop::kGradient);
  }

  bool tunes_at(Index epoch) const {
    const Index since = epoch - options_.evidence_start;
    return inverse_ && since >= 0 && since % options_.evidence_every == 0;
  }

  // Updates penalty.determined, unless rounding has made the system singular: then returns NaN.
  double effective_parameters(Slot& slot) {
    const double log_determinant =
        slot.system.effective_parameters(slot.w, slot.penalty.decay, *inverse_, determined_);
    if (!std::isfinite(log_determinant + determined_.sum())) return kNaN;
    slot.penalty.determined = determined_;
    return log_determinant;
  }

  void finish(Slot& slot, Stop stop) {
    const Index run = slot.monitor.run();
    slot.monitor.finish(stop, slot.w);
    if (!inverse_ || stop == Stop::kDiverged) return;
    const Rows& rows = slot.monitor.training();
    evaluator_.errors(rows, slot.w.data(), slot.sse, true);
    slot.system.linearise(evaluator_, rows, slot.w, slot.penalty.precision);
    results_.objective[run] =
        slot.penalty.neg_log_evidence(rows, slot.sse, slot.w, effective_parameters(slot));
    results_.effective[run] = slot.penalty.determined.sum();
    if (results_.history_epochs) {
      Eigen::Map<Vector>(results_.decay + run * slot.w.size(), slot.w.size()) = slot.penalty.decay;
    }
    for (Index o = 0; o < slot.sse.size(); ++o) {
      results_.noise[run * slot.sse.size() + o] = slot.penalty.noise(rows, slot.sse, o);
    }
  }

  const Batch& batch_;
  const Options& options_;
  const Results& results_;
  SplitCache splits_;
  Evaluator evaluator_;
  typename System::Workspace workspace_;
  Cholesky<T> cholesky_;
  std::optional<Inverse> inverse_;  // only for the evidence
  Index size_;
  Vector trial_, trial_sse_, determined_;
};

}  // namespace manyfit
