// What NVRTC provides without a header, for g++. The functions are in threads.cpp.
#pragma once

#define __device__
#define __global__ __attribute__((visibility("default")))
#define __forceinline__ inline
#define __noinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __host__
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static  // lands in .bss, which is poisoned before every block
#define memcpy __builtin_memcpy

struct Dim3 {
  unsigned x, y, z;
};

#pragma GCC visibility push(default)
extern "C" {
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
extern unsigned simulated_thread;  // its number in the block
extern void* simulated_dynamic;    // what `extern __shared__` arrays are made to point to
void __syncthreads();
void wait_for_change(const unsigned* word);  // lets the block's other threads run until then
// Waits for the warp, and returns the value that each of its lanes gave.
const unsigned* exchange_in_warp(unsigned value);
unsigned __ballot_sync(unsigned mask, bool vote);
}
#pragma GCC visibility pop

inline unsigned __shfl_xor_sync(unsigned, unsigned value, int distance) {
  return exchange_in_warp(value)[simulated_thread % 32 ^ distance];
}

inline unsigned __shfl_sync(unsigned, unsigned value, int lane, int width = 32) {
  return exchange_in_warp(value)[simulated_thread % 32 / width * width + lane % width];
}

inline unsigned __shfl_up_sync(unsigned, unsigned value, unsigned distance) {
  const unsigned* values = exchange_in_warp(value);
  return simulated_thread % 32 < distance ? value : values[simulated_thread % 32 - distance];
}

inline void __syncwarp() { exchange_in_warp(0); }
inline void __threadfence() {}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (choices >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

inline unsigned atomicInc(unsigned* address, unsigned limit) {
  const unsigned old = *address;
  *address = old >= limit ? 0 : old + 1;
  return old;
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

#define SIM_ATOMIC(name, update) \
  template <class T>             \
  T name(T* address, T value) {  \
    const T old = *address;      \
    *address = update;           \
    return old;                  \
  }
SIM_ATOMIC(atomicAdd, old + value)
SIM_ATOMIC(atomicMax, old > value ? old : value)
SIM_ATOMIC(atomicMin, old < value ? old : value)
