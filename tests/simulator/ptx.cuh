// Host twins of the wrappers in kernels/ptx.cuh.
#pragma once

namespace nd::ptx {

inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

inline unsigned short float_to_half(float value) {
  return __builtin_bit_cast(unsigned short, _Float16(value));
}

inline unsigned short float_to_bfloat16(float value) {
  const unsigned bits = __builtin_bit_cast(unsigned, value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class T>
const T* settled(const T* address) {
  return address;
}

inline void await_earlier_kernels() {}

inline void load_once(unsigned (&words)[4], const void* address) {
  struct alignas(16) Whole {
    unsigned words[4];
  } const whole = *static_cast<const Whole*>(address);
  __builtin_memcpy(words, whole.words, 16);
}

inline float maximum(float x, float y) { return x != x || x > y ? x : y; }

inline float minimum(float x, float y) { return x != x || x < y ? x : y; }

inline float quick_reciprocal(float value) { return 1 / value; }

inline float quick_divide(float x, float y) { return x / y; }

inline float quick_exp2(float value) { return value < -126 ? 0 : __builtin_exp2f(value); }

inline float quick_tanh(float value) { return __builtin_tanhf(value); }

inline float saturated(float value) { return value > 1 ? 1 : value > 0 ? value : 0; }

inline float canonical_product(float x, float factor) {
  return x != x ? __builtin_bit_cast(float, 0x7fffffff) : x * factor + 0.0f;
}

inline unsigned lanes_agreeing(unsigned value, unsigned bit) {
  const unsigned votes = __ballot_sync(0xffffffff, value & bit);
  return value & bit ? votes : ~votes;
}

inline unsigned load_coherent(const unsigned* address) { return *address; }

inline unsigned thread_anew() { return threadIdx.x; }

inline unsigned block_anew() { return blockIdx.x; }

inline int uniform(int value) {
  if (exchange_in_warp(value)[0] != unsigned(value)) __builtin_trap();
  return value;
}

inline const char* advanced(const char* start, int count, int stride) {
  return start + (long long)count * stride;
}

inline bool any_in_block(bool vote) {
  static int last_voter;  // -1 at first. Warps that have ended do not vote
  last_voter += vote;
  __syncthreads();
  const bool any = last_voter >= 0;
  __syncthreads();
  last_voter -= vote;
  __syncthreads();
  return any;
}

// The twins below keep their state in statics, which start each block with every bit set.
constexpr int kTwinThreads = 512;

struct alignas(16) Chunk {
  unsigned short halves[8];
};

inline unsigned shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - (const char*)simulated_dynamic;
}

inline Chunk& shared_chunk(unsigned address) {
  return *reinterpret_cast<Chunk*>((char*)simulated_dynamic + address);
}

// A copy spoils its target when it starts and fills it only when it is waited for, so that both an
// early start and a missing wait show.
struct Copies {
  int last;
  struct {
    unsigned target;
    const Chunk* source;
  } started[320];
};

inline Copies& own_copies() {
  static Copies copies[kTwinThreads];
  return copies[threadIdx.x];
}

inline void start_copy(unsigned target, const void* source, bool is_present) {
  Copies& own = own_copies();
  own.started[++own.last] = {target, is_present ? static_cast<const Chunk*>(source) : nullptr};
  shared_chunk(target) = {0xffff, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff, 0xffff};
}

inline void finish_copies() {
  for (Copies& own = own_copies(); own.last >= 0; --own.last) {
    const auto [target, source] = own.started[own.last];
    shared_chunk(target) = source ? *source : Chunk{};
  }
}

template <bool BRAIN>
unsigned narrow_pair(float low, float high) {
  const auto narrow = BRAIN ? float_to_bfloat16 : float_to_half;
  return narrow(low) | unsigned(narrow(high)) << 16;
}

template <bool BRAIN>
float element_of(const unsigned* pairs, int i) {
  const unsigned short bits = pairs[i / 2] >> i % 2 * 16;
  return BRAIN ? __builtin_bit_cast(float, unsigned(bits) << 16) : half_to_float(bits);
}

template <bool TRANSPOSED>
void load_matrices(unsigned (&pairs)[4], unsigned row) {
  const unsigned* rows = exchange_in_warp(row);
  const int g = threadIdx.x % 32 / 4, c = threadIdx.x % 4 * 2;
  for (int m = 0; m < 4; ++m, rows += 8) {
    const unsigned low = shared_chunk(rows[TRANSPOSED ? c : g]).halves[TRANSPOSED ? g : c];
    const unsigned high = shared_chunk(rows[TRANSPOSED ? c + 1 : g]).halves[TRANSPOSED ? g : c + 1];
    pairs[m] = low | high << 16;
  }
}

using Pair = float __attribute__((vector_size(8)));

// Two rows of 16, eight apart, times two neighbouring columns.
inline void add_products(float (&sums)[4], const float* left, const Pair* right, int stride) {
  Pair upper = {}, lower = {};
  for (int k = 0; k < 16; ++k, ++left, right += stride) {
    upper += left[0] * *right, lower += left[8 * 16] * *right;
  }
  sums[0] += upper[0], sums[1] += upper[1], sums[2] += lower[0], sums[3] += lower[1];
}

// The rows and columns are those of the PTX manual's "Matrix Fragments for mma.m16n8k16".
template <bool BRAIN>
void multiply_matrices(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  static struct {
    float a[16][16];
    Pair b[16][4];
  } operands[kTwinThreads / 32][2];
  static unsigned turns[kTwinThreads];  // a lane may be one call ahead of the others
  auto& whole = operands[threadIdx.x / 32][++turns[threadIdx.x] % 2];
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const unsigned b[] = {b0, b1};
  for (int i = 0; i < 8; ++i) {
    const int row = i < 2 || (4 <= i && i < 6) ? g : g + 8;
    whole.a[row][t * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element_of<BRAIN>(a, i);
  }
  for (int i = 0; i < 4; ++i) {
    whole.b[t * 2 + (i & 1) + (i < 2 ? 0 : 8)][g / 2][g % 2] = element_of<BRAIN>(b, i);
  }
  __syncwarp();
  add_products(sums, whole.a[g], &whole.b[0][t], 4);
}

struct Meeting {
  unsigned last_arrival, round;
};

template <int THREADS>
Meeting& pass(int barrier) {
  static Meeting meetings[16];
  Meeting& meeting = meetings[barrier];
  if (++meeting.last_arrival == THREADS - 1) meeting = {~0u, meeting.round + 1};
  return meeting;
}

template <int THREADS>
void meet(int barrier = 1) {
  const Meeting& meeting = pass<THREADS>(barrier);
  if (meeting.last_arrival != ~0u) wait_for_change(&meeting.round);
}

template <int COUNT>
void give_registers() {}

template <int COUNT>
void take_registers() {}

inline bool is_elected() { return __syncwarp(), threadIdx.x % 32 == 0; }

struct Gate {
  unsigned parity;
  int arrivals : 6, missing : 6, bytes : 20;

  void count(int arrived, int expected) {
    if (arrivals < 0 || (missing -= arrived) < 0) __builtin_trap();
    if (!(bytes += expected) && !missing) missing = arrivals, parity ^= 1;
  }
};

inline Gate& gate_at(unsigned gate) { return *(Gate*)((char*)simulated_dynamic + gate); }
inline void make_gate(unsigned gate, int arrivals) { gate_at(gate) = {0, arrivals, arrivals, 0}; }
inline void arrive(unsigned gate) { gate_at(gate).count(1, 0); }
inline void arrive_as_warp(unsigned gate) { gate_at(gate).count(is_elected(), 0); }
inline void expect_bytes(unsigned gate, int bytes) { gate_at(gate).count(0, bytes); }

inline void wait_at(unsigned gate, unsigned parity) {
  while (gate_at(gate).parity == parity) wait_for_change(&gate_at(gate).parity);
}

// As the simulated driver fills it in: 16-bit elements, and the 128-byte swizzle.
struct alignas(64) TensorMap {
  const char* data;
  long long sizes[4], strides[3], box[4], unused[4];
};

// The copy engine works at once, so a stage that is filled too early shows in the late products.
inline void start_box(unsigned target, const TensorMap& map, unsigned gate, int x, int y, int z,
                      int w) {
  if (target % 1024 || map.box[0] != 64 || (x | y | z | w) < 0) __builtin_trap();
  if (z >= map.sizes[2] || w >= map.sizes[3]) __builtin_trap();
  const char* matrix = map.data + z * map.strides[1] + w * map.strides[2];
  for (int row = 0; row < map.box[1]; ++row) {
    const Chunk* chunks = (const Chunk*)(matrix + (y + row) * map.strides[0] + x * 2);
    for (int chunk = 0; chunk < 8; ++chunk) {
      const bool is_inside = y + row < map.sizes[1] && x + chunk * 8 < map.sizes[0];
      shared_chunk(target + row * 128 + (chunk ^ row % 8) * 16) =
          is_inside ? chunks[chunk] : Chunk{};
    }
  }
  gate_at(gate).count(0, -128 * map.box[1]);
}

inline void prefetch_box(const TensorMap&, int, int, int, int) {}

inline void start_run(unsigned target, const void* source, unsigned gate, int bytes) {
  for (int at = 0; at < bytes; at += 16) shared_chunk(target + at) = ((Chunk*)source)[at / 16];
  gate_at(gate).count(0, -bytes);
}

inline void send_run(float* target, unsigned source, int bytes, bool adds) {
  const float* values = (const float*)&shared_chunk(source);
  for (int n = 0; n < bytes / 4; ++n) target[n] = adds ? target[n] + values[n] : values[n];
}

inline void add_four(float* target, const float (&x)[4]) {
  for (int n = 0; n < 4; ++n) target[n] += x[n];
}

inline void signal_sent(int* word, int value) { *word = value; }

inline void await_signal(const int* word, int value) {
  while (*word != value) wait_for_change((const unsigned*)word);
}

inline void store_matrices(unsigned row, const unsigned (&pairs)[4]) {
  const unsigned* rows = exchange_in_warp(row);
  for (int m = 0; m < 4; ++m) {
    ((unsigned*)&shared_chunk(rows[8 * m + threadIdx.x % 32 / 4]))[threadIdx.x % 4] = pairs[m];
  }
}

inline void publish_copies() {}
inline void pin(float&) {}
inline void pin(unsigned&) {}

// An element of a matrix with the 128-byte swizzle, by the PTX manual's "Matrix Descriptor Format"
// and "Canonical Layouts".
template <bool BRAIN>
float described(unsigned long long descriptor, bool is_k_major, unsigned mn, unsigned k) {
  if (descriptor >> 46 != 1 << 16) __builtin_trap();
  const unsigned start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4;
  const unsigned stride = (descriptor >> 32 & 0x3fff) << 4;
  unsigned at =
      start + (is_k_major ? mn % 8 * 128 + mn / 8 * stride + k * 2
                          : mn % 64 * 2 + mn / 64 * leading + k % 8 * 128 + k / 8 * stride);
  at ^= (at >> 7 & 7) << 4;
  const unsigned bits = shared_chunk(at & ~15).halves[at % 16 / 2];
  return element_of<BRAIN>(&bits, 0);
}

// Even warps do a product when it starts, and odd ones when it is waited for. So operands that come
// late or go early show, and so does a missing wait.
struct Product {
  void (*run)(const Product&);
  float (*sums)[4];
  const unsigned* held;
  unsigned long long a, b;
  bool adds;
  int batch;
};

struct Products {
  int last, last_done, last_closed, is_shut;
  Product started[32];
};

inline Products& own_products() {
  static Products products[kTwinThreads];
  return products[threadIdx.x];
}

template <bool BRAIN, bool TRANSPOSED, int N, bool A_TRANSPOSED = false>
void run_product(const Product& product) {
  const int lane = threadIdx.x % 32, first_row = threadIdx.x / 32 % 4 * 16;
  static_assert(N % 8 == 0);
  static struct {
    float a[16][16];
    Pair b[16][N / 2];
  } operands[kTwinThreads / 32];
  auto& whole = operands[threadIdx.x / 32];
  for (int i = 0; i < 8; ++i) {
    const int row = lane / 4 + i / 2 % 2 * 8, k = lane % 4 * 2 + i % 2 + i / 4 * 8;
    whole.a[row][k] = product.held ? element_of<BRAIN>(product.held, i)
                                   : described<BRAIN>(product.a, !A_TRANSPOSED, first_row + row, k);
  }
  for (int n = lane; n < N; n += 32) {
    for (int k = 0; k < 16; ++k)
      whole.b[k][n / 2][n % 2] = described<BRAIN>(product.b, !TRANSPOSED, n, k);
  }
  __syncwarp();
  for (int n = 0; n < N / 8; ++n) {
    float (&sums)[4] = product.sums[n];
    if (!product.adds) sums[0] = sums[1] = sums[2] = sums[3] = 0;
    add_products(sums, whole.a[lane / 4], &whole.b[0][n * 4 + lane % 4], N / 2);
  }
  __syncwarp();
}

inline void start(Product product) {
  Products& own = own_products();
  if (own.is_shut || own.last - own.last_done == 32) __builtin_trap();
  product.batch = own.last_closed + 1;
  threadIdx.x / 32 % 2 ? void(own.started[++own.last % 32] = product) : product.run(product);
}

template <bool BRAIN, bool TRANSPOSED, int N>
void start_product(float (&sums)[N / 8][4], const unsigned (&a)[4], unsigned long long b,
                   bool adds) {
  start({run_product<BRAIN, TRANSPOSED, N>, sums, a, 0, b, adds});
}

template <bool BRAIN, bool TRANSPOSED, int N, bool A_TRANSPOSED = false>
void start_product(float (&sums)[N / 8][4], unsigned long long a, unsigned long long b, bool adds) {
  start({run_product<BRAIN, TRANSPOSED, N, A_TRANSPOSED>, sums, nullptr, a, b, adds});
}

inline void open_batch() { own_products().is_shut = 0; }
inline void close_batch() { ++own_products().last_closed, own_products().is_shut = 1; }

template <int LEFT_RUNNING>
void finish_batches() {
  for (Products& own = own_products(); own.last_done < own.last; ++own.last_done) {
    const Product& product = own.started[(own.last_done + 1) % 32];
    if (product.batch > own.last_closed - LEFT_RUNNING) return;
    product.run(product);
  }
}

}  // namespace nd::ptx
