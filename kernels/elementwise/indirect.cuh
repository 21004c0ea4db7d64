// Operations that choose their own addresses: joins, rolls, gathers, scatters and binary search.
#pragma once

#include "elementwise/real.cuh"

namespace nd {

template <class T, class Index>
ND_INLINE T rolled(const T* memory, Index index, Index place, Index shift, Index step,
                   Index wrapped) {
  return read(memory + (index + (place < shift ? wrapped : step)));
}

// These two choose among the parts of a joined array, and load a part only where it exists.
template <class Index>
ND_INLINE bool inside(Index index, Index start, Index length) {
  return Wrapping<Index>(index - start) < Wrapping<Index>(length);
}

template <class T, class Index>
ND_INLINE T load_if(const T* memory, Index index, bool is_wanted, Index start) {
  return is_wanted ? read(memory + (start + index)) : T{};
}

// Gathers and scatters number the slices of an array. A negative number stands for none.
constexpr int64 kOutside = -1;

// A negative index has `wrap` added to it.
ND_INLINE int64 locate(int64 number, int64 index, int64 length, int64 wrap, int64 step) {
  index += index < 0 ? wrap : 0;
  return number >= 0 && uint64(index) < uint64(length) ? number + index * step : kOutside;
}

ND_INLINE int64 checked_locate(int64 number, int64 index, int64 length, int64 wrap, int64 step,
                               uint64 fault) {
  if (index < -wrap || index >= length) report(fault, index);
  return locate(number, index, length, wrap, step);
}

template <class T>
ND_INLINE T gather(const T* memory, int64 within, int64 number, int64 start, int64 unit) {
  return number < 0 ? T{} : read(memory + (start + within + number * unit));
}

#define ND_SCATTER(name, update)                                                              \
  template <class T>                                                                          \
  ND_INLINE T name(T* memory, int64 within, int64 number, T value, int64 start, int64 unit) { \
    if (number >= 0) {                                                                        \
      T* target = memory + (start + within + number * unit);                                  \
      update;                                                                                 \
    }                                                                                         \
    return value;                                                                             \
  }

// Only integers are combined atomically: their results do not depend on the order.
ND_SCATTER(scatter, *target = value)
ND_SCATTER(scatter_add, atomicAdd(reinterpret_cast<Wrapping<T>*>(target), Wrapping<T>(value)))
ND_SCATTER(scatter_maximum, atomicMax(target, value))
ND_SCATTER(scatter_minimum, atomicMin(target, value))

// The order of `sort`, in which NaN comes last.
template <class T>
ND_INLINE bool sorts_before(T x, T y) {
  if constexpr (is_narrow<T>) {
    return sorts_before(widen(x), widen(y));
  } else if constexpr (is_complex<T>) {
    const int mine = 2 * isnan(x.re) + isnan(x.im), theirs = 2 * isnan(y.re) + isnan(y.im);
    if (mine != theirs) return mine < theirs;
    return x.re < y.re || (!(y.re < x.re) && x.im < y.im);
  } else {
    return x < y || (isnan(y) && !isnan(x));
  }
}

// How many of `length` sorted elements come before `value`; with `right`, or equal it.
template <class T, class Index>
ND_INLINE int64 search(const T* memory, T value, Index start, Index stride, Index length,
                       bool right) {
  Index low = 0;
  for (Index left = length; left > 0; left >>= 1) {
    const T probe = read(memory + (start + (low + (left - 1) / 2) * stride));
    const bool passes = right ? !sorts_before(value, probe) : sorts_before(probe, value);
    low += passes ? (left + 1) / 2 : 0;
  }
  return low;
}

}  // namespace nd
