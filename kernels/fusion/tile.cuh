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

  ND_INLINE bool has(int i) const { return i * gap < reach(false); }

  template <int CLASS, class Value, class T>
  ND_INLINE void load(Value (&values)[size], const T* base) const {
    ND_UNROLL (i, size) values[i] = {};
    visit<CLASS>(base, false, [&](int i, const T* address) { values[i] = read(address); });
  }

  template <int CLASS, class T>
  ND_INLINE void store(T (&values)[size], T* base) const {
    visit<CLASS>(base, false, [&](int i, T* address) { *address = values[i]; });
  }

  template <int CLASS, class Value, class T>
  ND_INLINE void load_rows(Value (&values)[rows], const T* base) const {
    values[0] = read(base);
  }

  template <int CLASS, class T>
  ND_INLINE void store_rows(T (&values)[rows], T* base) const {
    if (lane == 0) *base = values[0];
  }

  // Must be followed by `turn`. They are apart so that all such loads precede the first barrier.
  template <int CLASS, class T>
  ND_INLINE void load_transposed(T (&values)[size], const T* base) const {
    ND_UNROLL (i, size) values[i] = {};
    visit<CLASS>(base, true, [&](int i, const T* address) { values[i] = read(address); });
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
  static constexpr int gap = THREADS / EDGE;  // between the lines that a thread visits

  ND_INLINE void seek() {
    Index rest = cursor;
    ND_UNROLL (axis, RANK) {
      corner[axis] = axis + 1 < RANK ? geometry.tiles[axis].take(rest) : rest;
      if (axis < 2) corner[axis] *= EDGE;
    }
  }

  ND_INLINE static int fast() { return threadIdx.x % EDGE; }
  ND_INLINE static int slow(int i) { return threadIdx.x / EDGE + i * gap; }

  ND_INLINE static void* shared_square() {
    __shared__ Pack<uint32, 4> memory[EDGE * (EDGE + 4) * LARGEST_ITEM / 16];
    return memory;
  }

  // How many lines the array has from this thread's first, if it has the thread's place in them.
  ND_INLINE Index reach(bool transposed) const {
    const Index left[] = {geometry.width - corner[0], geometry.height - corner[1]};
    return fast() < left[transposed] ? left[!transposed] - slow(0) : 0;
  }

  template <int CLASS, class T, class Move>
  ND_INLINE void visit(T* base, bool transposed, Move move) const {
    const Index* strides = geometry.strides[CLASS];
    Index first = fast() * strides[transposed] + slow(0) * strides[!transposed];
    ND_UNROLL (axis, RANK) first += corner[axis] * strides[axis];
    T* address = base + first;
    ND_UNROLL (i, size) {
      if (i * gap < reach(transposed)) move(i, address);
      address += gap * strides[!transposed];
    }
  }
};

}  // namespace nd
