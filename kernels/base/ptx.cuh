// Every line of inline PTX. The simulator replaces this header with host twins.
#pragma once

namespace nd::ptx {

__device__ __forceinline__ float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ unsigned short float_to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;  // the form for a pair is four times as quick
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(0.0f), "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// The same address in global memory. The compiler can no longer work it out anew at each use.
template <class T>
__device__ __forceinline__ const T* settled(const T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

// A kernel in a graph may start before the one ahead of it has ended. So each of ours calls this
// before it reads or writes global memory.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Loads 16 bytes, which are then the first to leave the caches.
__device__ __forceinline__ void load_once(unsigned (&words)[4], const void* address) {
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
}

// These give NaN if either operand is one.
__device__ __forceinline__ float maximum(float x, float y) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x != x || x > y ? x : y;
#endif
}

__device__ __forceinline__ float minimum(float x, float y) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x != x || x < y ? x : y;
#endif
}

// Within one ulp, in one instruction.
__device__ __forceinline__ float quick_reciprocal(float value) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
  return result;
}

// Within two ulps over the whole range, subnormals included.
__device__ __forceinline__ float quick_divide(float x, float y) {
  float result;
  asm("div.full.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y));
  return result;
}

// Within two ulps, in one instruction. Subnormal results become zero.
__device__ __forceinline__ float quick_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

// To eleven bits or more, in one instruction.
__device__ __forceinline__ float quick_tanh(float value) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(value));
  return value;
}

// Clamped to the range from 0 to 1, where a NaN gives 0. It costs nothing after a sum or a product.
__device__ __forceinline__ float saturated(float value) { return __saturatef(value); }

// `x * factor + 0`: a zero comes out positive, and a NaN as 0x7fffffff.
__device__ __forceinline__ float canonical_product(float x, float factor) {
  asm("fma.rn.f32 %0, %0, %1, 0f00000000;" : "+f"(x) : "f"(factor));
  return x;
}

// The lanes of the warp whose `value` agrees with this one's in `bit`. Written in C++, it compiles
// to three times as many instructions.
__device__ __forceinline__ unsigned lanes_agreeing(unsigned value, unsigned bit) {
  unsigned lanes;
  asm volatile(
      "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
      "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
      : "=r"(lanes)
      : "r"(value), "r"(bit));
  return lanes;
}

// Bypasses the multiprocessor's own cache, so it sees what other blocks have written.
__device__ __forceinline__ unsigned load_coherent(const unsigned* address) {
  unsigned word;
  asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(word) : "l"(address) : "memory");
  return word;
}

// `threadIdx.x`, read anew. What is worked out from it stays inside a loop, and holds no registers.
__device__ __forceinline__ unsigned thread_anew() {
  unsigned thread;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  return thread;
}

// The same for `blockIdx.x`.
__device__ __forceinline__ unsigned block_anew() {
  unsigned block;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
  return block;
}

// A value that the whole warp shares. Once the compiler knows that, it can use uniform registers.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(0xffffffff, value, 0); }

// `start + count * stride` in one instruction, which the compiler would take apart.
__device__ __forceinline__ const char* advanced(const char* start, int count, int stride) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(start) : "r"(count), "r"(stride));
  return start;
}

// A barrier for the block, which also tells whether any thread voted.
__device__ __forceinline__ bool any_in_block(bool vote) { return __syncthreads_or(vote); }

// The instructions below need sm_80. They name dynamic shared memory by addresses of 32 bits.
__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes. Unless `is_present`, it reads nothing and writes zeros.
__device__ __forceinline__ void start_copy(unsigned target, const void* source, bool is_present) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(is_present ? 16 : 0)
               : "memory");
}

// Waits for this thread's copies. Other threads see them after a barrier.
__device__ __forceinline__ void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Two floats rounded to bfloat16 (BRAIN) or float16, in one word.
template <bool BRAIN>
__device__ __forceinline__ unsigned narrow_pair(float low, float high) {
  unsigned pair;
  if constexpr (BRAIN) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// Four 8 x 8 matrices of 16-bit elements. Lane 8 * m + r gives the address of row r of matrix m,
// and lane 4 * g + t gets elements 2 * t and 2 * t + 1 of each one's row g, or of its column g.
template <bool TRANSPOSED>
__device__ __forceinline__ void load_matrices(unsigned (&pairs)[4], unsigned row) {
#define ND_LOAD_MATRICES(how)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])          \
               : "r"(row)                                                                \
               : "memory")
  if constexpr (TRANSPOSED) {
    ND_LOAD_MATRICES(".trans");
  } else {
    ND_LOAD_MATRICES("");
  }
#undef ND_LOAD_MATRICES
}

// The warp adds a (16 x 16) times b (16 x 8) to sums. With c = 2 * t, lane 4 * g + t holds pairs
// that start at these rows and columns, and that run down a column in b and along a row otherwise:
//   a: (g, c), (g + 8, c), (g, c + 8), (g + 8, c + 8)
//   b: (c, g), (c + 8, g)
//   sums: (g, c), (g + 8, c)
template <bool BRAIN>
__device__ __forceinline__ void multiply_matrices(float (&sums)[4], const unsigned (&a)[4],
                                                  unsigned b0, unsigned b1) {
#define ND_MULTIPLY_MATRICES(types)                                                   \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." types                         \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (BRAIN) {
    ND_MULTIPLY_MATRICES("bf16.bf16");
  } else {
    ND_MULTIPLY_MATRICES("f16.f16");
  }
#undef ND_MULTIPLY_MATRICES
}

// The instructions below need sm_90a. A warpgroup is four warps, which start products together and
// go on while the tensor cores work.

// A barrier, from 1 to 15, that THREADS threads may reach at different places in the code.
template <int THREADS>
__device__ __forceinline__ void meet(int barrier = 1) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(THREADS) : "memory");
}

// Counts as having reached it, but does not wait.
template <int THREADS>
__device__ __forceinline__ void pass(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(THREADS) : "memory");
}

// Changes how many registers each thread of the warpgroup has. Others must give what it takes.
template <int COUNT>
__device__ __forceinline__ void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ __forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// True in one lane of the warp, always the same.
__device__ __forceinline__ bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// A gate is a barrier of eight bytes in shared memory. Each of its phases ends when it has had so
// many arrivals, and all the bytes that it was told to expect.
__device__ __forceinline__ void make_gate(unsigned gate, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(gate), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void arrive(unsigned gate) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(gate) : "memory");
}

// One arrival for the whole warp. With a branch instead, the assembler would no longer trust the
// lanes to be together, and would give up the uniform registers.
__device__ __forceinline__ void arrive_as_warp(unsigned gate) {
  __syncwarp();
  asm volatile(
      "{ .reg .pred p; elect.sync _|p, 0xffffffff; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::
          "r"(gate)
      : "memory");
}

__device__ __forceinline__ void expect_bytes(unsigned gate, int bytes) {
  asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(gate), "r"(bytes) : "memory");
}

// Waits while the gate is in a phase of this parity.
__device__ __forceinline__ void wait_at(unsigned gate, unsigned parity) {
  asm volatile(
      "{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
      "  @!over bra again; }" ::"r"(gate),
      "r"(parity)
      : "memory");
}

// What the driver's `cuTensorMapEncodeTiled` makes: an array, and the shape of a box in it.
struct alignas(64) TensorMap {
  unsigned long long words[16];
};

// The copy engine (TMA) starts to fetch the box at these places along four axes, innermost first.
// What lies outside the array comes as zeros. The gate counts the bytes.
__device__ __forceinline__ void start_box(unsigned target, const TensorMap& map, unsigned gate,
                                          int x, int y, int z, int w) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(target),
      "l"(&map), "r"(gate), "r"(x), "r"(y), "r"(z), "r"(w)
      : "memory");
}

// Brings it only as far as the L2 cache.
__device__ __forceinline__ void prefetch_box(const TensorMap& map, int x, int y, int z, int w) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map),
               "r"(x), "r"(y), "r"(z), "r"(w));
}

// As `start_box`, for a run of whole 16-byte packs.
__device__ __forceinline__ void start_run(unsigned target, const void* source, unsigned gate,
                                          int bytes) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(target),
      "l"(source), "r"(bytes), "r"(gate)
      : "memory");
}

// The copy engine stores a run of floats, or adds them to those that are there. This returns once
// it has read them all.
__device__ __forceinline__ void send_run(float* target, unsigned source, int bytes, bool adds) {
#define ND_SEND_RUN(how) \
  asm volatile(how " [%0], [%1], %2;" ::"l"(target), "r"(source), "r"(bytes) : "memory")
  if (adds) {
    ND_SEND_RUN("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32");
  } else {
    ND_SEND_RUN("cp.async.bulk.global.shared::cta.bulk_group");
  }
#undef ND_SEND_RUN
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Adds four floats to those at an address, without waiting.
__device__ __forceinline__ void add_four(float* target, const float (&x)[4]) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target), "f"(x[0]), "f"(x[1]),
               "f"(x[2]), "f"(x[3])
               : "memory");
}

// Sets a word once the runs that this thread has sent have arrived.
__device__ __forceinline__ void signal_sent(int* word, int value) {
  asm volatile(
      "cp.async.bulk.wait_group 0; fence.proxy.async.global; st.release.gpu.global.s32 [%0], %1;" ::
          "l"(word),
      "r"(value)
      : "memory");
}

// Waits for that signal. Runs that are sent afterwards arrive after those.
__device__ __forceinline__ void await_signal(const int* word, int value) {
  int found;
  do {
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(found) : "l"(word) : "memory");
  } while (found != value);
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

// The reverse of `load_matrices<false>`.
__device__ __forceinline__ void store_matrices(unsigned row, const unsigned (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

// After a barrier, products and the copy engine see what this thread wrote to shared memory.
__device__ __forceinline__ void publish_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// The compiler works `value` out before this point, and reads it again afterwards.
__device__ __forceinline__ void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ __forceinline__ void pin(unsigned& value) { asm volatile("" : "+r"(value)::"memory"); }

// Products are started in batches, between these two.
__device__ __forceinline__ void open_batch() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void close_batch() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int LEFT_RUNNING>
__device__ __forceinline__ void finish_batches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LEFT_RUNNING) : "memory");
}

// clang-format off
#define ND_SUMS_4(n) "+f"(sums[n][0]), "+f"(sums[n][1]), "+f"(sums[n][2]), "+f"(sums[n][3])
#define ND_SUMS_8(n) ND_SUMS_4(n), ND_SUMS_4(n + 1)
#define ND_SUMS_16(n) ND_SUMS_8(n), ND_SUMS_8(n + 2)
#define ND_SUMS_N64 ND_SUMS_16(0), ND_SUMS_16(4)
#define ND_SUMS_N80 ND_SUMS_N64, ND_SUMS_8(8)
#define ND_SUMS_N96 ND_SUMS_N80, ND_SUMS_8(10)
#define ND_SUMS_N128 ND_SUMS_N96, ND_SUMS_16(12)
#define ND_SUMS_N192 ND_SUMS_N128, ND_SUMS_16(16), ND_SUMS_16(20)
#define ND_SUMS_N256 ND_SUMS_N192, ND_SUMS_16(24), ND_SUMS_16(28)
#define ND_PLACES_N64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define ND_PLACES_N80 ND_PLACES_N64 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39"
#define ND_PLACES_N96 ND_PLACES_N80 ", " \
  "%40, %41, %42, %43, %44, %45, %46, %47"
#define ND_PLACES_N128 ND_PLACES_N96 ", " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define ND_PLACES_N192 ND_PLACES_N128 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define ND_PLACES_N256 ND_PLACES_N192 ", " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define ND_TYPED_PRODUCT(n, types, adds, operands, ...)                                 \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " adds ", 0;"                      \
               "  wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." types                \
               " {" ND_PLACES_N##n "}, " operands "; }" : ND_SUMS_N##n : __VA_ARGS__ : "memory")
#define ND_PRODUCT(n, ...)                                            \
  if constexpr (N == n && BRAIN) ND_TYPED_PRODUCT(n, "bf16.bf16", __VA_ARGS__); \
  if constexpr (N == n && !BRAIN) ND_TYPED_PRODUCT(n, "f16.f16", __VA_ARGS__)
// clang-format on

// The warpgroup starts a (64 x 16) times b (16 x N), which is added to sums if `adds` and otherwise
// replaces them. Each warp has 16 rows of `a` and of the sums, laid out as for `multiply_matrices`.
// `b` describes N rows of 16 in shared memory or, if TRANSPOSED, 16 rows of N.
template <bool BRAIN, bool TRANSPOSED, int N>
__device__ __forceinline__ void start_product(float (&sums)[N / 8][4], const unsigned (&a)[4],
                                              unsigned long long b, bool adds) {
  static_assert(N == 64 || N == 80 || N == 96 || N == 128 || N == 192 || N == 256);
#define ND_INPUTS \
  "r"(int(adds)), "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(TRANSPOSED))
  ND_PRODUCT(64, "%32", "{%33, %34, %35, %36}, %37, adds, 1, 1, %38", ND_INPUTS);
  ND_PRODUCT(80, "%40", "{%41, %42, %43, %44}, %45, adds, 1, 1, %46", ND_INPUTS);
  ND_PRODUCT(96, "%48", "{%49, %50, %51, %52}, %53, adds, 1, 1, %54", ND_INPUTS);
  ND_PRODUCT(128, "%64", "{%65, %66, %67, %68}, %69, adds, 1, 1, %70", ND_INPUTS);
  ND_PRODUCT(192, "%96", "{%97, %98, %99, %100}, %101, adds, 1, 1, %102", ND_INPUTS);
  ND_PRODUCT(256, "%128", "{%129, %130, %131, %132}, %133, adds, 1, 1, %134", ND_INPUTS);
#undef ND_INPUTS
}

// The same where `a` describes 64 rows of 16 in shared memory or, if A_TRANSPOSED, 16 rows of 64.
template <bool BRAIN, bool TRANSPOSED, int N, bool A_TRANSPOSED = false>
__device__ __forceinline__ void start_product(float (&sums)[N / 8][4], unsigned long long a,
                                              unsigned long long b, bool adds) {
  static_assert(N == 64 || N == 80 || N == 96 || N == 128 || N == 192 || N == 256);
#define ND_INPUTS "r"(int(adds)), "l"(a), "l"(b), "n"(int(A_TRANSPOSED)), "n"(int(TRANSPOSED))
  ND_PRODUCT(64, "%32", "%33, %34, adds, 1, 1, %35, %36", ND_INPUTS);
  ND_PRODUCT(80, "%40", "%41, %42, adds, 1, 1, %43, %44", ND_INPUTS);
  ND_PRODUCT(96, "%48", "%49, %50, adds, 1, 1, %51, %52", ND_INPUTS);
  ND_PRODUCT(128, "%64", "%65, %66, adds, 1, 1, %67, %68", ND_INPUTS);
  ND_PRODUCT(192, "%96", "%97, %98, adds, 1, 1, %99, %100", ND_INPUTS);
  ND_PRODUCT(256, "%128", "%129, %130, adds, 1, 1, %131, %132", ND_INPUTS);
#undef ND_INPUTS
}

}  // namespace nd::ptx
