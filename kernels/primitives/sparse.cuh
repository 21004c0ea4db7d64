// Products of CSR matrices with short rows, added in a fixed order.
#pragma once

#include "base/warp.cuh"

namespace nd {

// A matrix times a vector.
//
// Think of each row as a mark followed by its values. A block takes STRETCH items of that sequence,
// so neither a long row nor many empty ones hold it up. It writes the rows whose marks it has. What
// it has of an earlier row is its carry, which a second launch adds.
template <class T, class Index, int STRETCH>
struct RowProducts {
  static constexpr int kThreads = 256;

  const Index *indptr, *indices;
  const T *data, *x;
  T *out, *carries;
  Index* carried_rows;
  int64 rows, stored;

  ND_INLINE void run() const {
    __shared__ Index bounds[2];
    __shared__ T products[STRETCH];
    const int64 start = int64(blockIdx.x) * STRETCH;
    if (warp_id() < 2) {
      const Index marks = marks_before(start + warp_id() * STRETCH);
      if (lane_id() == 0) bounds[warp_id()] = marks;
    }
    __syncthreads();
    const int64 first = bounds[0], last = bounds[1];
    const int64 begin = start - first, end = minimum(start + STRETCH - last, stored);
    ND_UNROLL (n, STRETCH / kThreads) {
      const int own = n * kThreads + threadIdx.x;
      const int64 at = minimum(begin + own, stored - 1);  // loads without a branch start together
      products[own] = multiply(data[at], x[indices[at]]);
    }
    __syncthreads();
    if (threadIdx.x == 0) carried_rows[blockIdx.x] = first - 1;
    for (int64 row = first - 1 + threadIdx.x; row < last; row += kThreads) {
      const int from = row < first ? 0 : indptr[row] - begin;
      const int to = minimum(int64(indptr[row + 1]), end) - begin;
      T sum = {};
      for (int n = from; n < to; ++n) sum = add(sum, products[n]);
      (row < first ? carries[blockIdx.x] : out[row]) = sum;
    }
  }

  // The whole block waits for this search, so a warp tries 32 rows at each step.
  ND_INLINE Index marks_before(int64 item) const {
    int64 low = 0, stride = 1;
    while (32 * stride < rows) stride *= 32;
    for (; stride; stride /= 32) {
      const int64 row = low + (lane_id() + 1) * stride - 1;
      low += stride * __popc(__ballot_sync(kWholeWarp, row < rows && indptr[row] + row < item));
    }
    return low;
  }
};

// The first of the blocks that carry one row adds for them all. Block 0 carries none.
template <class T, class Index>
struct AddCarries {
  T* out;
  const T* carries;
  const Index* carried_rows;
  int64 count;

  ND_INLINE void run() const {
    int64 n = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (n == 0 || n >= count || carried_rows[n] == carried_rows[n - 1]) return;
    const Index row = carried_rows[n];
    T sum = out[row];
    for (; n < count && carried_rows[n] == row; ++n) sum = add(sum, carries[n]);
    out[row] = sum;
  }
};

template <class T>
struct Csr {
  int32 *indptr, *indices;
  T* data;
};

// out = a @ b, without zeros. A thread merges the rows of `b` that one row of `a` picks, which are
// at most WAYS. The first launch only counts, and leaves each row's length in `out.indptr`.
template <class T, int WAYS>
struct MergeRows {
  static constexpr int32 kThreads = 128, kEnded = 0x7fffffff;

  Csr<T> out;
  Csr<const T> a, b;
  int64 rows;

  ND_INLINE void run() const {
    __shared__ int32 nexts[WAYS][kThreads], ends[WAYS][kThreads];
    const int64 row = int64(blockIdx.x) * kThreads + threadIdx.x;
    if (row >= rows) return;
    const auto move = [&](int way, int32 next) {
      nexts[way][threadIdx.x] = next;
      return next < ends[way][threadIdx.x] ? b.indices[next] : kEnded;
    };
    const int32 first = a.indptr[row], ways = a.indptr[row + 1] - first;
    int32 columns[WAYS];
    ND_UNROLL (w, WAYS) {
      const int32* const bounds = b.indptr + (w < ways ? a.indices[first + w] : 0);
      ends[w][threadIdx.x] = bounds[w < ways];
      columns[w] = move(w, bounds[0]);
    }

    // A turn takes one product, so that all threads load together whichever ways they are on.
    int32 place = out.data ? out.indptr[row] : 0, current = -1;
    T sum = {};
    while (true) {
      int32 way = 0, least = kEnded;
      ND_UNROLL (w, WAYS) {
        if (columns[w] < least) way = w, least = columns[w];
      }
      if (least != current) {
        const bool is_kept = cast<bool>(sum);
        if (is_kept && out.data) out.indices[place] = current, out.data[place] = sum;
        place += is_kept, current = least, sum = {};
      }
      if (least == kEnded) break;
      const int32 at = nexts[way][threadIdx.x], following = move(way, at + 1);
      sum = add(sum, multiply(read(a.data + first + way), read(b.data + at)));
      ND_UNROLL (w, WAYS) columns[w] = w == way ? following : columns[w];
    }
    if (!out.data) out.indptr[row] = place;
  }
};

}  // namespace nd
