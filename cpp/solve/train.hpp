// Sends each run to the layout that suits its shape. Nothing here looks at the other runs, so a
// run's bits do not depend on them.
#pragma once

#include "solve/descent.hpp"
#include "solve/dual.hpp"
#include "solve/levenberg.hpp"
#include "solve/primal.hpp"

namespace manyfit {

// Larger systems, interleaved, overflow the L2 cache, and are wide enough to fill Packs alone.
constexpr Index kMostEquationsInLanes = 96;
// Steps on more rows fill Packs well enough with the rows of one run.
constexpr Index kMostStepRowsInLanes = 6 * kLanes;

inline void train(const Batch& batch, const Results& results, const Control& control) {
  [[maybe_unused]] const FlushDenormals flush;
  const bool descends = batch.options.solver >= Solver::kSgd;
  struct Queue {
    std::vector<Index> runs;
    Index size = 0, rows = 0;
  } queues[2][2];  // [dual][in lanes]

  for (Index run = 0, rows = 0; run < batch.runs; ++run) {
    if (run == 0 || batch.split[run] != batch.split[run - 1]) {
      rows = std::count(batch.roles_of(run), batch.roles_of(run) + batch.rows, kTrain);
    }
    const Index equations = dual_equations(batch.shape, rows);
    const bool dual = !descends && equations < batch.shape.weights;
    const Index size = descends ? std::min(rows, batch.options.batch_size)
                                : std::min(equations, batch.shape.weights);
    Queue& queue = queues[dual][size <= (descends ? kMostStepRowsInLanes : kMostEquationsInLanes)];
    queue.runs.push_back(run);
    queue.size = std::max(queue.size, size), queue.rows = std::max(queue.rows, rows);
  }

  const auto train_in = [&](auto number) {
    using T = decltype(number);
    const Queue &primal = queues[0][kNetworks<T> > 1], &dual = queues[1][kNetworks<T> > 1];
    if (!primal.runs.empty() && descends) {
      Descent<T>(batch, results, control, primal.size).train(primal.runs);
    } else if (!primal.runs.empty()) {
      Levenberg<T, PrimalSystem>(batch, results, control, primal.size, primal.rows)
          .train(primal.runs);
    }
    if (!dual.runs.empty()) {
      // In whole blocks, the right-hand side is rounded alike however far the system is padded.
      const Index size = round_up(dual.size, Cholesky<T>::kCols);
      Levenberg<T, DualSystem>(batch, results, control, size, dual.rows).train(dual.runs);
    }
  };
  train_in(Pack{});
  train_in(double{});
}

}  // namespace manyfit
