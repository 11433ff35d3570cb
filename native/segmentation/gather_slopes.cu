// The cross-entropy's gradient, with no atomics. loss.cuh has the formula.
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

template <class T, class Label, class Index> struct SlopeParams {
  const T* scores;
  const char* tables;
  const Label* labels;
  const Sum<T>* weights;  // may be null
  const Statistic<Sum<T>>* statistics;
  const Sum<T>* dy;
  const Sum<T>* divisor;  // of dy; may be null
  T* dscores;
  Param<Index> blocks, walks;
  Divisor<Index> columns, chunks, bands, slices;
  Param<int32> band_rows, classes;
  Axis axes[AXES];
  Targets<Sum<T>, Label> targets;
  Strides<AXES, Index> score_strides, label_strides, statistic_strides, dy_strides, dscore_strides;
};

// Total is the type of the sums, which is wider than Real where a cell is huge.
template <class T, class Label, class Index, class Total, int RANK, int CLASSES, bool IS_SMOOTHED>
struct Walk {
  using Real = Sum<T>;
  struct Output {
    const Label* label;
    const Statistic<Real>* statistic;
    const Real* dy;
    const Taps<Real>* rows;

    __device__ void move_down(const SlopeParams<T, Label, Index>& p) {
      label += p.label_strides.axis[Y], statistic += p.statistic_strides.axis[Y];
      dy += p.dy_strides.axis[Y], ++rows;
    }
  };

  const SlopeParams<T, Label, Index>& p;
  Index image;
  int32 z, first_row, x, first_class;
  bool is_live;
  Real smoothed[CLASSES];  // e / C * w[c]
  Total sums[2][2][CLASSES] = {};

  __device__ explicit Walk(const SlopeParams<T, Label, Index>& p) : p(p) {
    const Index walk = block_index<Index>() * Index(blockDim.y - 1) + Index(threadIdx.y) - 1;
    is_live = is_index(walk, p.walks.value);
    image = is_live ? walk : 0;
    x = p.columns.split(image);
    first_class = p.chunks.split(image) * CLASSES * blockDim.x + threadIdx.x;
    first_row = p.bands.split(image) * p.band_rows;
    z = p.slices.split(image);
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
      read(corners, {p.score_strides, image, own, ys, xs});
#pragma unroll 1
      for (int32 column = columns.first; column < columns.end; ++column)
        add_column(corners, slice, rows, column, share * inverse_divisor);
    }
  }

  __device__ void read(Real (&to)[2][2][CLASSES], const Corners<T, Index, RANK>& corners) const {
#pragma unroll
    for (int k = 0; k < CLASSES; ++k) {
      const Place<const T, Index> plane = {p.scores, read_class(k) * p.score_strides.inner};
#pragma unroll
      for (int i = 0; i < 4; ++i) to[i / 2][i % 2][k] = corners.at(plane, i / 2, i % 2);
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
#pragma unroll
    for (int side = 0; side < 2; ++side) spread(sums[side], own.weights, edge_sums[side]);
  }

  __device__ void add_output(Total (&edge_sums)[2][CLASSES], const Real (&edges)[2][CLASSES],
                             const Output& output, Real scale) const {
    const Label label = load(output.label);
    const Statistic<Real> statistic = load(output.statistic);
    const Real upstream = load(output.dy) * scale;
    const Taps<Real> own = *output.rows;
    if (p.targets.ignores(label)) return;
    // The factor is NaN for a label that is no class, so any class will do for it.
    const int32 c = lesser<uint32>(label, p.classes - 1);
    const Real on_label = p.targets.on_label * weight_of(p.weights, c) * upstream;
    const Real factor = statistic.factor * upstream;
    Total slopes[CLASSES];
#pragma unroll
    for (int k = 0; k < CLASSES; ++k) {
      const Real score = blend(own.weights, edges[0][k], edges[1][k]);
      Real target = c == own_class(k) ? on_label : 0;
      if (IS_SMOOTHED) target += smoothed[k] * upstream;
      slopes[k] = fma(exponential(score - statistic.greatest), factor, -target);
    }
    spread(edge_sums, own.weights, slopes);
  }

  // The adjoint of `blend`.
  __device__ static void spread(Total (&to)[2][CLASSES], const Real (&weights)[2],
                                const Total (&values)[CLASSES]) {
    add_tap<false>(to[0], Total(weights[0]), values);
    add_tap<true>(to[1], Total(weights[1]), values);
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
__global__ void __launch_bounds__(MAX_THREADS, 2)
    gather_slopes(const SlopeParams<T, Label, Index> p) {
  __shared__ Total handed[2][CLASSES][MAX_THREADS];  // in turns, so one barrier a row is enough
  if (is_spare_block<Index>(p.blocks)) return;
  Walk<T, Label, Index, Total, RANK, CLASSES, IS_SMOOTHED> walk(p);
  const Sum<T> inverse_divisor = p.divisor ? 1 / load(p.divisor) : 1;
#pragma unroll 1
  for (int32 i = -1; i < p.band_rows; ++i) {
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
