// Counts a block's points in bins in shared memory, by the pixel of their first tap. A kernel then
// sorts them: a point's place is the sum of the counts before its bin, plus its arrival.
//
// Blocks are a row of MAX_THREADS, and all threads make every call.
#pragma once
#include "common/reduce.cuh"

constexpr int BIN_ROW = 32, BINS = BIN_ROW * BIN_ROW;  // an image wraps round a square of bins
constexpr int BINS_PER_THREAD = BINS / MAX_THREADS;
constexpr int32 NO_BIN = -1;  // for a point that is left out

__device__ inline void clear_bins(int32 (&bins)[BINS]) {
#pragma unroll
  for (int i = 0; i < BINS_PER_THREAD; ++i) bins[i * MAX_THREADS + threadIdx.x] = 0;
}

// Counts the thread's points, and notes how many came to each one's bin before it. It has a barrier
// before and after.
template <int POINTS>
__device__ inline void count_in_bins(int32 (&bins)[BINS], const int32 (&own_bins)[POINTS],
                                     int32 (&arrivals)[POINTS]) {
  __syncthreads();
#pragma unroll
  for (int i = 0; i < POINTS; ++i)
    if (own_bins[i] >= 0) arrivals[i] = atomic_increment(bins + own_bins[i]);
  __syncthreads();
}
