// What the attention kernels share: their arguments, the work of each block, and the merging of
// work that was split among blocks.
#pragma once

#include "base/warp.cuh"
#include "fusion/walk.cuh"

namespace nd {

struct NoMask {};

template <class T>
using Widened = Choose<is_narrow<T>, float, T>;

ND_INLINE int least(int a, int b) { return a < b ? a : b; }
ND_INLINE int most(int a, int b) { return a > b ? a : b; }
ND_INLINE int pieces(int count, int size) { return uint32(count + size - 1) / uint32(size); }
ND_INLINE constexpr int common_factor(int a, int b) { return b ? common_factor(b, a % b) : a; }

ND_INLINE char* dynamic_shared() {
  extern __shared__ __align__(1024) char memory[];
  return memory;
}

template <class T>
ND_INLINE T from_partner(T value, int distance) {
  uint32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  ND_UNROLL (w, sizeof(T) / 4) words[w] = __shfl_xor_sync(kWholeWarp, words[w], distance);
  return bit_cast<T>(words);
}

// These combine the values of each run of LANES lanes.
template <int LANES, class T>
ND_INLINE T sum_of_lanes(T value) {
  if constexpr (LANES > 2) value = sum_of_lanes<LANES / 2>(value);
  return value + from_partner(value, LANES / 2);
}

template <int LANES, class T>
ND_INLINE T peak_of_lanes(T value) {
  if constexpr (LANES > 2) value = peak_of_lanes<LANES / 2>(value);
  return maximum(value, from_partner(value, LANES / 2));
}

// What to subtract from a row's scores: its peak, unless it has seen no key.
template <class T>
ND_INLINE T origin_for(T peak) {
  return peak == -infinity<T>() ? 0 : peak;
}

// An array of (batch, heads, length, dim) whose rows have no gaps. Strides are in elements.
template <class T>
struct Heads {
  T* data;
  int64 strides[3];

  ND_INLINE T* at(int sequence, int head, int row) const {
    return data + sequence * strides[0] + head * strides[1] + row * strides[2];
  }
};

// A row's highest score, and the sum of `exp(score - peak)`, which is zero if it sees no key.
template <class Wide>
struct alignas(2 * sizeof(Wide)) Statistics {
  Wide peak, total;
};

// Where a sequence lies along the first axis of the arrays of its queries, of its keys and of its
// terms. These differ only for ragged sequences, where they count tokens.
struct Sequence {
  int of_queries, of_keys, of_terms;
};

// Which tile of rows a block works on, and which part of its sweep.
struct Share {
  uint32 tile, split;
};

ND_INLINE Share share_of_block() { return {ptx::block_anew(), blockIdx.y}; }

// A block's rows are queries, and it sweeps the keys from `begin` to `end`. Neighbouring rows are
// one query's `pack` heads, which thus share the reading of their keys.
struct QueryBlock {
  Sequence sequence;
  int first_head, key_head, first, pack, rows;
  int back, shift;  // a query sees the keys from its own number plus `back` to that plus `shift`
  int begin, end, split;
  int length;  // of the keys that may be read

  ND_INLINE bool has(int row) const { return first + row < rows; }
  ND_INLINE int query(int row) const { return uint32(first + row) / uint32(pack); }
  ND_INLINE int head(int row) const { return first_head + uint32(first + row) % uint32(pack); }
  ND_INLINE int start(int row) const { return query(row) + back; }
  ND_INLINE int limit(int row) const { return has(row) ? least(end, query(row) + shift + 1) : 0; }
  ND_INLINE int last(int row, int count) const { return least(row + count, rows - first) - 1; }
};

// A block's rows are keys. It sweeps the queries that see them, each tile for every head of the
// group, in `steps` from the tile that starts at `query` of `head`.
struct KeyBlock {
  Sequence sequence;
  int key_head, first, length, back, shift;
  int first_query, end_query, queries, split, head, query, steps;

  ND_INLINE bool has(int row) const { return first + row < length; }
  ND_INLINE int first_seeing(int row) const { return has(row) ? first + row - shift : 1 << 30; }
  ND_INLINE int last_seeing(int row) const { return first + row - back; }

  ND_INLINE void advance(int columns, int group) {
    if (++head == (key_head + 1) * group) head -= group, query += columns;
  }

  ND_INLINE void retreat(int columns, int group) {
    if (head-- == key_head * group) head += group, query -= columns;
  }
};

// What a kernel may be compiled to do beyond plain attention.
enum Variant { kWindow = 1, kCap = 2, kDropout = 4, kRagged = 8, kPaged = 16, kMaskGradient = 32 };

constexpr int kTermRows = 128;  // a ragged sequence's terms start at a multiple of this

struct NoVariants {};

// The arguments of the variants. The starts and the page numbers have been checked.
template <class Wide>
struct Variants {
  int64 left, right;  // at most the numbers of keys and of queries
  double cap, scale_over_cap;
  const uint32* seeds;  // one for each query of each head
  int64 threshold;      // the draws below this drop their weight
  double boost;         // of the weights that are kept
  const int32 *query_starts, *key_starts;
  int64 sequences;
  const int32* page_table;
  int64 table_stride;
  Heads<Wide> for_mask;  // zeros at first. Without a stride between queries, it takes their sum
};

// A LITERAL one gives what the written formula does: hiding a key does not stop its NaNs, and a
// row without any weight is NaN. Ragged sequences follow each other in a batch of one. Paged keys
// and values have a page of PAGE rows for each entry of their first axis.
template <class Element, class MaskElement, int DIM, int VALUE_DIM, bool LITERAL = false,
          int VARIANTS = 0, int PAGE = 0>
struct Attention : Choose<VARIANTS != 0, Variants<Widened<Element>>, NoVariants> {
  using T = Element;
  using Mask = MaskElement;
  using Wide = Widened<T>;
  static constexpr int dim = DIM, value_dim = VALUE_DIM, widest = DIM > VALUE_DIM ? DIM : VALUE_DIM;
  static constexpr int page = PAGE;
  static constexpr bool is_literal = LITERAL, is_masked = !is_same<Mask, NoMask>;
  static constexpr bool is_biased = is_masked && (LITERAL || !is_bool<Mask>);
  static constexpr bool is_windowed = VARIANTS & kWindow, is_capped = VARIANTS & kCap;
  static constexpr bool drops = VARIANTS & kDropout, learns_mask = VARIANTS & kMaskGradient;
  static constexpr bool is_ragged = VARIANTS & kRagged, is_paged = VARIANTS & kPaged;

  Statistics<Wide>* statistics;  // (splits, batch, heads, queries), or null
  Heads<const Mask> mask;
  int64 mask_step;
  const char* lengths;
  int64 length_stride, length_bytes;
  Heads<const T> q, k, v;
  int64 batch, heads, group, queries, keys, causal;
  double scale, hidden;  // LITERAL scores are `hidden` where the mask is not `shown`
  float rounded_scale, rounded_scale_over_cap;  // or a sweep would convert them at each use
  int64 shown;
  int64 may_redo;       // tests clear it, or redone work would hide a fault that leaves NaNs
  int64 section;        // the heads whose swept rows fit in the L2 cache together
  int64 tiles, splits;  // of all the heads' own rows, and of each one's sweep

  ND_INLINE int length_of(int sequence) const {
    if (!lengths) return keys;
    const char* at = lengths + sequence * length_stride;
    const int64 length = length_bytes == 8 ? *reinterpret_cast<const int64*>(at)
                                           : *reinterpret_cast<const int32*>(at);
    return length < 0 ? 0 : length < keys ? length : keys;
  }

  // For a sequence of `count` queries and `length` keys.
  ND_INLINE int shift_for(int count, int length) const {
    if constexpr (is_windowed) return length - count + int(this->right);
    return causal ? length - count : length;
  }

  ND_INLINE int back_for(int count, int length) const {
    if constexpr (is_windowed) return length - count - int(this->left);
    return -count;
  }

  // A split's place in the results, which hold a batch for each.
  ND_INLINE int part_of(int split, int sequence) const { return split * int(batch) + sequence; }

  ND_INLINE int64 row_number(int sequence, int head, int query) const {
    if constexpr (is_ragged) return head * queries + sequence + query;
    return (sequence * heads + head) * queries + query;
  }

  ND_INLINE int page_of(int sequence, uint32 key) const {
    return this->page_table[sequence * this->table_stride + key / PAGE];
  }

  // A key's row of `x`, which is `k` or `v`, in a paged cache.
  ND_INLINE const T* paged_row(const Heads<const T>& x, int sequence, int head, uint32 key) const {
    return x.at(page_of(sequence, key), head, key % PAGE);
  }

  struct Place {
    int sequence, head, rank;
  };

  // Blocks start a section at a time, and within one from the highest rank to the lowest. Under a
  // causal mask that is from the most work to the least, so that they all end together.
  ND_INLINE Place place(uint32 tile, uint32 own_heads, uint32 ranks) const {
    const uint32 from_end = uint32(tiles) - 1 - tile, whole = uint32(section) * ranks;
    const uint32 first = from_end / whole * uint32(section), within = from_end % whole;
    const uint32 size = least(section, uint32(batch) * own_heads - first);
    const uint32 head = first + within % size;
    return {ptx::uniform(head / own_heads), ptx::uniform(head % own_heads),
            ptx::uniform(within / size)};
  }

  // Ragged sequences have their tiles of ROWS in one list, so no block needs to know the longest.
  // Each has one tile more than the multiples of ROWS that it reaches, which may stay unused.
  template <int ROWS>
  ND_INLINE static int first_tile(const int32* starts, int sequence) {
    return uint32(starts[sequence]) / ROWS + sequence;
  }

  // A block's tile of its own side, and the size of its sequence.
  struct Tile {
    Sequence sequence;
    int head, number, queries, length;
  };

  template <int ROWS, bool OF_KEYS>
  ND_INLINE Tile own_tile(uint32 tile, int own_heads, int rows) const {
    int ranks = pieces(rows, ROWS);
    if constexpr (is_ragged) ranks = uint32(rows) / ROWS + int(this->sequences);
    const auto [sequence, head, rank] = place(tile, own_heads, ranks);
    const int length = is_ragged ? 0 : ptx::uniform(length_of(sequence));
    const int number = OF_KEYS ? ranks - 1 - rank : rank;
    if constexpr (is_ragged) {
      const int32* starts = OF_KEYS ? this->key_starts : this->query_starts;
      int low = 0;
      for (int high = this->sequences; high - low > 1;) {
        const int middle = (low + high) / 2;
        (first_tile<ROWS>(starts, middle) <= number ? low : high) = middle;
      }
      const int query = ptx::uniform(this->query_starts[low]);
      const int key = ptx::uniform(this->key_starts[low]);
      return {
          {query, key, ptx::uniform(first_tile<kTermRows>(this->query_starts, low) * kTermRows)},
          head,
          ptx::uniform(number - first_tile<ROWS>(starts, low)),
          ptx::uniform(this->query_starts[low + 1] - query),
          ptx::uniform(this->key_starts[low + 1] - key)};
    }
    return {{sequence, sequence, sequence}, head, number, int(queries), length};
  }

  // The keys are split by the length that the device holds, so a short one keeps every block busy.
  template <int ROWS, int COLUMNS>
  ND_INLINE QueryBlock query_block(int pack, Share own = share_of_block()) const {
    const int rows = int(queries) * pack;
    const auto [sequence, packed, number, count, length] =
        own_tile<ROWS, false>(own.tile, uint32(heads) / uint32(pack), rows);
    const int head = packed * pack;
    QueryBlock block = {sequence, head, ptx::uniform(head / int(group)), number * ROWS, pack};
    block.rows = is_ragged ? count * pack : rows,
    block.end = is_ragged && !block.has(0) ? 0 : length;
    block.back = back_for(count, length), block.shift = shift_for(count, length);
    const int end = most(block.limit(block.last(0, ROWS)), 0);
    int begin = is_windowed ? ptx::uniform(least(most(block.start(0), 0), end)) : 0;
    // The copy engine fetches whole pieces of a page.
    if constexpr (is_paged) begin -= begin < end ? begin % common_factor(COLUMNS, PAGE) : 0;
    const int share = ptx::uniform(pieces(pieces(end - begin, COLUMNS), splits) * COLUMNS);
    block.begin = begin + own.split * share, block.end = least(end, block.begin + share);
    block.split = own.split, block.length = block.begin < block.end ? length : 0;
    return block;
  }

  // All blocks split the queries at the same places, so that each can follow the one before it.
  template <int ROWS, int COLUMNS>
  ND_INLINE KeyBlock key_block(Share own = share_of_block()) const {
    const auto [sequence, head, number, count, length] =
        own_tile<ROWS, true>(own.tile, uint32(heads) / uint32(group), keys);
    const int first = number * ROWS, back = back_for(count, length);
    const int shift = shift_for(count, length), from = most(first - shift, 0) / COLUMNS * COLUMNS;
    const int end = is_windowed ? least(count, first + ROWS - back) : count;
    KeyBlock block = {sequence, head, first, length, back, shift, from, end, count, int(own.split)};
    if (first >= length || ((is_windowed || is_ragged) && from >= end)) return block;
    const int share = pieces(pieces(count, COLUMNS) * int(group), splits);
    const uint32 step = most(from / COLUMNS * int(group), block.split * share);
    const int stop = least(pieces(end, COLUMNS) * int(group), (block.split + 1) * share);
    block.head = ptx::uniform(head * int(group) + step % uint32(group));
    block.query = ptx::uniform(step / uint32(group) * COLUMNS);
    block.steps = ptx::uniform(stop - int(step));
    return block;
  }

  // A finite double stays finite. Those beyond 2^100 absorb any score, so only their order counts,
  // and they are squeezed into the floats above that.
  template <class Bias>
  ND_INLINE static Wide as_bias(Bias x) {
    if constexpr (sizeof(Bias) > sizeof(Wide)) {
      if (fabs(x) > 0x1p100 && isfinite(x)) {
        const uint32 beyond = (bit_cast<uint64>(fabs(x)) - bit_cast<uint64>(0x1p100)) >> 35;
        return copysign(bit_cast<float>(bit_cast<uint32>(0x1p100f) + beyond), float(x));
      }
    }
    return cast<Wide>(x);
  }

  // Under a soft cap, the tanh of a scaled product takes its place, and the cap that of the scale.
  ND_INLINE Wide score_scale() const {
    if constexpr (sizeof(Wide) == 4) return rounded_scale;
    if constexpr (is_capped) return this->cap;
    return scale;
  }

  // A product under the mask's element `at`. It comes out scaled only if the mask is added to it.
  ND_INLINE Wide masked(Wide product, const Mask* at) const {
    if constexpr (LITERAL && is_bool<Mask>) {
      return read(at) == bool(shown) ? product * score_scale() : as_bias(hidden);
    } else if constexpr (is_biased) {
      const Wide bias = as_bias(*at), score = multiply_add(product, score_scale(), bias);
      return !LITERAL && bias == -infinity<Wide>() ? bias : score;
    } else if constexpr (is_masked) {
      return read(at) ? product : -infinity<Wide>();
    } else {
      return product;
    }
  }

  ND_INLINE Wide score(Wide product, int sequence, int head, int query, int key) const {
    const Mask* at = mask.at(sequence, head, query) + key * mask_step;
    return masked(is_biased ? product : product * score_scale(), at);
  }

  ND_INLINE uint32 seed_of(int sequence, int head, int query) const {
    if constexpr (drops) return this->seeds[row_number(sequence, head, query)];
    return 0;
  }

  // Whether dropout spares a weight: a hash of its query's random seed and its key's number, which
  // costs the same whichever way a tile lies. _backends/cpu/ops/attention.py must agree.
  ND_INLINE bool spares(uint32 seed, uint32 key) const {
    if constexpr (drops) {
      const uint32 mixed = (seed ^ key * 0x9E3779B9u) * 0x7FEB352Du;
      return (mixed ^ mixed >> 15) * 0x846CA68Bu >= uint32(this->threshold);
    }
    return true;
  }

  // What is applied to sums over the weights that were spared.
  ND_INLINE Wide boosted(Wide x) const {
    if constexpr (drops) return x * Wide(this->boost);
    return x;
  }

  // The rows from this one on have no place in the gradients of the block's keys and values.
  ND_INLINE int64 stored_keys(const KeyBlock& block) const {
    return is_ragged ? block.length : keys;
  }
};

// Where the keys are split, `out` is wide and has a batch for each split.
template <class Call, class Out>
struct Forward : Call {
  Heads<Out> out;

  ND_INLINE Out* out_at(const QueryBlock& block, int row) const {
    return out.at(this->part_of(block.split, block.sequence.of_queries), block.head(row),
                  block.query(row));
  }

  // Whether a row without weight gives zeros. That of a split does, as the merge decides.
  ND_INLINE bool forgives() const { return !Call::is_literal || this->splits > 1; }

  ND_INLINE void keep(const QueryBlock& block, int row,
                      Statistics<typename Call::Wide> found) const {
    if (!this->statistics) return;
    const int part = this->part_of(block.split, block.sequence.of_queries);
    this->statistics[this->row_number(part, block.head(row), block.query(row))] = found;
  }
};

// One kernel gives the gradient of q and fills `terms`; a second gives those of k and v. Both work
// the weights out again, which costs two more products than atomic sums would, and repeats bit for
// bit. (Hopper has another way.) Where the second is split, its results are wide and have a batch
// for each split.
template <class Call, class Out>
struct Backward : Call {
  using T = typename Call::T;
  Heads<const T> out, grad;
  Heads<T> for_q;
  Heads<Out> for_k, for_v;
  Heads<Widened<T>> terms;  // (batch, heads, terms, padded queries)

  // A query's terms are its `out` times its `grad` and, for tensor cores, its weights' exponent
  // and its seed.
  enum Term { kMean, kShift, kPeak, kSeed };
};

// Merges the splits of a forward pass. A block has 32 columns of one row, and its warps take turns.
template <class T, int WARPS, bool LITERAL>
struct MergeSplits {
  using Wide = Widened<T>;
  const Wide* parts;
  const Statistics<Wide>* part_statistics;
  Statistics<Wide>* statistics;
  Heads<T> out;
  int64 splits, heads, queries, dim;

  ND_INLINE void run() const {
    __shared__ Wide sums[WARPS][32], totals[WARPS];
    const int64 row = blockIdx.x, rows = gridDim.x;
    const int column = blockIdx.y * 32 + lane_id();
    Wide peak = -infinity<Wide>(), sum = 0, total = 0;
    for (int split = lane_id(); split < splits; split += 32) {
      peak = maximum(peak, part_statistics[split * rows + row].peak);
    }
    peak = peak_of_lanes<32>(peak);
    constexpr int in_flight = 8;
    for (int first = warp_id(); first < splits; first += in_flight * WARPS) {
      Statistics<Wide> found[in_flight];
      Wide values[in_flight];
      ND_UNROLL (n, in_flight) {
        const int64 at = least(first + n * WARPS, splits - 1) * rows + row;
        found[n] = part_statistics[at], values[n] = parts[at * dim + least(column, dim - 1)];
      }
      ND_UNROLL (n, in_flight) {
        const Wide weight = found[n].total * exp(found[n].peak - origin_for(peak));
        if (first + n * WARPS >= splits || (!LITERAL && weight == 0)) continue;
        sum = multiply_add(weight, values[n], sum), total += weight;
      }
    }
    sums[warp_id()][lane_id()] = sum;
    if (lane_id() == 0) totals[warp_id()] = total;
    __syncthreads();
    if (warp_id() || column >= dim) return;
    ND_UNROLL (warp, WARPS - 1) sum += sums[warp + 1][lane_id()], total += totals[warp + 1];
    const uint32 head = blockIdx.x / uint32(queries), query = blockIdx.x % uint32(queries);
    T* target = out.at(head / uint32(heads), head % uint32(heads), query);
    target[column] = cast<T>(total == 0 && !LITERAL ? 0 : sum / total);
    if (statistics && column == 0) statistics[row] = {peak, total};
  }
};

// Adds the splits of a gradient, in order.
template <class T>
struct AddSplits {
  const Widened<T>* parts;
  Heads<T> out;
  int64 splits, heads, length, dim, size;

  ND_INLINE void run() const {
    const int64 at = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at >= size) return;
    Widened<T> sum = 0;
    for (int split = 0; split < splits; ++split) sum += parts[split * size + at];
    const int64 row = at / dim, head = row / length;
    out.at(head / heads, head % heads, row % length)[at % dim] = cast<T>(sum);
  }
};

}  // namespace nd
