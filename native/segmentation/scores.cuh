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
  Place<const T, Index> pixels[SLICES][2][2];  // in class 0
  Index class_step;
  Real slice_weights[2];

  __device__ Corners(const T* scores, const Strides<AXES, Index>& strides, Index image,
                     const Taps<Real>& slices, const int32 (&rows)[2], const int32 (&columns)[2])
      : class_step(strides.inner) {
    assign(slice_weights, slices.weights);
#pragma unroll
    for (int i = 0; i < SLICES * 4; ++i) {
      const int z = i / 4, y = i / 2 % 2, x = i % 2;
      pixels[z][y][x] = {scores, offset_of(strides, image, slices.pixels[z], rows[y], columns[x])};
    }
  }

  // The neighbouring threads fetch the other corners. Classes that are innermost come unasked.
  __device__ void read_ahead(int32 c) const {
    if (class_step != 1) prefetch((pixels[SLICES - 1][1][1] + c * class_step).address());
  }

  __device__ Real at(int32 c, int y, int x) const {
    const auto read = [&](int z) {
      return convert<Real>(load((pixels[z][y][x] + c * class_step).address()));
    };
    return SLICES == 1 ? read(0) : blend(slice_weights, read(0), read(SLICES - 1));
  }
};

template <class Index> struct ScoreLayout {
  Axis axes[AXES];
  Strides<AXES, Index> strides;
  Param<int32> classes;
};

// A thread's outputs: a run of rows by a run of columns, in one slice. They read the same corners.
template <class T, class Index, int RANK, int ROWS, int COLUMNS> struct Patch {
  using Real = Sum<T>;
  static constexpr int CLASSES_AT_ONCE = sizeof(Real) == 4 ? 4 : 2, AHEAD = 2 * CLASSES_AT_ONCE;
  // A small patch has too little work to hide the latency of memory.
  static constexpr bool READS_AHEAD = ROWS * COLUMNS <= 4 && RANK == 2;
  Index image;
  int32 z;
  Run rows, columns;
  RunTaps<Real, ROWS> row_taps;
  RunTaps<Real, COLUMNS> column_taps;
  Corners<T, Index, RANK> corners;

  __device__ Patch(const ScoreLayout<Index>& layout, const char* tables, const T* scores,
                   Index image, int32 z, Run rows, Run columns)
      : image(image),
        z(z),
        rows(rows),
        columns(columns),
        row_taps(layout.axes[Y], tables, rows),
        column_taps(layout.axes[X], tables, columns),
        corners(scores, layout.strides, image, layout.axes[Z].template taps<Real>(tables, z),
                row_taps.pixels, column_taps.pixels) {}

  // For a tiling that counts slices, runs of rows and runs of columns.
  __device__ static Patch of_thread(const Tiling<AXES, Index>& tiling,
                                    const ScoreLayout<Index>& layout, const char* tables,
                                    const T* scores) {
    const OutputPoint<AXES, Index> own = Tile<AXES, Index, 1, true>(tiling).outputs[0];
    const Run rows = own.live ? layout.axes[Y].template run<ROWS>(tables, own.at[Y]) : Run{0, 0};
    const Run columns = layout.axes[X].template run<COLUMNS>(tables, own.at[X]);
    return {layout, tables, scores, own.image, int32(own.at[Z]), rows, columns};
  }

  __device__ bool has(int r, int j) const { return r < rows.count && j < columns.count; }

  __device__ Index offset(const Strides<AXES, Index>& strides, int r, int j) const {
    return offset_of(strides, image, z, rows.first, columns.first) + r * strides.axis[Y] +
           j * strides.axis[X];
  }

  __device__ void read(Real (&to)[2][2], int32 c) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) to[i / 2][i % 2] = corners.at(c, i / 2, i % 2);
  }

  // The outputs of a column share the first two blends, which the compiler finds once.
  __device__ Real at(const Real (&values)[2][2], int r, int j) const {
    const Real above = blend(column_taps.weights[j], values[0][0], values[0][1]);
    const Real below = blend(column_taps.weights[j], values[1][0], values[1][1]);
    return blend(row_taps.weights[r], above, below);
  }

  // Calls to.add(*this, c, values) in rising order, where values[k] has the corners of class c + k.
  template <int AT_ONCE = CLASSES_AT_ONCE, class Outputs>
  __device__ void add_classes(Outputs& to, int32 classes, int32 c = 0) const {
#pragma unroll 1
    for (; c + AT_ONCE <= classes; c += AT_ONCE) {
      Real values[AT_ONCE][2][2];
#pragma unroll
      for (int k = 0; k < AT_ONCE; ++k) read(values[k], c + k);
#pragma unroll
      for (int k = 0; READS_AHEAD && AT_ONCE > 1 && k < AT_ONCE; ++k)
        if (c + AHEAD + k < classes) corners.read_ahead(c + AHEAD + k);
      to.add(*this, c, values);
    }
    if constexpr (AT_ONCE > 1) add_classes<1>(to, classes, c);
  }
};
