// A trained closed loop along records, corrected by each measurement once it is known. For
// double.cpp alone. `Course` in manyfit/backends/batch.py states the rule.
#pragma once

#include "kernels.hpp"
#include "net/loop.hpp"

namespace manyfit::MANYFIT_PRECISION {

class Follower {
 public:
  Follower(const Shape& shape, const double* weights, const Course& course)
      : loop_(shape), course_(course), lags_(shape.lags), outputs_(shape.outputs) {
    loop_.set_weights(weights);
  }

  void run(Index first, Index rows, double* out) {
    begin(first, rows);
    std::vector<double> faded(outputs_);
    for (Index o = 0; o < outputs_; ++o) faded[o] = std::pow(course_.memory[o], course_.delay);
    for (Index t = 0; t < rows; ++t) {
      const Index known = t - course_.delay;
      bool moved = false;
      for (Index o = 0; known >= 0 && o < outputs_; ++o) moved |= correct(known, o);
      for (Index s = moved ? known + 1 : std::max<Index>(t, 1); s <= t; ++s) step(s, s);
      for (Index o = 0; o < outputs_; ++o) {
        out[t * outputs_ + o] = state(t)[o] + faded[o] * tracks_[o].offset;
      }
    }
  }

 private:
  struct Track {
    Index first = -1, count = 0, streak = 0;  // of the measurements: the first's row, all, in a row
    double offset = 0;
  };

  void begin(Index first, Index rows) {
    const Index inputs = course_.inputs,
                before = inputs ? (loop_.inputs - loop_.fed) / inputs - 1 : 0;
    const double* u = course_.u + first * inputs;
    padded_.clear();
    for (Index t = 0; t < before; ++t) padded_.insert(padded_.end(), u, u + inputs);
    padded_.insert(padded_.end(), u, u + rows * inputs);
    y_ = course_.y + first * outputs_, rows_ = rows;
    tracks_.assign(outputs_, {});
    states_.resize((rows + course_.warm_up + lags_) * outputs_);
    for (Index k = 0; k <= lags_; ++k)
      std::copy_n(course_.start, outputs_, state(-course_.warm_up - k));
    for (Index t = 1 - course_.warm_up; t <= 0; ++t) step(t, 0);
  }

  // Time runs downwards, so that a row's past follows it.
  double* state(Index t) { return &states_[(rows_ - 1 - t) * outputs_]; }

  void step(Index t, Index row) {
    double* y = state(t);
    loop_.step(y + outputs_, padded_.data() + row * course_.inputs, y);
    for (Index o = 0; o < outputs_; ++o) y[o] = std::clamp(y[o], course_.low[o], course_.high[o]);
  }

  // Returns whether the states have moved.
  bool correct(Index t, Index o) {
    Track& track = tracks_[o];
    const auto measured = [&](Index s) { return y_[std::max(s, track.first) * outputs_ + o]; };
    track.offset *= course_.memory[o];
    if (std::isnan(y_[t * outputs_ + o])) return track.streak = 0, false;
    if (!track.count++) track.first = t, track.streak = lags_;
    const bool is_dense = ++track.streak > lags_, starts = is_dense && track.count <= lags_;
    const double trust = starts ? 0 : is_dense ? course_.dense_trust[o] : course_.sparse_trust[o];
    track.offset += trust * (measured(t) - track.offset - state(t)[o]);
    const double gain = starts ? 1 : is_dense ? course_.gain[o] : 0;
    for (Index s = t; gain > 0 && s > t - lags_; --s) {
      state(s)[o] += gain * (measured(s) - track.offset - state(s)[o]);
    }
    return gain > 0;
  }

  Loop loop_;
  const Course& course_;
  const Index lags_, outputs_;
  const double* y_ = nullptr;
  Index rows_ = 0;
  std::vector<double> padded_, states_;  // The inputs before a record are those of its first row.
  std::vector<Track> tracks_;
};

void follow(const Shape& shape, const double* weights, const Course& course, double* out) {
  [[maybe_unused]] const FlushDenormals flush;
  Follower follower(shape, weights, course);
  for (Index r = 0; r < course.records; ++r) {
    const Index first = course.first[r];
    follower.run(first, course.first[r + 1] - first, out + first * shape.outputs);
  }
}

}  // namespace manyfit::MANYFIT_PRECISION
