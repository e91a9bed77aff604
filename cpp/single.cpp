// Training in single precision, which has twice the lanes.
#define MANYFIT_PRECISION in_single
#define MANYFIT_REAL float

#include "solve/train.hpp"

namespace manyfit::in_single {

Unfinished start(const Batch& batch, const Results& results, const Control& control) {
  Unfinished unfinished;
  train_runs({batch, results, control, unfinished}, all_runs(batch));
  return unfinished;
}

}  // namespace manyfit::in_single
