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
constexpr int STORES_AT_ONCE = 4;    // by each of its threads then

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

// The part of a line that one column of the tile holds. Its rows from `begin` to `end` are pixels
// of the line, and the others lie past its ends.
template <class Value, class Index> struct Column {
  const Value* line;
  Index position;  // of its first row
  int rows, begin, end;

  __device__ Column() {}
  __device__ Column(const Value* line, Index position, int rows, Index size)
      : line(line), position(position), rows(rows) {
    begin = lesser<Index>(greater<Index>(-position, 0), rows);
    end = lesser<Index>(greater<Index>(size - position, begin), rows);
  }
};

// Copies the rows that lie within their lines, to COLUMNS neighbouring columns of the tile. In each
// column a thread takes LOADS rows at once, STEP apart. It starts at `first`, and goes on by
// `leap`.
template <int LOADS, int STEP, int COLUMNS, class Real, class Value, class Index, class Staged>
__device__ inline void copy_inner_rows(Real* tile, const Column<Value, Index> (&columns)[COLUMNS],
                                       Index x_step, int first, int leap, Staged staged) {
  int longest = 0;
#pragma unroll
  for (const auto& own : columns) longest = greater(longest, own.end - own.begin);
#pragma unroll 1
  for (; first < longest; first += leap) {
    Value samples[COLUMNS][LOADS];
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      const int row = columns[c].begin + first, left = columns[c].end - row;
      const Value* from = columns[c].line + (columns[c].position + row) * int64(x_step);
#pragma unroll
      for (int n = 0; n < LOADS; ++n, from += STEP * int64(x_step))
        samples[c][n] = n * STEP < left ? load(from) : Value();
    }
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      const int row = columns[c].begin + first, left = columns[c].end - row;
      Real* to = tile + row * PITCH + c;
#pragma unroll
      for (int n = 0; n < LOADS; ++n) {
        const Real sample = staged(samples[c][n]);
        if (n * STEP < left) to[n * STEP * PITCH] = sample;
      }
    }
  }
}

// Fills the tile. column(segment) says what a column holds. staged(value) converts a pixel, and
// outside(line, position) gives a sample past an end. A thread has up to BATCH loads in flight.
template <bool ALONG, int BATCH, class Real, class Index, class Describe, class Staged,
          class Outside>
__device__ inline void fill_tile(Real* tile, Segment<Index> own, Index x_step, Describe column,
                                 Staged staged, Outside outside) {
  constexpr int COLUMNS = ALONG ? SEGMENTS_AT_ONCE : 1, LOADS = BATCH / COLUMNS;
  const int warp = threadIdx.y, warps = blockDim.y;
  const int thread = ALONG ? threadIdx.x : warp, threads = ALONG ? WARP : warps;  // of a column
#pragma unroll 1
  for (int lane = ALONG ? warp * COLUMNS : threadIdx.x; lane < WARP;
       lane += ALONG ? warps * COLUMNS : WARP) {
    decltype(column(own)) columns[COLUMNS];
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) columns[c] = column(ALONG ? own.of_lane(lane + c) : own);
    copy_inner_rows<LOADS, ALONG ? WARP : 1>(
        tile + lane, columns, x_step, ALONG ? thread : thread * LOADS, threads * LOADS, staged);
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
      const auto [line, position, rows, begin, end] = columns[c];
#pragma unroll 1
      for (int n = thread; n < rows - (end - begin); n += threads) {
        const int row = n < begin ? n : n + (end - begin);
        tile[row * PITCH + lane + c] = outside(line, position + row);
      }
    }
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
#pragma unroll 1
  for (int lane = warp; lane < WARP; lane += warps) {
    const Segment<Index> segment = own.of_lane(lane);
    const int outputs = lesser<Index>(size - segment.first, length);
#pragma unroll 1
    for (int row = threadIdx.x; row < outputs; row += STORES_AT_ONCE * WARP) {
      Real turned[STORES_AT_ONCE];
#pragma unroll
      for (int n = 0; n < STORES_AT_ONCE; ++n)
        turned[n] = n * WARP < outputs - row ? tile[(row + n * WARP) * PITCH + lane] : 0;
      Result* to = y + segment.y + (segment.first + row) * y_step;
      store_rows<WARP>(turned, to, y_step, outputs - row, finished);
    }
  }
}
