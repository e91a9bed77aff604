// Outputs and Jacobians of given networks on a row-major table. For double.cpp alone.
#pragma once

#include "kernels.hpp"
#include "net/passes.hpp"

namespace manyfit::MANYFIT_PRECISION {

// Calls visit(first row, rows, packs, their inputs as lines) for each block of x.
template <class Visit>
void for_each_block(const Shape& shape, const double* x, Index rows, Visit&& visit) {
  const Buffer<Line> lines(shape.inputs);
  for (Index first = 0; first < rows; first += kBlockRows) {
    const int count = static_cast<int>(std::min<Index>(kBlockRows, rows - first));
    const int packs = static_cast<int>(ceil_div(count, kLanes));
    for (int i = 0; i < shape.inputs; ++i) {
      lines[i].at[packs - 1] = splat(0.0);
      for (int n = 0; n < count; ++n) reals(&lines[i])[n] = x[(first + n) * shape.inputs + i];
    }
    visit(first, count, packs, lines.data());
  }
}

void predict(const Shape& shape, const double* weights, Index groups, Index members,
             const double* x, Index rows, double* out) {
  const Buffer<Line> units(shape.units), sums(shape.outputs);
  const Line* outputs = &units[shape.last().first_unit];
  for_each_block(shape, x, rows, [&](Index first, int count, int packs, const Line* inputs) {
    for (Index group = 0; group < groups; ++group) {
      for (Index m = 0; m < members; ++m) {
        forward(shape, weights + (group * members + m) * shape.weights, inputs, units.data(),
                packs);
        for (int o = 0; o < shape.outputs; ++o) {
          for (int n = 0; n < packs; ++n) {
            sums[o].at[n] = m ? sums[o].at[n] + outputs[o].at[n] : outputs[o].at[n];
          }
        }
      }
      double* to = out + (group * rows + first) * shape.outputs;
      for (int o = 0; o < shape.outputs; ++o) {
        for (int n = 0; n < packs; ++n) sums[o].at[n] = sums[o].at[n] / splat(1.0 * members);
        for (int n = 0; n < count; ++n) to[Index{n} * shape.outputs + o] = reals(&sums[o])[n];
      }
    }
  });
}

void jacobian(const Shape& shape, const double* weights, const double* x, Index rows, double* out) {
  const Buffer<Line> units(shape.units), deltas(shape.units);
  for_each_block(shape, x, rows, [&](Index first, int count, int packs, const Line* inputs) {
    forward(shape, weights, inputs, units.data(), packs);
    for (int o = 0; o < shape.outputs; ++o) {
      std::fill_n(&deltas[shape.last().first_unit], shape.outputs, Line{});
      deltas[shape.last().first_unit + o] = ones();
      output_deltas(shape, o, weights, units.data(), deltas.data(), packs);
      for (int n = 0; n < count; ++n) {
        double* to = out + ((first + n) * shape.outputs + o) * shape.weights;
        for (const Layer& layer : shape.layers) {
          const Line* in = inputs_of(layer, inputs, units.data());
          for (int i = 0; i <= layer.inputs; ++i) {
            const double a = i < layer.inputs ? reals(in + i)[n] : 1;
            for (int j = 0; j < layer.units; ++j) {
              *to++ = a * reals(&deltas[layer.first_unit + j])[n];
            }
          }
        }
      }
    }
  });
}

}  // namespace manyfit::MANYFIT_PRECISION
