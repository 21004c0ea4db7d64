// How the threads of a fused kernel share its elements, and load and store them.
//
// A kernel's axes fall on two sides: kept and reduced. Each thread holds a few elements of each
// side, so an operand is a small array in registers, and generated code is a loop over it. A
// "row" is one element of the kept side: all that one result of a reduction draws on.
#pragma once

#include "elementwise/real.cuh"

#define ND_EACH(i)            \
  ND_UNROLL (i, Walker::size) \
    if (at.has(i))
#define ND_EACH_IN(i, pack)    \
  ND_UNROLL (v, Walker::width) \
    if (const int i = Walker::element(pack, v); at.has(i))
#define ND_EACH_ROW(i)        \
  ND_UNROLL (i, Walker::rows) \
    if (at.kept.has(i))
#define ND_OF(i, value) [&](int i) { return value; }

namespace nd {

// What is known at compile time of an operand's strides on one side.
enum StrideKind {
  kStill,   // all are zero
  kRepeat,  // the innermost is zero
  kUnit,    // the innermost is one, and packs are aligned
  kAny,
};

template <class Index>
struct Divisor {
  Index value, multiplier, shift;

  // Returns n % value and leaves n / value. For 32 bits the host has prepared a multiplication.
  ND_INLINE Index take(Index& n) const {
    const Index whole = n;
    if constexpr (sizeof(Index) == 4) {
      n = (__umulhi(n, multiplier) + uint32(n)) >> shift;
    } else {
      n = uint64(n) / uint64(value);
    }
    return whole - n * value;
  }
};

// The axes of one side, innermost first. Operands with the same strides share a class.
template <class Index, int RANK, int CLASSES>
struct Axes {
  Index packs, length;  // packs in all, and elements along the innermost axis
  Divisor<Index> sizes[RANK];
  Index strides[CLASSES][RANK];
};

template <class T, int WIDTH>
struct alignas(sizeof(T) * WIDTH < 16 ? sizeof(T) * WIDTH : 16) Pack {
  T elements[WIDTH];
};

// A pack as whole words. Loading narrow elements as such would wait for the memory at once, in
// order to unpack them, and so hold up the loads that follow.
template <class Whole>
using Raw = Choose<(sizeof(Whole::elements[0]) < 4 && sizeof(Whole) >= 4),
                   Pack<uint32, (sizeof(Whole) + 3) / 4>, Whole>;

// One thread's share of a side: ITEMS packs of WIDTH neighbouring elements. LANES threads take
// neighbouring packs. RAGGED says that the innermost axis may end in a short pack.
template <class Index_, int RANK, int WIDTH, int ITEMS, int LANES, bool RAGGED>
struct Side {
  using Index = Index_;
  static constexpr int rank = RANK, width = WIDTH, items = ITEMS, lanes = LANES;
  static constexpr int size = WIDTH * ITEMS, span = ITEMS * LANES;
  static constexpr bool ragged = RAGGED;
  Index coordinates[ITEMS][RANK];
  int counts[ITEMS];

  template <class Axes>
  ND_INLINE void seek(const Axes& axes, Index first) {
    ND_UNROLL (item, ITEMS) {
      Index rest = first + item * LANES;
      counts[item] = rest < axes.packs ? WIDTH : 0;
      ND_UNROLL (axis, RANK) {
        coordinates[item][axis] = axis + 1 < RANK ? axes.sizes[axis].take(rest) : rest;
      }
      coordinates[item][0] *= WIDTH;
      const Index left = axes.length - coordinates[item][0];
      if (RAGGED && counts[item] && left < WIDTH) counts[item] = left;
    }
  }

  ND_INLINE bool has(int element) const {
    return (RAGGED ? element % WIDTH : 0) < counts[element / WIDTH];
  }

  template <StrideKind STRIDE>
  ND_INLINE Index offset(const Index* strides, int item) const {
    if constexpr (STRIDE == kStill) return 0;
    Index total = coordinates[item][0] * (STRIDE == kRepeat ? 0 : STRIDE == kUnit ? 1 : strides[0]);
    ND_UNROLL (axis, RANK) {
      if (axis > 0) total += coordinates[item][axis] * strides[axis];
    }
    return total;
  }
};

// A side whose size is a multiple of its span.
template <class Base>
struct Full : Base {
  ND_INLINE bool has(int) const { return true; }
};

// The reduced side of a kernel that reduces nothing.
struct NoSide {
  static constexpr int rank = 1, width = 1, items = 1, lanes = 1, size = 1, span = 1;
  static constexpr bool ragged = false;

  template <class Axes, class Index>
  ND_INLINE void seek(const Axes&, Index) {}
  ND_INLINE bool has(int) const { return true; }
  template <StrideKind STRIDE, class Index>
  ND_INLINE Index offset(const Index*, int) const {
    return 0;
  }
};

// At most one side has packs wider than one. ALONG_ROWS says that neighbouring threads differ on
// the reduced side; otherwise they differ on the kept side.
template <class Kept, class Reduced, int CLASSES, bool ALONG_ROWS>
struct Walk {
  using Index = typename Kept::Index;
  static constexpr int rows = Kept::size, size = rows * Reduced::size;
  static constexpr int width = Kept::width * Reduced::width, packs = size / width;
  static constexpr int threads = Kept::lanes * Reduced::lanes;
  // The threads of one row: how many there are, and how far apart.
  static constexpr int lanes = Reduced::lanes, lane_stride = ALONG_ROWS ? 1 : Kept::lanes;

  struct Geometry {
    Axes<Index, Kept::rank, CLASSES> kept;
    Axes<Index, Reduced::rank, CLASSES> reduced;
  };

  const Geometry& geometry;
  Kept kept;
  Reduced reduced;
  int kept_lane, lane;
  Index cursor;

  ND_INLINE explicit Walk(const Geometry& geometry) : Walk(geometry, blockIdx.x) {}

  ND_INLINE Walk(const Geometry& geometry, Index block) : geometry(geometry) {
    lane = threadIdx.x / lane_stride % lanes;
    kept_lane = ALONG_ROWS ? threadIdx.x / lanes : threadIdx.x % Kept::lanes;
    kept.seek(geometry.kept, block * Kept::span + kept_lane);
    rewind();
  }

  ND_INLINE void rewind() {
    cursor = Index(blockIdx.y) * Reduced::span;
    reduced.seek(geometry.reduced, cursor + lane);
  }

  // Moves to this block's next stretch of the rows, if there is one.
  ND_INLINE bool next() {
    cursor += Index(gridDim.y) * Reduced::span;
    reduced.seek(geometry.reduced, cursor + lane);
    return cursor < geometry.reduced.packs;
  }

  ND_INLINE bool has(int i) const { return kept.has(i % rows) && reduced.has(i / rows); }

  // Which of a thread's elements is the `v`th of a pack.
  ND_INLINE static int element(int pack, int v) {
    const int first = pack % Kept::items * Kept::width + pack / Kept::items * Reduced::width * rows;
    return first + v * (Reduced::width > 1 ? rows : 1);
  }

  // An operand's offset for element `i`. If the thread has none such, it is still safe to load.
  template <int CLASS, StrideKind KEPT, StrideKind REDUCED>
  ND_INLINE Index offset(int i) const {
    static_assert(width == 1);
    const int row = i % rows, column = i / rows;
    const Index across = kept.template offset<KEPT>(geometry.kept.strides[CLASS], row);
    const Index along = reduced.template offset<REDUCED>(geometry.reduced.strides[CLASS], column);
    return (kept.has(row) ? across : 0) + (reduced.has(column) ? along : 0);
  }

  // Each of these moves all of a thread's packs, or only the one given.
  template <int CLASS, StrideKind KEPT, StrideKind REDUCED = kStill, class Value, class T>
  ND_INLINE void load(Value (&values)[size], const T* base, int pack = -1) const {
    transfer<false, CLASS, KEPT, REDUCED>(reduced, values, const_cast<T*>(base), pack);
  }

  template <int CLASS, StrideKind KEPT, StrideKind REDUCED = kStill, class T>
  ND_INLINE void store(T (&values)[size], T* base, int pack = -1) const {
    transfer<true, CLASS, KEPT, REDUCED>(reduced, values, base, pack);
  }

  // As `load`, for whole packs of 16 bytes that nothing will read again soon.
  template <int CLASS, StrideKind KEPT, StrideKind REDUCED, class T>
  ND_INLINE void load_once(T (&values)[size], const T* base) const {
    ND_UNROLL (pack, packs) {
      const Index at =
          kept.template offset<KEPT>(geometry.kept.strides[CLASS], pack % Kept::items) +
          reduced.template offset<REDUCED>(geometry.reduced.strides[CLASS], pack / Kept::items);
      Pack<uint32, 4> raw;
      if (has(element(pack, 0))) ptx::load_once(raw.elements, base + at);
      ND_UNROLL (v, width) values[element(pack, v)] = bit_cast<Pack<T, width>>(raw).elements[v];
    }
  }

  // Loads the elements that are wanted, and makes the others zero.
  template <bool PACKED, class T, class Offset, class Wanted>
  ND_INLINE void load_if(T (&values)[size], const T* base, Offset offset, Wanted is_wanted) const {
    using Whole = Pack<T, width>;
    base = ptx::settled(base);
    ND_UNROLL (pack, packs) {
      const auto wants = [&](int v) { return has(element(pack, v)) & is_wanted(element(pack, v)); };
      const bool is_whole = PACKED && (wants(0) & wants(width - 1));  // a part has no holes
      const T* const first = base + offset(element(pack, 0));
      Raw<Whole> raw = {};
      if (is_whole) raw = *reinterpret_cast<const Raw<Whole>*>(first);
      Whole whole = bit_cast<Whole>(raw);
      ND_UNROLL (v, width) {
        const T* const address = PACKED ? first + v : base + offset(element(pack, v));
        if (!is_whole & wants(v)) whole.elements[v] = *address;
        values[element(pack, v)] = read(whole.elements + v);
      }
    }
  }

  template <int CLASS, StrideKind KEPT, class Value, class T>
  ND_INLINE void load_rows(Value (&values)[rows], const T* base) const {
    transfer<false, CLASS, KEPT, kStill>(NoSide(), values, const_cast<T*>(base), -1);
  }

  template <int CLASS, StrideKind KEPT, class T>
  ND_INLINE void store_rows(T (&values)[rows], T* base) const {
    if (lane == 0) transfer<true, CLASS, KEPT, kStill>(NoSide(), values, base, -1);
  }

 private:
  template <bool STORE, int CLASS, StrideKind KEPT, StrideKind REDUCED, class Other, class Value,
            class T>
  ND_INLINE void transfer(const Other& other, Value* values, T* base, int only) const {
    if (only >= 0) return move_pack<STORE, CLASS, KEPT, REDUCED>(other, values, base, only);
    ND_UNROLL (pack, Kept::items * Other::items) {
      move_pack<STORE, CLASS, KEPT, REDUCED>(other, values, base, pack);
    }
  }

  template <bool STORE, int CLASS, StrideKind KEPT, StrideKind REDUCED, class Other, class Value,
            class T>
  ND_INLINE void move_pack(const Other& other, Value* values, T* base, int pack) const {
    constexpr bool across = Other::width > 1;  // whether packs lie on the reduced side
    constexpr int width = Kept::width * Other::width, gap = across ? rows : 1;
    constexpr StrideKind step = across ? REDUCED : KEPT;
    const Index* kept_strides = geometry.kept.strides[CLASS];
    const Index* other_strides = geometry.reduced.strides[CLASS];
    const Index stride = step == kAny ? (across ? other_strides : kept_strides)[0] : step == kUnit;
    const int k = pack % Kept::items, r = pack / Kept::items;
    const int row = k * Kept::width, column = r * Other::width;
    Value* held = values + row + column * rows;
    T* address = base + (kept.template offset<KEPT>(kept_strides, k) +
                         other.template offset<REDUCED>(other_strides, r));
    const auto has = [&](int v) {
      return kept.has(across ? row : row + v) && other.has(across ? column + v : column);
    };
    if constexpr (!STORE && (step == kStill || step == kRepeat) && width > 1) {
      Value one = {};
      if (has(0) || is_same<T, Position>) one = read(address);
      ND_UNROLL (v, width) held[v * gap] = one;
      return;
    } else if constexpr (step == kUnit && width > 1 && !is_same<T, Position>) {
      using Whole = Pack<T, width>;
      constexpr bool is_even = !Kept::ragged && !Other::ragged;
      Whole whole;
      if constexpr (STORE) {
        ND_UNROLL (v, width) whole.elements[v] = held[v * gap];
        if (has(width - 1)) *reinterpret_cast<Whole*>(address) = whole;
      } else {
        Raw<Whole> raw;
        if (has(width - 1)) raw = *reinterpret_cast<const Raw<Whole>*>(address);
        whole = bit_cast<Whole>(raw);
        ND_UNROLL (v, width) held[v * gap] = read(whole.elements + v);
      }
      if (is_even || has(width - 1)) return;
    }
    ND_UNROLL (v, width) {
      if constexpr (STORE) {
        if (has(v)) address[v * stride] = held[v * gap];
      } else if constexpr (step == kUnit && is_same<T, Position>) {
        held[v * gap] = (read(address) & -width) | v;  // so the compiler sees the high bits agree
      } else if constexpr (is_same<T, Position>) {
        held[v * gap] = read(address + v * stride);
      } else {
        if (has(v)) held[v * gap] = read(address + v * stride);
      }
    }
  }
};

}  // namespace nd
