// The forward and backward passes over one block of rows.
#pragma once

#include "linalg/tiles.hpp"
#include "net/activation.hpp"

namespace manyfit::MANYFIT_PRECISION {

constexpr int kBlockPacks = 32;
constexpr int kBlockRows = kBlockPacks * kLanes;

// One quantity over a block of rows. The spare Pack staggers neighbouring lines over cache sets.
struct Line {
  Pack at[kBlockPacks + 1];
};

inline const Line& ones() {
  static const Line line = [] {
    Line made;
    std::fill(std::begin(made.at), std::end(made.at), splat(1.0));
    return made;
  }();
  return line;
}

// out[j] = bias[j] + the sum over i of w[i * in_stride + j * out_stride] * in[i]; bias may be null.
template <class T>
MANYFIT_INLINE void mix(const T* w, Index in_stride, Index out_stride, const T* bias,
                        const Line* in, int ins, Line* out, int outs, int packs) {
  constexpr int kUnits = kTileCols == 8 ? 4 : 3, kPacks = kTileCols == 8 ? 6 : 4;
  for (int j = 0; j < outs; j += kUnits) {
    with_size<kUnits>(outs - j, [&](auto units) {
      for (int n = 0; n < packs; n += kPacks) {
        with_size<kPacks>(packs - n, [&](auto width) {
          Tile<decltype(units)::value, decltype(width)::value> tile;
          tile.each([&](Pack& sum, int r, int) { sum = bias ? splat(bias[j + r]) : splat(0.0); });
          for (int i = 0; i < ins; ++i) {
            tile.add_outer([&](int r) { return splat(w[i * in_stride + (j + r) * out_stride]); },
                           [&](int c) { return in[i].at[n + c]; });
          }
          tile.each([&](Pack sum, int r, int c) { out[j + r].at[n + c] = sum; });
        });
      }
    });
  }
}

inline const Line* inputs_of(const Layer& layer, const Line* x, const Line* units) {
  return layer.first_unit == 0 ? x : units + layer.first_unit - layer.inputs;
}

template <class T>
MANYFIT_KERNEL void summed_inputs(const Layer& layer, const T* weights, const Line* x,
                                  const Line* units, Line* out, int packs) {
  const T* w = weights + layer.first_weight;
  mix(w, layer.units, 1, w + Index{layer.inputs} * layer.units, inputs_of(layer, x, units),
      layer.inputs, out, layer.units, packs);
}

// Fills `units` with the value of every unit.
template <class T>
MANYFIT_KERNEL void forward(const Shape& shape, const T* weights, const Line* x, Line* units,
                            int packs) {
  for (const Layer& layer : shape.layers) {
    Line* out = units + layer.first_unit;
    summed_inputs(layer, weights, x, units, out, packs);
    for (int j = 0; j < layer.units; ++j) activate(layer.activation, out[j].at, packs);
  }
}

// A delta is a derivative by a unit's summed input. Given `above`, the deltas of `count` units of
// layer l starting at `first` (the rest being zero), fills `below` with those of layer l - 1.
template <class T>
MANYFIT_KERNEL void backward(const Shape& shape, int l, const T* weights, const Line* units,
                             const Line* above, int first, int count, Line* below, int packs) {
  const Layer &layer = shape.layers[l], &lower = shape.layers[l - 1];
  mix<T>(weights + layer.first_weight + first, 1, layer.units, nullptr, above, count, below,
         lower.units, packs);
  for (int j = 0; j < lower.units; ++j) {
    apply_slope(lower.activation, units[lower.first_unit + j].at, below[j].at, packs);
  }
}

// The Jacobian in factors: d output / d weight(i, j) = input i of the layer times delta j.
// `deltas` has a line per unit. The output's own line comes in holding the factor by which its rows
// are to be scaled; the lines of the other outputs are left alone.
inline void output_deltas(const Shape& shape, int output, const Real* weights, const Line* units,
                          Line* deltas, int packs) {
  const int unit = shape.last().first_unit + output;
  apply_slope(shape.last().activation, units[unit].at, deltas[unit].at, packs);
  for (int l = shape.depth() - 1; l > 0; --l) {
    const bool top = l == shape.depth() - 1;
    const Layer& layer = shape.layers[l];
    backward(shape, l, weights, units, deltas + (top ? unit : layer.first_unit), top ? output : 0,
             top ? 1 : layer.units, deltas + shape.layers[l - 1].first_unit, packs);
  }
}

}  // namespace manyfit::MANYFIT_PRECISION
