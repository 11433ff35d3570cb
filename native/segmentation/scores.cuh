// Interpolates the scores of one class after another.
//
// Every kernel blends the slices first, then the columns, then the rows. The gradient of the loss
// relies on that to find the very bits that the forward pass found.
#pragma once
#include "segmentation/axes.cuh"

// The 2x2 pixels that a cell's outputs read in one output slice.
template <class T, class Index, int RANK> struct Corners {
  using Real = Sum<T>;
  static constexpr int SLICES = RANK - 1;
  Index offsets[SLICES][2][2];
  Real slice_weights[2];

  Corners() = default;
  __device__ Corners(const Strides<AXES, Index>& strides, Index image, const Taps<Real>& slices,
                     const int32 (&rows)[2], const int32 (&columns)[2]) {
    assign(slice_weights, slices.weights);
#pragma unroll
    for (int i = 0; i < SLICES * 4; ++i) {
      const int z = i / 4, y = i / 2 % 2, x = i % 2;
      offsets[z][y][x] = offset_of(strides, image, slices.pixels[z], rows[y], columns[x]);
    }
  }

  // `plane` is the class's part of the offset.
  __device__ Real at(Place<const T, Index> plane, int y, int x) const {
    const auto read = [&](int z) {
      return convert<Real>(load((plane + offsets[z][y][x]).address()));
    };
    return SLICES == 1 ? read(0) : blend(slice_weights, read(0), read(SLICES - 1));
  }
};

template <class Index> struct StripLayout {
  Axis axes[AXES];
  Divisor<Index> parts;  // strips for each cell
  Strides<AXES, Index> scores;
  Param<int32> classes;
};

// A thread's outputs in a forward pass: up to ROWS of one column, all in one cell. They share their
// loads, and all but the last blend. The tiling's middle axis counts strips, or rows if ROWS is 1.
//
// LANES neighbouring threads have the same strip, and take every LANES-th class.
template <class T, class Index, int RANK, int ROWS, int LANES> struct Strip {
  using Real = Sum<T>;
  static constexpr int CLASSES_AT_ONCE = sizeof(Real) == 4 ? 4 : 2;
  Index image;
  int32 z, y, x, rows;  // `y` is the first row. A strip without rows repeats a place that exists.
  Place<const T, Index> scores;
  Index class_step;
  Corners<T, Index, RANK> corners;
  Real column_weights[2], row_weights[ROWS][2];

  __device__ Strip(const Tiling<AXES, Index>& tiling, const StripLayout<Index>& layout,
                   const char* tables, const T* array)
      : scores{array, 0}, class_step(layout.scores.inner) {
    const OutputPoint<AXES, Index> point = Tile<AXES, Index, 1, true>(tiling).outputs[0];
    image = point.image, z = point.at[Z], x = point.at[X];
    find_rows(layout, tables, point.at[Y]);
    if (!point.live) rows = 0;
    const auto taps = [&](int a, int32 i) { return layout.axes[a].template taps<Real>(tables, i); };
    const Taps<Real> columns = taps(X, x);
    corners = {layout.scores, image, taps(Z, z), taps(Y, y).pixels, columns.pixels};
    assign(column_weights, columns.weights);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) assign(row_weights[r], taps(Y, r < rows ? y + r : y).weights);
  }

  __device__ void find_rows(const StripLayout<Index>& layout, const char* tables, Index strip) {
    y = strip, rows = 1;
    if constexpr (ROWS > 1) {
      const int32 part = layout.parts.split(strip);
      const Range cell = layout.axes[Y].cells(tables, strip, strip + 1);
      rows = greater(lesser(cell.end - cell.first - part * ROWS, ROWS), 0);
      y = rows ? cell.first + part * ROWS : 0;
    }
  }

  // A class's score in this column, in the input row above the strip or the one below it.
  __device__ Real edge(int32 c, int side) const {
    const Place<const T, Index> plane = scores + c * class_step;
    return blend(column_weights, corners.at(plane, side, 0), corners.at(plane, side, 1));
  }

  // Calls to.add(c, scores), where scores[r][k] is row r's for class c + k * LANES, in rising
  // order.
  template <class Rows> __device__ void add_own_classes(Rows& to, int32 classes) const {
    int32 c = rows ? threadIdx.x : classes;
    for (; c + (CLASSES_AT_ONCE - 1) * LANES < classes; c += CLASSES_AT_ONCE * LANES)
      interpolate<CLASSES_AT_ONCE>(to, c);
#pragma unroll 1
    for (; c < classes; c += LANES) interpolate<1>(to, c);
  }

  template <int COUNT, class Rows> __device__ void interpolate(Rows& to, int32 c) const {
    Real found[ROWS][COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
      const Real above = edge(c + k * LANES, 0), below = edge(c + k * LANES, 1);
#pragma unroll
      for (int r = 0; r < ROWS; ++r) found[r][k] = blend(row_weights[r], above, below);
    }
    to.add(c, found);
  }
};
