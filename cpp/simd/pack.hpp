// One SIMD register of Reals, on Eigen's packets. The including file says what a Real is.
//
// A Pack holds either neighbouring rows of one network or one value of several networks, a network
// per lane. Kernels that serve both are templates on the type T of a network's number: `Real` for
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
#include <limits>
#include <memory>
#include <type_traits>

#include "control.hpp"

// Register tiles stay in registers only if their loops are unrolled and their helpers inlined.
// GCC's `flatten` inlines all the way down, but stops at a function that is itself always_inline.
#if (defined(__GNUC__) || defined(__clang__)) && !defined(__SANITIZE_ADDRESS__)
#define MANYFIT_UNROLL _Pragma("GCC unroll 16")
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

namespace manyfit::MANYFIT_PRECISION {

namespace ei = Eigen::internal;
using Real = MANYFIT_REAL;
using Vector = Eigen::VectorX<Real>;
using Matrix = Eigen::MatrixX<Real>;
using Doubles = Eigen::VectorXd;  // for sums of errors and other figures per output or fan
using Native = ei::packet_traits<Real>::type;

constexpr bool kSingle = std::is_same_v<Real, float>;
constexpr int kLanes = ei::packet_traits<Real>::size;

struct Pack {
  Native v;
};

// Networks in a T, and rows of one network in a Pack.
template <class T>
constexpr int kNetworks = std::is_same_v<T, Pack> ? kLanes : 1;
template <class T>
constexpr int kSpan = kLanes / kNetworks<T>;

MANYFIT_INLINE Pack splat(Real x) { return {ei::pset1<Native>(x)}; }
MANYFIT_INLINE Pack splat(Pack x) { return x; }
MANYFIT_INLINE Pack load(const Real* from) { return {ei::ploadu<Native>(from)}; }
MANYFIT_INLINE Pack load(const Pack* from) { return *from; }
MANYFIT_INLINE void store(Real* to, Pack x) { ei::pstoreu(to, x.v); }
MANYFIT_INLINE void store(Pack* to, Pack x) { *to = x; }

template <class T>
MANYFIT_INLINE T constant(Real x) {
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

// x in the lanes from `first` on, and 0 before.
MANYFIT_INLINE Pack from_lane(Index first, Pack x) {
  return where_positive({ei::plset<Native>(static_cast<Real>(1 - first))}, x);
}

// 1 in that lane, if there is one, and 0 in the others.
MANYFIT_INLINE Pack one_in_lane(Index lane) {
  const Native is_it = ei::pcmp_eq(ei::plset<Native>(0.0), splat(static_cast<Real>(lane)).v);
  return {ei::pand(is_it, splat(1.0).v)};
}

// x * 2^k, for an integer k in the low bits of `shifted`.
MANYFIT_INLINE Pack times_power_of_two(Pack x, Pack shifted) {
  using Bits = ei::unpacket_traits<Native>::integer_packet;
  constexpr int kFraction = std::numeric_limits<Real>::digits - 1;
  const Bits exponent = ei::plogical_shift_left<kFraction>(ei::preinterpret<Bits>(shifted.v));
  return {ei::preinterpret<Native>(ei::padd(ei::preinterpret<Bits>(x.v), exponent))};
}

// c + ab and c - ab. The compiler may fuse nothing else (-ffp-contract=off), so a value's bits do
// not depend on the size of the tile that it falls in.
MANYFIT_INLINE Pack add_product(Pack c, Pack a, Pack b) { return {ei::pmadd(a.v, b.v, c.v)}; }
MANYFIT_INLINE Pack sub_product(Pack c, Pack a, Pack b) { return {ei::pnmadd(a.v, b.v, c.v)}; }
MANYFIT_INLINE Real sub_product(Real c, Real a, Real b) { return ei::pnmadd(a, b, c); }

// GCC would otherwise fold the load into every product that uses x, and the loads become the limit.
MANYFIT_INLINE Pack in_register(Pack x) {
#if defined(__GNUC__) && defined(__AVX__)
  asm("" : "+v"(x.v));
#endif
  return x;
}

MANYFIT_INLINE Real root(Real x) { return std::sqrt(x); }
MANYFIT_INLINE Pack root(Pack x) { return {ei::psqrt(x.v)}; }
MANYFIT_INLINE Pack logarithm(Pack x) { return {ei::plog(x.v)}; }
MANYFIT_INLINE Pack magnitude(Pack x) { return {ei::pabs(x.v)}; }

// `size`, which is not negative, with the sign of x.
MANYFIT_INLINE Pack with_sign_of(Pack x, Pack size) {
  return {ei::por(ei::pand(x.v, splat(-0.0).v), size.v)};
}

template <class T>
MANYFIT_INLINE Real* reals(T* values) {
  return reinterpret_cast<Real*>(values);
}
template <class T>
MANYFIT_INLINE const Real* reals(const T* values) {
  return reinterpret_cast<const Real*>(values);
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

// Per network: the value of a Pack's first row, and that of any row in all rows.
template <class T>
MANYFIT_INLINE T first_row(Pack x) {
  if constexpr (std::is_same_v<T, Pack>) {
    return x;
  } else {
    return ei::pfirst(x.v);
  }
}
template <class T>
MANYFIT_INLINE Pack spread(Pack x, Index row) {
  if constexpr (std::is_same_v<T, Pack>) {
    return x;
  } else {
    Real rows[kLanes];
    store(rows, x);
    return splat(rows[row]);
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

// Lane i of the result is the sum of the lanes of square[i]. Adding after each stage of a
// transposition halves the next, and few of the moves cross 128-bit lanes.
#if defined(EIGEN_VECTORIZE_AVX512)
MANYFIT_INLINE __m512d totals(const __m512d* square) {
  const auto pairs = [&](int i) {
    const __m512d a = square[i], b = square[i + 1];
    return _mm512_add_pd(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
  };
  const auto fours = [&](int i) {
    const __m512d a = pairs(i), b = pairs(i + 2);
    const __m512i from = _mm512_setr_epi64(2, 3, 8, 9, 6, 7, 12, 13);
    return _mm512_add_pd(_mm512_mask_blend_pd(0xcc, a, b), _mm512_permutex2var_pd(a, from, b));
  };
  const __m512d low = fours(0), high = fours(4);
  return _mm512_add_pd(_mm512_mask_blend_pd(0xf0, low, high),
                       _mm512_shuffle_f64x2(low, high, 0x4e));
}
MANYFIT_INLINE __m512 totals(const __m512* square) {
  const auto pairs = [&](int i) {
    const __m512 a = square[i], b = square[i + 1];
    return _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
  };
  const auto fours = [&](int i) {
    const __m512 a = pairs(i), b = pairs(i + 2);
    return _mm512_add_ps(_mm512_mask_blend_ps(0xcccc, a, b), _mm512_shuffle_ps(a, b, 0x4e));
  };
  const auto eights = [&](int i) {
    const __m512 a = fours(i), b = fours(i + 4);
    const __m512i from =
        _mm512_setr_epi32(4, 5, 6, 7, 16, 17, 18, 19, 12, 13, 14, 15, 24, 25, 26, 27);
    return _mm512_add_ps(_mm512_mask_blend_ps(0xf0f0, a, b), _mm512_permutex2var_ps(a, from, b));
  };
  const __m512 low = eights(0), high = eights(8);
  return _mm512_add_ps(_mm512_mask_blend_ps(0xff00, low, high),
                       _mm512_shuffle_f32x4(low, high, 0x4e));
}
#elif defined(EIGEN_VECTORIZE_AVX2)
MANYFIT_INLINE __m256 totals(const __m256* square) {
  const auto pairs = [&](int i) {
    const __m256 a = square[i], b = square[i + 1];
    return _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
  };
  const auto fours = [&](int i) {
    const __m256 a = pairs(i), b = pairs(i + 2);
    return _mm256_add_ps(_mm256_blend_ps(a, b, 0xcc), _mm256_shuffle_ps(a, b, 0x4e));
  };
  const __m256 low = fours(0), high = fours(4);
  return _mm256_add_ps(_mm256_blend_ps(low, high, 0xf0), _mm256_permute2f128_ps(low, high, 0x21));
}
#endif
template <class Packet>
MANYFIT_INLINE Packet totals(const Packet* square) {
  ei::PacketBlock<Packet, kLanes> block;
  MANYFIT_UNROLL
  for (int i = 0; i < kLanes; ++i) block.packet[i] = square[i];
  ei::ptranspose(block);
  MANYFIT_UNROLL
  for (int i = 1; i < kLanes; ++i) block.packet[0] = ei::padd(block.packet[0], block.packet[i]);
  return block.packet[0];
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

}  // namespace manyfit::MANYFIT_PRECISION
