// Work on a list of arrays in one launch: optimizers' steps, and the norm and scaling of gradients.
#pragma once

#include "fusion/reduce.cuh"

namespace nd {

constexpr int kListed = 128, kListThreads = 256, kListWidth = 4;

// One array of the list. `first_block` rises, and is beyond the grid in the entries left over.
struct Entry {
  int64 first_block, size, array, gradient, state, number;
};

// A block takes a stretch of one array, and a thread ITEMS packs of that.
template <int ITEMS>
struct Listed {
  Entry entries[kListed];

  ND_INLINE const Entry& own() const {
    int found = 0;
    for (int step = kListed / 2; step; step /= 2) {
      if (entries[found + step].first_block <= blockIdx.x) found += step;
    }
    return entries[found];
  }

  ND_INLINE static int64 start(const Entry& entry, int item) {
    const int64 pack = ((blockIdx.x - entry.first_block) * ITEMS + item) * kListThreads;
    return (pack + threadIdx.x) * kListWidth;
  }
};

// A pack of an array that need not be aligned, and may end within it. The rest reads as zero.
template <class T, class Wide>
struct Stretch {
  using Whole = Pack<T, kListWidth>;
  Raw<Whole> raw;

  ND_INLINE static bool is_whole(const T* address, int64 left) {
    return left >= kListWidth && reinterpret_cast<uint64>(address) % alignof(Whole) == 0;
  }

  ND_INLINE void load(const T* address, int64 left) {
    if (is_whole(address, left)) {
      raw = *reinterpret_cast<const Raw<Whole>*>(address);
    } else {
      Whole part;
      ND_UNROLL (v, kListWidth) part.elements[v] = v < left ? address[v] : T{};
      raw = bit_cast<Raw<Whole>>(part);
    }
  }

  ND_INLINE void store(T* address, int64 left) const {
    if (is_whole(address, left)) {
      *reinterpret_cast<Raw<Whole>*>(address) = raw;
    } else {
      ND_UNROLL (v, kListWidth)
        if (v < left) address[v] = bit_cast<Whole>(raw).elements[v];
    }
  }

  ND_INLINE Wide get(int v) const { return cast<Wide>(bit_cast<Whole>(raw).elements[v]); }
  ND_INLINE void set(int v, Wide value) {
    Whole whole = bit_cast<Whole>(raw);
    whole.elements[v] = cast<T>(value);
    raw = bit_cast<Raw<Whole>>(whole);
  }
};

// A rule gives the new value of an element, from its gradient and its state.
// ndarray/_backends/cpu/ops/optimizers.py has the same in NumPy, and names each rule's `settings`.

template <class T>
struct Descent {
  static constexpr int slots = 0;
  T rate, decay;

  ND_INLINE Descent(T rate, T decay, int64, const double*) : rate(rate), decay(decay) {}
  ND_INLINE T update(T x, T gradient, T*) const {
    return x - rate * (decay ? gradient + decay * x : gradient);
  }
};

template <class T>
struct Momentum {
  static constexpr int slots = 1;
  T rate, decay, momentum, share;
  bool looks_ahead;

  ND_INLINE Momentum(T rate, T decay, int64 step, const double* settings)
      : rate(rate), decay(decay), momentum(settings[0]), looks_ahead(settings[2]) {
    share = step > 1 ? T(1 - settings[1]) : T(1);
  }
  ND_INLINE T update(T x, T gradient, T* state) const {
    if (decay) gradient += decay * x;
    state[0] = momentum * state[0] + share * gradient;
    return x - rate * (looks_ahead ? gradient + momentum * state[0] : state[0]);
  }
};

template <class T>
struct Adam {
  static constexpr int slots = 2;
  T stride, pull, shrink, first_share, second_share, unbias, eps;

  ND_INLINE Adam(T rate, T decay, int64 step, const double* settings)
      : first_share(1 - settings[0]), second_share(1 - settings[1]), eps(settings[2]) {
    pull = settings[3] ? T(0) : decay, shrink = settings[3] ? 1 - rate * decay : T(1);
    stride = rate / -expm1(T(step) * log1p(-first_share));
    unbias = 1 / sqrt(-expm1(T(step) * log1p(-second_share)));
  }
  ND_INLINE T update(T x, T gradient, T* state) const {
    if (pull) gradient += pull * x;
    state[0] += first_share * (gradient - state[0]);
    state[1] += second_share * (gradient * gradient - state[1]);
    return shrink * x - stride * (state[0] / (sqrt(state[1]) * unbias + eps));
  }
};

// `states` has a row of `span` for each slot, and then one for the master copies of narrow floats.
// `settings` has four for the rule, and then each parameter's decay. `steps` has each one's steps
// so far. With `rereads`, an element that no longer agrees with its master copy replaces it.
template <template <class> class RuleFor, class T, class Gradient, class Wide>
struct Update {
  using Rule = RuleFor<Wide>;
  const double *rate, *settings;
  const int64* steps;
  Wide* states;
  int64 span, rereads;
  Listed<1> list;

  ND_INLINE void run() const {
    constexpr int rows = Rule::slots + is_narrow<T>;
    const Entry& entry = list.own();
    const int64 start = list.start(entry, 0), left = entry.size - start;
    if (left <= 0) return;
    T* const address = reinterpret_cast<T*>(entry.array) + start;
    Wide* const state = states + entry.state + start;
    Stretch<T, Wide> values;
    Stretch<Gradient, Wide> gradients;
    Stretch<Wide, Wide> held[rows + 1];
    gradients.load(reinterpret_cast<const Gradient*>(entry.gradient) + start, left);
    if (!is_narrow<T> || rereads) values.load(address, left);
    ND_UNROLL (row, rows) held[row].load(state + row * span, left);
    const int64 number = entry.number;
    const Rule rule(rate[number], settings[4 + number], steps[number] + 1, settings);
    ND_UNROLL (v, kListWidth) {
      Wide own[Rule::slots + 1];
      ND_UNROLL (row, rows) own[row] = held[row].get(v);
      const bool has_master =
          is_narrow<T> && (!rereads || cast<Wide>(cast<T>(own[Rule::slots])) == values.get(v));
      const Wide old = has_master ? own[Rule::slots] : values.get(v);
      values.set(v, own[Rule::slots] = rule.update(old, gradients.get(v), own));
      ND_UNROLL (row, rows) held[row].set(v, own[row]);
    }
    values.store(address, left);
    ND_UNROLL (row, rows) held[row].store(state + row * span, left);
  }
};

// Each block leaves the sum of its squares in `partials`, in double so that none overflows.
template <class T, class Wide, int ITEMS>
struct SumSquares {
  double* partials;
  Listed<ITEMS> list;

  ND_INLINE void run() const {
    __shared__ double by_warp[kListThreads / 32];
    const Entry& entry = list.own();
    Stretch<T, Wide> held[ITEMS];
    ND_UNROLL (item, ITEMS) {
      const int64 start = list.start(entry, item);
      held[item].load(reinterpret_cast<const T*>(entry.array) + start, entry.size - start);
    }
    Wide quick = 0;
    ND_UNROLL (item, ITEMS)
      ND_UNROLL (v, kListWidth) quick += square(held[item].get(v));
    Sum<double> total = {quick};
    if (isinf(quick)) {
      total = {};
      ND_UNROLL (item, ITEMS)
        ND_UNROLL (v, kListWidth) total.take(square<double>(held[item].get(v)));
    }
    combine_in_warp<1, 32>(total);
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = total.result();
    __syncthreads();
    if (threadIdx.x) return;
    ND_UNROLL (warp, kListThreads / 32 - 1) total.take(by_warp[warp + 1]);
    partials[blockIdx.x] = total.result();
  }
};

template <class T, class Wide, int ITEMS>
struct ScaleAll {
  const double* factor;
  Listed<ITEMS> list;

  ND_INLINE void run() const {
    const Wide scale = *factor;
    if (scale == 1) return;
    const Entry& entry = list.own();
    T* const array = reinterpret_cast<T*>(entry.array);
    Stretch<T, Wide> held[ITEMS];
    ND_UNROLL (item, ITEMS) {
      held[item].load(array + list.start(entry, item), entry.size - list.start(entry, item));
    }
    ND_UNROLL (item, ITEMS) {
      ND_UNROLL (v, kListWidth) held[item].set(v, held[item].get(v) * scale);
      held[item].store(array + list.start(entry, item), entry.size - list.start(entry, item));
    }
  }
};

}  // namespace nd
