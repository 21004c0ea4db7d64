// The largest of each patch of an image (batch, height, width, channels), and its gradient.
// A thread has one pack of WIDTH channels. `winners` numbers the tap that gave each result.
#pragma once

#include "fusion/walk.cuh"

namespace nd {

// A kernel's shape along one axis.
template <int WIDTH, int STRIDE, int DILATION>
struct Taps {
  static constexpr int width = WIDTH, stride = STRIDE, dilation = DILATION;

  int64 size, before, places;

  // The index under a tap, or -1 in the padding.
  ND_INLINE int under(int place, int tap) const {
    const int index = place * stride + tap * dilation - int(before);
    return index >= 0 && index < int(size) ? index : -1;
  }

  // The padded axis is cut in runs of one stride. So many of them reach the image's end.
  ND_INLINE uint32 runs() const { return uint32(size + before + stride - 1) / stride; }

  // The taps that may cover an element at `phase` in its run start here, and are `step` apart.
  static constexpr int step = DILATION == 1 ? STRIDE : 1;
  static ND_INLINE int first_tap(int phase) { return DILATION == 1 ? phase : 0; }
  static ND_INLINE bool covers(int tap, int phase) { return tap * dilation % stride == phase; }

  // The place from which such a tap covers it, or -1 if there is none.
  ND_INLINE int place_over(int run, int tap) const {
    const int place = run - tap * dilation / stride;
    return place >= 0 && place < int(places) ? place : -1;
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
template <class T, int WIDTH, class Down, class Across, bool HAS_WINNERS>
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
    if (HAS_WINNERS) winners[at.number] = chosen;
  }
};

// Each element sums the gradients of the patches that it won. A thread takes one run along each
// axis, so which taps cover which of its pixels is known when compiling.
template <class T, int WIDTH, class Down, class Across>
struct MaxPoolBackward {
  using Wide = Choose<is_narrow<T>, float, T>;

  const Pack<T, WIDTH>* gradient;
  const Pack<uint8, WIDTH>* winners;
  Pack<T, WIDTH>* result;
  int64 batch, packs;
  Down down;
  Across across;

  ND_INLINE void add_won(Wide (&sums)[WIDTH], const PixelPack& at, int i, int j) const {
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

  ND_INLINE Pack<T, WIDTH> total(const PixelPack& at, int phase_y, int phase_x) const {
    Wide sums[WIDTH] = {};
#pragma unroll 3
    for (int i = Down::first_tap(phase_y); i < Down::width; i += Down::step) {
#pragma unroll 3
      for (int j = Across::first_tap(phase_x); j < Across::width; j += Across::step) {
        if (Down::covers(i, phase_y) && Across::covers(j, phase_x)) add_won(sums, at, i, j);
      }
    }
    Pack<T, WIDTH> values;
    ND_UNROLL (e, WIDTH) values.elements[e] = cast<T>(sums[e]);
    return values;
  }

  __device__ void run() const {
    const PixelPack at(down.runs(), across.runs(), packs);
    if (at.image >= batch) return;
    constexpr int phases = Down::stride * Across::stride, together = phases <= 4 ? phases : 1;
#pragma unroll 1
    for (int first = 0; first < phases; first += together) {
      Pack<T, WIDTH> totals[together];  // their loads are shared
      ND_UNROLL (n, together) {
        totals[n] = total(at, (first + n) / Across::stride, (first + n) % Across::stride);
      }
      ND_UNROLL (n, together) {
        const uint32 y = at.y * Down::stride + (first + n) / Across::stride - down.before;
        const uint32 x = at.x * Across::stride + (first + n) % Across::stride - across.before;
        const uint32 pixel = (at.image * uint32(down.size) + y) * uint32(across.size) + x;
        if (y < uint32(down.size) && x < uint32(across.size)) {
          result[pixel * uint32(packs) + at.pack] = totals[n];
        }
      }
    }
  }
};

}  // namespace nd
