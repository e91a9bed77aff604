// One SIMD register of doubles, on Eigen's packets.
//
// A Pack holds either neighbouring rows of one network or one value of several networks, a network
// per lane. Kernels that serve both are templates on the type T of a network's number: `double` for
// the first layout, `Pack` for the second.
#pragma once

// GCC 12 warns about its own AVX-512 headers, and -isystem does not hide it.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ == 12 && defined(__AVX512F__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include <Eigen/Core>
#include <cmath>
#include <cstddef>
#include <memory>
#include <type_traits>

// Register tiles stay in registers only if their loops are unrolled and their helpers inlined.
// GCC's `flatten` inlines all the way down, but stops at a function that is itself always_inline.
#if (defined(__GNUC__) || defined(__clang__)) && !defined(__SANITIZE_ADDRESS__)
#define MANYFIT_UNROLL _Pragma("GCC unroll 8")
#define MANYFIT_KERNEL __attribute__((flatten, noinline))
#else
#define MANYFIT_UNROLL
#define MANYFIT_KERNEL
#endif
#if defined(__clang__)
#define MANYFIT_INLINE inline __attribute__((always_inline))
#elif defined(_MSC_VER)
#define MANYFIT_INLINE __forceinline
#else
#define MANYFIT_INLINE inline
#endif

namespace manyfit {

namespace ei = Eigen::internal;
using Index = std::ptrdiff_t;
using Vector = Eigen::VectorXd;
using Native = ei::packet_traits<double>::type;

constexpr int kLanes = ei::packet_traits<double>::size;

struct Pack {
  Native v;
};

// Networks in a T, and rows of one network in a Pack.
template <class T>
constexpr int kNetworks = std::is_same_v<T, Pack> ? kLanes : 1;
template <class T>
constexpr int kSpan = kLanes / kNetworks<T>;

MANYFIT_INLINE Pack splat(double x) { return {ei::pset1<Native>(x)}; }
MANYFIT_INLINE Pack splat(Pack x) { return x; }
MANYFIT_INLINE Pack load(const double* from) { return {ei::ploadu<Native>(from)}; }
MANYFIT_INLINE Pack load(const Pack* from) { return *from; }
MANYFIT_INLINE void store(double* to, Pack x) { ei::pstoreu(to, x.v); }
MANYFIT_INLINE void store(Pack* to, Pack x) { *to = x; }

template <class T>
MANYFIT_INLINE T constant(double x) {
  if constexpr (std::is_same_v<T, Pack>) {
    return splat(x);
  } else {
    return x;
  }
}

MANYFIT_INLINE Pack operator+(Pack a, Pack b) { return {ei::padd(a.v, b.v)}; }
MANYFIT_INLINE Pack operator-(Pack a, Pack b) { return {ei::psub(a.v, b.v)}; }
MANYFIT_INLINE Pack operator*(Pack a, Pack b) { return {ei::pmul(a.v, b.v)}; }
MANYFIT_INLINE Pack operator/(Pack a, Pack b) { return {ei::pdiv(a.v, b.v)}; }

// A NaN in `a` is passed on.
MANYFIT_INLINE Pack at_most(Pack a, Pack limit) { return {ei::pmin(a.v, limit.v)}; }
MANYFIT_INLINE Pack at_least(Pack a, Pack limit) { return {ei::pmax(a.v, limit.v)}; }

// x where `test` is above 0, and 0 elsewhere.
MANYFIT_INLINE Pack where_positive(Pack test, Pack x) {
  return {ei::pand(ei::pcmp_lt(splat(0.0).v, test.v), x.v)};
}

// 1 in that lane, if there is one, and 0 in the others.
MANYFIT_INLINE Pack one_in_lane(Index lane) {
  const Native is_it = ei::pcmp_eq(ei::plset<Native>(0.0), splat(static_cast<double>(lane)).v);
  return {ei::pand(is_it, splat(1.0).v)};
}

// x * 2^k, for an integer k in the low bits of `shifted`.
MANYFIT_INLINE Pack times_power_of_two(Pack x, Pack shifted) {
  using Bits = ei::unpacket_traits<Native>::integer_packet;
  const Bits exponent = ei::plogical_shift_left<52>(ei::preinterpret<Bits>(shifted.v));
  return {ei::preinterpret<Native>(ei::padd(ei::preinterpret<Bits>(x.v), exponent))};
}

// c + ab and c - ab. The compiler may fuse nothing else (-ffp-contract=off), so a value's bits do
// not depend on the size of the tile that it falls in.
MANYFIT_INLINE Pack add_product(Pack c, Pack a, Pack b) { return {ei::pmadd(a.v, b.v, c.v)}; }
MANYFIT_INLINE Pack sub_product(Pack c, Pack a, Pack b) { return {ei::pnmadd(a.v, b.v, c.v)}; }
MANYFIT_INLINE double sub_product(double c, double a, double b) { return ei::pnmadd(a, b, c); }

// GCC would otherwise fold the load into every product that uses x, and the loads become the limit.
MANYFIT_INLINE Pack in_register(Pack x) {
#if defined(__GNUC__) && defined(__AVX__)
  asm("" : "+v"(x.v));
#endif
  return x;
}

MANYFIT_INLINE double root(double x) { return std::sqrt(x); }
MANYFIT_INLINE Pack root(Pack x) { return {ei::psqrt(x.v)}; }

template <class T>
MANYFIT_INLINE double* doubles(T* values) {
  return reinterpret_cast<double*>(values);
}
template <class T>
MANYFIT_INLINE const double* doubles(const T* values) {
  return reinterpret_cast<const double*>(values);
}

// A sum over rows, per network.
template <class T>
MANYFIT_INLINE T total(Pack x) {
  if constexpr (std::is_same_v<T, Pack>) {
    return x;
  } else {
    return ei::predux(x.v);
  }
}

MANYFIT_INLINE void transpose(Pack* square) {
  ei::PacketBlock<Native, kLanes> block;
  MANYFIT_UNROLL
  for (int i = 0; i < kLanes; ++i) block.packet[i] = square[i].v;
  ei::ptranspose(block);
  MANYFIT_UNROLL
  for (int i = 0; i < kLanes; ++i) square[i].v = block.packet[i];
}

// Lane i of the result is the sum of the lanes of square[i].
MANYFIT_INLINE Pack totals(Pack* square) {
#if defined(EIGEN_VECTORIZE_AVX512)
  // Adding after each stage of the transposition halves the next, and only three of the moves cross
  // 128-bit lanes.
  const auto pairs = [&](int i) {
    const Native a = square[i].v, b = square[i + 1].v;
    return _mm512_add_pd(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
  };
  const auto quarters = [](Native a, Native b) {
    const Native crossed =
        _mm512_permutex2var_pd(a, _mm512_setr_epi64(2, 3, 8, 9, 6, 7, 12, 13), b);
    return _mm512_add_pd(_mm512_mask_blend_pd(0xcc, a, b), crossed);
  };
  const Native low = quarters(pairs(0), pairs(2)), high = quarters(pairs(4), pairs(6));
  return {
      _mm512_add_pd(_mm512_mask_blend_pd(0xf0, low, high), _mm512_shuffle_f64x2(low, high, 0x4e))};
#else
  transpose(square);
  Pack sum = square[0];
  MANYFIT_UNROLL
  for (int i = 1; i < kLanes; ++i) sum = sum + square[i];
  return sum;
#endif
}

constexpr Index ceil_div(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return ceil_div(n, step) * step; }

// Storage aligned for Packs and left uninitialised, so that pages never used are never touched.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size = 0) : packs_(new Pack[ceil_div(size * sizeof(T), sizeof(Pack))]) {}
  T* data() const { return reinterpret_cast<T*>(packs_.get()); }
  T& operator[](Index i) const { return data()[i]; }

 private:
  std::unique_ptr<Pack[]> packs_;
};

// Saturated units make denormal derivatives, which cost some CPUs a hundred cycles each.
class FlushDenormals {
#if defined(EIGEN_VECTORIZE_SSE)
 public:
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
#endif
};

}  // namespace manyfit
