// The products of attention/fragments.cuh on Hopper's warpgroups, and a sweep in which two take
// turns.
//
// Tensor cores read the swept tile straight from shared memory, and run while the warps go on.
#pragma once

#include "attention/fragments.cuh"

namespace nd {

constexpr int kTurnWarps = 8, kTurnThreads = 32 * kTurnWarps, kTurnRows = 16 * kTurnWarps;

ND_INLINE int warpgroup_id() { return ptx::uniform(threadIdx.x / 128); }

// Describes a tile from one of its squares of 16 x 16 on. Addresses are in units of 16 bytes: the
// start, the step between panels, and that between runs of eight rows. Bit 62 is the swizzle.
template <int ROWS, int DIM>
ND_INLINE uint64 descriptor(SharedTile<ROWS, DIM> tile, int down, int across) {
  const uint32 offset = down * 16 * 128 + across / 4 * tile.panel_bytes + across % 4 * 32;
  const uint32 low = tile.address % (1 << 18) / 16 + (offset / 16 + (tile.panel_bytes / 16 << 16));
  return low | uint64(1024 / 16) << 32 | uint64(1) << 62;
}

// A product's registers must be pinned before its batch opens, and again once it has finished.
template <int COLUMNS>
ND_INLINE void pin(Fragments<1, COLUMNS>& x) {
  ND_UNROLL (n, COLUMNS / 8)
    ND_UNROLL (e, 4) ptx::pin(x.values[0][n][e]);
}

template <class T, int COLUMNS>
ND_INLINE void pin(Weights<T, 1, COLUMNS>& x) {
  ND_UNROLL (n, COLUMNS / 16)
    ND_UNROLL (e, 4) ptx::pin(x.pairs[0][n][e]);
}

// A warpgroup's 64 rows of a tile, of which the first ELEMENTS count. Rows that are HELD in
// registers leave the bandwidth of shared memory to the swept tiles.
template <class T, int DIM, int ELEMENTS, bool HELD>
struct OwnRows {
  static constexpr int depth = (ELEMENTS + 15) / 16;
  SharedTile<kTurnRows, DIM> tile;
  uint32 pairs[HELD ? depth : 1][4];

  ND_INLINE void take(SharedTile<kTurnRows, DIM> whole) {
    tile.address = whole.address + warpgroup_id() * 64 * 128;
    if constexpr (HELD) {
      const uint32 left = whole.chunk_at(warp_id() * 16 + lane_id() % 16, lane_id() / 16);
      ND_UNROLL (d, depth) ptx::load_matrices<false>(pairs[d], whole.moved(left, 0, d));
    }
  }

  // Starts the product of each of these rows with each row of `swept`.
  template <int COLUMNS>
  ND_INLINE void start_products(Fragments<1, COLUMNS>& products,
                                SharedTile<COLUMNS, DIM> swept) const {
    constexpr bool brain = is_same<T, bfloat16>;
    ND_UNROLL (d, depth) {
      const uint64 right = descriptor(swept, 0, d);
      if constexpr (HELD) {
        ptx::start_product<brain, false, COLUMNS>(products.values[0], pairs[d], right, d > 0);
      } else {
        const uint64 left = descriptor(tile, 0, d);
        ptx::start_product<brain, false, COLUMNS>(products.values[0], left, right, d > 0);
      }
    }
  }
};

// Starts to add the rows of `swept`, each times its weight.
template <class T, int COLUMNS, int DIM>
ND_INLINE void start_weighted(Fragments<1, DIM>& sums, const Weights<T, 1, COLUMNS>& weights,
                              SharedTile<COLUMNS, DIM> swept) {
  ND_UNROLL (d, COLUMNS / 16) {
    ptx::start_product<is_same<T, bfloat16>, true, DIM>(sums.values[0], weights.pairs[0][d],
                                                        descriptor(swept, d, 0), true);
  }
}

// What must come before `sweep_in_turns`, as must the copies of the block's own rows.
template <class Sweep>
ND_INLINE void start_first_copies(Sweep& sweep) {
  sweep.start_copies(0);
  if (warpgroup_id()) sweep.start_copies(1);
}

// One step of `sweep_in_turns`.
template <bool IS_FIRST, class Sweep>
ND_INLINE void take_turn(Sweep& sweep, int step, int ahead) {
  // This ends the step before. Were it there, the assembler would move the wait above `weigh`.
  if constexpr (!IS_FIRST) ptx::finish_batches<0>(), sweep.hand_over();
  ptx::finish_copies(), ptx::publish_copies();
  ptx::meet<kTurnThreads>();
  ptx::open_batch(), sweep.start_scores(step), ptx::close_batch();
  sweep.start_copies(step + ahead);
  if constexpr (!IS_FIRST) ptx::open_batch(), sweep.start_sums(step - 1), ptx::close_batch();
  ptx::finish_batches<!IS_FIRST>();
  ptx::meet<kTurnThreads>();
  sweep.weigh(step);
}

// A step has two halves, each after a barrier. In the first, a warpgroup starts this step's scores
// and the sums that the last step's weights give. In the second it turns the scores into weights.
// The second warpgroup runs one barrier behind, so one's products hide the other's exponentials.
//
// Every thread copies a share of each step's tiles, between the two batches, when it would
// otherwise wait. The first warpgroup copies for the next step and the second for the one after, so
// a copy has a whole step to arrive, and what it replaces must be done with by the end of three
// steps before.
template <class Sweep>
ND_INLINE void sweep_in_turns(Sweep& sweep, int steps) {
  const bool is_second = warpgroup_id();
  ptx::finish_copies(), ptx::publish_copies();
  ptx::meet<kTurnThreads>();
  sweep.take_rows();
  if (is_second) ptx::meet<kTurnThreads>();
  take_turn<true>(sweep, 0, 1 + is_second);
#pragma unroll 1
  for (int step = 1; step < steps; ++step) take_turn<false>(sweep, step, 1 + is_second);
  ptx::finish_batches<0>(), sweep.hand_over();
  ptx::finish_copies(), ptx::publish_copies();
  ptx::meet<kTurnThreads>();
  ptx::open_batch(), sweep.start_sums(steps - 1), ptx::close_batch();
  if (!is_second) ptx::meet<kTurnThreads>();
  ptx::finish_batches<0>();
  sweep.pin_sums();
}

}  // namespace nd
