// Where many points share each pixel, the blocks add to several copies of dx in turn, which a later
// launch sums. One float32 sum of them all would lose digits.
#pragma once
#include "common/numeric.cuh"

template <class Index> struct Copies {
  Param<uint32> mask;  // their number is a power of two, and this is one less
  Param<Index> step;

  __device__ Index own_offset() const { return Index(blockIdx.x & mask) * step; }
};
