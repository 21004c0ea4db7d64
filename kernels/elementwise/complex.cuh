// The elementwise operations on complex numbers, with the special values of C99's Annex G.
// The transcendental ones work in double precision and are called, not inlined: that keeps
// complex64 clear of overflow, and compilation short.
#pragma once

#include "elementwise/real.cuh"

#define ND_COMPLEX_UNARY(Result, name) \
  template <class T>                   \
  ND_INLINE Result name(Complex<T> z)
#define ND_COMPLEX_BINARY(Result, name) \
  template <class T>                    \
  ND_INLINE Result name(Complex<T> z, Complex<T> w)
#define ND_CALLED static __device__ __noinline__
#define ND_TRANSCENDENTAL(name)                                                                \
  ND_CALLED complex128 name(complex128 z);                                                     \
  ND_INLINE complex64 name(complex64 z) { return cast<complex64>(name(cast<complex128>(z))); } \
  ND_CALLED complex128 name(complex128 z)

namespace nd {

ND_COMPLEX_UNARY(bool, isnan) { return isnan(z.re) || isnan(z.im); }
ND_COMPLEX_UNARY(bool, isinf) { return isinf(z.re) || isinf(z.im); }
ND_COMPLEX_UNARY(bool, isfinite) { return isfinite(z.re) && isfinite(z.im); }

// NumPy orders complex numbers by their real parts, then by their imaginary parts.
ND_COMPLEX_BINARY(bool, equal) { return z.re == w.re && z.im == w.im; }
ND_COMPLEX_BINARY(bool, less) {
  return z.re == w.re ? z.im < w.im : z.re < w.re && !isnan(z.im) && !isnan(w.im);
}
ND_COMPLEX_BINARY(bool, less_equal) { return less(z, w) || equal(z, w); }

ND_COMPLEX_UNARY(T, real_part) { return z.re; }
ND_COMPLEX_UNARY(T, imaginary_part) { return z.im; }
ND_COMPLEX_UNARY(Complex<T>, negative) { return {negative(z.re), negative(z.im)}; }
ND_COMPLEX_UNARY(Complex<T>, conjugate) { return {z.re, negative(z.im)}; }
ND_COMPLEX_UNARY(Complex<T>, rint) { return {rint(z.re), rint(z.im)}; }
ND_COMPLEX_BINARY(Complex<T>, add) { return {z.re + w.re, z.im + w.im}; }
ND_COMPLEX_BINARY(Complex<T>, subtract) { return {z.re - w.re, z.im - w.im}; }

// These two round as NumPy's vector loops do, on every processor with FMA.
ND_COMPLEX_BINARY(Complex<T>, multiply) {
  return {multiply_add(z.re, w.re, -(z.im * w.im)), multiply_add(z.re, w.im, z.im * w.re)};
}
ND_COMPLEX_UNARY(T, absolute) {
  if (isinf(z)) return infinity<T>();
  const T larger = maximum(fabs(z.re), fabs(z.im)), smaller = minimum(fabs(z.re), fabs(z.im));
  const T ratio = larger == 0 ? 0 : smaller / larger;
  return sqrt(multiply_add(ratio, ratio, T(1))) * larger;
}

// NumPy's powers round each product.
ND_COMPLEX_BINARY(Complex<T>, rounded_product) {
  return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}

// Smith's method: dividing through by the larger part of w avoids overflow.
ND_COMPLEX_BINARY(Complex<T>, divide) {
  if (w.re == 0 && w.im == 0) return {z.re / T(0), z.im / T(0)};
  if (fabs(w.re) >= fabs(w.im)) {
    const T ratio = w.im / w.re, scale = 1 / (w.re + w.im * ratio);
    return {(z.re + z.im * ratio) * scale, (z.im - z.re * ratio) * scale};
  }
  const T ratio = w.re / w.im, scale = 1 / (w.im + w.re * ratio);
  return {(z.re * ratio + z.im) * scale, (z.im * ratio - z.re) * scale};
}

ND_COMPLEX_UNARY(Complex<T>, reciprocal) {
  if (z.re == 0 && z.im == 0) return {infinity<T>(), not_a_number<T>()};
  const bool wide = fabs(z.re) >= fabs(z.im);
  const T larger = wide ? z.re : z.im, smaller = wide ? z.im : z.re;
  const T ratio = smaller / larger, size = larger + smaller * ratio;
  return {(wide ? 1 : ratio) / size, -(wide ? ratio : 1) / size};
}

ND_COMPLEX_UNARY(Complex<T>, sign) {
  const T size = hypot(z.re, z.im), nan = not_a_number<T>();
  if (size == 0) return {0, 0};
  if (!isinf(size)) return {z.re / size, z.im / size};
  if (!isinf(z.re)) return {0, z.im > 0 ? T(1) : T(-1)};
  return isinf(z.im) ? Complex<T>{nan, nan} : Complex<T>{sign(z.re), 0};
}

constexpr double kLn2 = 0.6931471805599453, kHalfPi = 1.5707963267948966;
constexpr double kExpLimit = 709;  // exp overflows a little above this
constexpr double kHuge = 1e150;    // squares overflow a little above this

ND_INLINE complex128 times_i(complex128 z) { return {negative(z.im), z.re}; }
ND_INLINE complex128 over_i(complex128 z) { return {z.im, negative(z.re)}; }

// exp(x) * factor, finite whenever the product is.
ND_INLINE double scaled_exp(double x, double factor) {
  if (!(x > kExpLimit)) return exp(x) * factor;
  const double half = exp(x / 2);
  return half * factor * half;
}

ND_TRANSCENDENTAL(sqrt) {
  if (isinf(z.im)) return {infinity<double>(), z.im};
  if (z.re == 0 && z.im == 0) return {0, z.im};
  const double larger = fmax(fabs(z.re), fabs(z.im));
  const double scale = larger > kHuge ? 0.5 : larger < 1 / kHuge ? 0x1p54 : 1;
  const double x = fabs(z.re) * scale * scale, y = z.im * scale * scale;
  const double root = sqrt((x + hypot(x, y)) / 2) / scale, other = z.im / (2 * root);
  return z.re >= 0 ? complex128{root, other} : complex128{fabs(other), copysign(root, z.im)};
}

ND_TRANSCENDENTAL(exp) {
  if (z.im == 0) return {exp(z.re), z.im};
  if (isinf(z.re) && !isfinite(z.im)) {
    return z.re < 0 ? complex128{0, 0} : complex128{z.re, not_a_number<double>()};
  }
  return {scaled_exp(z.re, cos(z.im)), scaled_exp(z.re, sin(z.im))};
}

ND_TRANSCENDENTAL(exp2) { return exp(complex128{z.re * kLn2, z.im * kLn2}); }

ND_TRANSCENDENTAL(expm1) {
  const double half = sin(z.im / 2);
  return {expm1(z.re) * cos(z.im) - 2 * half * half, exp(z.re) * sin(z.im)};
}

ND_TRANSCENDENTAL(log) {
  const double angle = arctan2(z.im, z.re), size = hypot(z.re, z.im);
  if (size > 0.7 && size < 1.5) {
    // Near the unit circle the logarithm depends on digits that `size` has lost.
    const double x = fmax(fabs(z.re), fabs(z.im)), y = fmin(fabs(z.re), fabs(z.im));
    const double xx = x * x, yy = y * y, lost = ::fma(x, x, -xx) + ::fma(y, y, -yy);
    return {log1p(xx - 1 + yy + lost) / 2, angle};
  }
  if (size > kHuge) return {log(hypot(z.re / 2, z.im / 2)) + kLn2, angle};
  if (size < 1 / kHuge) return {log(hypot(z.re * 0x1p54, z.im * 0x1p54)) - 54 * kLn2, angle};
  return {log(size), angle};
}

ND_INLINE complex128 scaled(complex128 z, double factor) { return {z.re * factor, z.im * factor}; }

ND_TRANSCENDENTAL(log2) { return scaled(log(z), 1.4426950408889634); }
ND_TRANSCENDENTAL(log10) { return scaled(log(z), 0.4342944819032518); }
ND_TRANSCENDENTAL(log1p) { return log(complex128{z.re + 1, z.im}); }

ND_TRANSCENDENTAL(cosh) {
  if (z.im == 0) return {cosh(z.re), copysign(0.0, z.re) * z.im};
  if (!isfinite(z.im) && (z.re == 0 || isinf(z.re))) {
    const double nan = not_a_number<double>();
    return z.re == 0 ? complex128{nan, 0} : complex128{fabs(z.re), nan};
  }
  if (!(fabs(z.re) > kExpLimit)) return {cosh(z.re) * cos(z.im), sinh(z.re) * sin(z.im)};
  const double x = fabs(z.re);
  return {scaled_exp(x, cos(z.im) / 2), scaled_exp(x, sin(z.im) / 2) * sign(z.re)};
}

ND_TRANSCENDENTAL(sinh) {
  if (z.im == 0) return {sinh(z.re), z.im};
  if (!isfinite(z.im) && (z.re == 0 || isinf(z.re))) {
    return {z.re == 0 ? z.re : fabs(z.re), not_a_number<double>()};
  }
  if (!(fabs(z.re) > kExpLimit)) return {sinh(z.re) * cos(z.im), cosh(z.re) * sin(z.im)};
  const double x = fabs(z.re);
  return {scaled_exp(x, cos(z.im) / 2) * sign(z.re), scaled_exp(x, sin(z.im) / 2)};
}

// Kahan's form, from "Branch Cuts for Complex Elementary Functions", as are the inverses below.
ND_TRANSCENDENTAL(tanh) {
  if (z.im == 0) return {tanh(z.re), z.im};
  if (!isfinite(z.im) && isinf(z.re)) return {sign(z.re), copysign(0.0, z.im)};
  if (!isfinite(z.im)) return {z.re == 0 ? z.re : not_a_number<double>(), not_a_number<double>()};
  if (fabs(z.re) > 22) return {sign(z.re), 4 * sin(z.im) * cos(z.im) * exp(-2 * fabs(z.re))};
  const double t = tan(z.im), beta = 1 + t * t, s = sinh(z.re), below = 1 + beta * s * s;
  return {beta * sqrt(1 + s * s) * s / below, t / below};
}

ND_TRANSCENDENTAL(cos) { return cosh(times_i(z)); }
ND_TRANSCENDENTAL(sin) {
  if (!isfinite(z.re) && isinf(z.im)) return {not_a_number<double>(), infinity<double>()};
  return over_i(sinh(times_i(z)));
}
ND_TRANSCENDENTAL(tan) { return over_i(tanh(times_i(z))); }

ND_INLINE bool is_far(complex128 z) { return fabs(z.re) > kHuge || fabs(z.im) > kHuge; }

ND_TRANSCENDENTAL(arccos) {
  if (is_far(z)) {
    const complex128 w = log(z);
    return {fabs(w.im), copysign(w.re + kLn2, negative(z.im))};
  }
  if (z.re == 0 && isnan(z.im)) return {kHalfPi, z.im};
  const complex128 a = sqrt(complex128{1 - z.re, -z.im}), b = sqrt(complex128{1 + z.re, z.im});
  return {2 * arctan2(a.re, b.re), arcsinh(b.re * a.im - b.im * a.re)};
}

ND_TRANSCENDENTAL(arccosh) {
  const complex128 w = arccos(z);
  return {fabs(w.im), copysign(w.re, z.im)};
}

ND_TRANSCENDENTAL(arcsin) {
  if (is_far(z)) {
    const complex128 w = log(complex128{fabs(z.im), fabs(z.re)});
    return {copysign(w.im, z.re), copysign(w.re + kLn2, z.im)};
  }
  if (z.re == 0 && isnan(z.im)) return z;
  const complex128 a = sqrt(complex128{1 - z.re, -z.im}), b = sqrt(complex128{1 + z.re, z.im});
  return {arctan2(z.re, a.re * b.re - a.im * b.im), arcsinh(a.re * b.im - a.im * b.re)};
}

ND_TRANSCENDENTAL(arcsinh) { return over_i(arcsin(times_i(z))); }

ND_TRANSCENDENTAL(arctanh) {
  const double x = fabs(z.re), y = fabs(z.im);
  if (is_far(z)) {
    const double size = hypot(x / 2, y / 2), re = isinf(size) ? 0 : x / 4 / size / size;
    return {copysign(re, z.re), isnan(y) || isnan(size) ? x + y : copysign(kHalfPi, z.im)};
  }
  if (x == 0 && isnan(y)) return z;
  const double re = x == 1 && y < 1 / kHuge ? (kLn2 - log(y)) / 2
                                            : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  return {copysign(re, z.re), copysign(arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2, z.im)};
}

ND_TRANSCENDENTAL(arctan) { return over_i(arctanh(times_i(z))); }

template <class T>
ND_CALLED Complex<T> power(Complex<T> z, Complex<T> w) {
  if (w.re == 0 && w.im == 0) return {1, 0};
  if (z.re == 0 && z.im == 0) {
    const T part = w.re > 0 ? 0 : not_a_number<T>();
    return {part, part};
  }
  if (w.im != 0 || w.re != rint(w.re) || fabs(w.re) >= 100) {
    return cast<Complex<T>>(exp(multiply(cast<complex128>(w), log(cast<complex128>(z)))));
  }
  // Small whole exponents multiply, as in NumPy, so that whole results are exact.
  if (w.re == 1) return z;
  if (w.re == 2) return rounded_product(z, z);
  if (w.re == 3) return rounded_product(z, rounded_product(z, z));
  Complex<T> result = {1, 0};
  for (int bits = int(fabs(w.re)); bits; bits >>= 1, z = rounded_product(z, z)) {
    if (bits & 1) result = rounded_product(result, z);
  }
  return w.re < 0 ? divide(Complex<T>{1, 0}, result) : result;
}

}  // namespace nd
