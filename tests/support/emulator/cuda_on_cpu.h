// Enough of CUDA for g++ to compile the kernels in native/ and run them, a block at a time.
// Each thread is a fiber that runs until its next barrier or shuffle. This stands in for ptx.cuh
// too.
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __shared__ static
#define __launch_bounds__(...)

using std::ceil, std::fabs, std::floor, std::fma, std::fmax, std::fmin, std::fmod, std::rint;
using std::exp, std::isfinite, std::isinf, std::isnan, std::log;

struct Dim3 {
  unsigned x, y, z;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline Dim3 threadIdx, blockIdx, blockDim, gridDim;

template <class To, class From> To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Plain accesses, so that the sanitizers check their bounds and their alignment.
template <class T> T __ldg(const T* from) { return *from; }
template <class T> void __stcs(T* to, T value) { *to = value; }
template <class T> T atomicAdd(T* to, T value) { return std::exchange(*to, *to + value); }
template <class T> T atomicExch(T* to, T value) { return std::exchange(*to, value); }

inline float __uint_as_float(unsigned bits) { return bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return bit_cast<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return bit_cast<double>(bits); }
inline long long __double_as_longlong(double value) { return bit_cast<long long>(value); }
inline float __fdividef(float a, float b) { return a / b; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __float2int_rn(float value) { return std::lrint(value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> shift % 32;
}
template <class T> T sinpi(T x) { return x == rint(x) ? 0 : std::sin(M_PI * x); }
inline double __dmul_rn(double a, double b) { return a * b; }
template <class T> T saturating_product(T a, T b) {
  return isfinite(a) && isinf(a * b) ? std::copysign(std::numeric_limits<T>::max(), a) : a * b;
}
inline double __dmul_rz(double a, double b) { return saturating_product(a, b); }
inline float multiply_saturating(float a, float b) { return saturating_product(a, b); }
inline float multiply(float a, float b) { return a * b; }
inline float multiply_add(float a, float b, float c) { return std::fma(a, b, c); }
inline float multiply_add_to_unit(float a, float b, float c) {
  return fmin(fmax(std::fma(a, b, c), 0.f), 1.f);
}
inline float add_unless_zero(float a, float b, float c) { return a == 0 ? c : std::fma(a, b, c); }
inline unsigned shift_in_bytes(unsigned word, float high, float low) {
  const auto byte = [](float value) { return std::lrint(fmin(fmax(value, 0), 255)); };
  return word << 16 | byte(high) << 8 | byte(low);
}
inline float half_bits_to_float(unsigned short bits) { return bit_cast<_Float16>(bits); }
inline unsigned short float_to_half_bits(float value) {
  return bit_cast<unsigned short>(_Float16(value));
}

namespace emulator {

constexpr unsigned WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 1 << 16;

struct Barrier {
  unsigned arrived = 0, generation = 0;
};
struct Fiber {
  ucontext_t context;
  bool done;
};

inline ucontext_t scheduler;
inline Fiber fibers[MAX_THREADS];
inline char stacks[MAX_THREADS][STACK_BYTES];
inline Barrier block_barrier, warp_barriers[MAX_THREADS / WARP];
inline unsigned current, threads;
inline bool progressed, on_fibers;
inline void (*kernel)(const void*);
inline const void* parameters;
inline char* shared;
inline size_t shared_bytes;

struct Entry {
  void (*run)(const void*);
  size_t parameter_bytes;
};

template <auto KERNEL, class Params> Entry entry_for(void (*)(Params)) {
  return {[](const void* p) { KERNEL(*static_cast<const Params*>(p)); }, sizeof(Params)};
}

template <auto KERNEL> Entry entry() { return entry_for<KERNEL>(KERNEL); }

extern const Entry ENTRIES[];  // a program's kernels

[[noreturn]] inline void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

inline void wait(Barrier& barrier, unsigned count) {
  if (!on_fibers) fail("a kernel that is listed as having no barrier reached one");
  const unsigned generation = barrier.generation;
  progressed = true;
  if (++barrier.arrived == count) barrier = {0, generation + 1};
  while (barrier.generation == generation) swapcontext(&fibers[current].context, &scheduler);
}

inline void run_fiber() {
  kernel(parameters);
  fibers[current].done = progressed = true;
}

inline void select_thread(unsigned t) {
  current = t;
  threadIdx = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
}

// Blocks take their threads upwards and downwards in turn, which shows most missing barriers.
inline void run_block() {
  const bool downwards = blockIdx.x % 2;
  memset(shared, 0xff, shared_bytes);
  for (unsigned t = 0; t < threads; ++t) {
    select_thread(t);
    fibers[t].done = !on_fibers;
    if (!on_fibers) {
      kernel(parameters);
      continue;
    }
    ucontext_t& context = fibers[t].context;
    getcontext(&context);
    context.uc_stack = {stacks[t], 0, STACK_BYTES};
    context.uc_link = &scheduler;
    makecontext(&context, run_fiber, 0);
    context.uc_stack = {};  // or ASan clears the whole stack's shadow at every switch
  }
  for (bool waiting = true; waiting;) {
    waiting = progressed = false;
    for (unsigned i = 0; i < threads; ++i) {
      const unsigned t = downwards ? threads - 1 - i : i;
      if (fibers[t].done) continue;
      select_thread(t);
      swapcontext(&scheduler, &fibers[t].context);
      waiting |= !fibers[t].done;
    }
    if (waiting && !progressed) fail("deadlock: not every thread reaches a barrier or shuffle");
  }
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait(emulator::block_barrier, emulator::threads); }

inline void __syncwarp() {
  emulator::wait(emulator::warp_barriers[emulator::current / emulator::WARP], emulator::WARP);
}

template <class T> T& dynamic_shared() {
  if (sizeof(T) > emulator::shared_bytes) emulator::fail("the launch has too little shared memory");
  return *reinterpret_cast<T*>(emulator::shared);
}

// The values of the warp's threads. Exchanges take two places in turn, so one barrier is enough.
template <class T> const T* exchange_in_warp(T value) {
  using namespace emulator;
  static T offered[2][MAX_THREADS];
  T* place = offered[warp_barriers[current / WARP].generation % 2];
  place[current] = value;
  __syncwarp();
  return place + current / WARP * WARP;
}

template <class T> T __shfl_sync(unsigned, T value, unsigned lane) {
  return exchange_in_warp(value)[lane % emulator::WARP];
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, emulator::current ^ distance);
}

template <class T> unsigned lanes_that_offer(T wanted, T value) {
  const T* values = exchange_in_warp(value);
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < emulator::WARP; ++lane)
    lanes |= unsigned(values[lane] == wanted) << lane;
  return lanes;
}

template <class T> unsigned __match_any_sync(unsigned, T value) {
  return lanes_that_offer(value, value);
}
inline unsigned __ballot_sync(unsigned, bool holds) { return lanes_that_offer(true, holds); }
inline bool __all_sync(unsigned, bool holds) { return !lanes_that_offer(false, holds); }

// A copy spoils its target at once and arrives as late as it may, which shows a missing wait.
struct Copy {
  void* to;
  uint4 value;
  int bytes, age;  // the age is in groups that have ended
};
inline std::vector<Copy> copies[emulator::MAX_THREADS];

template <int BYTES, class T> void start_copy_or_zero(T* to, const T* from, bool exists) {
  if ((size_t(to) | size_t(exists ? from : to)) % BYTES) emulator::fail("a copy is misaligned");
  Copy& copy = copies[emulator::current].emplace_back(Copy{to, {}, BYTES, 0});
  if (exists) memcpy(&copy.value, from, BYTES);
  memset(to, 0xff, BYTES);
}

template <class T> void start_copy(T* to, const T* from) { start_copy_or_zero<16>(to, from, true); }

template <bool = false> void start_small_copy(float* to, const float* from) { *to = *from; }

inline void end_group_of_copies() {
  for (Copy& copy : copies[emulator::current]) ++copy.age;
}

template <int GROUPS> void await_copies() {
  auto& own = copies[emulator::current];
  for (; !own.empty() && own[0].age > GROUPS; own.erase(own.begin()))
    memcpy(own[0].to, &own[0].value, own[0].bytes);
}

template <class T> T* advance(T* pointer, int count, int step) {
  return pointer + (long long)count * step / int(sizeof(T));
}
inline void prefetch(const void* from) { *static_cast<const volatile char*>(from); }
template <class Bits> Bits load_shared(const void* from) { return *static_cast<const Bits*>(from); }
template <class T> T load_once(const T* from) { return *from; }
template <int BYTES, class Bits, class T> Bits load_ahead(const T* from) {
  return __ldg(reinterpret_cast<const Bits*>(from));
}
inline unsigned round_to_tf32(unsigned bits) {
  return isnan(__uint_as_float(bits)) ? bits : (bits + 0x1000) & ~0x1fffu;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

// mma.sync, for words of PER_WORD elements.
template <int PER_WORD, class Element>
void mma(float* c, const unsigned* a, const unsigned* b, Element element) {
  struct Fragments {
    float a[4][PER_WORD], b[2][PER_WORD];
  } own;
  for (int i = 0; i < 6 * PER_WORD; ++i) {
    const int word = i / PER_WORD, e = i % PER_WORD;
    (word < 4 ? own.a[word] : own.b[word - 4])[e] = element(word < 4 ? a[word] : b[word - 4], e);
  }
  const Fragments* all = exchange_in_warp(own);
  const int group = emulator::current % 32 / 4, member = emulator::current % 4;
  for (int i = 0; i < 4; ++i)
    for (int k = 0; k < 8; ++k)
      for (int e = 0; e < PER_WORD; ++e)
        c[i] += all[4 * group + k % 4].a[i / 2 + k / 4 * 2][e] *
                all[4 * (2 * member + i % 2) + k % 4].b[k / 4][e];
}

inline void mma_half(float* c, const unsigned* a, const unsigned* b) {
  mma<2>(c, a, b, [](unsigned word, int e) { return half_bits_to_float(word >> 16 * e); });
}
inline void mma_bfloat(float* c, const unsigned* a, const unsigned* b) {
  mma<2>(c, a, b, [](unsigned word, int e) { return __uint_as_float(word >> 16 * e << 16); });
}
inline void mma_tf32(float* c, const unsigned* a, const unsigned* b) {
  mma<1>(c, a, b, [](unsigned word, int) { return __uint_as_float(word & ~0x1fffu); });
}
