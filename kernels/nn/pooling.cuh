// The largest of each patch of an image (batch, height, width, channels), and its gradient.
// A thread has one pack of WIDTH channels. `winners` numbers the tap that gave each result.
#pragma once

#include "fusion/walk.cuh"

namespace nd {

// A kernel's shape along one axis.
template <int WIDTH, int STRIDE, int DILATION>
struct Taps {
  static constexpr int width = WIDTH, stride = STRIDE, dilation = DILATION;
  // Of those that cover one element, the most that there are, and the step from one to the next.
  static constexpr int step = DILATION == 1 ? STRIDE : 1, covering = (WIDTH + step - 1) / step;

  int64 size, before, places;

  // The index under a tap, or -1 in the padding.
  ND_INLINE int under(int place, int tap) const {
    const int index = place * stride + tap * dilation - int(before);
    return index >= 0 && index < int(size) ? index : -1;
  }

  ND_INLINE int tap_over(int index, int number) const {
    return uint32(index + before) % step + number * step;
  }

  // The place from which a tap covers an element, or -1 if there is none.
  ND_INLINE int place_over(int index, int tap) const {
    const uint32 start = index + int(before) - tap * dilation;
    const bool exists = tap < width && start % stride == 0 && start < uint32(places) * stride;
    return exists ? int(start / stride) : -1;
  }
};

template <class Whole>
ND_INLINE Raw<Whole> raw(const Whole* pack) {
  return *reinterpret_cast<const Raw<Whole>*>(pack);
}

// Where a thread is in an array of (batch, height, width, packs).
struct PixelPack {
  uint32 number, image, y, x, pack;

  ND_INLINE PixelPack(uint32 height, uint32 width, uint32 packs) {
    number = blockIdx.x * blockDim.x + threadIdx.x;
    const uint32 pixel = number / packs, line = pixel / width;
    image = line / height, y = line % height, x = pixel % width, pack = number % packs;
  }
};

// The first NaN wins, and otherwise the first of the largest. The padding counts as -inf.
template <class T, int WIDTH, class Down, class Across>
struct MaxPool {
  const Pack<T, WIDTH>* image;
  Pack<T, WIDTH>* result;
  Pack<uint8, WIDTH>* winners;
  int64 batch, packs;
  Down down;
  Across across;

  __device__ void run() const {
    using Wide = Choose<is_narrow<T>, float, T>;
    const PixelPack at(down.places, across.places, packs);
    if (at.image >= batch) return;
    Wide peaks[WIDTH];
    int taps[WIDTH] = {};
    Pack<T, WIDTH> padding;
    ND_UNROLL (e, WIDTH) peaks[e] = -infinity<Wide>(), padding.elements[e] = cast<T>(peaks[e]);
#pragma unroll 3
    for (int i = 0; i < Down::width; ++i) {
#pragma unroll 4
      for (int j = 0; j < Across::width; ++j) {
        const int y = down.under(at.y, i), x = across.under(at.x, j);
        const uint32 pixel = (at.image * uint32(down.size) + y) * uint32(across.size) + x;
        auto words = bit_cast<Raw<Pack<T, WIDTH>>>(padding);
        if ((y | x) >= 0) words = raw(image + (pixel * uint32(packs) + at.pack));
        const auto values = bit_cast<Pack<T, WIDTH>>(words);
        ND_UNROLL (e, WIDTH) {
          const Wide value = cast<Wide>(values.elements[e]);
          const bool wins = !(value <= peaks[e]) & (peaks[e] == peaks[e]);
          peaks[e] = wins ? value : peaks[e], taps[e] = wins ? i * Across::width + j : taps[e];
        }
      }
    }
    Pack<T, WIDTH> largest;
    Pack<uint8, WIDTH> chosen;
    ND_UNROLL (e, WIDTH) largest.elements[e] = cast<T>(peaks[e]), chosen.elements[e] = taps[e];
    result[at.number] = largest;
    if (winners) winners[at.number] = chosen;
  }
};

// Each element sums the gradients of the patches that it won.
template <class T, int WIDTH, class Down, class Across>
struct MaxPoolBackward {
  const Pack<T, WIDTH>* gradient;
  const Pack<uint8, WIDTH>* winners;
  Pack<T, WIDTH>* result;
  int64 batch, packs;
  Down down;
  Across across;

  __device__ void run() const {
    using Wide = Choose<is_narrow<T>, float, T>;
    const PixelPack at(down.size, across.size, packs);
    if (at.image >= batch) return;
    Wide sums[WIDTH] = {};
#pragma unroll 3
    for (int m = 0; m < Down::covering; ++m) {
#pragma unroll 4
      for (int n = 0; n < Across::covering; ++n) {
        const int i = down.tap_over(at.y, m), j = across.tap_over(at.x, n);
        const int y = down.place_over(at.y, i), x = across.place_over(at.x, j);
        const uint32 pixel = (at.image * uint32(down.places) + y) * uint32(across.places) + x;
        Raw<Pack<T, WIDTH>> words = {};
        Raw<Pack<uint8, WIDTH>> bytes = {};
        if ((y | x) >= 0) {
          words = raw(gradient + (pixel * uint32(packs) + at.pack));
          bytes = raw(winners + (pixel * uint32(packs) + at.pack));
        }
        const auto values = bit_cast<Pack<T, WIDTH>>(words);
        const auto taps = bit_cast<Pack<uint8, WIDTH>>(bytes);
        ND_UNROLL (e, WIDTH) {
          if (taps.elements[e] == i * Across::width + j) sums[e] += cast<Wide>(values.elements[e]);
        }
      }
    }
    Pack<T, WIDTH> total;
    ND_UNROLL (e, WIDTH) total.elements[e] = cast<T>(sums[e]);
    result[at.number] = total;
  }
};

}  // namespace nd
