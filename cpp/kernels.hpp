// The entry points of the kernels. single.cpp and double.cpp compile them from the same headers.
#pragma once

#include <map>

#include "batch.hpp"

namespace manyfit {

// Where single precision left a training, for double to carry on from. Empty means the start.
struct Progress {
  Index epoch = 0, best_epoch = 0, failures = 0;
  std::vector<double> weights, best;
  std::vector<double> solver;  // whatever else the solver needs
};
using Unfinished = std::map<Index, Progress>;  // by run

namespace in_single {

// Of the runs that finish, it writes all results but the errors and, but for bayes, the objective.
Unfinished start(const Batch& batch, const Results& results, const Control& control);

}  // namespace in_single

namespace in_double {

void train(const Batch& batch, const Results& results, const Control& control);

// out (groups x rows x outputs) = the mean output of each `members` consecutive networks.
void predict(const Shape& shape, const double* weights, Index groups, Index members,
             const double* x, Index rows, double* out);

// out (rows x outputs) = one closed loop's prediction of each row.
void follow(const Shape& shape, const double* weights, const Course& course, double* out);

}  // namespace in_double

}  // namespace manyfit
