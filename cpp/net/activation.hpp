// Activation functions and their slopes.
#pragma once

#include "shape.hpp"
#include "simd/pack.hpp"

namespace manyfit::MANYFIT_PRECISION {

struct Ratio {
  Pack top, bottom;
};

// exp(rate * x) as a ratio, so that tanh and the logistic function need one division in all.
// With rate * x = (k + r) ln 2 and |r| <= 1/2, it is 2^k times the [5/5] Pade approximant of 2^r,
// whose relative error is under 9e-16. In single precision [3/3] will do, with 6e-9.
MANYFIT_INLINE Ratio exp_ratio(Pack x, double rate) {
  constexpr double kLn2 = 0.6931471805599453, kLn2Squared = kLn2 * kLn2;
  const Pack limit = splat(80 / std::abs(rate)), scale = splat(rate / kLn2);
  x = at_least(at_most(x, limit), splat(0.0) - limit);

  // Adding it leaves the rounded k in the low bits.
  const Pack shifter = splat(1.5 / std::numeric_limits<Real>::epsilon());
  const Pack shifted = add_product(shifter, x, scale);
  const Pack r = add_product(shifter - shifted, x, scale), q = r * r;
  Pack even = splat(kLn2Squared / 10), odd = splat(kLn2 * kLn2Squared / 120);
  if constexpr (!kSingle) {
    even = add_product(splat(kLn2Squared / 9), q, splat(kLn2Squared * kLn2Squared / 1008));
    odd = splat(kLn2 * kLn2Squared * kLn2Squared / 30240);
    odd = add_product(splat(kLn2 * kLn2Squared / 72), q, odd);
  }
  even = add_product(splat(1.0), q, even), odd = add_product(splat(kLn2 / 2), q, odd);

  return {times_power_of_two(add_product(even, r, odd), shifted), sub_product(even, r, odd)};
}

// It is long and rare, so it is not inlined into every kernel.
MANYFIT_KERNEL inline void apply_asinh(Pack* z, int packs) {
  for (int n = 0; n < packs; ++n) {
    const Pack size = magnitude(z[n]), hypotenuse = root(add_product(splat(1.0), size, size));
    z[n] = with_sign_of(z[n], logarithm(size + at_most(hypotenuse, size + splat(1.0))));
  }
}

// z <- f(z)
inline void activate(Activation kind, Pack* z, int packs) {
  switch (kind) {
    case Activation::kIdentity:
      break;
    case Activation::kTanh:
      for (int n = 0; n < packs; ++n) {
        const Ratio e = exp_ratio(z[n], 2);
        z[n] = (e.top - e.bottom) / (e.top + e.bottom);
      }
      break;
    case Activation::kLogistic:
      for (int n = 0; n < packs; ++n) {
        const Ratio e = exp_ratio(z[n], 1);
        z[n] = e.top / (e.top + e.bottom);
      }
      break;
    case Activation::kRelu:
      for (int n = 0; n < packs; ++n) z[n] = at_least(z[n], splat(0.0));
      break;
    case Activation::kAsinh:
      apply_asinh(z, packs);
      break;
    case Activation::kReciprocal:
      for (int n = 0; n < packs; ++n) z[n] = splat(1.0) / z[n];
      break;
    case Activation::kSquare:
      for (int n = 0; n < packs; ++n) z[n] = z[n] * z[n];
      break;
  }
}

// delta <- delta * f'(z), given a = f(z)
inline void apply_slope(Activation kind, const Pack* a, Pack* delta, int packs) {
  switch (kind) {
    case Activation::kIdentity:
      break;
    case Activation::kTanh:
      for (int n = 0; n < packs; ++n) delta[n] = delta[n] * sub_product(splat(1.0), a[n], a[n]);
      break;
    case Activation::kLogistic:
      for (int n = 0; n < packs; ++n) delta[n] = delta[n] * sub_product(a[n], a[n], a[n]);
      break;
    case Activation::kRelu:
      for (int n = 0; n < packs; ++n) delta[n] = where_positive(a[n], delta[n]);
      break;
    case Activation::kAsinh:
      for (int n = 0; n < packs; ++n) {
        const Ratio e = exp_ratio(magnitude(a[n]), -1);  // 1 / cosh(a)
        delta[n] = delta[n] * splat(2.0) * e.top * e.bottom / (e.top * e.top + e.bottom * e.bottom);
      }
      break;
    case Activation::kReciprocal:
    case Activation::kSquare:
      break;  // They only predict.
  }
}

}  // namespace manyfit::MANYFIT_PRECISION
