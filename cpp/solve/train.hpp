// Sends each run to the layout that suits its shape. Nothing here looks at the other runs, so a
// run's bits do not depend on them.
#pragma once

#include <numeric>
#include <tuple>

#include "solve/descent.hpp"
#include "solve/dual.hpp"
#include "solve/levenberg.hpp"
#include "solve/primal.hpp"

namespace manyfit::MANYFIT_PRECISION {

// Larger systems, interleaved, overflow the L2 cache, and are wide enough to fill Packs alone.
constexpr Index kMostEquationsInLanes = 96;
// Steps on more rows fill Packs well enough with the rows of one run.
constexpr Index kMostStepRowsInLanes = 6 * sizeof(Pack) / sizeof(double);

inline std::vector<Index> all_runs(const Batch& batch) {
  std::vector<Index> runs(batch.runs);
  std::iota(runs.begin(), runs.end(), 0);
  return runs;
}

inline void train_runs(const Call& call, const std::vector<Index>& runs) {
  const Batch& batch = call.batch;
  [[maybe_unused]] const FlushDenormals flush;
  // Beside a simulation, a factorisation costs too little to be worth sharing among the lanes.
  if (batch.shape.lags)
    return Levenberg<Real, LoopSystem>(call, batch.shape.weights, 0).train(runs);
  const bool descends = batch.options.solver >= Solver::kSgd;
  struct Queue {
    std::vector<Index> runs;
    Index size = 0, rows = 0;
  };
  // By (in lanes, dual, size). Systems in lanes are padded to the largest among them.
  std::map<std::tuple<bool, bool, Index>, Queue> queues;

  Index split = -1, rows = 0;
  for (const Index run : runs) {
    if (std::exchange(split, batch.split[run]) != batch.split[run]) {
      rows = std::count(batch.roles_of(run), batch.roles_of(run) + batch.rows, kTrain);
    }
    // The dual system has one decay per fan, so it cannot hold a single weight at its bound.
    const Index equations = batch.allowed ? batch.shape.weights : dual_equations(batch.shape, rows);
    const bool dual = !descends && equations < batch.shape.weights;
    Index size = descends ? std::min(rows, batch.options.batch_size)
                          : std::min(equations, batch.shape.weights);
    const bool in_lanes = size <= (descends ? kMostStepRowsInLanes : kMostEquationsInLanes);
    // In whole blocks, the right-hand side is rounded alike however far the system is padded.
    if (dual) size = round_up(size, in_lanes ? Cholesky<Pack>::kCols : Cholesky<Real>::kCols);
    Queue& queue = queues[{in_lanes, dual, dual && !in_lanes ? size : 0}];
    queue.runs.push_back(run);
    queue.size = std::max(queue.size, size), queue.rows = std::max(queue.rows, rows);
  }

  const auto train_in = [&](auto number, bool dual, const Queue& queue) {
    using T = decltype(number);
    if (descends) return Descent<T>(call, queue.size).train(queue.runs);
    if (dual) return Levenberg<T, DualSystem>(call, queue.size, queue.rows).train(queue.runs);
    Levenberg<T, PrimalSystem>(call, queue.size, queue.rows).train(queue.runs);
  };
  for (const auto& [key, queue] : queues) {
    const auto [in_lanes, dual, size] = key;
    in_lanes ? train_in(Pack{}, dual, queue) : train_in(Real{}, dual, queue);
  }
}

}  // namespace manyfit::MANYFIT_PRECISION
