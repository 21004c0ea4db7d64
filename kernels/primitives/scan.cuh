// Inclusive scans along the middle axis of an (outer, length, inner) array.
//
// A scan starts afresh at each "head": the first element of a row, and any that `heads` marks.
// It is cut into pieces, whose totals are combined in an order that only the sizes decide.
#pragma once

#include "base/warp.cuh"

namespace nd {

// Where blocks post the totals of their pieces. It starts as zeros.
//
// An entry of level n has the total of 32^n pieces. What comes before a piece is thus at most 31
// entries of each level, and no block waits for a chain of others.
template <class T>
struct Board {
  static constexpr int words = (sizeof(T) + 3) / 4, levels = 7;
  uint64* memory;  // a ticket, then the entries; each word has its own mark, so none needs a fence

  // Blocks number themselves as they start, so that they wait only for those that have started.
  ND_INLINE uint32 take_piece() const {
    __shared__ uint32 piece;
    if (threadIdx.x == 0) piece = atomicAdd(memory, uint64(1));
    __syncthreads();
    return piece;
  }

  ND_INLINE volatile uint64* entry(int level, uint32 number) const {
    uint64 first = 0;
#pragma unroll 1
    for (int lower = 0; lower < level; ++lower) first += gridDim.x >> 5 * lower;
    return memory + 1 + (first + number) * words;
  }

  ND_INLINE void post(int level, uint32 piece, T total, bool has_head) const {
    uint32 parts[words] = {};
    memcpy(parts, &total, sizeof(T));
    volatile uint64* const target = entry(level, piece >> 5 * level);
    ND_UNROLL (w, words) target[w] = uint64(1 + has_head) << 32 | parts[w];
  }

  // Waits for an entry, and returns whether it has a head.
  ND_INLINE bool await(int level, uint32 number, T& total) const {
    const volatile uint64* const source = entry(level, number);
    uint32 parts[words];
    uint64 word;
    ND_UNROLL (w, words) {
      do word = source[w];
      while (!word);
      parts[w] = word;
    }
    memcpy(&total, parts, sizeof(T));
    return word >> 33;
  }
};

// Elements are rounded to Out, and combined as T. Pieces of whole rows need no board.
template <class In, class T, class Out, T (*STEP)(T, T), int ITEMS>
struct ScanRows {
  const In* input;
  const bool* heads;
  Out* output;
  Board<T> board;
  int64 size, length, piece;

  struct Total {
    T value;
    uint32 has_head;

    ND_INLINE Total then(Total next) const {
      return next.has_head ? next : Total{STEP(value, next.value), has_head};
    }
  };

  static constexpr int threads = 256;

  // Padded, so that both neighbouring threads and a thread's own elements are in different banks.
  ND_INLINE static int slot(int i) { return i + i / ITEMS; }

  // A bit for each of a thread's elements. Those past the end count as heads.
  ND_INLINE uint32 own_heads(int64 first, int valid) const {
    int64 along = first;
    if (first >= length) along = size >> 32 ? first % length : uint32(first) % uint32(length);
    if (!heads && valid >= ITEMS && along + ITEMS <= length) return along == 0;
    uint32 bits = 0;
#pragma unroll 1
    for (int i = 0; i < ITEMS; ++i) {
      bits |= uint32(i >= valid || along == 0 || (heads && heads[along])) << i;
      along = along + 1 == length ? 0 : along + 1;
    }
    return bits;
  }

  // The total of a warp's values up to this lane's.
  ND_INLINE static Total across_lanes(T running, bool has_head) {
    const uint32 so_far = __ballot_sync(kWholeWarp, has_head) & (2 * lower_lanes() + 1);
    const int reach = lane_id() - 31 + __clz(so_far | 1);
    ND_UNROLL (power, 5) {
      const T other = from_below(running, 1 << power);
      if (reach >= 1 << power) running = STEP(other, running);
    }
    return {running, so_far != 0};
  }

  // Posts this piece's total, and returns that of all before it. Each level has a warp.
  ND_INLINE Total look_back(uint32 number, Total own) const {
    __shared__ Total earlier[Board<T>::levels];
    const auto digit = [&](int level) { return int(number >> 5 * level & 31); };
    const int level = warp_id();
    if (threadIdx.x == 0) board.post(0, number, own.value, own.has_head);
    if (level < Board<T>::levels && digit(level)) {
      T value = {};
      const uint32 entry = (number >> 5 * level & ~31u) + lane_id();
      const bool has_head = lane_id() >= digit(level) || board.await(level, entry, value);
      const Total total = across_lanes(value, has_head);
      if (lane_id() == digit(level) - 1) earlier[level] = total;
      if (threadIdx.x == 30 && digit(0) == 31) {  // at once, or the groups would form a chain
        own = total.then(own);
        board.post(1, number, own.value, own.has_head);
      }
    }
    __syncthreads();
#pragma unroll 1
    for (int full = 1; threadIdx.x == 30 && digit(0) == 31 && digit(full) == 31; ++full) {
      own = earlier[full].then(own);
      board.post(full + 1, number, own.value, own.has_head);
    }
    Total before = {};
#pragma unroll 1
    for (int high = (31 - __clz(number | 1)) / 5; high >= 0; --high) {
      if (digit(high)) before = before.then(earlier[high]);
    }
    return before;
  }

  ND_INLINE void run() const {
    __shared__ T staged[threads * (ITEMS + 1)];
    __shared__ Total of_warps[threads / 32];
    const uint32 number = board.memory ? board.take_piece() : blockIdx.x;
    const int64 first = number * piece;
    const int count = minimum(piece, size - first), own = threadIdx.x * ITEMS;
    const In* const source = input + first + threadIdx.x;
    const int left = count - threadIdx.x;
    T* const striped = staged + slot(threadIdx.x);
    T* const mine = staged + slot(own);

    In loaded[ITEMS];
    ND_UNROLL (item, ITEMS) {
      loaded[item] = item * threads < left ? read(source + item * threads) : In{};
    }
    ND_UNROLL (item, ITEMS) striped[slot(item * threads)] = cast<T>(cast<Out>(loaded[item]));
    const uint32 starts = own_heads(first + own, count - own);
    __syncthreads();

    // The values wait in shared memory, since more blocks then have the registers to run.
    T running = mine[0];
    ND_UNROLL (i, ITEMS) {
      if (i) mine[i] = running = starts >> i & 1 ? mine[i] : STEP(running, mine[i]);
    }
    const Total in_warp = across_lanes(running, starts);
    if (lane_id() == 31) of_warps[warp_id()] = in_warp;
    const Total previous = from_below(in_warp, 1);
    __syncthreads();

    // The first piece starts with a head, as does each of whole rows, so this first value is
    // unused.
    Total before = {};
    if (board.memory) {
      Total whole = of_warps[0];
      for (int warp = 1; warp < threads / 32 && warp_id() == 0; ++warp) {
        whole = whole.then(of_warps[warp]);
      }
      before = look_back(number, whole);
    }
#pragma unroll 1
    for (int warp = 0; warp < warp_id(); ++warp) before = before.then(of_warps[warp]);
    if (lane_id()) before = before.then(previous);
    ND_UNROLL (i, ITEMS) {
      if (!(starts & ((2u << i) - 1))) mine[i] = STEP(before.value, mine[i]);
    }
    __syncthreads();
    Out* const target = output + first + threadIdx.x;
    ND_UNROLL (item, ITEMS) {
      if (item * threads < left) target[item * threads] = cast<Out>(striped[slot(item * threads)]);
    }
  }
};

// A thread goes down one piece of one column. Elements are rounded to Cast, and with EXACT so is
// every step.
// With TOTALS, `output` and `marks` get each piece's last value and whether it has a head;
// otherwise `carries` has the scan of those, if there are several pieces.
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
