// How threads find their work. Axes are always in array order, the fastest last.
#pragma once
#include "common/numeric.cuh"

constexpr int MAX_THREADS = 256;

// Blocks of that size that a multiprocessor is sure to hold.
#if __CUDA_ARCH__ == 750
constexpr int MAX_RESIDENT_BLOCKS = 4;
#else
constexpr int MAX_RESIDENT_BLOCKS = 6;
#endif

// NVRTC 12.9 and 13.0 can drop the remainder of a loop of unknown length that is unrolled 3 or 5
// times, so that it runs past its end. The CPU run cannot show that; hence this check.
template <int UNROLL> constexpr bool IS_SAFE_UNROLL = UNROLL == 1 || UNROLL % 2 == 0;

// Index is int32 when every offset in the launch fits it, else int64.
template <class Index> struct Divisor {
  Param<Index> value;
  Param<uint32> magic, shift;

  // Divides `n` (not negative) in place and returns the remainder.
  __device__ Index split(Index& n) const {
    const Index whole = n;
    if constexpr (sizeof(Index) == 4)
      n = (__umulhi(whole, magic) + uint32(whole)) >> shift;
    else
      n = whole / value;
    return whole - n * value;
  }
};

// Only a 64-bit launch can have more blocks than gridDim.x holds. Its last row may have spares.
template <class Index> __device__ inline Index block_index() {
  if constexpr (sizeof(Index) == 4)
    return blockIdx.x;
  else
    return Index(blockIdx.y) * gridDim.x + blockIdx.x;
}

template <class Index> __device__ inline bool is_spare_block(Index blocks) {
  return sizeof(Index) == 8 && block_index<Index>() >= blocks;
}

// One point of the output. One past the end is not live, and repeats the place of one that is.
template <int RANK, class Index> struct OutputPoint {
  Index image, at[RANK];
  bool live;
};

// In elements. `inner` steps along the channels of an image or the components of a grid.
template <int RANK, class Index> struct Strides {
  Param<Index> image, inner, axis[RANK];

  __device__ Index offset(const OutputPoint<RANK, Index>& output) const {
    Index offset = output.image * image;
#pragma unroll
    for (int a = 0; a < RANK; ++a) offset += output.at[a] * axis[a];
    return offset;
  }
};

template <int RANK, class Index> struct Tiling {
  Divisor<Index> chunks, tiles[RANK], extent[RANK];
  Param<Index> blocks, outputs;
  Param<int> flat;
};

// A block's share of the output: a chunk of the channels at a tile of the points.
//
// threadIdx.x is a lane among the channels. threadIdx.y and threadIdx.z run along the last two
// axes, and each thread has POINTS neighbouring outputs along the first. Planes too small or narrow
// for that are tiled `flat`: a block takes consecutive outputs, through as many images as they
// span. Without MAY_BE_FLAT the planner never asks for it, and a block stays in one image.
//
// Consecutive blocks should be neighbours in memory. So they take the chunks of one tile, or, with
// BY_PLANES, all of an image's tiles before its next chunk.
template <int RANK, class Index, int POINTS, bool MAY_BE_FLAT, bool BY_PLANES = false> struct Tile {
  Index chunk;
  OutputPoint<RANK, Index> outputs[POINTS];

  __device__ explicit Tile(const Tiling<RANK, Index>& tiling) {
    const Index tile = block_index<Index>();
    if (MAY_BE_FLAT && tiling.flat)
      take_run(tiling, tile);
    else
      take_box(tiling, tile);
  }

  __device__ void take_run(const Tiling<RANK, Index>& tiling, Index tile) {
    chunk = tiling.chunks.split(tile);
#pragma unroll
    for (int i = 0; i < POINTS; ++i) {
      const Index index = (tile * POINTS + i) * blockDim.y + threadIdx.y;
      Index rest = lesser<Index>(index, tiling.outputs - 1);
#pragma unroll
      for (int a = RANK - 1; a >= 0; --a) outputs[i].at[a] = tiling.extent[a].split(rest);
      outputs[i].image = rest;
      outputs[i].live = index < tiling.outputs;
    }
  }

  __device__ void take_box(const Tiling<RANK, Index>& tiling, Index tile) {
    if (!BY_PLANES) chunk = tiling.chunks.split(tile);
    Index first[RANK];
#pragma unroll
    for (int a = RANK - 1; a >= 0; --a) first[a] = tiling.tiles[a].split(tile);
    if (BY_PLANES) chunk = tiling.chunks.split(tile);
    first[RANK - 1] = first[RANK - 1] * blockDim.y + threadIdx.y;
    first[RANK - 2] = first[RANK - 2] * blockDim.z + threadIdx.z;
    first[0] *= POINTS;
#pragma unroll
    for (int i = 0; i < POINTS; ++i) {
      outputs[i].image = tile;
      outputs[i].live = true;
#pragma unroll
      for (int a = 0; a < RANK; ++a) {
        const Index at = first[a] + (a == 0 ? i : 0), extent = tiling.extent[a].value;
        outputs[i].at[a] = lesser(at, extent - 1);
        outputs[i].live &= at < extent;
      }
    }
  }
};
