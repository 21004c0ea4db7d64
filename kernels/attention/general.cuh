// Attention without tensor cores, for any float, head size and alignment.
//
// Here a weight of zero takes nothing from its row, even from a NaN. Tensor cores cannot do that,
// so a block of theirs whose results are not all finite does its work again with these functions.
#pragma once

#include "attention/common.cuh"

namespace nd {

// Products of tiles. A warp has HELD of the block's own rows, and a lane every 32nd column. Rows
// come through shared memory a chunk of their DIM elements at a time, from functions that give
// their addresses, or null for a row of zeros.
template <class Wide, int DIM, int WARPS, int HELD>
struct GeneralTiles {
  static constexpr int rows = WARPS * HELD, columns = 64, width = 16 / sizeof(Wide);
  static constexpr int chunk = DIM <= 32 || sizeof(Wide) == 8 ? 32 : 64, across = chunk / 32;
  static constexpr int chunks = (DIM + chunk - 1) / chunk, kept = chunks * across;
  using Run = Pack<Wide, width>;
  using Scores = Wide[HELD][2];
  using Sums = Wide[HELD][kept];

  struct Shared {
    Run own[rows][columns / width];  // a chunk of the block's rows, or their weights
    Run swept[columns][chunk / width + 1];
  };

  ND_INLINE static Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared()); }
  ND_INLINE static int row(int i) { return ptx::thread_anew() / 32 * HELD + i; }
  ND_INLINE static int column(int j) { return j * 32 + lane_id(); }

  ND_INLINE static Wide& element(Run* runs, int at) { return reinterpret_cast<Wide*>(runs)[at]; }

  // Returns whether this thread met a NaN or an infinity.
  template <int COUNT, int RUNS, class At>
  ND_INLINE static bool stage(Run (&target)[COUNT][RUNS], const At& at, int from, int dim) {
    constexpr int each = COUNT / WARPS, in_flight = each < 16 ? each : 16;
    static_assert(COUNT % WARPS == 0 && each % in_flight == 0);
    Wide zero = 0;
#pragma unroll 1
    for (int done = 0; done < each; done += in_flight) {
      const int first = ptx::thread_anew() / 32 * each + done;
      Wide values[in_flight][across];
      ND_UNROLL (n, in_flight) {
        const auto* source = at(first + n);
        ND_UNROLL (j, across) {
          const bool is_present = source && from + column(j) < dim;
          values[n][j] = is_present ? cast<Wide>(source[from + column(j)]) : 0;
        }
      }
      ND_UNROLL (n, in_flight)
        ND_UNROLL (j, across) {
          element(target[first + n], column(j)) = values[n][j];
          zero = multiply_add(values[n][j], Wide(0), zero);
        }
    }
    return zero != 0;
  }

  // The product of each own row with each swept row.
  template <class Own, class Swept>
  ND_INLINE static void multiply(Scores& products, const Own& own, const Swept& swept, int dim) {
    Shared& tiles = shared();
    ND_UNROLL (i, HELD) products[i][0] = products[i][1] = 0;
#pragma unroll 1
    for (int from = 0; from < dim; from += chunk) {
      __syncthreads();
      stage(tiles.own, own, from, dim), stage(tiles.swept, swept, from, dim);
      __syncthreads();
#pragma unroll 2
      for (int run = 0; run < chunk / width; ++run) {
        const Run b[2] = {tiles.swept[column(0)][run], tiles.swept[column(1)][run]};
        ND_UNROLL (i, HELD) {
          const Run a = tiles.own[row(i)][run];
          ND_UNROLL (j, 2)
            ND_UNROLL (e, width) {
              products[i][j] = multiply_add(a.elements[e], b[j].elements[e], products[i][j]);
            }
        }
      }
    }
  }

  // A tile is summed apart from the running sums, which keeps a long row's error small.
  template <bool SKIPS_ZEROS>
  ND_INLINE static void weigh_chunk(Wide (&sums)[HELD][across]) {
    Shared& tiles = shared();
#pragma unroll(SKIPS_ZEROS ? 1 : 2)
    for (int run = 0; run < columns / width; ++run) {
      Wide b[width][across];
      ND_UNROLL (e, width)
        ND_UNROLL (j, across) b[e][j] = element(tiles.swept[run * width + e], column(j));
      ND_UNROLL (i, HELD) {
        const Run a = tiles.own[row(i)][run];
        ND_UNROLL (e, width) {
          if (SKIPS_ZEROS && a.elements[e] == 0) continue;
          ND_UNROLL (j, across) sums[i][j] = multiply_add(a.elements[e], b[e][j], sums[i][j]);
        }
      }
    }
  }

  // Adds the swept rows, each times its weight.
  template <bool SKIPS_ZEROS = true, class Swept>
  ND_INLINE static void add_weighted(Sums& sums, const Scores& weights, const Swept& swept,
                                     int dim) {
    Shared& tiles = shared();
#pragma unroll 1
    for (int c = 0; c * chunk < dim; ++c) {
      __syncthreads();
      ND_UNROLL (i, HELD)
        ND_UNROLL (j, 2) element(tiles.own[row(i)], column(j)) = weights[i][j];
      Wide more[HELD][across] = {};
      if (ptx::any_in_block(stage(tiles.swept, swept, c * chunk, dim))) {
        weigh_chunk<SKIPS_ZEROS>(more);
      } else {
        weigh_chunk<false>(more);
      }
      ND_UNROLL (i, HELD)
        ND_UNROLL (j, kept) sums[i][j] += j / across == c ? more[i][j % across] : 0;
    }
  }

  template <class Out>
  ND_INLINE static void store(Out* target, const Wide (&sums)[kept], Wide factor, int dim) {
    ND_UNROLL (j, kept) {
      if (column(j) < dim) target[column(j)] = cast<Out>(sums[j] * factor);
    }
  }
};

template <class T>
ND_INLINE auto rows_of(const Heads<const T>& x, const QueryBlock& block) {
  return [&](int row) {
    const int sequence = block.sequence.of_queries;
    return block.has(row) ? x.at(sequence, block.head(row), block.query(row)) : nullptr;
  };
}

template <class T>
ND_INLINE auto rows_of(const Heads<const T>& x, int sequence, int head, int first, int end) {
  const T* start = x.at(sequence, head, first);
  const int64 stride = x.strides[2];
  return [=](int row) { return first + row < end ? start + row * stride : nullptr; };
}

// The rows of `k` or `v` that a block of queries sweeps, from `key` on.
template <class Call, class T>
ND_INLINE auto swept_rows(const Call& call, const Heads<const T>& x, const QueryBlock& block,
                          int key) {
  if constexpr (Call::is_paged) {
    return [&, key](int row) {
      const int sequence = block.sequence.of_keys, own = key + row;
      return own < block.end ? call.paged_row(x, sequence, block.key_head, own) : nullptr;
    };
  } else {
    return rows_of(x, block.sequence.of_keys, block.key_head, key, block.end);
  }
}

// Under a soft cap, replaces a product with its tanh. It returns the slope of that.
template <class Call, class Wide>
ND_INLINE Wide apply_cap(const Call& call, Wide& product) {
  if constexpr (Call::is_capped) {
    product = tanh(product * Wide(call.scale_over_cap));
    return multiply_add(-product, product, Wide(1));
  }
  return 1;
}

// The scores of the block's queries against the keys from `key` on, and the slopes of their cap.
template <class Tiles, class Call>
ND_INLINE void general_scores(typename Tiles::Scores& scores, typename Tiles::Scores& bends,
                              const Call& call, const QueryBlock& block, int key) {
  const auto keys = swept_rows(call, call.k, block, key);
  Tiles::multiply(scores, rows_of(call.q, block), keys, call.dim);
  ND_UNROLL (i, sizeof(scores) / sizeof(scores[0]))
    ND_UNROLL (j, 2) {
      const int row = Tiles::row(i), own = key + Tiles::column(j);
      const bool is_seen =
          own < block.limit(row) && (!Call::is_windowed || own >= block.start(row));
      bends[i][j] = apply_cap(call, scores[i][j]);
      scores[i][j] = is_seen ? call.score(scores[i][j], block.sequence.of_queries, block.head(row),
                                          block.query(row), own)
                             : -infinity<typename Call::Wide>();
    }
}

template <class Call>
ND_INLINE uint32 seed_of_row(const Call& call, const QueryBlock& block, int row) {
  if (!Call::drops || !block.has(row)) return 0;
  return call.seed_of(block.sequence.of_queries, block.head(row), block.query(row));
}

template <int WARPS, int HELD, class Call>
ND_INLINE void general_forward(const Call& call, const QueryBlock& block) {
  using Wide = typename Call::Wide;
  using Tiles = GeneralTiles<Wide, Call::widest, WARPS, HELD>;
  typename Tiles::Sums sums = {};
  Wide peaks[HELD], totals[HELD] = {};
  ND_UNROLL (i, HELD) peaks[i] = -infinity<Wide>();
  for (int key = block.begin; key < block.end; key += Tiles::columns) {
    typename Tiles::Scores scores, bends;
    general_scores<Tiles>(scores, bends, call, block, key);
    ND_UNROLL (i, HELD) {
      const Wide peak = maximum(peaks[i], peak_of_lanes<32>(maximum(scores[i][0], scores[i][1])));
      const Wide origin = origin_for(peak), fading = exp(peaks[i] - origin);
      ND_UNROLL (j, 2) scores[i][j] = exp(scores[i][j] - origin);
      peaks[i] = peak, totals[i] = multiply_add(totals[i], fading, scores[i][0] + scores[i][1]);
      ND_UNROLL (j, Tiles::kept)
        sums[i][j] = fading == 0 && !Call::is_literal ? 0 : sums[i][j] * fading;
      if constexpr (Call::drops) {
        const uint32 seed = seed_of_row(call, block, Tiles::row(i));
        ND_UNROLL (j, 2)
          scores[i][j] = call.spares(seed, key + Tiles::column(j)) ? scores[i][j] : 0;
      }
    }
    const auto values = swept_rows(call, call.v, block, key);
    Tiles::template add_weighted<!Call::is_literal>(sums, scores, values, call.value_dim);
  }
  ND_UNROLL (i, HELD) {
    const Wide total = sum_of_lanes<32>(totals[i]);
    const int row = Tiles::row(i);
    if (!block.has(row)) continue;
    Tiles::store(call.out_at(block, row), sums[i],
                 total == 0 && call.forgives() ? 0 : call.boosted(1 / total), call.value_dim);
    if (lane_id() == 0) call.keep(block, row, {peaks[i], total});
  }
}

// What the backward pass needs of a query.
template <class Wide>
struct QueryTerms {
  Wide peak, share, mean;
  uint32 seed;

  // Turns a score into its weight after dropout, and the slope of that into the slope of the scaled
  // product. It returns the slope of the score, which differs by the `bend` of a soft cap.
  template <class Call>
  ND_INLINE Wide apply(const Call& call, int key, Wide& score, Wide& slope, Wide bend) const {
    const bool is_spared = call.spares(seed, key);
    const Wide weight = score == -infinity<Wide>() ? 0 : exp(score - peak) * share;
    const Wide of_score = weight == 0 ? 0 : weight * ((is_spared ? call.boosted(slope) : 0) - mean);
    score = is_spared ? weight : 0;
    slope = Call::is_capped && weight != 0 ? of_score * bend : of_score;
    return of_score;
  }
};

template <int WARPS, int HELD, class Call>
ND_INLINE void general_for_queries(const Call& call, const QueryBlock& block) {
  using Wide = typename Call::Wide;
  using Tiles = GeneralTiles<Wide, Call::widest, WARPS, HELD>;
  const auto outs = rows_of(call.out, block), grads = rows_of(call.grad, block);
  QueryTerms<Wide> terms[HELD] = {};
  ND_UNROLL (i, HELD) {
    const int row = Tiles::row(i), head = block.head(row), query = block.query(row);
    if (!block.has(row)) continue;
    Wide mean = 0;
#pragma unroll 1
    for (int at = lane_id(); at < call.value_dim; at += 32) {
      mean = multiply_add(cast<Wide>(outs(row)[at]), cast<Wide>(grads(row)[at]), mean);
    }
    const auto [sequence, _, of_terms] = block.sequence;
    const auto [peak, total] = call.statistics[call.row_number(sequence, head, query)];
    terms[i] = {peak, 1 / total, sum_of_lanes<32>(mean), call.seed_of(sequence, head, query)};
    if (lane_id() == 0) call.terms.at(of_terms, head, call.kMean)[query] = terms[i].mean;
  }
  typename Tiles::Sums sums = {};
  for (int key = block.begin; key < block.end; key += Tiles::columns) {
    typename Tiles::Scores scores, slopes, bends;
    general_scores<Tiles>(scores, bends, call, block, key);
    const auto keys = swept_rows(call, call.k, block, key);
    const auto values = swept_rows(call, call.v, block, key);
    Tiles::multiply(slopes, grads, values, call.value_dim);
    ND_UNROLL (i, HELD)
      ND_UNROLL (j, 2) {
        terms[i].apply(call, key + Tiles::column(j), scores[i][j], slopes[i][j], bends[i][j]);
      }
    Tiles::add_weighted(sums, slopes, keys, call.dim);
  }
  ND_UNROLL (i, HELD) {
    const int row = Tiles::row(i);
    if (!block.has(row)) continue;
    auto* target = call.for_q.at(block.sequence.of_queries, block.head(row), block.query(row));
    Tiles::store(target, sums[i], call.scale, call.dim);
  }
}

// Gives the mask the slopes of the scores of one of the block's keys. LANES lanes share them, each
// with COUNT: `slope(j)` is that for query `query(j)`. A sum over the queries `restarts` or goes
// on.
template <int LANES, int COUNT, class Call, class Query, class Slope>
ND_INLINE void pass_to_mask(const Call& call, const KeyBlock& block, int row, int end,
                            bool restarts, Query query, Slope slope) {
  auto* target = call.for_mask.at(block.sequence.of_queries, block.head, 0) + block.first + row;
  if (const int64 stride = call.for_mask.strides[2]) {
    ND_UNROLL (j, COUNT) {
      if (block.has(row) && query(j) < end) target[query(j) * stride] = slope(j);
    }
  } else {
    typename Call::Wide sum = 0;
    ND_UNROLL (j, COUNT) sum += slope(j);
    sum = sum_of_lanes<LANES>(sum);
    if (block.has(row) && lane_id() % LANES == 0) *target = restarts ? sum : *target + sum;
  }
}

// Each of the block's steps is `stride` queries.
template <int WARPS, int HELD, class Call>
ND_INLINE void general_for_keys(const Call& call, KeyBlock block, int stride) {
  using Wide = typename Call::Wide;
  using Tiles = GeneralTiles<Wide, Call::widest, WARPS, HELD>;
  const int sequence = block.sequence.of_queries, of_keys = block.sequence.of_keys;
  const auto keys = rows_of(call.k, of_keys, block.key_head, block.first, block.length);
  const auto values = rows_of(call.v, of_keys, block.key_head, block.first, block.length);
  typename Tiles::Sums for_k = {}, for_v = {};
  for (int step = 0; step < block.steps; ++step, block.advance(stride, call.group)) {
    const int head = block.head, end = least(block.query + stride, block.end_query);
    for (int first = block.query; first < end; first += Tiles::columns) {
      const auto queries = rows_of(call.q, sequence, head, first, end);
      const auto grads = rows_of(call.grad, sequence, head, first, end);
      typename Tiles::Scores scores, slopes, of_scores;
      Tiles::multiply(scores, keys, queries, call.dim);
      Tiles::multiply(slopes, values, grads, call.value_dim);
      ND_UNROLL (j, 2) {
        const int own = first + Tiles::column(j), query = least(own, end - 1);
        const auto [peak, total] = call.statistics[call.row_number(sequence, head, query)];
        const Wide mean = call.terms.at(block.sequence.of_terms, head, call.kMean)[query];
        const QueryTerms<Wide> terms = {peak, 1 / total, mean, call.seed_of(sequence, head, query)};
        ND_UNROLL (i, HELD) {
          const int row = Tiles::row(i), key = block.first + row;
          const bool sees = own < end && own >= block.first_seeing(row) &&
                            (!Call::is_windowed || own <= block.last_seeing(row));
          const Wide bend = apply_cap(call, scores[i][j]);
          scores[i][j] =
              sees ? call.score(scores[i][j], sequence, head, query, key) : -infinity<Wide>();
          of_scores[i][j] = terms.apply(call, key, scores[i][j], slopes[i][j], bend);
        }
      }
      if constexpr (Call::learns_mask) {
        // It starts again from the first query, since this may be redoing the tensor cores' work.
        ND_UNROLL (i, HELD) {
          pass_to_mask<32, 2>(
              call, block, Tiles::row(i), end, first == block.first_query,
              [&](int j) { return first + Tiles::column(j); },
              [&](int j) { return of_scores[i][j]; });
        }
      }
      Tiles::add_weighted(for_v, scores, grads, call.value_dim);
      Tiles::add_weighted(for_k, slopes, queries, call.dim);
    }
  }
  ND_UNROLL (i, HELD) {
    const int key = block.first + Tiles::row(i), part = call.part_of(block.split, of_keys);
    if (key >= call.stored_keys(block)) continue;
    Tiles::store(call.for_k.at(part, block.key_head, key), for_k[i], call.scale, call.dim);
    Tiles::store(call.for_v.at(part, block.key_head, key), for_v[i], call.boosted(1),
                 call.value_dim);
  }
}

// The kernels. As for those on tensor cores, a block has ROWS of its own and sweeps COLUMNS at a
// time, with BYTES of shared memory.
template <class Call, int WARPS, int ROWS, int BYTES>
constexpr bool fits_general =
    sizeof(typename GeneralTiles<typename Call::Wide, Call::widest, WARPS, ROWS / WARPS>::Shared) <=
    BYTES;

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES, bool PACKED>
struct GeneralAttention {
  static_assert(fits_general<Call, WARPS, ROWS, BYTES>);
  Call call;

  ND_INLINE void run() const {
    const QueryBlock block = call.template query_block<ROWS, COLUMNS>(PACKED ? call.group : 1);
    general_forward<WARPS, ROWS / WARPS>(call, block);
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct GeneralAttentionForQueries {
  static_assert(fits_general<Call, WARPS, ROWS, BYTES>);
  Call call;

  ND_INLINE void run() const {
    general_for_queries<WARPS, ROWS / WARPS>(call, call.template query_block<ROWS, COLUMNS>(1));
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct GeneralAttentionForKeys {
  static_assert(fits_general<Call, WARPS, ROWS, BYTES>);
  Call call;

  ND_INLINE void run() const {
    const KeyBlock block = call.template key_block<ROWS, COLUMNS>();
    general_for_keys<WARPS, ROWS / WARPS>(call, block, COLUMNS);
  }
};

}  // namespace nd
