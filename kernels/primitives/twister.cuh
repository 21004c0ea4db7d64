// The recurrence of Matsumoto and Nishimura's MT19937, which `numpy.random.seed` seeds.
#pragma once

#include "base/prelude.cuh"

namespace nd {

// One block continues the first 624 of `words`. A word needs those 227, 623 and 624 before it, so
// 227 can be made at once.
template <int RING>
struct Twist {
  uint32* words;
  int64 size;

  ND_INLINE void run() const {
    constexpr int state = 624, together = 227;
    __shared__ uint32 ring[RING];
    static_assert(RING >= state + together);
    for (int i = threadIdx.x; i < state; i += blockDim.x) ring[i] = words[i];
    for (int64 first = state; first < size; first += together) {
      __syncthreads();
      const int64 i = first + threadIdx.x;
      if (threadIdx.x >= together || i >= size) continue;
      const auto before = [&](int distance) { return ring[uint32(i - distance) % RING]; };
      const uint32 joined = (before(state) & 0x80000000u) | (before(state - 1) & 0x7fffffffu);
      const uint32 word = before(together) ^ joined >> 1 ^ (joined & 1 ? 0x9908B0DFu : 0);
      words[i] = ring[uint32(i) % RING] = word;
    }
  }
};

}  // namespace nd
