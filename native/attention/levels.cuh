// The sizes of a call, and the table that prepare_levels.cu writes for the other kernels.
//
// Every array is dense and aligned, and none is empty. `value` is (N, S, heads, D), and y is
// (N, Q, heads, D). A query has `points` locations and weights for each head, level after level.
#pragma once
#include "common/tiling.cuh"

template <class Index> struct alignas(16) Level {
  Index start, height, width;  // start counts pixels. A level that does not fit S has no pixels.
  Index first_point;
};

template <class Index> struct Sizes {
  Param<Index> blocks, queries, channels, levels;
  Param<Index> pixel_step;  // heads * D
  Divisor<Index> pixels, heads, points;
  Param<int> is_ordered;  // whether the table has an order for the queries
};

// Each level, then the level of each point, then the queries in the order in which to take them.
template <class Index> struct LevelTable {
  Level<Index>* start;

  __device__ Level<Index>* of_level(Index level) const { return start + level; }

  __device__ Level<Index>* of_point(const Sizes<Index>& sizes, Index point) const {
    return start + sizes.levels + point;
  }

  __device__ Index* order(const Sizes<Index>& sizes) const {
    return reinterpret_cast<Index*>(of_point(sizes, sizes.points.value));
  }
};
