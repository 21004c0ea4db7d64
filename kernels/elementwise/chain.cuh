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

}  // namespace nd
