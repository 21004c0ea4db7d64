// A block's share of a matrix product on tensor cores, whose operands arrive a slice at a time.
#pragma once

#include "base/prelude.cuh"

namespace nd {

constexpr int kSlice = 64;  // elements along the summed axis, and across a panel

// Eight 16-bit elements, the unit of every copy and offset.
struct alignas(16) Octet {
  uint32 pairs[4];
};

// In shared memory a matrix is panels of 128-byte rows. Each row's octets are permuted by its
// number, which spreads a column over all the banks, and is the layout that Hopper reads.
ND_INLINE uint32 octet_at(uint32 panel, int row, int octet) {
  return panel + row * 128 + (octet ^ row % 8) * 16;
}

// The sums are ROWS x COLUMNS. The warps take runs of 16 rows in rotation, with all their columns.
// Each operand's slice is one panel with a row for each of those or, if TURNED, a panel for each 64
// of them, whose rows lie along the summed axis.
//
// Shared memory holds two slices. While a block waits for the next, other blocks multiply.
template <class T, int WARPS, int ROWS, int COLUMNS, bool HOPPER, bool TURNED>
struct TileProduct {
  static constexpr bool brain = is_same<T, bfloat16>;
  static constexpr int threads = 32 * WARPS, runs = ROWS / (16 * WARPS), stages = 2;
  static constexpr int panel_bytes = kSlice * 128, stage_bytes = (ROWS + COLUMNS) * 128;
  static constexpr int rows_at_once = threads / 8;  // that the block copies

  float sums[runs][COLUMNS / 8][4] = {};  // as `ptx::multiply_matrices` lays them out

  // The first row that this thread copies, and its octet in each.
  static ND_INLINE int own_row() { return threadIdx.x / 8; }
  static ND_INLINE int own_octet() { return threadIdx.x % 8; }
  static ND_INLINE int first_row(int run) { return (run * WARPS + threadIdx.x / 32) * 16; }

  static ND_INLINE char* memory() {
    extern __shared__ __align__(1024) char tile_memory[];
    return tile_memory;
  }

  // The shared memory after the slices.
  template <class Item>
  static ND_INLINE Item* spare() {
    return reinterpret_cast<Item*>(memory() + stages * stage_bytes);
  }

  // `copy(slice, left, right)` starts this thread's copies, given where its first octets go.
  // `prepare(slice)` is called by the whole block, at least one barrier before that.
  template <class Prepare, class Copy>
  ND_INLINE void add_slices(int slices, Prepare prepare, Copy copy) {
    const uint32 start = ptx::shared_address(memory());
    ND_UNROLL (slice, stages) prepare(slice);
#pragma unroll 1
    for (int slice = -1; slice < slices; ++slice) {
      const int next = slice + 1;
      ptx::finish_copies();
      if constexpr (HOPPER) ptx::publish_copies();
      __syncthreads();
      if (next < slices) {
        const uint32 left = octet_at(start + next % stages * stage_bytes, own_row(), own_octet());
        copy(next, left, left + ROWS * 128);
      }
      if (slice < 0) continue;
      prepare(next + 1);
      const uint32 left = start + slice % stages * stage_bytes;
      if constexpr (HOPPER) {
        add_by_warpgroups(left, left + ROWS * 128);
      } else {
        add_by_warps(left, left + ROWS * 128);
      }
    }
  }

  // 16 rows or columns of the sums from `first` on, at the `part`th 16 of the slice. The lane gives
  // a row of the 8 x 8 square that is `further` along the first and `deeper` along the second.
  static ND_INLINE void load(uint32 (&pairs)[4], uint32 operand, int first, int part, int further,
                             int deeper) {
    const int line = threadIdx.x % 8, across = first + further * 8;
    ptx::load_matrices<TURNED>(
        pairs, TURNED ? octet_at(operand + across / 64 * panel_bytes, line, across % 64 / 8) +
                            (part * 2 + deeper) * 8 * 128
                      : octet_at(operand + across * 128, line, part * 2 + deeper));
  }

  static ND_INLINE void load_left(uint32 (&pairs)[4], uint32 left, int run, int part) {
    load(pairs, left, first_row(run), part, threadIdx.x / 8 % 2, threadIdx.x / 16 % 2);
  }

  ND_INLINE void add_by_warps(uint32 left, uint32 right) {
    ND_UNROLL (part, kSlice / 16) {
      uint32 a[runs][4], b[4];
      ND_UNROLL (run, runs) load_left(a[run], left, run, part);
      ND_UNROLL (n, COLUMNS / 16) {
        load(b, right, n * 16, part, threadIdx.x / 16 % 2, threadIdx.x / 8 % 2);
        ND_UNROLL (run, runs) {
          ptx::multiply_matrices<brain>(sums[run][2 * n], a[run], b[0], b[1]);
          ptx::multiply_matrices<brain>(sums[run][2 * n + 1], a[run], b[2], b[3]);
        }
      }
    }
  }

  // In units of 16 bytes: the start, the step between panels, and that between runs of eight rows.
  static ND_INLINE uint64 descriptor(uint32 operand, int part) {
    const uint32 start = operand % (1 << 18) / 16 + part * (TURNED ? 128 : 2);
    return (start + (panel_bytes / 16 << 16)) | uint64(1024 / 16) << 32 | uint64(1) << 62;
  }

  ND_INLINE void pin_sums() {
    ND_UNROLL (run, runs)
      ND_UNROLL (n, COLUMNS / 8)
        ND_UNROLL (e, 4) ptx::pin(sums[run][n][e]);
  }

  // A left operand that is turned goes through registers.
  ND_INLINE void add_by_warpgroups(uint32 left, uint32 right) {
    uint32 a[kSlice / 16][runs][4];
    if constexpr (TURNED) {
      ND_UNROLL (part, kSlice / 16)
        ND_UNROLL (run, runs) load_left(a[part][run], left, run, part);
    }
    const uint32 own = left + ptx::uniform(threadIdx.x / 128) * 64 * 128;
    pin_sums(), ptx::open_batch();
    ND_UNROLL (part, kSlice / 16) {
      const uint64 b = descriptor(right, part);
      ND_UNROLL (run, runs) {
        if constexpr (TURNED) {
          ptx::start_product<brain, true, COLUMNS>(sums[run], a[part][run], b, true);
        } else {
          const uint64 rows = descriptor(own + run * WARPS * 16 * 128, part);
          ptx::start_product<brain, false, COLUMNS>(sums[run], rows, b, true);
        }
      }
    }
    ptx::close_batch(), ptx::finish_batches<0>(), pin_sums();
  }
};

}  // namespace nd
