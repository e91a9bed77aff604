// Training in double precision, and every figure that is reported.
#define MANYFIT_PRECISION in_double
#define MANYFIT_REAL double

#include "net/follow.hpp"
#include "net/predict.hpp"
#include "solve/train.hpp"

namespace manyfit::in_double {

void train(const Batch& batch, const Results& results, const Control& control) {
  Unfinished unfinished;
  const Call call{batch, results, control, unfinished};
  if (!batch.options.single) return train_runs(call, all_runs(batch));

  unfinished = in_single::start(batch, results, control);
  SplitCache splits(batch, kRoles);
  Evaluator evaluator(batch, control, 0);
  Monitor monitor(call, evaluator);
  std::vector<Index> rest;
  for (Index run = 0; run < batch.runs; ++run) {
    unfinished.count(run) ? rest.push_back(run) : monitor.report(run, splits.of(run));
  }
  train_runs(call, rest);
}

}  // namespace manyfit::in_double
