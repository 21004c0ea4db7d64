// Stable sorts of the rows of a matrix, and selection of their k-th smallest elements.
//
// Short rows are merged in shared memory. Long ones get a radix sort, in which each pass counts a
// digit in every block's stretch of a row, scans the counts, and moves the elements.
#pragma once

#include "base/warp.cuh"

namespace nd {

constexpr int kDigits = 256;

// Unsigned keys in the order of their elements. The two zeros tie, and so do all NaNs, at the end.
template <class T>
struct Order {
  using Bits = Choose<sizeof(T) == 1, uint8, Choose<sizeof(T) == 2, uint16, Wrapping<T>>>;
  using Key = Wrapping<T>;
  static constexpr bool floats = is_float<T> || is_narrow<T>;
  static constexpr Key sign = Key(1) << (8 * sizeof(T) - 1), last = sign | (sign - 1);

  ND_INLINE static Key largest_number() {
    if constexpr (is_narrow<T>) {
      return T::overflow - (T::overflow == T::nan);
    } else {
      return bit_cast<Bits>(infinity<T>());
    }
  }

  ND_INLINE static Key key(Bits bits, bool descending) {
    if constexpr (is_same<T, float>) {
      const float x = ptx::canonical_product(bit_cast<float>(bits), descending ? -1 : 1);
      return bit_cast<Key>(x) ^ (bit_cast<int32>(x) >> 31 | sign);
    } else if constexpr (floats) {
      const Key size = bits & (sign - 1);
      const bool is_low = bool(bits & sign) != descending;
      return size > largest_number() ? last : is_low ? sign - size : sign + size;
    } else {
      return bits ^ (is_signed<T> ? sign : 0) ^ (descending ? last : 0);
    }
  }

  ND_INLINE static Bits element(Key key) {
    if constexpr (is_same<T, float>) return key >= sign ? key ^ sign : ~key;
    if constexpr (floats) return key >= sign ? key - sign : (sign - key) | sign;
    return key ^ (is_signed<T> ? sign : 0);
  }
};

// What travels with the elements. A sort that reads none makes their positions in the row.
struct Nothing {};

template <class From, class To>
ND_INLINE To carried(const From* payload, int64 row_start, int64 position) {
  if constexpr (is_same<From, Nothing>) {
    return To(position);
  } else {
    return To(payload[row_start + position]);
  }
}

// A block takes as many whole rows as it has room for. In each round, every element finds by
// binary search how many in the neighbouring sorted run come before it.
template <class T, class From, class To, int THREADS, int ITEMS>
struct MergeRows {
  using Bits = typename Order<T>::Bits;
  using Key = typename Order<T>::Key;
  const Bits* input;
  const From* payload;
  Bits* output;
  To* carried_out;
  int64 size, length, piece, descending;

  ND_INLINE void run() const {
    __shared__ Key staged[THREADS * ITEMS];
    const int64 first = blockIdx.x * piece;
    const int count = minimum(piece, size - first), n = length;
    Key keys[ITEMS];
    int columns[ITEMS], ranks[ITEMS];  // an element's place in its row at first, and in its run
    ND_UNROLL (item, ITEMS) {
      const int i = item * THREADS + threadIdx.x;
      keys[item] = i < count ? Order<T>::key(input[first + i], descending) : 0;
      columns[item] = i % n, ranks[item] = 0;
    }
    for (int width = 1; width < n; width *= 2) {
      int starts[ITEMS], ends[ITEMS], found[ITEMS];
      ND_UNROLL (item, ITEMS) {
        const int i = item * THREADS + threadIdx.x, row = i - columns[item];
        const int run = columns[item] & -width, other = run ^ width;
        if (i < count) staged[row + run + ranks[item]] = keys[item];
        starts[item] = found[item] = row + other;
        ends[item] = i < count ? row + minimum(other + width, n) : 0;
      }
      __syncthreads();
      for (int step = width; step; step /= 2) {
        ND_UNROLL (item, ITEMS) {
          if (const int next = found[item] + step; next <= ends[item]) {
            const Key key = staged[next - 1];
            const bool is_later_run = columns[item] & width;
            if ((key < keys[item]) | (is_later_run & (key == keys[item]))) found[item] = next;
          }
        }
      }
      ND_UNROLL (item, ITEMS) ranks[item] += found[item] - starts[item];
      __syncthreads();
    }
    ND_UNROLL (item, ITEMS) {
      const int i = item * THREADS + threadIdx.x;
      if (i < count) staged[i - columns[item] + ranks[item]] = columns[item];
    }
    __syncthreads();
    ND_UNROLL (item, ITEMS) {
      const int i = item * THREADS + threadIdx.x;
      if (i >= count) break;
      const int64 row_start = first + i - columns[item], source = staged[i];
      if (output) output[first + i] = input[row_start + source];
      if constexpr (!is_same<To, Nothing>) {
        carried_out[first + i] = carried<From, To>(payload, row_start, source);
      }
    }
  }
};

// For rows that are too few to fill the GPU. An element's place is the count of those that come
// before it, and a warp counts for ITEMS neighbours. The grid's second axis goes over the rows.
template <class T, class From, class To, int ITEMS>
struct RankRows {
  using Key = typename Order<T>::Key;
  const typename Order<T>::Bits* input;
  const From* payload;
  typename Order<T>::Bits* output;
  To* carried_out;
  int64 length, descending;

  ND_INLINE void run() const {
    const int n = length, row = blockIdx.y * n;
    const int first = (blockIdx.x * blockDim.x + threadIdx.x) / 32 * ITEMS;
    const auto key_at = [&](int i) { return Order<T>::key(input[row + i], descending); };
    Key keys[ITEMS];
    int ranks[ITEMS] = {};
    ND_UNROLL (item, ITEMS) keys[item] = key_at(minimum(first + item, n - 1));
#pragma unroll 8
    for (int i = lane_id(); i < n; i += 32) {
      const Key key = key_at(i);
      ND_UNROLL (item, ITEMS)
        ranks[item] += i < first + item ? key <= keys[item] : key < keys[item];
    }
    ND_UNROLL (item, ITEMS) {
      ND_UNROLL (power, 5) ranks[item] += __shfl_xor_sync(kWholeWarp, ranks[item], 1 << power);
      if (lane_id() != item || first + item >= n) continue;
      if (output) output[row + ranks[item]] = input[row + first + item];
      if constexpr (!is_same<To, Nothing>) {
        carried_out[row + ranks[item]] = carried<From, To>(payload, row, first + item);
      }
    }
  }
};

// Fills `counts`, of shape (rows, searches, digits, blocks). A selection makes several searches of
// each row, and counts only the keys that start with each one's prefix.
template <class T, class Index, bool SELECTS>
struct CountDigits {
  using Bits = typename Order<T>::Bits;
  using Key = typename Order<T>::Key;
  const Bits* input;
  const uint64* prefixes;
  Index* counts;
  int64 length, stretch, blocks, searches, shift, descending;

  ND_INLINE void run() const {
    constexpr int batch = 16;
    __shared__ uint32 own[kDigits];
    const uint32 block = blockIdx.x / uint32(searches) % uint32(blocks);
    const int64 row = blockIdx.x / uint32(searches * blocks);
    const int64 search = row * searches + blockIdx.x % uint32(searches);
    const Key prefix = SELECTS && prefixes ? prefixes[search] : 0;
    const Bits* elements = input + row * length + block * stretch;
    const Index count = minimum(stretch, length - block * stretch);
    own[threadIdx.x] = 0;
    __syncthreads();
    for (Index start = threadIdx.x; start < count; start += batch * kDigits) {
      Bits loaded[batch];
      ND_UNROLL (i, batch) {
        if (start + i * kDigits < count) loaded[i] = elements[start + i * kDigits];
      }
      ND_UNROLL (i, batch) {
        if (start + i * kDigits >= count) break;
        const Key key = Order<T>::key(loaded[i], descending) >> int(shift);
        if (!SELECTS || key >> 8 == prefix) atomicAdd(own + key % kDigits, 1u);
      }
    }
    __syncthreads();
    counts[(search * kDigits + threadIdx.x) * blocks + block] = own[threadIdx.x];
  }
};

// The lanes of this warp that have the same digit.
ND_INLINE uint32 lanes_with(uint32 digit) {
  uint32 peers = kWholeWarp;
  ND_UNROLL (bit, 8) peers &= ptx::lanes_agreeing(digit, 1 << bit);
  return peers;
}

// One pass of the radix sort. `ends` has the counts, scanned over the blocks. A block orders each
// tile of its stretch in shared memory, so that elements with one digit are written together.
template <class T, class From, class To, class Index, int THREADS, int ITEMS>
struct MoveByDigit {
  using Bits = typename Order<T>::Bits;
  using Held = Choose<is_same<To, int64>, Index, To>;
  const Bits* input;
  const From* payload;
  const Index* ends;
  Bits* output;
  To* carried_out;
  int64 length, stretch, blocks, shift, descending;

  static constexpr int tile = THREADS * ITEMS, warps = THREADS / 32;
  static constexpr bool carries = !is_same<To, Nothing>;

  struct Shared {
    union {
      Bits elements[tile];
      Held carried[tile];
    };
    uint16 counters[warps][kDigits];
    Index moves[kDigits];  // from a place in the ordered tile to one in the row
  };

  ND_INLINE uint32 digit_of(Bits bits) const {
    const auto key = Order<T>::key(bits, descending);
    if constexpr (sizeof(key) == 4) return __byte_perm(key, 0, 0x4440 + int(shift) / 8);
    return uint32(key >> int(shift)) % kDigits;
  }

  // A warp holds consecutive elements, so the order of its turns is theirs.
  ND_INLINE static int place(int item) { return (warp_id() * ITEMS + item) * 32 + lane_id(); }

  template <bool WHOLE>
  ND_INLINE void move_tile(Shared& shared, int64 row_start, Index start, int count,
                           Index& next) const {
    Bits elements[ITEMS];
    ND_UNROLL (i, ITEMS) {
      elements[i] = WHOLE || place(i) < count ? (input + row_start + start)[place(i)] : 0;
    }
    uint16* counters = shared.counters[warp_id()];
    ND_UNROLL (i, kDigits / 32) counters[i * 32 + lane_id()] = 0;
    __syncwarp();
    uint32 ranks[ITEMS];  // with the digit in the upper half
    ND_UNROLL (i, ITEMS) {
      const uint32 digit = WHOLE || place(i) < count ? digit_of(elements[i]) : kDigits - 1;
      const uint32 peers = lanes_with(digit);
      const uint32 rank = counters[digit] + __popc(peers & lower_lanes());
      __syncwarp();
      if (peers <= 2 * lower_lanes() + 1) counters[digit] = rank + 1;
      __syncwarp();
      ranks[i] = __byte_perm(rank, digit, 0x5410);
    }
    __syncthreads();

    // Here each thread looks after one digit.
    const bool has_digit = threadIdx.x < kDigits;
    int total = 0;
    if (has_digit)
      ND_UNROLL (warp, warps) total += shared.counters[warp][threadIdx.x];
    const int first = sum_before<THREADS>(total);
    if (has_digit) {
      int running = first;
      ND_UNROLL (warp, warps) {
        const int own = shared.counters[warp][threadIdx.x];
        shared.counters[warp][threadIdx.x] = running, running += own;
      }
      shared.moves[threadIdx.x] = next - first;
      next += total;
    }
    __syncthreads();

    ND_UNROLL (i, ITEMS) {
      ranks[i] = counters[ranks[i] >> 16] + (ranks[i] & 0xffff);
      shared.elements[ranks[i]] = elements[i];
    }
    Held held[ITEMS];
    if constexpr (carries) {
      ND_UNROLL (i, ITEMS) {
        if (WHOLE || place(i) < count) {
          held[i] = carried<From, Held>(payload, row_start, start + place(i));
        }
      }
    }
    __syncthreads();
    Index targets[ITEMS];
    ND_UNROLL (item, ITEMS) {
      const int i = item * THREADS + threadIdx.x;
      const Bits element = shared.elements[i];
      targets[item] = shared.moves[digit_of(element)] + i;
      if ((WHOLE || i < count) && (!carries || output))
        (output + row_start)[targets[item]] = element;
    }
    if constexpr (carries) {
      __syncthreads();
      ND_UNROLL (i, ITEMS) {
        if (WHOLE || place(i) < count) shared.carried[ranks[i]] = held[i];
      }
      __syncthreads();
      ND_UNROLL (item, ITEMS) {
        const int i = item * THREADS + threadIdx.x;
        if (WHOLE || i < count) (carried_out + row_start)[targets[item]] = To(shared.carried[i]);
      }
    }
  }

  ND_INLINE void run() const {
    __shared__ Shared shared;
    const int64 row = blockIdx.x / uint32(blocks), block = blockIdx.x % uint32(blocks);
    const bool has_digit = threadIdx.x < kDigits;
    const Index* mine = ends + (row * kDigits + threadIdx.x) * blocks;
    Index next = sum_before<THREADS>(has_digit ? mine[blocks - 1] : Index(0));
    if (has_digit && block) next += mine[block - 1];
    const Index end = minimum((block + 1) * stretch, length);
    Index start = block * stretch;
    for (; start + tile <= end; start += tile) {
      move_tile<true>(shared, row * length, start, tile, next);
    }
    if (start < end) move_tile<false>(shared, row * length, start, end - start, next);
  }
};

// Extends each search's prefix by the digit that holds its rank. The last digit gives the element.
template <class T, class Index>
struct ChooseDigit {
  const Index* ends;
  const int64* wanted;  // the ranks, given for the first digit only
  int64* ranks;
  uint64* prefixes;
  typename Order<T>::Bits* output;
  int64 blocks;

  ND_INLINE void run() const {
    const int64 search = blockIdx.x, rank = (wanted ? wanted : ranks)[search];
    const uint64 prefix = (wanted ? 0 : prefixes[search] << 8) | threadIdx.x;
    const Index count = ends[(search * kDigits + threadIdx.x + 1) * blocks - 1];
    const Index first = sum_before<kDigits>(count);
    if (first <= rank && rank < first + count) {
      ranks[search] = rank - first, prefixes[search] = prefix;
      output[search] = Order<T>::element(prefix);
    }
  }
};

}  // namespace nd
