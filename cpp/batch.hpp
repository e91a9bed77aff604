// What goes into training and what comes out. The fields are those of manyfit/backends/batch.py,
// which defines each one; arrays are row-major and owned by the caller.
#pragma once

#include <cstdint>

#include "shape.hpp"

namespace manyfit {

enum class Solver { kLm, kBayes, kSgd, kAdam };
enum class Stop { kValidation, kConverged, kGradient, kGoal, kMaxIter, kDamping, kDiverged, kNone };

// The values that a weight may take besides 0, as bits.
enum Allowed { kPositive = 1, kNegative = 2 };

enum Role { kTrain, kValidation, kTest, kHeldOut, kRoles };

struct Options {
  Solver solver;
  Index max_iter, patience, batch_size;
  bool early_stopping;
  double tol, gradient_tol, loss_goal;
  double damping, damping_down, damping_up;
  double learning_rate, momentum;
  Index evidence_start, evidence_every;
  double prior_count, noise_caution;
  bool single;
  Index curvature_rows;
};

struct Batch {
  Shape shape;
  Options options;
  Index rows, runs;
  const double* x;             // rows x inputs
  const double* y;             // rows x outputs
  const double* weight;        // rows x outputs
  const double* y_scale;       // outputs
  const double* decay;         // fans
  const double* prior;         // fans
  const std::int64_t* group;   // fans
  const std::int8_t* allowed;  // weights, or null where all are free
  const std::int8_t* roles;    // splits x rows
  const std::int64_t* split;   // runs
  const double* starts;        // runs x weights
  const std::uint64_t* keys;   // runs
  const std::int8_t* restart;  // rows, in a closed loop

  const std::int8_t* roles_of(Index run) const { return roles + split[run] * rows; }

  bool allows(Index weight, double value) const {
    return value > 0 ? allowed[weight] & kPositive : !(value < 0) || allowed[weight] & kNegative;
  }
};

struct Results {
  double* weights;  // runs x weights
  double* errors;   // runs x kRoles x outputs
  std::int64_t *stop, *epochs, *best_epoch;
  double *objective, *effective;
  double* noise;    // runs x outputs
  double* history;  // runs x history_epochs x (kRoles * outputs + 1)
  Index history_epochs;
  double* decay;  // runs x weights, with a history only
};

// Records for trained closed loops to follow. See `Course` in manyfit/backends/batch.py.
struct Course {
  Index rows, records, inputs, delay, warm_up;
  const double* u;                                                                // rows x inputs
  const double* y;                                                                // rows x outputs
  const std::int64_t* first;                                                      // records + 1
  const double *start, *low, *high, *gain, *dense_trust, *sparse_trust, *memory;  // outputs
};

}  // namespace manyfit
