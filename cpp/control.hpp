// What long computations need from their caller.
#pragma once

#include <cstddef>
#include <cstdint>

namespace manyfit {

using Index = std::ptrdiff_t;

struct Cancelled {};

// The caller's hold on a call in flight: it may set `cancel` from another thread.
struct Control {
  int threads;
  const volatile std::int64_t* cancel;

  bool cancelled() const { return *cancel != 0; }
  void poll() const {
    if (cancelled()) throw Cancelled{};
  }
};

}  // namespace manyfit
