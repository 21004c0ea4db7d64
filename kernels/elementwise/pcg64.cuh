// O'Neill's PCG64, which NumPy's `default_rng` uses: a congruential generator of 128 bits.
#pragma once

#include "base/prelude.cuh"

namespace nd {

struct Wide {
  uint64 high, low;
};

ND_INLINE Wide multiply_add(Wide a, Wide b, Wide c) {
  const uint64 low = a.low * b.low + c.low;
  const uint64 carried = __umul64hi(a.low, b.low) + (low < c.low);
  return {a.high * b.low + a.low * b.high + c.high + carried, low};
}

// One half of the state after some steps. Each turn of the loop doubles the stride.
ND_INLINE uint64 pcg_jump(int64 steps, uint64 high, uint64 low, uint64 increment_high,
                          uint64 increment_low, bool is_high) {
  Wide state = {high, low}, increment = {increment_high, increment_low};
  Wide multiplier = {0x2360ED051FC65DA4ull, 0x4385DF649FCCF645ull};
  for (; steps; steps >>= 1) {
    if (steps & 1) state = multiply_add(multiplier, state, increment);
    increment = multiply_add(multiplier, increment, increment);
    multiplier = multiply_add(multiplier, multiplier, {});
  }
  return is_high ? state.high : state.low;
}

// The output of the state a * s + c.
ND_INLINE uint64 pcg_output(uint64 a_high, uint64 a_low, uint64 s_high, uint64 s_low, uint64 c_high,
                            uint64 c_low) {
  const Wide state = multiply_add({a_high, a_low}, {s_high, s_low}, {c_high, c_low});
  const uint64 folded = state.high ^ state.low;
  const int turn = state.high >> 58;
  return folded >> turn | folded << (-turn & 63);
}

}  // namespace nd
