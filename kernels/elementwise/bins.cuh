// Finds the bin of a histogram that holds a value.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

// How far `x` lies above `first`, roughly. The difference of two integers may overflow their type.
template <class T>
ND_INLINE float rough_distance(T first, T x) {
  if constexpr (is_float<T>) {
    return float(x - first);
  } else {
    return float(uint64(x) - uint64(first));
  }
}

// The last of `count` bins whose left edge is not above `x`, or `count` if `x` is outside them all.
// The edges alone decide, so the answer is exact. Arithmetic only guesses where to look first,
// which spares nearly every search when the bins are even.
template <class T>
ND_INLINE int32 bin_of(const T* edges, T x, int32 count) {
  const T first = edges[0], last = edges[count];
  if (!(x >= first && x <= last)) return count;
  const float guess = rough_distance(first, x) * (float(count) / rough_distance(first, last));
  int32 bin = guess < float(count - 1) ? int32(guess) : count - 1;
  if ((edges[bin] <= x) & (x < edges[bin + 1])) return bin;
  bin = 0;
  for (int32 left = count; left > 1; left -= left / 2) {
    const int32 middle = bin + left / 2;
    bin = edges[middle] <= x ? middle : bin;
  }
  return bin;
}

}  // namespace nd
