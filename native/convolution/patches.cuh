// Convolutions whose kernel is their stride, on tensor cores (sm_80 on). Each coarse pixel has a
// patch of fine pixels to itself, so both images are matrices with a row for each coarse pixel.
//
// A warp's threads are GROUPS groups of MEMBERS, as the matrix instruction has them. Its operands
// come straight from global memory: any order of rows or columns will do if both sides agree on it,
// so each thread simply takes neighbouring elements. T is float16, bfloat16, or float32 as TF32.
#pragma once
#include "common/reduce.cuh"

constexpr int GROUPS = 8, MEMBERS = 4;

template <class T> constexpr int PER_WORD = 4 / sizeof(T);
template <class T> constexpr int STRIP = 2 * PER_WORD<T>;  // pixels that a thread takes from a row
template <class T> constexpr int PACK = 4 * PER_WORD<T>;   // columns that it takes at a time

// A 16 x 8 tile of sums gains the product of 16 x 8 words and 8 x 8 words. A thread has rows
// `group` (upper) and 8 + `group` (lower) of both, and two neighbouring columns of the sums.
template <class T>
__device__ inline void add_tile(float* upper_sums, float* lower_sums, const uint32* upper,
                                const uint32* lower, const uint32* b) {
  float sums[] = {upper_sums[0], upper_sums[1], lower_sums[0], lower_sums[1]};
  const uint32 a[] = {upper[0], lower[0], upper[1], lower[1]};
  if constexpr (IS_SAME<T, float16>) mma_half(sums, a, b);
  if constexpr (IS_SAME<T, bfloat16>) mma_bfloat(sums, a, b);
  if constexpr (IS_SAME<T, float>) mma_tf32(sums, a, b);
  upper_sums[0] = sums[0], upper_sums[1] = sums[1], lower_sums[0] = sums[2],
  lower_sums[1] = sums[3];
}

// COUNT elements as the instruction's words, or zeros where they do not exist.
template <int COUNT, class T> struct Words {
  static constexpr int WORDS = COUNT / PER_WORD<T>;
  uint32 at[WORDS];

  // Data that is not SHARED with other warps leaves the L1 cache to the weights.
  template <bool SHARED> __device__ void fetch(const T* from, bool exists) {
    typename Pack<T, COUNT>::Bits bits = {};
    const auto* place = reinterpret_cast<const decltype(bits)*>(from);
    if (exists) bits = SHARED ? load_ahead<256, decltype(bits)>(place) : load_once(place);
    memcpy(at, &bits, sizeof bits);
  }

  __device__ uint32 word(int i) const {
    if constexpr (IS_SAME<T, float>)
      return round_to_tf32(at[i]);
    else
      return at[i];
  }
};

// For 16-bit types: the word made of half `half` of two words.
__device__ inline uint32 same_halves(uint32 low, uint32 high, int half) {
  return __byte_perm(low, high, half == 0 ? 0x5410 : 0x7632);
}

// An image as such a matrix. Its columns come in runs that are contiguous in memory.
template <class Index> struct PatchMatrix {
  Param<Index> columns;
  Divisor<Index> run, height, depth;  // the last two are the patch's
  Param<Index> row_stride, slice_stride, plane_stride;
  Param<Index> pixel_strides[4];  // by the coarse pixel's place: image, z, y, x

  __device__ Index offset_of_run(Index number) const {
    const Index y = height.split(number), z = depth.split(number);
    return y * row_stride + z * slice_stride + number * plane_stride;
  }

  __device__ Index offset_of(const Index (&pixel)[4]) const {
    Index offset = 0;
#pragma unroll
    for (int a = 0; a < 4; ++a) offset += pixel[a] * pixel_strides[a];
    return offset;
  }
};

template <class Index> struct CoarsePixels {
  Param<Index> count;
  Divisor<Index> extent[3];

  __device__ void locate(Index number, Index (&pixel)[4]) const {
#pragma unroll
    for (int a = 2; a >= 0; --a) pixel[a + 1] = extent[a].split(number);
    pixel[0] = number;
  }
};
