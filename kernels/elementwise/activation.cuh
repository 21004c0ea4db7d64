// Activations and their backward passes. ndarray/_ir/activations.py has the same in NumPy.
#pragma once

#include "elementwise/real.cuh"

#define ND_WITH_PARAMETER(name, ...) \
  template <class T>                 \
  ND_INLINE T name(T x, __VA_ARGS__)

namespace nd {

ND_INLINE float quick_exp(float x) { return ptx::quick_exp2(x * 1.442695041f); }
ND_INLINE double quick_exp(double x) { return exp(x); }

ND_UNARY(T, relu) { return maximum(x, T(0)); }
ND_BINARY(T, relu_backward) { return x <= 0 ? T(0) : y; }

ND_WITH_PARAMETER(leaky_relu, T slope) { return x > 0 ? x : slope * x; }
ND_WITH_PARAMETER(leaky_relu_backward, T g, T slope) { return x > 0 ? g : slope * g; }

ND_WITH_PARAMETER(elu, T alpha) { return x > 0 ? x : alpha * expm1(x); }
ND_WITH_PARAMETER(elu_backward, T g, T alpha) { return x > 0 ? g : g * alpha * exp(x); }

// The sigmoid of x, and its derivative. Neither overflows, nor loses digits in a tail.
template <class T>
struct Logistic {
  T value, density;

  ND_INLINE explicit Logistic(T x) {
    const T small = exp(-fabs(x));
    T larger;
    if constexpr (is_same<T, float>) {
      larger = ptx::quick_reciprocal(1 + small);
    } else {
      larger = 1 / (1 + small);
    }
    value = x < 0 ? small * larger : larger;
    density = small * larger * larger;
  }

  // The derivative of x times the value, where `slope` is that of the sigmoid's argument.
  ND_INLINE T gated(T x, T slope) const {
    return density == 0 ? value : multiply_add(density * x, slope, value);
  }
};

ND_UNARY(T, sigmoid) { return Logistic<T>(x).value; }
ND_BINARY(T, sigmoid_backward) { return y * Logistic<T>(x).density; }

ND_UNARY(T, silu) { return x * sigmoid(x); }
ND_BINARY(T, silu_backward) { return y * Logistic<T>(x).gated(x, 1); }

ND_WITH_PARAMETER(softplus, T beta) {
  return (maximum(beta * x, T(0)) + log1p(exp(-fabs(beta * x)))) / beta;
}
ND_WITH_PARAMETER(softplus_backward, T g, T beta) { return g * sigmoid(beta * x); }

ND_LIBRARY(normal_cdf, normcdf)
ND_UNARY(T, gelu) { return x * normal_cdf(x); }
ND_BINARY(T, gelu_backward) {
  return y * multiply_add(x * T(0.3989422804014327), exp(T(-0.5) * x * x), normal_cdf(x));
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
constexpr double kTwiceRoot = 1.5957691216057308, kCubic = kTwiceRoot * 0.044715;
ND_UNARY(T, gelu_inner) { return x * multiply_add(x * x, T(kCubic), T(kTwiceRoot)); }
ND_UNARY(T, gelu_tanh) { return x * sigmoid(gelu_inner(x)); }
ND_BINARY(T, gelu_tanh_backward) {
  return y * Logistic<T>(gelu_inner(x)).gated(x, multiply_add(x * x, T(3 * kCubic), T(kTwiceRoot)));
}

// A reduction's state: the sum of exp(x - peak), rescaled whenever the peak rises. The result
// leaves the peak out.
template <class T>
struct LogSumExp {
  static constexpr bool commutes = true;
  T peak = sizeof(T) == 4 ? T(-0x1.fffffep127) : T(-0x1.fffffffffffffp1023), sum = 0;

  ND_INLINE void take(T x, T weight = 1) {
    const T ratio = quick_exp(-fabs(x - peak));
    sum = x > peak ? multiply_add(sum, ratio, weight) : multiply_add(weight, ratio, sum);
    peak = maximum(peak, x);
  }
  ND_INLINE void merge(const LogSumExp& other) { take(other.peak, other.sum); }
  ND_INLINE T result() const { return log(sum); }
};

}  // namespace nd
