// The forward pass of attention on Hopper.
//
// In each step a warpgroup starts this tile's scores and the sums that the last tile's weights
// give, and works out the new weights while those sums run. The steps go on from one job into the
// next. The two warpgroups take turns to start products, so that one's hide another's exponentials.
#pragma once

#include "attention/pipeline.cuh"

namespace nd {

// With MAPS_MASK, the copy engine brings a tile of the mask with each one of keys.
template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES, int STAGES, bool MAPS_MASK>
struct HopperAttention {
  using T = typename Call::T;
  using Mask = typename Call::Mask;
  static constexpr int dim = hopper_dim<Call>;
  static constexpr bool holds_queries = dim <= 128;
  // The columns whose weights are worked out before the wait for the sums: as many as fill it.
  static constexpr int early = dim == 64 ? 0 : dim == 128 ? 32 : 48;
  using Own = SharedTile<ROWS, dim>;
  using Swept = SharedTile<COLUMNS, dim>;
  using MaskTile = SharedTile<ROWS, MAPS_MASK ? COLUMNS * sizeof(Mask) / 2 : 0>;
  static constexpr int stage_bytes = 2 * Swept::bytes + MaskTile::bytes;
  using Queries = Ring<Own::bytes + STAGES * stage_bytes, 1>;
  using Keys = Ring<Queries::end, STAGES>;
  using Values = Ring<Keys::end, STAGES>;
  using Work = Jobs<QueryBlock, Values::end>;
  using Softmax = RunningSoftmax<Call::is_biased, 1>;
  static_assert(WARPS == 8 && ROWS == 128 && Work::end <= BYTES);
  static_assert(fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);

  ptx::TensorMap q_map, k_map, v_map, mask_map;
  Tickets tickets;
  Call call;

  ND_INLINE static Own own_queries() { return {shared_start()}; }

  ND_INLINE static Swept keys_at(uint32 step) {
    return {shared_start() + Own::bytes + step % STAGES * stage_bytes};
  }

  ND_INLINE static Swept values_at(uint32 step) { return keys_at(step).next(); }

  ND_INLINE static MaskTile mask_at(uint32 step) { return {values_at(step).next().address}; }

  // With its `pack` known to the compiler.
  ND_INLINE static QueryBlock block_of(uint32 job) {
    QueryBlock block = Work::at(job).block;
    return block.pack = 1, block;
  }

  template <int ELEMENTS>
  ND_INLINE Source<Call, ELEMENTS, Call::page> swept(const ptx::TensorMap& map,
                                                     const Heads<const T>& x,
                                                     const QueryBlock& block) const {
    return {call, map, x, block.sequence.of_keys, block.key_head, int(call.keys)};
  }

  ND_INLINE void fetch_queries(uint32 job, const QueryBlock& block) const {
    const int sequence = block.sequence.of_queries, extent = call.queries;
    const int head = block.first_head, end = Call::is_ragged ? block.rows : extent;
    const Source<Call, Call::dim> queries = {call, q_map, call.q, sequence, head, extent};
    Queries::await_room(job);
    queries.fetch(own_queries(), Queries::filled(job), block.first, end);
    Queries::publish(job);
  }

  ND_INLINE void fetch_keys(uint32 step, const QueryBlock& block, int key) const {
    const uint32 gate = Keys::filled(step);
    Keys::await_room(step);
    swept<Call::dim>(k_map, call.k, block).fetch(keys_at(step), gate, key, block.length);
    if (MAPS_MASK && ptx::is_elected()) {
      ptx::expect_bytes(gate, MaskTile::bytes);
      ND_UNROLL (p, MaskTile::panels) {
        ptx::start_box(mask_at(step).address + p * MaskTile::panel_bytes, mask_map, gate,
                       key / 2 * sizeof(Mask) + p * 64, block.first, block.first_head,
                       block.sequence.of_queries);
      }
    }
    Keys::publish(step);
  }

  // Tiles go on beyond the block's last key, so that the copy engine can fetch them whole.
  // A job without keys still takes a step, on a tile of zeros.
  ND_INLINE void fetch_queries_and_keys() const {
    const auto describe = [&](Share share, QueryBlock& block) {
      block = call.template query_block<ROWS, COLUMNS>(1, share);
      return block.has(0);
    };
    for (uint32 job = 0, step = 0; Work::draw(job, call, tickets, describe); ++job) {
      const QueryBlock& block = Work::at(job).block;
      // Queries that are not held find room only after the last job's last scores.
      if (holds_queries) fetch_queries(job, block);
      int key = block.begin;
      do {
        fetch_keys(step++, block, key);
        if (!holds_queries && key == block.begin) fetch_queries(job, block);
      } while ((key += COLUMNS) < block.end);
    }
  }

  ND_INLINE void fetch_values() const {
    for (uint32 job = 0, step = 0; Work::await(job).ticket >= 0; Work::release(job++)) {
      const QueryBlock& block = Work::at(job).block;
      int key = block.begin;
      do {
        Values::await_room(step);
        swept<Call::value_dim>(v_map, call.v, block)
            .fetch(values_at(step), Values::filled(step), key, block.length);
        Values::publish(step++);
      } while ((key += COLUMNS) < block.end);
    }
  }

  // What a warpgroup holds.
  struct Sweep {
    const HopperAttention& kernel;
    const Call& call = kernel.call;
    const int group = warpgroup_id();
    uint32 job = 0, step = 0;
    int key, end;
    int first_plain, last_plain;  // in tiles that start between these, the warp sees every key
    bool has_ended = true;        // whether the step's sums are the last of the job before
    bool has_sums;                // whether they add to earlier ones of their job
    Softmax softmax{call.score_scale()}, ended = softmax;
    QueryDropout<Call, 1> dropout;
    OwnRows<T, ROWS, dim, Call::dim, holds_queries> queries;
    Fragments<1, dim> sums = {};
    Fragments<1, COLUMNS> scores;
    Weights<T, 1, COLUMNS> weights;

    ND_INLINE bool begin_job() {
      if (ptx::uniform(Work::await(job).ticket) < 0) return false;
      const QueryBlock block = block_of(job);
      key = ptx::uniform(block.begin), end = ptx::uniform(block.end);
      if (Call::is_windowed) first_plain = ptx::uniform(block.start(scores.first_row() + 15));
      last_plain = ptx::uniform(block.limit(scores.first_row()) - COLUMNS);
      softmax = Softmax(call.score_scale()), dropout = {call, block};
      Queries::await_contents(job);
      queries.take(own_queries(), group);
      if (holds_queries) Queries::release(job);
      return true;
    }

    ND_INLINE void end_job() {
      const bool is_spoilt = store_forward(call, block_of(job - 1), ended, sums);
      Work::note_spoilt(job - 1, kernel.tickets, is_spoilt);
      Work::release(job - 1);
    }

    ND_INLINE void start_sums() {
      Values::await_contents(step - 1);
      start_weighted(sums, weights, values_at(step - 1), has_sums);
    }

    ND_INLINE void apply_mask() {
      if constexpr (MAPS_MASK) {
        const uint32 row = scores.row(0), column = scores.first_column();
        const MaskTile tile = {mask_at(step).address - shared_start()};
        ND_UNROLL (i, 2)
          ND_UNROLL (n, COLUMNS / 8) {
            const uint32 byte = (column + 8 * n) * sizeof(Mask);
            const uint32 at = tile.chunk_at(row, byte / 16 % 8) + byte % 16 + i * 1024;
            const auto pair = *reinterpret_cast<Pack<Mask, 2>*>(
                dynamic_shared() + at + n * 8 * sizeof(Mask) / 128 * tile.panel_bytes);
            ND_UNROLL (e, 2)
              scores.at(i, 2 * n + e) = call.masked(scores.at(i, 2 * n + e), pair.elements + e);
          }
      } else if constexpr (Call::is_masked) {
        mask_keys(scores, call, block_of(job), key);
      }
    }

    template <bool IS_FIRST>
    ND_INLINE void take_step() {
      Keys::await_contents(step);
      ptx::meet<256>(1 + group);
      queries.start_products(scores, keys_at(step));
      if constexpr (!IS_FIRST) start_sums();
      ptx::pass<256>(2 - group);
      ptx::finish_batches<!IS_FIRST>(), pin(scores);
      if (!MAPS_MASK) Keys::release(step);
      if (!holds_queries && key + COLUMNS >= end) Queries::release(job);
      const bool is_plain = key <= last_plain && (!Call::is_windowed || key >= first_plain);
      if (Call::is_capped && !Call::is_masked && is_plain) {
        // Without a branch between them, the search for the peaks hides among the tanh.
        cap_and_hide(scores, call, [] {});
        softmax.survey(scores);
      } else {
        pin(scores);  // or the compiler would move the tanh above the branch
        cap_and_hide(scores, call, [&] {
          apply_mask();
          if (!is_plain) limit_keys<Call>(scores, block_of(job), key);
        });
        softmax.survey(scores);
      }
      if (MAPS_MASK) Keys::release(step);
      softmax.template weigh<0, early>(scores), ++step;
      ND_UNROLL (j, early / 4) ptx::pin(scores.at(0, j)), ptx::pin(scores.at(1, j));
      if constexpr (!IS_FIRST) {
        // The branch also keeps the assembler from moving the wait above the work so far.
        if (has_ended) ptx::finish_batches<0>(), pin(sums), end_job();
        ptx::finish_batches<0>(), pin(sums);
        Values::release(step - 2);
      }
      softmax.template weigh<early, COLUMNS>(scores);
      dropout.apply(scores, call, key);
      weights.round(scores), softmax.fade(sums);
      pin(sums), pin(weights);
    }

    // Moves to the next tile, and returns whether there is one.
    ND_INLINE bool advance() {
      has_sums = !has_ended;
      has_ended = (key += COLUMNS) >= end;
      if (!has_ended) return true;
      ended = softmax, ++job;
      return begin_job();
    }

    ND_INLINE void run() {
      if (!begin_job()) return;
      if (group == 1) ptx::pass<256>(1);
      take_step<true>();
#pragma unroll 1
      while (advance()) take_step<false>();
      start_sums();
      if (group == 0) ptx::meet<256>(1);
      ptx::finish_batches<0>(), pin(sums);
      end_job();
    }
  };

  ND_INLINE void run() const {
    if (threadIdx.x == 0) {
      Queries::make(1, WARPS), Keys::make(1, WARPS), Values::make(1, WARPS);
      Work::open(WARPS + 1), ptx::publish_copies();
    }
    __syncthreads();
    if (const int warp = ptx::uniform(warp_id()); warp >= WARPS) {
      ptx::give_registers<40>();
      if (warp == WARPS) fetch_queries_and_keys();
      if (warp == WARPS + 1) fetch_values();
    } else {
      ptx::take_registers<232>();
      Sweep sweep{*this};
      sweep.run();
      Work::redo_spoilt(sweep.job, call, tickets, [&](Share share) {
        redo_forward<WARPS, ROWS>(call, call.template query_block<ROWS, COLUMNS>(1, share));
      });
    }
  }
};

}  // namespace nd
