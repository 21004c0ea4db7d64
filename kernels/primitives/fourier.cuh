// What cuFFT needs done to a spectrum before it turns it into a real signal.
#pragma once

#include "base/prelude.cuh"

namespace nd {

// The terms have the shape (any, height, width, length / 2 + 1, inner). At the zero and Nyquist
// frequencies of the halved axis, each must be the conjugate of its mirror image in the two axes
// before. This keeps the part that is, which is the part that reaches a real result.
template <class T>
struct MakeHermitian {
  T* terms;
  int64 count, height, width, length, inner;

  ND_INLINE void run() const {
    int64 rest = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (rest >= count) return;
    const auto take = [&](int64 size) {
      const int64 digit = rest % size;
      rest /= size;
      return digit;
    };
    const int64 across = take(inner), frequency = take(2 - length % 2) * (length / 2);
    const int64 x = take(width), y = take(height);
    const auto term = [&](int64 row, int64 column) {
      const int64 line = (rest * height + row) * width + column;
      return terms + (line * (length / 2 + 1) + frequency) * inner + across;
    };
    T* const own = term(y, x);
    T* const mirror = term(y ? height - y : 0, x ? width - x : 0);
    if (own == mirror) {
      own->im = 0;
    } else if (own < mirror) {
      const T mean = {own->re / 2 + mirror->re / 2, own->im / 2 - mirror->im / 2};
      *own = mean;
      *mirror = {mean.re, -mean.im};
    }
  }
};

}  // namespace nd
