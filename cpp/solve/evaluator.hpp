// One network on a set of rows: its squared errors, and the factors of its Jacobian.
#pragma once

#include <optional>

#include "linalg/team.hpp"
#include "solve/simulator.hpp"

namespace manyfit::MANYFIT_PRECISION {

// The Jacobian and residuals of a block of rows, each row scaled by the root of its weight.
struct Factors {
  const Line *x, *units;
  // Per output: the units' deltas (of the output layer, only its own), then its residuals.
  const Line* deltas;
  int packs;
};

class Evaluator {
 public:
  Team team;
  std::optional<Simulator> simulator;  // for a closed loop, which has no use for the rest

  Evaluator(const Batch& batch, const Control& control, Index training_rows)
      : team(control),
        shape_(batch.shape),
        kept_blocks_(std::min(ceil_div(training_rows, kBlockRows),
                              kKeptBytes / static_cast<Index>(shape_.units * sizeof(Line)))),
        kept_(kept_blocks_ * shape_.units),
        scratch_(team.size() * scratch_lines()) {
    if (shape_.lags) simulator.emplace(batch, control);
  }

  // sse = the weighted sum of squared errors, per output. With `keep`, factors() may follow.
  void errors(const Rows& rows, const Real* weights, Doubles& sse, bool keep = false) {
    if (simulator) return simulator->errors(rows, weights, sse);
    team.sum(rows.blocks(), sse, [&](int member, Index b, double* into) {
      const Block block = rows.block(b);
      Line* units = keep && b < kept_blocks_ ? &kept_[b * shape_.units] : scratch(member);
      forward(shape_, weights, block.x, units, block.packs);
      for (int o = 0; o < shape_.outputs; ++o) {
        Pack sum = splat(0.0);
        for (int n = 0; n < block.packs; ++n) {
          const Pack e = block.residual(o, units + shape_.last().first_unit, n);
          sum = add_product(sum, e, e);
        }
        into[o] += total<Real>(sum);
      }
    });
  }

  // With `kept`, at the rows and weights last given to errors(keep). Output o's rows weigh
  // precision[o] times more.
  Factors factors(int member, const Rows& rows, Index b, const Real* weights,
                  const Doubles& precision, bool kept = true) {
    const Block block = rows.block(b);
    kept = kept && b < kept_blocks_;
    Line* units = kept ? &kept_[b * shape_.units] : scratch(member);
    if (!kept) forward(shape_, weights, block.x, units, block.packs);
    Line* deltas = scratch(member) + shape_.units;
    const int first_output = shape_.last().first_unit;
    for (int o = 0; o < shape_.outputs; ++o) {
      Line* own = deltas + Index{o} * (shape_.units + 1);
      const Pack scale = splat(std::sqrt(precision[o]));
      for (int n = 0; n < block.packs; ++n) {
        own[shape_.units].at[n] = scale * block.residual(o, units + first_output, n);
        own[first_output + o].at[n] = scale * block.root_weight[o].at[n];
      }
      output_deltas(shape_, o, weights, units, own, block.packs);
    }
    return {block.x, units, deltas, block.packs};
  }

  // |J d|^2 at these weights.
  double curvature_along(const Rows& rows, const Real* weights, const Doubles& precision,
                         const Real* d) {
    Doubles sum(1);
    const Buffer<Line> room(team.size() * Index{shape_.units});
    team.sum(rows.blocks(), sum, [&](int member, Index b, double* into) {
      const Factors own = factors(member, rows, b, weights, precision, false);
      Line* moves = &room[member * Index{shape_.units}];  // of each unit's summed input
      for (const Layer& layer : shape_.layers) {
        summed_inputs(layer, d, own.x, own.units, moves + layer.first_unit, own.packs);
      }
      const int hidden = shape_.last().first_unit;
      for (int o = 0; o < shape_.outputs; ++o) {
        const Line* deltas = own.deltas + Index{o} * (shape_.units + 1);
        Pack squares = splat(0.0);
        for (int n = 0; n < own.packs; ++n) {
          Pack move = deltas[hidden + o].at[n] * moves[hidden + o].at[n];
          for (int j = 0; j < hidden; ++j)
            move = add_product(move, deltas[j].at[n], moves[j].at[n]);
          squares = add_product(squares, move, move);
        }
        *into += total<Real>(squares);
      }
    });
    return sum[0];
  }

 private:
  // The units of an accepted trial are kept for its Jacobian. Past this size they are computed
  // again, to the same bits, so that memory does not grow with the rows.
  static constexpr Index kKeptBytes = 8 << 20;

  Index scratch_lines() const { return Index{shape_.outputs + 1} * shape_.units + shape_.outputs; }
  Line* scratch(int member) const { return &scratch_[member * scratch_lines()]; }

  const Shape& shape_;
  Index kept_blocks_;
  Buffer<Line> kept_, scratch_;
};

}  // namespace manyfit::MANYFIT_PRECISION
