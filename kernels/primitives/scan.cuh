// Inclusive scans along the middle axis of an (outer, length, inner) array.
//
// A scan starts afresh at each "head": the first element of a row, and any that `heads` marks.
// A long one takes three steps: the totals of its pieces, the scan of those, and then each piece
// from the total before it. No block waits for another, so the order of combining is fixed.
#pragma once

#include "base/warp.cuh"

namespace nd {

// Elements are rounded to Cast, and combined as T. With TOTALS, `output` and `marks` get each
// piece's last value and whether it has a head; otherwise `carries` has the scan of those, if any.
template <class In, class Cast, class T, class Out, T (*STEP)(T, T), bool TOTALS, int ITEMS>
struct ScanRows {
  const In* input;
  const bool* heads;
  const T* carries;
  Out* output;
  bool* marks;
  int64 size, length, piece;

  static constexpr int threads = 256;

  // Padded, so that both neighbouring threads and a thread's own elements are in different banks.
  ND_INLINE static int slot(int i) { return i + i / ITEMS; }

  // A bit for each of a thread's elements. Those past the end count as heads.
  ND_INLINE uint32 own_heads(int64 first, int valid) const {
    int64 along = first < length ? first : first % length;
    if (!heads && valid >= ITEMS && along + ITEMS <= length) return along == 0;
    uint32 bits = 0;
    ND_UNROLL (i, ITEMS) {
      bits |= uint32(i >= valid || along == 0 || (heads && heads[along])) << i;
      along = along + 1 == length ? 0 : along + 1;
    }
    return bits;
  }

  ND_INLINE void run() const {
    __shared__ T staged[threads * (ITEMS + 1)], warp_values[threads / 32];
    __shared__ bool warp_heads[threads / 32];
    const int64 first = blockIdx.x * piece;
    const int count = minimum(piece, size - first), own = threadIdx.x * ITEMS;

    In loaded[ITEMS];
    ND_UNROLL (item, ITEMS) {
      const int i = item * threads + threadIdx.x;
      loaded[item] = i < count ? read(input + first + i) : In{};
    }
    ND_UNROLL (item, ITEMS) {
      staged[slot(item * threads + threadIdx.x)] = cast<T>(cast<Cast>(loaded[item]));
    }
    const uint32 starts = own_heads(first + own, count - own);
    __syncthreads();

    T values[ITEMS];
    ND_UNROLL (i, ITEMS) {
      values[i] = staged[slot(own + i)];
      if (i && !(starts >> i & 1)) values[i] = STEP(values[i - 1], values[i]);
    }
    const uint32 with_heads = __ballot_sync(kWholeWarp, starts);
    const int reach = lane_id() - 31 + __clz((with_heads | 1) & (2 * lower_lanes() + 1));
    T running = values[ITEMS - 1];
    ND_UNROLL (power, 5) {
      const T other = from_below(running, 1 << power);
      if (reach >= 1 << power) running = STEP(other, running);
    }
    if (lane_id() == 31) warp_values[warp_id()] = running, warp_heads[warp_id()] = with_heads;
    const T previous = from_below(running, 1);
    __syncthreads();

    if constexpr (TOTALS) {
      if (threadIdx.x == 0) {
        T total = warp_values[0];
        bool has_head = warp_heads[0];
        for (int warp = 1; warp < threads / 32; ++warp) {
          total = warp_heads[warp] ? warp_values[warp] : STEP(total, warp_values[warp]);
          has_head |= warp_heads[warp];
        }
        output[blockIdx.x] = total, marks[blockIdx.x] = has_head;
      }
    } else {
      // Without a carry the piece starts with a head, so the first value of `before` is not used.
      T before = carries && blockIdx.x ? carries[blockIdx.x - 1] : T{};
      for (int warp = 0; warp < warp_id(); ++warp) {
        before = warp_heads[warp] ? warp_values[warp] : STEP(before, warp_values[warp]);
      }
      if (lane_id()) before = with_heads & lower_lanes() ? previous : STEP(before, previous);
      ND_UNROLL (i, ITEMS) {
        staged[slot(own + i)] = starts & ((2u << i) - 1) ? values[i] : STEP(before, values[i]);
      }
      __syncthreads();
      ND_UNROLL (item, ITEMS) {
        const int i = item * threads + threadIdx.x;
        if (i < count) output[first + i] = cast<Out>(staged[slot(i)]);
      }
    }
  }
};

// A thread goes down one piece of one column. With EXACT it rounds to Out at every step.
template <class In, class Cast, class T, class Out, T (*STEP)(T, T), bool TOTALS, bool EXACT>
struct ScanColumns {
  const In* input;
  const bool* heads;
  const T* carries;
  Out* output;
  bool* marks;
  int64 outer, length, inner, piece;

  ND_INLINE void run() const {
    constexpr int batch = 8;
    const int64 pieces = (length + piece - 1) / piece;
    const int64 thread = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (thread >= outer * pieces * inner) return;
    const int64 column = thread % inner, number = thread / inner % pieces;
    const int64 origin = thread / inner / pieces * length * inner + column;
    const int64 first = number * piece, end = minimum(first + piece, length);
    T running = carries && number ? carries[thread - inner] : T{};
    bool has_head = false;
    for (int64 start = first; start < end; start += batch) {
      In loaded[batch];
      ND_UNROLL (i, batch)
        loaded[i] = start + i < end ? read(input + origin + (start + i) * inner) : In{};
      ND_UNROLL (i, batch) {
        const int64 along = start + i;
        if (along >= end) break;
        const bool is_head = along == 0 || (heads && heads[along]);
        const T value = cast<T>(cast<Cast>(loaded[i]));
        running = is_head || (TOTALS && along == first) ? value : STEP(running, value);
        has_head |= is_head;
        if constexpr (EXACT) running = cast<T>(cast<Out>(running));
        if constexpr (!TOTALS) output[origin + along * inner] = cast<Out>(running);
      }
    }
    if constexpr (TOTALS) {
      output[thread] = running;
      if (origin == 0) marks[number] = has_head;
    }
  }
};

}  // namespace nd
