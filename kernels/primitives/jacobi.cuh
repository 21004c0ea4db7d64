// The eigenvalues and eigenvectors of many small symmetric matrices, by Jacobi's rotations.
#pragma once

#include "base/warp.cuh"
#include "primitives/linalg.cuh"

namespace nd {

// LANES threads share a matrix, whose largest element is near 1. Thread j keeps in registers column
// j of the matrix and row j of the vectors.
//
// A round rotates pairs of neighbouring indices, and swaps each pair. The pairs start at even and
// at odd indices in turn, so in N rounds every two indices meet, and registers are indexed by
// constants.
template <class T, int N, int LANES, bool VECTORS>
struct JacobiEigenvalues {
  static constexpr int kMaxSweeps = 60;
  static constexpr T kRounding = sizeof(T) == 4 ? 0x1p-24 : 0x1p-53;

  T *matrices, *values;
  int32* stalled;
  int64 count;

  struct Share {
    T column[N];  // with a zero in place of the diagonal
    T row[N], diagonal;
    int origin;  // the index at which this column started, which decides ties
  };

  // In single precision the last two are within two ulps, which only the first sweeps feel.
  static ND_INLINE float fma(float x, float y, float z) { return ::fmaf(x, y, z); }
  static ND_INLINE float rsqrt(float x) { return ::rsqrtf(x); }
  static ND_INLINE float reciprocal(float x) { return ptx::quick_reciprocal(x); }
  static ND_INLINE double fma(double x, double y, double z) { return ::fma(x, y, z); }
  static ND_INLINE double rsqrt(double x) { return ::rsqrt(x); }
  static ND_INLINE double reciprocal(double x) { return 1 / x; }

  template <class Value>
  static ND_INLINE Value from(int lane, Value value) {
    uint32 words[sizeof(Value) / 4];
    memcpy(words, &value, sizeof(Value));
    for (uint32& word : words) word = __shfl_sync(kWholeWarp, word, lane, LANES);
    return bit_cast<Value>(words);
  }

  static ND_INLINE T squares(const Share& own, T first) {
    ND_UNROLL (i, N) first = fma(own.column[i], own.column[i], first);
    return across_lanes<LANES>(first, [](T a, T b) { return a + b; });
  }

  // cos * y + sin * x, as a correction to y, so that a small rotation rounds little.
  static ND_INLINE T turned(T x, T y, T sine, T half_tangent) {
    return fma(sine, fma(-half_tangent, y, x), y);
  }

  static ND_INLINE void rotate(T* pair, T sine, T half_tangent) {
    const T x = pair[0], y = pair[1];
    pair[0] = turned(x, y, sine, half_tangent), pair[1] = turned(y, x, -sine, -half_tangent);
  }

  template <int FIRST>
  static ND_INLINE void round(Share& own, int lane, T negligible) {
    const int neighbour = ((lane - FIRST) ^ 1) + FIRST;
    const int partner = lane < N && 0 <= neighbour && neighbour < N ? neighbour : lane;
    const int low = minimum(lane, partner);
    T coupling = 0;
    ND_UNROLL (pair, (N - FIRST) / 2) {
      T* const block = own.column + FIRST + 2 * pair;
      if (low == FIRST + 2 * pair) coupling = block[0] + block[1], block[0] = block[1] = 0;
    }
    // The two threads of a pair find the same angle, with opposite signs.
    coupling = from(low, coupling);
    const T theirs = from(partner, own.diagonal), side = lane == low ? 1 : -1;
    const T gap = (lane == low ? theirs - own.diagonal : own.diagonal - theirs) / 2;
    const T scale = rsqrt(fma(gap, gap, coupling * coupling));
    const bool turns = fabs(coupling) > negligible;
    const T double_cosine = turns ? fabs(gap) * scale : 1;
    const T double_sine = turns ? side * coupling * copysign(scale, gap) : 0;
    const T secant = rsqrt(fma(double_cosine, T(0.5), T(0.5)));
    const T sine = double_sine / 2 * secant, tangent = sine * secant;
    const T half_tangent = tangent * reciprocal(1 + secant);

    own.diagonal = fma(tangent, coupling, theirs), own.origin = from(partner, own.origin);
    ND_UNROLL (i, N) {
      own.column[i] = turned(own.column[i], from(partner, own.column[i]), sine, half_tangent);
    }
    ND_UNROLL (pair, (N - FIRST) / 2) {
      const int at = FIRST + 2 * pair;
      const T pair_sine = from(at, sine), pair_half_tangent = from(at, half_tangent);
      rotate(own.column + at, pair_sine, pair_half_tangent);
      if (VECTORS) rotate(own.row + at, pair_sine, pair_half_tangent);
    }
  }

  ND_INLINE void run() const {
    const int64 number = thread_number() / LANES;
    const int lane = threadIdx.x % LANES;
    const bool is_used = number < count && lane < N;
    T* const matrix = matrices + number * N * N;
    Share own;
    own.diagonal = 0, own.origin = lane;
    ND_UNROLL (i, N) {
      const T element = is_used ? matrix[i * N + lane] : 0;
      own.column[i] = i == lane ? 0 : element;
      if (i == lane) own.diagonal = element;
      own.row[i] = i == lane;
    }

    const T tolerance = kRounding * sqrt(squares(own, own.diagonal * own.diagonal));
    bool is_done;
    for (int sweep = 0;; ++sweep) {
      is_done = sqrt(squares(own, 0)) <= tolerance;
      if (sweep == kMaxSweeps || !__ballot_sync(kWholeWarp, !is_done)) break;
      // A matrix that waits for the others of its warp is only permuted.
      const T negligible = is_done ? infinity<T>() : tolerance / (2 * N);
#pragma unroll 1
      for (int step = 0; step < N; step += 2) {
        round<0>(own, lane, negligible);
        round<1>(own, lane, negligible);
      }
    }

    int rank = 0;
    ND_UNROLL (j, N) {
      const T value = from(j, own.diagonal);
      const int origin = from(j, own.origin);
      rank += value < own.diagonal || (value == own.diagonal && origin < own.origin);
    }
    if (is_used) values[number * N + rank] = own.diagonal;
    if (is_used && !is_done) stalled[number] = 1;
    ND_UNROLL (j, VECTORS ? N : 0) {
      const int place = from(j, rank);
      if (is_used) matrix[place * N + lane] = own.row[j];
    }
  }
};

}  // namespace nd
