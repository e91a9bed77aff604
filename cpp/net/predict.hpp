// Outputs of given networks on a row-major table. For double.cpp alone.
#pragma once

#include "kernels.hpp"
#include "net/passes.hpp"

namespace manyfit::MANYFIT_PRECISION {

void predict(const Shape& shape, const double* weights, Index groups, Index members,
             const double* x, Index rows, double* out) {
  const Buffer<Line> inputs(shape.inputs), units(shape.units), sums(shape.outputs);
  const Line* outputs = &units[shape.last().first_unit];
  for (Index first = 0; first < rows; first += kBlockRows) {
    const int count = static_cast<int>(std::min<Index>(kBlockRows, rows - first));
    const int packs = static_cast<int>(ceil_div(count, kLanes));
    for (int i = 0; i < shape.inputs; ++i) {
      inputs[i].at[packs - 1] = splat(0.0);
      for (int n = 0; n < count; ++n) reals(&inputs[i])[n] = x[(first + n) * shape.inputs + i];
    }
    for (Index group = 0; group < groups; ++group) {
      for (Index m = 0; m < members; ++m) {
        forward(shape, weights + (group * members + m) * shape.weights, inputs.data(), units.data(),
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
  }
}

}  // namespace manyfit::MANYFIT_PRECISION
