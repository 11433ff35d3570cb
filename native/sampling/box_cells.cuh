// A box of a float32 volume in shared memory (sm_80 on), padded as it is copied, so that no tap
// needs a test. Blocks have MAX_THREADS threads, and half a warp takes a row of points.
#pragma once
#include "sampling/box.cuh"
#include "sampling/sampler.cuh"

constexpr int MAX_SIDE = WARP - 1;  // of a box
constexpr int FILLED = -1;          // in place of a pixel's index

template <int AXIS> struct OnAxis {};

// Where a box's cells lie. Along a row of points, a step on any axis moves by one bank, and always
// the same way, so that half a warp never meets itself.
struct BoxLayout {
  int row, slice;

  __device__ BoxLayout(const Box<3>& box, const int (&signs)[2]) : row(WARP + signs[1]) {
    slice = (box.extent(1) * row + WARP) / WARP * WARP + signs[0];
  }

  __device__ bool fits(const Box<3>& box, int cells) const {
    const int side = greater(box.extent(0), greater(box.extent(1), box.extent(2)));
    return side <= MAX_SIDE && box.extent(0) * slice <= cells;
  }
};

// For the first two axes, whether the block's first row of points runs along or against the last.
template <class Position>
__device__ inline void note_signs(const Position (&position)[3], int (&signs)[2]) {
  bool rises[3];
#pragma unroll
  for (int a = 0; a < 3; ++a)
    rises[a] = __shfl_sync(WHOLE_WARP, position[a], WARP / 2 - 1) >= position[a];
#pragma unroll
  for (int a = 0; a < 2; ++a)
    if (thread_index() == 0) signs[a] = rises[a] == rises[2] ? 1 : -1;
}

// A thread's cells of the box. A warp takes whole rows, the same ones of each slice.
struct OwnCells {
  static constexpr int ROWS = WARP / WARPS;
  float* first;
  const float* from[ROWS];  // in the volume's first slice
  bool exists[ROWS], reads[ROWS];
  int slices, slice_stride, slice_of_lane;
  bool has_filled;

  // `pixel_of(cell, image, axis)` gives the pixel that a cell repeats, or FILLED.
  template <class Volume>
  __device__ OwnCells(float* cells, const Box<3>& box, BoxLayout layout, const float* volume,
                      const Volume& image)
      : slices(box.extent(0)), slice_stride(image.strides.axis[0]) {
    const int lane = thread_index() % WARP, warp = thread_index() / WARP;
    const int column = pixel_of(box.low[2] + lane, image, OnAxis<2>());
    first = cells + (warp * layout.row + lane);
    slice_of_lane = pixel_of(box.low[0] + lane, image, OnAxis<0>());
    has_filled = lane < slices && slice_of_lane == FILLED;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const int row = pixel_of(box.low[1] + warp + r * WARPS, image, OnAxis<1>());
      exists[r] = warp + r * WARPS < box.extent(1) && lane < box.extent(2);
      reads[r] = exists[r] && row != FILLED && column != FILLED;
      has_filled |= exists[r] && !reads[r];
      from[r] = volume + (row * image.strides.axis[1] + column * image.strides.axis[2]);
    }
  }

  // Starts to copy the cells that repeat a pixel, or else writes the others.
  template <bool COPIES> __device__ void write(BoxLayout layout, float fill) const {
    float* to = first;
#pragma unroll 1
    for (int z = 0; z < slices; ++z, to += layout.slice) {
      const int slice = __shfl_sync(WHOLE_WARP, slice_of_lane, z);
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        float* cell = to + r * WARPS * layout.row;
        const bool is_inside = reads[r] && slice != FILLED;
        if (COPIES && is_inside) start_small_copy(cell, from[r] + slice * slice_stride);
        if (!COPIES && exists[r] && !is_inside) *cell = fill;
      }
    }
  }

  __device__ void load(BoxLayout layout, float fill) const {
    write<true>(layout, fill);
    end_group_of_copies();
    if (!__all_sync(WHOLE_WARP, !has_filled)) write<false>(layout, fill);
    await_copies<0>();
  }
};

template <int AXIS = 0, class S, class W>
__device__ inline float sum_cells(const Point<S, W>& point, const float* from, BoxLayout layout) {
  if constexpr (AXIS == 3) {
    return *from;
  } else {
    const int step = AXIS == 0 ? layout.slice : AXIS == 1 ? layout.row : 1;
    float sum = 0;
#pragma unroll
    for (int k = 0; k < S::TAPS; ++k) {
      const float weight = point.template interpolating_weight<AXIS>(k);
      const float part = sum_cells<AXIS + 1>(point, from + k * step, layout);
      sum = k == 0 ? multiply(weight, part) : multiply_add(weight, part, sum);
    }
    return sum;
  }
}
