// A run's rows, gathered into blocks of lines.
#pragma once

#include "batch.hpp"
#include "net/passes.hpp"

namespace manyfit::MANYFIT_PRECISION {

// A block's lines are the inputs, the targets, and the root of each target's weight.
struct Block {
  Line *x, *y, *root_weight;
  int packs;

  static int lines(const Shape& shape) { return shape.inputs + 2 * shape.outputs; }

  Block(const Shape& shape, Line* first, int used)
      : x(first), y(x + shape.inputs), root_weight(y + shape.outputs), packs(used) {}

  // Puts a row of the batch in place `at` of each line; row -1 is a blank that weighs nothing.
  void put(const Batch& batch, Index row, Index at, double times = 1) const {
    const int inputs = batch.shape.inputs, outputs = batch.shape.outputs;
    for (int i = 0; i < inputs; ++i) reals(x + i)[at] = row < 0 ? 0 : batch.x[row * inputs + i];
    for (int o = 0; o < outputs; ++o) {
      reals(y + o)[at] = row < 0 ? 0 : batch.y[row * outputs + o];
      reals(root_weight + o)[at] = row < 0 ? 0 : std::sqrt(times * batch.weight[row * outputs + o]);
    }
  }

  Pack residual(int output, const Line* predicted, int n) const {
    return root_weight[output].at[n] * (y[output].at[n] - predicted[output].at[n]);
  }
};

constexpr Index kAllRows = -1;  // in place of a share's turn

// Some rows of the batch, in blocks of nearly equal size.
class Rows {
 public:
  std::vector<Index> index;  // into the batch
  Doubles weight, observed;  // per output: the sum of the weights, and the independent values
  double squares = 0;        // the weighted sum of the squared targets
  std::vector<Rows> shares;  // if any, each stands for all these rows in J'J

  // `times` multiplies each row's weight in the blocks.
  Rows(const Batch& batch, std::vector<Index> rows, const std::vector<double>& times = {})
      : index(std::move(rows)),
        weight(Doubles::Zero(batch.shape.outputs)),
        observed(weight),
        shape_(batch.shape) {
    for (const Index row : index) {
      for (int o = 0; o < shape_.outputs; ++o) {
        const Index at = row * shape_.outputs + o;
        weight[o] += batch.weight[at];
        observed[o] += shape_.lags ? batch.weight[at] : batch.weight[at] > 0;
        squares += batch.weight[at] * batch.y[at] * batch.y[at];
      }
    }
    blocks_ = shape_.lags ? 0 : ceil_div(packs(), kBlockPacks);  // A closed loop reads the batch.
    block_packs_ = blocks_ ? ceil_div(packs(), blocks_) : 0;
    lines_ = Buffer<Line>(blocks_ * Block::lines(shape_));
    for (Index b = 0; b < blocks_; ++b) {
      const Block filled = block(b);
      for (Index at = 0, n = first_pack(b) * kLanes; at < filled.packs * kLanes; ++at, ++n) {
        filled.put(batch, n < count() ? index[n] : -1, at, n < Index(times.size()) ? times[n] : 1);
      }
    }
  }

  Index count() const { return static_cast<Index>(index.size()); }
  Index packs() const { return ceil_div(count(), kLanes); }
  Index blocks() const { return blocks_; }
  Index first_pack(Index b) const { return b * block_packs_; }
  Block block(Index b) const {
    return {shape_, &lines_[b * Block::lines(shape_)],
            static_cast<int>(std::min(block_packs_, packs() - first_pack(b)))};
  }

 private:
  const Shape& shape_;
  Index blocks_, block_packs_;
  Buffer<Line> lines_;
};

}  // namespace manyfit::MANYFIT_PRECISION
