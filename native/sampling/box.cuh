// The bounding box of a block's taps. Axes are at most 2^24 long, and blocks have MAX_THREADS.
#pragma once
#include "common/reduce.cuh"

// The pixels from `low` to `high`. It may reach past the image. At first it is empty.
template <int RANK> struct Box {
  static constexpr int FAR = 1 << 28;
  using OfWarps = int[WARPS][RANK][2];
  int low[RANK], high[RANK];

  __device__ Box() {
#pragma unroll
    for (int a = 0; a < RANK; ++a) low[a] = FAR, high[a] = -FAR;
  }

  __device__ int extent(int a) const { return high[a] - low[a] + 1; }

  __device__ float volume() const {
    float volume = 1;
#pragma unroll
    for (int a = 0; a < RANK; ++a) volume *= greater(extent(a), 0);
    return volume;
  }

  __device__ void include(int a, int from, int to) {
    low[a] = lesser(low[a], from);
    high[a] = greater(high[a], to);
  }

  __device__ void unite_in_warp() {
#pragma unroll
    for (int a = 0; a < RANK; ++a)
      include(a, -greatest_in_warp(-low[a]), greatest_in_warp(high[a]));
  }

  // Every thread calls it, once, with the same shared memory.
  __device__ void unite_in_block(OfWarps& shared, uint32 thread) {
    unite_in_warp();
#pragma unroll
    for (int a = 0; a < RANK; ++a) {
      int (&ends)[2] = shared[thread / WARP][a];
      if (thread % WARP == 0) ends[0] = low[a], ends[1] = high[a];
    }
    __syncthreads();
#pragma unroll
    for (int a = 0; a < RANK; ++a)
      low[a] = shared[thread % WARPS][a][0], high[a] = shared[thread % WARPS][a][1];
    unite_in_warp();
  }

  // Rows become whole runs of that many pixels, a power of two.
  __device__ void align(int run) {
    low[RANK - 1] &= -run;
    high[RANK - 1] |= run - 1;
  }
};
