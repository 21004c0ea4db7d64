// Counting: the true elements of a mask, to pack what they choose, and the entries of bins.
#pragma once

#include "base/warp.cuh"

namespace nd {

// Each warp takes ITEMS * 32 elements of the mask. It either counts them, or writes what they
// choose after all that the earlier warps do: their `values`, or else their positions.
template <class T, bool COUNTS, int ITEMS>
struct Compact {
  const uint8* mask;
  const T* values;
  int64* ends;
  T* output;
  int64 size, room;

  ND_INLINE void run() const {
    const int64 warp = int64(blockIdx.x) * (blockDim.x / 32) + warp_id();
    const int64 first = warp * ITEMS * 32 + lane_id();
    if (first - lane_id() >= size) return;
    bool chosen[ITEMS];
    ND_UNROLL (i, ITEMS) chosen[i] = first + 32 * i < size && mask[first + 32 * i];
    int64 next = COUNTS || !warp ? 0 : ends[warp - 1];
    T held[ITEMS];
    ND_UNROLL (i, ITEMS) {
      if constexpr (is_same<T, int64>) {
        held[i] = first + 32 * i;
      } else if (chosen[i]) {
        held[i] = values[first + 32 * i];
      }
    }
    ND_UNROLL (i, ITEMS) {
      const uint32 votes = __ballot_sync(kWholeWarp, chosen[i]);
      const int64 at = next + __popc(votes & lower_lanes());
      if (!COUNTS && chosen[i] && at < room) output[at] = held[i];
      next += __popc(votes);
    }
    if (COUNTS && lane_id() == 0) ends[warp] = next;
  }
};

// Adds to `counts` how often each of its bins occurs. Each block counts in shared memory first.
template <class T, int MAX_BINS>
struct Tally {
  const T* bins;
  uint64* counts;
  int64 size, length;

  ND_INLINE void run() const {
    constexpr int batch = sizeof(T) < 4 ? 16 : 8;
    __shared__ uint32 own[MAX_BINS];
    for (int bin = threadIdx.x; bin < length; bin += blockDim.x) own[bin] = 0;
    __syncthreads();
    const int64 turn = blockDim.x * batch;
    for (int64 start = blockIdx.x * turn; start < size; start += gridDim.x * turn) {
      const int count = minimum(turn, size - start);
      const T* next = bins + start;
      Wrapping<T> loaded[batch];
      ND_UNROLL (item, batch) {
        const int i = item * blockDim.x + threadIdx.x;
        loaded[item] = i < count ? Wrapping<T>(read(next + i)) : MAX_BINS;
      }
      ND_UNROLL (item, batch) {
        if (loaded[item] < uint32(length)) atomicAdd(own + loaded[item], 1u);
      }
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < length; bin += blockDim.x) {
      if (own[bin]) atomicAdd(counts + bin, uint64(own[bin]));
    }
  }
};

}  // namespace nd
