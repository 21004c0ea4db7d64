// Powers over factorials, as in Poisson and binomial probabilities, without their cancellation.
#pragma once

#include "elementwise/real.cuh"

#define ND_CALLED static __device__ __noinline__

namespace nd {

constexpr double kPi = 3.141592653589793, kLogRootTwoPi = 0.9189385332046728;
constexpr double kStirlingLimit = 10;  // from here on, the series is right to the last place

// What Stirling's formula lacks of log(x!), for x >= kStirlingLimit.
ND_INLINE double stirling_series(double x) {
  const double r = 1 / x, s = r * r;
  const double tail = 1. / 1188 - s * (691. / 360360 - s * (1. / 156));
  return r * (1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s * tail))));
}

// k log(k / mean) - (k - mean). The caller knows `excess`, k - mean, better than rounding leaves
// it.
ND_CALLED double deviance(double k, double mean, double excess) {
  const double v = excess / (k + mean);
  if (!(fabs(v) < 0.2)) {
    const double ratio = k / mean;
    return k * (isinf(ratio) ? log(k) - log(mean) : log(ratio)) - excess;
  }
  double series = 0;
  ND_UNROLL (n, 11) series = (series + 1. / (23 - 2 * n)) * (v * v);
  return v * (excess + 2 * k * series);
}

// The logarithm of mean^k exp(-mean) / k!, for any real k >= 0.
ND_CALLED double log_poisson(double k, double mean, double excess) {
  if (k < kStirlingLimit) return k * log(mean) - mean - ::lgamma(k + 1);
  return -deviance(k, mean, excess) - stirling_series(k) - 0.5 * log(k) - kLogRootTwoPi;
}

}  // namespace nd
