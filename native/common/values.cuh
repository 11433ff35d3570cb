// A thread's run of values: how they are read, summed and written.
#pragma once
#include "common/numeric.cuh"

template <class T>
constexpr bool MAY_BE_NAN = sizeof(T) > 2 || IS_SAME<T, float16> || IS_SAME<T, bfloat16>;

// An array and an offset in it. Offsets add without a sign, or else the compiler would widen each
// term to 64 bits, which takes twice the registers and instructions.
template <class T, class Index> struct Place {
  T* array;
  Index offset;

  __device__ Place operator+(Index more) const {
    if constexpr (sizeof(Index) == 4)
      return {array, Index(uint32(offset) + uint32(more))};
    else
      return {array, offset + more};
  }

  __device__ T* address() const { return array + offset; }
};

// A tap whose weight is zero must be skipped if its value may be NaN or infinite.
template <bool SKIPS_ZERO, class Real, int N>
__device__ inline void add_tap(Real (&sums)[N], Real weight, const Real (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    sums[i] = SKIPS_ZERO ? add_unless_zero(weight, values[i], sums[i])
                         : multiply_add(weight, values[i], sums[i]);
  }
}

template <class Real, int N> __device__ inline bool has_nan(const Real (&values)[N]) {
  bool found = false;
#pragma unroll
  for (int i = 0; i < N; ++i) found |= values[i] != values[i];
  return found;
}

template <class Real, int N> __device__ inline void assign(Real (&to)[N], const Real (&from)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) to[i] = from[i];
}

template <class Real, int N> __device__ inline void clear(Real (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = 0;
}

// Drops the first row, and adds a row of zeros at the end.
template <class Real, int ROWS, int N> __device__ inline void shift_rows(Real (&rows)[ROWS][N]) {
#pragma unroll
  for (int k = 1; k < ROWS; ++k) assign(rows[k - 1], rows[k]);
  clear(rows[ROWS - 1]);
}

template <class T, int N> __device__ inline void unpack(Sum<T>* to, Pack<T, N> pack) {
#pragma unroll
  for (int i = 0; i < N; ++i) to[i] = convert<Sum<T>>(pack[i]);
}

// One instruction for each value, where taking the halves apart first would need two.
template <int N> __device__ inline void unpack(float* to, Pack<bfloat16, N> pack) {
  uint32 words[(N + 1) / 2];
  if constexpr (N == 1)
    words[0] = pack.bits;
  else
    memcpy(words, &pack.bits, 2 * N);
#pragma unroll
  for (int i = 0; i < N; ++i)
    to[i] = __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
}

// The instructions that convert bytes are too slow to keep up with memory. So a byte is put into
// the last bits of the float 2^23, which is then taken away.
template <int N> __device__ inline void unpack(float* to, Pack<uint8, N> pack) {
  constexpr uint32 TWO_TO_THE_23 = 0x4b000000, ITS_UPPER_BYTES = 0x7650;
  uint32 words[(N + 3) / 4] = {};
  memcpy(words, &pack.bits, N);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint32 bits = N == 1 ? words[0] | TWO_TO_THE_23
                               : __byte_perm(words[i / 4], TWO_TO_THE_23, ITS_UPPER_BYTES + i % 4);
    to[i] = __uint_as_float(bits) - __uint_as_float(TWO_TO_THE_23);
  }
}

// Single elements fill a cache line only together with other warps' stores. A streaming store could
// leave the cache before those arrive, and memory would then have to merge them.
template <int N, class T, class Real>
__device__ inline void store_rounded(T* to, const Real* sums) {
  if constexpr (N == 1) {
    *to = convert<T>(sums[0]);
  } else if constexpr (IS_SAME<T, uint8> && N >= 4) {
    uint32 words[N / 4];
#pragma unroll
    for (int w = 0; w < N / 4; ++w, sums += 4)
      words[w] = shift_in_bytes(shift_in_bytes(0, sums[3], sums[2]), sums[1], sums[0]);
    Pack<uint32, N / 4>::of(words).store(reinterpret_cast<uint32*>(to));
  } else {
    T items[N];
#pragma unroll
    for (int i = 0; i < N; ++i) items[i] = convert<T>(sums[i]);
    Pack<T, N>::of(items).store(to);
  }
}
