// Levenberg-Marquardt on a queue of runs.
//
// Each lane of a T holds a run. A round factors all their systems at once, then tries each run's
// step on its own rows. A run that accepts is linearised again, one that rejects keeps its system,
// and one that stops hands its lane to the next, so no lane ever waits for another.
//
// Single precision hands a run over to double at any sign that its digits are what stops it.
#pragma once

#include <optional>

#include "linalg/cholesky.hpp"
#include "solve/monitor.hpp"
#include "solve/penalty.hpp"

namespace manyfit::MANYFIT_PRECISION {

template <class T, template <class> class SystemOf>
class Levenberg {
  using System = SystemOf<T>;

 public:
  Levenberg(const Call& call, Index size, Index rows)
      : call_(call),
        batch_(call.batch),
        options_(batch_.options),
        results_(call.results),
        splits_(batch_, call.roles(), options_.curvature_rows),
        evaluator_(batch_, call.control, rows),
        workspace_(batch_.shape, size, call.control.threads),
        cholesky_(size, call.control, workspace_.sources(), workspace_.values()),
        size_(size),
        trial_(batch_.shape.weights),
        trial_sse_(batch_.shape.outputs),
        determined_(batch_.shape.fans) {
    if (options_.solver == Solver::kBayes) inverse_.emplace(size, call.control);
  }

  void train(const std::vector<Index>& runs) {
    const int lanes = static_cast<int>(std::min<std::size_t>(kNetworks<T>, runs.size()));
    std::vector<Slot> slots;
    slots.reserve(lanes);
    for (int k = 0; k < lanes; ++k) {
      slots.push_back({Monitor(call_, evaluator_),
                       Penalty(batch_),
                       System(batch_.shape, size_, workspace_),
                       {},
                       trial_sse_});
    }
    for (auto next = runs.begin();;) {
      const Real *systems[kNetworks<T>] = {}, *any = nullptr;
      for (int k = 0; k < lanes; ++k) {
        Slot& slot = slots[k];
        while (!slot.monitor.live() && next != runs.end()) begin(slot, *next++);
        if (!slot.monitor.live()) continue;
        any = systems[k] = slot.system.damped(slot.w, step_decay(slot), slot.mu);
      }
      if (!any) return;
      for (const Real*& system : systems) system = system ? system : any;
      cholesky_.factor(systems);
      cholesky_.solve();
      for (int k = 0; k < lanes; ++k) {
        if (slots[k].monitor.live()) try_step(slots[k], cholesky_.solution(k));
      }
    }
  }

 private:
  static constexpr double kLeastDamping = 1e-20, kMostDamping = 1e10;  // as in trainlm
  // A system that is singular, or whose damping is lost in rounding, counts 2, and a step that
  // stands -1. Past this, single precision is taken to set the damping.
  static constexpr int kMostSingular = 5;
  static constexpr Real kMomentum = 0.4;
  static constexpr Real kHolding = 1e18;  // a decay that keeps a weight at 0
  // Shares that serve misjudge a step's curvature up to 6 times, and those that fail, 100 times.
  // They are checked in each of the first few epochs, and then once in as many.
  static constexpr double kMostMisjudged = 20;
  static constexpr Index kCheckEvery = 6;

  struct Slot {
    Monitor monitor;
    Penalty penalty;
    System system;
    Vector w;
    Doubles sse;
    double mu = 0, objective = 0;
    Index turn = 0;  // of the shares of the rows
    int singular = 0;
    bool unchecked = false;
    Vector downhill{};  // J'e - decay w
    Vector before{};    // w an epoch ago, where the curvature comes from shares
  };

  void begin(Slot& slot, Index run) {
    const double* state = slot.monitor.begin(run, splits_.of(run), slot.w);
    state ? slot.penalty.restore(state + 1) : slot.penalty.reset();
    slot.mu = state ? *state : options_.damping;
    slot.turn = slot.monitor.training().shares.empty() ? kAllRows : 0;
    slot.singular = 0, slot.before.resize(0);
    evaluator_.errors(slot.monitor.training(), slot.w.data(), slot.sse, true);
    end_epoch(slot, false);
  }

  // Whether a weight is at its bound, which is 0, and the way downhill leads past it.
  bool is_held(const Slot& slot, Index i) const {
    return slot.w[i] == 0 && !batch_.allows(i, slot.downhill[i]);
  }

  const Vector& step_decay(const Slot& slot) {
    if (!batch_.allowed) return slot.penalty.decay;
    holding_ = slot.penalty.decay;
    for (Index i = 0; i < slot.w.size(); ++i) holding_[i] += is_held(slot, i) ? kHolding : 0;
    return holding_;
  }

  // The others' step is cut off at the bounds (projected Newton; Bertsekas 1982).
  void project(const Slot& slot, Vector& w) const {
    for (Index i = 0; batch_.allowed && i < w.size(); ++i) {
      if (is_held(slot, i) || !batch_.allows(i, w[i])) w[i] = 0;
    }
  }

  // A step stands only if the objective strictly falls. A retry is no epoch.
  void try_step(Slot& slot, const Real* solution) {
    slot.system.step(solution, slot.w, trial_);
    // Saturated units make the system singular. That is routine: damp harder and try again.
    if (std::isfinite(trial_.sum())) {
      if (std::exchange(slot.unchecked, false) && !share_holds(slot)) return;
      project(slot, trial_);
      double objective = objective_at(slot, trial_);
      if (objective < slot.objective && slot.before.size()) {
        objective = with_momentum(slot, objective);
      }
      const double gain = slot.objective - objective;
      // A gain that is lost in rounding counts as none, unless `tol` asks for more digits.
      // So a run that is exact under its first decay goes on until the evidence has tuned it.
      const bool is_lost = (kSingle || inverse_) && std::abs(gain) < rounding(slot);
      if (kSingle && is_lost && options_.tol * slot.objective < rounding(slot)) {
        return hand_over(slot);
      }
      if (gain > 0 || is_lost) {
        slot.singular = std::max(slot.singular - 1, 0) + (kSingle && is_undamped(slot) ? 2 : 0);
        if (slot.turn != kAllRows) slot.before = slot.w;
        slot.w.swap(trial_), slot.sse.swap(trial_sse_);
        slot.mu = std::max(slot.mu * options_.damping_down, kLeastDamping);
        // With the evidence, only the first step under a new decay shows whether it has settled.
        const bool telling = !inverse_ || tunes_at(slot.monitor.epoch());
        return end_epoch(slot, telling && gain < options_.tol * slot.objective);
      }
    } else if (kSingle && (slot.singular += 2) > kMostSingular) {
      return hand_over(slot);
    }
    slot.mu *= options_.damping_up;
    if (!(slot.mu <= kMostDamping)) finish(slot, Stop::kDamping);
  }

  double objective_at(const Slot& slot, const Vector& w) {
    evaluator_.errors(slot.monitor.training(), w.data(), trial_sse_, true);
    return slot.penalty.objective(trial_sse_, w);
  }

  // Whether the step's curvature on all rows is about what the share promised. Where a few rows
  // hold most of it, as with saturated units, the run takes all rows from here on.
  bool share_holds(Slot& slot) {
    const Rows& rows = slot.monitor.training();
    const Vector& decay = slot.penalty.decay;
    const Vector d = trial_ - slot.w;
    const double promised =
        d.dot(slot.system.gradient() - decay.cwiseProduct(slot.w)) - slot.mu * d.squaredNorm();
    const double exact =
        decay.dot(d.cwiseAbs2()) +
        evaluator_.curvature_along(rows, slot.w.data(), slot.penalty.precision, d.data());
    if (exact <= kMostMisjudged * std::abs(promised)) return true;
    slot.turn = kAllRows, slot.before.resize(0);
    evaluator_.errors(rows, slot.w.data(), slot.sse, true);
    slot.system.linearise(evaluator_, rows, slot.w, slot.penalty.precision, kAllRows);
    return false;
  }

  // Steps under inexact curvature zigzag, so a part of the last one is added if that gains more.
  double with_momentum(const Slot& slot, double objective) {
    further_ = trial_ + kMomentum * (slot.w - slot.before);
    project(slot, further_);
    if (objective_at(slot, further_) < objective) {
      trial_.swap(further_);
    } else {
      objective_at(slot, trial_);  // The evaluator must keep the units of the winner.
    }
    return slot.penalty.objective(trial_sse_, trial_);
  }

  // Whether the damping is far under the rounding of J'J, whose size is about the rows' weight.
  bool is_undamped(const Slot& slot) const {
    const double lost = kEpsilon / 1000 * slot.monitor.training().weight.sum();
    return slot.mu < lost && slot.penalty.decay.minCoeff() < lost;
  }

  // About how far rounding moves the objective: in its sum, and in each residual.
  double rounding(const Slot& slot) const {
    const Rows& rows = slot.monitor.training();
    const double each = std::sqrt(slot.objective * rows.squares / rows.count());
    return 2 * kEpsilon * (slot.objective + 2 * each);
  }

  void end_epoch(Slot& slot, bool converged) {
    const Stop stop = slot.monitor.observe(slot.w, slot.sse, slot.mu);
    if (stop != Stop::kNone) return finish(slot, stop);
    if (converged) return finish(slot, Stop::kConverged);
    if (kSingle && (slot.monitor.is_nearly_exact(slot.sse) || slot.singular > kMostSingular)) {
      return hand_over(slot);
    }

    const Rows& rows = slot.monitor.training();
    Penalty& penalty = slot.penalty;
    const bool tunes = tunes_at(slot.monitor.epoch());
    if (tunes) penalty.tune_precision(rows, slot.sse);
    slot.system.linearise(evaluator_, rows, slot.w, penalty.precision, slot.turn);
    slot.unchecked =
        slot.turn != kAllRows && (slot.turn < kCheckEvery || slot.turn % kCheckEvery == 0);
    slot.turn += slot.turn != kAllRows;
    if (tunes && std::isfinite(effective_parameters(slot))) {
      penalty.tune_decay(rows, slot.sse, slot.w);
    } else if (tunes && kSingle) {
      return hand_over(slot);
    }
    slot.objective = penalty.objective(slot.sse, slot.w);

    const bool can_tell = !kSingle || options_.gradient_tol >= kEpsilon;
    if (!can_tell && !batch_.allowed) return;
    trial_ = slot.downhill = slot.system.gradient() - penalty.decay.cwiseProduct(slot.w);
    if (!can_tell) return;
    for (Index i = 0; batch_.allowed && i < slot.w.size(); ++i) trial_[i] *= !is_held(slot, i);
    const double gradient = 2 * trial_.norm() / rows.weight.sum();
    if (!std::isfinite(gradient)) return finish(slot, Stop::kDiverged);
    if (gradient < options_.gradient_tol && (tunes || !inverse_)) finish(slot, Stop::kGradient);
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

  void hand_over(Slot& slot) {
    std::vector<double> state{std::min(slot.mu, options_.damping)};
    slot.penalty.save(state);
    slot.monitor.hand_over(slot.w, std::move(state));
  }

  void finish(Slot& slot, Stop stop) {
    // In single precision, these two may only mean that the digits have run out.
    if (kSingle && (stop == Stop::kDamping || stop == Stop::kGradient)) return hand_over(slot);
    const Index run = slot.monitor.run();
    trial_ = slot.w;  // Finishing puts the best weights in their place.
    slot.monitor.finish(stop, slot.w);
    if (!inverse_) return;
    results_.objective[run] = kNaN;
    if (stop == Stop::kDiverged) return;
    const Rows& rows = slot.monitor.training();
    evaluator_.errors(rows, slot.w.data(), slot.sse, true);
    slot.system.linearise(evaluator_, rows, slot.w, slot.penalty.precision, kAllRows);
    results_.objective[run] =
        slot.penalty.neg_log_evidence(rows, slot.sse, slot.w, effective_parameters(slot));
    if (kSingle && std::isnan(results_.objective[run])) {
      slot.monitor.reopen(run), slot.w.swap(trial_);
      return hand_over(slot);
    }
    results_.effective[run] = slot.penalty.determined.sum();
    if (results_.history_epochs) {
      std::copy_n(slot.penalty.decay.data(), slot.w.size(), results_.decay + run * slot.w.size());
    }
    for (Index o = 0; o < slot.sse.size(); ++o) {
      results_.noise[run * slot.sse.size() + o] = slot.penalty.noise(rows, slot.sse, o);
    }
  }

  const Call& call_;
  const Batch& batch_;
  const Options& options_;
  const Results& results_;
  SplitCache splits_;
  Evaluator evaluator_;
  typename System::Workspace workspace_;
  Cholesky<T> cholesky_;
  std::optional<Inverse> inverse_;  // only for the evidence
  Index size_;
  Vector trial_, further_, holding_;
  Doubles trial_sse_, determined_;
};

}  // namespace manyfit::MANYFIT_PRECISION
