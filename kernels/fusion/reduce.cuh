// Reductions: the running states, and how threads and blocks combine them.
// The order of combining is fixed by the launch alone, so results repeat bit for bit.
#pragma once

#include "fusion/walk.cuh"

namespace nd {

template <class T, bool HIGHEST>
ND_INLINE T extreme() {
  if constexpr (is_complex<T>) {
    return {extreme<decltype(T::re), HIGHEST>(), extreme<decltype(T::re), HIGHEST>()};
  } else if constexpr (is_float<T>) {
    return HIGHEST ? infinity<T>() : -infinity<T>();
  } else {
    const uint64 lowest = is_signed<T> ? 1ull << (8 * sizeof(T) - 1) : 0;
    return T(HIGHEST ? ~lowest : lowest);
  }
}

// A state starts empty, and has `take` for an element, `merge` for another state, and `result`.
// `commutes` says that a.merge(b) and b.merge(a) agree.
#define ND_FOLD(Name, operation, identity)                            \
  template <class T>                                                  \
  struct Name {                                                       \
    static constexpr bool commutes = true;                            \
    Choose<(sizeof(T) < 4), int32, T> value = identity;               \
    ND_INLINE void take(T x) { value = operation(result(), x); }      \
    ND_INLINE void merge(const Name& other) { take(other.result()); } \
    ND_INLINE T result() const { return T(value); }                   \
  };

ND_FOLD(Sum, add, cast<T>(0))
ND_FOLD(Prod, multiply, cast<T>(1))
ND_FOLD(Max, maximum, (extreme<T, false>()))
ND_FOLD(Min, minimum, (extreme<T, true>()))

// The unit that converts a byte is slower than memory, so some go through a float's last bits.
ND_INLINE float widen_byte(int8 x, bool by_adding) {
  return by_adding ? bit_cast<float>(0x4b400000 + x) - 0x1.8p23f : float(x);
}

ND_INLINE void take_product(Sum<float>& sum, float x, float y) {
  sum.value = ::fmaf(x, y, sum.value);
}

// The first NaN wins, and otherwise the first of the extreme values.
template <class T, class Index, bool HIGHEST>
struct ArgExtreme {
  static constexpr bool commutes = true;
  T value = extreme<T, !HIGHEST>();
  Index position = extreme<Index, true>();

  // Written without short circuits, so that it compiles to predicates and not to branches.
  ND_INLINE void take(T x, Index at) {
    const bool is_nan = isnan(x), had_nan = isnan(value);
    const bool beats = (is_nan & !had_nan) | (HIGHEST ? less(value, x) : less(x, value));
    const bool wins = beats | ((is_nan | equal(x, value)) & (at < position));
    value = wins ? x : value;
    position = wins ? at : position;
  }
  ND_INLINE void merge(const ArgExtreme& other) { take(other.value, other.position); }
  ND_INLINE int64 result() const { return position; }
};
template <class T, class Index>
using ArgMax = ArgExtreme<T, Index, true>;
template <class T, class Index>
using ArgMin = ArgExtreme<T, Index, false>;

// The sum of squared deviations from the mean, in one pass: Welford's update and Chan's merge.
// Values are measured from the first one seen, so a mean far above the spread costs no digits.
template <class T>
struct Deviation {
  static constexpr bool commutes = false;
  T count = 0, origin = 0, mean = 0, squares = 0;

  ND_INLINE void take(T x) {
    if (count == 0) origin = x;
    count += 1;
    const T shifted = x - origin, delta = shifted - mean;
    if constexpr (is_same<T, float>) {
      mean += delta * ptx::quick_reciprocal(count);
    } else {
      mean += delta / count;
    }
    squares += delta * (shifted - mean);
  }
  ND_INLINE void merge(const Deviation& other) {
    if (count == 0) {
      *this = other;
    } else if (other.count != 0) {
      const T delta = (other.origin - origin) + (other.mean - mean);
      const T share = other.count / (count + other.count);
      squares += other.squares + delta * delta * (count * share);
      mean += delta * share;
      count += other.count;
    }
  }
  ND_INLINE T result() const { return squares; }
};

constexpr int kStateBytes = 32;  // the largest state; the host sizes `partials` by it

template <class State>
struct Words {
  static constexpr int count = sizeof(State) / 4;
  uint32 words[count];
};

template <int SLOTS>
ND_INLINE void* shared_states() {
  __shared__ Pack<uint32, 4> memory[SLOTS * kStateBytes / 16];
  return memory;
}

// Merges the states of the threads `distance` apart in a warp, for each distance up to `limit`.
template <int FIRST, int LIMIT, class State>
ND_INLINE void combine_in_warp(State& state) {
#pragma unroll
  for (int distance = FIRST; distance < LIMIT; distance *= 2) {
    auto theirs = bit_cast<Words<State>>(state);
    ND_UNROLL (w, Words<State>::count) {
      theirs.words[w] = __shfl_xor_sync(0xffffffffu, theirs.words[w], distance);
    }
    State other = bit_cast<State>(theirs);
    if (!State::commutes && (threadIdx.x & distance)) {
      other.merge(state);
      state = other;
    } else {
      state.merge(other);
    }
  }
}

// Leaves every thread of a row with the state of all that this block holds of the row.
template <class Walker, class State, int ROWS>
ND_INLINE void combine(const Walker& at, State (&states)[ROWS]) {
  static_assert(sizeof(State) <= kStateBytes && sizeof(State) % 4 == 0);
  constexpr int stride = Walker::lane_stride, reach = stride * Walker::lanes;
  // A part is the threads of a row that share a warp.
  constexpr int part = stride >= 32 ? 1 : (reach < 32 ? reach : 32) / stride;
  constexpr int parts = Walker::lanes / part;
  ND_UNROLL (row, ROWS) {
    combine_in_warp<stride, stride * part>(states[row]);
    if constexpr (parts > 1) {
      constexpr int pitch = Walker::threads / Walker::lanes;
      State* slots = static_cast<State*>(shared_states<parts * pitch>()) + at.kept_lane;
      if (at.lane % part == 0) slots[at.lane / part * pitch] = states[row];
      __syncthreads();
      // Each part merges all the slots anew, its threads sharing the work.
      State total;
      ND_UNROLL (turn, (parts + part - 1) / part) {
        const int slot = turn * part + at.lane % (parts < part ? parts : part);
        total.merge(slots[slot * pitch]);
      }
      combine_in_warp<stride, stride*(parts < part ? parts : part)>(total);
      states[row] = total;
      __syncthreads();
    }
  }
}

// Where the blocks that share rows leave their states. Tickets are zero between kernels.
struct Partials {
  char* states;
  uint32* tickets;

  // One word of a state. Neighbouring threads' words adjoin, since one block reads them all.
  template <class State, class Walker>
  ND_INLINE uint32* word(const Walker& at, int reduction, int block, int row, int w) const {
    constexpr int pitch = Walker::threads / Walker::lanes, rows = Walker::rows * pitch;
    const uint64 region = uint64(reduction) * gridDim.x + blockIdx.x;
    uint32* first = reinterpret_cast<uint32*>(states + region * gridDim.y * rows * kStateBytes);
    return first + ((block * Walker::rows + row) * Words<State>::count + w) * pitch + at.kept_lane;
  }

  template <class Walker, class State, int ROWS>
  ND_INLINE void leave(const Walker& at, int reduction, State (&states)[ROWS]) const {
    if (at.lane != 0) return;
    ND_UNROLL (row, ROWS) {
      const auto own = bit_cast<Words<State>>(states[row]);
      ND_UNROLL (w, Words<State>::count)
        *word<State>(at, reduction, blockIdx.y, row, w) = own.words[w];
    }
  }

  template <class Walker, class State, int ROWS>
  ND_INLINE void collect(const Walker& at, int reduction, State (&states)[ROWS]) const {
    ND_UNROLL (row, ROWS) states[row] = State();
#pragma unroll 4
    for (int block = at.lane; block < gridDim.y; block += Walker::lanes) {
      Words<State> left[ROWS];  // all are loaded first, since a merge may branch
      ND_UNROLL (row, ROWS) {
        ND_UNROLL (w, Words<State>::count) {
          left[row].words[w] = ptx::load_coherent(word<State>(at, reduction, block, row, w));
        }
      }
      ND_UNROLL (row, ROWS) states[row].merge(bit_cast<State>(left[row]));
    }
    combine(at, states);
  }

  ND_INLINE bool arrived_last() const {
    __shared__ bool last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) last = atomicInc(tickets + blockIdx.x, gridDim.y - 1) == gridDim.y - 1;
    __syncthreads();
    __threadfence();
    return last;
  }
};

// Completes reductions whose rows may be split over the grid's second axis. It returns true in
// the last block to arrive, which merges the others' states in their order in the grid.
template <class Walker, class... States>
ND_INLINE bool finish(const Walker& at, const Partials& partials, States&... states) {
  (combine(at, states), ...);
  if (gridDim.y == 1) return true;
  int left = 0, collected = 0;
  (partials.leave(at, left++, states), ...);
  if (!partials.arrived_last()) return false;
  (partials.collect(at, collected++, states), ...);
  return true;
}

}  // namespace nd
