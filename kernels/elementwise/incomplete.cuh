// The regularised incomplete beta function, and the gamma function's as a limit of it.
#pragma once

#include "elementwise/stirling.cuh"

namespace nd {

// A distribution function and its complement, each with a small relative error.
struct Tails {
  double lower, upper;
};

// log(gamma(x + step) / gamma(x)), which stays accurate as the step shrinks.
ND_CALLED double log_rising(double x, double step) {
  double sum = 0;
  for (; x < kStirlingLimit; ++x) sum -= step < x ? log1p(step / x) : log(x + step) - log(x);
  // The terms of Stirling's series change by the factors `ratio` to an odd power, less one.
  const double ratio = x / (x + step), first = -step / (x + step), second = first * (1 + ratio);
  const double coefficients[] = {1. / 12,   -1. / 360,      1. / 1260, -1. / 1680,
                                 1. / 1188, -691. / 360360, 1. / 156};
  double change = first, power = 1 / x;
  ND_UNROLL (n, 7) {
    sum += coefficients[n] * power * change;
    change = change * ratio * ratio + second, power /= x * x;
  }
  return sum + (x - 0.5) * log1p(step / x) + step * (log(x + step) - 1);
}

// One side of the problem: a parameter, its variable (x or 1 - x), and that times a + b.
struct BetaSide {
  double shape, x, mean;
};

// The saddle-point form of Lugannani and Rice, whose error falls as the power -3/2 of a and b.
// `excess` is a - (a + b) x, here and below.
ND_INLINE Tails beta_saddle(double a, double b, double excess) {
  const double precision = 1 / a + 1 / b, linear = -excess * sqrt(precision);
  if (fabs(linear) > 45) return {double(excess < 0), double(excess > 0)};
  double skew = 0, of_a = 1 / (a * precision) / a, of_b = 1 / (b * precision) / b;
  ND_UNROLL (n, 9) {
    skew += 2 * (of_a - of_b) / (n + 3);
    of_a *= excess / a, of_b *= -excess / b;
  }
  skew /= sqrt(precision);
  const double ratio = sqrt(1 - skew * linear), root = ratio * linear;
  const double shift = exp(-0.5 * root * root - kLogRootTwoPi) * skew / (ratio * (1 + ratio));
  return {fmax(::normcdf(root) + shift, 0.), fmax(::normcdf(-root) - shift, 0.)};
}

// For a < 1 the lower tail may be close to 1, so its logarithm is found, by a power series.
ND_INLINE Tails beta_series(BetaSide own, double b) {
  const double a = own.shape, log_x = a + b > 4 ? log(own.mean) - log(a + b) : log(own.x);
  double sum = 0, term = 1;
  for (int n = 1; n < 200 && fabs(term) > 0x1p-56 * fabs(sum); ++n) {
    term *= (n - b) * own.x / n;
    sum += term / (a + n);
  }
  const double logarithm = a * log_x + log_rising(b, a) - log_rising(1, a) + log1p(a * sum);
  return {exp(logarithm), -expm1(logarithm)};
}

// The continued fraction of DiDonato and Morris, by Lentz's method. Its terms use `excess`, so they
// do not cancel when a is huge and x is near 1.
ND_INLINE Tails beta_fraction(BetaSide own, BetaSide other, double excess) {
  const double a = own.shape, b = other.shape, x = own.x, n = a + b;
  double value = fmax(a / (a + 1) * (excess + 1), 0x1p-500), c = value, d = 0;
  for (double m = 1, change = 0; m < 20000 && fabs(change - 1) > 0x1p-52; ++m) {
    const double inverse = 1 / (a + 2 * m - 1), part = (b - m) * x * inverse * m;
    const double above = (a + m - 1) * inverse * ((n + m - 1) * x) * part;
    const double below = m + part + (a + m) / (a + 2 * m + 1) * (excess + 1 + m * (2 - x));
    c = below + above / c, d = 1 / (below + above * d);
    value *= change = c * d;
  }
  const double weight = log_poisson(a, own.mean, excess) +
                        (log_poisson(b, other.mean, -excess) - log_poisson(n, n, 0));
  const double lower = exp(weight + log(fmin(a, b) * (fmax(a, b) / n) / value));
  return {lower, 1 - lower};
}

ND_CALLED Tails beta_tails(BetaSide first, BetaSide second, double excess) {
  if (fmin(first.shape, second.shape) > 1e7) return beta_saddle(first.shape, second.shape, excess);
  const bool swaps = excess < first.x - second.x;  // both expansions converge below the mean
  const BetaSide own = swaps ? second : first, other = swaps ? first : second;
  const Tails found = own.shape < 1 ? beta_series(own, other.shape)
                                    : beta_fraction(own, other, swaps ? -excess : excess);
  return swaps ? Tails{found.upper, found.lower} : found;
}

ND_INLINE Tails certainly(bool is_below) { return {double(is_below), double(!is_below)}; }
ND_INLINE Tails undefined_tails() { return {not_a_number<double>(), not_a_number<double>()}; }

// `y` is 1 - x, which the caller may know better than a subtraction would.
ND_CALLED Tails incomplete_beta(double a, double b, double x, double y) {
  if (!(a >= 0 && b >= 0 && x >= 0 && y >= 0) || (a == b && (a == 0 || isinf(a)))) {
    return undefined_tails();
  }
  if (a == 0 || isinf(b)) return certainly(x > 0);
  if (b == 0 || isinf(a) || x == 0 || y == 0) return certainly(y == 0);
  // The sum's own rounding error is put back, since the excess may be far smaller than the sum.
  const double n = a + b, lost = fmin(a, b) - (n - fmax(a, b));
  const double excess = x < y ? ::fma(-n, x, a) - lost * x : ::fma(n, y, -b) + lost * y;
  return beta_tails({a, x, n * x}, {b, y, n * y}, excess);
}

ND_CALLED Tails incomplete_gamma(double a, double x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return undefined_tails();
  const double largest = fmax(fmax(a, x), 1.), b = largest * 0x1p70;  // as good as infinite
  if (a == 0 || x == 0 || largest > 0x1p900) return a == x ? Tails{0.5, 0.5} : certainly(x > a);
  return beta_tails({a, x / b, x}, {b, 1, b}, a - x);
}

}  // namespace nd
