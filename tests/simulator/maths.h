// CUDA's maths library, for g++. The functions are in libm, or are written over its long doubles.

#define SIM_MATH(name)  \
  float name##f(float); \
  double name(double);
#define SIM_MATH_BINARY(name)  \
  float name##f(float, float); \
  double name(double, double);

#pragma GCC visibility push(default)
extern "C" {
float fmaf(float, float, float), ldexpf(float, int), frexpf(float, int*), modff(float, float*);
double fma(double, double, double), ldexp(double, int), frexp(double, int*), modf(double, double*);
long double cbrtl(long double), cosl(long double), erfl(long double), erfcl(long double);
long double expl(long double), logl(long double), sinl(long double), sqrtl(long double);
long double remainderl(long double, long double);
// clang-format off
SIM_MATH(acos) SIM_MATH(acosh) SIM_MATH(asin) SIM_MATH(asinh) SIM_MATH(atan) SIM_MATH(atanh)
SIM_MATH(ceil) SIM_MATH(cos) SIM_MATH(cosh) SIM_MATH(exp) SIM_MATH(exp2)
SIM_MATH(expm1) SIM_MATH(fabs) SIM_MATH(floor) SIM_MATH(log) SIM_MATH(log10) SIM_MATH(log1p)
SIM_MATH(log2) SIM_MATH(rint) SIM_MATH(sin) SIM_MATH(sinh) SIM_MATH(sqrt) SIM_MATH(tan)
SIM_MATH(tanh) SIM_MATH(trunc) SIM_MATH(erf) SIM_MATH(erfc) SIM_MATH(lgamma) SIM_MATH(tgamma)
SIM_MATH(j0) SIM_MATH(j1) SIM_MATH(y0) SIM_MATH(y1)
SIM_MATH_BINARY(atan2) SIM_MATH_BINARY(copysign) SIM_MATH_BINARY(fmod) SIM_MATH_BINARY(hypot)
SIM_MATH_BINARY(nextafter) SIM_MATH_BINARY(pow)
// clang-format on
}
#pragma GCC visibility pop

// glibc's own cbrt is further off than CUDA's may be.
inline float cbrtf(float x) { return cbrtl(x); }
inline double cbrt(double x) { return cbrtl(x); }

inline float rsqrtf(float x) { return 1 / sqrtl(x); }
inline double rsqrt(double x) { return 1 / sqrtl(x); }

namespace simulated {

using Long = long double;
constexpr Long pi = 3.14159265358979323846264L, root_two = 1.41421356237309504880169L;
constexpr Long infinity = __builtin_infl(), nan = __builtin_nanl("");

inline Long sinpi(Long x) {
  x = remainderl(x, 2);
  return sinl(pi * (x > 0.5 ? 1 - x : x < -0.5 ? -1 - x : x));
}

inline Long erfcx(Long x) {
  if (!(x > 50)) return expl(x * x) * erfcl(x);
  Long sum = 1;
  for (int n = 10; n > 0; --n) sum = 1 - sum * (2 * n - 1) / (2 * x * x);
  return sum / (x * sqrtl(pi));
}

// The inverses use Newton's method: on erf near zero, and on the logarithm of erfc beyond.
inline Long erfinv(Long y, Long complement) {
  if (!(complement > 0)) return complement == 0 ? y * infinity : nan;
  const bool central = complement > 0.5;
  Long x = central ? y : sqrtl(-logl(complement));
  for (int n = 0; n < 8; ++n) {
    const Long step =
        central ? (y - erfl(x)) * expl(x * x) : logl(erfcl(x) / complement) * erfcx(x);
    x += step * sqrtl(pi) / 2;
  }
  return y == 0 ? y : y < 0 && !central ? -x : x;
}
inline Long erfcinv(Long y) { return erfinv(1 - y, y > 1 ? 2 - y : y); }

inline Long bessel_i(int order, Long x) {
  Long term = order ? x / 2 : 1, sum = term;
  if (x * x > 1e6) return term * infinity;
  for (int n = 1; term / sum > 1e-22; ++n) sum += term *= x * x / (4 * n * (n + order));
  return sum;
}

}  // namespace simulated

#define SIM_TWIN(name, value)                    \
  inline double name(double x) { return value; } \
  inline float name##f(float x) { return name(double(x)); }

SIM_TWIN(sinpi, simulated::sinpi(x))
SIM_TWIN(cospi, simulated::sinpi(0.5L - remainderl(x, 2)))
SIM_TWIN(erfcx, simulated::erfcx(x))
SIM_TWIN(erfinv, simulated::erfinv(x, 1.0L - fabs(x)))
SIM_TWIN(erfcinv, simulated::erfcinv(x))
SIM_TWIN(normcdf, erfcl(-x / simulated::root_two) / 2)
SIM_TWIN(normcdfinv, 0 - simulated::root_two * simulated::erfcinv(2.0L * x))
SIM_TWIN(cyl_bessel_i0, simulated::bessel_i(0, x))
SIM_TWIN(cyl_bessel_i1, simulated::bessel_i(1, x))

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
