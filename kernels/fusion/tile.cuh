// The walk for kernels whose operands disagree on the innermost axis.
//
// A block takes a square of the two axes. A transposed operand is read along its own innermost
// axis and then turned in shared memory, so that every access to global memory is coalesced.
// It serves elementwise kernels, and reductions of everything to one row.
#pragma once

#include "fusion/walk.cuh"

namespace nd {

// Axis 0 is the output's innermost, axis 1 that of the transposed operands.
template <class Index_, int RANK, int CLASSES, int EDGE, int THREADS, int LARGEST_ITEM>
struct Tile {
  using Index = Index_;
  static constexpr int size = EDGE * EDGE / THREADS, threads = THREADS;
  static constexpr int rows = 1, lanes = THREADS, lane_stride = 1, kept_lane = 0;

  struct Geometry {
    Index count, width, height;
    Divisor<Index> tiles[RANK];
    Index strides[CLASSES][RANK];
  };

  const Geometry& geometry;
  NoSide kept;
  int lane = threadIdx.x;
  Index cursor = blockIdx.x + blockIdx.y, corner[RANK];  // the grid lies along one of its axes

  ND_INLINE explicit Tile(const Geometry& geometry) : geometry(geometry) { seek(); }

  ND_INLINE bool next() {
    cursor += gridDim.y;
    seek();
    return cursor < geometry.count;
  }

  ND_INLINE bool has(int i) const { return inside(fast(), slow(i)); }

  template <int CLASS, class Value, class T>
  ND_INLINE void load(Value (&values)[size], const T* base) const {
    ND_UNROLL (i, size) {
      if (has(i)) values[i] = read(base + offset<CLASS>(fast(), slow(i)));
    }
  }

  template <int CLASS, class T>
  ND_INLINE void store(T (&values)[size], T* base) const {
    ND_UNROLL (i, size) {
      if (has(i)) base[offset<CLASS>(fast(), slow(i))] = values[i];
    }
  }

  template <int CLASS, class Value, class T>
  ND_INLINE void load_rows(Value (&values)[rows], const T* base) const {
    values[0] = read(base);
  }

  template <int CLASS, class T>
  ND_INLINE void store_rows(T (&values)[rows], T* base) const {
    if (lane == 0) *base = values[0];
  }

  // Must be followed by `turn`. They are apart so that all loads start before the first barrier.
  template <int CLASS, class T>
  ND_INLINE void load_transposed(T (&values)[size], const T* base) const {
    ND_UNROLL (i, size) {
      values[i] = inside(slow(i), fast()) ? read(base + offset<CLASS>(slow(i), fast())) : T{};
    }
  }

  template <class T>
  ND_INLINE void turn(T (&values)[size]) const {
    constexpr int pitch = EDGE + (sizeof(T) < 4 ? 4 / sizeof(T) : 1);  // spreads the banks
    T* square = static_cast<T*>(shared_square());
    ND_UNROLL (i, size) square[slow(i) * pitch + fast()] = values[i];
    __syncthreads();
    ND_UNROLL (i, size) values[i] = square[fast() * pitch + slow(i)];
    __syncthreads();
  }

 private:
  ND_INLINE void seek() {
    Index rest = cursor;
    ND_UNROLL (axis, RANK) {
      corner[axis] = axis + 1 < RANK ? geometry.tiles[axis].take(rest) : rest;
      if (axis < 2) corner[axis] *= EDGE;
    }
  }

  ND_INLINE static int fast() { return threadIdx.x % EDGE; }
  ND_INLINE static int slow(int i) { return threadIdx.x / EDGE + i * (THREADS / EDGE); }

  ND_INLINE static void* shared_square() {
    __shared__ Pack<uint32, 4> memory[EDGE * (EDGE + 4) * LARGEST_ITEM / 16];
    return memory;
  }

  ND_INLINE bool inside(int x, int y) const {
    return corner[0] + x < geometry.width && corner[1] + y < geometry.height;
  }

  template <int CLASS>
  ND_INLINE Index offset(int x, int y) const {
    const Index* strides = geometry.strides[CLASS];
    Index total = x * strides[0] + y * strides[1];
    ND_UNROLL (axis, RANK) total += corner[axis] * strides[axis];
    return total;
  }
};

}  // namespace nd
