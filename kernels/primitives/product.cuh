// Sums of products that no library offers: integer and boolean matrices, and correlations.
#pragma once

#include "fusion/walk.cuh"

namespace nd {

// d = a @ b. A block of 256 threads computes a square of d, and each thread 4 x 4 of it.
//
// The block walks the inner axis a slab at a time. While it multiplies one pair of slabs from
// shared memory, the next is on its way into registers.
template <class T, int RANK>
struct TiledProduct {
  using Word = Wrapping<T>;
  static constexpr int kEdge = 64, kDepth = 16, kThreads = 256, kOwn = 4;
  static constexpr int kLanes = kEdge / kOwn, kLoads = kEdge * kDepth / kThreads;
  using Slab = Pack<Word, kOwn>[kDepth][kLanes + 1];  // the spare pack spreads the banks

  struct Axis {
    int64 length, a, b, d;  // the strides are in elements
  };

  const T *a, *b;
  T* d;
  Axis axes[RANK];  // the inner axis, the rows, the columns, and then those of the batch

  // A thread's share of one operand's slabs. Neighbouring threads read along its shorter stride.
  struct Reader {
    const T* base;
    int64 offset, apart, ahead;
    int lines, line, level, line_step, level_step;
    Word held[kLoads];

    ND_INLINE Reader(const T* base, int64 remaining, int64 line_stride, int64 level_stride)
        : base(base), ahead(kDepth * level_stride), lines(remaining < kEdge ? remaining : kEdge) {
      const bool along_inner = absolute(level_stride) < absolute(line_stride);
      line = along_inner ? threadIdx.x / kDepth : threadIdx.x % kEdge;
      level = along_inner ? threadIdx.x % kDepth : threadIdx.x / kEdge;
      line_step = along_inner ? kThreads / kDepth : 0;
      level_step = along_inner ? 0 : kThreads / kEdge;
      offset = line * line_stride + level * level_stride;
      apart = line_step * line_stride + level_step * level_stride;
    }

    // Zeros stand beyond the matrix, so the arithmetic needs no bounds.
    ND_INLINE void fetch(int64 levels) {
      ND_UNROLL (i, kLoads) {
        const bool inside = line + i * line_step < lines && level + i * level_step < levels;
        held[i] = inside ? Word(read(base + (offset + i * apart))) : 0;
      }
      offset += ahead;
    }

    ND_INLINE void share(Slab& slab) const {
      ND_UNROLL (i, kLoads) {
        const unsigned at = line + i * line_step;
        slab[level + i * level_step][at / kOwn].elements[at % kOwn] = held[i];
      }
    }
  };

  ND_INLINE void run() const {
    const Axis &inner = axes[0], &rows = axes[1], &columns = axes[2];
    Axis corner = {};
    int64 remaining[RANK];
    unsigned rest = blockIdx.x;
    ND_UNROLL (n, RANK) {
      if (n == 0) continue;
      const int step = n < 3 ? kEdge : 1;
      const unsigned count = (axes[n].length + step - 1) / step;
      const int64 start = int64(rest % count) * step;
      rest /= count;
      remaining[n] = axes[n].length - start;
      corner.a += start * axes[n].a;
      corner.b += start * axes[n].b;
      corner.d += start * axes[n].d;
    }

    __shared__ Slab left, right;
    Reader from_a(a + corner.a, remaining[1], rows.a, inner.a);
    Reader from_b(b + corner.b, remaining[2], columns.b, inner.b);
    const int y = threadIdx.x / kLanes, x = threadIdx.x % kLanes;
    Word sums[kOwn][kOwn] = {};
    from_a.fetch(inner.length);
    from_b.fetch(inner.length);
    for (int64 levels = inner.length; levels > 0; levels -= kDepth) {
      from_a.share(left);
      from_b.share(right);
      __syncthreads();
      from_a.fetch(levels - kDepth);
      from_b.fetch(levels - kDepth);
      ND_UNROLL (level, kDepth) accumulate(sums, left[level][y], right[level][x]);
      __syncthreads();
    }

    ND_UNROLL (i, kOwn) {
      ND_UNROLL (j, kOwn) {
        const int row = y * kOwn + i, column = x * kOwn + j;
        if (row < from_a.lines && column < from_b.lines) {
          d[corner.d + row * rows.d + column * columns.d] = T(sums[i][j]);
        }
      }
    }
  }

  ND_INLINE static void accumulate(Word (&sums)[kOwn][kOwn], const Pack<Word, kOwn> down,
                                   const Pack<Word, kOwn> across) {
    ND_UNROLL (i, kOwn) {
      ND_UNROLL (j, kOwn) {
        const Word x = down.elements[i], y = across.elements[j];
        sums[i][j] = is_bool<T> ? sums[i][j] | (x & y) : sums[i][j] + x * y;
      }
    }
  }
};

// results[i] is the sum of signal[first + i + j] * weights[j], over the j for which both exist.
//
// A thread takes one result, and finds its neighbours' elements in the cache. It adds in stretches,
// so that the rounding error of a long sum grows slowly.
template <class T>
struct SlidingSums {
  static constexpr int kStretch = 256;

  const T *signal, *weights;
  T* results;
  int64 length, width, count, first;

  ND_INLINE void run() const {
    const int64 i = int64(blockIdx.x) * blockDim.x + threadIdx.x, start = first + i;
    if (i >= count) return;
    const int64 low = start < 0 ? -start : 0, high = minimum(width, length - start);
    T total = {};
    // Stretches begin at the same weights for every thread, which keeps a warp's reads together.
    for (int64 from = low / kStretch * kStretch; from < high; from += kStretch) {
      const int skipped = maximum(low - from, int64(0));
      const int end = minimum(high - from, int64(kStretch));
      const T *const x = signal + (start + from), *const w = weights + from;
      T sum = {};
      for (int j = skipped; j < end; ++j) sum = add(sum, multiply(read(x + j), read(w + j)));
      total = add(total, sum);
    }
    results[i] = total;
  }
};

// results[i] is the sum of source[i + offsets[j]] * weights[j], added in the order of j.
//
// A thread takes OWN results, which share each offset and weight. Windows overlap, so the source
// comes from the cache.
template <class Source, class T, int OWN, bool SKIPS_ZEROS>
struct WindowSums {
  static constexpr int kThreads = 256;

  const Source* source;
  const int64* offsets;
  const T* weights;
  T* results;
  int64 terms, count;

  ND_INLINE void run() const {
    const int64 first = int64(blockIdx.x) * OWN * kThreads + threadIdx.x;
    if (first + (OWN - 1) * kThreads < count) return sum<OWN>(first);
    for (int64 i = first; i < count; i += kThreads) sum<1>(i);
  }

  template <int COUNT>
  ND_INLINE void sum(int64 first) const {
    T sums[COUNT] = {};
    for (int64 j = 0; j < terms; ++j) {
      const T weight = read(weights + j);
      if (SKIPS_ZEROS && !cast<bool>(weight)) continue;
      const Source* const x = source + (first + offsets[j]);
      ND_UNROLL (n, COUNT)
        sums[n] = add(sums[n], multiply(cast<T>(read(x + n * kThreads)), weight));
    }
    ND_UNROLL (n, COUNT) results[first + n * kThreads] = sums[n];
  }
};

}  // namespace nd
