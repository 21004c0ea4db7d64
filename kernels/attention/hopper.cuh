// Attention on Hopper: the three sweeps of the other tensor-core kernels, by warpgroups in turns.
#pragma once

#include "attention/backward.cuh"
#include "attention/warpgroup.cuh"

namespace nd {

template <class Call>
constexpr int hopper_dim = Call::widest <= 64 ? 64 : 128;

// The values are a step behind their keys, so a stage has those of the step before.
template <class Call, int COLUMNS>
struct ForwardSweep {
  using T = typename Call::T;
  static constexpr int dim = hopper_dim<Call>, stages = 3;
  using Own = SharedTile<kTurnRows, dim>;
  using Swept = SharedTile<COLUMNS, dim>;
  static constexpr int bytes = Own::bytes + stages * 2 * Swept::bytes;

  const Call& call;
  const QueryBlock block;
  const KeysAndValues<Call> swept{call, block};
  RunningSoftmax<false, 1> softmax{call.score_scale()};
  const QueryDropout<Call, 1> dropout{call, block};
  Fragments<1, dim> sums = {};
  OwnRows<T, dim, Call::dim, true> queries;
  Fragments<1, COLUMNS> scores;
  Weights<T, 1, COLUMNS> weights;

  ND_INLINE static Own own() { return {ptx::shared_address(dynamic_shared())}; }
  ND_INLINE static Swept stage(uint32 step) {
    return {own().next().address + step % stages * 2 * Swept::bytes};
  }

  ND_INLINE void start_copies(int step) const {
    const int key = block.begin + step * COLUMNS;
    if (key < block.end) swept.keys.template start<kTurnThreads>(stage(step), key, block.end);
    if (step && key - COLUMNS < block.end) {
      swept.values.template start<kTurnThreads>(stage(step).next(), key - COLUMNS, block.end);
    }
  }

  ND_INLINE void take_rows() { queries.take(own()); }
  ND_INLINE void start_scores(int step) { queries.start_products(scores, stage(step)); }
  ND_INLINE void start_sums(int step) { start_weighted(sums, weights, stage(step + 1).next()); }
  ND_INLINE void pin_sums() { pin(sums); }

  ND_INLINE void weigh(int step) {
    pin(scores);
    const int key = block.begin + step * COLUMNS;
    score_keys(scores, call, block, key);
    softmax.take(scores);
    dropout.apply(scores, call, key);
    pin(scores);
  }

  ND_INLINE void hand_over() {
    pin(sums), pin(scores);
    softmax.fade(sums), weights.round(scores);
    pin(sums), pin(weights);
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES, bool PACKED>
struct HopperAttention {
  using Sweep = ForwardSweep<Call, COLUMNS>;
  static_assert(WARPS == kTurnWarps && ROWS == kTurnRows && Sweep::bytes <= BYTES);
  static_assert(!PACKED && !Call::is_masked &&
                fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);
  Call call;

  ND_INLINE void run() const {
    const QueryBlock block = call.template query_block<ROWS, COLUMNS>(1);
    Sweep sweep{call, block};
    if (block.begin < block.end) {
      start_queries<kTurnThreads>(sweep.own(), call.q, block, call.dim);
      start_first_copies(sweep);
      sweep_in_turns(sweep, pieces(block.end - block.begin, COLUMNS));
    }
    finish_forward<WARPS>(call, block, sweep.softmax, sweep.sums);
  }
};

// A stage serves its own step and the next one's sums, so the backward sweeps need four.
template <class Call, int COLUMNS>
struct SweepForQueries {
  using T = typename Call::T;
  static constexpr int dim = hopper_dim<Call>, stages = 4;
  using Own = SharedTile<kTurnRows, dim>;
  using Swept = SharedTile<COLUMNS, dim>;
  static constexpr int bytes = 2 * Own::bytes + stages * 2 * Swept::bytes;

  const Call& call;
  const QueryBlock block;
  const KeysAndValues<Call> swept{call, block};
  Fragments<1, dim> sums = {};
  TensorTerms<false> terms[2];
  const QueryDropout<Call, 1> dropout{call, block};
  OwnRows<T, dim, Call::dim, COLUMNS == 64> queries;
  OwnRows<T, dim, Call::value_dim, COLUMNS == 64> grads;
  Fragments<1, COLUMNS> scores, slopes;
  Weights<T, 1, COLUMNS> weights;

  ND_INLINE static Own own() { return {ptx::shared_address(dynamic_shared())}; }
  ND_INLINE static Swept stage(uint32 step) {
    return {own().address + 2 * Own::bytes + step % stages * 2 * Swept::bytes};
  }

  // This sweep is never split, so only a window moves its beginning.
  ND_INLINE int key_at(int step) const {
    return (Call::is_windowed ? block.begin : 0) + step * COLUMNS;
  }

  ND_INLINE void start_copies(int step) const {
    swept.template start<kTurnThreads>(stage(step), key_at(step));
  }
  ND_INLINE void take_rows() { queries.take(own()), grads.take(own().next()); }
  ND_INLINE void start_sums(int step) { start_weighted(sums, weights, stage(step)); }
  ND_INLINE void pin_sums() { pin(sums); }

  ND_INLINE void start_scores(int step) {
    queries.start_products(scores, stage(step)), grads.start_products(slopes, stage(step).next());
  }

  ND_INLINE void weigh(int step) {
    pin(scores), pin(slopes);
    const auto bends = score_keys(scores, call, block, key_at(step));
    dropout.apply(slopes, call, key_at(step));
    pass_back(slopes, scores, bends, terms, call);
    pin(slopes);
  }

  ND_INLINE void hand_over() {
    pin(sums), pin(slopes);
    weights.round(slopes);
    pin(weights);
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct HopperAttentionForQueries {
  using Sweep = SweepForQueries<Call, COLUMNS>;
  static_assert(WARPS == kTurnWarps && ROWS == kTurnRows && Sweep::bytes <= BYTES);
  static_assert(!Call::is_masked && fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);
  Call call;

  ND_INLINE void run() const {
    const QueryBlock block = call.template query_block<ROWS, COLUMNS>(1);
    Sweep sweep{call, block};
    start_queries<kTurnThreads>(sweep.own(), call.q, block, call.dim);
    start_queries<kTurnThreads>(sweep.own().next(), call.grad, block, call.value_dim);
    start_first_copies(sweep);
    ND_UNROLL (i, 2) sweep.terms[i] = terms_of(call, block, sweep.sums.row(i));
    if (const int keys = block.end - sweep.key_at(0); keys > 0)
      sweep_in_turns(sweep, pieces(keys, COLUMNS));
    finish_for_queries<WARPS>(call, block, sweep.sums);
  }
};

template <class Call, int COLUMNS>
struct SweepForKeys {
  using T = typename Call::T;
  static constexpr int dim = hopper_dim<Call>, stages = 4;
  using Own = SharedTile<kTurnRows, dim>;
  using Stage = QueryStage<COLUMNS, dim>;
  static constexpr int bytes = 2 * Own::bytes + stages * Stage::bytes;

  const Call& call;
  KeyBlock block, copied = block;  // at the next tile to weigh, and at the next to copy
  Fragments<1, dim> for_k = {}, for_v = {};
  OwnRows<T, dim, Call::dim, dim == 64> keys;
  OwnRows<T, dim, Call::value_dim, dim == 64> values;
  Fragments<1, COLUMNS> scores, slopes;
  Weights<T, 1, COLUMNS> weights, rounded_slopes;

  ND_INLINE static Own own() { return {ptx::shared_address(dynamic_shared())}; }
  ND_INLINE static Stage stage(uint32 step) {
    return {2 * Own::bytes + step % stages * Stage::bytes};
  }

  ND_INLINE void start_copies(int step) {
    if (step < block.steps) stage(step).template start<kTurnThreads>(call, copied);
    copied.advance(COLUMNS);
  }

  ND_INLINE void take_rows() { keys.take(own()), values.take(own().next()); }
  ND_INLINE void pin_sums() { pin(for_k), pin(for_v); }

  ND_INLINE void start_scores(int step) {
    keys.start_products(scores, stage(step).queries());
    values.start_products(slopes, stage(step).grads());
  }

  ND_INLINE void start_sums(int step) {
    start_weighted(for_v, weights, stage(step).grads());
    start_weighted(for_k, rounded_slopes, stage(step).queries());
  }

  ND_INLINE void weigh(int step) {
    pin(scores), pin(slopes);
    stage(step).weigh_and_pass_back(scores, slopes, call, block);
    block.advance(COLUMNS);
    pin(scores), pin(slopes);
  }

  ND_INLINE void hand_over() {
    pin_sums(), pin(scores), pin(slopes);
    weights.round(scores), rounded_slopes.round(slopes);
    pin(weights), pin(rounded_slopes);
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct HopperAttentionForKeys {
  using Sweep = SweepForKeys<Call, COLUMNS>;
  static_assert(WARPS == kTurnWarps && ROWS == kTurnRows && Sweep::bytes <= BYTES);
  static_assert(!Call::is_masked && fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);
  Call call;

  ND_INLINE void run() const {
    const KeyBlock block = call.template key_block<ROWS, COLUMNS>();
    Sweep sweep{call, block};
    if (block.steps > 0) {
      start_own_keys<kTurnThreads>(sweep.own(), sweep.own().next(), call, block);
      start_first_copies(sweep);
      sweep_in_turns(sweep, block.steps);
    }
    bool is_spoilt = store_for_keys(call, block, call.for_k, sweep.for_k, call.scale, call.dim);
    is_spoilt |=
        store_for_keys(call, block, call.for_v, sweep.for_v, call.boosted(1), call.value_dim);
    finish_for_keys<WARPS, ROWS, COLUMNS>(call, is_spoilt);
  }
};

}  // namespace nd
