// Runs a kernel's blocks one after another, and the threads of a block as fibers.
//
// A thread runs until it must wait at a barrier or a shuffle. Blocks, and the threads of every
// other block, go in reverse order on alternate launches, so that a missing barrier shows.
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

struct Dim3 {
  unsigned x, y, z;
};

extern "C" {
Dim3 threadIdx, blockIdx, blockDim, gridDim;
unsigned simulated_thread;
char* simulated_dynamic;
}

namespace {

constexpr int kMaxThreads = 1024, kStackBytes = 256 << 10, kDynamicBytes = 256 << 10;
constexpr int kIllegalAddress = 700, kMisaligned = 716, kLaunchFailed = 719;

struct Barrier {
  int waiting, alive;
  unsigned round;

  void open_if_complete() {
    if (waiting == alive) waiting = 0, ++round;
  }
};

struct Fiber {
#ifdef __x86_64__
  void* stack_pointer;
#else
  ucontext_t context;
#endif
  const unsigned* watched;  // it sleeps while this word is `seen`
  unsigned seen;
  bool finished;
};

Fiber fibers[kMaxThreads], scheduler;
Barrier block_barrier, warp_barriers[kMaxThreads / 32];
unsigned shuffled[2][kMaxThreads];
char *stacks, *dynamic;
void (*entry)(void**);
void** arguments;
sigjmp_buf escape;

void start();

Dim3 place_of(long number, Dim3 sizes) {
  if (number < sizes.x) return {unsigned(number), 0, 0};
  const long row = number / sizes.x;
  return {unsigned(number % sizes.x), unsigned(row % sizes.y), unsigned(row / sizes.y)};
}

#ifdef __x86_64__
// Twelve times as fast as swapcontext, which makes a system call.
extern "C" void switch_stacks(void** from, void* to);
asm(".text\n.type switch_stacks, @function\nswitch_stacks:\n"
    "push %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
    "mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
    "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\nret");

void transfer(Fiber& from, Fiber& to) { switch_stacks(&from.stack_pointer, to.stack_pointer); }

void prepare(Fiber& fiber, char* stack, int bytes) {
  void** top = reinterpret_cast<void**>(stack + bytes);
  top[-2] = reinterpret_cast<void*>(start);
  fiber.stack_pointer = top - 8;
}
#else
void transfer(Fiber& from, Fiber& to) { swapcontext(&from.context, &to.context); }

void prepare(Fiber& fiber, char* stack, int bytes) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {stack, 0, size_t(bytes)};
  makecontext(&fiber.context, start, 0);
}
#endif

void start() {
  entry(arguments);
  Barrier& warp = warp_barriers[simulated_thread / 32];
  --block_barrier.alive, --warp.alive;
  block_barrier.open_if_complete();
  if (warp.waiting) siglongjmp(escape, kLaunchFailed);  // it left a shuffle of the whole warp
  fibers[simulated_thread].finished = true;
  transfer(fibers[simulated_thread], scheduler);
}

void wait_at(Barrier& barrier) {
  Fiber& fiber = fibers[simulated_thread];
  fiber.watched = &barrier.round, fiber.seen = barrier.round;
  ++barrier.waiting;
  barrier.open_if_complete();
  transfer(fiber, scheduler);
}

// Runs one warp for as long as it can go on, so that warps drift as far apart as barriers allow.
bool run_warp(int warp, int threads, bool reversed) {
  for (bool any = false;; any = true) {
    bool progress = false;
    for (int turn = 0; turn < 32; ++turn) {
      const int thread = warp * 32 + (reversed ? 31 - turn : turn);
      Fiber& fiber = fibers[thread];
      if (thread >= threads || fiber.finished) continue;
      if (fiber.watched && *fiber.watched == fiber.seen) continue;
      simulated_thread = thread, threadIdx = place_of(thread, blockDim);
      transfer(scheduler, fiber);
      progress = true;
    }
    if (!progress) return any;
  }
}

void run_block(int threads, bool reversed) {
  const int warps = (threads + 31) / 32;
  block_barrier = {0, threads, 0};
  for (int warp = 0; warp < warps; ++warp) {
    warp_barriers[warp] = {0, threads - warp * 32 < 32 ? threads - warp * 32 : 32, 0};
  }
  for (int thread = 0; thread < threads; ++thread) {
    fibers[thread].watched = nullptr, fibers[thread].finished = false;
    // Staggered, or all the stacks would share a few cache sets.
    prepare(fibers[thread], stacks + long(thread) * kStackBytes, kStackBytes - thread % 61 * 1088);
  }
  while (block_barrier.alive) {
    bool progress = false;
    for (int turn = 0; turn < warps; ++turn) {
      progress |= run_warp(reversed ? warps - 1 - turn : turn, threads, reversed);
    }
    if (!progress) siglongjmp(escape, kLaunchFailed);  // a deadlock
  }
}

void on_fault(int signal) {
  siglongjmp(escape, signal == SIGSEGV  ? kIllegalAddress
                     : signal == SIGFPE ? kLaunchFailed
                                        : kMisaligned);
}

}  // namespace

extern "C" void __syncthreads() { wait_at(block_barrier); }

extern "C" void wait_for_change(const unsigned* word) {
  Fiber& fiber = fibers[simulated_thread];
  fiber.watched = word, fiber.seen = *word;
  transfer(fiber, scheduler);
}

extern "C" const unsigned* exchange_in_warp(unsigned value) {
  Barrier& warp = warp_barriers[simulated_thread / 32];
  unsigned* slots = shuffled[warp.round & 1] + simulated_thread / 32 * 32;
  slots[simulated_thread % 32] = value;
  wait_at(warp);
  return slots;
}

extern "C" unsigned __ballot_sync(unsigned, bool vote) {
  const unsigned* slots = exchange_in_warp(unsigned(vote) << simulated_thread % 32);
  unsigned votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= slots[lane];
  return votes;
}

// Returns the status that the driver would. `shared` is the range of the kernel's shared memory.
// `sizes` are those of the grid, of the block and of the dynamic shared memory.
extern "C" int launch(void (*kernel)(void**), void** parameters, char* const* shared,
                      const unsigned* sizes, bool reversed) {
  if (!stacks) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    stacks = static_cast<char*>(
        mmap(nullptr, long(kMaxThreads) * kStackBytes, PROT_READ | PROT_WRITE, flags, -1, 0));
    dynamic = static_cast<char*>(mmap(nullptr, 3 * kDynamicBytes, PROT_NONE, flags, -1, 0));
    mprotect(dynamic += kDynamicBytes, kDynamicBytes, PROT_READ | PROT_WRITE);
  }
  entry = kernel, arguments = parameters;
  gridDim = {sizes[0], sizes[1], sizes[2]}, blockDim = {sizes[3], sizes[4], sizes[5]};
  simulated_dynamic = dynamic + (kDynamicBytes - sizes[6]) / 16 * 16;
  const int signals[] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
  struct sigaction ours = {}, theirs[4];
  ours.sa_handler = on_fault;
  for (int n = 0; n < 4; ++n) sigaction(signals[n], &ours, &theirs[n]);
  const int status = sigsetjmp(escape, 1);
  const long blocks = long(gridDim.x) * gridDim.y * gridDim.z;
  for (long turn = 0; !status && turn < blocks; ++turn) {
    const long block = reversed ? blocks - 1 - turn : turn;
    blockIdx = place_of(block, gridDim);
    memset(shared[0], 0xff, shared[1] - shared[0]);
    memset(simulated_dynamic, 0xff, sizes[6]);
    run_block(blockDim.x * blockDim.y * blockDim.z, reversed != (turn & 1));
  }
  for (int n = 0; n < 4; ++n) sigaction(signals[n], &theirs[n], nullptr);
  return status;
}
