// The backward pass of attention on tensor cores.
//
// Both kernels have the shape of the forward pass: a block keeps two tiles of its own rows and
// sweeps two others. The second works on the transposed scores, so that there too the weights come
// out of one product as the left operand of the next.
#pragma once

#include "attention/forward.cuh"

namespace nd {

// What the backward pass needs of a query. A query that sees nothing has weights of zero.
template <bool BIASED>
struct TensorTerms {
  float mean;
  Exponent<BIASED> exponent;
};

// How many of the terms the second kernel reads.
template <class Call>
constexpr int term_count = 1 + (Call::drops       ? Call::kSeed
                                : Call::is_biased ? Call::kPeak
                                                  : Call::kShift);

// Works out the terms of one of the block's rows, with the three other lanes that share it, and
// leaves them for the second kernel. Rows beyond the last query are padding for that kernel.
template <class Call>
ND_INLINE auto terms_of(const Call& call, const QueryBlock& block, int row) {
  constexpr bool is_biased = Call::is_biased;
  using T = typename Call::T;
  using Eight = Pack<T, 8>;
  const auto [sequence, _, of_terms] = block.sequence;
  const int head = block.head(row), query = block.query(row);
  const auto* outs = reinterpret_cast<const Raw<Eight>*>(call.out.at(sequence, head, query));
  const auto* grads = reinterpret_cast<const Raw<Eight>*>(call.grad.at(sequence, head, query));
  float mean = 0;
  ND_UNROLL (pass, (Call::value_dim + 31) / 32) {
    const int chunk = pass * 4 + lane_id() % 4;
    Raw<Eight> out = {}, grad = {};
    if (block.has(row) && chunk * 8 < call.value_dim) out = outs[chunk], grad = grads[chunk];
    ND_UNROLL (e, 8) {
      const T x = bit_cast<Eight>(out).elements[e], y = bit_cast<Eight>(grad).elements[e];
      mean = multiply_add(widen(x), widen(y), mean);
    }
  }
  TensorTerms<is_biased> terms = {sum_of_lanes<4>(mean), {0, infinity<float>()}};
  Statistics<float> found = {};
  if (block.has(row)) found = call.statistics[call.row_number(sequence, head, query)];
  if (found.total != 0) {
    terms.exponent = {found.peak,
                      multiply_add(is_biased ? 0 : found.peak, kLog2e, log2(found.total))};
  }
  if (lane_id() % 4 == 0) {
    call.terms.at(of_terms, head, call.kMean)[query] = terms.mean;
    call.terms.at(of_terms, head, call.kShift)[query] = terms.exponent.shift;
    if (term_count<Call> > call.kPeak)
      call.terms.at(of_terms, head, call.kPeak)[query] = terms.exponent.peak;
    if (Call::drops) {
      call.terms.at(of_terms, head, call.kSeed)[query] =
          bit_cast<float>(seed_of_row(call, block, row));
    }
  }
  return terms;
}

// Turns the slopes of the weights of a warp's queries into those of their scaled products.
template <class Call, class Scores>
ND_INLINE void pass_back(Scores& slopes, const Scores& scores, const Scores& bends,
                         const TensorTerms<Call::is_biased> (&terms)[Scores::rows],
                         const Call& call) {
  const float rate = Exponent<Call::is_biased>::rate_for(call.score_scale());
  ND_EACH_FRAGMENT (slopes, i, j) {
    const float weight = terms[i].exponent.weight(scores.at(i, j), rate);
    slopes.at(i, j) = weight * (call.boosted(slopes.at(i, j)) - terms[i].mean);
    if (Call::is_capped) slopes.at(i, j) *= bends.at(i, j);
  }
}

template <int WARPS, class Call, int SLABS, int DIM>
ND_INLINE void finish_for_queries(const Call& call, QueryBlock block,
                                  const Fragments<SLABS, DIM>& sums) {
  ND_UNROLL (i, 2 * SLABS) {
    const int row = sums.row(i);
    auto* target = call.for_q.at(block.sequence.of_queries, block.head(row), block.query(row));
    sums.store(block.has(row) ? target : nullptr, i, call.scale, call.dim);
  }
  ptx::finish_copies();
  if (!call.may_redo || !ptx::any_in_block(sums.is_spoilt())) return;
#pragma unroll 1
  for (int part = 0; part < 16 * SLABS / kRedoneRows && block.has(0); ++part) {
    general_for_queries<WARPS, kRedoneRows>(call, block);
    block.first += WARPS * kRedoneRows;
  }
}

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct TensorAttentionForQueries {
  using T = typename Call::T;
  static constexpr int threads = 32 * WARPS, slabs = ROWS / WARPS / 16, dim = tensor_dim<Call>;
  static constexpr bool is_biased = Call::is_biased;
  using Own = SharedTile<ROWS, dim>;
  using Swept = SharedTile<COLUMNS, dim>;
  using Scores = Fragments<slabs, COLUMNS>;
  static_assert(2 * Own::bytes + 4 * Swept::bytes <= BYTES);
  static_assert(fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);

  Call call;

  ND_INLINE void run() const {
    const QueryBlock block = call.template query_block<ROWS, COLUMNS>(1);
    const Own queries = {ptx::shared_address(dynamic_shared())};
    const Own grads = queries.next();
    const uint32 stages = grads.address + Own::bytes;
    start_queries<threads>(queries, call.q, block, call.dim);
    start_queries<threads>(grads, call.grad, block, call.value_dim);
    const KeysAndValues<Call> swept(call, block);
    swept.template start<threads>(Swept{stages}, block.begin);
    TensorTerms<is_biased> terms[Scores::rows];
    ND_UNROLL (i, Scores::rows) terms[i] = terms_of(call, block, Scores::row(i));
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
      Scores scores, slopes;
      multiply_rows<T>(scores, queries, keys);
      const Scores bends = score_keys(scores, call, block, key);
      multiply_rows<T>(slopes, grads, values);
      dropout.apply(slopes, call, key);
      pass_back(slopes, scores, bends, terms, call);
      Weights<T, slabs, COLUMNS> weights;
      weights.round(slopes);
      add_weighted(sums, weights, keys);
    }
    finish_for_queries<WARPS>(call, call.template query_block<ROWS, COLUMNS>(1), sums);
  }
};

// One stage of a sweep over the queries: their rows of q and of `grad`, and their terms. A lane
// may read the means and the shifts of AHEAD of its columns before it needs them.
template <int COLUMNS, int DIM, int AHEAD = 0>
struct QueryStage {
  using Swept = SharedTile<COLUMNS, DIM>;
  static constexpr int bytes = 2 * Swept::bytes + (4 * COLUMNS * 4 + 1023) / 1024 * 1024;
  uint32 offset;  // from the start of shared memory
  float ahead[2][AHEAD ? AHEAD : 1];

  ND_INLINE Swept queries() const { return {ptx::shared_address(dynamic_shared()) + offset}; }
  ND_INLINE Swept grads() const { return queries().next(); }

  // One term of a lane's column `j`. Neighbours are read together.
  ND_INLINE float read_term(int which, int j) const {
    const auto* pairs =
        reinterpret_cast<Pack<float, 2>*>(dynamic_shared() + offset + 2 * Swept::bytes);
    const Pack<float, 2> pair = pairs[which * COLUMNS / 2 + j / 2 * 4 + lane_id() % 4];
    return pair.elements[j % 2];
  }

  ND_INLINE void read_ahead(int which) {
    ND_UNROLL (j, AHEAD) ahead[which][j] = read_term(which, j);
  }

  ND_INLINE float term(int which, int j) const {
    return which < 2 && j < AHEAD ? ahead[which][j] : read_term(which, j);
  }

  template <int THREADS, class Call>
  ND_INLINE void start(const Call& call, const KeyBlock& block) const {
    const int sequence = block.sequence.of_queries, head = block.head, end = block.end_query;
    HeadRows<Call::dim>(call.q, sequence, head)
        .template start<THREADS>(queries(), block.query, end);
    HeadRows<Call::value_dim>(call.grad, sequence, head)
        .template start<THREADS>(grads(), block.query, end);
    constexpr int chunks = COLUMNS / 4, terms = term_count<Call>;
    static_assert(terms * chunks <= THREADS);
    if (threadIdx.x >= terms * chunks) return;
    const float* source = call.terms.at(block.sequence.of_terms, head, threadIdx.x / chunks);
    ptx::start_copy(grads().address + Swept::bytes + threadIdx.x * 16,
                    source + block.query + threadIdx.x % chunks * 4, true);
  }

  // As `hide_keys`, for the products of the warp's keys with these queries.
  template <class Call, int SLABS>
  ND_INLINE static void hide(Fragments<SLABS, COLUMNS>& products, const Call& call,
                             const KeyBlock& block) {
    const bool ends_inside =
        Call::is_windowed && block.query + COLUMNS - 1 > block.last_seeing(products.first_row());
    if (!Call::is_masked && !ends_inside &&
        block.query >= block.first_seeing(products.first_row() + 16 * SLABS - 1))
      return;
    const int first = block.query + products.first_column(), last = int(call.queries) - 1;
    ND_UNROLL (i, 2 * SLABS) {
      const int row = products.row(i);
      const auto* mask = call.mask.at(block.sequence.of_queries, block.head, 0);
      mask += uint32(least(block.first + row, block.length - 1)) * call.mask_step;
      ND_UNROLL (j, COLUMNS / 4) {
        const int further = products.further(j);
        float& x = products.at(i, j);
        x = call.masked(x, mask + uint32(least(first + further, last)) * call.mask.strides[2]);
      }
      uint32 shown = ~products.columns_before(block.first_seeing(row) - first);
      if (Call::is_windowed) shown &= products.columns_before(block.last_seeing(row) + 1 - first);
      products.show_only(i, shown);
    }
  }

  // Turns those products into weights, and returns the slopes of their cap.
  template <class Call, class Scores>
  ND_INLINE Scores weigh(Scores& products, const Call& call, const KeyBlock& block) const {
    const Scores bends = cap_and_hide(products, call, [&] { hide(products, call, block); });
    exponentiate(products, call);
    return bends;
  }

  template <class Call, class Scores>
  ND_INLINE void exponentiate(Scores& products, const Call& call) const {
    const float rate = Exponent<Call::is_biased>::rate_for(call.score_scale());
    ND_UNROLL (j, Scores::columns) {
      const float peak = Call::is_biased ? term(Call::kPeak, j) : 0;
      const Exponent<Call::is_biased> exponent = {peak, term(Call::kShift, j)};
      ND_UNROLL (i, Scores::rows) products.at(i, j) = exponent.weight(products.at(i, j), rate);
    }
  }

  // The weights or their slopes, with zeros for those that are dropped.
  template <class Call, class Scores>
  ND_INLINE Scores spared(Scores x, const Call& call, const KeyBlock& block) const {
    if constexpr (Call::drops) {
      const int first = block.first + x.row(0);
      ND_EACH_FRAGMENT (x, i, j) {
        if (!call.spares(bit_cast<uint32>(term(Call::kSeed, j)), first + 8 * i)) x.at(i, j) = 0;
      }
    }
    return x;
  }

  // Turns the slopes of the weights into those of the scaled products.
  template <class Call, class Scores>
  ND_INLINE void pass_back(Scores& slopes, const Scores& weights, const Scores& spared,
                           const Scores& bends, const Call& call, const KeyBlock& block) const {
    ND_UNROLL (j, Scores::columns) {
      const float mean = term(Call::kMean, j);
      ND_UNROLL (i, Scores::rows) {
        float& x = slopes.at(i, j);
        x = Call::drops ? multiply_add(spared.at(i, j), call.boosted(x), -weights.at(i, j) * mean)
                        : weights.at(i, j) * (x - mean);
      }
    }
    if constexpr (Call::learns_mask) {
      const int first = block.query + slopes.first_column();
      ND_UNROLL (i, Scores::rows) {
        pass_to_mask<4, Scores::columns>(
            call, block, slopes.row(i), block.end_query, false,
            [&](int j) { return first + Scores::further(j); },
            [&](int j) { return slopes.at(i, j); });
      }
    }
    if constexpr (Call::is_capped) {
      ND_EACH_FRAGMENT (slopes, i, j) slopes.at(i, j) *= bends.at(i, j);
    }
  }

  // All of that under a cap, with both products at hand. They become the weights that are spared,
  // and the slopes. The cap's own are applied before the weights exist, so they need no registers.
  template <class Call, class Scores, class Hide>
  ND_INLINE void weigh_and_pass_back(Scores& products, Scores& slopes, const Call& call,
                                     const KeyBlock& block, Hide hide) const {
    cap_and_hide(products, call, [&] {
      slopes = spared(slopes, call, block);
      ND_EACH_FRAGMENT (slopes, i, j) {
        const float bend = multiply_add(-products.at(i, j), products.at(i, j), 1.0f);
        slopes.at(i, j) = (call.boosted(slopes.at(i, j)) - term(Call::kMean, j)) * bend;
        ptx::pin(slopes.at(i, j));  // or the compiler would put it off until then
      }
      hide();
    });
    exponentiate(products, call);
    ND_EACH_FRAGMENT (slopes, i, j) slopes.at(i, j) *= products.at(i, j);
    products = spared(products, call, block);
  }
};

template <int THREADS, int ROWS, int DIM, class Call>
ND_INLINE void start_own_keys(SharedTile<ROWS, DIM> keys, SharedTile<ROWS, DIM> values,
                              const Call& call, const KeyBlock& block) {
  const int sequence = block.sequence.of_keys, head = block.key_head, end = block.length;
  HeadRows<Call::dim>(call.k, sequence, head).template start<THREADS>(keys, block.first, end);
  HeadRows<Call::value_dim>(call.v, sequence, head)
      .template start<THREADS>(values, block.first, end);
}

// Stores the gradient of a block's keys or values, and returns whether it is spoilt.
template <class Call, class Out, int SLABS, int DIM>
ND_INLINE bool store_for_keys(const Call& call, const KeyBlock& block, const Heads<Out>& target,
                              const Fragments<SLABS, DIM>& sums, float factor, int dim) {
  const int part = call.part_of(block.split, block.sequence.of_keys), end = call.stored_keys(block);
  ND_UNROLL (i, 2 * SLABS) {
    const int key = block.first + sums.row(i);
    sums.store(key < end ? target.at(part, block.key_head, key) : nullptr, i, factor, dim);
  }
  return sums.is_spoilt();
}

template <int WARPS, int ROWS, int COLUMNS, class Call>
ND_INLINE void redo_for_keys(const Call& call, KeyBlock block) {
#pragma unroll 1
  for (int part = 0; part < ROWS / WARPS / kRedoneRows && block.first < call.stored_keys(block);
       ++part) {
    general_for_keys<WARPS, kRedoneRows>(call, block, COLUMNS);
    block.first += WARPS * kRedoneRows;
  }
}

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct TensorAttentionForKeys {
  using T = typename Call::T;
  static constexpr int threads = 32 * WARPS, slabs = ROWS / WARPS / 16, dim = tensor_dim<Call>;
  using Own = SharedTile<ROWS, dim>;
  using Stage = QueryStage<COLUMNS, dim>;
  static_assert(2 * Own::bytes + 2 * Stage::bytes <= BYTES);
  static_assert(fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);

  Call call;

  // Gives the gradients that are asked for, and returns whether one is spoilt.
  template <bool FOR_K, bool FOR_V>
  ND_INLINE bool sweep(KeyBlock block, Own keys, Own values) const {
    Fragments<slabs, dim> for_k = {}, for_v = {};
    uint32 turn = 0;
    if (block.steps > 0) Stage{2 * Own::bytes}.template start<threads>(call, block);
    for (KeyBlock next = block; next.steps > 0; block = next) {
      const Stage stage = {2 * Own::bytes + turn};
      turn ^= Stage::bytes;
      next.advance(COLUMNS, call.group);
      ptx::finish_copies();
      __syncthreads();
      if (--next.steps) Stage{2 * Own::bytes + turn}.template start<threads>(call, next);
      if (block.query + COLUMNS <= block.first_seeing(for_k.first_row())) continue;
      if (Call::is_windowed && block.query > block.last_seeing(for_k.first_row() + 16 * slabs - 1))
        continue;
      Fragments<slabs, COLUMNS> scores, slopes;
      Weights<T, slabs, COLUMNS> weights;
      multiply_rows<T>(scores, keys, stage.queries());
      const auto bends = stage.weigh(scores, call, block);
      const auto spared = stage.spared(scores, call, block);
      if constexpr (FOR_V) {
        weights.round(spared);
        add_weighted(for_v, weights, stage.grads());
      }
      if constexpr (FOR_K) {
        multiply_rows<T>(slopes, values, stage.grads());
        stage.pass_back(slopes, scores, spared, bends, call, block);
        weights.round(slopes);
        add_weighted(for_k, weights, stage.queries());
      }
    }
    bool is_spoilt = false;
    if (FOR_K) is_spoilt |= store_for_keys(call, block, call.for_k, for_k, call.scale, call.dim);
    if (FOR_V)
      is_spoilt |= store_for_keys(call, block, call.for_v, for_v, call.boosted(1), call.value_dim);
    return is_spoilt;
  }

  ND_INLINE void run() const {
    const KeyBlock block = call.template key_block<ROWS, COLUMNS>();
    const Own keys = {ptx::shared_address(dynamic_shared())}, values = keys.next();
    start_own_keys<threads>(keys, values, call, block);
    constexpr bool together = slabs * dim <= 128;  // or the two sums would fill the registers
    bool is_spoilt = sweep<true, together>(block, keys, values);
    if constexpr (!together) {
      __syncthreads();
      is_spoilt |= sweep<false, true>(block, keys, values);
    }
    ptx::finish_copies();
    if (!call.may_redo || !ptx::any_in_block(is_spoilt)) return;
    redo_for_keys<WARPS, ROWS, COLUMNS>(call, call.template key_block<ROWS, COLUMNS>());
  }
};

}  // namespace nd
