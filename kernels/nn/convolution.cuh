// Convolutions as matrix products whose patches are gathered straight into shared memory.
//
// An image is (batch, height, width, groups, channels) and a kernel is (groups, outputs, rows,
// columns, channels). Channels and outputs are counted in octets.
#pragma once

#include "elementwise/activation.cuh"
#include "nn/tiles.cuh"

namespace nd {

constexpr int kFarOutside = 1 << 29;  // a coordinate that no tap brings back into an image

// How a kernel moves along one axis: `Sweep` in ndarray/_ir/opaque.py.
struct Sweep {
  int64 size, width, stride, dilation, before, places;
};

// Along one axis, result `i` of `count` sums the source at `start + i * stride + tap * gap`.
struct Course {
  int extent, count, start, stride, taps, gap;
  int first_tap, tap_step;  // where those taps are in the kernel

  static ND_INLINE Course of(const Sweep& sweep) {
    const auto [size, width, stride, dilation, before, places] = sweep;
    return {int(size), int(places), int(-before), int(stride), int(width), int(dilation), 0, 1};
  }

  // The transpose, for the elements whose index is `phase` modulo the stride. Only one tap in each
  // stride reaches those, since the stride and the dilation have no common factor.
  static ND_INLINE Course back(const Sweep& sweep, int phase) {
    const int stride = sweep.stride, dilation = sweep.dilation;
    int first = 0, reach = phase + sweep.before;
    while (reach % stride) ++first, reach -= dilation;
    const int count = (int(sweep.size) - phase + stride - 1) / stride;
    const int taps = (int(sweep.width) - first + stride - 1) / stride;
    return {int(sweep.places), count, reach / stride, 1, taps, -dilation, first, stride};
  }
};

// The corner of a patch in the source, or the way from there to one of its octets.
struct alignas(16) Spot {
  int y, x;
  uint32 offset;  // in the source; it wraps
  uint32 other;   // a corner's offset in the result, or an octet's in a row of the kernel
};

// `start + count * step`, in one instruction.
ND_INLINE const Octet* octets_after(const Octet* start, int count, int step = 1) {
  return reinterpret_cast<const Octet*>(
      ptx::advanced(reinterpret_cast<const char*>(start), count, step * int(sizeof(Octet))));
}

// The matrix with a row for each patch of one group of channels.
struct Patches {
  const Octet* source;
  Course down, across;
  uint32 batch, channels, pitch;  // the last is from one pixel to the next

  ND_INLINE uint32 rows() const { return batch * down.count * across.count; }
  ND_INLINE uint32 octets() const { return down.taps * across.taps * channels; }

  // `locate(image, i, j)` gives its `other`.
  template <class Locate>
  ND_INLINE Spot corner(uint32 row, Locate locate) const {
    if (row >= rows()) return {kFarOutside, 0, 0, 0};
    const uint32 line = row / across.count, j = row - line * across.count;
    const uint32 image = line / down.count, i = line - image * down.count;
    const int y = down.start + i * down.stride, x = across.start + j * across.stride;
    return {y, x, ((image * down.extent + y) * across.extent + x) * pitch, locate(image, i, j)};
  }

  // The kernel has `width` columns.
  ND_INLINE Spot way(uint32 octet, uint32 width) const {
    const uint32 tap = octet / channels, channel = octet - tap * channels;
    const uint32 i = tap / across.taps, j = tap - i * across.taps;
    const int y = octet < octets() ? i * down.gap : kFarOutside, x = j * across.gap;
    const uint32 in_kernel =
        (down.first_tap + i * down.tap_step) * width + across.first_tap + j * across.tap_step;
    return {y, x, (uint32(y) * across.extent + x) * pitch + channel,
            in_kernel * channels + channel};
  }

  ND_INLINE void start_copy(uint32 target, const Spot& corner, const Spot& way) const {
    const bool is_inside = (uint32(corner.y + way.y) < uint32(down.extent)) &
                           (uint32(corner.x + way.x) < uint32(across.extent));
    ptx::start_copy(target, octets_after(source, corner.offset + way.offset), is_inside);
  }
};

ND_INLINE float unchanged(float x) { return x; }

// A block makes ROWS pixels by COLUMNS outputs of the result. If TRANSPOSED it goes from a
// convolution's places back to its image, and those pixels have one phase of the strides.
template <class T, int WARPS, int ROWS, int COLUMNS, bool HOPPER, bool TRANSPOSED,
          float (*ACTIVATION)(float)>
struct Convolve {
  using Product = TileProduct<T, WARPS, ROWS, COLUMNS, HOPPER, false>;

  const Octet *source, *kernel, *bias;
  Octet* result;
  int64 batch, channels, outputs;
  Sweep down, across;

  // The output that a column of the sums stands for. A thread's columns then make whole octets.
  static ND_INLINE int output_of(int column) {
    return column / 32 * 32 + column % 8 / 2 * 8 + column % 32 / 8 * 2 + column % 2;
  }

  __device__ void run() const {
    const uint32 group = blockIdx.y, groups = gridDim.y;
    const uint32 column_tiles = (uint32(outputs) * 8 + COLUMNS - 1) / COLUMNS;
    const uint32 first_output = blockIdx.x % column_tiles * COLUMNS;
    uint32 tile = blockIdx.x / column_tiles, phase_y = 0, phase_x = 0;
    if constexpr (TRANSPOSED) {
      phase_x = tile % uint32(across.stride), tile /= uint32(across.stride);
      phase_y = tile % uint32(down.stride), tile /= uint32(down.stride);
    }
    const Patches patches = {source + group * channels,
                             TRANSPOSED ? Course::back(down, phase_y) : Course::of(down),
                             TRANSPOSED ? Course::back(across, phase_x) : Course::of(across),
                             uint32(batch),
                             uint32(channels),
                             groups * uint32(channels)};

    Spot* corners = Product::template spare<Spot>();
#pragma unroll 1
    for (int row = threadIdx.x; row < ROWS; row += Product::threads) {
      corners[row] = patches.corner(tile * ROWS + row, [&](uint32 image, uint32 i, uint32 j) {
        const uint32 y = phase_y + i * down.stride, x = phase_x + j * across.stride;
        const uint32 pixel =
            TRANSPOSED ? (image * down.size + y) * across.size + x : tile * ROWS + row;
        return uint32((pixel * groups + group) * outputs);
      });
    }

    constexpr int step = Product::rows_at_once;
    const uint32 length = down.width * across.width * channels;
    const uint32 own_output = first_output + output_of(Product::own_row());
    const Octet* own_kernel =
        octets_after(kernel, group * uint32(outputs) * 8 + own_output, length);
    const int outputs_left = uint32(outputs) * 8 - own_output;
    const auto copy = [&](int slice, uint32 left, uint32 right) {
      const Spot way = patches.way(slice * 8 + Product::own_octet(), across.width);
      Spot own[ROWS / step];
      ND_UNROLL (n, ROWS / step) own[n] = corners[Product::own_row() + n * step];
      ND_UNROLL (n, ROWS / step) patches.start_copy(left + n * step * 128, own[n], way);
      const Octet* weights = octets_after(own_kernel, way.other);
      const int present = way.y == kFarOutside ? 0 : outputs_left;
      ND_UNROLL (n, COLUMNS / step) {
        const int further = output_of(n * step);
        ptx::start_copy(right + n * step * 128, octets_after(weights, further, length),
                        further < present);
      }
    };
    Product product;
    product.add_slices((patches.octets() + 7) / 8, [](int) {}, copy);

    ND_UNROLL (n, COLUMNS / 32) {
      const uint32 octet = first_output / 8 + n * 4 + threadIdx.x % 4;
      if (octet >= uint32(outputs)) break;
      const Octet given = bias ? bias[group * uint32(outputs) + octet] : Octet{};
      float shifts[8];
      ND_UNROLL (e, 8) shifts[e] = widen(T{uint16(given.pairs[e / 2] >> e % 2 * 16)});
      ND_UNROLL (half, 2 * Product::runs) {
        const Spot corner =
            corners[Product::first_row(half / 2) + half % 2 * 8 + threadIdx.x % 32 / 4];
        Octet values;
        ND_UNROLL (e, 4) {
          const float* pair = product.sums[half / 2][n * 4 + e] + half % 2 * 2;
          values.pairs[e] = ptx::narrow_pair<Product::brain>(
              ACTIVATION(pair[0] + shifts[2 * e]), ACTIVATION(pair[1] + shifts[2 * e + 1]));
        }
        if (corner.y != kFarOutside) result[corner.other + octet] = values;
      }
    }
  }
};

// The gradient of the kernel: the patches, transposed, times the result's gradient. A block sums
// one of `splits` stretches of the pixels, for ROWS elements of a patch by COLUMNS outputs, into
// its own part of `partials`, which is (splits, *the kernel's shape).
template <class T, int WARPS, int ROWS, int COLUMNS, bool HOPPER>
struct KernelGradient {
  using Product = TileProduct<T, WARPS, ROWS, COLUMNS, HOPPER, true>;

  const Octet *image, *gradient;
  float* partials;
  int64 splits, batch, channels, outputs;
  Sweep down, across;

  __device__ void run() const {
    const uint32 group = blockIdx.y, groups = gridDim.y;
    const Patches patches = {image + group * channels, Course::of(down),
                             Course::of(across),       uint32(batch),
                             uint32(channels),         groups * uint32(channels)};
    const uint32 length = patches.octets() * 8, row_tiles = (length + ROWS - 1) / ROWS;
    const uint32 column_tiles = (uint32(outputs) * 8 + COLUMNS - 1) / COLUMNS;
    const uint32 first_element = blockIdx.x % row_tiles * ROWS, rest = blockIdx.x / row_tiles;
    const uint32 first_output = rest % column_tiles * COLUMNS, split = rest / column_tiles;
    const uint32 slices = (patches.rows() + kSlice - 1) / kSlice;
    const uint32 share = slices / uint32(splits), longer = slices % uint32(splits);
    const uint32 first_pixel = (split * share + (split < longer ? split : longer)) * kSlice;

    Spot ways[ROWS / 64];
    ND_UNROLL (panel, ROWS / 64) {
      ways[panel] = patches.way(first_element / 8 + panel * 8 + Product::own_octet(), 0);
    }
    Spot* corners = Product::template spare<Spot>();
    const auto prepare = [&](int slice) {
      const uint32 row = threadIdx.x;
      if (row >= kSlice) return;
      const uint32 pixel = first_pixel + slice * kSlice + row;
      corners[slice % Product::stages * kSlice + row] = patches.corner(
          pixel,
          [&](uint32, uint32, uint32) { return (pixel * groups + group) * uint32(outputs); });
    };

    constexpr int step = Product::rows_at_once;
    const int own_output = first_output / 8 + Product::own_octet();
    const auto copy = [&](int slice, uint32 left, uint32 right) {
      Spot own[kSlice / step];
      ND_UNROLL (n, kSlice / step) {
        own[n] = corners[slice % Product::stages * kSlice + Product::own_row() + n * step];
      }
      ND_UNROLL (n, kSlice / step) {
        ND_UNROLL (panel, ROWS / 64) {
          patches.start_copy(left + (panel * kSlice + n * step) * 128, own[n], ways[panel]);
        }
        const Octet* values = octets_after(gradient, own[n].other + own_output);
        const int present = own[n].y == kFarOutside ? 0 : int(outputs) - own_output;
        ND_UNROLL (panel, COLUMNS / 64) {
          ptx::start_copy(right + (panel * kSlice + n * step) * 128, values + panel * 8,
                          panel * 8 < present);
        }
      }
    };
    Product product;
    product.add_slices(share + (split < longer), prepare, copy);

    float* own = partials + (uint64(split) * groups + group) * outputs * 8 * length;
    ND_UNROLL (n, COLUMNS / 8) {
      if (first_output / 8 + n >= outputs) break;
      ND_UNROLL (run, Product::runs) {
        ND_UNROLL (e, 4) {
          const uint32 row = Product::first_row(run) + e / 2 * 8 + threadIdx.x % 32 / 4;
          const uint32 output = first_output + n * 8 + threadIdx.x % 4 * 2 + e % 2;
          if (first_element + row < length) {
            own[output * length + first_element + row] = product.sums[run][n][e];
          }
        }
      }
    }
  }
};

// Makes each row of a patch one pixel: from (lines, size, CHANNELS) to (lines, places, octets),
// with zeros after its last tap. Padding each of a few channels' pixels to an octet would waste
// more.
template <int CHANNELS, int WIDTH>
struct JoinTaps {
  static constexpr int length = CHANNELS * WIDTH, octets = (length + 7) / 8;

  const uint16* image;
  Octet* result;
  int64 lines;
  Sweep across;

  __device__ void run() const {
    const uint32 number = blockIdx.x * blockDim.x + threadIdx.x, pixel = number / octets;
    const uint32 line = pixel / uint32(across.places), place = pixel % uint32(across.places);
    if (line >= lines) return;
    const uint16* own = ptx::settled(image + line * across.size * CHANNELS);
    const uint32 start = place * across.stride - across.before;
    Octet values = {};
    ND_UNROLL (e, 8) {
      const uint32 element = number % octets * 8 + e;
      const uint32 x = start + element / CHANNELS * uint32(across.dilation);
      const bool is_inside = (element < length) & (x < uint32(across.size));
      const uint32 bits = is_inside ? own[x * CHANNELS + element % CHANNELS] : 0;
      values.pairs[e / 2] |= bits << e % 2 * 16;
    }
    result[number] = values;
  }
};

}  // namespace nd
