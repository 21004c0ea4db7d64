// Products of float16 or bfloat16 tiles on tensor cores, with results that stay in registers.
#pragma once

#include "base/warp.cuh"
#include "fusion/walk.cuh"

namespace nd {

// ROWS rows of DIM 16-bit elements in shared memory, at a multiple of 1,024 bytes. They lie in
// panels of 64 columns. In a panel's row r, chunk c of 16 bytes is in place c ^ r % 8, so that
// eight rows of one column touch every bank once.
template <int ROWS, int DIM>
struct SharedTile {
  static constexpr int panels = (DIM + 63) / 64, panel_bytes = ROWS * 128;
  static constexpr int bytes = panels * panel_bytes;
  uint32 address;

  ND_INLINE SharedTile next() const { return {address + bytes}; }

  ND_INLINE uint32 chunk_at(int row, int chunk) const {
    return address + row * 128 + (chunk ^ (row & 7)) * 16;
  }

  // From the address of one of a row's first two chunks, that of the same chunk in another square
  // of 16 x 16. Only four values need a register; the rest are constants in the instructions.
  ND_INLINE static uint32 moved(uint32 chunk, int down, int across) {
    return (chunk ^ across % 4 * 32) + across / 4 * panel_bytes + down * 16 * 128;
  }

  // Starts to copy `count` rows of `dim` elements and to fill the rest with zeros. Eight threads
  // share a row, and `at(first, more, bytes)` is the address so many bytes into row `first + more`.
  template <int THREADS, class At>
  ND_INLINE void start_rows(At at, int count, int dim) const {
    constexpr int step = THREADS / 8;
    const uint32 thread = ptx::thread_anew();
    const int first = thread / 8, chunk = thread % 8;
    ND_UNROLL (pass, (ROWS + step - 1) / step) {
      if (ROWS % step && pass * step + first >= ROWS) continue;
      const char* source = at(first, pass * step, chunk * 16);
      const uint32 target = chunk_at(first + pass * step % 8, chunk) + pass * step / 8 * 1024;
      ND_UNROLL (panel, panels) {
        const int column = panel * 64 + chunk * 8;
        if (panel == DIM / 64 && column >= DIM) continue;
        const bool is_present = pass * step < count - first && (panel < dim / 64 || column < dim);
        ptx::start_copy(target + panel * panel_bytes, source + panel * 128, is_present);
      }
    }
  }
};

// A warp's 16 * SLABS rows of COLUMNS floats. A lane has two neighbours in every eight columns,
// and one row in every eight. Its own rows and columns are counted by `i` and `j`.
template <int SLABS, int COLUMNS>
struct Fragments {
  static constexpr int rows = 2 * SLABS, columns = COLUMNS / 4;
  float values[SLABS][COLUMNS / 8][4];

  ND_INLINE static int first_row() { return ptx::thread_anew() / 32 * 16 * SLABS; }
  ND_INLINE static int row(int i) { return first_row() + i * 8 + ptx::thread_anew() % 32 / 4; }
  ND_INLINE static int first_column() { return ptx::thread_anew() % 4 * 2; }
  ND_INLINE static constexpr int further(int j) { return j / 2 * 8 + j % 2; }
  ND_INLINE static int column(int j) { return first_column() + further(j); }

  ND_INLINE float& at(int i, int j) { return values[i / 2][j / 2][i % 2 * 2 + j % 2]; }
  ND_INLINE float at(int i, int j) const { return values[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  // A bit for each of a lane's columns that is less than `count` further than its first.
  ND_INLINE static uint32 columns_before(int count) {
    static_assert(columns <= 32);
    const uint32 within = count < 0 ? 0 : count < COLUMNS ? count : COLUMNS;
    return (uint64(1) << (within / 8 * 2 + (within % 8 < 2 ? within % 8 : 2))) - 1;
  }

  // Hides those of row `i` whose bits are clear.
  ND_INLINE void show_only(int i, uint32 shown) {
    ND_UNROLL (j, columns) at(i, j) = shown & 1u << j ? at(i, j) : -infinity<float>();
  }

  ND_INLINE bool is_spoilt() const {
    float zeros[rows] = {}, zero = 0;
    ND_UNROLL (j, columns)
      ND_UNROLL (i, rows) zeros[i] = multiply_add(at(i, j), 0.0f, zeros[i]);
    ND_UNROLL (i, rows) zero += zeros[i];
    return zero != 0;
  }

  // Stores `dim` elements of row `i`, times `factor`; none if `target` is null. Narrow elements are
  // first swapped between lanes, so that each store fills whole sectors of 32 bytes.
  template <class Out>
  ND_INLINE void store(Out* target, int i, float factor, int dim) const {
    ND_UNROLL (square, COLUMNS / 16) {
      float x[4];
      ND_UNROLL (e, 4) x[e] = at(i, square * 4 + e) * factor;
      if constexpr (is_narrow<Out>) {
        const uint32 left = ptx::narrow_pair<is_same<Out, bfloat16>>(x[0], x[1]);
        const uint32 right = ptx::narrow_pair<is_same<Out, bfloat16>>(x[2], x[3]);
        const bool is_odd = lane_id() % 2;
        const uint32 other = __shfl_xor_sync(kWholeWarp, is_odd ? left : right, 1);
        const int column = square * 16 + first_column() + is_odd * 6;
        const Pack<uint32, 2> four = {is_odd ? other : left, is_odd ? right : other};
        if (target && column < dim) *reinterpret_cast<Pack<uint32, 2>*>(target + column) = four;
      } else {
        ND_UNROLL (half, 2) {
          const int column = square * 16 + half * 8 + first_column();
          const Pack<float, 2> two = {x[2 * half], x[2 * half + 1]};
          if (target && column < dim) *reinterpret_cast<Pack<float, 2>*>(target + column) = two;
        }
      }
    }
  }
};

#define ND_EACH_FRAGMENT(fragments, i, j) \
  ND_UNROLL (j, fragments.columns)        \
    ND_UNROLL (i, fragments.rows)

// Fragments rounded to T. As they lie, they are the left operand of another product.
template <class T, int SLABS, int COLUMNS>
struct Weights {
  uint32 pairs[SLABS][COLUMNS / 16][4];

  ND_INLINE void round(const Fragments<SLABS, COLUMNS>& exact) {
    ND_UNROLL (square, COLUMNS / 16)
      ND_UNROLL (slab, SLABS)
        ND_UNROLL (n, 4) {
          const int i = slab * 2 + n % 2, j = square * 4 + n / 2 * 2;
          pairs[slab][square][n] =
              ptx::narrow_pair<is_same<T, bfloat16>>(exact.at(i, j), exact.at(i, j + 1));
        }
  }
};

// The product of each of the warp's rows of `own` with each row of `swept`.
template <class T, int SLABS, int ROWS, int COLUMNS, int DIM>
ND_INLINE void multiply_rows(Fragments<SLABS, COLUMNS>& products, SharedTile<ROWS, DIM> own,
                             SharedTile<COLUMNS, DIM> swept) {
  const uint32 lane = ptx::thread_anew() % 32;
  const uint32 left = own.chunk_at(products.first_row() + lane % 16, lane / 16);
  const uint32 right = swept.chunk_at(lane / 16 * 8 + lane % 8, lane / 8 % 2);
  products = {};
  ND_UNROLL (depth, DIM / 16) {
    uint32 a[SLABS][4], b[4];
    ND_UNROLL (slab, SLABS) ptx::load_matrices<false>(a[slab], own.moved(left, slab, depth));
    ND_UNROLL (square, COLUMNS / 16) {
      ptx::load_matrices<false>(b, swept.moved(right, square, depth));
      ND_UNROLL (slab, SLABS)
        ND_UNROLL (half, 2) {
          ptx::multiply_matrices<is_same<T, bfloat16>>(products.values[slab][2 * square + half],
                                                       a[slab], b[2 * half], b[2 * half + 1]);
        }
    }
  }
}

// Adds the rows of `swept`, each times its weight.
template <class T, int SLABS, int COLUMNS, int DIM>
ND_INLINE void add_weighted(Fragments<SLABS, DIM>& sums, const Weights<T, SLABS, COLUMNS>& weights,
                            SharedTile<COLUMNS, DIM> swept) {
  const uint32 lane = ptx::thread_anew() % 32, right = swept.chunk_at(lane % 16, lane / 16);
  ND_UNROLL (depth, COLUMNS / 16)
    ND_UNROLL (square, DIM / 16) {
      uint32 b[4];
      ptx::load_matrices<true>(b, swept.moved(right, depth, square));
      ND_UNROLL (slab, SLABS)
        ND_UNROLL (half, 2) {
          ptx::multiply_matrices<is_same<T, bfloat16>>(sums.values[slab][2 * square + half],
                                                       weights.pairs[slab][depth], b[2 * half],
                                                       b[2 * half + 1]);
        }
    }
}

}  // namespace nd
