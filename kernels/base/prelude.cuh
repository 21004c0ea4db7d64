// The element types, named as in NumPy, and the casts between them.
// No standard header is used: each would add to the time of every compilation.
#pragma once

#include "base/ptx.cuh"

#define ND_INLINE __device__ __forceinline__
#define ND_UNROLL(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

namespace nd {

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

// A float of under 32 bits. It is only stored: arithmetic widens it and rounds the result.
template <class Bits, int EXPONENT, int MANTISSA, bool HAS_INFINITY = true>
struct Narrow {
  static constexpr int mantissa = MANTISSA, bias = (1 << (EXPONENT - 1)) - 1;
  static constexpr uint32 sign = 1u << (EXPONENT + MANTISSA), nan = sign - 1;
  static constexpr uint32 overflow = HAS_INFINITY ? sign - (1u << MANTISSA) : nan;
  Bits bits;
};
using float16 = Narrow<uint16, 5, 10>;
using bfloat16 = Narrow<uint16, 8, 7>;
using float8_e4m3fn = Narrow<uint8, 4, 3, false>;
using float8_e5m2 = Narrow<uint8, 5, 2>;

template <class T>
struct alignas(2 * sizeof(T)) Complex {
  T re, im;
};
using complex64 = Complex<float>;
using complex128 = Complex<double>;

// The element of an array without memory: reading one gives its own address, counted from zero.
struct Position {};

template <class T>
ND_INLINE T read(const T* address) {
  return *address;
}
// Any byte but 0 is true. Pillow stores 255, and a view of other data can hold anything.
ND_INLINE bool read(const bool* address) { return *reinterpret_cast<const uint8*>(address) != 0; }
ND_INLINE int64 read(const Position* address) { return reinterpret_cast<int64>(address); }

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_bool = is_same<T, bool>;
template <class T>
constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T>
constexpr bool is_signed =
    is_same<T, int8> || is_same<T, int16> || is_same<T, int32> || is_same<T, int64>;
template <class T>
constexpr bool is_complex = false;
template <class T>
constexpr bool is_complex<Complex<T>> = true;
template <class T>
constexpr bool is_narrow = false;
template <class Bits, int E, int M, bool I>
constexpr bool is_narrow<Narrow<Bits, E, M, I>> = true;

template <bool CONDITION, class Yes, class No>
struct Choice {
  using type = Yes;
};
template <class Yes, class No>
struct Choice<false, Yes, No> {
  using type = No;
};
template <bool CONDITION, class Yes, class No>
using Choose = typename Choice<CONDITION, Yes, No>::type;

// Integers wrap in this type, because signed overflow is undefined in C++.
template <class T>
using Wrapping = Choose<sizeof(T) == 8, uint64, uint32>;

template <class To, class From>
ND_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
ND_INLINE T infinity() {
  return T(bit_cast<float>(0x7f800000u));
}

template <class T>
ND_INLINE T not_a_number() {
  return T(bit_cast<float>(0x7fc00000u));
}

template <class T>
ND_INLINE float widen(T x) {
  if constexpr (is_same<T, float16>) {
    return ptx::half_to_float(x.bits);
  } else if constexpr (is_same<T, bfloat16>) {
    return bit_cast<float>(uint32(x.bits) << 16);
  } else if constexpr (is_same<T, float8_e5m2>) {
    return ptx::half_to_float(x.bits << 8);
  } else {
    // Placed in a float16, the fields of e4m3 are only short of 8 in the bias.
    if ((x.bits & T::nan) == T::nan) return not_a_number<float>();
    return ptx::half_to_float((x.bits & T::sign) << 8 | (x.bits & T::nan) << 7) * 256.0f;
  }
}

template <class T>
ND_INLINE T narrow(float x) {
  if constexpr (is_same<T, float16>) {
    return {ptx::float_to_half(x)};
  } else if constexpr (is_same<T, bfloat16>) {
    return {ptx::float_to_bfloat16(x)};
  } else {
    constexpr int dropped = 23 - T::mantissa;
    constexpr uint32 smallest_normal = uint32(128 - T::bias) << 23;
    const uint32 bits = bit_cast<uint32>(x), size = bits & 0x7fffffffu;
    uint32 code;
    if (size < smallest_normal) {
      code = uint32(::rintf(::fabsf(x) * float(1 << (T::bias - 1 + T::mantissa))));
    } else {
      const uint32 rounded = size + (1u << (dropped - 1)) - 1 + (size >> dropped & 1);
      code = (rounded >> dropped) - (uint32(127 - T::bias) << T::mantissa);
    }
    if (code > T::overflow) code = x != x ? T::nan : T::overflow;
    return {uint8(code | (bits >> 31 ? T::sign : 0))};
  }
}

// An inexact result gets an odd last bit, so that narrowing it further rounds as if only once.
ND_INLINE float round_to_odd(double x) {
  const float nearest = float(x);
  if (double(nearest) == x || x != x) return nearest;
  return bit_cast<float>((bit_cast<uint32>(nearest) - (::fabs(double(nearest)) > ::fabs(x))) | 1);
}

// C++ leaves values out of range undefined, and GPUs saturate. These are the answers of x86-64.
template <class To, class From>
ND_INLINE To truncate(From x) {
  if constexpr (is_same<To, uint64>) {
    if (x >= From(0x1p63)) return x < From(0x1p64) ? uint64(x) : 0;
  }
  if constexpr (sizeof(To) == 8 || is_same<To, uint32>) {
    return To(x >= From(-0x1p63) && x < From(0x1p63) ? int64(x) : int64(1ull << 63));
  } else {
    return To(x >= From(-0x1p31) && x < From(0x1p31) ? int32(x) : int32(1u << 31));
  }
}

template <class To, class From>
ND_INLINE To cast(From x) {
  if constexpr (is_same<To, From>) {
    return x;
  } else if constexpr (is_narrow<From>) {
    return cast<To>(widen(x));
  } else if constexpr (is_complex<To> && is_complex<From>) {
    return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
  } else if constexpr (is_complex<To>) {
    return {decltype(To::re)(x), 0};
  } else if constexpr (is_complex<From> && is_bool<To>) {
    return x.re != 0 || x.im != 0;
  } else if constexpr (is_complex<From>) {
    return cast<To>(x.re);
  } else if constexpr (is_narrow<To> && (is_same<From, float> || sizeof(From) < 4)) {
    return narrow<To>(float(x));
  } else if constexpr (is_narrow<To>) {
    return narrow<To>(round_to_odd(double(x)));
  } else if constexpr (is_float<From> && !is_float<To> && !is_bool<To>) {
    return truncate<To>(x);
  } else {
    return To(x);
  }
}

}  // namespace nd
