// One link of the chain rule.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

// An element that nothing used has a cotangent of zero. It passes on zero, even where its slope is
// infinite or NaN.
template <class T>
ND_INLINE T chain(T cotangent, T slope) {
  return equal(cotangent, T{}) ? cotangent : multiply(cotangent, slope);
}

// A slope need not be rounded correctly. This has no branch, and quotients share a reciprocal.
template <class T>
ND_INLINE T quotient(T x, T y) {
  if constexpr (is_same<T, float>) {
    return ptx::quick_divide(x, y);
  } else {
    return divide(x, y);
  }
}

}  // namespace nd
