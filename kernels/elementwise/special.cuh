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
