// One step in time of a closed loop: y = tanh(x W) V + x L, where x ends in a 1.
//
// Time is serial, so the lanes hold the units: the hidden ones, and then the linear path's outputs.
#pragma once

#include "net/activation.hpp"

namespace manyfit::MANYFIT_PRECISION {

class Loop {
 public:
  const int inputs, outputs, hidden, fed;  // The first `fed` inputs are past outputs.
  const int hidden_packs;

  explicit Loop(const Shape& shape)
      : inputs(shape.inputs),
        outputs(shape.outputs),
        hidden(shape.units - outputs),
        fed(shape.lags * outputs),
        hidden_packs(static_cast<int>(ceil_div(hidden, kLanes))),
        packs_(static_cast<int>(ceil_div(shape.units, kLanes))),
        first_(Index{packs_} * (inputs + 1)),
        second_(Index{hidden_packs} * outputs),
        sums_(packs_),
        units_(hidden_packs) {
    std::fill_n(first_.data(), Index{packs_} * (inputs + 1), splat(0.0));
    std::fill_n(second_.data(), Index{hidden_packs} * outputs, splat(0.0));
  }

  void set_weights(const Real* w) {
    const Real* last = w + Index{inputs + 1} * hidden;
    for (Index i = 0; i <= inputs; ++i) {
      for (int j = 0; j < hidden + outputs; ++j) {
        reals(&first_[j / kLanes * Index{inputs + 1} + i])[j % kLanes] =
            j < hidden ? w[i * hidden + j] : last[(hidden + i) * outputs + j - hidden];
      }
    }
    for (Index o = 0; o < outputs; ++o) {
      for (Index j = 0; j < hidden; ++j)
        reals(&second_[o * hidden_packs])[j] = last[j * outputs + o];
    }
  }

  // `past` has the fed inputs, and `given` the others.
  MANYFIT_INLINE void step(const Real* past, const double* given, Real* y) {
    for (int p = 0; p < packs_; ++p) {
      const Pack* fans = &first_[p * Index{inputs + 1}];
      const auto plus = [&](Pack sum, int i) {
        return add_product(sum, fans[fed + i], splat(static_cast<Real>(given[i])));
      };
      // Only the latest outputs must wait for the step before, so they come last.
      Pack sum = fans[inputs], other = splat(0.0);
      int i = 0;
      for (; i + 1 < inputs - fed; i += 2) sum = plus(sum, i), other = plus(other, i + 1);
      sum = other + (i < inputs - fed ? plus(sum, i) : sum);
      for (int k = fed - 1; k >= 0; --k) sum = add_product(sum, fans[k], splat(past[k]));
      sums_[p] = sum;
      if (p >= hidden_packs) continue;
      activate(Activation::kTanh, &sum, 1);
      units_[p] = sum;
    }
    for (int o = 0; o < outputs; ++o) {
      Pack sum = splat(0.0);
      for (int p = 0; p < hidden_packs; ++p) sum = add_product(sum, units_[p], onward(o, p));
      y[o] = reals(sums_.data())[hidden + o] + (hidden ? total<Real>(sum) : 0);
    }
  }

  // Of the last step: a hidden unit, and an output's derivatives by the summed inputs of some.
  Real unit(int j) const { return reals(units_.data())[j]; }
  Pack deltas(int output, int p) const {
    Pack delta = onward(output, p);
    apply_slope(Activation::kTanh, &units_[p], &delta, 1);
    return delta;
  }

  // The output's derivative by an input, given its `deltas`.
  Real slope(int output, int input, const Pack* deltas) const {
    const auto fan = [&](int p) { return &first_[p * Index{inputs + 1} + input]; };
    Pack sum = splat(0.0);
    for (int p = 0; p < hidden_packs; ++p) sum = add_product(sum, deltas[p], *fan(p));
    return total<Real>(sum) + reals(fan((hidden + output) / kLanes))[(hidden + output) % kLanes];
  }

 private:
  Pack onward(int output, int p) const { return second_[Index{output} * hidden_packs + p]; }

  const int packs_;
  Buffer<Pack> first_, second_, sums_, units_;
};

}  // namespace manyfit::MANYFIT_PRECISION
