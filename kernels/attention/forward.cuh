// The forward pass of attention on tensor cores, which also decodes.
//
// A block keeps its queries in shared memory and sweeps the keys and values, copying the next tiles
// while it works on these. A warp has whole rows of the scores, so they never leave its registers.
#pragma once

#include "attention/fragments.cuh"
#include "attention/general.cuh"

namespace nd {

constexpr float kLog2e = 1.4426950408889634f;
constexpr int kRedoneRows = 4;  // for each warp, at a time

template <class Call>
constexpr int tensor_dim = (Call::widest + 15) / 16 * 16;

// Turns one row's products into weights, in two instructions each. A bias may be so large that it
// would swallow the shift, so there the peak is subtracted first.
template <bool BIASED>
struct Exponent {
  float peak, shift;

  ND_INLINE static float rate_for(float scale) { return BIASED ? kLog2e : scale * kLog2e; }

  ND_INLINE float weight(float product, float rate) const {
    return ptx::quick_exp2(multiply_add(BIASED ? product - peak : product, rate, -shift));
  }
};

// The rows of one head, of ELEMENTS each. Their stride in bytes fits in 32 bits.
template <int ELEMENTS>
struct HeadRows {
  const char* data;
  int stride;

  template <class T>
  ND_INLINE HeadRows(const Heads<const T>& x, int sequence, int head)
      : data(reinterpret_cast<const char*>(x.at(sequence, head, 0))),
        stride(int(x.strides[2]) * int(sizeof(T))) {}

  // For the length of a sweep, so that the address is not worked out again for every tile.
  ND_INLINE HeadRows kept() const {
    HeadRows rows = *this;
    const uint64 address = bit_cast<uint64>(data);
    const int low = int(address), high = int(address >> 32);
    rows.data = bit_cast<const char*>(Pack<int, 2>{ptx::uniform(low), ptx::uniform(high)});
    return rows;
  }

  // Starts to copy the rows from `first` on, with zeros from `end` on.
  template <int THREADS, int ROWS, int DIM>
  ND_INLINE void start(SharedTile<ROWS, DIM> tile, int first, int end) const {
    const auto at = [&](int row, int more, int bytes) {
      return ptx::advanced(ptx::advanced(data + bytes, first + row, stride), more, stride);
    };
    tile.template start_rows<THREADS>(at, end - first, ELEMENTS);
  }
};

// The same for `k` or `v` in pages. Each row looks its own up, so a page may have any size.
template <class Call, int ELEMENTS>
struct PagedRows {
  const Call& call;
  const Heads<const typename Call::T>& x;
  int sequence, head;

  template <int THREADS, int ROWS, int DIM>
  ND_INLINE void start(SharedTile<ROWS, DIM> tile, int first, int end) const {
    // All of a thread's page numbers are asked for at once, since no load can pass a copy.
    constexpr int step = THREADS / 8, passes = (ROWS + step - 1) / step;
    const char* rows[passes];
    const int own = first + ptx::thread_anew() / 8;
    ND_UNROLL (pass, passes) {
      const int key = least(own + pass * step, end - 1);
      rows[pass] = reinterpret_cast<const char*>(call.paged_row(x, sequence, head, key));
    }
    const auto at = [&](int, int more, int bytes) { return rows[more / step] + bytes; };
    tile.template start_rows<THREADS>(at, end - first, ELEMENTS);
  }
};

template <int THREADS, int ROWS, int DIM, class T>
ND_INLINE void start_queries(SharedTile<ROWS, DIM> tile, const Heads<const T>& x,
                             const QueryBlock& block, int dim) {
  const auto at = [&](int first, int more, int bytes) {
    const T* row =
        x.at(block.sequence.of_queries, block.head(first + more), block.query(first + more));
    return reinterpret_cast<const char*>(row) + bytes;
  };
  tile.template start_rows<THREADS>(at, block.rows - block.first, dim);
}

// What a block of queries sweeps.
template <class Call>
struct KeysAndValues {
  template <int ELEMENTS>
  using Rows = Choose<Call::is_paged, PagedRows<Call, ELEMENTS>, HeadRows<ELEMENTS>>;
  Rows<Call::dim> keys;
  Rows<Call::value_dim> values;
  int end;

  template <int ELEMENTS>
  ND_INLINE static Rows<ELEMENTS> rows(const Call& call, const Heads<const typename Call::T>& x,
                                       const QueryBlock& block) {
    if constexpr (Call::is_paged) {
      return {call, x, block.sequence.of_keys, block.key_head};
    } else {
      return HeadRows<ELEMENTS>(x, block.sequence.of_keys, block.key_head).kept();
    }
  }

  ND_INLINE KeysAndValues(const Call& call, const QueryBlock& block)
      : keys(rows<Call::dim>(call, call.k, block)),
        values(rows<Call::value_dim>(call, call.v, block)),
        end(block.end) {}

  // The values follow the keys in shared memory.
  template <int THREADS, int ROWS, int DIM>
  ND_INLINE void start(SharedTile<ROWS, DIM> tile, int key) const {
    if (key >= end) return;
    keys.template start<THREADS>(tile, key, end);
    values.template start<THREADS>(tile.next(), key, end);
  }
};

// Hides the products with the keys from `key` on that lie beyond their rows' limits.
template <class Call, class Products>
ND_INLINE void limit_keys(Products& products, const QueryBlock& block, int key) {
  const int first = key + products.first_column();
  ND_UNROLL (i, Products::rows) {
    const int row = products.row(i);
    const uint32 early = Call::is_windowed ? products.columns_before(block.start(row) - first) : 0;
    products.show_only(i, products.columns_before(block.limit(row) - first) & ~early);
  }
}

// Applies the mask to those products. It is read at the nearest place that it has.
template <class Call, class Products>
ND_INLINE void mask_keys(Products& products, const Call& call, const QueryBlock& block, int key) {
  const int first = key + products.first_column(), last = most(block.end - 1, 0);
  ND_UNROLL (i, Products::rows) {
    const int row = block.last(products.row(i), 1);
    const auto* mask = call.mask.at(block.sequence.of_queries, block.head(row), block.query(row));
    ND_UNROLL (j, Products::columns) {
      const auto* at = mask + uint32(least(first + products.further(j), last)) * call.mask_step;
      products.at(i, j) = call.masked(products.at(i, j), at);
    }
  }
}

// Both. Without a mask, only a tile that a limit crosses has anything to do.
template <class Call, int SLABS, int COLUMNS>
ND_INLINE void hide_keys(Fragments<SLABS, COLUMNS>& products, const Call& call,
                         const QueryBlock& block, int key) {
  const bool starts_inside =
      Call::is_windowed && key < block.start(products.first_row() + 16 * SLABS - 1);
  if (!Call::is_masked && !starts_inside && key + COLUMNS <= block.limit(products.first_row()))
    return;
  mask_keys(products, call, block, key), limit_keys<Call>(products, block, key);
}

// Caps the products, and then lets `hide` mask them. It returns the slopes of the cap.
template <class Call, class Products, class Hide>
ND_INLINE Products cap_and_hide(Products& products, const Call& call, Hide hide) {
  Products bends = {};
  if constexpr (Call::is_capped) {
    const float rate = call.rounded_scale_over_cap;
    ND_EACH_FRAGMENT (products, i, j) products.at(i, j) = ptx::quick_tanh(products.at(i, j) * rate);
    bends = products;
  }
  hide();
  if constexpr (Call::is_capped) {
    // Unless a bias has been added, the scores still tell, and no copy need be held meanwhile.
    ND_EACH_FRAGMENT (products, i, j) {
      const float x = Call::is_biased ? bends.at(i, j) : products.at(i, j);
      bends.at(i, j) = ptx::saturated(multiply_add(-x, x, 1.0f));
    }
  }
  return bends;
}

// Turns the products with the keys from `key` on into scores, but for their scale.
template <class Call, class Products>
ND_INLINE Products score_keys(Products& products, const Call& call, const QueryBlock& block,
                              int key) {
  return cap_and_hide(products, call, [&] { hide_keys(products, call, block, key); });
}

// The dropout of a warp's queries.
template <class Call, int SLABS>
struct QueryDropout {
  uint32 seeds[2 * SLABS];

  QueryDropout() = default;
  ND_INLINE QueryDropout(const Call& call, const QueryBlock& block) {
    if constexpr (Call::drops) {
      ND_UNROLL (i, 2 * SLABS) seeds[i] = seed_of_row(call, block, Fragments<SLABS, 16>::row(i));
    }
  }

  // Clears what belongs to the weights that are dropped, among those of the keys from `key` on.
  template <int COLUMNS>
  ND_INLINE void apply(Fragments<SLABS, COLUMNS>& x, const Call& call, int key) const {
    if constexpr (Call::drops) {
      const int first = key + x.first_column();
      ND_EACH_FRAGMENT (x, i, j) {
        if (!call.spares(seeds[i], first + x.further(j))) x.at(i, j) = 0;
      }
    }
  }
};

// The keys that some row of the warp may see.
template <class Call, int SLABS>
struct KeysOfWarp {
  int start, limit;

  ND_INLINE explicit KeysOfWarp(const QueryBlock& block) {
    const int first = ptx::uniform(warp_id()) * 16 * SLABS;
    start = block.start(first);
    limit = block.has(first) ? block.limit(block.last(first, 16 * SLABS)) : 0;
  }

  ND_INLINE bool miss(int key, int count) const {
    return key >= limit || (Call::is_windowed && key + count <= start);
  }
};

// The softmax of a warp's rows, a tile at a time. Each lane totals only its own columns.
template <bool BIASED, int SLABS>
struct RunningSoftmax {
  static constexpr int rows = 2 * SLABS;
  float rate, peaks[rows], totals[rows] = {}, fadings[rows];
  Exponent<BIASED> exponents[rows];

  ND_INLINE explicit RunningSoftmax(float scale) : rate(Exponent<BIASED>::rate_for(scale)) {
    ND_UNROLL (i, rows) peaks[i] = -infinity<float>();
  }

  // Finds the new peaks. The sums so far must then `fade`.
  template <int COLUMNS>
  ND_INLINE void survey(const Fragments<SLABS, COLUMNS>& products) {
    ND_UNROLL (i, rows) {
      float even = peaks[i], odd = products.at(i, 1);
      ND_UNROLL (j, COLUMNS / 8) {
        even = maximum(even, products.at(i, 2 * j));
        if (j) odd = maximum(odd, products.at(i, 2 * j + 1));
      }
      const float peak = peak_of_lanes<4>(maximum(even, odd)), origin = origin_for(peak);
      exponents[i] = {origin, BIASED ? 0 : origin * rate};
      // From the rounded shifts, which are what the weights have seen.
      const float rise = BIASED ? (origin - peaks[i]) * rate : exponents[i].shift - peaks[i] * rate;
      fadings[i] = ptx::quick_exp2(-rise), peaks[i] = peak;
      totals[i] *= fadings[i];
    }
  }

  // Turns the products in the columns from FROM to TO into weights.
  template <int FROM, int TO, int COLUMNS>
  ND_INLINE void weigh(Fragments<SLABS, COLUMNS>& products) {
    ND_UNROLL (j, (TO - FROM) / 4)
      ND_UNROLL (i, rows) {
        float& x = products.at(i, FROM / 4 + j);
        totals[i] += x = exponents[i].weight(x, rate);
      }
  }

  // No total is negative. Asking makes the assembler add them up now, where it would do so after
  // the next product and keep every weight in a register until then.
  ND_INLINE bool has_risen() const {
    bool found = false;
    ND_UNROLL (i, rows) found |= (fadings[i] != 1) | (totals[i] < 0);
    return __ballot_sync(kWholeWarp, found);
  }

  template <int DIM>
  ND_INLINE void fade(Fragments<SLABS, DIM>& sums) const {
    ND_UNROLL (j, DIM / 4)
      ND_UNROLL (i, rows) sums.at(i, j) *= fadings[i];
  }
};

// Stores a warp's results, and returns whether they are spoilt: a NaN may have come from a hidden
// value, or the scores were so large that rounding their shift lost the weights.
template <class Call, bool BIASED, int SLABS, int DIM>
ND_INLINE bool store_forward(const Call& call, const QueryBlock& block,
                             const RunningSoftmax<BIASED, SLABS>& softmax,
                             const Fragments<SLABS, DIM>& sums) {
  bool is_spoilt = sums.is_spoilt();
  ND_UNROLL (i, 2 * SLABS) {
    const int row = sums.row(i);
    const float total = sum_of_lanes<4>(softmax.totals[i]), peak = softmax.peaks[i];
    is_spoilt |= peak != -infinity<float>() && !(total > 0.5f && total < 0x1p30f);
    const float factor =
        total == 0 && call.forgives() ? 0 : call.boosted(ptx::quick_reciprocal(total));
    auto* target = block.has(row) ? call.out_at(block, row) : nullptr;
    if (target && lane_id() % 4 == 0) {
      call.keep(block, row, {BIASED ? peak : peak * call.score_scale(), total});
    }
    sums.store(target, i, factor, call.value_dim);
  }
  return is_spoilt;
}

// Works a block's results out again, without tensor cores.
template <int WARPS, int ROWS, class Call>
ND_INLINE void redo_forward(const Call& call, QueryBlock block) {
#pragma unroll 1
  for (int part = 0; part < ROWS / WARPS / kRedoneRows && block.has(0); ++part) {
    general_forward<WARPS, kRedoneRows>(call, block);
    block.first += WARPS * kRedoneRows;
  }
}

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES, bool PACKED>
struct TensorAttention {
  using T = typename Call::T;
  static constexpr int threads = 32 * WARPS, slabs = ROWS / WARPS / 16, dim = tensor_dim<Call>;
  using Own = SharedTile<ROWS, dim>;
  using Swept = SharedTile<COLUMNS, dim>;
  static_assert(Own::bytes + 4 * Swept::bytes <= BYTES);
  static_assert(fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);

  Call call;

  // Asked again after the sweep, which has no registers to spare.
  ND_INLINE QueryBlock own_block() const {
    return call.template query_block<ROWS, COLUMNS>(PACKED ? call.group : 1);
  }

  ND_INLINE void run() const {
    const QueryBlock block = own_block();
    const Own queries = {ptx::shared_address(dynamic_shared())};
    const uint32 stages = queries.address + Own::bytes;
    start_queries<threads>(queries, call.q, block, call.dim);
    const KeysAndValues<Call> swept(call, block);
    swept.template start<threads>(Swept{stages}, block.begin);
    RunningSoftmax<Call::is_biased, slabs> softmax(call.score_scale());
    const QueryDropout<Call, slabs> dropout(call, block);
    Fragments<slabs, dim> sums = {};
    const KeysOfWarp<Call, slabs> seen(block);
    uint32 turn = 0;
    for (int key = block.begin; key < block.end; key += COLUMNS) {
      const Swept keys = {stages + turn}, values = keys.next();
      turn ^= 2 * Swept::bytes;
      ptx::finish_copies();
      __syncthreads();
      swept.template start<threads>(Swept{stages + turn}, key + COLUMNS);
      if (seen.miss(key, COLUMNS)) continue;
      Fragments<slabs, COLUMNS> products;
      multiply_rows<T>(products, queries, keys);
      score_keys(products, call, block, key);
      softmax.survey(products), softmax.template weigh<0, COLUMNS>(products);
      dropout.apply(products, call, key);
      Weights<T, slabs, COLUMNS> weights;
      weights.round(products);
      if (softmax.has_risen()) softmax.fade(sums);
      add_weighted(sums, weights, values);
    }
    const QueryBlock again = own_block();
    const bool is_spoilt = store_forward(call, again, softmax, sums);
    ptx::finish_copies();
    if (call.may_redo && ptx::any_in_block(is_spoilt)) redo_forward<WARPS, ROWS>(call, again);
  }
};

}  // namespace nd
