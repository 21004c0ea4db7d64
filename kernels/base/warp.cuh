// What the threads of a warp or a block work out together, for the device-wide primitives.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

constexpr uint32 kWholeWarp = 0xffffffffu;

ND_INLINE int lane_id() { return threadIdx.x % 32; }
ND_INLINE int warp_id() { return threadIdx.x / 32; }
ND_INLINE uint32 lower_lanes() { return (1u << lane_id()) - 1; }

// The value of the lane `distance` below, or this one's own if there is none.
template <class T>
ND_INLINE T from_below(T value, int distance) {
  constexpr int count = (sizeof(T) + 3) / 4;
  uint32 words[count] = {};
  memcpy(words, &value, sizeof(T));
  ND_UNROLL (w, count) words[w] = __shfl_up_sync(kWholeWarp, words[w], distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The sum of `count` over the threads before this one. Between two calls there must be a barrier.
template <int THREADS, class T>
ND_INLINE T sum_before(T count) {
  __shared__ T totals[THREADS / 32];
  T running = count;
  ND_UNROLL (power, 5) {
    const T other = from_below(running, 1 << power);
    if (lane_id() >= 1 << power) running += other;
  }
  if (lane_id() == 31) totals[warp_id()] = running;
  __syncthreads();
  ND_UNROLL (warp, THREADS / 32 - 1) running += warp < warp_id() ? totals[warp] : 0;
  return running - count;
}

// An element that is only moved, by its size.
template <int BYTES>
struct alignas(BYTES) Bytes {
  Choose<BYTES == 1, uint8, Choose<BYTES == 2, uint16, uint32>> words[(BYTES + 3) / 4];
};

}  // namespace nd
