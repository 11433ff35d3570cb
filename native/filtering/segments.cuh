// How a filter's block finds its part of an array of any rank and strides, and moves it.
//
// The lines along the filtered axis are cut into segments. A block takes WARP segments, one for
// each lane, and each of its warps (threadIdx.y) takes a run of RUN outputs in every segment. The
// samples wait in a tile in shared memory, with a row for each position and a column for each lane.
//
// An array is walked *across* the lines if neighbouring lanes are neighbours in memory. Otherwise
// it is walked *along* them: neighbouring lanes then move one segment, and the tile transposes.
#pragma once
#include "common/reduce.cuh"

constexpr int PITCH = WARP + 1;    // of the tile's rows, so that a column has no bank conflict
constexpr int COPIES_AT_ONCE = 9;  // that a thread starts in one turn of its loop
constexpr int LOADS_AT_ONCE = 12;  // by a thread, where copies are not asynchronous

// The lanes that share a segment when a warp walks along the lines. They move a sector or more.
template <class T> constexpr int LANES_ALONG = sizeof(T) < 4 ? 32 / sizeof(T) : 8;

template <class Index> struct Segment {
  Index x, y;   // the line's offsets
  Index first;  // output. Past the line's end if the lane has no segment.

  __device__ Segment of_lane(int lane) const {
    return {__shfl_sync(WHOLE_WARP, x, lane), __shfl_sync(WHOLE_WARP, y, lane),
            __shfl_sync(WHOLE_WARP, first, lane)};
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

// With IS_ASYNC it takes no register, and `finish_copies` must follow.
template <bool IS_ASYNC, class Real, class Value>
__device__ inline void copy_sample(Real* to, const Value* from) {
  if constexpr (IS_ASYNC)
    start_small_copy<true>(to, from);
  else
    *to = convert<Real>(load(from));
}

// Copies every `step`th of `rows` pixels to a column of the tile.
template <bool IS_ASYNC, class Real, class Value>
__device__ inline void copy_rows(Real* to, const Value* from, int rows, int step, int64 x_step) {
  if constexpr (IS_ASYNC) {
#pragma unroll 1
    for (; rows > 0; rows -= COPIES_AT_ONCE * step, to += COPIES_AT_ONCE * step * PITCH) {
#pragma unroll
      for (int n = 0; n < COPIES_AT_ONCE; ++n, from += step * x_step) {
        if (n * step < rows) copy_sample<true>(to + n * step * PITCH, from);
      }
    }
  } else {
#pragma unroll 1
    for (; rows > 0; rows -= LOADS_AT_ONCE * step, to += LOADS_AT_ONCE * step * PITCH) {
      Value samples[LOADS_AT_ONCE];
#pragma unroll
      for (int n = 0; n < LOADS_AT_ONCE; ++n, from += step * x_step)
        samples[n] = n * step < rows ? load(from) : Value();
#pragma unroll
      for (int n = 0; n < LOADS_AT_ONCE; ++n) {
        const Real sample = convert<Real>(samples[n]);
        if (n * step < rows) to[n * step * PITCH] = sample;
      }
    }
  }
}

// Calls move(segment, column, row, step) for each column of the tile that this thread helps to
// move. `step` threads share the column, and this one starts at that row.
template <bool ALONG, int LANES, class Real, class Index, class Move>
__device__ inline void for_each_column(Real* tile, Segment<Index> own, Move move) {
  if constexpr (!ALONG) return move(own, tile + threadIdx.x, threadIdx.y, blockDim.y);
  const int row = threadIdx.x % LANES;
#pragma unroll 1
  for (int turn = threadIdx.y; turn < LANES; turn += blockDim.y) {
    const int column = threadIdx.x - row + turn;  // so that the warp has no bank conflict
    move(own.of_lane(column), tile + column, row, LANES);
  }
}

// Stores finished(sum) for the first `left` of the outputs from `to` on, STEP apart.
template <int STEP, int COUNT, class Real, class Result, class Finished>
__device__ inline void store_rows(const Real (&sums)[COUNT], Result* to, int64 y_step, int left,
                                  Finished finished) {
#pragma unroll
  for (int n = 0; n < COUNT; ++n, to += STEP * y_step) {
    const Result result = finished(sums[n]);
    if (n * STEP < left) *to = result;
  }
}

// Writes finished(sum) for each of the block's sums. With ALONG it overwrites the tile.
template <bool ALONG, int RUN, class Real, class Result, class Index, class Finished>
__device__ inline void write_sums(const Real (&sums)[RUN], Real* tile, Segment<Index> own,
                                  Result* y, Index size, int64 y_step, Finished finished) {
  constexpr int LANES = LANES_ALONG<Result>, STORES = 8;
  const int warp = threadIdx.y, warps = blockDim.y, length = warps * RUN;
  if constexpr (!ALONG) {
    const int left = lesser<Index>(size - own.first, length) - warp * RUN;
    return store_rows<1>(sums, y + own.y + (own.first + warp * RUN) * y_step, y_step, left,
                         finished);
  }
  __syncthreads();
#pragma unroll
  for (int r = 0; r < RUN; ++r) tile[(warp * RUN + r) * PITCH + threadIdx.x] = sums[r];
  __syncthreads();
  for_each_column<true, LANES>(
      tile, own, [&](Segment<Index> segment, const Real* column, int row, int) {
        const int outputs = lesser<Index>(size - segment.first, length);
#pragma unroll 1
        for (; row < outputs; row += STORES * LANES) {
          Real turned[STORES];
#pragma unroll
          for (int n = 0; n < STORES; ++n)
            turned[n] = n * LANES < outputs - row ? column[(row + n * LANES) * PITCH] : 0;
          Result* to = y + segment.y + (segment.first + row) * y_step;
          store_rows<LANES>(turned, to, y_step, outputs - row, finished);
        }
      });
}
