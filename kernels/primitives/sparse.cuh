// A CSR matrix with short rows times a vector, added in a fixed order.
//
// Think of each row as a mark followed by its values. A block takes STRETCH items of that sequence,
// so neither a long row nor many empty ones hold it up. It writes the rows whose marks it has. What
// it has of an earlier row is its carry, which a second launch adds.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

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
    if (threadIdx.x < 2) bounds[threadIdx.x] = marks_before(start + threadIdx.x * STRETCH);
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

  ND_INLINE Index marks_before(int64 item) const {
    int64 low = 0;
    for (int64 left = rows; left > 0; left >>= 1) {
      const int64 row = low + (left - 1) / 2;
      if (indptr[row] + row < item) low += (left + 1) / 2;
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

}  // namespace nd
