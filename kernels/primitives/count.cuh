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

// Writes a row of `totals` for each block: the sum of the weights in each bin. Every warp adds into
// bins of its own, and lanes that share a bin take turns, so the order of additions never varies.
template <class T, int BITS, int WARPS>
struct Weigh {
  const T* bins;
  const float64* weights;
  float64* totals;
  int64 size, length;

  ND_INLINE void run() const {
    constexpr int batch = 8;
    __shared__ float64 sums[WARPS][1 << BITS];
    float64* own = sums[warp_id()];
    for (int bin = lane_id(); bin < length; bin += 32) own[bin] = 0;
    __syncwarp();
    const int64 warp = int64(blockIdx.x) * WARPS + warp_id(), turn = 32 * batch;
    for (int64 start = warp * turn; start < size; start += gridDim.x * WARPS * turn) {
      uint64 bin[batch];
      float64 weight[batch];
      ND_UNROLL (item, batch) {
        const int64 i = start + 32 * item + lane_id();
        bin[item] = i < size ? uint64(int64(read(bins + i))) : length;
        weight[item] = i < size ? weights[i] : 0;
      }
      ND_UNROLL (item, batch) add(own, bin[item], weight[item]);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < length; bin += blockDim.x) {
      float64 total = 0;
      ND_UNROLL (each, WARPS) total += sums[each][bin];
      totals[blockIdx.x * length + bin] = total;
    }
  }

  ND_INLINE void add(float64* own, uint64 bin, float64 weight) const {
    const bool counts = bin < length;
    uint32 peers = __ballot_sync(kWholeWarp, counts);
    ND_UNROLL (bit, BITS) {
      const bool is_set = bin >> bit & 1;
      const uint32 votes = __ballot_sync(kWholeWarp, is_set);
      peers &= is_set ? votes : ~votes;
    }
    int ahead = counts ? __popc(peers & lower_lanes()) : -1;
    do {
      if (ahead-- == 0) own[bin] += weight;
      __syncwarp();
    } while (__ballot_sync(kWholeWarp, ahead >= 0));
  }
};

}  // namespace nd
