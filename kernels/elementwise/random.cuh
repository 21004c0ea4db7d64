// Random draws, each a pure function of an element's position, a key and the number of the call.
// ndarray/random/_samplers.py has the same functions in NumPy, and they must agree.
#pragma once

#include "elementwise/stirling.cuh"
#include "fusion/walk.cuh"

// The compiler shares work between the elements of a pack only if the later ones cannot run without
// the earlier. So a kernel that draws leaves a pack at its first missing element.
#undef ND_EACH
#define ND_EACH(i)                                                \
  ND_UNROLL (run, Walker::size / run_length<Walker>)              \
    ND_UNROLL (v, run_length<Walker>)                             \
      if (const int i = run * run_length<Walker> + v; !at.has(i)) \
        break;                                                    \
      else

namespace nd {

// How many consecutive elements of a thread are in one pack.
template <class Walker>
constexpr int run_length = 1;
template <class Kept, class Reduced, int CLASSES, bool ALONG_ROWS>
constexpr int run_length<Walk<Kept, Reduced, CLASSES, ALONG_ROWS>> =
    Kept::width * (Kept::size == 1 ? Reduced::width : 1);

struct PhiloxWords {
  uint32 x, y, z, w;
};

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw. Its counter is `block` and then `call`.
ND_INLINE PhiloxWords philox(uint64 block, uint64 key, uint64 call) {
  constexpr uint32 first = 0xD2511F53, second = 0xCD9E8D57;
  PhiloxWords now = {uint32(block), uint32(block >> 32), uint32(call), uint32(call >> 32)};
  ND_UNROLL (round, 10) {
    now = {__umulhi(now.z, second) ^ now.y ^ (uint32(key) + round * 0x9E3779B9u), now.z * second,
           __umulhi(now.x, first) ^ now.w ^ (uint32(key >> 32) + round * 0xBB67AE85u),
           now.x * first};
  }
  return now;
}

ND_INLINE uint64 joined(uint32 low, uint32 high) { return uint64(high) << 32 | low; }

// In (0, 1): the middle of one of 2^52 intervals.
ND_INLINE double open_unit(uint32 low, uint32 high) {
  return bit_cast<double>(joined(low, high) >> 12 | 0x3ffull << 52) - (1 - 0x1p-53);
}

// Neighbours take their bits from one block. The compiler finds what the elements of a pack have in
// common, which includes the radius and the angle of a pair of normal draws.

ND_INLINE uint64 random_bits(int64 position, uint64 key, uint64 call) {
  const PhiloxWords words = philox(uint64(position) >> 1, key, call);
  return position & 1 ? joined(words.z, words.w) : joined(words.x, words.y);
}

ND_INLINE float uniform32(int64 position, uint64 key, uint64 call) {
  const auto [x, y, z, w] = philox(uint64(position) >> 2, key, call);
  return float((position & 2 ? (position & 1 ? w : z) : (position & 1 ? y : x)) >> 8) * 0x1p-24f;
}

ND_INLINE double uniform64(int64 position, uint64 key, uint64 call) {
  return double(random_bits(position, key, call) >> 11) * 0x1p-53;
}

// The library's logarithm and sine spend half their time on arguments that cannot occur here.

// sqrt(-2 log(unit)), by the series of log(m) = 2 arctanh((m - 1) / (m + 1)) for m near 1.
template <class T>
ND_INLINE T normal_radius(T unit) {
  using Bits = Choose<sizeof(T) == 4, int32, int64>;
  constexpr int digits = sizeof(T) == 4 ? 23 : 52, terms = sizeof(T) == 4 ? 4 : 10;
  const Bits bits = bit_cast<Bits>(unit);
  const int exponent = (bits - bit_cast<Bits>(T(0.7071067811865476))) >> digits;
  const T m = bit_cast<T>(bits - exponent * (Bits(1) << digits));
  T inverse = multiply_add(m, T(-0.239), T(0.746));  // of m + 1, to be refined by Newton's method
  ND_UNROLL (n, int(sizeof(T)) / 2) {
    inverse = multiply_add(inverse, multiply_add(-inverse, m + 1, T(1)), inverse);
  }
  const T s = (m - 1) * inverse;
  T sum = T(-4. / (2 * terms - 1));
  ND_UNROLL (n, terms - 1) sum = multiply_add(sum, s * s, T(-4. / (2 * (terms - n) - 3)));
  return sqrt(multiply_add(T(exponent), T(-1.3862943611198906), s * sum));
}

// The terms of cos(x) from the power 0, or those of sin(x) / x from the power 1.
template <int POWER, class T>
ND_INLINE T taylor_terms(T square, double coefficient = 1) {
  if constexpr (POWER + 2 > (sizeof(T) == 4 ? 9 : 16)) {
    return T(coefficient);
  } else {
    const T rest = taylor_terms<POWER + 2>(square, -coefficient / ((POWER + 1) * (POWER + 2)));
    return multiply_add(rest, square, T(coefficient));
  }
}

// One of Box and Muller's pair. `angle` is within pi / 4, and the last two of `bits` reflect it.
template <class T>
ND_INLINE T box_muller(T unit, T angle, uint32 bits, bool is_second) {
  const T square = angle * angle, radius = normal_radius(unit);
  const T cosine = taylor_terms<0>(square), sine = angle * taylor_terms<1>(square);
  return (bits & 2 ? -radius : radius) * (bool(bits & 1) != is_second ? sine : cosine);
}

ND_INLINE float normal32(int64 position, uint64 key, uint64 call) {
  const auto [x, y, z, w] = philox(uint64(position) >> 2, key, call);
  const float unit = multiply_add(float(position & 2 ? z : x), 0x1p-32f, 0x1p-33f);
  const uint32 bits = position & 2 ? w : y;
  return box_muller(unit, float(int32(bits)) * float(kPi * 0x1p-33), bits, position & 1);
}

ND_INLINE double normal64(int64 position, uint64 key, uint64 call) {
  const auto [x, y, z, w] = philox(uint64(position) >> 1, key, call);
  return box_muller(open_unit(x, y), (open_unit(z, w) - 0.5) * (kPi / 2), z, position & 1);
}

// An element that needs more bits has blocks of its own, numbered in the counter above its
// position.
constexpr uint64 kNextBlock = 1ull << 48;

ND_CALLED uint64 further_bits(int64 position, uint64 key, uint64 call) {
  const PhiloxWords words = philox(position + kNextBlock, key, call);
  return joined(words.x, words.y);
}

// From `low` to `last`, both included, modulo 2^64. It is the whole part of the span times a
// fraction of 128 bits, so the bias is below 2^-64. The low half is drawn only if it could carry.
ND_INLINE uint64 bounded(int64 position, uint64 key, uint64 call, uint64 low, uint64 last) {
  const uint64 bits = random_bits(position, key, call), span = last - low + 1, rest = bits * span;
  uint64 offset = span ? __umul64hi(bits, span) : bits;
  if (rest + span < rest)
    offset += rest + __umul64hi(further_bits(position, key, call), span) < rest;
  return low + offset;
}

// The rejection samplers. Each must end whatever its parameters, since bad ones on the device are
// reported only later.

struct Attempts {
  uint64 block, key, call;
  double u, v;

  ND_INLINE void next() {
    const PhiloxWords words = philox(block += kNextBlock, key, call);
    u = open_unit(words.x, words.y), v = open_unit(words.z, words.w);
  }
};

#define ND_SAMPLER(Result, name, ...) \
  ND_CALLED Result name(int64 position, uint64 key, uint64 call, __VA_ARGS__)

// Marsaglia and Tsang's method. A shape below 1 is drawn as shape + 1, and scaled down.
ND_SAMPLER(double, draw_gamma, double shape) {
  if (!(shape > 0) || isinf(shape)) return shape;
  const double d = (shape < 1 ? shape + 1 : shape) - 1. / 3, c = 1 / sqrt(9 * d);
  for (Attempts at{uint64(position), key, call};;) {
    at.next();
    const double x = sqrt(-2 * log(at.u)) * ::cospi(2 * at.v), root = 1 + c * x;
    const double cube = root * root * root, square = x * x;
    at.next();
    if (root > 0 && (at.u < 1 - 0.0331 * square * square ||
                     log(at.u) < 0.5 * square + d * (1 - cube + log(cube)))) {
      return shape < 1 ? d * cube * exp(log(at.v) / shape) : d * cube;
    }
  }
}

constexpr double kSearchedMean = 10;  // below it, counts are found by adding up their probabilities

// Inverts a distribution in which each probability is the last times `rise / k - fall`.
ND_INLINE int64 searched(double u, double probability, double rise, double fall, double largest) {
  double k = 0;
  for (; u > probability && probability > 0x1p-64 && k < largest; probability *= rise / k - fall) {
    u -= probability, ++k;
  }
  return int64(k);
}

// This and the next use Hormann's transformed rejection, PTRS and BTRS.
ND_SAMPLER(int64, draw_poisson, double mean) {
  if (!(mean > 0 && mean < 0x1p63)) return 0;
  Attempts at{uint64(position), key, call};
  if (mean < kSearchedMean) return at.next(), searched(at.u, exp(-mean), mean, 0, 0x1p63);
  const double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
  const double squeeze = 0.9277 - 3.6224 / (b - 2), scale = 1.1239 + 1.1328 / (b - 3.4);
  while (true) {
    at.next();
    const double u = at.u - 0.5, edge = 0.5 - fabs(u);
    const double k = floor((2 * a / edge + b) * u + mean + 0.43);
    if (k < 0 || k >= 0x1p63) continue;
    if (edge >= 0.07 && at.v <= squeeze) return int64(k);
    if (log(at.v * scale / (a / (edge * edge) + b)) <= log_poisson(k, mean, k - mean))
      return int64(k);
  }
}

// The logarithm of a binomial probability, but for a term that does not depend on k.
ND_INLINE double binomial_weight(double k, double n, double mean) {
  return log_poisson(k, mean, k - mean) + log_poisson(n - k, n - mean, mean - k);
}

ND_INLINE int64 rarer_outcomes(Attempts at, double n, double p) {
  const double mean = n * p, odds = p / (1 - p), spread = sqrt(mean * (1 - p));
  if (mean < kSearchedMean) {
    return at.next(), searched(at.u, exp(n * log1p(-p)), (n + 1) * odds, odds, n);
  }
  const double b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double squeeze = 0.92 - 4.2 / b, scale = (2.83 + 5.1 / b) * spread;
  while (true) {
    at.next();
    const double u = at.u - 0.5, edge = 0.5 - fabs(u);
    const double k = floor((2 * a / edge + b) * u + mean + 0.5);
    if (k < 0 || k > n) continue;
    if (edge >= 0.07 && at.v <= squeeze) return int64(k);
    const double ratio = binomial_weight(k, n, mean) - binomial_weight(floor(mean + p), n, mean);
    if (log(at.v * scale / (a / (edge * edge) + b)) <= ratio) return int64(k);
  }
}

ND_SAMPLER(int64, draw_binomial, int64 n, double p) {
  if (!(n > 0 && p >= 0 && p <= 1)) return 0;
  const int64 count = rarer_outcomes({uint64(position), key, call}, double(n), fmin(p, 1 - p));
  return p > 0.5 ? n - count : count;
}

// Devroye's method, for values that an int64 holds.
ND_SAMPLER(int64, draw_zipf, double exponent) {
  if (!(exponent > 1 && exponent < 1025)) return exponent > 1;
  const double s = exponent - 1, reach = -expm1(-s * log(0x1p63)), first = -expm1(-s * log(2.));
  for (Attempts at{uint64(position), key, call};;) {
    at.next();
    const double k = floor(exp(-log1p(-at.u * reach) / s));
    if (k < 0x1p63 && at.v * k * -expm1(-s * log1p(1 / k)) <= first) return int64(k);
  }
}

// An angle about zero. As in Best and Fisher's method the envelope is a wrapped Cauchy
// distribution, here in terms of the tangent of half the angle, which loses nothing when kappa is
// large or small.
ND_SAMPLER(double, draw_vonmises, double kappa) {
  if (!(kappa >= 0) || isinf(kappa)) return 0 / kappa;
  const double root = hypot(0.5, kappa), least = 0.5 + 0.25 / (root + kappa);
  const double width = sqrt(least / (0.25 * least + 0.5 * kappa)) / 2;
  for (Attempts at{uint64(position), key, call};;) {
    at.next();
    const double t = width * tan(kPi * (at.u - 0.5));
    const double c = least + kappa * (2 * t * t / (1 + t * t));
    if (at.v <= c * exp(1 - c)) return 2 * arctan(t);
  }
}

}  // namespace nd
