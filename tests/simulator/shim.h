// What NVRTC provides without a header, for g++. The functions are in threads.cpp and libm.
#pragma once

#define __device__
#define __global__ __attribute__((visibility("default")))
#define __forceinline__ inline
#define __noinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static  // lands in .bss, which is poisoned before every block
#define memcpy __builtin_memcpy

struct Dim3 {
  unsigned x, y, z;
};

#define SIM_MATH(name)  \
  float name##f(float); \
  double name(double);
#define SIM_MATH_BINARY(name)  \
  float name##f(float, float); \
  double name(double, double);

#pragma GCC visibility push(default)
extern "C" {
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance);
double fma(double, double, double);
long double cbrtl(long double);
// clang-format off
SIM_MATH(acos) SIM_MATH(acosh) SIM_MATH(asin) SIM_MATH(asinh) SIM_MATH(atan) SIM_MATH(atanh)
SIM_MATH(ceil) SIM_MATH(cos) SIM_MATH(cosh) SIM_MATH(exp) SIM_MATH(exp2)
SIM_MATH(expm1) SIM_MATH(fabs) SIM_MATH(floor) SIM_MATH(log) SIM_MATH(log10) SIM_MATH(log1p)
SIM_MATH(log2) SIM_MATH(rint) SIM_MATH(sin) SIM_MATH(sinh) SIM_MATH(sqrt) SIM_MATH(tan)
SIM_MATH(tanh) SIM_MATH(trunc)
SIM_MATH_BINARY(atan2) SIM_MATH_BINARY(copysign) SIM_MATH_BINARY(fmod) SIM_MATH_BINARY(hypot)
SIM_MATH_BINARY(nextafter) SIM_MATH_BINARY(pow)
// clang-format on
}
#pragma GCC visibility pop

// glibc's own cbrt is further off than CUDA's may be.
inline float cbrtf(float x) { return cbrtl(x); }
inline double cbrt(double x) { return cbrtl(x); }

inline void __threadfence() {}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

inline unsigned atomicInc(unsigned* address, unsigned limit) {
  const unsigned old = *address;
  *address = old >= limit ? 0 : old + 1;
  return old;
}
