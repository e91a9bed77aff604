// Gradient descent with momentum, and Adam (Kingma and Ba 2015), on a queue of runs.
//
// Each lane of a T holds a run, with its own rows and its own place in its epoch, and is refilled
// when the run stops. The loss is (SSE + decay * |w|^2) / (2 * the sum of the training weights).
#pragma once

#include "solve/monitor.hpp"

namespace manyfit::MANYFIT_PRECISION {

template <class T>
class Descent {
 public:
  // `rows` is the most that any of the runs takes in one step.
  Descent(const Call& call, Index rows)
      : batch_(call.batch),
        shape_(batch_.shape),
        options_(batch_.options),
        splits_(batch_, call.roles()),
        evaluator_(call.batch, call.control, 0),
        packs_(ceil_div(rows, kSpan<T>)),
        length_(round_up(shape_.weights * kWidth, kLanes)),
        staged_(ceil_div(packs_, kBlockPacks) * Block::lines(shape_)),
        lines_(call.control.threads * Index{shape_.units + 2 * shape_.widest}),
        pointers_(call.control.threads * Index{2 * shape_.widest + 1}),
        w_(Vector::Zero(length_)),
        velocity_(w_),
        square_(w_),
        decay_(w_),
        sums_(length_ + kLanes + shape_.outputs * kWidth),
        one_(shape_.weights),
        sse_(shape_.outputs) {
    slots_.reserve(kWidth);
    for (int k = 0; k < kWidth; ++k) {
      slots_.push_back({Monitor(call, evaluator_), {}});
      stage(k, nullptr, 0);
    }
  }

  void train(const std::vector<Index>& runs) {
    for (auto next = runs.begin();;) {
      bool any = false;
      for (int k = 0; k < kWidth; ++k) {
        while (!prepare(k) && next != runs.end()) begin(k, *next++);
        any |= slots_[k].monitor.live();
      }
      if (!any) return;
      evaluator_.team.sum(ceil_div(packs_, kBlockPacks), sums_,
                          [&](int member, Index b, Real* into) { add_gradient(member, b, into); });
      // The pass over a full batch gives the error of the epoch before it at no cost.
      for (int k = 0; k < kWidth; ++k) {
        if (!slots_[k].monitor.live() || !slots_[k].full) continue;
        for (int o = 0; o < shape_.outputs; ++o) sse_[o] = sums_[length_ + kLanes + o * kWidth + k];
        end_epoch(k);
      }
      options_.solver == Solver::kAdam ? update<true>() : update<false>();
    }
  }

 private:
  static constexpr int kWidth = kNetworks<T>;
  static constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kLeastRoot = 1e-8;

  struct Slot {
    Monitor monitor;
    std::vector<Index> order;
    Index cursor = 0, stalled = 0;
    std::uint64_t key = 0;
    bool full = false;
    double scale = 0;  // turns the step's sum into an estimate of the loss's gradient
    double lowest = 0, steepest = 0, beta1_power = 0, beta2_power = 0;
  };

  Eigen::Map<Vector, 0, Eigen::InnerStride<kWidth>> lane(Vector& values, int k) const {
    return {values.data() + k, shape_.weights};
  }

  Block block(Index b) const {
    return {shape_, &staged_[b * Block::lines(shape_)],
            static_cast<int>(std::min<Index>(kBlockPacks, packs_ - b * kBlockPacks))};
  }

  void stage(int k, const Index* rows, Index count) {
    constexpr Index kRows = kBlockPacks * kSpan<T>;
    for (Index n = 0; n < packs_ * kSpan<T>; ++n) {
      block(n / kRows).put(batch_, n < count ? rows[n] : -1, n % kRows * kWidth + k);
    }
  }

  void begin(int k, Index run) {
    Slot& slot = slots_[k];
    const double* state = slot.monitor.begin(run, splits_.of(run), one_);
    lane(w_, k) = one_;
    lane(velocity_, k).setZero(), lane(square_, k).setZero();
    const Rows& rows = slot.monitor.training();
    slot.scale = 1 / rows.weight.sum();
    shape_.for_each_fan([&](int fan, Index first, int count) {
      lane(decay_, k).segment(first, count).setConstant(batch_.decay[fan] * slot.scale);
    });
    slot.order = rows.index;
    slot.cursor = rows.count(), slot.key = batch_.keys[run], slot.stalled = 0;
    slot.lowest = slot.steepest = kInfinity, slot.beta1_power = slot.beta2_power = 1;
    if (state) {
      slot.beta1_power = *state++, slot.beta2_power = *state++;
      for (Vector* values : {&velocity_, &square_}) {
        for (Real& value : lane(*values, k)) value = *state++;
      }
    }
    slot.full = rows.count() <= options_.batch_size;
    if (slot.full) stage(k, slot.order.data(), rows.count());
  }

  // Stages a lane's next mini-batch. Returns whether it has a step to take.
  bool prepare(int k) {
    Slot& slot = slots_[k];
    if (!slot.monitor.live() || slot.full) return slot.monitor.live();
    const Rows& rows = slot.monitor.training();
    if (slot.cursor == rows.count()) {
      one_ = lane(w_, k);
      evaluator_.errors(rows, one_.data(), sse_);
      end_epoch(k);
      if (!slot.monitor.live()) return false;
      shuffle(slot.order, slot.key);
      slot.cursor = 0;
    }
    const Index count = std::min(options_.batch_size, rows.count() - slot.cursor);
    stage(k, &slot.order[slot.cursor], count);
    slot.cursor += count;
    slot.scale = static_cast<double>(rows.count()) / (count * rows.weight.sum());
    return true;
  }

  // sse_ holds the lane's training errors. Single steps are noisy, so a run has converged only when
  // `patience` epochs in a row fail to beat the lowest error by the factor 1 - tol.
  void end_epoch(int k) {
    Slot& slot = slots_[k];
    if (slot.monitor.watches_weights()) one_ = lane(w_, k);
    Stop stop = slot.monitor.observe(one_, sse_, kNaN);
    if (sse_.sum() < slot.lowest * (1 - options_.tol)) {
      slot.lowest = sse_.sum(), slot.stalled = 0;
    } else {
      ++slot.stalled;
    }
    if (stop == Stop::kNone) {
      if (4 * slot.steepest < options_.gradient_tol * options_.gradient_tol) stop = Stop::kGradient;
      if (options_.tol > 0 && slot.stalled >= options_.patience) stop = Stop::kConverged;
    }
    slot.steepest = 0;
    const bool runs_out = kSingle && (stop == Stop::kGradient ||
                                      (stop == Stop::kNone && slot.monitor.is_nearly_exact(sse_)));
    if (stop == Stop::kNone && !runs_out) return;
    one_ = lane(w_, k);
    if (!runs_out) return slot.monitor.finish(stop, one_);
    std::vector<double> state{slot.beta1_power, slot.beta2_power};
    for (Vector* values : {&velocity_, &square_}) {
      for (const Real value : lane(*values, k)) state.push_back(value);
    }
    slot.monitor.hand_over(one_, std::move(state));
  }

  // Adds a block's J'e, by backpropagation, and after it the block's squared errors.
  MANYFIT_KERNEL void add_gradient(int member, Index b, Real* into) {
    const Block rows = block(b);
    const T* w = reinterpret_cast<const T*>(w_.data());
    T *gradient = reinterpret_cast<T*>(into), *sse = reinterpret_cast<T*>(into + length_ + kLanes);
    Line* units = &lines_[member * Index{shape_.units + 2 * shape_.widest}];
    Line *deltas = units + shape_.units, *below = deltas + shape_.widest;
    const Pack** left = &pointers_[member * Index{2 * shape_.widest + 1}];
    const Pack** right = left + shape_.widest + 1;

    forward(shape_, w, rows.x, units, rows.packs);
    const Line* predicted = units + shape_.last().first_unit;
    for (int o = 0; o < shape_.outputs; ++o) {
      Pack sum = splat(0.0);
      for (int n = 0; n < rows.packs; ++n) {
        const Pack e = rows.residual(o, predicted, n);
        sum = add_product(sum, e, e);
        deltas[o].at[n] = e * rows.root_weight[o].at[n];
      }
      sse[o] = sse[o] + total<T>(sum);
      apply_slope(shape_.last().activation, predicted[o].at, deltas[o].at, rows.packs);
    }
    for (int l = shape_.depth() - 1; l >= 0; --l) {
      const Layer& layer = shape_.layers[l];
      const Line* in = inputs_of(layer, rows.x, units);
      for (int i = 0; i < layer.inputs; ++i) left[i] = in[i].at;
      left[layer.inputs] = ones().at;
      for (int j = 0; j < layer.units; ++j) right[j] = deltas[j].at;
      add_dots(left, layer.inputs + 1, right, layer.units, rows.packs,
               gradient + layer.first_weight, layer.units);
      if (l > 0) backward(shape_, l, w, units, deltas, 0, layer.units, below, rows.packs);
      std::swap(deltas, below);
    }
  }

  template <bool Adam>
  void update() {
    T scales{}, rates{};
    for (int k = 0; k < kWidth; ++k) {
      Slot& slot = slots_[k];
      slot.beta1_power *= kBeta1, slot.beta2_power *= kBeta2;
      reals(&scales)[k] = slot.scale;
      reals(&rates)[k] = options_.learning_rate *
                         (Adam ? std::sqrt(1 - slot.beta2_power) / (1 - slot.beta1_power) : 1);
    }
    const Pack scale = splat(scales), rate = splat(rates);
    const Pack keep = splat(Adam ? kBeta1 : options_.momentum);
    Real *w = w_.data(), *velocity = velocity_.data(), *square = square_.data();
    const Real *sums = sums_.data(), *decay = decay_.data();
    Pack norm = splat(0.0);
    for (Index i = 0; i < length_; i += kLanes) {
      const Pack downhill = sub_product(scale * load(sums + i), load(decay + i), load(w + i));
      norm = add_product(norm, downhill, downhill);
      Pack step =
          add_product(Adam ? splat(1 - kBeta1) * downhill : downhill, keep, load(velocity + i));
      store(velocity + i, step);
      if constexpr (Adam) {
        const Pack mean_square =
            add_product(splat(1 - kBeta2) * downhill * downhill, splat(kBeta2), load(square + i));
        store(square + i, mean_square);
        step = step / (root(mean_square) + splat(kLeastRoot));
      }
      store(w + i, add_product(load(w + i), rate, step));
    }
    for (Index i = 0; batch_.allowed && i < shape_.weights * kWidth; ++i) {
      if (!batch_.allows(i / kWidth, w[i])) w[i] = velocity[i] = 0;
    }
    const T norms = total<T>(norm);
    for (int k = 0; k < kWidth; ++k) {
      slots_[k].steepest = std::max<double>(slots_[k].steepest, reals(&norms)[k]);
    }
  }

  const Batch& batch_;
  const Shape& shape_;
  const Options& options_;
  SplitCache splits_;
  Evaluator evaluator_;
  Index packs_, length_;
  Buffer<Line> staged_, lines_;
  std::vector<const Pack*> pointers_;
  Vector w_, velocity_, square_, decay_;  // weights x lanes
  Vector sums_;                           // J'e like w_, a gap, then the SSE by output and lane
  Vector one_;                            // of a single lane
  Doubles sse_;                           // likewise
  std::vector<Slot> slots_;
};

}  // namespace manyfit::MANYFIT_PRECISION
