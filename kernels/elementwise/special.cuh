// The special functions, named as in scipy.special and with its values at the limits.
#pragma once

#include "elementwise/incomplete.cuh"

// The long ones work in double precision and are called, not inlined.
#define ND_IN_DOUBLE(name)                            \
  template <class... T>                               \
  ND_INLINE float name(float x, T... others) {        \
    return float(name(double(x), double(others)...)); \
  }

namespace nd {

ND_LIBRARY(erf, erf)
ND_LIBRARY(erfc, erfc)
ND_LIBRARY(erfcinv, erfcinv)
ND_LIBRARY(erfcx, erfcx)
ND_LIBRARY(erfinv, erfinv)
ND_LIBRARY(ndtr, normcdf)
ND_LIBRARY(ndtri, normcdfinv)
ND_LIBRARY(gamma, tgamma)
ND_LIBRARY(library_gammaln, lgamma)
ND_LIBRARY(library_i0, cyl_bessel_i0)
ND_LIBRARY(library_i1, cyl_bessel_i1)

ND_UNARY(T, gammaln) { return isinf(x) ? x : library_gammaln(x); }
ND_UNARY(T, i0) { return isinf(x) ? not_a_number<T>() : library_i0(x); }
ND_UNARY(T, i1) { return isinf(x) ? not_a_number<T>() : library_i1(x); }

ND_UNARY(T, log_ndtr) {
  if (x < -1) return log(erfcx(x * T(-0.7071067811865476)) / 2) - x * (x / 2);
  return log1p(-ndtr(-x));
}

ND_UNARY(T, expit) { return 1 / (1 + exp(-x)); }
ND_UNARY(T, log_expit) { return fmin(x, T(0)) - log1p(exp(-fabs(x))); }
ND_UNARY(T, logit) { return x < T(0.25) ? log(x / (1 - x)) : log1p((2 * x - 1) / (1 - x)); }

// These two take complex numbers as well.
ND_BINARY(T, xlogy) { return logical_not(x) && !isnan(y) ? T() : multiply(x, log(y)); }
ND_BINARY(T, xlog1py) { return logical_not(x) && !isnan(y) ? T() : multiply(x, log1p(y)); }

ND_UNARY(T, entr) { return x < 0 ? -infinity<T>() : x == 0 ? T(0) : -x * log(x); }

ND_BINARY(T, rel_entr) {
  if (isnan(x) || isnan(y)) return x + y;
  if (x <= 0 || y <= 0) return x == 0 && y >= 0 ? T(0) : infinity<T>();
  const T ratio = x / y;
  if (ratio > T(0.5) && ratio < 2) return x * log1p((x - y) / y);
  return x * (ratio > T(0x1p-120) && ratio < T(0x1p120) ? log(ratio) : log(x) - log(y));
}

ND_INLINE double kl_div(double x, double y) {
  if (x > 0 && y > 0) return x * log(x / y) - x + y;
  return isnan(x) || isnan(y) ? x + y : x == 0 && y >= 0 ? y : infinity<double>();
}
ND_IN_DOUBLE(kl_div)

ND_BINARY(T, huber) {
  return x < 0 ? infinity<T>() : fabs(y) <= x ? y * y / 2 : x * (fabs(y) - x / 2);
}

ND_UNARY(T, exprel) { return x == 0 ? T(1) : x == infinity<T>() ? x : expm1(x) / x; }

ND_INLINE double boxcox(double x, double power) {
  return fabs(power) < 1e-19 ? log(x) : expm1(power * log(x)) / power;
}
ND_INLINE double inv_boxcox(double y, double power) {
  return exp(power == 0 ? y : log1p(power * y) / power);
}
ND_IN_DOUBLE(boxcox)
ND_IN_DOUBLE(inv_boxcox)

ND_UNARY(bool, is_gamma_pole) { return x <= 0 && x == floor(x); }
ND_UNARY(T, gammasgn) {
  if (isnan(x) || (x < 0 && is_gamma_pole(x))) return not_a_number<T>();
  return x < 0 ? 1 + 2 * fmod(floor(x), T(2)) : copysign(T(1), x);
}
ND_UNARY(T, rgamma) { return x == 0 ? x : is_gamma_pole(x) ? T(0) : T(1 / gamma(double(x))); }

// exp(-x) times the Bessel function of order 0 or 1, by its asymptotic series once that suffices.
ND_CALLED double scaled_bessel(int order, double x) {
  if (!(x > 30)) return exp(-x) * (order ? library_i1(x) : library_i0(x));
  const double step = 0.125 / x;
  double sum = 1;
  for (int n = 18; n > 0; --n) sum = 1 + sum * step * ((2 * n - 1) * (2 * n - 1) - 4 * order) / n;
  return sum * 0.3989422804014327 / sqrt(x);
}

ND_UNARY(T, i0e) { return T(scaled_bessel(0, fabs(x))); }
ND_UNARY(T, i1e) { return copysign(T(scaled_bessel(1, fabs(x))), x); }

ND_CALLED double j0(double x) { return isinf(x) ? not_a_number<double>() : ::j0(x); }
ND_CALLED double j1(double x) { return isinf(x) ? not_a_number<double>() : ::j1(x); }
ND_CALLED double y0(double x) { return isinf(x) ? not_a_number<double>() : ::y0(x); }
ND_CALLED double y1(double x) { return isinf(x) ? not_a_number<double>() : ::y1(x); }
ND_IN_DOUBLE(j0)
ND_IN_DOUBLE(j1)
ND_IN_DOUBLE(y0)
ND_IN_DOUBLE(y1)

constexpr double kEuler = 0.5772156649015329;

// exp(x) times the Bessel function of the second kind, of order 0 or 1.
ND_CALLED double scaled_bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? infinity<double>() : not_a_number<double>();
  if (x <= 1) {  // the series in x^2 / 4, whose terms hold harmonic numbers
    const double logarithm = log(x) - 0.6931471805599453 + kEuler;
    double term = 1, harmonic = 0, sum = 0;
    for (int n = 1; n < 12; ++n) {
      sum += term * (logarithm - harmonic - 0.5 * order / n);
      harmonic += 1. / n, term *= x * x / (4 * n * (n + order));
    }
    return exp(x) * (order ? 1 / x + x / 2 * sum : -sum);
  }
  // The integral of exp(-s^2) (1 + s^2 / x)^order / sqrt(2 x + s^2) over the whole line, on which
  // the trapezoidal rule converges geometrically.
  double sum = 0;
  for (int n = 32; n >= 0; --n) {
    const double square = 0.04 * n * n;
    sum += (n ? 0.4 : 0.2) * exp(-square) * (1 + order * square / x) / sqrt(2 + square / x);
  }
  return sum / sqrt(x);
}

ND_UNARY(T, k0e) { return T(scaled_bessel_k(0, x)); }
ND_UNARY(T, k1e) { return T(scaled_bessel_k(1, x)); }
ND_UNARY(T, k0) { return T(scaled_bessel_k(0, x) * exp(-double(x))); }
ND_UNARY(T, k1) { return T(scaled_bessel_k(1, x) * exp(-double(x))); }

// By its series, or by its continued fraction from the far end.
ND_CALLED double exp1(double x) {
  double sum = 0;
  if (x > 1) {
    for (int n = 20 + int(80 / x); n > 0; --n) sum = n / (1 + n / (x + sum));
    return exp(-x) / (x + sum);
  }
  for (int n = 20; n > 0; --n) sum = (1. / n - sum) * x / n;
  return sum - kEuler - log(x);
}
ND_IN_DOUBLE(exp1)

// A complete elliptic integral, from the arithmetic-geometric mean of 1 and sqrt(1 - m).
ND_CALLED double elliptic(bool is_second_kind, double m) {
  if (m == 1) return is_second_kind ? 1 : infinity<double>();
  if (m == -infinity<double>()) return is_second_kind ? -m : 0;
  double a = 1, b = sqrt(1 - m), share = 1 - m / 2;
  for (double weight = 1; fabs(a - b) > 1e-9 * a; weight *= 2) {
    const double gap = (a - b) / 2, product = a * b;
    a = (a + b) / 2, b = sqrt(product), share -= weight * gap * gap;
  }
  return kPi / (a + b) * (is_second_kind ? share : 1);
}

ND_UNARY(T, ellipk) { return T(elliptic(false, x)); }
ND_UNARY(T, ellipe) { return T(elliptic(true, x)); }

// log(x) - 1 / (2 x) - psi(x), for x >= kStirlingLimit.
ND_INLINE double psi_series(double x) {
  const double s = 1 / (x * x), tail = 1. / 132 - s * (691. / 32760 - s * (1. / 12));
  return s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s * tail))));
}

ND_CALLED double psi(double x) {
  if (x == 0) return -1 / x;
  double reflection = 0;
  if (x < 0) {
    if (x == floor(x)) return not_a_number<double>();
    reflection = kPi * ::cospi(x) / ::sinpi(x), x = 1 - x;
  }
  if (!(x < kStirlingLimit)) return log(x) - 0.5 / x - psi_series(x) - reflection;
  // Taken as a difference from the value at the positive root, which keeps it accurate there.
  constexpr double root = 1.4616321449683622, far_root = root + kStirlingLimit;
  const double distance = x - root - 9.549995429965697e-17, far = x + kStirlingLimit;
  double sum = 0.5 / (far * far_root);
  ND_UNROLL (k, int(kStirlingLimit)) sum += 1 / ((x + k) * (root + k));
  return distance * sum + log1p(distance / far_root) + (psi_series(far_root) - psi_series(far)) -
         reflection;
}
ND_IN_DOUBLE(psi)

ND_CALLED double betaln(double a, double b) {
  double low = fmin(a, b), high = maximum(a, b);
  // A pole of gamma(low) may cancel one of gamma(low + high).
  if (isfinite(low) && low == floor(low) && high == floor(high) && high > 0 && low + high <= 0) {
    const double reflected = 1 - low - high;
    low = fmin(reflected, high), high = fmax(reflected, high);
  }
  if ((low <= 0 && low == floor(low)) || (high <= 0 && high == floor(high)))
    return infinity<double>();
  if (!isfinite(high)) return isinf(low) ? low - high : low > 0 ? -high : high;
  if (low > 0 || low + high > kStirlingLimit) return ::lgamma(low) - log_rising(high, low);
  return ::lgamma(low) + ::lgamma(high) - ::lgamma(low + high);
}
ND_IN_DOUBLE(betaln)

ND_CALLED double beta(double a, double b) {
  const double size = exp(betaln(a, b));
  if (is_gamma_pole(a) || is_gamma_pole(b)) {  // which one of gamma(a + b) may cancel
    return a + b <= 0 && fabs(fmod(is_gamma_pole(a) ? b : a, 2.)) == 1 && isfinite(a + b) ? -size
                                                                                          : size;
  }
  return is_gamma_pole(a + b) ? 0 : size * gammasgn(a) * gammasgn(b) * gammasgn(a + b);
}
ND_IN_DOUBLE(beta)

// Distribution functions, and their complements.

ND_INLINE double betainc(double a, double b, double x) {
  return incomplete_beta(a, b, x, 1 - x).lower;
}
ND_INLINE double betaincc(double a, double b, double x) {
  return incomplete_beta(a, b, x, 1 - x).upper;
}
ND_INLINE double gammainc(double a, double x) { return incomplete_gamma(a, x).lower; }
ND_INLINE double gammaincc(double a, double x) { return incomplete_gamma(a, x).upper; }
ND_INLINE double chdtr(double df, double x) { return gammainc(df / 2, x / 2); }
ND_INLINE double chdtrc(double df, double x) { return gammaincc(df / 2, x / 2); }

// At x = odds / (1 + odds).
ND_INLINE Tails beta_of_odds(double a, double b, double odds) {
  const double y = 1 / (1 + odds);
  return incomplete_beta(a, b, isinf(odds) ? 1 : odds * y, y);
}

ND_CALLED Tails fisher(double m, double n, double x) {
  if (!(m > 0 && n > 0 && x >= 0)) return undefined_tails();
  if (isinf(x)) return certainly(true);
  return isinf(m) || isinf(n) ? undefined_tails() : beta_of_odds(m / 2, n / 2, m / n * x);
}
ND_INLINE double fdtr(double m, double n, double x) { return fisher(m, n, x).lower; }
ND_INLINE double fdtrc(double m, double n, double x) { return fisher(m, n, x).upper; }

ND_CALLED double stdtr(double df, double t) {
  if (!(df > 0)) return not_a_number<double>();
  if (df > 0x1p80) return ndtr(t);
  const double tail = beta_of_odds(0.5, df / 2, t / df * t).upper / 2;
  return t < 0 ? tail : 1 - tail;
}

ND_IN_DOUBLE(betainc)
ND_IN_DOUBLE(betaincc)
ND_IN_DOUBLE(chdtr)
ND_IN_DOUBLE(chdtrc)
ND_IN_DOUBLE(fdtr)
ND_IN_DOUBLE(fdtrc)
ND_IN_DOUBLE(gammainc)
ND_IN_DOUBLE(gammaincc)
ND_IN_DOUBLE(stdtr)

}  // namespace nd
