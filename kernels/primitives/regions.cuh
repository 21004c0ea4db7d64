// Connected regions by union-find, and the search behind the distance transform.
#pragma once

#include "base/warp.cuh"

namespace nd {

// Each element points to an earlier one of its region, and a root points to itself.
//
// All blocks change the forest at once. Only a compare-and-swap gives a root a parent, and any
// other store replaces a parent by an ancestor. So a stale read still leads towards the root.
template <class Index>
struct Forest {
  volatile Index* parents;

  // Halves the path as it goes.
  ND_INLINE Index root_of(Index node) const {
    for (Index parent = parents[node]; parent != node; parent = parents[node]) {
      const Index ancestor = parents[parent];
      if (ancestor == parent) return parent;
      parents[node] = ancestor;
      node = ancestor;
    }
    return node;
  }

  ND_INLINE void join(Index a, Index b) const {
    using Word = Wrapping<Index>;
    while ((a = root_of(a)) != (b = root_of(b))) {
      const Index later = maximum(a, b);
      b = minimum(a, b);
      a = atomicCAS((Word*)(parents + later), Word(later), Word(b));
      if (a == later) return;
    }
  }
};

// With RUNS, each element touches the one before it, so it starts under the first of its warp's
// run.
template <class Index, bool RUNS>
struct StartRegions {
  const bool* mask;
  Index* parents;
  int64 size;

  ND_INLINE void run() const {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    const uint32 gaps = ~__ballot_sync(kWholeWarp, i < size && mask[i]) & lower_lanes();
    if (i < size) parents[i] = RUNS ? i - lane_id() + (32 - __clz(gaps)) : i;
  }
};

// Joins each element to those that lie `distances` before it.
template <class Index, bool RUNS>
struct JoinRegions {
  const bool* mask;
  const int64* distances;
  Forest<Index> forest;
  int64 size, count;

  ND_INLINE void run() const {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= size || !mask[i]) return;
    const bool is_in_run = RUNS && i > 0 && mask[i - 1];
    if (is_in_run && lane_id() == 0) forest.join(i, i - 1);
    for (int64 n = 0; n < count; ++n) {
      const int64 other = i - distances[n];
      // Two runs that lie side by side are joined once, where they first meet.
      if (other < 0 || !mask[other] || (is_in_run && other > 0 && mask[other - 1])) continue;
      forest.join(i, other);
    }
  }
};

template <class Index>
struct FindRoots {
  const bool* mask;
  Forest<Index> forest;
  Index* roots;
  int64 size;

  ND_INLINE void run() const {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < size) roots[i] = mask[i] ? forest.root_of(i) : -1;
  }
};

// places[i] is the first j of its line with the least heights[j] + ((j - i) * spacing)^2.
//
// It never falls as i grows, so two known places bound all those between them. A launch finds every
// `stride`-th, given every 32nd of those. A warp takes one gap, and so its lanes search one range.
template <class Index>
struct LowerEnvelope {
  const double* heights;
  Index* places;
  int64 lines, length, stride, gaps;
  double spacing;

  ND_INLINE void run() const {
    const int64 warp = int64(blockIdx.x) * (blockDim.x / 32) + warp_id(), line = warp / gaps;
    const int64 left = warp % gaps * 32 * stride - 1, right = left + 32 * stride;
    const int64 i = left + lane_id() * stride;
    if (line >= lines || i == left || i >= length) return;
    const double* const row = heights + line * length;
    Index* const found = places + line * length;
    const Index from = left < 0 ? 0 : found[left], to = right < length ? found[right] : length - 1;
    const Index first = minimum(from, to), last = maximum(from, to);  // rounding can swap them
    Index best = first;
    double least = infinity<double>(), offset = first - i;
#pragma unroll 8
    for (Index j = first; j <= last; ++j, ++offset) {
      const double distance = offset * spacing, height = row[j] + distance * distance;
      if (height < least) least = height, best = j;
    }
    found[i] = best;
  }
};

}  // namespace nd
