// What the copying kernels share. The arrays have one shape and any strides. They are not empty and
// do not overlap.
#pragma once
#include "common/tiling.cuh"

template <class Index> struct CopyAxis {
  Divisor<Index> count;
  Param<Index> from, to;  // strides, in elements
};

template <class From, class To, class Index, int AXES> struct CopyParams {
  const From* from_base;
  To* to_base;
  Param<int64> from_start, to_start;  // the first elements
  Param<Index> blocks, count;         // `count` is the product of the axes' counts
  CopyAxis<Index> axes[AXES];         // the fastest first

  __device__ const From* from() const { return from_base + from_start; }
  __device__ To* to() const { return to_base + to_start; }

  // Moves two offsets on to item `index` of the axes from `first` on.
  __device__ void advance(Index index, int first, Index& from_offset, Index& to_offset) const {
#pragma unroll
    for (int a = first; a < AXES; ++a) {
      const Index at = a == AXES - 1 ? index : axes[a].count.split(index);
      from_offset += at * axes[a].from;
      to_offset += at * axes[a].to;
    }
  }
};

// A thread's share of the items, when a block takes ITEMS consecutive runs of MAX_THREADS.
// An item past the end is not live, and repeats the last.
template <class Index, int ITEMS> struct Items {
  Index from[ITEMS] = {}, to[ITEMS] = {};
  bool live[ITEMS];

  template <class Params> __device__ explicit Items(const Params& p) {
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
      const Index item = (block_index<Index>() * ITEMS + i) * MAX_THREADS + threadIdx.x;
      p.advance(lesser<Index>(item, p.count - 1), 0, from[i], to[i]);
      live[i] = item < p.count;
    }
  }
};
