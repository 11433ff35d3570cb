// How a filter's block finds its part of an array of any rank and strides, and moves it.
//
// The lines along the filtered axis are cut into segments. A block takes WARP segments, one for
// each lane, and each of its warps (threadIdx.y) takes a run of RUN outputs in every segment. The
// samples wait in a tile in shared memory, with a row for each position and a column for each lane.
//
// An array is walked *across* the lines if neighbouring lanes are neighbours in memory. Otherwise
// it is walked *along* them: a warp then moves one segment at a time, and the tile transposes.
#pragma once
#include "common/reduce.cuh"

constexpr int PITCH = WARP + 1;      // of the tile's rows, so that a column has no bank conflict
constexpr int SEGMENTS_AT_ONCE = 4;  // that a warp moves, when it walks along the lines

template <class Index> struct Segment {
  Index x, y;   // the line's offsets
  Index first;  // output. Past the line's end if the lane has no segment.

  __device__ Segment of_lane(int lane) const {
    return {__shfl_sync(~0u, x, lane), __shfl_sync(~0u, y, lane), __shfl_sync(~0u, first, lane)};
  }
};

// Segments are numbered through a bundle of lines, then down those lines, then by bundle. So the
// blocks that share a halo run at about the same time.
template <class Index, int AXES> struct Lines {
  Param<Index> blocks, count, size, x_step, y_step;
  Divisor<Index> bundle, segments, extent[AXES];  // the other axes, the fastest first
  Param<Index> x_strides[AXES], y_strides[AXES];

  __device__ Segment<Index> own_segment(int length) const {
    Index line = block_index<Index>() * WARP + threadIdx.x;
    const Index within = bundle.split(line), first = segments.split(line) * length;
    line = line * bundle.value + within;
    if (line >= count) return {0, 0, size};
    Segment<Index> own = {0, 0, first};
#pragma unroll
    for (int a = 0; a < AXES; ++a) {
      const Index at = extent[a].split(line);
      own.x += at * x_strides[a], own.y += at * y_strides[a];
    }
    return own;
  }
};

// SciPy's modes. A position p past an end repeats pixel slope * p + before, or slope * p + after.
// Where that is no pixel either, it reads the fill.
template <class Index> struct Edges {
  Param<Index> slope, before, after, period;

  // With IS_FAR, the filter may pass an end more than once.
  template <bool IS_FAR> __device__ Index pixel(Index position, Index size) const {
    if constexpr (IS_FAR) position = (position % period + period) % period;
    if (is_index(position, size)) return position;
    return slope * position + (position < 0 ? before : after).value;
  }
};

// Fills `rows` rows of the tile with sample(segment, row). Each thread has up to BATCH loads in
// flight. `sample` gives them as they are stored, and `staged` converts them.
template <bool ALONG, int BATCH, class Real, class Index, class Sample, class Staged>
__device__ inline void fill_tile(Real* tile, int rows, Segment<Index> own, Sample sample,
                                 Staged staged) {
  constexpr int SEGMENTS = ALONG ? SEGMENTS_AT_ONCE : 1, STEPS = BATCH / SEGMENTS;
  const int warp = threadIdx.y, warps = blockDim.y, step = ALONG ? WARP : warps;
  const int first_lane = ALONG ? warp * SEGMENTS : threadIdx.x;
  for (int lane = first_lane; lane < WARP; lane += ALONG ? warps * SEGMENTS : WARP) {
    Segment<Index> segments[SEGMENTS];
#pragma unroll
    for (int s = 0; s < SEGMENTS; ++s) segments[s] = ALONG ? own.of_lane(lane + s) : own;
#pragma unroll 1
    for (int first = ALONG ? threadIdx.x : warp; first < rows; first += STEPS * step) {
      decltype(sample(own, 0, false)) samples[BATCH];
#pragma unroll
      for (int n = 0; n < BATCH; ++n) {
        const int row = first + n / SEGMENTS * step;
        samples[n] = sample(segments[n % SEGMENTS], row, row < rows);
      }
#pragma unroll
      for (int n = 0; n < BATCH; ++n) {
        const int row = first + n / SEGMENTS * step;
        if (row < rows) tile[row * PITCH + lane + n % SEGMENTS] = staged(samples[n]);
      }
    }
  }
}

// Calls write(segment, row, sum) for each of the block's sums. With ALONG it overwrites the tile.
template <bool ALONG, int RUN, class Real, class Index, class Write>
__device__ inline void write_sums(const Real (&sums)[RUN], Real* tile, Segment<Index> own,
                                  Write write) {
  const int warp = threadIdx.y, warps = blockDim.y;
  if constexpr (!ALONG) {
#pragma unroll
    for (int r = 0; r < RUN; ++r) write(own, warp * RUN + r, sums[r]);
    return;
  }
  __syncthreads();
#pragma unroll
  for (int r = 0; r < RUN; ++r) tile[(warp * RUN + r) * PITCH + threadIdx.x] = sums[r];
  __syncthreads();
  for (int lane = warp; lane < WARP; lane += warps) {
    const Segment<Index> segment = own.of_lane(lane);
#pragma unroll 4
    for (int row = threadIdx.x; row < warps * RUN; row += WARP)
      write(segment, row, tile[row * PITCH + lane]);
  }
}
