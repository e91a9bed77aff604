// An architecture, and where each layer's numbers lie.
#pragma once

#include <algorithm>
#include <vector>

#include "control.hpp"

namespace manyfit {

enum class Activation { kIdentity, kTanh, kLogistic, kRelu, kAsinh, kReciprocal, kSquare };
constexpr Activation kLastTrainable = Activation::kAsinh, kLastActivation = Activation::kSquare;

// A layer's weights are an (inputs + 1) x units matrix in row-major order, the biases last. A row
// of that matrix is a "fan": the weights that leave one input. Weight decay is set per fan.
struct Layer {
  int inputs, units;
  Activation activation;
  Index first_weight;
  int first_unit, first_fan;
};

struct Shape {
  std::vector<Layer> layers;
  int inputs = 0, outputs = 0, units = 0, fans = 0, widest = 0;
  Index weights = 0;
  // Above 0 in a closed loop, whose first lags * outputs inputs are its own past outputs, the
  // latest first. Its last layer reads the hidden units, if there are any, and then the inputs.
  int lags = 0;

  Shape(const std::vector<int>& sizes, const std::vector<Activation>& activations, int past = 0)
      : inputs(sizes.front()), outputs(sizes.back()), widest(inputs), lags(past) {
    for (std::size_t l = 0; l < activations.size(); ++l) {
      const int reads = sizes[l] + (lags && l ? inputs : 0);
      layers.push_back({reads, sizes[l + 1], activations[l], weights, units, fans});
      weights += Index{reads + 1} * sizes[l + 1];
      units += sizes[l + 1];
      fans += reads + 1;
      widest = std::max(widest, sizes[l + 1]);
    }
  }

  int depth() const { return static_cast<int>(layers.size()); }
  const Layer& last() const { return layers.back(); }

  // Calls visit(fan, its first weight, its number of weights).
  template <class Visit>
  void for_each_fan(Visit&& visit) const {
    for (const Layer& layer : layers) {
      for (int i = 0; i <= layer.inputs; ++i) {
        visit(layer.first_fan + i, layer.first_weight + Index{i} * layer.units, layer.units);
      }
    }
  }
};

}  // namespace manyfit
