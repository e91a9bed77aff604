// A run's rows, gathered into blocks of lines.
#pragma once

#include <array>
#include <cstring>

#include "net/passes.hpp"
#include "solve/batch.hpp"

namespace manyfit {

// A block's lines are the inputs, the targets, and the root of each target's weight.
struct Block {
  Line *x, *y, *root_weight;
  int packs;

  static int lines(const Shape& shape) { return shape.inputs + 2 * shape.outputs; }

  Block(const Shape& shape, Line* first, int used)
      : x(first), y(x + shape.inputs), root_weight(y + shape.outputs), packs(used) {}

  // Puts a row of the batch in place `at` of each line; row -1 is a blank that weighs nothing.
  void put(const Batch& batch, Index row, Index at) const {
    const int inputs = batch.shape.inputs, outputs = batch.shape.outputs;
    for (int i = 0; i < inputs; ++i) doubles(x + i)[at] = row < 0 ? 0 : batch.x[row * inputs + i];
    for (int o = 0; o < outputs; ++o) {
      doubles(y + o)[at] = row < 0 ? 0 : batch.y[row * outputs + o];
      doubles(root_weight + o)[at] = row < 0 ? 0 : std::sqrt(batch.weight[row * outputs + o]);
    }
  }

  Pack residual(int output, const Line* predicted, int n) const {
    return root_weight[output].at[n] * (y[output].at[n] - predicted[output].at[n]);
  }
};

// The rows that have one role, in blocks of nearly equal size.
class Rows {
 public:
  std::vector<Index> index;  // into the batch
  Vector weight, observed;   // per output: the sum of the weights, and how many are above zero

  Rows(const Batch& batch, const std::int8_t* roles, Role role)
      : weight(Vector::Zero(batch.shape.outputs)), observed(weight), shape_(batch.shape) {
    for (Index row = 0; row < batch.rows; ++row) {
      if (roles[row] != role) continue;
      index.push_back(row);
      for (int o = 0; o < shape_.outputs; ++o) {
        weight[o] += batch.weight[row * shape_.outputs + o];
        observed[o] += batch.weight[row * shape_.outputs + o] > 0;
      }
    }
    blocks_ = ceil_div(packs(), kBlockPacks);
    block_packs_ = blocks_ ? ceil_div(packs(), blocks_) : 0;
    lines_ = Buffer<Line>(blocks_ * Block::lines(shape_));
    for (Index b = 0; b < blocks_; ++b) {
      const Block filled = block(b);
      for (Index at = 0, n = first_pack(b) * kLanes; at < filled.packs * kLanes; ++at, ++n) {
        filled.put(batch, n < count() ? index[n] : -1, at);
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

using Split = std::array<Rows, kRoles>;

// Neighbouring runs with the same split share one copy of its rows.
class SplitCache {
 public:
  explicit SplitCache(const Batch& batch) : batch_(batch) {}

  std::shared_ptr<const Split> of(Index run) {
    if (const std::int8_t* roles = batch_.roles_of(run); roles != roles_) {
      roles_ = roles;
      split_.reset(new Split{Rows(batch_, roles, kTrain), Rows(batch_, roles, kValidation),
                             Rows(batch_, roles, kTest), Rows(batch_, roles, kHeldOut)});
    }
    return split_;
  }

 private:
  const Batch& batch_;
  const std::int8_t* roles_ = nullptr;
  std::shared_ptr<const Split> split_;
};

}  // namespace manyfit
