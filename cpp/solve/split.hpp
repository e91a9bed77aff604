// A run's rows by role, and the shares of a long table.
#pragma once

#include <array>

#include "solve/rows.hpp"

namespace manyfit::MANYFIT_PRECISION {

// SplitMix64 (Steele, Lea and Flood 2014) and Fisher-Yates, so that both backends shuffle alike.
inline void shuffle(std::vector<Index>& rows, std::uint64_t& state) {
  for (Index n = static_cast<Index>(rows.size()) - 1; n > 0; --n) {
    std::uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    std::swap(rows[n], rows[(z ^ (z >> 31)) % (n + 1)]);
  }
}

// Roughly how much of J'J rests on each of `order` alone: its weight, times its squared distance
// from the centre in standard deviations, plus as much again for the average row.
inline std::vector<double> leverages(const Batch& batch, const Rows& rows,
                                     const std::vector<Index>& order) {
  const Index inputs = batch.shape.inputs, outputs = batch.shape.outputs, count = rows.count();
  std::vector<double> found(count, 1.0 + inputs);
  for (Index i = 0; i < inputs; ++i) {
    const auto x = [&](Index n) { return batch.x[order[n] * inputs + i]; };
    double mean = 0, variance = 0;
    for (Index n = 0; n < count; ++n) mean += x(n) / count;
    for (Index n = 0; n < count; ++n) variance += (x(n) - mean) * (x(n) - mean) / count;
    for (Index n = 0; n < count && variance > 0; ++n)
      found[n] += (x(n) - mean) * (x(n) - mean) / variance;
  }
  for (Index n = 0; n < count; ++n) {
    double weight = 0;
    for (Index o = 0; o < outputs; ++o) {
      if (rows.weight[o] > 0) weight += batch.weight[order[n] * outputs + o] / rows.weight[o];
    }
    found[n] *= weight / (outputs * (1 + 2 * inputs));  // They sum to about 1.
  }
  return found;
}

// Samples of about `each` rows, by leverage, so that a rare level is in every one. They are
// systematic samples of a shuffle: a stride would alias with a sorted design.
inline std::vector<Rows> draw_shares(const Batch& batch, const Rows& rows, Index each) {
  std::vector<Index> order = rows.index;
  std::uint64_t key = 0;
  shuffle(order, key);
  const std::vector<double> leverage = leverages(batch, rows, order);
  std::vector<Rows> shares;
  for (Index s = 0, count = ceil_div(rows.count(), each); s < count; ++s) {
    std::vector<Index> taken;
    std::vector<double> times;
    double due = (s + 0.5) / count;
    for (Index n = 0; n < rows.count(); ++n) {
      const double chance = std::min(1.0, each * leverage[n]);
      if ((due += chance) < 1) continue;
      due -= 1;
      taken.push_back(order[n]), times.push_back(1 / chance);
    }
    shares.emplace_back(batch, std::move(taken), times);
  }
  return shares;
}

using Split = std::array<Rows, kRoles>;

// Neighbouring runs with the same split share one copy of its rows.
class SplitCache {
 public:
  // Only the first so many roles get their rows. `each` is the size of a share, or 0 for none.
  SplitCache(const Batch& batch, int roles, Index each = 0)
      : batch_(batch), gathered_(roles), each_(each) {}

  std::shared_ptr<const Split> of(Index run) {
    if (const std::int8_t* roles = batch_.roles_of(run); roles != roles_) {
      roles_ = roles;
      split_.reset(new Split{having(kTrain), having(kValidation), having(kTest), having(kHeldOut)});
    }
    return split_;
  }

 private:
  Rows having(Role role) const {
    std::vector<Index> index;
    for (Index row = 0; row < batch_.rows && role < gathered_; ++row) {
      if (roles_[row] == role) index.push_back(row);
    }
    Rows rows(batch_, std::move(index));
    if (role == kTrain && suits_shares(rows)) rows.shares = draw_shares(batch_, rows, each_);
    return rows;
  }

  // A share of over two thirds would save too little for its noise. That noise would also drown an
  // output that few rows have, and spoil the long first steps to targets that are not scaled.
  bool suits_shares(const Rows& rows) const {
    return each_ && 3 * each_ <= 2 * rows.count() &&
           rows.weight.minCoeff() >= 0.8 * rows.weight.maxCoeff() &&
           rows.squares <= 4 * rows.weight.sum();
  }

  const Batch& batch_;
  int gathered_;
  Index each_;
  const std::int8_t* roles_ = nullptr;
  std::shared_ptr<const Split> split_;
};

}  // namespace manyfit::MANYFIT_PRECISION
