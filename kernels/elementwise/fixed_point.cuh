// Floats as integers in a unit that suits the largest of those which will be added together.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

// A magnitude is a binary exponent plus kBias; or 0 for a zero, or kNotFinite.
constexpr int32 kBias = 1100, kNotFinite = 1 << 20;

ND_INLINE int32 magnitude(double x) {
  return !isfinite(x) ? kNotFinite : x == 0 ? 0 : int32(exponent(x)) + kBias;
}

// Word 0 has the first `bits` bits below the magnitude `peak`, and word 1 the next as many.
// Beside one that is not finite, the halves of word 0 count the infinities; a NaN is both.
ND_INLINE int64 to_fixed(double x, int32 peak, int32 bits, int32 word) {
  if (peak == kNotFinite)
    return !(x < infinity<double>()) + (int64(!(x > -infinity<double>())) << 32);
  const double scaled = ::ldexp(x, bits + kBias - peak), whole = rint(scaled);
  return int64(word ? rint(::ldexp(scaled - whole, bits)) : whole);
}

ND_INLINE double from_fixed(int64 high, int64 low, int32 peak, int32 bits) {
  if (peak == kNotFinite) {
    return (uint32(high) ? infinity<double>() : 0) - (high >> 32 ? infinity<double>() : 0);
  }
  return ::ldexp(double(high) + ::ldexp(double(low), -bits), peak - kBias - bits);
}

}  // namespace nd
