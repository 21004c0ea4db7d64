// Reductions that take NaN for a missing value, and leave it out.
#pragma once

#include "fusion/reduce.cuh"

namespace nd {

template <class T>
struct NanDeviation : Deviation<T> {
  ND_INLINE void take(T x) {
    if (!isnan(x)) Deviation<T>::take(x);
  }
};

}  // namespace nd
