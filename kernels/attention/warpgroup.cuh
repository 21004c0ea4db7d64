// The products of attention/fragments.cuh on Hopper's warpgroups.
//
// Tensor cores read the swept tile straight from shared memory, and run while the warps go on.
#pragma once

#include "attention/fragments.cuh"

namespace nd {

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
template <class T, int ROWS, int DIM, int ELEMENTS, bool HELD>
struct OwnRows {
  static constexpr int depth = (ELEMENTS + 15) / 16;
  SharedTile<ROWS, DIM> tile;
  uint32 pairs[HELD ? depth : 1][4];

  ND_INLINE void take(SharedTile<ROWS, DIM> whole, int warpgroup) {
    tile.address = whole.address + warpgroup * 64 * 128;
    if constexpr (HELD) {
      const uint32 thread = ptx::thread_anew();
      const uint32 left = whole.chunk_at(thread / 32 * 16 + thread % 16, thread / 16 % 2);
      ND_UNROLL (d, depth) ptx::load_matrices<false>(pairs[d], whole.moved(left, 0, d));
    }
  }

  // Starts a batch with the product of each of these rows with each row of `swept`.
  template <int COLUMNS>
  ND_INLINE void start_products(Fragments<1, COLUMNS>& products,
                                SharedTile<COLUMNS, DIM> swept) const {
    constexpr bool brain = is_same<T, bfloat16>;
    ptx::open_batch();
    ND_UNROLL (d, depth) {
      const uint64 right = descriptor(swept, 0, d);
      if constexpr (HELD) {
        ptx::start_product<brain, false, COLUMNS>(products.values[0], pairs[d], right, d > 0);
      } else {
        const uint64 left = descriptor(tile, 0, d);
        ptx::start_product<brain, false, COLUMNS>(products.values[0], left, right, d > 0);
      }
    }
    ptx::close_batch();
  }
};

// Starts a batch that adds the rows of `swept`, each times its weight.
template <class T, int COLUMNS, int DIM>
ND_INLINE void start_weighted(Fragments<1, DIM>& sums, const Weights<T, 1, COLUMNS>& weights,
                              SharedTile<COLUMNS, DIM> swept, bool adds = true) {
  ptx::open_batch();
  ND_UNROLL (d, COLUMNS / 16) {
    ptx::start_product<is_same<T, bfloat16>, true, DIM>(sums.values[0], weights.pairs[0][d],
                                                        descriptor(swept, d, 0), adds || d > 0);
  }
  ptx::close_batch();
}

}  // namespace nd
