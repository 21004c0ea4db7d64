// Adds rows of values to the slices that their keys name, in the order of the sorted keys.
#pragma once

#include "fusion/walk.cuh"

namespace nd {

// A thread takes one pack of columns, down a piece of the sorted list. In the first launch it adds
// each run of equal keys that lies within its piece, and leaves the sums of the two that may cross
// its ends in `edges`: (pieces, 2, packs). In the second, a run's first piece gathers the rest.
// A key is its slice's number plus one, and zero for an index out of range.
template <class T, class Value, class Wide, class Key, int WIDTH, int PIECE, bool FINISHES>
struct AddRuns {
  using Sums = Pack<Wide, WIDTH>;
  using Values = Pack<Value, WIDTH>;
  const Key* keys;
  const int64* order;
  const Raw<Values>* values;
  Sums* edges;
  T* target;
  int64 count, packs, unit;

  ND_INLINE void add_to(Key key, int64 pack, const Sums& sums) const {
    if (key == 0) return;
    auto* own = reinterpret_cast<Pack<T, WIDTH>*>(target + (key - 1) * unit) + pack;
    Pack<T, WIDTH> total = *own;
    ND_UNROLL (v, WIDTH)
      total.elements[v] = cast<T>(cast<Wide>(total.elements[v]) + sums.elements[v]);
    *own = total;
  }

  ND_INLINE bool continues(int64 at) const {
    return at > 0 && at < count && keys[at] == keys[at - 1];
  }

  ND_INLINE void run() const {
    constexpr int batch = 4;
    const int64 thread = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    const int64 piece = thread / packs, pack = thread % packs;
    const int64 first = piece * PIECE, end = minimum(first + PIECE, count);
    if (first >= count) return;
    const auto edge = [&](int64 of, int side) -> Sums& {
      return edges[(2 * of + side) * packs + pack];
    };
    if constexpr (FINISHES) {
      const Key key = keys[end - 1];
      if (!continues(end) || (keys[first] == key && continues(first))) return;
      Sums sums = edge(piece, 1);
      for (int64 next = piece + 1; next * PIECE < count && keys[next * PIECE] == key; ++next) {
        const Sums more = edge(next, 0);
        ND_UNROLL (v, WIDTH) sums.elements[v] += more.elements[v];
      }
      add_to(key, pack, sums);
    } else {
      Sums sums;
      bool began_before = continues(first), is_new = true;
      for (int64 start = first; start < end; start += batch) {
        Raw<Values> loaded[batch];
        ND_UNROLL (i, batch)
          if (start + i < end) loaded[i] = values[order[start + i] * packs + pack];
        ND_UNROLL (i, batch) {
          const int64 at = start + i;
          if (at >= end) break;
          ND_UNROLL (v, WIDTH) {
            const Wide value = cast<Wide>(bit_cast<Values>(loaded[i]).elements[v]);
            sums.elements[v] = is_new ? value : sums.elements[v] + value;
          }
          is_new = !continues(at + 1);
          if (!is_new && at + 1 < end) continue;
          if (began_before || !is_new) {
            edge(piece, !began_before) = sums;
          } else {
            add_to(keys[at], pack, sums);
          }
          began_before = false;
        }
      }
    }
  }
};

}  // namespace nd
