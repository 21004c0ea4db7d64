// The backward pass of layer_norm and rms_norm, which sums along rows and down columns at once.
#pragma once

#include "fusion/reduce.cuh"

namespace nd {

// A block takes every so many rows, and a thread the same ITEMS packs of each. It keeps the sums of
// its columns in registers, and leaves them in `partials`: (blocks, 2, length).
template <class T, class Weight, class Wide, bool CENTRED, int WIDTH, int ITEMS, int THREADS>
struct NormBackward {
  using Elements = Pack<T, WIDTH>;
  const Raw<Elements>*inputs, *gradients;
  const Wide *means, *scales;
  const Weight* weights;
  Elements* results;
  Wide* partials;
  int64 rows, packs;

  struct Row {
    Raw<Elements> x[ITEMS], gradient[ITEMS];
    Wide mean, scale;
  };

  struct Sums {
    Wide plain, along;  // of the weighted gradient, and of that times the normalised input
    static constexpr bool commutes = true;
    ND_INLINE void merge(const Sums& other) {
      along += other.along;
      if constexpr (CENTRED) plain += other.plain;
    }
  };

  ND_INLINE static int column(int item) { return item * THREADS + threadIdx.x; }

  ND_INLINE static Wide element(const Raw<Elements>& pack, int v) {
    return cast<Wide>(bit_cast<Elements>(pack).elements[v]);
  }

  ND_INLINE Row load(int64 row) const {
    Row found;
    ND_UNROLL (item, ITEMS) {
      if (column(item) >= packs) continue;
      found.x[item] = inputs[row * packs + column(item)];
      found.gradient[item] = gradients[row * packs + column(item)];
    }
    found.mean = CENTRED ? means[row] : 0, found.scale = scales[row];
    return found;
  }

  // Rows use the two halves of the shared memory in turn, so one barrier for each is enough.
  ND_INLINE static Sums over_block(Sums own, int turn) {
    constexpr int warps = THREADS / 32, span = warps > 16 ? 32 : warps > 8 ? 16 : warps > 4 ? 8 : 4;
    __shared__ Sums by_warp[2][warps];
    combine_in_warp<1, 32>(own);
    if constexpr (warps > 1) {
      if (threadIdx.x % 32 == 0) by_warp[turn][threadIdx.x / 32] = own;
      __syncthreads();
      own = threadIdx.x % span < warps ? by_warp[turn][threadIdx.x % span] : Sums{};
      combine_in_warp<1, span>(own);
    }
    return own;
  }

  ND_INLINE void run() const {
    Wide weight[ITEMS][WIDTH], for_weight[ITEMS][WIDTH] = {}, for_bias[ITEMS][WIDTH] = {};
    ND_UNROLL (item, ITEMS)
      ND_UNROLL (v, WIDTH) {
        const bool is_given = weights && column(item) < packs;
        weight[item][v] = is_given ? cast<Wide>(weights[column(item) * WIDTH + v]) : 1;
      }
    const Wide share = Wide(1) / Wide(packs * WIDTH);
    Row next = load(blockIdx.x);
    int turn = 0;
    for (int64 row = blockIdx.x; row < rows; row += gridDim.x, turn ^= 1) {
      const Row now = next;
      if (row + gridDim.x < rows) next = load(row + gridDim.x);
      Wide y[ITEMS][WIDTH], weighted[ITEMS][WIDTH];
      Sums sums = {};
      ND_UNROLL (item, ITEMS)
        ND_UNROLL (v, WIDTH) {
          if (column(item) >= packs) continue;
          const Wide gradient = element(now.gradient[item], v);
          y[item][v] = (element(now.x[item], v) - now.mean) * now.scale;
          weighted[item][v] = gradient * weight[item][v];
          for_weight[item][v] = multiply_add(gradient, y[item][v], for_weight[item][v]);
          sums.along = multiply_add(weighted[item][v], y[item][v], sums.along);
          if constexpr (CENTRED) for_bias[item][v] += gradient, sums.plain += weighted[item][v];
        }
      sums = over_block(sums, turn);
      ND_UNROLL (item, ITEMS) {
        if (column(item) >= packs) continue;
        Elements result;
        ND_UNROLL (v, WIDTH) {
          const Wide taken = multiply_add(y[item][v], sums.along * share, sums.plain * share);
          result.elements[v] = cast<T>((weighted[item][v] - taken) * now.scale);
        }
        results[row * packs + column(item)] = result;
      }
    }
    ND_UNROLL (item, ITEMS) {
      if (column(item) >= packs) continue;
      using Sum = Pack<Wide, WIDTH>;
      Sum* own = reinterpret_cast<Sum*>(partials) + 2 * blockIdx.x * packs + column(item);
      own[0] = bit_cast<Sum>(for_weight[item]), own[packs] = bit_cast<Sum>(for_bias[item]);
    }
  }
};

}  // namespace nd
