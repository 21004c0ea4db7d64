// Recursive (IIR) filters: a cascade of sections, each in the transposed direct form II.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

// Filters along the middle of the axes (outer, length, inner). A thread takes one piece of a line.
//
// It starts from rest `memory` samples before its piece, which is long enough for the filter to
// forget what came earlier. A NaN or an infinity is never forgotten, so a thread that ends with one
// marks its line in `spoiled`. A second launch, whose pieces are whole lines, does those again.
//
// The coefficients are (SECTIONS, 2, ORDER + 1): a numerator, and a denominator that starts with 1.
// The states, which may be null, are (SECTIONS, outer, ORDER, inner).
template <class T, int SECTIONS, int ORDER>
struct RecursiveFilter {
  const T *coefficients, *source, *first_state;
  T *target, *last_state;
  bool* spoiled;
  int64 outer, length, inner, piece, memory;

  ND_INLINE void run() const {
    const int64 thread = int64(blockIdx.x) * blockDim.x + threadIdx.x, lines = outer * inner;
    const int64 line = thread % lines, begin = thread / lines * piece;
    const bool is_whole = piece >= length;
    if (begin >= length || (is_whole && spoiled && !spoiled[line])) return;
    const int64 end = minimum(begin + piece, length), from = maximum(begin - memory, int64(0));
    const int64 row = line / inner, column = line % inner;
    const auto place = [&](int s, int k) {
      return ((s * outer + row) * ORDER + k) * inner + column;
    };

    T b[SECTIONS][ORDER + 1], a[SECTIONS][ORDER + 1], state[SECTIONS][ORDER];
    ND_UNROLL (s, SECTIONS) {
      ND_UNROLL (k, ORDER + 1) {
        b[s][k] = coefficients[2 * s * (ORDER + 1) + k];
        a[s][k] = coefficients[(2 * s + 1) * (ORDER + 1) + k];
      }
      ND_UNROLL (k, ORDER) state[s][k] = first_state && !from ? first_state[place(s, k)] : T{};
    }

    // Several loads are started together, so that they do not lengthen the chain of steps.
    constexpr int kAhead = 4;
    const int64 start = row * length * inner + column;
    for (int64 at = from; at < end; at += kAhead) {
      T values[kAhead];
      ND_UNROLL (n, kAhead) values[n] = source[start + minimum(at + n, end - 1) * inner];
      ND_UNROLL (n, kAhead) {
        if (at + n >= end) break;
        ND_UNROLL (s, SECTIONS) values[n] = step(values[n], b[s], a[s], state[s]);
        if (at + n >= begin) target[start + (at + n) * inner] = values[n];
      }
    }

    ND_UNROLL (s, SECTIONS) {
      ND_UNROLL (k, ORDER) {
        if (!is_whole && !isfinite(state[s][k])) spoiled[line] = true;
        if (last_state && end == length) last_state[place(s, k)] = state[s][k];
      }
    }
  }

  ND_INLINE static T step(T x, const T (&b)[ORDER + 1], const T (&a)[ORDER + 1],
                          T (&state)[ORDER]) {
    const T y = add(state[0], multiply(b[0], x));
    ND_UNROLL (k, ORDER - 1) {
      state[k] = subtract(add(state[k + 1], multiply(x, b[k + 1])), multiply(y, a[k + 1]));
    }
    state[ORDER - 1] = subtract(multiply(x, b[ORDER]), multiply(y, a[ORDER]));
    return y;
  }
};

}  // namespace nd
