// The instructions that have no CUDA C++ spelling without a toolkit header. Including no header
// keeps a first compilation short. The tests' CPU run replaces this file and no other.
#pragma once

__device__ inline float half_bits_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short float_to_half_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// CuPy compiles with -ftz=true. These two keep subnormal pixel values all the same.
__device__ inline float multiply(float a, float b) {
  float product;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
}

__device__ inline float multiply_add(float a, float b, float c) {
  float sum;
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(sum) : "f"(a), "f"(b), "f"(c));
  return sum;
}

// a * b + c, or c where a is zero, whatever b is. A condition in C++ would become a branch.
__device__ inline float add_unless_zero(float a, float b, float c) {
  asm("{ .reg .pred p; setp.neu.f32 p, %1, 0f00000000; @p fma.rn.f32 %0, %1, %2, %0; }"
      : "+f"(c)
      : "f"(a), "f"(b));
  return c;
}

// a * b + c, clamped to [0, 1] by the same instruction. A NaN gives 0.
__device__ inline float multiply_add_to_unit(float a, float b, float c) {
  float sum;
  asm("fma.rn.sat.f32 %0, %1, %2, %3;" : "=f"(sum) : "f"(a), "f"(b), "f"(c));
  return sum;
}

// a * b, for a power of two b. It rounds towards zero, so finite factors never give an infinity.
__device__ inline float multiply_saturating(float a, float b) {
  float product;
  asm("mul.rz.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
}

// Rounds two values to even, saturates them to bytes, and shifts them into the bottom of a word.
__device__ inline unsigned shift_in_bytes(unsigned word, float high, float low) {
  asm("{ .reg .s32 a, b; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2;"
      "cvt.pack.sat.u8.s32.b32 %0, a, b, %0; }"
      : "+r"(word)
      : "f"(high), "f"(low));
  return word;
}

// A load that brings its aligned BYTES (128, or 256 from sm_80 on) into the L2 cache. Memory serves
// those faster at once than a sector at a time, so this pays where all of them will be read.
// `from` keeps its type, since a cast makes NVRTC work out each 16-bit address from scratch.
template <int BYTES, class Bits, class T> __device__ inline Bits load_ahead(const T* from) {
  Bits v;
  if constexpr (sizeof(Bits) == 1) {
    unsigned word;
    asm volatile("ld.global.nc.L2::%2B.u8 %0, [%1];" : "=r"(word) : "l"(from), "n"(BYTES));
    v = word;
  } else if constexpr (sizeof(Bits) == 2) {
    asm volatile("ld.global.nc.L2::%2B.u16 %0, [%1];" : "=h"(v) : "l"(from), "n"(BYTES));
  } else if constexpr (sizeof(Bits) == 4) {
    asm volatile("ld.global.nc.L2::%2B.u32 %0, [%1];" : "=r"(v) : "l"(from), "n"(BYTES));
  } else if constexpr (sizeof(Bits) == 8) {
    asm volatile("ld.global.nc.L2::%3B.v2.u32 {%0, %1}, [%2];"
                 : "=r"(v.x), "=r"(v.y)
                 : "l"(from), "n"(BYTES));
  } else {
    asm volatile("ld.global.nc.L2::%5B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(from), "n"(BYTES));
  }
  return v;
}

// Starts to bring this address into the L2 cache, and takes no register for it.
__device__ inline void prefetch(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

// Moves a pointer by count * step bytes in one instruction, where the compiler would take five.
template <class T> __device__ inline T* advance(T* pointer, int count, int step) {
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(pointer) : "r"(count), "r"(step));
  return pointer;
}

// The shared memory that the launch asked for.
template <class T> __device__ inline T& dynamic_shared() {
  extern __shared__ uint4 shared_words[];
  return *reinterpret_cast<T*>(shared_words);
}

// One access to shared memory. The compiler splits a plain one into words if it can, and
// neighbouring threads' words then share banks.
template <class Bits> __device__ inline Bits load_shared(const void* from) {
  const unsigned place = __cvta_generic_to_shared(from);
  Bits v;
  if constexpr (sizeof(Bits) == 16)
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(place));
  else if constexpr (sizeof(Bits) == 8)
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(v.x), "=r"(v.y) : "r"(place));
  else
    v = *static_cast<const Bits*>(from);
  return v;
}

// The tests define OLDEST_GPU, to run the older GPUs' paths on a newer one.
#if __CUDA_ARCH__ >= 800 && !defined(OLDEST_GPU)
#define HAS_WARP_REDUCTION
#define HAS_BFLOAT_CONVERSION
__device__ inline unsigned short float_to_bfloat_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

#if __CUDA_ARCH__ >= 900 && !defined(OLDEST_GPU)
// `to` is in global memory and aligned to the whole vector.
__device__ inline void atomic_add(float* to, const float (&v)[2]) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(v[0]), "f"(v[1]));
}

__device__ inline void atomic_add(float* to, const float (&v)[4]) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(v[0]), "f"(v[1]),
               "f"(v[2]), "f"(v[3]));
}
#endif

// The rest needs sm_80, and no plan for an older GPU reaches it.

// Copies 16 aligned bytes from global to shared memory.
template <class T> __device__ inline void start_copy(T* to, const T* from) {
  const unsigned place = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(place), "l"(from)
               : "memory");
}

// The same for one value. With PREFETCH, the rest of its cache line goes to L2.
template <bool PREFETCH = false>
__device__ inline void start_small_copy(float* to, const float* from) {
  const unsigned place = __cvta_generic_to_shared(to);
  if constexpr (PREFETCH)
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4;" ::"r"(place), "l"(from)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(place), "l"(from) : "memory");
}

// The same for 4, 8 or 16 BYTES. Unless they exist, it reads nothing and writes zeros.
template <int BYTES, class T>
__device__ inline void start_copy_or_zero(T* to, const T* from, bool exists) {
  const unsigned place = __cvta_generic_to_shared(to), count = exists ? BYTES : 0;
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(place), "l"(from),
                 "r"(count)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %3, %2;" ::"r"(place), "l"(from),
                 "r"(count), "n"(BYTES)
                 : "memory");
}

__device__ inline void end_group_of_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most that many of this thread's groups are under way.
template <int GROUPS> __device__ inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(GROUPS) : "memory");
}

#if __CUDA_ARCH__ >= 800
// A load that takes no room in the L1 cache.
__device__ inline uint2 load_once(const uint2* from) {
  uint2 v;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v2.u32 {%0, %1}, [%2];"
               : "=r"(v.x), "=r"(v.y)
               : "l"(from));
  return v;
}

__device__ inline uint4 load_once(const uint4* from) {
  uint4 v;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from));
  return v;
}

__device__ inline unsigned round_to_tf32(unsigned bits) {
#if __CUDA_ARCH__ >= 900 && !defined(OLDEST_GPU)
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

#define DEFINE_MMA(NAME, SHAPE, TYPE)                                                 \
  __device__ inline void NAME(float* c, const unsigned* a, const unsigned* b) {       \
    asm volatile("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE              \
                 ".f32 "                                                              \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }
DEFINE_MMA(mma_half, "m16n8k16", "f16")
DEFINE_MMA(mma_bfloat, "m16n8k16", "bf16")
DEFINE_MMA(mma_tf32, "m16n8k8", "tf32")
#endif
