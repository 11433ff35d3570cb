// Sums across threads, in a fixed order. Blocks are whole warps, and every thread takes part.
#pragma once
#include "common/tiling.cuh"

enum : int { WARP = 32 };
constexpr int WARPS = MAX_THREADS / WARP;  // of a full block
constexpr uint32 WHOLE_WARP = 0xffffffffu;

__device__ inline int thread_index() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// Each group of `lanes` neighbouring threads (a power of two, at most a warp) gets its own sum.
template <class T> __device__ inline T sum_over_lanes(T value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(WHOLE_WARP, value, distance);
  return value;
}

template <class T> __device__ inline T greatest_in_warp(T value) {
  for (int distance = WARP / 2; distance > 0; distance /= 2)
    value = greater(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
  return value;
}

#ifdef HAS_WARP_REDUCTION
__device__ inline int greatest_in_warp(int value) { return __reduce_max_sync(WHOLE_WARP, value); }
#endif

// Thread i < COUNT gets the block's sum of values[i]. Call it once per kernel.
template <class T, int COUNT> __device__ inline T sum_over_block(const T (&values)[COUNT]) {
  static_assert(COUNT <= WARP);
  __shared__ T of_warp[WARPS][COUNT];
  const int thread = thread_index(), warps = blockDim.x * blockDim.y * blockDim.z / WARP;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    const T sum = sum_over_lanes(values[i], WARP);
    if (thread % WARP == 0) of_warp[thread / WARP][i] = sum;
  }
  __syncthreads();
  T sum = 0;
  if (thread < COUNT)
    for (int warp = 0; warp < warps; ++warp) sum += of_warp[warp][thread];
  return sum;
}

// The sum of the lower threads' values, in a row of MAX_THREADS. Each gets the block's in `total`.
template <class T> __device__ inline T sum_before(T value, T& total) {
  __shared__ T of_warp[WARPS];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  T sum = value;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const T lower = __shfl_sync(WHOLE_WARP, sum, lane - distance);
    if (lane >= distance) sum += lower;
  }
  if (lane == WARP - 1) of_warp[warp] = sum;
  __syncthreads();
  total = 0;
#pragma unroll
  for (int other = 0; other < WARPS; ++other) {
    if (other == warp) sum += total;
    total += of_warp[other];
  }
  __syncthreads();
  return sum - value;
}
