// The backward pass of attention on Hopper, in five products.
//
// A job is a tile of keys. Its gradients stay in registers while it sweeps the queries, and each
// step also gives a part of those queries' gradient. The jobs of a head add these parts in the
// order of their keys, so the sums repeat bit for bit. A job waits only for one with an earlier
// ticket, which some block is sure to have. One kernel before this works out the queries' terms,
// and one after it rounds their sums.
#pragma once

#include "attention/backward.cuh"
#include "attention/pipeline.cuh"

namespace nd {

// The narrowest heads sweep more queries in a step, which leaves no registers for a mask, or for
// both a cap and dropout.
template <class Call>
constexpr bool is_crowded = Call::is_masked || (Call::is_capped && Call::drops);

template <class Call>
constexpr int backward_dim = Call::widest > 128 ? 256
                             : is_crowded<Call> ? 128
                                                : hopper_dim<Call>;

// The gradient of q while it is being summed: squares of 64 x 64 floats, each in the order in which
// a warpgroup holds it. They follow each other by rows.
template <class Call>
struct QuerySums {
  static constexpr int dim = backward_dim<Call>, step_rows = dim == 64 ? 128 : 64;
  using Four = Pack<float, 4>;
  float* sums;
  int* turns;  // for each step's queries, the tile of keys that adds next; zero if none has yet

  ND_INLINE static int64 row(const Call& call, const Sequence& sequence, int head, int query) {
    const int64 padded = call.terms.strides[2];
    if constexpr (Call::is_ragged) return head * padded + sequence.of_terms + query;
    return (sequence.of_terms * call.heads + head) * padded + query;
  }

  // A thread's first four fragments. Those of each further eight columns lie 128 fours on.
  ND_INLINE static Four* fours(float* square) {
    return reinterpret_cast<Four*>(square) + ptx::thread_anew() % 128;
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct HopperAttentionTerms {
  QuerySums<Call> partial;
  Call call;

  ND_INLINE void run() const {
    const QueryBlock block = call.template query_block<ROWS, COLUMNS>(1);
    const int row = threadIdx.x / 4;
    static_assert(ROWS == 8 * WARPS);
    terms_of(call, block, row);
    const int64 at = partial.row(call, block.sequence, block.first_head, block.query(row));
    if (threadIdx.x % (4 * partial.step_rows) == 0) partial.turns[at / partial.step_rows] = 0;
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct HopperAttentionForQueries {
  static constexpr int dim = backward_dim<Call>;
  static_assert(WARPS == 4 && ROWS == 64 && fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);
  QuerySums<Call> partial;
  Call call;

  ND_INLINE void run() const {
    const QueryBlock block = call.template query_block<ROWS, COLUMNS>(1);
    const int64 at = partial.row(call, block.sequence, block.first_head, block.first);
    Fragments<1, dim> sums = {};
    if (partial.turns[at / partial.step_rows]) {
      const auto* fours = partial.fours(partial.sums + at * dim);
      ND_UNROLL (n, dim / 8) {
        const auto four = fours[n * 128];
        ND_UNROLL (e, 4) sums.values[0][n][e] = four.elements[e];
      }
    }
    finish_for_queries<WARPS>(call, block, sums);
  }
};

template <class Call, int WARPS, int ROWS, int COLUMNS, int BYTES>
struct HopperAttentionForKeys {
  using T = typename Call::T;
  static constexpr int dim = backward_dim<Call>, stages = 2;
  // The sums for 64 keys of the widest heads fill both warpgroups, so they have roles. The first
  // works out the weights and sums for the values; the second the slopes, and sums for the keys.
  // No room is left to stage the parts, so each adds its own half.
  static constexpr bool has_roles = dim == 256;
  static constexpr int part_dim = has_roles ? 128 : 64;
  // A sender has one buffer of parts, and waits for its turn while another's are under way. At the
  // smallest size, dropout's seeds take the room of the second.
  static constexpr int senders = has_roles ? 3 : dim == 64 && Call::drops ? 1 : 2;
  using Own = SharedTile<ROWS, dim>;
  using Stage = QueryStage<COLUMNS, dim, is_crowded<Call> || has_roles ? 0 : dim / 8>;
  using Slopes = SharedTile<ROWS, COLUMNS>;
  using Part = Fragments<1, part_dim>;
  using Sums = QuerySums<Call>;
  static constexpr int term_bytes = COLUMNS * 4, parts_bytes = has_roles ? 0 : COLUMNS * dim * 4;
  static constexpr int stage_bytes =
      2 * Stage::Swept::bytes + (term_count<Call> * term_bytes + 1023) / 1024 * 1024;
  static constexpr int slopes_offset = 2 * Own::bytes + stages * stage_bytes;
  static constexpr int parts_offset = slopes_offset + 2 * Slopes::bytes;
  static constexpr int exchange_bytes = has_roles ? ROWS * COLUMNS * 4 : 0;  // in the parts' place
  using Keys = Ring<parts_offset + senders * parts_bytes + exchange_bytes, 1>;  // and their values
  using Queries = Ring<Keys::end, stages>;  // with their `grad` and terms
  // A warp publishes a step's slopes only when it is done with the last step's, so none releases.
  // With roles, the exchange keeps that order.
  using SharedSlopes = Ring<Queries::end, 2>;
  using Parts = Ring<SharedSlopes::end, senders>;
  using Work = Jobs<KeyBlock, Parts::end>;
  static_assert(WARPS == 8 && ROWS == (has_roles ? 64 : 128) && COLUMNS == Sums::step_rows);
  static_assert(Work::end <= BYTES && fits_general<Call, WARPS, WARPS * kRedoneRows, BYTES>);

  ptx::TensorMap q_map, k_map, v_map, grad_map;
  Tickets tickets;
  Sums partial;
  Call call;

  ND_INLINE static Own own_keys() { return {shared_start()}; }
  ND_INLINE static Stage stage_at(uint32 step) {
    return {2 * Own::bytes + step % stages * stage_bytes};
  }
  ND_INLINE static Slopes slopes_at(uint32 step) {
    return {shared_start() + slopes_offset + step % 2 * Slopes::bytes};
  }
  ND_INLINE static float* parts_at(uint32 step) {
    return reinterpret_cast<float*>(dynamic_shared() + parts_offset + step % senders * parts_bytes);
  }

  // Whether an earlier tile of keys has a part for this step's queries.
  ND_INLINE static bool follows(const KeyBlock& block) {
    return block.first && (!Call::is_windowed || block.query <= block.last_seeing(-1));
  }

  // A job sweeps from its last step back. Under a causal mask all of a head's then begin at the
  // same queries, and none catches up with the one before it.
  ND_INLINE bool describe(Share share, KeyBlock& block) const {
    block = call.template key_block<ROWS, COLUMNS>(share);
    const uint32 group = call.group, head = block.key_head * group;
    const uint32 last = block.head - head + block.steps - 1;
    block.head = head + last % group, block.query += last / group * COLUMNS;
    return block.first < call.stored_keys(block);
  }

  ND_INLINE void fetch_queries(uint32 step, const KeyBlock& block, int head, int query) const {
    const int sequence = block.sequence.of_queries, extent = call.queries;
    const Stage stage = stage_at(step);
    const uint32 gate = Queries::filled(step);
    Queries::await_room(step);
    const Source<Call, Call::dim> queries = {call, q_map, call.q, sequence, head, extent};
    const Source<Call, Call::value_dim> grads = {call, grad_map, call.grad, sequence, head, extent};
    queries.fetch(stage.queries(), gate, query, block.queries);
    grads.fetch(stage.grads(), gate, query, block.queries);
    if (ptx::is_elected()) {
      ptx::expect_bytes(gate, term_count<Call> * term_bytes);
      ND_UNROLL (term, term_count<Call>) {
        const float* source = call.terms.at(block.sequence.of_terms, head, term) + query;
        ptx::start_run(stage.grads().next().address + term * term_bytes, source, gate, term_bytes);
      }
    }
    Queries::publish(step);
  }

  ND_INLINE void fetch_keys(uint32 n, const KeyBlock& block) const {
    const int sequence = block.sequence.of_keys, head = block.key_head, extent = call.keys;
    const int begin = Call::is_windowed ? block.back : 0;  // no query sees a key before this
    const Source<Call, Call::dim> keys = {call, k_map, call.k, sequence, head, extent};
    const Source<Call, Call::value_dim> values = {call, v_map, call.v, sequence, head, extent};
    if (block.has(ROWS - 1)) keys.prefetch(block.first), values.prefetch(block.first);
    Keys::await_room(n);
    keys.fetch(own_keys(), Keys::filled(n), block.first, block.length, begin);
    values.fetch(own_keys().next(), Keys::filled(n), block.first, block.length, begin);
    Keys::publish(n);
  }

  ND_INLINE void fetch() const {
    const auto described = [&](Share share, KeyBlock& block) { return describe(share, block); };
    for (uint32 job = 0, step = 0, sweeps = 0; Work::draw(job, call, tickets, described); ++job) {
      const KeyBlock& block = Work::at(job).block;
      KeyBlock at = block;
      for (int n = 0; n < block.steps; ++n, at.retreat(COLUMNS, call.group)) {
        fetch_queries(step++, block, at.head, at.query);
        if (n == 0) fetch_keys(sweeps++, block);
      }
    }
  }

  // For one lane. Where the warpgroups add the parts themselves, it tells them when they may.
  ND_INLINE void send_parts(uint32 step, const KeyBlock& block) const {
    const int64 row = partial.row(call, block.sequence, block.head, block.query);
    int* turn = partial.turns + uint64(row) / COLUMNS;
    if (follows(block)) ptx::await_signal(turn, block.first / ROWS);
    if (has_roles) ptx::arrive(Parts::emptied(step));
    Parts::await_contents(step);
    if constexpr (!has_roles) {
      const uint32 parts = ptx::shared_address(parts_at(step));
      ptx::send_run(partial.sums + row * dim, parts, parts_bytes, follows(block));
      ptx::arrive(Parts::emptied(step));
    }
    ptx::signal_sent(turn, block.first / ROWS + 1);
  }

  ND_INLINE void send(uint32 sender) const {
    for (uint32 job = 0, step = 0; Work::await(job).ticket >= 0; Work::release(job++)) {
      KeyBlock block = Work::at(job).block;
      for (; block.steps > 0; --block.steps, ++step, block.retreat(COLUMNS, call.group)) {
        if (step % senders == sender && ptx::is_elected()) send_parts(step, block);
      }
    }
  }

  // What a warpgroup holds. Its part needs the slopes of both, so that comes a step late.
  struct Sweep {
    // Whether there are the registers to start the values' sums before the slopes are worked out.
    static constexpr bool is_eager = dim > 64 && !Call::is_capped && !Call::drops;
    const HopperAttentionForKeys& kernel;
    const Call& call = kernel.call;
    const int group = warpgroup_id();
    uint32 job = 0, step = 0, sweeps = 0;
    int query, member;               // the step's first, and its head's place in the group
    int first_plain, last_plain;     // tiles that start between these see all the warp's keys
    Fragments<1, dim> for_k, for_v;  // with roles, `for_k` has the sums of either

    ND_INLINE KeyBlock at_step() const {
      KeyBlock block = Work::at(job).block;
      block.head = block.key_head * int(call.group) + member, block.query = query;
      return block;
    }

    // For functions that number the rows by the thread, when both warpgroups have the same.
    ND_INLINE KeyBlock block() const {
      KeyBlock block = at_step();
      if (has_roles) block.first -= 64 * group;
      return block;
    }

    ND_INLINE void hide(Fragments<1, COLUMNS>& scores) const {
      if (Call::is_masked || query < first_plain || (Call::is_windowed && query > last_plain)) {
        Stage::hide(scores, call, block());
      }
    }

    ND_INLINE void start_values(Weights<T, 1, COLUMNS>& weights, const Stage& stage) {
      pin(weights), start_weighted(for_v, weights, stage.grads());
    }

    ND_INLINE void share(const Weights<T, 1, COLUMNS>& slopes) const {
      const uint32 thread = ptx::thread_anew(), row = thread / 32 * 16 % ROWS + thread % 16;
      const uint32 own = slopes_at(step).chunk_at(row, thread / 16 % 2);
      ND_UNROLL (n, COLUMNS / 16) ptx::store_matrices(Slopes::moved(own, 0, n), slopes.pairs[0][n]);
    }

    // The last step's. The warpgroups divide the queries if there are 128, or else the columns.
    ND_INLINE void start_part(Part& part) const {
      const Slopes left = {slopes_at(step - 1).address + (dim == 64) * group * Slopes::panel_bytes};
      const Own right = {own_keys().address + (dim > 64) * group * Own::bytes / 2};
      ptx::open_batch();
      ND_UNROLL (d, ROWS / 16) {
        ptx::start_product<is_same<T, bfloat16>, true, part_dim, true>(
            part.values[0], descriptor(left, d, 0), descriptor(right, d, 0), d > 0);
      }
      ptx::close_batch();
    }

    ND_INLINE void await_room() const { Parts::await_room(step - 1 + has_roles * senders); }

    ND_INLINE void hand_over(Part& part) const {
      pin(part);
      float* target = parts_at(step - 1);
      bool adds = false;
      if constexpr (has_roles) {
        KeyBlock last = at_step();
        last.advance(COLUMNS, call.group);
        target = kernel.partial.sums + Sums::row(call, last.sequence, last.head, last.query) * dim;
        adds = ptx::uniform(follows(last));
      }
      auto* fours = Sums::fours(target + group * 64 * part_dim);
      if (adds) {
        ND_UNROLL (n, part_dim / 8) ptx::add_four(fours[n * 128].elements, part.values[0][n]);
      } else {
        ND_UNROLL (n, part_dim / 8) {
          const float (&x)[4] = part.values[0][n];
          fours[n * 128] = {x[0], x[1], x[2], x[3]};
        }
      }
    }

    // Gives the step's weights and slopes. If eager, it starts the weights' product on the way.
    ND_INLINE void weigh(Weights<T, 1, COLUMNS>& weights, Weights<T, 1, COLUMNS>& rounded_slopes) {
      Stage stage = stage_at(step);
      Fragments<1, COLUMNS> scores, slopes;
      OwnRows<T, ROWS, dim, Call::dim, false> keys;
      OwnRows<T, ROWS, dim, Call::value_dim, false> values;
      // The step adds nothing. It stops the compiler from keeping every descriptor in a register.
      const int own = group + (step >> 31);
      keys.take(own_keys(), own), values.take(own_keys().next(), own);
      Queries::await_contents(step);
      keys.start_products(scores, stage.queries());
      values.start_products(slopes, stage.grads());
      stage.read_ahead(Call::kShift);
      if constexpr (Call::is_capped) {
        stage.read_ahead(Call::kMean);
        ptx::finish_batches<0>(), pin(scores), pin(slopes);
        stage.weigh_and_pass_back(scores, slopes, call, block(), [&] { hide(scores); });
        weights.round(scores);
      } else {
        ptx::finish_batches<1>(), pin(scores);
        hide(scores), stage.exponentiate(scores, call), pin(scores);
        stage.read_ahead(Call::kMean);
        if constexpr (is_eager) {
          weights.round(scores), start_values(weights, stage);
        } else {
          Queries::await_contents(step);  // its branch keeps the next wait below the exponentials
        }
        ptx::finish_batches<is_eager>(), pin(slopes);
        const auto spared = stage.spared(scores, call, block());
        stage.pass_back(slopes, scores, spared, scores, call, block());
        if constexpr (!is_eager) weights.round(spared);
      }
      rounded_slopes.round(slopes), pin(rounded_slopes);
    }

    // With roles: turns the first warpgroup's products into weights, and the second's into slopes.
    template <bool IS_FIRST>
    ND_INLINE void exchange(Fragments<1, COLUMNS>& x, Weights<T, 1, COLUMNS>& rounded) const {
      const Stage stage = stage_at(step);
      auto* fours = Sums::fours(parts_at(0));
      if (group == 0) {
        const auto bends = cap_and_hide(x, call, [&] { hide(x); });
        stage.exponentiate(x, call);
        if constexpr (!IS_FIRST) SharedSlopes::await_contents(step - 1);
        ND_UNROLL (n, COLUMNS / 8) {
          typename Sums::Four four;
          ND_UNROLL (e, 4)
            four.elements[e] = x.values[0][n][e] * (Call::is_capped ? bends.values[0][n][e] : 1);
          fours[n * 128] = four;
        }
        ptx::pass<256>(1);
        rounded.round(stage.spared(x, call, block()));
      } else {
        x = stage.spared(x, call, block());
        ND_EACH_FRAGMENT (x, i, j)
          x.at(i, j) = call.boosted(x.at(i, j)) - stage.term(Call::kMean, j);
        pin(x), ptx::meet<256>(1);
        ND_UNROLL (n, COLUMNS / 8) {
          const auto four = fours[n * 128];
          ND_UNROLL (e, 4) x.values[0][n][e] *= four.elements[e];
        }
        rounded.round(x), share(rounded);
        ptx::publish_copies(), SharedSlopes::publish(step);
      }
      pin(rounded);
    }

    template <bool IS_FIRST>
    ND_INLINE void take_step() {
      Weights<T, 1, COLUMNS> weights, slopes;
      Part part;
      typename Stage::Swept summed = stage_at(step).queries();
      if constexpr (has_roles) {
        Fragments<1, COLUMNS> products;
        OwnRows<T, ROWS, dim, Call::widest, false> own;
        own.take({own_keys().address + group * Own::bytes}, step >> 31);
        Queries::await_contents(step);
        own.start_products(products, typename Stage::Swept{summed.address + group * summed.bytes});
        ptx::finish_batches<0>(), pin(products);
        exchange<IS_FIRST>(products, slopes);
        summed.address += (1 - group) * summed.bytes;
      } else {
        weigh(weights, slopes);
        if constexpr (!IS_FIRST) SharedSlopes::await_contents(step - 1);
        share(slopes);
        if constexpr (!is_eager) start_values(weights, stage_at(step));
      }
      if constexpr (!IS_FIRST) start_part(part);
      start_weighted(for_k, slopes, summed);
      if constexpr (!IS_FIRST) await_room(), ptx::finish_batches<1>(), hand_over(part);
      if constexpr (!has_roles) ptx::publish_copies(), SharedSlopes::publish(step);
      if constexpr (!IS_FIRST) Parts::publish(step - 1);
      ptx::finish_batches<0>(), pin_sums();
      Queries::release(step++);
      if (member-- == 0) member += int(call.group), query -= COLUMNS;
    }

    ND_INLINE void pin_sums() {
      pin(for_k);
      if constexpr (!has_roles) pin(for_v);
    }

    ND_INLINE void sweep() {
      const KeyBlock& block = Work::at(job).block;
      for_k = for_v = {};
      pin_sums();  // or the zeros of a job without steps would fill the uniform registers
      const int steps = ptx::uniform(block.steps), row = for_k.first_row() % ROWS;
      if (steps <= 0) return;
      query = ptx::uniform(block.query);
      member = ptx::uniform(block.head - block.key_head * int(call.group));
      first_plain = ptx::uniform(block.first_seeing(row + 15));
      last_plain = ptx::uniform(block.last_seeing(row) - COLUMNS + 1);
      Keys::await_contents(sweeps);
      const uint32 end = step + steps;
      take_step<true>();
#pragma unroll 1
      while (step != end) take_step<false>();
      Part part;
      SharedSlopes::await_contents(step - 1);
      start_part(part), ptx::finish_batches<0>(), Keys::release(sweeps++);
      await_room(), hand_over(part);
      if constexpr (!has_roles) ptx::publish_copies();
      Parts::publish(step - 1);
    }

    // Returns whether a gradient is spoilt.
    ND_INLINE bool store() const {
      bool is_spoilt = false;
      if (!has_roles || group == 1) {
        is_spoilt = store_for_keys(call, block(), call.for_k, for_k, call.scale, call.dim);
      }
      if (!has_roles || group == 0) {
        const auto& sums = has_roles ? for_k : for_v;
        is_spoilt |=
            store_for_keys(call, block(), call.for_v, sums, call.boosted(1), call.value_dim);
      }
      return is_spoilt;
    }

    // With the wait at the loop's head, the assembler would not trust the lanes to be together.
    ND_INLINE void run() {
      int ticket = ptx::uniform(Work::await(job).ticket);
      while (ticket >= 0) {
        sweep();
        Work::note_spoilt(job, kernel.tickets, store());
        Work::release(job++), ticket = ptx::uniform(Work::await(job).ticket);
      }
    }
  };

  ND_INLINE void run() const {
    if (threadIdx.x == 0) {
      Keys::make(1, WARPS), Queries::make(1, WARPS);
      SharedSlopes::make(has_roles ? WARPS / 2 : WARPS, WARPS);
      Parts::make(WARPS, 1), Work::open(WARPS + senders), ptx::publish_copies();
    }
    __syncthreads();
    if (const int warp = ptx::uniform(warp_id()); warp >= WARPS) {
      ptx::give_registers<24>();
      if (warp == WARPS) {
        fetch();
      } else if (warp <= WARPS + senders) {
        send(warp - WARPS - 1);
      }
    } else {
      ptx::take_registers<240>();
      Sweep sweep{*this};
      sweep.run();
      Work::redo_spoilt(sweep.job, call, tickets, [&](Share share) {
        redo_for_keys<WARPS, ROWS, COLUMNS>(call, call.template key_block<ROWS, COLUMNS>(share));
      });
    }
  }
};

}  // namespace nd
