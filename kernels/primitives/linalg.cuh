// What cuSOLVER and cuBLAS leave to their caller. Matrices are stored by columns, one after
// another.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

ND_INLINE int64 thread_number() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Combines the values of LANES neighbouring threads, and gives each of them the result.
template <int LANES, class T, class Combine>
ND_INLINE T across_lanes(T value, Combine combine) {
  struct Words {
    uint32 words[sizeof(T) / 4];
  };
  for (int distance = 1; distance < LANES; distance *= 2) {
    auto theirs = bit_cast<Words>(value);
    ND_UNROLL (w, sizeof(T) / 4) {
      theirs.words[w] = __shfl_xor_sync(0xffffffffu, theirs.words[w], distance);
    }
    value = combine(value, bit_cast<T>(theirs));
  }
  return value;
}

// The array of pointers that a batched routine takes.
template <class Address>
struct MatrixAddresses {
  Address* addresses;
  int64 first, step, count;

  ND_INLINE void run() const {
    const int64 at = thread_number();
    if (at < count) addresses[at] = first + at * step;
  }
};

// Copies the first `kept` elements of each source, and takes the rest from the identity matrix.
template <class T>
struct PadWithIdentity {
  T* targets;
  const T* sources;
  int64 rows, target_size, source_size, kept, total;

  ND_INLINE void run() const {
    const int64 at = thread_number(), matrix = at / target_size, place = at % target_size;
    if (at >= total) return;
    targets[at] =
        place < kept ? sources[matrix * source_size + place] : cast<T>(place % (rows + 1) == 0);
  }
};

// Gaussian elimination in registers, with LAPACK's pivots. A thread takes a matrix and its `count`
// right sides, or with none those of the identity.
template <class T, int N>
struct SolveSmall {
  const T* matrices;
  T* sides;
  int32* singular;
  int64 count, inverts, total;

  static ND_INLINE auto size_of(T x) {
    if constexpr (is_complex<T>) {
      return fabs(x.re) + fabs(x.im);
    } else {
      return fabs(x);
    }
  }

  // Indices into registers must be constants, so every swap is a choice.
  static ND_INLINE void swap_if(bool swaps, T& a, T& b) {
    const T first = a;
    a = swaps ? b : a, b = swaps ? first : b;
  }

  ND_INLINE void run() const {
    const int64 number = thread_number();
    if (number >= total) return;
    T a[N][N];
    int pivots[N];
    ND_UNROLL (j, N)
      ND_UNROLL (i, N) a[i][j] = matrices[(number * N + j) * N + i];
    ND_UNROLL (k, N) {
      auto largest = size_of(a[k][k]);
      pivots[k] = k;
      ND_UNROLL (i, N) {
        if (i > k && size_of(a[i][k]) > largest) largest = size_of(a[i][k]), pivots[k] = i;
      }
      if (largest == 0) singular[number] = 1;
      ND_UNROLL (i, N)
        ND_UNROLL (j, N) {
          if (i > k && j >= k) swap_if(i == pivots[k], a[k][j], a[i][j]);
        }
      ND_UNROLL (i, N) {
        if (i <= k) continue;
        a[i][k] = divide(a[i][k], a[k][k]);
        ND_UNROLL (j, N) {
          if (j > k) a[i][j] = subtract(a[i][j], multiply(a[i][k], a[k][j]));
        }
      }
    }
    for (int side = 0; side < count; ++side) {
      T *const stored = sides + (number * count + side) * N, x[N];
      ND_UNROLL (i, N) x[i] = inverts ? cast<T>(i == side) : stored[i];
      ND_UNROLL (k, N) {
        ND_UNROLL (i, N)
          if (i > k) swap_if(i == pivots[k], x[k], x[i]);
        ND_UNROLL (i, N)
          if (i > k) x[i] = subtract(x[i], multiply(a[i][k], x[k]));
      }
      ND_UNROLL (step, N) {
        const int k = N - 1 - step;
        x[k] = divide(x[k], a[k][k]);
        ND_UNROLL (i, N)
          if (i < k) x[i] = subtract(x[i], multiply(a[i][k], x[k]));
      }
      struct alignas(N * sizeof(T) % 16 ? sizeof(T) : 16) Column {
        T elements[N];
      };
      *reinterpret_cast<Column*>(stored) = bit_cast<Column>(x);
    }
  }
};

// A determinant from LU factors, or its sign and logarithm. LANES threads share a matrix.
template <class T, class Real, int LANES>
struct Determinant {
  const T* factors;
  const int32 *pivots, *singular;
  T* values;
  Real* logarithms;
  int64 size, count;

  using Wide = Choose<is_complex<T>, complex128, double>;

  // A product as mantissa * 2^exponent, which cannot overflow on the way.
  struct Product {
    Wide mantissa;
    double exponent;
  };

  static ND_INLINE Wide scaled(Wide x, int power) {
    if constexpr (is_complex<T>) {
      return {::ldexp(x.re, power), ::ldexp(x.im, power)};
    } else {
      return ::ldexp(x, power);
    }
  }

  static ND_INLINE Product split(Wide x, double exponent) {
    const complex128 parts = cast<complex128>(x);
    const double larger = fmax(fabs(parts.re), fabs(parts.im));
    const int power = isfinite(larger) ? int(bit_cast<uint64>(larger) >> 52) - 1023 : 0;
    return {scaled(x, -power), exponent + power};
  }

  static ND_INLINE Product times(Product x, Product y) {
    return split(multiply(x.mantissa, y.mantissa), x.exponent + y.exponent);
  }

  ND_INLINE void run() const {
    const int64 matrix = thread_number() / LANES, lane = threadIdx.x % LANES;
    if (matrix >= count) return;
    Product product{cast<Wide>(1), 0};
    for (int64 i = lane; i < size; i += LANES) {
      const Wide pivot = cast<Wide>(factors[(matrix * size + i) * size + i]);
      const bool is_swapped = pivots[matrix * size + i] != i + 1;
      product = times(product, split(is_swapped ? negative(pivot) : pivot, 0));
    }
    product = across_lanes<LANES>(product, times);
    if (lane) return;
    // The pivots after a zero one mean nothing. The library may take a NaN for a zero.
    const int64 zero = singular[matrix] - 1;
    if (zero >= 0 && !isnan(factors[(matrix * size + zero) * size + zero])) product = {};
    const Wide mantissa = product.mantissa;
    if (logarithms) {
      values[matrix] = cast<T>(isnan(mantissa) && !is_complex<T> ? cast<Wide>(1) : sign(mantissa));
      logarithms[matrix] = Real(log(absolute(mantissa)) + product.exponent * log(2.0));
    } else {
      values[matrix] = cast<T>(scaled(mantissa, int(product.exponent)));
    }
  }
};

// Subtracts `scale * v * dot(v, x)` from `x`, where v[0] stands for 1. LANES threads share the
// work, and this one's elements start at `first`.
template <int LANES, class T>
ND_INLINE void reflect(T* x, const T* v, T scale, int first, int length) {
  T dot = cast<T>(0);
  for (int i = first; i < length; i += LANES) {
    dot = add(dot, i ? multiply(conjugate(v[i]), x[i]) : x[i]);
  }
  dot = multiply(scale, across_lanes<LANES>(dot, [](T a, T b) { return add(a, b); }));
  for (int i = first; i < length; i += LANES) x[i] = subtract(x[i], i ? multiply(dot, v[i]) : dot);
}

// Householder's QR, stored as LAPACK stores it. A block takes a matrix, and LANES threads a column.
// Unlike cuBLAS's, it scales each column, so no square overflows or vanishes.
template <class T, class Real, int LANES>
struct MakeReflectors {
  T *factors, *scales;
  int64 rows, columns;

  static ND_INLINE T over(T x, Real divisor) {
    if constexpr (is_complex<T>) {
      return {x.re / divisor, x.im / divisor};
    } else {
      return x / divisor;
    }
  }

  static ND_INLINE Real size_of(T x) {
    const auto z = cast<Complex<Real>>(x);
    return maximum(fabs(z.re), fabs(z.im));
  }

  // Turns `x` into its length and the reflector that leaves only that, and returns the scale.
  static ND_INLINE T make(T* x, int length, int lane) {
    const T first = x[0];
    Real tail = 0, squares = 0;
    for (int i = 1 + lane; i < length; i += LANES) tail = maximum(tail, size_of(x[i]));
    tail = across_lanes<LANES>(tail, [](Real a, Real b) { return maximum(a, b); });
    if (tail == 0 && cast<Complex<Real>>(first).im == 0) return cast<T>(0);
    const Real unit = maximum(tail, size_of(first));
    for (int i = lane; i < length; i += LANES) {
      const T scaled = over(x[i], unit);
      squares += cast<Real>(multiply(scaled, conjugate(scaled)));
    }
    squares = across_lanes<LANES>(squares, [](Real a, Real b) { return a + b; });
    const Real norm = -copysign(sqrt(squares), cast<Real>(first));
    const T gap = subtract(over(first, unit), cast<T>(norm));
    for (int i = lane; i < length; i += LANES) {
      x[i] = i ? divide(over(x[i], unit), gap) : cast<T>(norm * unit);
    }
    return over(gap, -norm);
  }

  ND_INLINE void run() const {
    const int lane = threadIdx.x % LANES, group = threadIdx.x / LANES;
    const int steps = minimum(rows, columns);
    T* const own_scales = scales + blockIdx.x * int64(steps);
    for (int k = 0; k < steps; ++k) {
      T* const reflector = factors + (blockIdx.x * columns + k) * rows + k;
      const int length = rows - k;
      if (group == 0) {
        const T scale = make(reflector, length, lane);
        if (lane == 0) own_scales[k] = scale;
      }
      __syncthreads();
      for (int64 j = 1 + group; k + j < columns; j += blockDim.x / LANES) {
        reflect<LANES>(reflector + j * rows, reflector, conjugate(own_scales[k]), lane, length);
      }
      __syncthreads();
    }
  }
};

// The Q of many QR factorisations, for which cuBLAS has no routine. LANES threads share a column,
// which starts as that of the identity and is reflected by each of the reflectors that reach it.
template <class T, int LANES>
struct ApplyReflectors {
  T* targets;
  const T *factors, *scales;
  int64 rows, columns, factor_size, reflectors, total_columns;

  ND_INLINE void run() const {
    const int64 number = thread_number() / LANES, lane = threadIdx.x % LANES;
    if (number >= total_columns) return;
    const int64 matrix = number / columns, own = number % columns;
    T* const column = targets + number * rows;
    for (int64 i = lane; i < rows; i += LANES) column[i] = cast<T>(i == own);
    for (int64 k = minimum(own, reflectors - 1); k >= 0; --k) {
      const T* const reflector = factors + matrix * factor_size + k * rows + k;
      const int first = (lane - k) & (LANES - 1);  // a row always has the same thread
      reflect<LANES>(column + k, reflector, scales[matrix * reflectors + k], first, rows - k);
    }
  }
};

// A real matrix's eigenvectors come packed: the columns of a conjugate pair hold the real and the
// imaginary part of the vector whose eigenvalue is above the real axis.
template <class Real>
struct UnpackEigenvectors {
  Complex<Real>* vectors;
  const Real* packed;
  const Complex<Real>* values;
  int64 size, total;

  ND_INLINE void run() const {
    const int64 at = thread_number();
    if (at >= total) return;
    const int64 column = at / size % size;
    const Real height = values[at / size].im;
    if (height > 0 && column + 1 < size) {
      vectors[at] = {packed[at], packed[at + size]};
    } else if (height < 0 && column > 0) {
      vectors[at] = {packed[at - size], -packed[at]};
    } else {
      vectors[at] = {packed[at], 0};
    }
  }
};

}  // namespace nd
