// Sums over the blocks of one run's rows, shared among threads without changing a bit.
#pragma once

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "control.hpp"
#include "simd/pack.hpp"

namespace manyfit::MANYFIT_PRECISION {

class Team {
 public:
  explicit Team(const Control& control) : control_(control) {}

  int size() const { return control_.threads; }

  // sum = what add(member, block, into) adds up over all blocks. Blocks are summed in fixed
  // segments and the segments in order, whichever thread takes them. `add` must not throw.
  template <class Sums, class Add>
  void sum(Index blocks, Sums& sum, Add&& add) {
    const Index segments = ceil_div(blocks, kSegmentBlocks);
    const auto add_segment = [&](int member, Index s, Sums& into) {
      into.setZero();
      const Index end = std::min(blocks, (s + 1) * kSegmentBlocks);
      for (Index b = s * kSegmentBlocks; b < end && !control_.cancelled(); ++b) {
        add(member, b, into.data());
      }
    };
    if (segments <= 1) {
      add_segment(0, 0, sum);
    } else {
      sum.setZero();
      std::atomic<Index> next{0}, turn{0};
      const int members = static_cast<int>(std::min<Index>(size(), segments));
      auto& partial = std::get<std::is_same_v<Sums, Doubles>>(partial_);
      partial.resize(size());
      for (int m = 0; m < members; ++m) partial[m].resize(sum.size());
      run(members, [&](int member) {
        for (Index s; (s = next++) < segments;) {
          add_segment(member, s, partial[member]);
          while (turn != s) std::this_thread::yield();
          sum += partial[member];
          ++turn;
        }
      });
    }
    control_.poll();
  }

 private:
  static constexpr Index kSegmentBlocks = 64 / kLanes;  // 2048 rows

  // Threads last for one pass, so none is missing in a forked child.
  template <class Work>
  static void run(int members, Work&& work) {
    std::vector<std::thread> helpers;
    helpers.reserve(members);
    try {
      for (int member = 1; member < members; ++member) {
        helpers.emplace_back([&work, member] {
          [[maybe_unused]] const FlushDenormals flush;
          work(member);
        });
      }
    } catch (const std::system_error&) {
      // The system has no more threads to give. Those that started take every segment.
    }
    work(0);
    for (std::thread& helper : helpers) helper.join();
  }

  const Control& control_;
  std::pair<std::vector<Vector>, std::vector<Doubles>> partial_;
};

}  // namespace manyfit::MANYFIT_PRECISION
