// Operators for the code of users' ufuncs. Only those on complex numbers need
// elementwise/complex.cuh.
#pragma once

#include "base/prelude.cuh"

#define ND_COMPLEX_OPERATOR(symbol, name)                      \
  template <class T>                                           \
  ND_INLINE auto operator symbol(Complex<T> z, Complex<T> w) { \
    return name(z, w);                                         \
  }                                                            \
  template <class T, class Real>                               \
  ND_INLINE auto operator symbol(Complex<T> z, Real x) {       \
    return name(z, Complex<T>{T(x), 0});                       \
  }                                                            \
  template <class T, class Real>                               \
  ND_INLINE auto operator symbol(Real x, Complex<T> z) {       \
    return name(Complex<T>{T(x), 0}, z);                       \
  }

namespace nd {

ND_COMPLEX_OPERATOR(+, add)
ND_COMPLEX_OPERATOR(-, subtract)
ND_COMPLEX_OPERATOR(*, multiply)
ND_COMPLEX_OPERATOR(/, divide)
ND_COMPLEX_OPERATOR(==, equal)

template <class T>
ND_INLINE Complex<T> operator-(Complex<T> z) {
  return negative(z);
}

}  // namespace nd
