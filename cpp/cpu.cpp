// Says which instruction sets this CPU can run. It is a module of its own, built for the baseline,
// because an illegal instruction in a wider one could not be caught.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
#if defined(__GNUC__) && defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#else
  const bool avx2 = false, avx512 = false;
#endif
  module.attr("avx2") = avx2;
  module.attr("avx512") = avx512;
}
