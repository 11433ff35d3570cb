// The cross-entropy's gradient at any ratio, with no atomics. loss.cuh has the formula.
//
// A thread has one input column of one slice, and CLASSES classes. It walks down a band of input
// rows. In each row, it sums the slopes of the outputs whose low taps are that pixel, towards their
// cell's four corners. It carries the lower corners on to the next row, and hands the right one to
// its neighbour through shared memory. So an image's slopes are found once, and a volume's twice.
//
// threadIdx.x is a lane, which takes every blockDim.x-th class of a chunk. threadIdx.y runs through
// the columns, then the chunks, bands, slices and images: the last column of a row hands on zeros.
// A band starts one row early, and a block one column early, for what those hand on.
#include "segmentation/loss.cuh"

template <class Index> struct Walks {
  Param<Index> blocks, count;
  Divisor<Index> columns, chunks, bands, slices;
  Param<int32> band_rows;
};

template <class T, class Label, class Index>
using WalkParams = SlopeParams<T, Label, Index, Walks<Index>>;

// Total is the type of the sums, which is wider than Real where a cell is huge.
template <class T, class Label, class Index, class Total, int RANK, int CLASSES, bool IS_SMOOTHED>
struct Walk {
  using Real = Sum<T>;
  struct Output {
    const Label* label;
    const Statistic<Real>* statistic;
    const Real* dy;
    const Taps<Real>* rows;

    __device__ void move_down(const WalkParams<T, Label, Index>& p) {
      label += p.label_strides.axis[Y], statistic += p.statistic_strides.axis[Y];
      dy += p.dy_strides.axis[Y], ++rows;
    }
  };

  const WalkParams<T, Label, Index>& p;
  Index image;
  int32 z, first_row, x, first_class;
  bool is_live;
  Real smoothed[CLASSES];  // e / C * w[c]
  Total sums[2][2][CLASSES] = {};

  __device__ explicit Walk(const WalkParams<T, Label, Index>& p) : p(p) {
    const Index walk = block_index<Index>() * Index(blockDim.y - 1) + Index(threadIdx.y) - 1;
    is_live = is_index(walk, p.schedule.count.value);
    image = is_live ? walk : 0;
    x = p.schedule.columns.split(image);
    first_class = p.schedule.chunks.split(image) * CLASSES * blockDim.x + threadIdx.x;
    first_row = p.schedule.bands.split(image) * p.schedule.band_rows;
    z = p.schedule.slices.split(image);
#pragma unroll
    for (int k = 0; IS_SMOOTHED && k < CLASSES; ++k)
      smoothed[k] = p.targets.on_all * weight_of(p.weights, read_class(k));
  }

  __device__ int32 own_class(int k) const { return first_class + k * int32(blockDim.x); }
  __device__ int32 read_class(int k) const { return lesser(own_class(k), p.classes - 1); }

  __device__ Taps<Real> taps(int axis, int32 output) const {
    return p.axes[axis].template taps<Real>(p.tables, output);
  }

  __device__ Range with_low_tap(int axis, int32 pixel) const {
    return p.axes[axis].cells(p.tables, pixel ? pixel + 1 : 0, pixel + 2);
  }

  // Adds the outputs whose low taps are this thread's pixel of row y.
  __device__ void add_cell(int32 y, Real inverse_divisor) {
    const Range rows = with_low_tap(Y, y), columns = with_low_tap(X, x);
    if (rows.first == rows.end || columns.first == columns.end) return;
    const Range slices = RANK == 3 ? p.axes[Z].cells(p.tables, z, z + 2) : Range{0, 1};
    const int32 ys[] = {y, lesser(y + 1, p.axes[Y].inputs - 1)};
    const int32 xs[] = {x, lesser(x + 1, p.axes[X].inputs - 1)};
#pragma unroll 1
    for (int32 slice = slices.first; slice < slices.end; ++slice) {
      const Taps<Real> own = RANK == 3 ? taps(Z, slice) : Taps<Real>{{1, 0}, {0, 0}};
      const Real share = own.pixels[0] == z ? own.weights[0] : own.weights[1];
      if (share == 0) continue;
      Real corners[2][2][CLASSES];
      read(corners, {p.scores, p.strides, image, own, ys, xs});
#pragma unroll 1
      for (int32 column = columns.first; column < columns.end; ++column)
        add_column(corners, slice, rows, column, share * inverse_divisor);
    }
  }

  __device__ void read(Real (&to)[2][2][CLASSES], const Corners<T, Index, RANK>& corners) const {
#pragma unroll
    for (int k = 0; k < CLASSES; ++k) {
#pragma unroll
      for (int i = 0; i < 4; ++i) to[i / 2][i % 2][k] = corners.at(read_class(k), i / 2, i % 2);
    }
  }

  __device__ void add_column(const Real (&corners)[2][2][CLASSES], int32 slice, Range rows,
                             int32 column, Real scale) {
    const Taps<Real> own = taps(X, column);
    Real edges[2][CLASSES];
    Total edge_sums[2][CLASSES] = {};
#pragma unroll
    for (int i = 0; i < 2 * CLASSES; ++i) {
      const int side = i / CLASSES, k = i % CLASSES;
      edges[side][k] = blend(own.weights, corners[side][0][k], corners[side][1][k]);
    }
    const auto top = [&](const Strides<AXES, Index>& strides) {
      return offset_of(strides, image, slice, rows.first, column);
    };
    Output output = {p.labels + top(p.label_strides), p.statistics + top(p.statistic_strides),
                     p.dy + top(p.dy_strides),
                     &p.axes[Y].template taps<Real>(p.tables, rows.first)};
#pragma unroll 1
    for (int32 row = rows.first;; output.move_down(p)) {
      add_output(edge_sums, edges, output, scale);
      if (++row == rows.end) break;
    }
    const Total weights[] = {own.weights[0], own.weights[1]};
#pragma unroll
    for (int i = 0; i < 2 * CLASSES; ++i) {
      const int side = i / CLASSES, k = i % CLASSES;
      spread(weights, edge_sums[side][k], sums[side][0][k], sums[side][1][k]);
    }
  }

  __device__ void add_output(Total (&edge_sums)[2][CLASSES], const Real (&edges)[2][CLASSES],
                             const Output& output, Real scale) const {
    const Slopes<Real> slopes(p, load(output.label), load(output.statistic),
                              load(output.dy) * scale);
    const Taps<Real> own = *output.rows;
    const Total weights[] = {own.weights[0], own.weights[1]};
#pragma unroll
    for (int k = 0; k < CLASSES; ++k) {
      Real slope = slopes.at(own_class(k), blend(own.weights, edges[0][k], edges[1][k]));
      if (IS_SMOOTHED) slope -= smoothed[k] * slopes.upstream;
      spread<Total>(weights, slope, edge_sums[0][k], edge_sums[1][k]);
    }
  }

  // Takes what the neighbour on the left hands on.
  __device__ void store_row(int32 y, const Total (&handed)[CLASSES][MAX_THREADS]) const {
    T* pixel = p.dscores + offset_of(p.dscore_strides, image, z, y, x);
#pragma unroll
    for (int k = 0; k < CLASSES; ++k) {
      const Real sum = sums[0][0][k] + handed[k][thread_index() - blockDim.x];
      if (own_class(k) < p.classes) pixel[own_class(k) * p.dscore_strides.inner] = convert<T>(sum);
    }
  }

  __device__ void move_down() {
#pragma unroll
    for (int side = 0; side < 2; ++side) assign(sums[0][side], sums[1][side]), clear(sums[1][side]);
  }
};

template <class T, class Label, class Index, class Total, int RANK, int CLASSES, bool IS_SMOOTHED>
__global__ void __launch_bounds__(MAX_THREADS, SLOPE_BLOCKS<Index, IS_SMOOTHED>)
    walk_slopes(const WalkParams<T, Label, Index> p) {
  __shared__ Total handed[2][CLASSES][MAX_THREADS];  // in turns, so one barrier a row is enough
  if (is_spare_block<Index>(p.schedule.blocks)) return;
  Walk<T, Label, Index, Total, RANK, CLASSES, IS_SMOOTHED> walk(p);
  const Sum<T> inverse_divisor = p.inverse_divisor();
#pragma unroll 1
  for (int32 i = -1; i < p.schedule.band_rows; ++i) {
    const int32 y = walk.first_row + i;
    const bool exists = walk.is_live && is_index(y, p.axes[Y].inputs);
    if (exists) walk.add_cell(y, inverse_divisor);
    if (i >= 0) {
#pragma unroll
      for (int k = 0; k < CLASSES; ++k) handed[i % 2][k][thread_index()] = walk.sums[0][1][k];
      __syncthreads();
      if (exists && threadIdx.y > 0) walk.store_row(y, handed[i % 2]);
    }
    walk.move_down();
  }
}
