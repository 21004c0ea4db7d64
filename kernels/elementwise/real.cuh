// The elementwise operations on booleans, integers and floats, each named as its NumPy ufunc.
#pragma once

#include "base/prelude.cuh"

#define ND_UNARY(Result, name) \
  template <class T>           \
  ND_INLINE Result name(T x)
#define ND_BINARY(Result, name) \
  template <class T>            \
  ND_INLINE Result name(T x, T y)

namespace nd {

// Functions of CUDA's maths library.

#define ND_LIBRARY(name, c_name)                           \
  ND_INLINE float name(float x) { return ::c_name##f(x); } \
  ND_INLINE double name(double x) { return ::c_name(x); }
#define ND_LIBRARY_BINARY(name, c_name)                                \
  ND_INLINE float name(float x, float y) { return ::c_name##f(x, y); } \
  ND_INLINE double name(double x, double y) { return ::c_name(x, y); }

ND_LIBRARY(arccos, acos)
ND_LIBRARY(arccosh, acosh)
ND_LIBRARY(arcsin, asin)
ND_LIBRARY(arcsinh, asinh)
ND_LIBRARY(arctan, atan)
ND_LIBRARY(arctanh, atanh)
ND_LIBRARY(cbrt, cbrt)
ND_LIBRARY(ceil, ceil)
ND_LIBRARY(cosh, cosh)
ND_LIBRARY(exp, exp)
ND_LIBRARY(exp2, exp2)
ND_LIBRARY(expm1, expm1)
ND_LIBRARY(fabs, fabs)
ND_LIBRARY(floor, floor)
ND_LIBRARY(log, log)
ND_LIBRARY(log10, log10)
ND_LIBRARY(log1p, log1p)
ND_LIBRARY(log2, log2)
ND_LIBRARY(rint, rint)
ND_LIBRARY(sinh, sinh)
ND_LIBRARY(sqrt, sqrt)
ND_LIBRARY(tan, tan)
ND_LIBRARY(tanh, tanh)
ND_LIBRARY(trunc, trunc)
ND_LIBRARY_BINARY(arctan2, atan2)
ND_LIBRARY_BINARY(copysign, copysign)
ND_LIBRARY_BINARY(fmod, fmod)
ND_LIBRARY_BINARY(library_hypot, hypot)
ND_LIBRARY_BINARY(nextafter, nextafter)
ND_LIBRARY_BINARY(pow, pow)

// The library inlines its long path for huge angles at every use, and shares no work between the
// sine and the cosine of one angle. These are as accurate, and leave it only the huge angles.

template <int QUARTERS>
__device__ __noinline__ float huge_sine(float x) {
  return QUARTERS ? ::cosf(x) : ::sinf(x);
}

// The sine of an angle that is so many quarter turns further on.
template <int QUARTERS>
ND_INLINE float shifted_sine(float x) {
  const float rounded = ::fmaf(x, 0.63661977f, 0x1.8p23f), turns = rounded - 0x1.8p23f;
  float rest = ::fmaf(turns, -0x1.921fb4p0f, x);  // three parts of pi / 2
  rest = ::fmaf(turns, -0x1.84698ap-48f, ::fmaf(turns, -0x1.4442dp-24f, rest));
  const float square = rest * rest, cube = ::fmaf(rest, square, 0.0f);  // so that -0 gives -0
  const float odd = ::fmaf(::fmaf(-1.950741e-4f, square, 8.3321035e-3f), square, -0.16666654f);
  const float even = ::fmaf(::fmaf(2.4424164e-5f, square, -1.3887238e-3f), square, 4.1666646e-2f);
  const float sine = ::fmaf(odd, cube, rest);
  const float cosine = ::fmaf(::fmaf(even, square, -0.5f), square, 1.0f);
  const uint32 quadrant = bit_cast<uint32>(rounded) + QUARTERS;
  const uint32 sign = quadrant << 30 & 0x80000000u;
  const float result = bit_cast<float>(bit_cast<uint32>(quadrant & 1 ? cosine : sine) ^ sign);
  return ::fabsf(x) > 1e5f ? huge_sine<QUARTERS>(x) : result;
}

ND_INLINE float sin(float x) { return shifted_sine<0>(x); }
ND_INLINE float cos(float x) { return shifted_sine<1>(x); }
ND_INLINE double sin(double x) { return ::sin(x); }
ND_INLINE double cos(double x) { return ::cos(x); }

// Integers are whole already.
ND_UNARY(T, ceil) { return x; }
ND_UNARY(T, floor) { return x; }
ND_UNARY(T, trunc) { return x; }

// Tests and comparisons.

ND_UNARY(bool, isnan) { return x != x; }
ND_UNARY(bool, isinf) {
  if constexpr (is_float<T>) return fabs(x) == infinity<T>();
  return false;
}
ND_UNARY(bool, isfinite) {
  if constexpr (is_float<T>) return fabs(x) < infinity<T>();
  return true;
}
ND_UNARY(bool, signbit) { return bit_cast<Wrapping<T>>(x) >> (8 * sizeof(T) - 1); }

ND_BINARY(bool, equal) { return x == y; }
ND_BINARY(bool, less) { return x < y; }
ND_BINARY(bool, less_equal) { return x <= y; }

// No type holds both int64 and uint64, so NumPy compares them as they are.
ND_INLINE bool equal(int64 x, uint64 y) { return x >= 0 && uint64(x) == y; }
ND_INLINE bool equal(uint64 x, int64 y) { return equal(y, x); }
ND_INLINE bool less(int64 x, uint64 y) { return x < 0 || uint64(x) < y; }
ND_INLINE bool less(uint64 x, int64 y) { return y >= 0 && x < uint64(y); }
ND_INLINE bool less_equal(int64 x, uint64 y) { return !less(y, x); }
ND_INLINE bool less_equal(uint64 x, int64 y) { return !less(y, x); }

template <class X, class Y>
ND_INLINE bool not_equal(X x, Y y) {
  return !equal(x, y);
}
template <class X, class Y>
ND_INLINE bool greater(X x, Y y) {
  return less(y, x);
}
template <class X, class Y>
ND_INLINE bool greater_equal(X x, Y y) {
  return less_equal(y, x);
}

ND_BINARY(T, maximum) { return isnan(x) || less(y, x) ? x : y; }
ND_BINARY(T, minimum) { return isnan(x) || less(x, y) ? x : y; }
ND_INLINE float maximum(float x, float y) { return ptx::maximum(x, y); }
ND_INLINE float minimum(float x, float y) { return ptx::minimum(x, y); }
ND_BINARY(T, fmax) { return isnan(y) || less(y, x) ? x : y; }
ND_BINARY(T, fmin) { return isnan(y) || less(x, y) ? x : y; }

template <class T>
ND_INLINE T where(bool condition, T x, T y) {
  return condition ? x : y;
}

// Logic and bits.

ND_UNARY(bool, logical_not) { return !cast<bool>(x); }
ND_BINARY(bool, logical_and) { return cast<bool>(x) && cast<bool>(y); }
ND_BINARY(bool, logical_or) { return cast<bool>(x) || cast<bool>(y); }
ND_BINARY(bool, logical_xor) { return cast<bool>(x) != cast<bool>(y); }
ND_BINARY(T, bitwise_and) { return x & y; }
ND_BINARY(T, bitwise_or) { return x | y; }
ND_BINARY(T, bitwise_xor) { return x ^ y; }
ND_UNARY(T, invert) { return ~x; }
ND_INLINE bool invert(bool x) { return !x; }

ND_BINARY(T, left_shift) { return Wrapping<T>(y) < 8 * sizeof(T) ? Wrapping<T>(x) << y : 0; }
ND_BINARY(T, right_shift) {
  if (Wrapping<T>(y) < 8 * sizeof(T)) return x >> y;
  return is_signed<T> && x < T(1) && x != 0 ? T(-1) : T(0);
}

// Arithmetic.

template <class T>
using Arithmetic = Choose<is_float<T>, T, Wrapping<T>>;

ND_BINARY(T, add) { return T(Arithmetic<T>(x) + Arithmetic<T>(y)); }
ND_BINARY(T, subtract) { return T(Arithmetic<T>(x) - Arithmetic<T>(y)); }
ND_BINARY(T, multiply) { return T(Arithmetic<T>(x) * Arithmetic<T>(y)); }
ND_BINARY(T, divide) { return x / y; }
ND_BINARY(T, sum_of) { return add(add(cast<T>(0), x), y); }
ND_INLINE float multiply_add(float x, float y, float z) { return ::fmaf(x, y, z); }
ND_INLINE double multiply_add(double x, double y, double z) { return ::fma(x, y, z); }
ND_UNARY(T, square) { return multiply(x, x); }
ND_UNARY(T, positive) { return x; }
ND_UNARY(T, conjugate) { return x; }

// The GPU's negation and fabs may change a NaN's sign, which signbit and copysign would show.
ND_UNARY(T, negative) {
  if constexpr (is_float<T>) {
    return bit_cast<T>(bit_cast<Wrapping<T>>(x) ^ Wrapping<T>(1) << (8 * sizeof(T) - 1));
  } else {
    return T(0 - Wrapping<T>(x));
  }
}

ND_UNARY(T, absolute) {
  if constexpr (is_float<T>) {
    return copysign(x, T(0));
  } else if constexpr (is_signed<T>) {
    return x < 0 ? negative(x) : x;
  } else {
    return x;
  }
}

ND_UNARY(T, sign) { return x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1); }

ND_UNARY(T, reciprocal) {
  if constexpr (is_float<T>) {
    return 1 / x;
  } else {
    return cast<T>(1.0 / double(x));
  }
}

// Dividing an integer by zero gives zero, and the lowest one divided by -1 wraps.
ND_BINARY(T, fmod) { return y == 0 || (is_signed<T> && y == T(-1)) ? T(0) : T(x % y); }

ND_BINARY(T, remainder) {
  const T rest = fmod(x, y);
  if constexpr (is_float<T>) {
    if (rest == 0) return copysign(T(0), y);
  }
  return rest != 0 && (rest > 0) != (y > 0) ? add(rest, y) : rest;
}

ND_BINARY(T, floor_divide) {
  const T rest = fmod(x, y);
  const bool crosses_zero = rest != 0 && (rest > 0) != (y > 0);
  if constexpr (is_float<T>) {
    if (y == 0) return x / y;
    const T quotient = (x - rest) / y - T(crosses_zero);
    if (quotient == 0) return copysign(T(0), x / y);
    const T whole = floor(quotient);
    return quotient - whole > T(0.5) ? whole + 1 : whole;
  } else {
    if (y == 0) return 0;
    return is_signed<T> && y == T(-1) ? negative(x) : T(x / y - crosses_zero);
  }
}

ND_BINARY(T, power) {
  if constexpr (is_float<T>) {
    // These common exponents cost a thirtieth of pow, and keep small whole results exact.
    if (y == 2) return x * x;
    if (y == 3) return x * x * x;
    return pow(x, y);
  } else {
    Wrapping<T> result = 1, base = x;
    for (Wrapping<T> bits = y; bits; bits >>= 1, base *= base) {
      if (bits & 1) result *= base;
    }
    return T(result);
  }
}

// `fault` is the address of two words of host memory: a flag, and the value that was wrong.
ND_INLINE void report(uint64 fault, int64 value = 0) {
  volatile int64* words = reinterpret_cast<volatile int64*>(fault);
  words[1] = value;
  words[0] = 1;
}

ND_INLINE bool check(bool is_valid, uint64 fault) {
  if (!is_valid) report(fault);
  return is_valid;
}

template <class T>
ND_INLINE T checked_power(T x, T y, uint64 fault) {
  if (y >= 0) return power(x, y);
  report(fault);
  return 0;
}

ND_BINARY(T, float_power) { return power(x, y); }

ND_UNARY(Wrapping<T>, magnitude) { return is_signed<T> && x < 0 ? 0 - Wrapping<T>(x) : x; }
ND_UNARY(uint8, bitwise_count) { return __popcll(magnitude(x)); }

ND_BINARY(T, gcd) {
  Wrapping<T> a = magnitude(x), b = magnitude(y);
  while (b) {
    const Wrapping<T> rest = a % b;
    a = b, b = rest;
  }
  return T(a);
}

ND_BINARY(T, lcm) {
  const Wrapping<T> common = magnitude(gcd(x, y));
  return common ? T(magnitude(x) / common * magnitude(y)) : T(0);
}

template <class T, class Integer>
ND_INLINE T ldexp(T x, Integer n) {
  const int bounded = n > 4096 ? 4096 : n < -4096 ? -4096 : int(n);
  return is_same<T, float> ? T(::ldexpf(x, bounded)) : T(::ldexp(double(x), bounded));
}

// The second result of frexp.
ND_UNARY(T, exponent) {
  int found = 0;
  if (isfinite(x)) ::frexp(double(x), &found);
  return found;
}

// The step to the next float away from zero; for a half, as in NumPy, to the next one above.
ND_UNARY(T, spacing) {
  if constexpr (is_narrow<T>) {
    const float from = widen(x);
    if (!isfinite(from)) return {0x7fff};
    return narrow<T>(widen(T{uint16(from == 0 ? 1 : x.bits + (from > 0 ? 1 : -1))}) - from);
  } else {
    return nextafter(x, x < 0 ? -infinity<T>() : infinity<T>()) - x;
  }
}

// The library's can overflow when the answer is the largest float itself.
ND_BINARY(T, hypot) {
  const T larger = fmax(fabs(x), fabs(y)), size = library_hypot(x, y);
  return isinf(size) && fmin(fabs(x), fabs(y)) < larger * T(sizeof(T) == 4 ? 0x1p-13 : 0x1p-27)
             ? larger
             : size;
}

ND_BINARY(T, logaddexp) {
  if (x == y) return x + T(0.6931471805599453);
  return maximum(x, y) + log1p(exp(-fabs(x - y)));
}

ND_BINARY(T, logaddexp2) {
  if (x == y) return x + 1;
  return maximum(x, y) + log1p(exp2(-fabs(x - y))) * T(1.4426950408889634);
}

ND_BINARY(T, heaviside) { return x == 0 ? y : x != x ? x : T(x > 0); }
ND_UNARY(T, deg2rad) { return x * (T(3.141592653589793) / 180); }
ND_UNARY(T, rad2deg) { return x * (180 / T(3.141592653589793)); }

// The neighbour of a half is not the rounded neighbour of a float.
template <int E, int M>
ND_INLINE Narrow<uint16, E, M> nextafter(Narrow<uint16, E, M> x, Narrow<uint16, E, M> y) {
  const float from = widen(x), to = widen(y);
  if (from != from || to != to) return {0x7fff};
  if (from == to) return x;
  if (from == 0) return {uint16((y.bits & 0x8000) | 1)};
  return {uint16((from < to) == (from > 0) ? x.bits + 1 : x.bits - 1)};
}

}  // namespace nd
